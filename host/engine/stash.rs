//! Bulky emitted values are stored once, in the stash, and the next stages' items only name them.
//! So every row of an item stays small, and a large hand-over is written in pieces before the
//! commit that makes it count.

use std::borrow::Cow;
use std::sync::Arc;

use super::ROW_BYTES;
use crate::config::DEFAULT_MAX_ITEMS;

/// An item's values stay in the rows unless one is larger than the first, or all than the second.
const BULKY_VALUE: usize = 2 << 10;
const BULKY_IN_ALL: usize = 64 << 10;
/// Up to this much is stashed by the hand-over's own commit.
const WITH_THE_RESULT: usize = 256 << 10;
const PIECE: usize = 1 << 20;
/// No JSON begins with it.
const MARK: char = '@';

/// Replaces an item's stashed values from the number `first` on.
#[derive(Clone, Debug)]
pub struct Piece {
    pub first: u32,
    pub values: Vec<Arc<str>>,
}

fn size(values: &[Arc<str>]) -> usize {
    values.iter().map(|value| value.len()).sum()
}

pub(super) fn is_bulky(values: &[Arc<str>]) -> bool {
    size(values) > BULKY_IN_ALL || values.iter().any(|value| value.len() > BULKY_VALUE)
}

/// Roughly how much it writes to stash these.
pub(super) fn weight(values: &[Arc<str>]) -> usize {
    size(values) + values.len() * ROW_BYTES / 2
}

/// What must be stashed ahead of the hand-over of these values. Most need none.
pub fn pieces(values: &[Arc<str>]) -> Vec<Piece> {
    let (mut pieces, mut filled) = (Vec::<Piece>::new(), PIECE);
    if size(values) <= WITH_THE_RESULT && values.len() <= DEFAULT_MAX_ITEMS as usize {
        return pieces;
    }
    for (number, value) in (0..).zip(values) {
        let bytes = weight(std::slice::from_ref(value));
        if filled + bytes > PIECE {
            pieces.push(Piece { first: number, values: Vec::new() });
            filled = 0;
        }
        filled += bytes;
        pieces.last_mut().into_iter().for_each(|piece| piece.values.push(value.clone()));
    }
    pieces
}

/// What an item's row holds as its input: the value itself, or its number among its parent's.
pub(super) fn stored_input(value: &str, stashed_as: Option<u32>) -> Cow<'_, str> {
    stashed_as.map_or(value.into(), |number| format!("{MARK}{number}").into())
}

/// Which of its parent's stashed values a stored input names, if any.
pub fn named_by(stored_input: &str) -> Option<u32> {
    stored_input.strip_prefix(MARK)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(50))]

        #[test]
        fn pieces_are_small_and_add_up_to_the_values(
            sizes in prop::collection::vec(prop_oneof![1..100usize, 1..=1usize << 20], 0..20),
        ) {
            let values = Vec::from_iter(sizes.iter().map(|size| Arc::from("1".repeat(*size))));
            let mut joined = Vec::new();
            for piece in pieces(&values) {
                prop_assert!(piece.first as usize == joined.len() && size(&piece.values) <= PIECE);
                joined.extend(piece.values);
            }
            prop_assert!(joined == values || (joined.is_empty() && size(&values) <= WITH_THE_RESULT));
        }
    }
}
