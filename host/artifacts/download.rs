//! Streams a file to a client, within a budget of memory that all downloads share.
//!
//! Each download owns one small piece's worth, and so never waits for another. While there is room
//! it also reads ahead, in large pieces that are fetched side by side.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::Stream;
use tokio_util::task::AbortOnDropHandle;

use super::checks::{self, BLOCK, Whole};
use super::reader::locate;
use super::{Artifacts, Blobs};
use crate::budget::{Budget, Loan, on_loan};
use crate::engine::{ItemId, Output, Part};

const OWN_PIECE: u64 = 64 << 10;
/// What the record of a part takes in memory. The first few fit beside the piece.
const PART_WEIGHT: usize = 160;
const FEW_PARTS: usize = 32;

#[derive(Clone)]
pub struct Downloads(Arc<Shared>);

struct Shared {
    own: Budget,
    ahead: Budget,
    /// Half of the storage's, so that calls never queue behind a crowd of downloads.
    transfers: Budget,
}

struct Download {
    /// Each download holds one, so the count of them is how many there are.
    shared: Arc<Shared>,
    source: Source,
    parts: Vec<Part>,
    /// What has not been asked for yet, and the offset of the next piece to pass on.
    rest: Range<u64>,
    passed: u64,
    coming: VecDeque<AbortOnDropHandle<Result<Bytes>>>,
    /// Free once the client has taken the last small piece.
    own_turn: Budget,
    own: Arc<Loan>,
    whole: Option<Whole>,
}

#[derive(Clone)]
struct Source {
    blobs: Arc<dyn Blobs>,
    transfers: Budget,
    item: ItemId,
}

impl Downloads {
    pub fn new(own: usize, ahead: usize) -> Self {
        let transfers = Budget::new(crate::descriptors::shares().transfers / 2);
        Self(Arc::new(Shared { own: Budget::new(own), ahead: Budget::new(ahead), transfers }))
    }

    /// None if no room comes free in time.
    pub async fn open(
        &self,
        artifacts: &Artifacts,
        (item, file): (ItemId, Output),
        range: Range<u64>,
        patience: Duration,
    ) -> Option<impl Stream<Item = Result<Bytes>> + Send + use<>> {
        let weight = OWN_PIECE as usize + file.parts.len().saturating_sub(FEW_PARTS) * PART_WEIGHT;
        let own = Arc::new(self.0.own.borrow_within(weight, patience).await?);
        let download = Download {
            shared: self.0.clone(),
            source: Source {
                blobs: artifacts.blobs.clone(),
                transfers: self.0.transfers.clone(),
                item,
            },
            whole: Whole::if_needed(item, &file),
            parts: file.parts,
            passed: range.start,
            rest: range,
            coming: VecDeque::new(),
            own_turn: Budget::new(1),
            own,
        };
        Some(futures_util::stream::try_unfold(download, async |mut download| {
            Ok(download.next().await?.map(|piece| (piece, download)))
        }))
    }
}

impl Source {
    async fn read(&self, part: &Part, range: Range<u64>) -> Result<Bytes> {
        let _turn = self.transfers.borrow(1).await;
        checks::read(&*self.blobs, self.item, part, range).await
    }
}

impl Download {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        self.read_ahead()?;
        let piece = match self.coming.pop_front() {
            Some(piece) => piece.await??,
            None if self.rest.is_empty() => return Ok(None),
            None => {
                let turn = self.own_turn.borrow(1).await;
                let (part, range) = self.cut(OWN_PIECE)?;
                self.rest.start += range.end - range.start;
                on_loan(self.source.read(&part, range).await?.to_vec(), (turn, self.own.clone()))
            }
        };
        self.whole.iter_mut().try_for_each(|whole| whole.pass(self.passed, &piece))?;
        self.passed += piece.len() as u64;
        Ok(Some(piece))
    }

    /// The next piece, which ends at a multiple of `size` within its part, or sooner.
    fn cut(&self, size: u64) -> Result<(Part, Range<u64>)> {
        let (part, start) =
            locate(&self.parts, self.rest.start).context("the file is longer than its parts")?;
        let end = (start + 1).next_multiple_of(size);
        // A part is a little larger than a round size, and its last bytes are not worth a request.
        let end = if size > BLOCK && part.size < end + BLOCK { part.size } else { end };
        Ok((part.clone(), start..end.min(part.size).min(start + (self.rest.end - self.rest.start))))
    }

    fn read_ahead(&mut self) -> Result<()> {
        let downloads = Arc::strong_count(&self.shared).saturating_sub(1).max(1);
        let fair_share = (self.shared.ahead.size() / downloads) as u64;
        let (largest, most) = self.source.blobs.read_ahead();
        let size = (fair_share / 2 / BLOCK * BLOCK).clamp(BLOCK, largest);
        let depth = most.min((fair_share / size).max(1) as usize);
        while self.coming.len() < depth && !self.rest.is_empty() {
            let (part, range) = self.cut(size)?;
            let blocks = checks::blocks(&part, &range);
            let Some(loan) = self.shared.ahead.try_borrow((blocks.end - blocks.start) as usize)
            else {
                break;
            };
            self.rest.start += range.end - range.start;
            let source = self.source.clone();
            let read = async move { Ok(on_loan(source.read(&part, range).await?, loan)) };
            self.coming.push_back(AbortOnDropHandle::new(tokio::spawn(read)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;
    use proptest::prelude::*;

    use super::*;
    use crate::artifacts::part_key;

    async fn fetch(
        sizes: &[usize],
        range: Range<u64>,
        ahead: usize,
        spoil: Option<usize>,
    ) -> Result<bool> {
        let folder = tempfile::tempdir().unwrap();
        let artifacts = Artifacts::in_folder(folder.path().into()).unwrap();
        let item = ItemId { job: uuid::Uuid::nil(), number: 0 };
        let mut all = vec![0; sizes.iter().sum()];
        fastrand::Rng::with_seed(1).fill(&mut all);
        let mut stored = all.clone();
        spoil.into_iter().for_each(|place| stored[place] ^= 1);
        let (mut parts, mut start) = (Vec::new(), 0);
        for (number, size) in (0..).zip(sizes) {
            let part = checks::describe(1, number, &all[start..start + size]);
            let bytes = Bytes::copy_from_slice(&stored[start..start + size]);
            artifacts.blobs.put(&part_key(item, &part), bytes).await.unwrap();
            parts.push(part);
            start += size;
        }
        let (name, media_type, sha256) = Default::default();
        let file = Output { name, media_type, size: all.len() as u64, sha256, parts };
        let downloads = Downloads::new(1 << 20, ahead);
        let pieces = downloads.open(&artifacts, (item, file), range.clone(), Duration::ZERO).await;
        let found = pieces.unwrap().map_ok(|piece| piece.to_vec()).try_concat().await?;
        Ok(found == all[range.start as usize..range.end as usize])
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn any_range_comes_back_exactly_or_fails_on_a_changed_byte(
            sizes in prop::collection::vec(prop_oneof![1..100usize, Just(BLOCK as usize), 1..1_400_000usize], 1..4),
            places in any::<[prop::sample::Index; 3]>(),
            ahead in prop_oneof![Just(0), Just(300usize << 10), Just(32 << 20)],
        ) {
            let mut places = places.map(|place| place.index(sizes.iter().sum()));
            places.sort_unstable();
            let range = places[0] as u64..places[2] as u64 + 1;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            prop_assert!(runtime.block_on(fetch(&sizes, range.clone(), ahead, None)).unwrap());
            let error = runtime.block_on(fetch(&sizes, range, ahead, Some(places[1]))).unwrap_err();
            prop_assert!(error.is::<checks::Damage>());
        }
    }
}
