//! What arrived at a join, one value at a time.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::bindings::drainline::plugin::host;
use crate::{Arrival, Result, from_json};

/// Each output of a page holds a handle until it is dropped.
const PAGE: u32 = 250;

/// A place among the arrivals, which stays good in later calls. The default is the start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    page: Option<String>,
    /// How many arrivals from the page's start on are behind.
    passed: usize,
}

/// The arrivals in emit order. It holds one page at a time.
pub struct Arrivals<'a> {
    item: &'a host::Item,
    cursor: Cursor,
    rest: std::vec::IntoIter<Arrival>,
    next_page: Option<String>,
}

impl<'a> Arrivals<'a> {
    pub(crate) fn open(item: &'a host::Item, mut cursor: Cursor) -> Option<Self> {
        loop {
            let mut page = item.arrivals(cursor.page.as_deref(), PAGE)?;
            let length = page.arrivals.len();
            // Nothing promises that a page is as long as it was when the cursor was taken.
            if cursor.passed > length && page.next.is_some() {
                cursor = Cursor { page: page.next, passed: cursor.passed - length };
                continue;
            }
            page.arrivals.drain(..cursor.passed.min(length));
            let (rest, next_page) = (page.arrivals.into_iter(), page.next);
            return Some(Self { item, cursor, rest, next_page });
        }
    }

    /// The place after the last arrival that was given: checkpoint it once that one is dealt with.
    pub fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }
}

impl Iterator for Arrivals<'_> {
    type Item = Arrival;

    fn next(&mut self) -> Option<Arrival> {
        while self.rest.as_slice().is_empty() {
            let page = Some(self.next_page.take()?);
            *self = Self::open(self.item, Cursor { page, passed: 0 })?;
        }
        self.cursor.passed += 1;
        self.rest.next()
    }

    /// The lower bound is what is left of the page.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.rest.len(), self.next_page.is_none().then_some(self.rest.len()))
    }
}

impl Arrival {
    /// The value that was emitted.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        from_json("arrival", &self.value)
    }
}
