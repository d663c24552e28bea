//! A few connections that only read, so that no query waits for a commit.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::schema;
use super::soundness::Watch;

const CONNECTIONS: usize = 4;

#[derive(Clone)]
pub struct Readers {
    watch: Watch,
    path: Arc<PathBuf>,
    idle: Arc<Mutex<Vec<Connection>>>,
    turns: Arc<Semaphore>,
}

impl Readers {
    pub fn new(path: &Path, watch: Watch) -> Self {
        let turns = Arc::new(Semaphore::new(CONNECTIONS));
        Self { watch, path: Arc::new(path.to_owned()), idle: Arc::default(), turns }
    }

    /// Runs `work` on one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await?;
        let (path, idle) = (self.path.clone(), self.idle.clone());
        let task = move || {
            let spare = idle.lock().pop();
            let mut db = spare.map_or_else(|| schema::connect(&path), Ok)?;
            let result = work(&*db.transaction()?);
            idle.lock().push(db);
            drop(turn);
            result
        };
        self.watch.note(tokio::task::spawn_blocking(task).await?)
    }

    /// So that the writer is the last connection to close, which folds the log in.
    pub fn close(&self) {
        self.turns.close();
        self.idle.lock().clear();
    }
}
