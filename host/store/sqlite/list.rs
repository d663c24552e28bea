//! Finds the jobs that match a filter, along whichever index narrows most.

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use uuid::Uuid;

use super::failing::RETRYING;
use super::rows::{Sql, state_code};
use crate::engine::{ITEM_BITS, State};
use crate::store::{Failing, Filter, Page};

/// The table `blocks` groups jobs by `seq >> BLOCK_BITS`, and lists under this stage those in which
/// one has succeeded.
pub const BLOCK_BITS: u32 = 8;
pub const SUCCEEDED: &str = "";

/// Few rows, however many are stored.
pub const RUNNING_JOBS: &str = "SELECT DISTINCT key >> 24 FROM queue INDEXED BY queue_held WHERE host IS NOT NULL AND started = 1";
const OWN_ITEMS: &str = "key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1";
/// Each index of keys begins with the pipeline, so this steps through the pipelines.
const WITH_KEY: &str = "WITH RECURSIVE known (name) AS (
        SELECT min(pipeline) FROM jobs
        UNION ALL SELECT (SELECT min(pipeline) FROM jobs WHERE pipeline > name) FROM known WHERE name IS NOT NULL)
    SELECT seq FROM known CROSS JOIN jobs ON pipeline = name AND idempotency_key = ?10
    UNION ALL SELECT seq FROM known CROSS JOIN merged_keys ON pipeline = name AND key = ?10";
/// An index of the ids' ends would slow every submit, so this reads all the ids.
const WITH_ID: &str = "SELECT seq FROM jobs WHERE id BETWEEN ?11 AND ?12
    UNION ALL SELECT seq FROM jobs WHERE ?11 <> ?12 AND id >= x'' AND substr(id, -2) = unhex(substr(?13, -4))
        AND hex(id) LIKE '%' || ?13";

/// The least id that a job made at this time can have.
pub fn first_id_at(millis: i64) -> Uuid {
    Uuid::from_u128((millis.clamp(0, (1 << 48) - 1) as u128) << 80)
}

pub fn list(db: &Connection, filter: &Filter, cursor: Option<i64>, limit: u32) -> Result<Page> {
    let (first, last) = bounds(db, filter)?;
    // Beyond this, the next job's first key would overflow.
    let last = last.min(cursor.unwrap_or(i64::MAX).clamp(0, i64::MAX >> ITEM_BITS) - 1);
    if first > last {
        return Ok(Page::default());
    }
    let [since, before] = [filter.since, filter.before].map(|at| at.map(|at| at.as_millisecond()));
    let (least_id, greatest_id) = filter.id.as_ref().map(|id| id.range()).unzip();
    let text = |text: &Option<String>| Value::from(text.clone());
    let block_stage = filter.stage.clone().unwrap_or(SUCCEEDED.into());
    let params = [
        Value::from(first),
        last.into(),
        text(&filter.pipeline),
        text(&filter.owner),
        block_stage.into(),
        since.into(),
        before.into(),
        filter.priority.map(|priority| priority.number()).into(),
        text(&filter.schedule),
        text(&filter.idempotency_key),
        least_id.into(),
        greatest_id.into(),
        filter.id.as_ref().map(|id| id.digits().to_owned()).into(),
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
    if let Some(before) = filter.before {
        // An id is made just after its job's time is read.
        let sql = "SELECT 0, seq FROM jobs WHERE id < ? ORDER BY id DESC LIMIT 1";
        ranges.push(db.first(sql, [first_id_at(before.as_millisecond() + 1000)])?);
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
    let is_narrow = filter.owner.is_some() || filter.schedule.is_some() || filter.names_jobs();
    let state = filter.state.or(filter.unfinished.then_some(State::Queued));
    let rare_state = matches!(state, Some(State::Running | State::Failed | State::Cancelled));
    // A leading + keeps SQLite off an index that narrows less than another filter's.
    let unless = |avoid: bool| if avoid { "+" } else { "" };
    let (by_owner, by_state) = (unless(filter.names_jobs()), unless(is_narrow));
    let by_pipeline = unless(is_narrow || state.is_some_and(|state| state != State::Succeeded));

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
    terms.extend(filter.owner.as_ref().map(|_| format!("{by_owner}owner = ?4")));
    terms.extend((filter.stage.is_some() && !filter.wants_failing()).then(|| has_item(filter)));
    let plain = [
        (filter.since.is_some(), "created_at >= ?6"),
        (filter.before.is_some(), "created_at < ?7"),
        (
            filter.priority.is_some(),
            "coalesce((SELECT priority FROM terms WHERE terms.seq = jobs.seq), 2) = ?8",
        ),
        (filter.schedule.is_some(), "seq IN (SELECT seq FROM terms WHERE schedule = ?9)"),
    ];
    terms.extend(plain.into_iter().filter(|(is_given, _)| *is_given).map(|(_, term)| term.into()));
    terms.extend(filter.idempotency_key.as_ref().map(|_| format!("seq IN ({WITH_KEY})")));
    terms.extend(filter.id.as_ref().map(|_| format!("seq IN ({WITH_ID})")));
    let walks_failures = filter.wants_failing() && !is_narrow;
    if filter.failing.is_some() && !walks_failures {
        let any = failing_items(filter).map(|items| format!("EXISTS ({items} AND {OWN_ITEMS})"));
        let not = if filter.wants_failing() { "" } else { "NOT" };
        terms.push(format!("{not} ({})", Vec::from_iter(any).join(" OR ")));
    }
    let terms = terms.iter().fold(String::new(), |all, term| all + " AND " + term);

    if walks_failures {
        // From each job that has such an item to the one before it.
        let walk = |items| {
            format!(
                "SELECT * FROM (
                    WITH RECURSIVE walk (at) AS (SELECT ?2 + 1 UNION ALL
                        SELECT ({items} AND key < at << 24 ORDER BY key DESC LIMIT 1) >> 24 FROM walk WHERE at > ?1)
                    SELECT seq, id FROM walk CROSS JOIN jobs ON seq = at WHERE at BETWEEN ?1 AND ?2 {terms} LIMIT ?14)"
            )
        };
        return Vec::from_iter(failing_items(filter).map(walk)).join(" UNION ")
            + " ORDER BY 1 DESC LIMIT ?14";
    } else if is_narrow || rare_state || (filter.stage.is_none() && state != Some(State::Succeeded))
    {
        return format!(
            "SELECT seq, id FROM jobs WHERE seq BETWEEN ?1 AND ?2 {terms} ORDER BY seq DESC LIMIT ?14"
        );
    }
    format!(
        "SELECT seq, id FROM blocks CROSS JOIN jobs
         WHERE blocks.stage = ?5 AND block BETWEEN ?1 >> 8 AND ?2 >> 8
            AND seq BETWEEN max(block << 8, ?1) AND min((block << 8) + 255, ?2) {terms}
         ORDER BY block DESC, seq DESC LIMIT ?14"
    )
}

/// A query for the keys of each kind of item that the filter's `failing` is about.
fn failing_items(filter: &Filter) -> impl Iterator<Item = String> {
    let in_stage =
        if filter.wants_failing() && filter.stage.is_some() { "stage = ?5" } else { "1" };
    let failed =
        format!("SELECT key FROM (SELECT item AS key, stage FROM failures) WHERE {in_stage}");
    let retrying = format!("SELECT key FROM {RETRYING} AND {in_stage}");
    [failed].into_iter().chain((filter.failing != Some(Failing::ForGood)).then_some(retrying))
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

pub fn owners(db: &Connection, prefix: &str, most: u32) -> Result<Vec<String>> {
    let sql = "WITH RECURSIVE known (name) AS (
            SELECT min(owner) FROM jobs WHERE owner >= ?1
            UNION ALL SELECT (SELECT min(owner) FROM jobs WHERE owner > name) FROM known WHERE instr(name, ?1) = 1)
        SELECT name FROM known WHERE instr(name, ?1) = 1 LIMIT ?2";
    db.all(sql, (prefix, most), |row| Ok(row.get(0)?))
}
