//! Turns signals into one cause to stop, and ends the process when `grace` is up.
//!
//! This runs on a thread of its own and never logs, so nothing that hangs the rest of the host,
//! not even a full log pipe, can hold the exit.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::deadlines::{HURRIED, exit_time};
use crate::config::Shutdown;

/// A terminal and a supervisor may both pass on the same signal.
const ECHO: Duration = Duration::from_millis(100);

static STATUS_AT_DEADLINE: AtomicI32 = AtomicI32::new(1);

/// For when only the log is left to wait for: if `grace` ends first, the status is still this.
pub fn settle_status(status: i32) {
    STATUS_AT_DEADLINE.store(status, Ordering::Relaxed);
}

#[derive(Clone)]
pub struct Cause {
    /// `SIGTERM`, `SIGINT` or `fatal`.
    pub name: &'static str,
    pub started_at: Timestamp,
    /// As they stood at the signal.
    pub settings: Shutdown,
    at: Instant,
    second_signal: watch::Receiver<Option<Instant>>,
}

impl Cause {
    pub fn elapsed_ms(&self) -> u64 {
        self.at.elapsed().as_millis() as u64
    }

    pub fn is_hurried(&self) -> bool {
        self.second_signal.borrow().is_some()
    }

    /// Waits until `planned` after the signal, or `hurried` after a second one if that is sooner.
    pub async fn wait(&self, planned: Duration, hurried: Duration) {
        if planned <= self.at.elapsed() {
            return;
        }
        let mut second = self.second_signal.clone();
        let hurry = async {
            match second.wait_for(Option::is_some).await.ok().and_then(|at| *at) {
                Some(at) => sleep_until(at + hurried).await,
                None => std::future::pending().await,
            }
        };
        let _ = tokio::time::timeout_at(self.at + planned, hurry).await;
    }

    /// None if `work` is not done by then.
    pub async fn within<T>(
        &self,
        planned: Duration,
        hurried: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            value = work => Some(value),
            () = self.wait(planned, hurried) => None,
        }
    }
}

#[derive(Clone)]
pub struct Signals {
    /// Cancel it to stop the host as a signal would, with exit status 1.
    pub fatal: CancellationToken,
    /// Notified by SIGHUP.
    pub hangup: Arc<Notify>,
    settings: Arc<Mutex<Shutdown>>,
    cause: watch::Sender<Option<Cause>>,
}

impl Signals {
    pub fn install() -> Result<Self> {
        let (fatal, hangup, settings, cause) = Default::default();
        let signals = Self { fatal, hangup, settings, cause };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let mut stops = Stops(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let hangups = signal(SignalKind::hangup())?;
        drop(entered);
        let shared = signals.clone();
        let thread = std::thread::Builder::new().name("signals".into());
        thread.spawn(move || runtime.block_on(shared.listen(&mut stops, hangups)))?;
        Ok(signals)
    }

    /// Takes effect unless the first signal has come.
    pub fn configure(&self, settings: Shutdown) {
        *self.settings.lock() = settings;
    }

    pub async fn cause(&self) -> Cause {
        let mut cause = self.cause.subscribe();
        loop {
            if let Some(cause) = cause.borrow_and_update().clone() {
                return cause;
            }
            // It cannot fail: `self` holds the sender.
            let _ = cause.changed().await;
        }
    }

    async fn listen(&self, stops: &mut Stops, mut hangups: Signal) {
        let name = loop {
            tokio::select! {
                name = stops.next() => break name,
                () = self.fatal.cancelled() => break "fatal",
                _ = hangups.recv() => self.hangup.notify_one(),
            }
        };
        let (hurry, second_signal) = watch::channel(None);
        let (at, settings) = (Instant::now(), *self.settings.lock());
        let cause = Cause { name, started_at: Timestamp::now(), settings, at, second_signal };
        self.cause.send_replace(Some(cause.clone()));

        let second = async {
            stops.next().await;
            while at.elapsed() < ECHO {
                stops.next().await;
            }
            hurry.send_replace(Some(Instant::now()));
            std::future::pending::<()>().await;
        };
        cause.within(exit_time(settings), HURRIED.exit, second).await;
        // The ordered stop exits before this unless its last write, or the log, is stuck.
        std::process::exit(STATUS_AT_DEADLINE.load(Ordering::Relaxed));
    }
}

struct Stops(Signal, Signal);

impl Stops {
    async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.0.recv() => "SIGTERM",
            _ = self.1.recv() => "SIGINT",
        }
    }
}
