//! Checks stored bytes against what was written. A part has a checksum for each block, so that a
//! range can be checked without reading the rest.

use std::ops::Range;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use ring::digest;

use super::{Blobs, part_key};
use crate::engine::{ItemId, Output, Part};

/// Part of the stored format.
pub const BLOCK: u64 = 256 << 10;

/// Bytes that cannot be had, however often they are asked for.
#[derive(Debug)]
pub struct Damage(String);

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Damage {}

fn sums(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(BLOCK as usize).flat_map(|block| crc32fast::hash(block).to_be_bytes()).collect()
}

pub fn describe(run: u64, number: u32, bytes: &[u8]) -> Part {
    Part { run, number, size: bytes.len() as u64, crcs: STANDARD_NO_PAD.encode(sums(bytes)) }
}

/// The whole blocks that hold a range of the part.
pub fn blocks(part: &Part, range: &Range<u64>) -> Range<u64> {
    range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(part.size)
}

/// The only way that a part is read. The range is not empty. What comes back keeps its whole
/// `blocks` in memory. An error other than `Damage` is the storage's, and may pass.
pub async fn read(
    blobs: &dyn Blobs,
    item: ItemId,
    part: &Part,
    range: Range<u64>,
) -> Result<Bytes> {
    let (key, blocks) = (part_key(item, part), blocks(part, &range));
    let Some(bytes) = blobs.get(&key, blocks.clone()).await? else {
        return Err(Damage(format!("the stored part {key} is missing or cut short")).into());
    };
    let written = STANDARD_NO_PAD.decode(&part.crcs).unwrap_or_default();
    let written = written.get((blocks.start / BLOCK * 4) as usize..).unwrap_or_default();
    if !part.crcs.is_empty() && !written.starts_with(&sums(&bytes)) {
        return Err(
            Damage(format!("the stored part {key} is damaged: its checksum is wrong")).into()
        );
    }
    Ok(bytes.slice((range.start - blocks.start) as usize..(range.end - blocks.start) as usize))
}

/// Checks a file against its SHA-256, if it is read from its start to its end.
pub struct Whole {
    hash: digest::Context,
    reached: u64,
    size: u64,
    sha256: String,
    place: String,
}

impl Whole {
    pub fn new(item: ItemId, file: &Output) -> Self {
        let (hash, place) = (digest::Context::new(&digest::SHA256), super::item_key(item));
        Self { hash, reached: 0, size: file.size, sha256: file.sha256.clone(), place }
    }

    /// For a file whose parts have no checksums of their own.
    pub fn if_needed(item: ItemId, file: &Output) -> Option<Self> {
        file.parts.iter().any(|part| part.crcs.is_empty()).then(|| Self::new(item, file))
    }

    /// Fails on the last bytes of a damaged file, before they are passed on.
    pub fn pass(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Damage> {
        if offset == self.reached {
            self.hash.update(bytes);
            self.reached += bytes.len() as u64;
        }
        if self.reached == self.size && hex::encode(self.hash.clone().finish()) != self.sha256 {
            let place = &self.place;
            return Err(Damage(format!(
                "a stored part in {place} is damaged: its file's SHA-256 is wrong"
            )));
        }
        Ok(())
    }
}
