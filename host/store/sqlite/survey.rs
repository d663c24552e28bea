//! Reads a whole database through, and copies it, beside any host that is using it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::rows::Sql;
use super::schema;
use crate::engine::{ItemId, JobId, item_number};
use crate::store::survey::Survey;

/// What each text is, its table, the column of its item's key, and its own column.
type Texts = [(&'static str, &'static str, &'static str, &'static str)];

/// These are the same in every schema.
const FILES: &Texts =
    &[("artifact", "artifacts", "item", "output"), ("checkpoint", "checkpoints", "item", "info")];
const OTHERS: &Texts = &[
    ("input", "queue", "key", "input"),
    ("history", "queue", "key", "history"),
    ("trail", "queue", "key", "trail"),
    ("flow", "terms", "terms.seq << 24", "flow"),
    ("input", "items", "key", "input"),
    ("history", "items", "key", "history"),
    ("emitted values", "items", "key", "emitted"),
    ("emitted value", "stash", "item", "value"),
    ("emitted value", "checkpoint_values", "item", "value"),
];

fn open(path: &Path) -> Result<(Connection, usize)> {
    let open = || {
        ensure!(path.metadata()?.len() >= super::soundness::SMALLEST, "it is empty");
        let db = schema::connect(path)?;
        let version = schema::version(&db)?;
        Ok((db, version))
    };
    open().with_context(|| format!("cannot open the database {}", path.display()))
}

fn begin(db: &Connection) -> Result<Survey> {
    db.execute_batch("BEGIN")?;
    Ok(Survey::new(schema::identity(db).context("cannot read the database")?))
}

fn count_jobs(db: &Connection) -> Result<u64> {
    Ok(db.first("SELECT count(*) FROM jobs", ())?.map_or(0, |(count,)| count))
}

fn read_texts(db: &Connection, survey: &mut Survey, texts: &Texts) -> Result<()> {
    for (what, table, key, column) in texts {
        let sql = format!(
            "SELECT id, {key}, {column} FROM {table} CROSS JOIN jobs ON jobs.seq = {key} >> 24 WHERE +{column} IS NOT NULL"
        );
        let read = |row: &rusqlite::Row<'_>| {
            let item = ItemId { job: row.get(0)?, number: item_number(row.get(1)?) };
            survey.take(item, what, row.get_ref(2)?.as_bytes()?);
            Ok(())
        };
        db.all(&sql, (), read).with_context(|| format!("cannot read the table {table}"))?;
    }
    Ok(())
}

/// Damage that ends one step is a finding, and the next steps are still taken.
pub fn whole(path: &Path) -> Result<Survey> {
    let (db, version) = open(path)?;
    ensure!(
        version == schema::MIGRATIONS.len(),
        "its schema is older: start the host once, to bring it up to date"
    );
    let mut survey = begin(&db)?;
    let mut failed = Vec::new();
    let pages = db.all("PRAGMA integrity_check", (), |row| {
        let lines = row
            .get_ref(0)?
            .as_str()?
            .lines()
            .filter(|line| *line != "ok" && !line.starts_with("***"));
        survey.faults.extend(lines.map(|line| format!("the database file: {line}")));
        Ok(())
    });
    failed.extend(pages.context("cannot check the database file").err());
    let counters = db.all(include_str!("audit.sql"), (), |row| {
        let (job, fault): (Option<JobId>, String) = row.try_into()?;
        survey.faults.push(job.map_or(fault.clone(), |job| format!("job {job}: {fault}")));
        Ok(())
    });
    failed.extend(counters.context("cannot recount").err());
    failed.extend(
        count_jobs(&db).map(|count| survey.jobs = count).context("cannot count the jobs").err(),
    );
    for texts in FILES.iter().chain(OTHERS) {
        failed.extend(read_texts(&db, &mut survey, &[*texts]).err());
    }
    let cards = db.all("SELECT id, body FROM cards", (), |row| {
        survey.take_card(row.get(0)?, row.get(1)?);
        Ok(())
    });
    failed.extend(cards.context("cannot read the table cards").err());
    survey.faults.extend(failed.iter().map(|error| format!("{error}: {}", error.root_cause())));
    Ok(survey)
}

pub fn snapshot(path: &Path, to: &Path) -> Result<Survey> {
    let name = to.to_str().context("the backup's path is not UTF-8")?;
    open(path)?.0.execute("VACUUM INTO ?", [name]).context("cannot copy the database")?;
    files_of(to)
}

pub fn files_of(path: &Path) -> Result<Survey> {
    let (db, _) = open(path)?;
    let mut survey = begin(&db)?;
    survey.jobs = count_jobs(&db)?;
    read_texts(&db, &mut survey, FILES)?;
    Ok(survey)
}
