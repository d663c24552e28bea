//! The journal: what hosts note down about themselves, in rows that a store never looks inside.

use serde::Serialize;

use crate::engine::HostId;

/// Rows that one write removes.
pub(super) const EXPIRED_AT_ONCE: usize = 1000;

/// Only its host writes it, so no write waits for another.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JournalRow {
    pub series: i16,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    pub name: String,
    pub host: HostId,
    /// JSON.
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct JournalQuery {
    pub series: i16,
    pub name: Option<String>,
    pub times: std::ops::Range<i64>,
    pub most: u32,
}
