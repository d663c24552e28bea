//! Items' files and the links to them.
//!
//! A file is a list of parts, each written once and never changed. That serves a folder and S3
//! alike: a checkpoint names the parts that count, so resuming needs no truncation, and a host
//! that has lost its claim can only write parts that nothing names.

mod bucket;
#[cfg(test)]
mod conformance;
mod folder;
mod links;
mod reader;
mod space;
mod storage_wait;
mod tidy;
mod workspace;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;

pub use links::{Link, LinkError, Links};
pub use reader::Reader;
pub use space::Space;
pub use storage_wait::StorageWait;
pub use workspace::{FileError, FileId, Workspace};

use crate::config::{Config, ConfigError};
use crate::engine::{ItemId, Part};
use crate::store::Identity;

/// A place for parts. Keys are paths of plain names joined by `/`.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Whether it is a service that was out of reach a moment ago.
    fn is_down(&self) -> bool {
        false
    }
    /// Durable once it returns. Putting the same bytes again is harmless.
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()>;
    /// Exactly that range, which is not empty; None if the blob is missing or too short.
    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>>;
    /// The names directly under `prefix`, blobs and folders alike; the root is `""`.
    async fn list(&self, prefix: &str) -> Result<Vec<String>>;
    /// A missing blob is no error.
    async fn delete(&self, key: &str) -> Result<()>;
    /// Forgets the folder `prefix` if it holds nothing.
    async fn prune(&self, prefix: &str) -> Result<()>;
}

#[derive(Clone)]
pub struct Artifacts {
    blobs: Arc<dyn Blobs>,
    space: Space,
}

impl Artifacts {
    pub async fn open(config: &Config, identity: &Identity) -> Result<Self> {
        let place = config.artifacts.as_ref();
        if let Some(place) = place.and_then(|place| place.strip_prefix("s3://")) {
            let settings = bucket::settings(config.ca_file.as_deref());
            let settings =
                settings.map_err(|error| ConfigError(format!("artifacts: {error:#}")))?;
            let bucket = bucket::Bucket::open(settings, &format!("{place}/{}", identity.id)).await;
            let bucket = bucket.with_context(|| format!("cannot use s3://{place}"))?;
            return Ok(Self {
                blobs: Arc::new(bucket),
                space: Space::new(vec![config.data_dir.clone()]),
            });
        }
        let root = place.map_or_else(|| config.data_dir.join("artifacts"), PathBuf::from);
        let mut artifacts = Self::in_folder(root.join(identity.id.to_string()))?;
        artifacts.space = Space::new(vec![config.data_dir.clone(), root]);
        Ok(artifacts)
    }

    /// With no watch on free space.
    pub fn in_folder(root: PathBuf) -> Result<Self> {
        Ok(Self { blobs: Arc::new(folder::Folder::open(root)?), space: Space::new(Vec::new()) })
    }

    pub fn is_down(&self) -> bool {
        self.blobs.is_down()
    }

    /// For a move to another store.
    pub async fn copy_part(&self, to: &Self, item: ItemId, part: Part) -> Result<()> {
        let key = part_key(item, &part);
        let bytes = self.blobs.get(&key, 0..part.size).await?.with_context(|| {
            format!(
                "the file {key} is missing or cut short: restore it, or delete job {}",
                item.job
            )
        })?;
        to.blobs.put(&key, bytes).await
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn reader(&self, item: ItemId, parts: &[Part]) -> Reader {
        Reader::new(self.blobs.clone(), item, parts.to_vec())
    }
}

fn item_key(item: ItemId) -> String {
    format!("{}/{}", item.job, item.number)
}

fn part_name(part: &Part) -> String {
    format!("{}-{}", part.run, part.number)
}

fn part_key(item: ItemId, part: &Part) -> String {
    format!("{}/{}", item_key(item), part_name(part))
}
