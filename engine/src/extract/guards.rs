//! Refuses a subset that breaks a tenant's fence, or misses what the set expects of a table.

use dbsubset_model::{Expectation, Reach};

use super::{Extractor, Found};
use crate::backend::{Filter, Select};
use crate::{Error, Result};

const MEND: &str = "`--skip` or `--cut` a key of this chain, or run `plan` without this rule for advice.";

impl Extractor<'_> {
    pub(super) async fn check_guards(&self, found: &Found<'_>) -> Result<()> {
        for &(rule, node) in &self.program.tenants {
            let others = found.search.rows(Reach::Needed, node).without(&found.search.rows(Reach::Owned, node));
            if !others.is_empty() {
                let message = format!(
                    "rows of other tenants are needed: {}, such as\n{}",
                    others.len(),
                    self.explain(found, node, &others).await?
                );
                let advice = "`--cut` a key of this chain that leads up, or `--skip` one that leads down.";
                return Err(Error::refused(message).advise(advice).in_rule(rule).in_table(self.sources.label(node)));
            }
        }
        for &(rule, node, relation, expected) in &self.program.expectations {
            let catalogue = self.sources.catalogue(node);
            let rows = found.search.rows(Reach::Needed, node).within(catalogue.ids(relation));
            let one_more = Select { limit: Some(rows.len() + 1), ..Select::new(relation, Filter::All) };
            let is_met = match expected {
                Expectation::None => rows.is_empty(),
                Expectation::All => self.select(node, one_more).await?.len() == rows.len(),
                Expectation::Subset => !rows.is_empty() && self.select(node, one_more).await?.len() > rows.len(),
                Expectation::Between(least, most) => (least..=most).contains(&rows.len()),
            };
            if !is_met {
                let message = format!("it must get {expected}, but would get {}", rows.len());
                let error = match expected {
                    Expectation::None => {
                        Error::refused(format!("{message}, such as\n{}", self.explain(found, node, &rows).await?))
                            .advise(MEND)
                    }
                    _ => Error::refused(message)
                        .advise("Run `plan` without this rule to see why, or change what it expects."),
                };
                return Err(error.in_rule(rule).in_table(catalogue.label(relation)));
            }
        }
        Ok(())
    }
}
