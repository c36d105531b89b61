//! Finds the rows in which a cut key must be written as NULL.

use dbsubset_model::Reach;

use super::search::Search;
use super::{Extraction, Extractor};
use crate::backend::{Filter, Select};
use crate::{Notice, Result};

impl Extractor<'_> {
    pub(super) async fn cut_keys(&self, search: &Search<'_>, extraction: &mut Extraction) -> Result<()> {
        let links = &self.program.links;
        for (key, columns) in links.keys.iter().filter_map(|key| Some((key, key.cut.as_ref()?))) {
            let catalogue = self.sources.catalogue(key.node);
            let chosen = search.rows(Reach::Needed, key.node).within(catalogue.ids(key.child.relation));
            let unsure = key.descents.iter().fold(chosen, |rows, &descent| rows.without(&search.reached(descent)));
            let mut rows = self
                .select(
                    key.node,
                    Select {
                        within: Some(&unsure),
                        ..Select::new(key.child.relation, Filter::NotNull(&key.child.columns))
                    },
                )
                .await?;
            for ascent in key.ascents.iter().map(|&at| &links.edges[at]) {
                let parents = search.rows(Reach::Needed, ascent.to);
                if !parents.is_empty() {
                    let pairs = search.pairs(ascent, Some(&rows)).await?;
                    rows = rows.without(
                        &pairs.into_iter().filter(|pair| parents.contains(pair.1)).map(|pair| pair.0).collect(),
                    );
                }
            }
            if !rows.is_empty() {
                self.progress.notice(Notice::KeyCut { key: catalogue.key_label(&key.child), rows: rows.len() });
                extraction.tables[key.node].cuts.push((columns.clone(), rows));
            }
        }
        Ok(())
    }
}
