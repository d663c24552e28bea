//! The spans of a job: its submit, and under that each item's waits and calls.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::engine::ticks::cards::Fate;
use crate::engine::{Answer, CallOutcome, CallRecord, Claim, ItemId, NewJob, duration, millis};
use crate::traces::{Span, SpanKind};

/// The job keeps it as the parent of all its others.
pub fn submit(job: &mut NewJob, way: &'static str, parent: Option<&str>) -> Option<Span> {
    let mut span = Span::start(SpanKind::Producer, ["submit", &job.pipeline], parent)?;
    span.set("drainline.pipeline", job.pipeline.clone());
    span.set("drainline.way", way);
    job.trace = Some(span.context());
    Some(span)
}

/// For the submit of a schedule's tick, which another host may have made first.
pub fn end_tick(span: Option<Span>, answer: Result<&Answer, &anyhow::Error>) {
    let Some(mut span) = span else { return };
    span.set("drainline.is_new", matches!(answer, Ok(Answer::Ticked(Some(Fate::Submitted)))));
    match answer {
        Ok(Answer::Ticked(Some(fate))) => fate.reason().into_iter().for_each(|why| span.fail(why)),
        Ok(_) => {}
        Err(_) => span.fail("the store is unavailable"),
    }
}

/// Records the wait that has just ended. From here on the claim's `trace` is its call's span.
pub fn call(claim: &mut Claim, now: Timestamp) -> Option<Span> {
    let parent = claim.trace.take()?;
    let start = |kind, what, since| {
        let mut span = Span::started(kind, [what, &claim.stage], Some(&parent), since)?;
        span.set("drainline.job", claim.ticket.item.job.to_string());
        span.set("drainline.item", i64::from(claim.ticket.item.number));
        span.set("drainline.stage", claim.stage.to_string());
        span.set("drainline.attempt", i64::from(claim.history.attempt()));
        Some(span)
    };
    drop(start(SpanKind::Internal, "wait", Some(waiting_since(claim, now))));
    let span = start(SpanKind::Consumer, "call", None)?;
    claim.trace = Some(span.context());
    Some(span)
}

fn waiting_since(claim: &Claim, now: Timestamp) -> SystemTime {
    let (ItemId { job, number }, now) = (claim.ticket.item, now.as_millisecond());
    let submitted = job.get_timestamp().filter(|_| number == 0).map(|at| at.to_unix());
    let since = match (claim.history.calls.last(), submitted) {
        (Some(last), _) => last.started_ms.saturating_add_unsigned(last.worked_ms),
        (None, Some((seconds, nanos))) => millis(Duration::new(seconds, nanos)),
        (None, None) => now - millis(claim.age.max(claim.waited)),
    };
    SystemTime::UNIX_EPOCH + duration(since.min(now))
}

/// None if its result was not stored.
pub fn end_call(span: Option<Span>, call: Option<&CallRecord>) {
    let Some(mut span) = span else { return };
    let outcome = call.and_then(|call| serde_json::to_value(call.outcome).ok());
    span.set(
        "drainline.outcome",
        outcome.as_ref().and_then(|it| it.as_str()).unwrap_or("lost").to_owned(),
    );
    if let Some(call) = call.filter(|call| call.outcome == CallOutcome::Failed) {
        span.fail(call.error.as_deref().unwrap_or_default());
    }
}
