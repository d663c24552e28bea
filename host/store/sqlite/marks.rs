//! Answers what the rules ask about single jobs, and writes their marks.

use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::load;
use super::rows::{Sql, count, shared_text, state_of, text};
use crate::engine::{Changes, JobFound, JobQuery, Mark, MarkRange, State, item_range, job_seq};

pub fn mark(row: &Row<'_>) -> Result<Mark> {
    let text = |column| text(row, column).map(|text| text.unwrap_or_default().into_owned());
    Ok(Mark { seq: row.get(0)?, name: text(1)?, body: text(2)? })
}

pub fn read(db: &Connection, query: &JobQuery) -> Result<JobFound> {
    let mut found = JobFound::default();
    for (seq, name) in &query.marks {
        found.marks.extend(db.all(
            "SELECT * FROM marks WHERE seq = ? AND name = ?",
            (seq, name),
            mark,
        )?);
    }
    if let Some(MarkRange { seq, after, before, most }) = &query.range {
        let sql =
            "SELECT * FROM marks WHERE seq = ? AND name > ? AND name < ? ORDER BY name LIMIT ?";
        found.range = db.all(sql, (seq, after, before, most), mark)?;
    }
    for &seq in &query.tallies {
        found.tallies.extend(tally(db, seq)?.into_iter().map(|(stage, state, count)| {
            (seq, stage, if state.has_ended() { state } else { State::Queued }, count)
        }));
    }
    for &key in &query.items {
        found.rows.extend(load::stretch(db, (key, key), 1)?);
        found.ended.extend(load::ended(db, (key, key))?);
    }
    if let Some((first, most)) = query.stretch {
        found.rows.extend(load::stretch(db, (first, item_range(job_seq(first)).1), most)?);
    }
    for &(item, number) in &query.values {
        found.values.push(stashed(db, (item, number), i64::MAX)?);
    }
    let mut request = (None, 0);
    for &key in &query.sizes {
        let first = item_range(job_seq(key)).0;
        if request.0 != Some(first) {
            let sql = "SELECT octet_length(input) FROM queue WHERE key = ?1
                UNION ALL SELECT octet_length(input) FROM items WHERE key = ?1";
            request = (Some(first), db.first(sql, [first])?.map_or(0, |(size,)| size));
        }
        let sql = "SELECT CASE WHEN key = ?2 THEN 0 WHEN octet_length(input) > 10 OR input NOT GLOB '@*' THEN octet_length(input)
            ELSE coalesce((SELECT octet_length(value) FROM stash WHERE item = ?2 + parent AND number = substr(input, 2) + 0), 0)
            END FROM queue WHERE key = ?1";
        found.sizes.extend(db.first(sql, (key, first))?.map(|(input,)| (key, input, request.1)));
    }
    Ok(found)
}

/// None if it has more than `most` bytes.
pub fn stashed(db: &Connection, (item, number): (i64, u32), most: i64) -> Result<Option<String>> {
    let sql = "SELECT value FROM stash WHERE item = ? AND number = ? AND octet_length(value) <= ?";
    Ok(db
        .all(sql, (item, number, most), |row| Ok(text(row, 0)?.map(String::from)))?
        .pop()
        .flatten())
}

/// Counts a job's items, by stage and state.
pub fn tally(db: &Connection, seq: i64) -> Result<Vec<(Arc<str>, State, u32)>> {
    let sql = "SELECT stage, started * 2, count(*) FROM queue WHERE key BETWEEN ?1 AND ?2 GROUP BY +stage, 2
        UNION ALL SELECT stage, state, count(*) FROM items WHERE key BETWEEN ?1 AND ?2 GROUP BY 1, 2";
    db.all(sql, item_range(seq), counted)
}

pub fn counted(row: &Row<'_>) -> Result<(Arc<str>, State, u32)> {
    Ok((shared_text(row, 0)?.unwrap_or_default(), state_of(row.get(1)?), count(row, 2)?))
}

pub fn write(db: &Connection, changes: &Changes<'_>) -> Result<()> {
    for ((seq, name), body) in &changes.marks {
        match body {
            Some(body) => db.run(
                "INSERT INTO marks VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET body = ?3",
                (seq, name, body),
            ),
            None => db.run("DELETE FROM marks WHERE seq = ? AND name = ?", (seq, name)),
        }?;
    }
    Ok(())
}
