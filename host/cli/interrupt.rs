//! Signals, for commands that have something to clean up.

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};

/// Drops `work` at SIGINT or SIGTERM. Dying of the signal would leave its temporary files and
/// child processes behind.
pub async fn unless_signalled<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}
