//! One claim, from its start to its settlement.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::task::TaskTracker;
use tracing::{debug, info, warn};

use super::calls::Listed;
use super::item_store::CallStore;
use super::pacing::Pacer;
use super::runner::StageRunner;
use super::setup::StageSetup;
use super::supervise::Supervisor;
use super::{hand_over, resume};
use crate::artifacts::{StorageWait, Workspace};
use crate::engine::{Answer, CallEnd, CallOutcome, CallRecord, Claim, Command, GuestExit, ItemId};
use crate::engine::{Judge, Purpose, RunPermit, SettleResult, Settlement, Ticket};
use crate::engine::{duration, pass_on, stash};
use crate::plugin::{Call, Plugin};

/// A success that took less, and made no file, is logged only at debug level.
const NOTEWORTHY: Duration = Duration::from_secs(1);
/// After this, an ended call's files are tidied without its last write, and again once that has landed.
const LONGEST_WRITE: Duration = Duration::from_secs(60);

/// What came of a claim, before it is judged.
struct Run {
    end: CallEnd,
    /// None if no plugin was called.
    store: Option<Arc<CallStore>>,
    writers: Option<TaskTracker>,
}

impl Run {
    fn without_call(end: CallEnd) -> Self {
        Self { end, store: None, writers: None }
    }
}

pub fn start(runner: &Arc<StageRunner>, claim: Claim, permit: RunPermit) {
    // Listed before anything else can commit, so that no cancel misses it.
    let (host, runner) = (&runner.host, runner.clone());
    let listed = host.calls.list(claim.ticket);
    tokio::spawn(host.link.vital(run(runner, claim, permit, listed)));
}

async fn run(runner: Arc<StageRunner>, mut claim: Claim, mut permit: RunPermit, listed: Listed) {
    let (ticket, mut started) = (claim.ticket, Timestamp::now());
    // One that kept its place has been due since before its last call.
    if let Some(last) = claim.history.calls.last() {
        let ended = last.started_ms.saturating_add_unsigned(last.worked_ms);
        claim.waited = claim.waited.min(duration(started.as_millisecond().saturating_sub(ended)));
    }
    let Some((setup, plugin)) = runner.setup_and_plugin() else {
        return drop(end_call(&runner, permit, None));
    };
    let Run { end, store, writers } = match claim.purpose.clone() {
        Purpose::Fail(doom) => Run::without_call(CallEnd::Doomed(doom)),
        _ if resume::fits_only_elsewhere(&runner.host, &setup, &claim).await => {
            drop(listed);
            let settlement = Arc::new(pass_on(&claim, fastrand::f64()));
            let answer = end_call(&runner, permit, Some(settlement.clone())).await;
            insist(&runner, answer, &settlement).await;
            return runner.host.committer.tell(|it, _| it.settled(&runner.name, ticket));
        }
        _ => call(&runner, &setup, &plugin, &mut claim, &listed).await,
    };
    drop(listed);
    let store = store.as_deref();
    started = store.filter(|_| claim.moment.is_some()).map_or(started, CallStore::began_at);
    permit.ran_for = store.and_then(|store| store.live.ran_for.get().copied());
    let used_files = || store.is_some_and(|store| store.live.used_files.load(Ordering::Relaxed));
    if matches!(end, CallEnd::Lost | CallEnd::Returned(GuestExit::Lost)) {
        drop(end_call(&runner, permit, None));
    } else {
        store.inspect(|store| store.show(&mut claim.history));
        // The graph may have been reloaded during a long call.
        let setup = runner.setup().unwrap_or(setup);
        let rules = runner.host.setup.borrow().rules.clone();
        let judge = Judge {
            claim: &claim,
            stage: &setup.config,
            rules: &rules,
            pacing: store.map(CallStore::pacing).unwrap_or_default(),
            artifact_ttl: runner.host.config().artifact_ttl,
            digest: store.map_or(&plugin, |store| &store.plugin).digest.clone(),
            started_ms: started.as_millisecond(),
            worked: store.map_or(Duration::ZERO, CallStore::worked),
            saved: store.map(CallStore::saved),
            chance: fastrand::f64(),
        };
        if let Some(call) = settle(&runner, &judge, end, permit).await {
            runner.metrics.observe(call.outcome, claim.waited, judge.worked);
            log(&runner.name, ticket, &call, used_files() || judge.worked >= NOTEWORTHY);
        }
        runner.host.committer.tell(|coordinator, _| coordinator.settled(&runner.name, ticket));
    }
    // A guest that was cut off may not have stopped yet, nor its last write have landed.
    if let Some(writers) = writers.filter(|writers| !writers.is_empty()) {
        writers.close();
        if Box::pin(tokio::time::timeout(LONGEST_WRITE, writers.wait())).await.is_err() {
            Box::pin(runner.host.tidy(ticket.item)).await;
            writers.wait().await;
        }
    }
    if used_files() || ticket.run > 1 {
        // Boxed: most items make no file, and need not carry this future's size.
        Box::pin(runner.host.tidy(ticket.item)).await;
    }
}

async fn call(
    runner: &Arc<StageRunner>,
    setup: &Arc<StageSetup>,
    current: &Arc<Plugin>,
    claim: &mut Claim,
    listed: &Listed,
) -> Run {
    let (host, ticket) = (&runner.host, claim.ticket);
    let start = if claim.checkpoint.is_some() || claim.after_crash {
        // Boxed: most items run once, and need not carry this future's size.
        let preparing = Box::pin(resume::prepare(host, setup, current, claim));
        match runner.control.save.run_until_cancelled(preparing).await {
            Some(start) => start,
            None => return Run::without_call(CallEnd::Interrupted),
        }
    } else {
        resume::Start { plugin: current.clone(), checkpoint: None, stale: false }
    };

    // An item that has missed its turn is given back.
    if let Some(turn) = claim.moment
        && !Box::pin(host.committer.wait_for(turn)).await
    {
        return Run::without_call(CallEnd::Lost);
    }

    let policy = setup.policy.clone().filter(|policy| !policy.limits.is_empty());
    let pacer = policy.map(|it| Arc::new(Pacer::new(runner.clone(), it, claim)));
    let store = Arc::new(CallStore::new(host.clone(), setup.clone(), claim, &start, pacer));
    let (last_checkpoint, emitted, saved) = match start.checkpoint {
        Some(checkpoint) => (Some(checkpoint.state), checkpoint.emitted, checkpoint.info.files),
        None => Default::default(),
    };
    let (live, max_size) = (store.live.clone(), setup.config.max_output.as_u64());
    let call = Call {
        item: ticket.item,
        attempt: claim.history.attempt(),
        owner: claim.owner.clone(),
        priority: claim.priority,
        tick: claim.tick.clone(),
        input: std::mem::take(&mut claim.input),
        request: claim.request.clone(),
        last_checkpoint,
        emitted,
        files: Workspace::new(
            host.artifacts.clone(),
            live.storage_wait.clone(),
            (ticket.item, ticket.run),
            max_size,
            saved,
        ),
        store: store.clone(),
        limiter: store.pacer.clone().map(|pacer| pacer as _),
        live,
    };
    let writers = Some(call.files.writers());
    let running = host.runtime.start(start.plugin, setup.sandbox.clone(), call);
    let end =
        Supervisor { runner, setup, store: &store, claim }.watch(running, &listed.orders).await;
    Run { end, store: Some(store), writers }
}

/// Frees the slot, and fills it if an item was claimed ahead.
fn end_call(
    runner: &Arc<StageRunner>,
    permit: RunPermit,
    result: Option<Arc<Settlement>>,
) -> impl Future<Output = anyhow::Result<Answer>> + use<> {
    let (answer, starts) = runner.host.committer.end_call(permit, result);
    starts.into_iter().for_each(|(claim, permit)| start(runner, claim, permit));
    answer
}

/// Returns the record of the call, if its result was stored.
async fn settle(
    runner: &Arc<StageRunner>,
    judge: &Judge<'_>,
    end: CallEnd,
    permit: RunPermit,
) -> Option<CallRecord> {
    let (mut settlement, mut call) = judge.settle(end);
    let pieces = stash::pieces(settlement.emitted());
    if !pieces.is_empty() {
        // It keeps its slot meanwhile, which bounds how many such results are in memory.
        let stashing = Box::pin(hand_over::stash(&runner.host, settlement.ticket, pieces));
        match runner.control.interrupt.run_until_cancelled(stashing).await {
            Some(true) => settlement.is_stashed = true,
            // The stop has no time for it, or the item is another's and this changes nothing.
            _ => (settlement, call) = judge.settle(CallEnd::Interrupted),
        }
    }
    let settlement = Arc::new(settlement);
    let answer = end_call(runner, permit, Some(settlement.clone())).await;
    let mut answer = insist(runner, answer, &settlement).await;
    if answer == Answer::Settled(SettleResult::JobFull) {
        let full;
        (full, call) = judge.settle_full_job();
        let full = Arc::new(full);
        answer =
            insist(runner, runner.host.committer.send(Command::Settle(full.clone())).await, &full)
                .await;
    }
    if answer != Answer::Settled(SettleResult::Done) {
        return None;
    }
    if runner.host.door.is_closing() {
        runner.control.count(call.outcome);
    }
    Some(call)
}

/// If the first answer is an error, sends the result again until there is one.
async fn insist(
    runner: &StageRunner,
    first: anyhow::Result<Answer>,
    result: &Arc<Settlement>,
) -> Answer {
    let again = || runner.host.committer.send(Command::Settle(result.clone()));
    match first {
        Ok(answer) => answer,
        Err(_) => Box::pin(StorageWait::default().retry("store an item's result", again)).await,
    }
}

fn log(stage: &str, ticket: Ticket, call: &CallRecord, noteworthy: bool) {
    let ItemId { job, number: item } = ticket.item;
    let CallRecord { attempt, worked_ms, .. } = *call;
    match (call.outcome, call.error.as_deref()) {
        (CallOutcome::Failed, error) => warn!(%job, item, %stage, attempt, error, "attempt failed"),
        (_, error @ Some(_)) => warn!(%job, item, %stage, error, "item could not run"),
        (CallOutcome::Saved, _) => info!(%job, item, %stage, "item saved"),
        (CallOutcome::Interrupted, _) => info!(%job, item, %stage, "item interrupted"),
        (CallOutcome::Suspended, _) => debug!(%job, item, %stage, "item suspended"),
        (CallOutcome::Succeeded, _) if noteworthy => {
            info!(%job, item, %stage, worked_ms, "item succeeded")
        }
        (CallOutcome::Succeeded, _) => debug!(%job, item, %stage, worked_ms, "item succeeded"),
    }
}
