//! The entry point for programs that have no async runtime.

use dbsubset_engine::{Error, Result};
use tokio::runtime::Builder;

/// Runs a job, or any other call of this crate, to its end on a runtime of its own.
///
/// It may be called on a thread of another runtime too, which it then blocks.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let (shop, small) = (folder.path().join("shop.db"), folder.path().join("small.db"));
/// use dbsubset::{Subset, block_on};
///
/// block_on(dbsubset::demo::create_shop(&shop))?;
/// let summary = block_on(Subset::of(&shop).all("setting").copy_to(&small))?;
/// assert_eq!(summary.rows(), 2);
/// # Ok(()) }
/// ```
pub fn block_on<T: Send>(work: impl IntoFuture<Output = Result<T>> + Send) -> Result<T> {
    let cannot_start =
        |error: std::io::Error| Error::failed(format!("cannot start a runtime: {error}")).caused_by(error);
    let run = || Builder::new_multi_thread().enable_all().build().map_err(cannot_start)?.block_on(work.into_future());
    // tokio does not let one thread enter two runtimes.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(cannot_start)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Turns what would be a panic inside tokio into advice.
pub(crate) fn require_runtime() -> Result<()> {
    tokio::runtime::Handle::try_current().map(drop).map_err(|error| {
        Error::invalid("there is no tokio runtime on this thread")
            .advise("Await it inside one, or pass it to `dbsubset::block_on`.")
            .caused_by(error)
    })
}
