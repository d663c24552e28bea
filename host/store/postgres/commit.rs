//! One commit, in two round trips: lock and load; then write, and read what was claimed.

use anyhow::Result;
use tokio_postgres::error::SqlState;

use super::session::{Database, Session, is_outage};
use super::trip::Trip;
use super::{load, write};
use crate::engine::{self, Answer, Batch, Command, CommitError, Outcome};

pub async fn commit(db: &Database, batch: &Batch) -> Result<Outcome, CommitError> {
    let outage = |error| CommitError::Outage(format!("{error:#}"));
    let bytes = batch.commands.iter().map(Command::bytes).sum();
    let mut tx = db.session().await.map_err(outage)?.carrying(bytes);
    let error = match transact(&mut tx, batch).await {
        Ok(outcome) => return Ok(outcome),
        Err(error) => error,
    };
    let code = error.downcast_ref().and_then(tokio_postgres::Error::code);
    if batch.patient && code == Some(&SqlState::LOCK_NOT_AVAILABLE) {
        tx.roll_back().await.map_err(outage)?;
        let answers = vec![Answer::Busy; batch.commands.len()];
        return Ok(Outcome { now: batch.not_before, answers, ..Outcome::default() });
    }
    // Only a statement that the server refused is sure to have taken the whole commit with it.
    let refused = code.is_some_and(|code| *code != SqlState::READ_ONLY_SQL_TRANSACTION);
    if !refused || is_outage(&error) {
        return Err(outage(error));
    }
    tx.roll_back().await.map_err(outage)?;
    Err(CommitError::Refused(format!("{error:#}")))
}

async fn transact(tx: &mut Session, batch: &Batch) -> Result<Outcome> {
    tx.set_in_transaction(true);
    let loaded = load::load(tx, batch).await?;
    let wall = loaded.wall;
    let plan = engine::plan(batch, loaded);
    write::revive(tx, &plan.changes.revived).await?;

    let mut trip = Trip::default();
    write::write(&mut trip, &plan.changes, wall)?;
    let payloads = load::ask_for_payloads(&mut trip, plan.payloads_needed());
    trip.add("COMMIT", Vec::new());
    let answers = tx.trip(trip).await?;
    tx.set_in_transaction(false);
    Ok(plan.finish(load::payloads(answers.rows(payloads))?))
}
