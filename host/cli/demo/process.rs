//! The demo's host: this same program as a child, followed through its log.

use std::path::Path;
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use crate::engine::JobId;

/// A line of the host's JSON log.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    pub message: String,
    pub url: Option<String>,
    pub stage: Option<String>,
    pub after_ms: Option<u64>,
    pub finished: u64,
    pub saved: u64,
    pub interrupted: u64,
    target: String,
    job: Option<JobId>,
}

impl Event {
    pub fn is_from_guest(&self, stage: &str, job: JobId) -> bool {
        self.target == "guest" && self.stage.as_deref() == Some(stage) && self.job == Some(job)
    }
}

/// Killed when dropped.
pub struct HostProcess {
    child: Child,
    events: mpsc::UnboundedReceiver<Event>,
}

impl HostProcess {
    pub fn start(folder: &Path) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["serve", "--log-format", "json"])
            .env_remove("DRAINLINE_LOG")
            .current_dir(folder)
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start the host")?;
        let mut lines = BufReader::new(child.stderr.take().context("the host has no log")?).lines();
        let (sender, events) = mpsc::unbounded_channel();
        // Read all the time, or a full pipe would block the host.
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                let event = serde_json::from_str(&line);
                let _ = sender.send(event.unwrap_or(Event { message: line, ..Event::default() }));
            }
        });
        Ok(Self { child, events })
    }

    /// Reads the log up to the first event that `pick` takes.
    pub async fn until<T>(&mut self, pick: impl Fn(&Event) -> Option<T>) -> Result<T> {
        let mut last = String::new();
        while let Some(event) = self.events.recv().await {
            match pick(&event) {
                Some(value) => return Ok(value),
                None => last = event.message,
            }
        }
        bail!("the host ended early: {last}")
    }

    pub fn terminate(&self) -> Result<()> {
        let pid = self.child.id().and_then(|id| Pid::from_raw(id as i32));
        Ok(kill_process(pid.context("the host ended early")?, Signal::TERM)?)
    }

    pub async fn wait(mut self) -> Result<ExitStatus> {
        Ok(self.child.wait().await?)
    }
}
