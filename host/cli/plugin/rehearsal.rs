//! One attempt at an item, with its checkpoint in memory in place of a store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use humantime::format_duration;
use parking_lot::Mutex;

use crate::artifacts::{Artifacts, Link, Workspace};
use crate::config::Stage;
use crate::engine::{ItemId, Output, SavedFile};
use crate::plugin::{Call, GuestExit, ItemStore, Live, Plugin, Runtime, Sandbox};
use crate::store::Artifact;

/// Keeps a plugin that only ever suspends from busy-looping.
const SHORTEST_SUSPENSION: Duration = Duration::from_millis(25);

pub struct Rehearsal<'a> {
    pub runtime: Runtime,
    pub plugin: Arc<Plugin>,
    pub sandbox: Arc<Sandbox>,
    pub stage: &'a Stage,
    pub artifacts: &'a Artifacts,
    pub item: ItemId,
    pub input: &'a str,
    pub request: &'a str,
}

#[derive(Clone, Default)]
struct Checkpoint {
    state: Option<Vec<u8>>,
    files: Vec<SavedFile>,
    emitted: Vec<String>,
}

struct MemoryStore {
    artifacts: Artifacts,
    last: Mutex<Checkpoint>,
}

impl Rehearsal<'_> {
    /// Calls the plugin until it is done, and returns what it emitted and wrote.
    pub async fn run(&self) -> Result<(Vec<String>, Vec<Output>)> {
        let store =
            Arc::new(MemoryStore { artifacts: self.artifacts.clone(), last: Mutex::default() });
        let timeout = format_duration(self.stage.timeout);
        let (mut time_left, mut run) = (self.stage.timeout, 0);
        loop {
            run += 1;
            let (began, call) = (Instant::now(), self.call(&store, run));
            let running = self.runtime.start(self.plugin.clone(), self.sandbox.clone(), call);
            let ending = tokio::time::timeout(time_left, running).await;
            time_left = time_left.saturating_sub(began.elapsed());
            match ending.map_err(|_| anyhow!("timeout: it ran for more than {timeout}"))? {
                GuestExit::Done { emitted, outputs } => return Ok((emitted, outputs)),
                GuestExit::Suspended { resume_after } => {
                    let wait = resume_after.max(SHORTEST_SUSPENSION);
                    tracing::info!("it suspended, and resumes in {}", format_duration(wait));
                    tokio::time::sleep(wait).await;
                }
                GuestExit::Transient { message, .. } => {
                    bail!("the attempt failed, and a host would try again: {message}")
                }
                GuestExit::Permanent(message) | GuestExit::Limit(message) => {
                    bail!("the item failed: {message}")
                }
                GuestExit::Unavailable(why) => bail!("it could not run: {why}"),
                GuestExit::Lost | GuestExit::FilesGone => bail!("its temporary files are gone"),
            }
        }
    }

    fn call(&self, store: &Arc<MemoryStore>, run: u64) -> Call {
        let Checkpoint { state, files, emitted } = store.last.lock().clone();
        let live = Arc::<Live>::default();
        let (artifacts, storage_wait) = (self.artifacts.clone(), live.storage_wait.clone());
        let max_size = self.stage.max_output.as_u64();
        Call {
            item: self.item,
            attempt: 1,
            owner: Arc::default(),
            priority: Default::default(),
            tick: None,
            input: self.input.into(),
            request: self.request.into(),
            last_checkpoint: state,
            emitted,
            files: Workspace::new(artifacts, storage_wait, (self.item, run), max_size, files),
            store: store.clone(),
            limiter: None,
            live,
        }
    }
}

#[async_trait]
impl ItemStore for MemoryStore {
    async fn checkpoint(&self, state: Vec<u8>, files: Vec<SavedFile>, emitted: &[String]) -> bool {
        let mut last = self.last.lock();
        let kept = last.emitted.len();
        last.emitted.extend(emitted.iter().skip(kept).cloned());
        (last.state, last.files) = (Some(state), files);
        true
    }

    async fn inherited(&self) -> Vec<Artifact> {
        Vec::new()
    }

    fn link(&self, _: &Artifact) -> Option<Link> {
        None
    }

    fn artifacts(&self) -> &Artifacts {
        &self.artifacts
    }
}
