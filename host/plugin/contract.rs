//! What the caller of a plugin lends it, and what comes back.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::artifacts::{Artifacts, Link, StorageWait, Workspace};
use crate::config::Origin;
use crate::engine::{ItemId, Priority, Progress, SavedFile};
use crate::store::Artifact;

/// One call of a plugin, for one item.
pub struct Call {
    pub item: ItemId,
    pub attempt: u32,
    /// Empty if its job has none.
    pub owner: Arc<str>,
    pub priority: Priority,
    pub tick: Option<crate::engine::Tick>,
    pub input: Arc<str>,
    /// Shared by all the running items of its job.
    pub request: Arc<str>,
    /// The state and the emitted values of the checkpoint to resume from.
    pub last_checkpoint: Option<Vec<u8>>,
    pub emitted: Vec<String>,
    pub files: Workspace,
    pub store: Arc<dyn ItemStore>,
    /// None if its stage lists no limit.
    pub limiter: Option<Arc<dyn Limiter>>,
    pub live: Arc<Live>,
}

/// Its stage's limits, as one call sees them. Its methods wait out faults rather than fail.
#[async_trait]
pub trait Limiter: Send + Sync {
    /// Whether one of them counts requests to this origin.
    fn paces(&self, origin: &Origin) -> bool;
    /// Returns when a request may be sent. If that is far off, the call is ended instead.
    async fn take_turn(&self, origin: &Origin);
    async fn hold(&self, length: Duration);
    /// For each answer from such an origin: whether it was a 429.
    fn heard(&self, is_refusal: bool);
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
