//! Finds chosen rows that reference a row which the source lacks.

use dbsubset_model::{KeyEnd, KeyId};

use super::{Extraction, Sources};
use crate::backend::{Direction, Filter, Link, RowSet, RowSetBuilder, Select, Source};
use crate::event::Progress;
use crate::{Notice, Result};

/// The `chosen` rows of `child` that reference nothing. Without a `link`, the parent table is missing.
pub(crate) async fn find_orphans(
    source: &dyn Source,
    child: &KeyEnd,
    link: Option<&Link>,
    chosen: &RowSet,
) -> Result<RowSet> {
    let chosen = chosen.within(source.catalogue().ids(child.relation));
    if chosen.is_empty() {
        return Ok(chosen);
    }
    let select = Select { within: Some(&chosen), ..Select::new(child.relation, Filter::NotNull(&child.columns)) };
    let referencing = source.select(select).await?;
    let mut with_parent = RowSetBuilder::default();
    if let Some(link) = link.filter(|_| !referencing.is_empty()) {
        source.pairs(link, Some(&referencing), &mut |child, _| with_parent.push(child)).await?;
    }
    Ok(referencing.without(&with_parent.finish()))
}

/// How many of the `chosen` rows violate the declared foreign key `key`.
pub(crate) async fn count_orphans(source: &dyn Source, key: KeyId, chosen: &RowSet) -> Result<u64> {
    let link = Link::along(source.catalogue(), key, Direction::Up);
    Ok(find_orphans(source, &link.child, Some(&link), chosen).await?.len())
}

/// Reports the orphans on keys that the source itself does not vouch for.
pub(super) async fn report_known(sources: &Sources, extraction: &Extraction, progress: &Progress) -> Result<()> {
    for (controller, source) in sources.list.iter().enumerate() {
        let catalogue = source.catalogue();
        for (id, key) in catalogue.keys().filter(|(_, key)| key.not_valid) {
            let chosen = &extraction.tables[sources.node(controller, key.child.table())];
            let rows = count_orphans(source.as_ref(), id, &chosen.intact(&key.child.columns)).await?;
            if rows > 0 {
                progress.notice(Notice::SourceOrphans { key: catalogue.key_label(&key.child), rows });
            }
        }
    }
    Ok(())
}
