//! How values become columns, and short ways to run cached statements.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

use crate::engine::{Flow, JobId, State, Tick, stored_count};

pub fn state_code(state: State) -> u8 {
    match state {
        State::Queued => 0,
        State::Running => 2,
        State::Succeeded => 3,
        State::Failed => 4,
        State::Cancelled => 5,
    }
}

pub fn state_of(code: i64) -> State {
    match code {
        0 | 1 => State::Queued,
        2 => State::Running,
        3 => State::Succeeded,
        4 => State::Failed,
        _ => State::Cancelled,
    }
}

pub fn wall_clock() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn timestamp(row: &Row<'_>, column: usize) -> Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Timestamp::from_millisecond).transpose()?)
}

pub fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str()?)?)
}

/// Damage to it is for whoever parses it to find.
pub fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<Option<Cow<'a, str>>> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.map(String::from_utf8_lossy))
}

pub fn count(row: &Row<'_>, column: usize) -> Result<u32> {
    Ok(stored_count(row.get::<_, i64>(column)?))
}

pub fn parent(row: &Row<'_>, column: usize) -> Result<Option<u32>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(stored_count))
}

pub fn shared_text(row: &Row<'_>, column: usize) -> Result<Option<Arc<str>>> {
    // The empty text, which is most owners and keys, needs no memory of its own.
    Ok(text(row, column)?.map(|text| if text.is_empty() { Arc::default() } else { text.into() }))
}

pub fn flow(row: &Row<'_>, column: usize) -> Result<Option<Box<Flow>>> {
    Ok(text(row, column)?.as_deref().map(Flow::parse))
}

/// From the column `schedule`, and `tick` after it.
pub fn tick(row: &Row<'_>, column: usize) -> Result<Option<Tick>> {
    Ok(Tick::from_columns(shared_text(row, column)?, row.get(column + 1)?))
}

/// The wall clock as it stood at the start, plus the time since: setting the system's clock
/// neither hastens a retry nor ages an item.
#[derive(Clone, Copy)]
pub struct SteadyClock(i128, Instant);

const NANOS_A_MILLI: i128 = 1_000_000;

impl SteadyClock {
    pub fn start(last_reading: i64) -> Self {
        let wall = Timestamp::now().as_nanosecond();
        Self(wall.max(i128::from(last_reading) * NANOS_A_MILLI), Instant::now())
    }

    fn nanos(&self) -> i128 {
        self.0 + self.1.elapsed().as_nanos() as i128
    }

    pub fn now(&self) -> i64 {
        (self.nanos() / NANOS_A_MILLI) as i64
    }

    /// With the wall clock, at a distance that stays the same until that is set. So jobs with one
    /// `run_at` are due at one time, and keep their order.
    pub fn with_wall(&self) -> (i64, i64) {
        // The thread may be held up between any two readings.
        let behind = [(); 3].map(|()| -self.nanos() + Timestamp::now().as_nanosecond());
        let behind = behind.into_iter().min().unwrap_or(0).div_euclid(NANOS_A_MILLI);
        let now = self.now();
        (now, now + behind as i64)
    }
}

pub trait Sql {
    /// Returns the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;
    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>>;
    /// The first row, as a tuple.
    fn first<T>(&self, sql: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>;

    fn job_seq(&self, id: JobId) -> Result<Option<i64>> {
        Ok(self.first("SELECT seq FROM jobs WHERE id = ?", [id])?.map(|(seq,)| seq))
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    fn first<T>(&self, sql: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        Ok(self.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()?)
    }
}
