//! A condition with named placeholders, such as `placed >= :since`.

use dbsubset_engine::Result;
use dbsubset_engine::backend::Matcher;
use dbsubset_model::Relation;
use itertools::Itertools;
use sqlparser::tokenizer::Token;

use crate::script::tokens;
use crate::{Dialect, Flavour};

/// A condition whose placeholders can be replaced by parameters. The values themselves never enter the text.
pub struct Template {
    /// Each piece of text, and the position in `names` of the placeholder that follows it.
    pieces: Vec<(String, Option<usize>)>,
    /// The placeholders, each once, in order of appearance.
    pub names: Vec<String>,
}

impl Template {
    /// Finds the placeholders outside strings and comments. The colon of a cast or an array slice starts none.
    pub fn parse(predicate: &str, flavour: Flavour) -> Result<Self> {
        let mut template = Self { pieces: Vec::new(), names: Vec::new() };
        // The database has the last word on what we cannot read, and refuses a placeholder that is left in it.
        let tokens = if predicate.contains(':') { tokens(predicate, flavour).unwrap_or_default() } else { Vec::new() };
        let (mut copied, mut brackets, mut after_operand) = (0, 0_i32, false);
        for ((token, start, _), (next, ..)) in tokens.iter().tuple_windows() {
            match (token, next) {
                (Token::LBracket, _) => brackets += 1,
                (Token::RBracket, _) => brackets -= 1,
                (Token::Colon, Token::Word(word)) if word.quote_style.is_none() && !(brackets > 0 && after_operand) => {
                    if !template.names.contains(&word.value) {
                        template.names.push(word.value.clone());
                    }
                    template.pieces.push((
                        predicate[copied..*start].to_owned(),
                        template.names.iter().position(|name| *name == word.value),
                    ));
                    copied = start + 1 + word.value.len();
                }
                _ => {}
            }
            if !matches!(token, Token::Whitespace(_)) {
                after_operand = matches!(token, Token::Word(_) | Token::Number(..) | Token::RParen | Token::RBracket);
            }
        }
        template.pieces.push((predicate[copied..].to_owned(), None));
        Ok(template)
    }

    /// The condition of a lookup, over the relation's [`Dialect::own_alias`].
    pub fn of(dialect: &dyn Dialect, relation: Relation, matcher: Matcher, flavour: Flavour) -> Result<Self> {
        let columns = match matcher {
            Matcher::Predicate(predicate) => return Self::parse(predicate, flavour),
            Matcher::Columns(columns) => columns,
        };
        let alias = dialect.own_alias(relation);
        let piece = |(at, &column): (usize, &usize)| {
            (
                format!("{}{} = ", if at > 0 { " AND " } else { "" }, dialect.column(relation.table, column, &alias)),
                Some(at),
            )
        };
        Ok(Self {
            pieces: columns.iter().enumerate().map(piece).collect(),
            names: columns.iter().map(usize::to_string).collect(),
        })
    }

    /// The condition, with what `parameter` gives for each placeholder's position in [`Template::names`].
    pub fn render(&self, parameter: impl Fn(usize) -> String) -> String {
        self.pieces
            .iter()
            .map(|(text, placeholder)| text.clone() + &placeholder.map(&parameter).unwrap_or_default())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_colon_before_a_name_in_plain_sql_is_a_placeholder() {
        let text = "é = :a::int AND t = ':b' AND xs[1:n] = ARRAY[:c, :a] -- :d";
        let template = Template::parse(text, Flavour::Postgres).unwrap();
        assert_eq!(template.names, ["a", "c"]);
        assert_eq!(
            template.render(|at| format!("${at}")),
            "é = $0::int AND t = ':b' AND xs[1:n] = ARRAY[$1, $0] -- :d"
        );
        assert_eq!(Template::parse("[a:b]>:order", Flavour::Sqlite).unwrap().names, ["order"]);
    }
}
