//! A job's events as a stream.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use dbsubset_engine::{Event, Result, Summary};
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, Stream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::CopyJob;

/// A job as a [`Stream`] of its events, which ends when the job does. Awaiting it gives the job's result.
///
/// The job starts when this is first polled, and never waits for its events to be read. Dropping this cancels it.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let (shop, small) = (folder.path().join("shop.db"), folder.path().join("small.db"));
/// # dbsubset::demo::create_shop(&shop).await?;
/// use dbsubset::{Event, Subset};
///
/// let mut progress = Subset::of(&shop).limit("customer", 10).copy_to(&small).progress();
/// let mut loaded = 0;
/// while let Some(event) = progress.next_event().await {
///     if let Event::RowsLoaded { rows, .. } = event {
///         loaded += rows;
///     }
/// }
/// assert_eq!(progress.await?.rows(), loaded);
/// # Ok(()) }
/// ```
#[must_use = "it does nothing until it is polled or awaited"]
pub struct Progress {
    events: UnboundedReceiver<Event>,
    state: State,
}

enum State {
    Running(BoxFuture<'static, Result<Summary>>),
    Ended(Result<Summary>),
}

impl Progress {
    pub(crate) fn of(mut job: CopyJob) -> Self {
        let (sender, events) = unbounded_channel();
        // A caller who has stopped reading may still want the result.
        job.runner = job.runner.on_event(move |event| drop(sender.send(event)));
        Self { events, state: State::Running(job.into_future()) }
    }

    /// The next event, or `None` once the job has ended. It loses no event if it loses a `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        futures_util::StreamExt::next(self).await
    }
}

impl Stream for Progress {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        if let State::Running(job) = &mut self.state
            && let Poll::Ready(result) = job.poll_unpin(context)
        {
            self.state = State::Ended(result);
            self.events.close();
        }
        match (self.events.poll_recv(context), &self.state) {
            (Poll::Ready(None), State::Running(_)) => Poll::Pending,
            (next, _) => next,
        }
    }
}

impl IntoFuture for Progress {
    type Output = Result<Summary>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        match self.state {
            State::Running(job) => job,
            State::Ended(result) => future::ready(result).boxed(),
        }
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").field("ended", &matches!(self.state, State::Ended(_))).finish_non_exhaustive()
    }
}
