//! The diagram as Mermaid and as DOT. Tables are numbered, so that a name only ever stands in a label.

use crate::graph::{CYCLE_COLOUR, Graph, LINK_COLOUR, Link, SHADES};
use crate::output::MARK;
use crate::wording::count;

fn colour(link: &Link) -> &'static str {
    if link.cycle { CYCLE_COLOUR } else { LINK_COLOUR }
}

/// Mermaid reads HTML, Markdown and directives inside a label, so all but the plainest characters become codes.
fn mermaid_text(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    // Markdown leaves an underscore alone if it is inside a word.
    let is_inner = |at: usize| {
        let is_word = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
        is_word(at.checked_sub(1)) && is_word(Some(at + 1))
    };
    let spell = |(at, &c): (usize, &char)| match c {
        _ if c.is_alphanumeric() || " ,·".contains(c) || "_.".contains(c) && is_inner(at) => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    chars.iter().enumerate().map(spell).collect()
}

pub(crate) fn mermaid(graph: &Graph) -> String {
    let part = graph.overview();
    let mut lines = vec![format!("%% {MARK}"), "flowchart LR".to_owned()];
    for &at in &part.nodes {
        let node = &graph.nodes[at];
        let label = format!("\"{}<br>{}\"", mermaid_text(&node.name), mermaid_text(&node.caption));
        let shape = if node.seed > 0 { format!("[[{label}]]") } else { format!("[{label}]") };
        lines.push(format!("  t{at}{shape}:::shade{}", node.shade));
    }
    for (number, link) in part.links.iter().map(|&at| &graph.links[at]).enumerate() {
        let arrow = if link.up { "-.->" } else { "-->" };
        lines.push(format!("  t{} {arrow}|\"{}\"| t{}", link.from, count(link.rows), link.to));
        lines.push(format!("  linkStyle {number} stroke:{},stroke-width:{}px", colour(link), link.width));
    }
    lines.extend(graph.omission(&part).map(|note| format!("  omitted>\"{}\"]", mermaid_text(&note))));
    lines.extend(
        SHADES.iter().enumerate().map(|(at, it)| format!("  classDef shade{at} fill:{},color:{}", it.fill, it.ink)),
    );
    lines.join("\n") + "\n"
}

/// Graphviz reads escapes and HTML entities inside a label.
fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace(char::is_control, " ")
}

pub(crate) fn dot(graph: &Graph) -> String {
    let part = graph.touched();
    let mut lines = vec![
        format!("// {MARK}"),
        "digraph subset {".to_owned(),
        "  rankdir=LR;".to_owned(),
        "  node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\"];".to_owned(),
        "  edge [fontname=\"Helvetica\", fontsize=10];".to_owned(),
    ];
    for (at, node) in part.nodes.iter().map(|&at| (at, &graph.nodes[at])) {
        let (label, shade) = (format!("{}\\n{}", dot_text(&node.name), node.caption), &SHADES[node.shade]);
        let seed = if node.seed > 0 { ", peripheries=2" } else { "" };
        lines.push(format!(
            "  t{at} [label=\"{label}\", fillcolor=\"{}\", fontcolor=\"{}\"{seed}];",
            shade.fill, shade.ink
        ));
    }
    for link in part.links.iter().map(|&at| &graph.links[at]) {
        let Link { from, to, width, .. } = link;
        let (rows, style) = (count(link.rows), if link.up { ", style=dashed" } else { "" });
        lines.push(format!(
            "  t{from} -> t{to} [label=\"{rows}\", penwidth={width}, color=\"{}\"{style}];",
            colour(link)
        ));
    }
    lines.join("\n") + "\n}\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        assert_eq!(mermaid_text("sales.order_line"), "sales.order_line");
        assert_eq!(mermaid_text("_a_\"]<b>`#\n%%"), "#95;a#95;#34;#93;#60;b#62;#96;#35;#10;#37;#37;");
        assert_eq!(dot_text("a\\\"];\n\\N&lt;"), r#"a\\\"]; \\N&amp;lt;"#);
    }
}
