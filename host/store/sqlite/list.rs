//! Finds the jobs that match a filter, along whichever index narrows most.

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use uuid::Uuid;

use super::rows::{Sql, state_code};
use crate::engine::State;
use crate::store::{Filter, Page};

/// The table `blocks` groups jobs by `seq >> BLOCK_BITS`, and lists under this stage those in which
/// one has succeeded.
pub const BLOCK_BITS: u32 = 8;
pub const SUCCEEDED: &str = "";

/// Few rows, however many are stored.
pub const RUNNING_JOBS: &str = "SELECT DISTINCT key >> 24 FROM queue INDEXED BY queue_held WHERE host IS NOT NULL AND started = 1";
const OWN_ITEMS: &str = "key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1";

/// The least id that a job made at this time can have.
pub fn first_id_at(millis: i64) -> Uuid {
    Uuid::from_u128((millis.clamp(0, (1 << 48) - 1) as u128) << 80)
}

pub fn list(db: &Connection, filter: &Filter, cursor: Option<i64>, limit: u32) -> Result<Page> {
    let (first, last) = bounds(db, filter)?;
    let last = last.min(cursor.unwrap_or(i64::MAX).saturating_sub(1));
    if first > last {
        return Ok(Page::default());
    }
    let since = filter.since.map(|since| since.as_millisecond());
    let text = |text: &Option<String>| Value::from(text.clone());
    let block_stage = filter.stage.clone().unwrap_or(SUCCEEDED.into());
    let params = [
        Value::from(first),
        last.into(),
        text(&filter.pipeline),
        text(&filter.owner),
        block_stage.into(),
        since.into(),
        (i64::from(limit) + 1).into(),
    ];
    let jobs = db.all(&sql(filter), params_from_iter(params), |row| Ok(row.try_into()?))?;
    Ok(Page::new(jobs, limit))
}

/// No job whose `seq` is outside these matches.
fn bounds(db: &Connection, filter: &Filter) -> Result<(i64, i64)> {
    let mut ranges: Vec<Option<(Option<i64>, Option<i64>)>> = Vec::new();
    if let Some(since) = filter.since {
        let sql = "SELECT seq, ?2 FROM jobs WHERE id >= ?1 ORDER BY id LIMIT 1";
        ranges.push(db.first(sql, (first_id_at(since.as_millisecond()), i64::MAX))?);
    }
    let succeeded = (filter.state == Some(State::Succeeded)).then_some(SUCCEEDED);
    for stage in filter.stage.as_deref().into_iter().chain(succeeded) {
        let sql = "SELECT (SELECT min(block) FROM blocks WHERE stage = ?1) << 8,
            ((SELECT max(block) FROM blocks WHERE stage = ?1) << 8) + 255";
        ranges.push(db.first(sql, [stage])?);
    }
    if filter.state.map_or(filter.unfinished, |state| !state.has_ended()) {
        // The queue would not do: a job whose children are spooled may have nothing there.
        let sql = "SELECT (SELECT min(seq) FROM jobs WHERE state <> 3 AND state = 0),
            (SELECT max(seq) FROM jobs WHERE state <> 3 AND state = 0)";
        ranges.push(db.first(sql, ())?);
    }
    Ok(ranges.into_iter().fold((0, i64::MAX), |(first, last), range| match range {
        Some((Some(from), Some(to))) => (first.max(from), last.min(to)),
        _ => (1, 0),
    }))
}

fn sql(filter: &Filter) -> String {
    let by_owner = filter.owner.is_some();
    let state = filter.state.or(filter.unfinished.then_some(State::Queued));
    let rare_state = matches!(state, Some(State::Running | State::Failed | State::Cancelled));
    // A leading + keeps SQLite off an index that narrows less than another filter's.
    let unless = |avoid: bool| if avoid { "+" } else { "" };
    let by_state = unless(by_owner);
    let by_pipeline = unless(by_owner || state.is_some_and(|state| state != State::Succeeded));

    let mut terms = Vec::from_iter(state.map(|state| match state {
        State::Succeeded => "state = 3".to_owned(),
        State::Running => format!("seq IN ({RUNNING_JOBS})"),
        _ if filter.state.is_none() => format!("{by_state}state <> 3 AND {by_state}state = 0"),
        _ => format!(
            "{by_state}state <> 3 AND {by_state}state = {} AND seq NOT IN ({RUNNING_JOBS})",
            state_code(state)
        ),
    }));
    terms.extend(filter.pipeline.as_ref().map(|_| format!("{by_pipeline}pipeline = ?3")));
    terms.extend(filter.owner.as_ref().map(|_| "owner = ?4".to_owned()));
    terms.extend(filter.stage.as_ref().map(|_| has_item(filter)));
    terms.extend(filter.since.map(|_| "created_at >= ?6".to_owned()));
    let terms = terms.iter().fold(String::new(), |all, term| all + " AND " + term);

    if by_owner || rare_state || (filter.stage.is_none() && state != Some(State::Succeeded)) {
        return format!(
            "SELECT seq, id FROM jobs WHERE seq BETWEEN ?1 AND ?2 {terms} ORDER BY seq DESC LIMIT ?7"
        );
    }
    format!(
        "SELECT seq, id FROM blocks CROSS JOIN jobs
         WHERE blocks.stage = ?5 AND block BETWEEN ?1 >> 8 AND ?2 >> 8
            AND seq BETWEEN max(block << 8, ?1) AND min((block << 8) + 255, ?2) {terms}
         ORDER BY block DESC, seq DESC LIMIT ?7"
    )
}

fn has_item(filter: &Filter) -> String {
    let exists = |table, condition: &str| {
        format!("EXISTS (SELECT 1 FROM {table} i WHERE {OWN_ITEMS} AND +i.stage = ?5 {condition})")
    };
    match filter.state {
        None if filter.unfinished => exists("queue", ""),
        None => format!("({} OR {})", exists("items", ""), exists("queue", "")),
        Some(State::Queued) => exists("queue", "AND NOT started"),
        Some(State::Running) => exists("queue", "AND started"),
        Some(state) => exists("items", &format!("AND +i.state = {}", state_code(state))),
    }
}
