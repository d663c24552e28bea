//! Stored times are whole milliseconds since the Unix epoch.

use std::time::Duration;

/// Capped, so that adding it to a time cannot overflow.
pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX).min(i64::MAX / 2)
}

/// Zero for a negative count.
pub fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.max(0) as u64)
}

/// The epoch for a time that is out of range.
pub fn timestamp(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}
