//! Keeps saved extractions in tables of a source, in place of files.

use dbsubset_model::{DatabaseUrl, NameError};

use super::SavedExtraction;
use crate::backend::Shelf;
use crate::{Error, ErrorKind, Result, Runner};

const MOST_NAME_LENGTH: usize = 16;
const PART_BYTES: usize = 1_000;

/// The work tables in one schema of a source. Each holds a [`SavedExtraction`] under a name.
pub struct WorkTables {
    shelf: Box<dyn Shelf>,
    url: DatabaseUrl,
}

impl Runner {
    /// Connects to the work tables in a schema of a source. Saving or dropping one needs the right to write there.
    pub async fn work_tables(&self, source: impl Into<DatabaseUrl>, schema: &str) -> Result<WorkTables> {
        let url = source.into();
        let shelf = self.backends.for_url(&url)?.shelf(&url, schema).await;
        Ok(WorkTables {
            shelf: shelf.map_err(|error| error.during(format_args!("work schema {schema} of {url}")))?,
            url,
        })
    }
}

impl WorkTables {
    /// The names of the extractions, in order.
    pub async fn list(&mut self) -> Result<Vec<String>> {
        let mut names = self.shelf.list().await?;
        names.sort();
        Ok(names)
    }

    /// Fails if [`WorkTables::save`] would refuse this name.
    pub async fn check_free(&mut self, name: &str, replace: bool) -> Result<()> {
        if name.is_empty()
            || name.len() > MOST_NAME_LENGTH
            || !name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        {
            return Err(Error::invalid(format!("{name} cannot name an extraction in work tables"))
                .advise(format!("Use up to {MOST_NAME_LENGTH} letters, digits and underscores.")));
        }
        match !replace && self.shelf.list().await?.contains(&name.to_ascii_lowercase()) {
            true => Err(Error::new(ErrorKind::Occupied, format!("the extraction {name} exists"))
                .advise("Add `--replace` to overwrite it.")),
            false => Ok(()),
        }
    }

    /// Saves an extraction. One of the same name is overwritten only if `replace` is set.
    pub async fn save(&mut self, name: &str, extraction: &SavedExtraction, replace: bool) -> Result<()> {
        self.check_free(name, replace).await?;
        let (text, mut parts) = (extraction.to_json()?, Vec::new());
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (part, later) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
            parts.push(part);
            rest = later;
        }
        self.shelf.write(&name.to_ascii_lowercase(), &parts).await
    }

    /// Reads an extraction. Its first source is then reached by the URL that these tables were.
    pub async fn open(&mut self, name: &str) -> Result<SavedExtraction> {
        let name = self.existing(name).await?;
        let text = self.shelf.read(&name).await?.concat();
        Ok(SavedExtraction::from_json(text.as_bytes(), &name)?.reached_by(self.url.clone()))
    }

    /// Drops an extraction's table.
    pub async fn remove(&mut self, name: &str) -> Result<()> {
        let name = self.existing(name).await?;
        self.shelf.remove(&name).await
    }

    async fn existing(&mut self, name: &str) -> Result<String> {
        let (names, wanted) = (self.shelf.list().await?, name.to_ascii_lowercase());
        if names.contains(&wanted) {
            Ok(wanted)
        } else {
            Err(NameError::unknown("saved extraction", name, names).into())
        }
    }
}
