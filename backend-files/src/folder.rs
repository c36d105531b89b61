//! A folder with a file for each table, and the list that says in which order to load them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use dbsubset_engine::Result;
use dbsubset_engine::backend::{Transfer, free_name};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::target::blocking;

const ORDER: &str = "load-order.txt";
/// Whatever is left cannot leave the folder, hide, or pass for an option.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');
const NAME_BYTES: usize = 200;

/// A name for each table's files, without its extension. No two differ only in case.
pub(crate) fn stems(tables: &[(Transfer, PathBuf)]) -> Vec<String> {
    let mut taken = HashSet::new();
    let stem = |(Transfer { table, .. }, _): &(Transfer, PathBuf)| {
        let parts: Vec<String> =
            table.schema.iter().chain([&table.name]).map(|it| utf8_percent_encode(it, ESCAPED).to_string()).collect();
        let mut stem = parts.join(".");
        stem.truncate(NAME_BYTES);
        free_name(&stem, &mut taken)
    };
    tables.iter().map(stem).collect()
}

/// Whether a folder holds only its list, the files of the tables on that, and `others`.
pub(crate) fn is_ours(folder: &Path, extensions: &[&str], others: &[&str]) -> bool {
    let (Ok(order), Ok(mut entries)) = (fs::read_to_string(folder.join(ORDER)), folder.read_dir()) else {
        return false;
    };
    let stems: HashSet<&str> = order.lines().filter_map(|line| Some(line.rsplit_once('.')?.0)).collect();
    let is_known = |name: &str| {
        name == ORDER
            || others.contains(&name)
            || name.rsplit_once('.').is_some_and(|(stem, end)| stems.contains(stem) && extensions.contains(&end))
    };
    entries.all(|entry| entry.is_ok_and(|it| it.path().is_file() && it.file_name().to_str().is_some_and(is_known)))
}

/// Makes the folder from files that are written already, each with its name, and from texts.
pub(crate) async fn assemble(
    draft: &Path,
    order: Vec<String>,
    moved: Vec<(PathBuf, String)>,
    mut texts: Vec<(String, String)>,
) -> Result<()> {
    texts.push((ORDER.to_owned(), order.into_iter().map(|name| name + "\n").collect()));
    let folder = draft.to_owned();
    blocking(draft, move || {
        fs::create_dir(&folder)?;
        for (path, name) in moved {
            File::open(&path)?.sync_all()?;
            fs::rename(path, folder.join(name))?;
        }
        texts.into_iter().try_for_each(|(name, text)| {
            let mut file = File::create_new(folder.join(name))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
        })
    })
    .await
}

/// Appends bytes between double quotes, with each quote in them doubled.
pub(crate) fn push_quoted(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for part in bytes.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(part);
        out.extend(part.ends_with(b"\"").then_some(b'"'));
    }
    out.push(b'"');
}
