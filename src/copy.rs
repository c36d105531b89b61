//! The builder that says where a subset goes, and what is done to its rows on the way.

use std::fmt;

use dbsubset_engine::{CancellationToken, Result, Runner, Summary, Verification};
use dbsubset_model::{
    Command, ExtractionSet, LoaderSet, Loading, MaskKind, MaskRule, NewValue, TargetController, Transform, Via,
};
use futures_util::future::BoxFuture;

use crate::staging::Staging;
use crate::{Database, Progress};

/// A copy of a subset to one or more targets, which runs when it is awaited.
///
/// A missing target is created, and an empty one gets the source's schema. Options apply to every target. Columns are
/// written as `table.column`.
///
/// Dropping its future cancels the run, and the targets are then put back in the background, for as long as the
/// runtime lives. To wait for that, use [`CopyJob::cancel_on`].
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let (shop, small) = (folder.path().join("shop.db"), folder.path().join("small.db"));
/// # dbsubset::demo::create_shop(&shop).await?;
/// use dbsubset::{MaskKind, Subset};
///
/// let germans = Subset::of(&shop).seed("customer", "country = 'DE'");
/// let job = germans.copy_to(&small).replace(true).mask("customer.name", MaskKind::FullName).mask_key("secret");
/// job.clone().await?;
/// assert!(job.verify().await?.is_equal());
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "it does nothing until it is awaited"]
pub struct CopyJob {
    pub(crate) runner: Runner,
    extraction: ExtractionSet,
    pub(crate) loader: LoaderSet,
    /// What every target is given. Its URL and rules are not used.
    shared: TargetController,
    loading: Loading,
    after: Vec<Command>,
    pub(crate) replace: bool,
    /// Stands for the key that [`CopyJob::mask_key`] was given, which a runner does not tell.
    #[cfg(feature = "fixtures")]
    pub(crate) mask_key_hash: Option<blake3::Hash>,
}

impl CopyJob {
    /// A job for any two sets. Further targets and options add to the loader set, which may be empty.
    pub fn new(runner: Runner, extraction: ExtractionSet, loader: LoaderSet) -> Self {
        let shared = TargetController::new("", "");
        Self {
            runner,
            extraction,
            loader,
            shared,
            loading: Loading::default(),
            after: Vec::new(),
            replace: false,
            #[cfg(feature = "fixtures")]
            mask_key_hash: None,
        }
    }

    /// Adds a target. The rows are still found only once.
    pub fn and_to(mut self, target: impl Database) -> Self {
        let number = self.loader.controllers.len() + 1;
        let name = if number == 1 { "target".to_owned() } else { format!("target{number}") };
        self.loader.controllers.push(TargetController::standard(name, target.into_url()));
        self
    }

    /// Whether rows or an earlier output may be removed. If not, a target that holds any is refused.
    pub fn replace(mut self, replace: bool) -> Self {
        self.replace = replace;
        self
    }

    /// Whether to build the target anew, with the source's schema of today, and swap it in once it is complete.
    pub fn recreate(mut self, recreate: bool) -> Self {
        self.shared.recreate = recreate;
        self
    }

    /// Whether to insert or update rows by primary key, with keys left on and nothing deleted.
    pub fn merge(mut self, merge: bool) -> Self {
        self.loading.merge = merge;
        self
    }

    /// Sets the rows in each transaction of a merge.
    pub fn batch(mut self, rows: u64) -> Self {
        self.loading.batch = Some(rows);
        self
    }

    /// Whether a prepared target's triggers fire on the rows.
    pub fn fire_triggers(mut self, fire: bool) -> Self {
        self.shared.fire_triggers = fire;
        self
    }

    /// Neither empties nor loads this table.
    pub fn keep(mut self, table: impl Into<String>) -> Self {
        self.shared.keep.push(table.into());
        self
    }

    /// Runs a script in the target as the last step. If it fails, the load is rolled back.
    pub fn after(mut self, script: impl Into<Command>) -> Self {
        self.after.push(script.into());
        self
    }

    /// Declares that the target is a clone of a standby source's primary, and not that primary.
    pub fn target_is_clone(mut self, is_clone: bool) -> Self {
        self.shared.is_clone = is_clone;
        self
    }

    /// Chooses how the rows travel.
    pub fn via(mut self, via: Via) -> Self {
        self.loading.via = via;
        self
    }

    /// Sends the tables of one schema to another. The target may then be the source's own database.
    pub fn map_schema(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.shared.schemas.push((from.into(), to.into()));
        self
    }

    /// Whether empty text may become NULL in a target that cannot tell the two apart. If not, it stops the run.
    pub fn empty_as_null(mut self, allow: bool) -> Self {
        self.loading.empty_as_null = allow;
        self
    }

    fn transform(mut self, transform: Transform) -> Self {
        self.loading.transforms.push(transform);
        self
    }

    /// Leaves a column out.
    pub fn drop_column(self, column: impl Into<String>) -> Self {
        self.transform(Transform::Drop(column.into()))
    }

    /// Fills a column that only the target has.
    pub fn add_column(self, column: impl Into<String>, value: NewValue) -> Self {
        self.transform(Transform::Add(column.into(), value))
    }

    /// Gives a column another value.
    pub fn replace_value(self, column: impl Into<String>, value: NewValue) -> Self {
        self.transform(Transform::Replace(column.into(), value))
    }

    /// Sends a column to the target's column of another name.
    pub fn rename_column(self, column: impl Into<String>, to: impl Into<String>) -> Self {
        self.transform(Transform::RenameColumn(column.into(), to.into()))
    }

    /// Sends a table to the target's table of another name.
    pub fn rename_table(self, table: impl Into<String>, to: impl Into<String>) -> Self {
        self.transform(Transform::RenameTable(table.into(), to.into()))
    }

    /// Masks a column, and all that keys join to it. A place inside JSON is written as `table.column->key.key`.
    pub fn mask(mut self, column: impl Into<String>, kind: MaskKind) -> Self {
        self.loading.masks.push(MaskRule::new(column, kind));
        self
    }

    /// Masks with this secret, in place of `DBSUBSET_MASK_KEY`. With neither, each run has a random one.
    pub fn mask_key(mut self, secret: impl AsRef<[u8]>) -> Self {
        #[cfg(feature = "fixtures")]
        {
            self.mask_key_hash = Some(secret.as_ref()).filter(|secret| !secret.is_empty()).map(blake3::hash);
        }
        self.runner = self.runner.mask_key(secret);
        self
    }

    /// Whether every text, binary or JSON column that is copied must be masked, or be [`CopyJob::unmasked`].
    pub fn mask_strict(mut self, strict: bool) -> Self {
        self.loading.mask_strict = strict;
        self
    }

    /// Allows a column to be copied as it is.
    pub fn unmasked(mut self, column: impl Into<String>) -> Self {
        self.loading.unmasked.push(column.into());
        self
    }

    /// Stops the run when `token` is cancelled. It then puts its targets back, and fails as interrupted.
    ///
    /// The token replaces any earlier one, and the runner's.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.runner = self.runner.cancel_on(token);
        self
    }

    /// Turns the job into a stream of its events, which is then awaited for the result.
    pub fn progress(self) -> Progress {
        Progress::of(self)
    }

    /// The two sets that the job stands for.
    pub fn into_sets(self) -> (ExtractionSet, LoaderSet) {
        let Self { extraction, mut loader, shared, loading, after, replace, .. } = self;
        let configure = |controller: TargetController| {
            let mut it = controller.loading(&loading).replace(replace);
            it.keep.extend_from_slice(&shared.keep);
            it.schemas.extend_from_slice(&shared.schemas);
            it.is_clone |= shared.is_clone;
            it.recreate |= shared.recreate;
            it.fire_triggers |= shared.fire_triggers;
            after.iter().cloned().fold(it, TargetController::finally)
        };
        loader.controllers = loader.controllers.into_iter().map(configure).collect();
        loader.threads = loader.threads.or(extraction.threads);
        (extraction, loader)
    }

    /// Compares the targets with what the job would load, and changes nothing.
    pub async fn verify(self) -> Result<Verification> {
        let (runner, (mut extraction, mut loader)) = (self.runner.clone(), self.into_sets());
        let _staging = Staging::begin(&mut extraction, &mut loader).await?;
        runner.verify(extraction, loader).await
    }
}

impl fmt::Debug for CopyJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (extraction, loader) = self.clone().into_sets();
        f.debug_struct("CopyJob").field("extraction", &extraction).field("loader", &loader).finish_non_exhaustive()
    }
}

impl IntoFuture for CopyJob {
    type Output = Result<Summary>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (runner, (mut extraction, mut loader)) = (self.runner.clone(), self.into_sets());
        Box::pin(async move {
            let staging = Staging::begin(&mut extraction, &mut loader).await?;
            staging.finish(runner.copy(extraction, loader).await?).await
        })
    }
}
