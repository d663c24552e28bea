//! What the caller of a plugin lends it, and what comes back.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::artifacts::{Artifacts, Link, StorageWait, Workspace};
use crate::engine::{ItemId, Progress, SavedFile};
use crate::store::Artifact;

/// One call of a plugin, for one item.
pub struct Call {
    pub item: ItemId,
    pub attempt: u32,
    pub input: Arc<str>,
    /// Shared by all the running items of its job.
    pub request: Arc<str>,
    /// The state and the emitted values of the checkpoint to resume from.
    pub last_checkpoint: Option<Vec<u8>>,
    pub emitted: Vec<String>,
    pub files: Workspace,
    pub store: Arc<dyn ItemStore>,
    pub live: Arc<Live>,
}

/// The store, as one call sees it. Its methods wait out faults rather than fail.
#[async_trait]
pub trait ItemStore: Send + Sync {
    /// `emitted` is everything so far. False if the item is no longer this call's.
    async fn checkpoint(&self, state: Vec<u8>, files: Vec<SavedFile>, emitted: &[String]) -> bool;
    /// The outputs of the item's ancestors, oldest first.
    async fn inherited(&self) -> Vec<Artifact>;
    /// None for an artifact that is not published.
    fn link(&self, artifact: &Artifact) -> Option<Link>;
    fn artifacts(&self) -> &Artifacts;
}

/// Shared by a call and its caller while it runs.
#[derive(Default)]
pub struct Live {
    /// Set by the caller.
    pub should_stop: AtomicBool,
    /// Set by the call once it opens a file.
    pub used_files: AtomicBool,
    /// Set by the call as it ends.
    pub ran_for: OnceLock<Duration>,
    pub progress: Mutex<Option<Progress>>,
    /// The masked tail of the guest's output, at most `LOG_TAIL` bytes.
    pub log: Mutex<String>,
    pub storage_wait: Arc<StorageWait>,
}

pub const LOG_TAIL: usize = 8 * 1024;
