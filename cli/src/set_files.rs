//! The commands that write and check set files.

use std::path::{Path, PathBuf};

use dbsubset::model::{ExtractionRule, ExtractionSet, KeyList, LoaderSet, Set, SetFile};
use dbsubset::{Error, ErrorKind, Finding, Result, Runner};

use crate::output::Outcome;

fn save(file: &SetFile) -> Result<()> {
    file.save().map_err(|error| Error::writing(file.path(), error))
}

pub(crate) async fn init(
    (mut extraction, loader): (ExtractionSet, LoaderSet),
    folder: &Path,
    overwrite: bool,
    runner: &Runner,
) -> Result<Outcome> {
    // A set's key lists are found from its own folder.
    for rule in extraction.controllers.iter_mut().flat_map(|controller| &mut controller.rules) {
        if let ExtractionRule::WhereClause(selector) = &mut rule.action
            && let Some(KeyList::File(path)) = &mut selector.keys
        {
            *path = std::path::absolute(&path).map_err(|error| Error::invalid(error.to_string()))?;
        }
    }
    let mut urls = extraction.controllers.iter().map(|it| &it.url).chain(loader.controllers.iter().map(|it| &it.url));
    let drops_password = urls.any(|url| url.for_file() != url.expose() && !url.for_file().contains("${"));
    let files = runner.init(extraction, loader, folder).await?;
    if let Some(path) = files.iter().map(SetFile::path).find(|path| path.exists() && !overwrite) {
        let error = Error::new(ErrorKind::Occupied, format!("{} exists", path.display()));
        return Err(error.advise("Add `--overwrite`, or name another folder."));
    }
    std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
    files.iter().try_for_each(save)?;
    let note = drops_password
        .then(|| "Passwords were left out. Set PGPASSWORD, use ~/.pgpass, or write ${NAME} in the URL.".to_owned());
    Ok(Outcome::Lines(files.iter().map(|file| format!("Wrote {}.", file.path().display())).chain(note).collect()))
}

pub(crate) async fn check(paths: &[PathBuf], runner: &Runner) -> Result<Outcome> {
    let mut faults = Vec::new();
    for path in paths {
        faults.extend(match SetFile::open(path) {
            Ok(file) => runner.check(&file).await?,
            Err(unreadable) => unreadable.0,
        });
    }
    Ok(Outcome::Checked { faults })
}

pub(crate) async fn refresh(paths: &[PathBuf], runner: &Runner) -> Result<Outcome> {
    let (mut extraction, mut loader) = (None, None);
    for path in paths {
        let file = SetFile::open(path)?;
        if (if matches!(file.set(), Set::Loader(_)) { &mut loader } else { &mut extraction }).replace(file).is_some() {
            return Err(Error::invalid("both files hold the same kind of set").advise("Refresh them one at a time."));
        }
    }
    let changes = runner.refresh(extraction.as_mut(), loader.as_mut()).await?;
    if changes.is_empty() {
        return Ok(Outcome::Lines(vec!["Nothing has changed.".to_owned()]));
    }
    extraction.iter().chain(&loader).try_for_each(save).map(|()| Outcome::Lines(changes))
}

pub(crate) fn import(set: &Path, rule: &str, exported: &Path) -> Result<Outcome> {
    let mut file = SetFile::open(set)?;
    file.import_manager(rule, &SetFile::open(exported)?)?;
    save(&file).map(|()| Outcome::Lines(vec![format!("Rule {rule} has the configuration of {}.", exported.display())]))
}

/// Says how many masks were new to the set.
pub(crate) fn add_masks(mut file: SetFile, findings: &[Finding]) -> Result<usize> {
    let added = file.add_masks(&findings.iter().map(|finding| finding.rule.clone()).collect::<Vec<_>>())?;
    save(&file).map(|()| added.len())
}
