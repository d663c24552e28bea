//! What stands before any storage: a bound on the transfers under way, each of which holds
//! descriptors, and a pause in deleting while a backup copies the files.

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::Blobs;
use crate::alarm::Trouble;
use crate::budget::Budget;

pub struct Guarded<B> {
    blobs: B,
    transfers: Budget,
    /// The folder that a backup locks, if this deployment can have one.
    data_dir: Option<PathBuf>,
}

/// Until it is dropped, the deployment's host deletes no file. It blocks for a moment.
pub fn hold_deletes(data_dir: &Path) -> Result<File> {
    let lock = || File::open(data_dir).and_then(|folder| folder.lock().map(|()| folder));
    lock().with_context(|| format!("cannot lock the data folder {}", data_dir.display()))
}

fn permit_to_delete(data_dir: &Path) -> Result<File> {
    let folder = File::open(data_dir)?;
    // Where there are no such locks, no backup holds one.
    if let Err(TryLockError::WouldBlock) = folder.try_lock_shared() {
        bail!("a backup is being made");
    }
    Ok(folder)
}

impl<B> Guarded<B> {
    pub fn new(blobs: B, data_dir: Option<PathBuf>) -> Self {
        Self { blobs, transfers: Budget::new(crate::descriptors::shares().transfers), data_dir }
    }

    async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let _turn = self.transfers.borrow(1).await;
        work.await
    }
}

#[async_trait]
impl<B: Blobs> Blobs for Guarded<B> {
    fn is_down(&self) -> bool {
        self.blobs.is_down()
    }

    fn trouble(&self) -> Option<Trouble> {
        self.blobs.trouble()
    }

    fn read_ahead(&self) -> (u64, usize) {
        self.blobs.read_ahead()
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.in_turn(self.blobs.put(key, bytes)).await
    }

    async fn put_unless(&self, dropped: &CancellationToken, key: &str, bytes: Bytes) -> Result<()> {
        let turn = dropped.run_until_cancelled(self.transfers.borrow(1)).await;
        let _turn = turn.filter(|_| !dropped.is_cancelled()).context("its call has ended")?;
        self.blobs.put(key, bytes).await
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.in_turn(self.blobs.get(key, range)).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.in_turn(self.blobs.list(prefix)).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let (_turn, folder) = (self.transfers.borrow(1).await, self.data_dir.clone());
        let permit = move || folder.as_deref().map(permit_to_delete).transpose();
        let _permit = tokio::task::spawn_blocking(permit).await??;
        self.blobs.delete(key).await
    }

    async fn prune(&self, prefix: &str) -> Result<()> {
        self.in_turn(self.blobs.prune(prefix)).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio_util::task::TaskTracker;

    use super::*;
    use crate::artifacts::folder::Folder;
    use crate::artifacts::upload::Upload;

    #[tokio::test]
    async fn a_write_that_still_waits_for_its_turn_ends_with_its_call() {
        let dir = tempfile::tempdir().unwrap();
        let blobs = Arc::new(Guarded::new(Folder::open(dir.path().into()).unwrap(), None));
        let every_turn = blobs.transfers.borrow(blobs.transfers.size()).await;
        let writers = TaskTracker::new();
        let upload = Upload::start(blobs.clone(), writers.clone(), "job/0/1-0".into(), "x".into());
        tokio::task::yield_now().await;
        drop((upload, every_turn));
        writers.close();
        writers.wait().await;
        assert_eq!(blobs.get("job/0/1-0", 0..1).await.unwrap(), None);
    }
}
