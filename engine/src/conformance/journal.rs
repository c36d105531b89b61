//! The contract of a target's journal.

use itertools::Itertools;

use super::bench::{Bench, FIRST_ENTRY, begin_session, commit_session, ensure, same};
use crate::Result;
use crate::backend::{JournalWrite, LoadMode, LoadRequest, TargetMetadata};

fn expect(when: &str, metadata: &TargetMetadata, entries: &[String]) -> Result<()> {
    let lengths = |entries: &[String]| entries.iter().map(String::len).sorted().collect_vec();
    same(format!("the lengths of the entries {when}"), lengths(&metadata.journal), lengths(entries))?;
    ensure(metadata.journal.iter().sorted().eq(entries.iter().sorted()), format!("the entries have changed {when}"))
}

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    let entries = ["it's \"quoted\" \\ größe".to_owned(), "long ".repeat(8_000), "third".to_owned(), "last".to_owned()];
    let (appended, last) = entries.split_at(3);
    let place = bench.empty().await?;
    let load = bench.begin(&place).await?;
    let table_count = load.metadata.catalogue.tables().len();
    expect("of a new target", &load.metadata, &[])?;

    let mut expected = appended.to_vec();
    if load.mode == LoadMode::Journaled {
        load.as_journaled()?.write_journal(JournalWrite::Append(&appended[..2])).await?;
        load.as_journaled()?.write_journal(JournalWrite::Append(&appended[2..])).await?;
        // The journal is all that a failed load leaves to undo it by.
        load.roll_back().await?;
        expected.push(FIRST_ENTRY.to_owned());
    } else if bench.optional("a journal", commit_session(load.session.as_ref(), appended).await)?.is_some() {
        load.feed.source.release().await;
    } else {
        return load.roll_back().await.map(drop);
    }

    for replacement in [last, &[]] {
        let target = bench.reopen(&place).await?;
        let metadata = target.inspect().await?;
        expect("when the target is opened again", &metadata, &expected)?;
        same("the number of tables, of which the journal is none", metadata.catalogue.tables().len(), table_count)?;
        commit_session(begin_session(&target, &LoadRequest::default()).await?.0.as_ref(), replacement).await?;
        expected = replacement.to_vec();
    }
    expect("after they were replaced by none", &bench.inspect(&place).await?, &[])
}
