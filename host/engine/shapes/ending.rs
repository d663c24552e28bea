//! The end of a job, and the notice that its `on_end` stage gets first.

use crate::engine::ledger::Ledger;
use crate::engine::{QueueRow, State};

pub fn end_if_over(ledger: &mut Ledger<'_>, seq: i64) {
    let Some(job) = ledger.job(seq).filter(|job| job.unfinished == 0) else { return };
    let flow = job.flow.as_deref();
    if job.state.has_ended() || flow.is_some_and(|flow| !flow.chores.is_empty()) {
        return;
    }
    let state = match () {
        () if job.fence > 0 => State::Cancelled,
        () if job.has_failed || flow.is_some_and(|flow| flow.is_damaged) => State::Failed,
        () => State::Succeeded,
    };
    let Some(stage) =
        flow.filter(|flow| flow.ending.is_none()).and_then(|it| it.terms.on_end.clone())
    else {
        return ledger.change_job(seq, |job| job.state = state);
    };
    let job = job.clone();
    let data = serde_json::json!({"job": job.id, "pipeline": job.pipeline, "state": state});
    let input = format!(r#"{{"event":"job.ended","data":{data}}}"#);
    ledger.change_flow(seq, |flow| flow.ending = Some(job.items));
    make_notice(ledger, seq, QueueRow { stage, ..QueueRow::default() }, input);
    // A job that was cancelled in a line must still wait for its turn.
    ledger.events.join(&job);
}

/// For an item that no call has emitted.
pub(super) fn make_notice(ledger: &mut Ledger<'_>, seq: i64, row: QueueRow, input: String) {
    let known = ledger.flow(seq).and_then(|flow| flow.terms.keys.get(&row.stage)).cloned();
    let limit_key = known.unwrap_or_else(|| ledger.rules.key_for(&row.stage, || None, &input));
    ledger.make_item(seq, QueueRow { limit_key, ..row }, input);
}
