//! Reads a file back from its parts.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::Stream;

use super::{Blobs, StorageWait, part_key};
use crate::engine::{ItemId, Part};

/// Fetched at a time, so that small reads do not each cost a request to S3.
const WINDOW: u64 = 1024 * 1024;

pub struct Reader {
    blobs: Arc<dyn Blobs>,
    item: ItemId,
    pub(super) parts: Vec<Part>,
    /// The bytes last fetched, and their offset in the file.
    window: (u64, Bytes),
}

impl Reader {
    pub(super) fn new(blobs: Arc<dyn Blobs>, item: ItemId, parts: Vec<Part>) -> Self {
        Self { blobs, item, parts, window: (0, Bytes::new()) }
    }

    /// Up to `max` bytes from `offset`: empty only at the end, and None if a part is gone.
    async fn next(&mut self, offset: u64, max: u64) -> Result<Option<Bytes>> {
        let (start, bytes) = &self.window;
        if !(*start..start + bytes.len() as u64).contains(&offset) {
            let Some((part, within)) = self.locate(offset) else { return Ok(Some(Bytes::new())) };
            let range = within..part.size.min(within + WINDOW);
            let Some(bytes) = self.blobs.get(&part_key(self.item, part), range).await? else {
                return Ok(None);
            };
            self.window = (offset, bytes);
        }
        let rest = self.window.1.slice((offset - self.window.0) as usize..);
        Ok(Some(rest.slice(..max.min(rest.len() as u64) as usize)))
    }

    /// Like `next`, but short only at the end of the file, and it waits out faults.
    pub async fn read_patiently(
        &mut self,
        storage_wait: &StorageWait,
        offset: u64,
        max: u64,
    ) -> Option<Vec<u8>> {
        let mut all = Vec::new();
        let mut tries = storage_wait.tries("read a file");
        while (all.len() as u64) < max {
            let done = all.len() as u64;
            let Some(bytes) = tries.attempt(self.next(offset + done, max - done)).await else {
                continue;
            };
            match bytes? {
                bytes if bytes.is_empty() => break,
                bytes => all.extend_from_slice(&bytes),
            }
        }
        Some(all)
    }

    pub fn stream(self, range: Range<u64>) -> impl Stream<Item = Result<Bytes>> + Send + 'static {
        futures_util::stream::try_unfold((self, range), |(mut reader, range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let bytes = reader.next(range.start, range.end - range.start).await?;
            let bytes =
                bytes.filter(|bytes| !bytes.is_empty()).context("a part of the file is gone")?;
            let rest = range.start + bytes.len() as u64..range.end;
            Ok(Some((bytes, (reader, rest))))
        })
    }

    /// Drops the read-ahead.
    pub fn rest(&mut self) {
        self.window = (0, Bytes::new());
    }

    fn locate(&self, mut offset: u64) -> Option<(&Part, u64)> {
        for part in &self.parts {
            if offset < part.size {
                return Some((part, offset));
            }
            offset -= part.size;
        }
        None
    }
}
