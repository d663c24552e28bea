//! Finds the jobs that match a filter, along whichever index narrows most.

use std::time::Duration;

use anyhow::Result;

use super::rows::state_name;
use super::session::{Database, Params};
use crate::engine::State;
use crate::store::{Failing, Filter, Page};

/// For the filters that no index serves, which may read every job.
const LONG_SEARCH: Duration = Duration::from_secs(60);
/// Each index of keys begins with the pipeline, so this steps through the pipelines.
const WITH_KEY: &str = "WITH RECURSIVE known (name) AS (
        SELECT min(pipeline) FROM jobs
        UNION ALL SELECT (SELECT min(pipeline) FROM jobs WHERE pipeline > name) FROM known WHERE name IS NOT NULL)
    SELECT seq FROM known, LATERAL (
        SELECT seq FROM jobs WHERE pipeline = name AND idempotency_key = $10
        UNION ALL SELECT seq FROM merged_keys WHERE pipeline = name AND key = $10 OFFSET 0) AS found";
/// An index of the ids' ends would slow every submit, so this reads all the ids.
const WITH_ID: &str = "SELECT seq FROM jobs WHERE id BETWEEN $11 AND $12
    UNION ALL SELECT seq FROM jobs WHERE $11 <> $12
        AND substr(uuid_send(id), 15) = (SELECT decode(right($13, 4), 'hex'))
        AND encode(uuid_send(id), 'hex') LIKE '%' || $13";

pub async fn list(db: &Database, filter: &Filter, cursor: Option<i64>, limit: u32) -> Result<Page> {
    // Nothing stored holds a NUL, and PostgreSQL refuses to compare with one.
    if filter.texts().any(|text| text.contains('\0')) {
        return Ok(Page::default());
    }
    let Filter { pipeline, stage, owner, schedule, idempotency_key, id, .. } = filter;
    // Beyond this, `item_id` would overflow.
    let (cursor, wanted) =
        (cursor.unwrap_or(i64::MAX).clamp(0, i64::MAX >> 24), i64::from(limit) + 1);
    let [since, before] = [filter.since, filter.before].map(|at| at.map(|at| at.as_millisecond()));
    let priority = filter.priority.map(|priority| i16::from(priority.number()));
    let ((least, greatest), digits) =
        (id.as_ref().map(|id| id.range()).unzip(), id.as_ref().map(|id| id.digits()));
    let params: Params<'_> = &[
        &cursor,
        &wanted,
        pipeline,
        owner,
        stage,
        &since,
        &before,
        &priority,
        schedule,
        idempotency_key,
        &least,
        &greatest,
        &digits,
    ];
    let mut session = db.session().await?;
    if id.is_some() || schedule.is_some() || priority.is_some() {
        session = session.waiting(LONG_SEARCH);
    }
    let rows = session.query(&list_sql(filter), params).await?;
    let jobs = rows.iter().map(|row| Ok((row.try_get("seq")?, row.try_get("id")?)));
    Ok(Page::new(jobs.collect::<Result<_>>()?, limit))
}

/// A statement for each set of filters, so that each walks the index that narrows most.
/// Values go in as parameters.
fn list_sql(filter: &Filter) -> String {
    const RUNNING: &str =
        "ARRAY(SELECT job_of(id) FROM queue WHERE host IS NOT NULL AND started ORDER BY host)";
    // A parameter that no condition mentions still needs a type.
    const TYPES: &str =
        "WITH types AS (SELECT $3::text, $4::text, $5::text, $6::bigint, $7::bigint,
        $8::smallint, $9::text, $10::text, $11::uuid, $12::uuid, $13::text)";
    let is_few = filter.owner.is_some() || filter.names_jobs();
    let narrow = is_few || filter.state.map_or(filter.unfinished, |it| it != State::Succeeded);
    // Appending nothing keeps the planner off an index that narrows less than another filter's.
    let unless = |avoid: bool| if avoid { " || ''" } else { "" };
    let by_state = unless(is_few);

    let mut terms = vec!["seq < $1".to_owned()];
    terms.extend(filter.state.map(|state| match state {
        State::Running => format!("seq = ANY ({RUNNING})"),
        State::Queued => format!("state{by_state} = 'queued' AND seq <> ALL ({RUNNING})"),
        ended => format!("state{by_state} = '{}'", state_name(ended)),
    }));
    terms.extend(
        (filter.state.is_none() && filter.unfinished)
            .then(|| format!("state{by_state} = 'queued'")),
    );
    terms.extend(filter.pipeline.as_ref().map(|_| format!("pipeline{} = $3", unless(narrow))));
    terms.extend(
        filter.owner.as_ref().map(|_| format!("owner{} = $4", unless(filter.names_jobs()))),
    );
    // Jobs are numbered in the order of their times, but for the batches that were under way at once.
    let first = "(SELECT min(seq) FROM
        (SELECT seq FROM jobs WHERE created_at >= $6 ORDER BY created_at LIMIT 8192) AS earliest)";
    terms.extend(filter.since.map(|_| format!("created_at + 0 >= $6 AND seq >= {first}")));
    let last = "(SELECT max(seq) FROM
        (SELECT seq FROM jobs WHERE created_at < $7 ORDER BY created_at DESC LIMIT 8192) AS latest)";
    terms.extend(filter.before.map(|_| format!("created_at + 0 < $7 AND seq <= {last}")));
    terms.extend(filter.priority.map(|_| "priority = $8".to_owned()));
    terms.extend(filter.schedule.as_ref().map(|_| "schedule = $9".to_owned()));
    terms.extend(filter.idempotency_key.as_ref().map(|_| format!("seq = ANY (ARRAY({WITH_KEY}))")));
    terms.extend(filter.id.as_ref().map(|_| format!("seq = ANY (ARRAY({WITH_ID}))")));
    let walks_failures = filter.wants_failing() && !is_few;
    if filter.failing.is_some() && !walks_failures {
        let any = failing_items(filter)
            .map(|items| format!("EXISTS ({items} AND belongs(key, seq) OFFSET 0)"));
        let not = if filter.wants_failing() { "" } else { "NOT" };
        terms.push(format!("{not} ({})", Vec::from_iter(any).join(" OR ")));
    }
    let terms = terms.join(" AND ");
    if walks_failures {
        // From each job that has such an item to the one before it.
        let walk = |items| {
            format!(
                "SELECT * FROM (
                    WITH RECURSIVE walk (at) AS (SELECT $1::bigint UNION ALL
                        SELECT job_of(({items} AND key < item_id(at, 0) ORDER BY key DESC LIMIT 1))
                        FROM walk WHERE at IS NOT NULL)
                    SELECT job.* FROM walk, LATERAL (SELECT seq, id FROM jobs WHERE seq = at AND {terms} OFFSET 0) AS job
                    LIMIT $2) AS found"
            )
        };
        let walks = Vec::from_iter(failing_items(filter).map(walk)).join(" UNION ");
        return format!("{TYPES} {walks} ORDER BY seq DESC LIMIT $2");
    } else if filter.stage.is_none() || filter.wants_failing() {
        return format!(
            "{TYPES} SELECT seq, id FROM jobs WHERE {terms} ORDER BY seq DESC LIMIT $2"
        );
    }

    let (live, ended) = match filter.state {
        None => ("true", (!filter.unfinished).to_string()),
        Some(State::Queued) => ("NOT started", "false".to_owned()),
        Some(State::Running) => ("started", "false".to_owned()),
        Some(state) => ("false", format!("items.state = '{}'", state_name(state))),
    };
    let in_queue = format!(
        "EXISTS (SELECT FROM queue WHERE belongs(queue.id, seq) AND stage || '' = $5 AND {live} OFFSET 0)"
    );
    if narrow {
        let in_items = format!(
            "EXISTS (SELECT FROM items WHERE belongs(items.id, seq) AND stage = $5 AND {ended} OFFSET 0)"
        );
        return format!(
            "{TYPES} SELECT seq, id FROM jobs WHERE {terms} AND ({in_queue} OR {in_items})
             ORDER BY seq DESC LIMIT $2"
        );
    }
    // The stage may be a rare one, so start from its items: each job's last one there.
    format!(
        "{TYPES}
         (SELECT seq, job.id FROM items,
              LATERAL (SELECT seq, id FROM jobs WHERE seq = job_of(items.id) AND {terms} OFFSET 0) AS job
          WHERE stage = $5 AND {ended} AND items.id < item_id($1, 0) AND NOT EXISTS (
              SELECT FROM (SELECT items.id AS this) AS known, items
              WHERE items.id > this AND belongs(items.id, job_of(this)) AND stage = $5 AND {ended} OFFSET 0)
          ORDER BY items.id DESC LIMIT $2)
         UNION
         (SELECT seq, id FROM jobs WHERE state = 'queued' AND {terms} AND {in_queue}
              AND (SELECT sum(unfinished) FROM tallies WHERE stage = $5) > 0
          ORDER BY seq DESC LIMIT $2)
         ORDER BY seq DESC LIMIT $2"
    )
}

/// A query for the keys of each kind of item that the filter's `failing` is about.
fn failing_items(filter: &Filter) -> impl Iterator<Item = String> {
    let in_stage =
        if filter.wants_failing() && filter.stage.is_some() { "stage = $5" } else { "true" };
    let retrying =
        (filter.failing != Some(Failing::ForGood)).then_some("id, stage FROM queue WHERE why = 1");
    let kinds = ["item, stage FROM failures"].into_iter().chain(retrying);
    kinds.map(move |rows| {
        format!("SELECT key FROM (SELECT {rows}) AS failing (key, stage) WHERE {in_stage}")
    })
}

pub async fn owners(db: &Database, prefix: &str, most: u32) -> Result<Vec<String>> {
    let sql = "WITH RECURSIVE known (name) AS (
            SELECT min(owner) FROM jobs WHERE owner >= $1
            UNION ALL SELECT (SELECT min(owner) FROM jobs WHERE owner > name) FROM known WHERE starts_with(name, $1))
        SELECT name FROM known WHERE starts_with(name, $1) LIMIT $2";
    let rows = db.query(sql, &[&prefix, &i64::from(most)]).await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}
