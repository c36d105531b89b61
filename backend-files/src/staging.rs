//! The private directory beside an output in which a load writes it, and from which the commit renames it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

const PREFIX: &str = ".dbsubset-";
const RANDOM_CHARACTERS: usize = 6;
/// A load locks this file for as long as its process lives. It holds the output's file name.
const LOCK_FILE: &str = "lock";
/// Where an earlier output directory is between the two renames of a commit.
const REPLACED_OUTPUT: &str = "old";
/// A directory without a lock file counts as abandoned after this time.
const UNLOCKED_TIMEOUT: Duration = Duration::from_hours(1);

pub(crate) struct StagingDirectory {
    directory: TempDir,
    _lock: File,
}

impl StagingDirectory {
    /// Also removes what killed loads have left beside `output`.
    pub(crate) fn create(output: &Path) -> io::Result<Self> {
        for abandoned in list_abandoned(output) {
            // Another user's directory, or one that another load is removing, is no reason to fail.
            let _ = abandoned.remove();
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let directory = builder.prefix(PREFIX).rand_bytes(RANDOM_CHARACTERS).tempdir_in(get_parent(output))?;
        // The file gets its name only once it is locked.
        let mut lock = tempfile::NamedTempFile::new_in(&directory)?;
        lock.as_file().lock()?;
        lock.write_all(output.file_name().unwrap_or_default().as_encoded_bytes())?;
        Ok(Self { _lock: lock.persist(directory.path().join(LOCK_FILE))?, directory })
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Puts `draft` in the place of `output`.
    pub(crate) fn publish(&self, draft: &Path, output: &Path) -> io::Result<()> {
        let replaced = self.join(REPLACED_OUTPUT);
        // A directory cannot be renamed over another that holds files.
        if output.is_dir() && draft.is_dir() {
            fs::rename(output, &replaced)?;
        }
        fs::rename(draft, output).inspect_err(|_| _ = fs::rename(&replaced, output))
    }
}

/// The staging directory of a load whose process has ended.
struct Abandoned {
    directory: PathBuf,
    /// The output's path, if the load was killed between moving the earlier one away and publishing its own.
    missing_output: Option<PathBuf>,
}

impl Abandoned {
    fn detect(directory: PathBuf) -> Option<Self> {
        let lock_path = directory.join(LOCK_FILE);
        let Ok(lock) = File::options().read(true).write(true).open(&lock_path) else {
            let age = directory.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            let is_abandoned = age > UNLOCKED_TIMEOUT && !directory.join(REPLACED_OUTPUT).exists();
            return is_abandoned.then_some(Self { directory, missing_output: None });
        };
        lock.try_lock().ok()?;
        let output = directory.with_file_name(Path::new(&io::read_to_string(&lock).ok()?).file_name()?);
        let missing_output = (directory.join(REPLACED_OUTPUT).exists() && !output.exists()).then_some(output);
        Some(Self { directory, missing_output })
    }

    fn remove(self) -> io::Result<()> {
        if let Some(output) = &self.missing_output {
            fs::rename(self.directory.join(REPLACED_OUTPUT), output)?;
        }
        fs::remove_dir_all(self.directory)
    }
}

fn get_parent(output: &Path) -> &Path {
    output.parent().unwrap_or(output)
}

fn list_abandoned(output: &Path) -> Vec<Abandoned> {
    let is_staging = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let suffix = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        suffix.is_some_and(|suffix| {
            suffix.len() == RANDOM_CHARACTERS && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
        }) && entry.file_type().is_ok_and(|kind| kind.is_dir())
    };
    let entries = get_parent(output).read_dir().into_iter().flatten().flatten();
    entries.filter(is_staging).filter_map(|entry| Abandoned::detect(entry.path())).collect()
}

/// Whether a killed load has moved an earlier `output` away, which the next load puts back.
pub(crate) fn holds_replaced_output(output: &Path) -> bool {
    list_abandoned(output).iter().any(|abandoned| abandoned.missing_output.as_deref() == Some(output))
}
