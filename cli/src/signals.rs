//! Turns Ctrl-C, SIGTERM and SIGHUP into a cancellation.

use dbsubset::CancellationToken;

/// The first signal cancels the run, which then puts its targets back. A second one ends the process at once.
pub(crate) fn cancel_on_interrupt(cancel: CancellationToken, status: u8) {
    let Some(mut signals) = Signals::listen() else { return };
    tokio::spawn(async move {
        signals.next().await;
        cancel.cancel();
        signals.next().await;
        crate::output::to_stderr(
            "Stopped at once. If the load has left a journal, run again or run `dbsubset repair` to roll it back.",
        );
        std::process::exit(status.into());
    });
}

#[cfg(unix)]
struct Signals(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Signals {
    fn listen() -> Option<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Under `nohup`, a hangup must stay ignored.
        let hangup = (!is_ignored(libc::SIGHUP)).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        kinds.map(signal).collect::<Result<_, _>>().ok().map(Self)
    }

    async fn next(&mut self) {
        use std::task::Poll;
        let poll_any = |context: &mut std::task::Context| match self
            .0
            .iter_mut()
            .any(|signal| signal.poll_recv(context).is_ready())
        {
            true => Poll::Ready(()),
            false => Poll::Pending,
        };
        std::future::poll_fn(poll_any).await;
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe function reads a signal's disposition")]
fn is_ignored(signal: libc::c_int) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action, `sigaction` only writes to `action`, for which all zeros are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> Option<Self> {
        tokio::signal::windows::ctrl_c().ok().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
