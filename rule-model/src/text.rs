//! Reads files that a person has saved, and writes ours.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark. The error is the cause and what to do.
pub fn read_text(path: &Path, most_mib: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take((most_mib << 20) + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > most_mib << 20 {
        return Err(format!("it is larger than {most_mib} MiB; split it"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("it is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8".to_owned()),
    }
}

/// Writes a file whole or not at all. One that exists is overwritten only if `replace` is set.
pub fn write_whole(path: &Path, bytes: &[u8], replace: bool) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    // Creating it like any other file gives it the usual rights, and not those of a private temporary one.
    let mut draft = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    if replace { draft.persist(&path) } else { draft.persist_noclobber(&path) }.map(drop).map_err(|error| error.error)
}
