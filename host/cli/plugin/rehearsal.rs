//! One attempt at each of some items, called as a host would call them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use humantime::format_duration;
use tokio::time::{sleep_until, timeout};

use super::memory_store::{Checkpoint, Job, MemoryStore};
use super::stops::Kind;
use crate::artifacts::Workspace;
use crate::config::Stage;
use crate::engine::shapes::callbacks;
use crate::engine::{ItemId, Output};
use crate::plugin::{Call, GuestExit, Live, Plugin, Runtime, Sandbox};

/// Keeps a plugin that only ever suspends from busy-looping.
const SHORTEST_SUSPENSION: Duration = Duration::from_millis(25);
/// No signal can come while it runs, so only an author who tries the timeout wants such a wait.
const LONGEST_VAIN_WAIT: Duration = Duration::from_secs(10);
/// Under `--check-resume`, how often an item may suspend by itself: in all, and on end with no new checkpoint.
const MOST_SUSPENSIONS: u32 = 1000;
const MOST_IN_VAIN: u32 = 20;

pub struct Rehearsal<'a> {
    pub runtime: Runtime,
    pub plugin: Arc<Plugin>,
    pub sandbox: Arc<Sandbox>,
    pub stage: &'a Stage,
    pub job: Arc<Job>,
    /// The most items in one `run-batch`. None to call `run`.
    pub batch: Option<usize>,
}

pub struct Item {
    pub id: ItemId,
    input: Arc<str>,
    request: Arc<str>,
    store: Arc<MemoryStore>,
    run: u64,
    time_left: Duration,
    needs_fresh: bool,
    due: Instant,
    suspensions: u32,
    in_vain: u32,
}

/// What an item emitted and wrote.
pub type Done = (Vec<String>, Vec<Output>);

/// One run of all the items, with their ends in order.
pub struct Pass {
    pub job: Arc<Job>,
    pub ends: Vec<(ItemId, Result<Done>)>,
}

enum Next {
    Done(Done),
    ResumeAfter(Duration),
}

impl Rehearsal<'_> {
    pub fn item(&self, id: ItemId, input: &str, request: &str) -> Item {
        Item {
            id,
            input: input.into(),
            request: request.into(),
            store: Arc::new(MemoryStore {
                job: self.job.clone(),
                last: Default::default(),
                called_back: Default::default(),
            }),
            run: 0,
            time_left: self.stage.timeout,
            needs_fresh: false,
            due: Instant::now(),
            suspensions: 0,
            in_vain: 0,
        }
    }

    /// Calls the plugin until each item is done or has failed.
    pub async fn run(&self, mut items: Vec<Item>) -> Pass {
        let (mut groups, mut ends) = (VecDeque::new(), Vec::new());
        while !items.is_empty() {
            let rest = items.split_off(self.batch.unwrap_or(1).min(items.len()));
            groups.push_back(std::mem::replace(&mut items, rest));
        }
        while let Some(mut group) = groups.pop_front() {
            let clocks = Vec::from_iter(group.iter().map(|item| item.time_left));
            let exits = self.call(&mut group).await;
            let is_over = exits.iter().all(|exit| matches!(exit, GuestExit::Done { .. }));
            let (was_stopped, has_gained) = self.job.stopper.end_call(is_over);
            if let [GuestExit::BatchBroke(why), ..] = &exits[..] {
                if !(was_stopped && self.job.stopper.kind == Kind::Cut) {
                    let size = group.len();
                    tracing::warn!("a batch of {size} broke, and runs again in halves: {why}");
                }
                let (mut group, saved): (Vec<_>, Vec<_>) =
                    group.into_iter().partition(|item| item.store.last.lock().state.is_none());
                let rest = group.split_off(exits.len().div_ceil(2).min(group.len()));
                let smaller = [group, rest].into_iter().chain(saved.into_iter().map(|it| vec![it]));
                groups.extend(smaller.filter(|group| !group.is_empty()));
                continue;
            }
            for ((mut item, exit), time_left) in group.into_iter().zip(exits).zip(clocks) {
                let is_at_once = |exit: &GuestExit| match exit {
                    GuestExit::Suspended { resume_after } => resume_after.is_zero(),
                    exit => matches!(exit, GuestExit::Lost),
                };
                if was_stopped && is_at_once(&exit) {
                    // The time that starting again takes is not the plugin's fault.
                    item.time_left = time_left;
                    groups.push_back(vec![item]);
                    continue;
                }
                let next = self.judge(&mut item, exit);
                let is_unasked = !was_stopped && matches!(next, Ok(Next::ResumeAfter(_)));
                let bounded = if is_unasked { self.count(&mut item, has_gained) } else { Ok(()) };
                match bounded.and(next) {
                    Ok(Next::ResumeAfter(wait)) => {
                        item.due = Instant::now() + wait.max(SHORTEST_SUSPENSION);
                        groups.push_back(vec![item]);
                    }
                    Ok(Next::Done(done)) => ends.push((item.id, Ok(done))),
                    Err(error) => ends.push((item.id, Err(error))),
                }
            }
        }
        ends.sort_by_key(|(id, _)| id.number);
        Pass { job: self.job.clone(), ends }
    }

    /// Counts a suspension, and fails an item that would keep the other passes waiting for ever.
    fn count(&self, item: &mut Item, has_gained: bool) -> Result<()> {
        if self.job.stopper.kind != Kind::None {
            item.suspensions += 1;
            item.in_vain = if has_gained { 0 } else { item.in_vain + 1 };
        }
        let gave_up = "so --check-resume gave up";
        ensure!(
            item.in_vain < MOST_IN_VAIN,
            "it suspended {MOST_IN_VAIN} times with no new checkpoint, {gave_up}"
        );
        ensure!(
            item.suspensions < MOST_SUSPENSIONS,
            "it suspended {MOST_SUSPENSIONS} times, {gave_up}"
        );
        Ok(())
    }

    async fn call(&self, group: &mut [Item]) -> Vec<GuestExit> {
        let Some(&Item { due, time_left, .. }) = group.first() else { return Vec::new() };
        sleep_until(due.into()).await;
        let mut calls = Vec::from_iter(group.iter_mut().map(|item| self.lend(item)));
        let (began, plugin, sandbox) = (Instant::now(), self.plugin.clone(), self.sandbox.clone());
        let running = async {
            match calls.pop_if(|_| self.batch.is_none()) {
                Some(call) => vec![self.runtime.start(plugin, sandbox, call).await],
                None => self.runtime.start_batch(plugin, sandbox, calls).await,
            }
        };
        let exits = timeout(time_left, running).await;
        let late = format!("timeout: it ran for more than {}", format_duration(self.stage.timeout));
        if let [alone] = group {
            alone.time_left = time_left.saturating_sub(began.elapsed());
            return exits.unwrap_or_else(|_| {
                vec![GuestExit::Transient { message: late, after: Duration::ZERO }]
            });
        }
        exits.unwrap_or_else(|_| vec![GuestExit::BatchBroke(late); group.len()])
    }

    fn judge(&self, item: &mut Item, exit: GuestExit) -> Result<Next> {
        Ok(Next::ResumeAfter(match exit {
            GuestExit::Done { emitted, outputs } => return Ok(Next::Done((emitted, outputs))),
            GuestExit::Suspended { resume_after } => announce(resume_after),
            GuestExit::Awaiting { names, timeout } => self.wait_for(&names, timeout)?,
            GuestExit::LimitWhenUsed(limit) => {
                tracing::warn!("{limit}; the instance was a used one, so it gets a fresh one");
                item.needs_fresh = true;
                Duration::ZERO
            }
            GuestExit::Transient { message, .. } | GuestExit::BatchBroke(message) => {
                bail!("the attempt failed, and a host would try again: {message}")
            }
            GuestExit::Permanent(message) | GuestExit::Limit(message) => {
                bail!("the item failed: {message}")
            }
            GuestExit::Unavailable(why) => bail!("it could not run: {why}"),
            GuestExit::Lost | GuestExit::FilesGone => bail!("its temporary files are gone"),
        }))
    }

    fn wait_for(&self, names: &[String], longest: Duration) -> Result<Duration> {
        let Some(first) = names.first() else { return Ok(announce(longest)) };
        let (what, flag, has_it) = match callbacks::is_name(first) {
            true => ("a callback".into(), "--callback JSON".into(), self.job.callback.is_some()),
            false => (
                format!("the signal {}", names.join(" or ")),
                format!("--signal {first} or --signal {first}=JSON"),
                names.iter().any(|name| self.job.signal(name).is_some()),
            ),
        };
        if has_it {
            tracing::info!("it suspended to wait for {what}, which it has, so it resumes");
            return Ok(Duration::ZERO);
        }
        let wait = format!("it suspended to wait up to {} for {what}", format_duration(longest));
        if longest > LONGEST_VAIN_WAIT {
            return Err(anyhow!("{wait}; to send one, add {flag}"));
        }
        tracing::info!("{wait}, and resumes without one");
        Ok(longest)
    }

    fn lend(&self, item: &mut Item) -> Call {
        item.run += 1;
        let Checkpoint { state, files, emitted } = item.store.last.lock().clone();
        let live = Arc::<Live>::default();
        let (artifacts, storage_wait) = (self.job.artifacts.clone(), live.storage_wait.clone());
        let max_size = self.stage.max_output.as_u64();
        Call {
            item: item.id,
            attempt: 1,
            owner: Arc::default(),
            priority: Default::default(),
            tick: None,
            trace: None,
            input: item.input.clone(),
            request: item.request.clone(),
            last_checkpoint: state,
            emitted,
            files: Workspace::new(artifacts, storage_wait, (item.id, item.run), max_size, files),
            store: item.store.clone(),
            limiter: None,
            live,
            needs_fresh: item.needs_fresh,
        }
    }
}

fn announce(wait: Duration) -> Duration {
    let wait = wait.max(SHORTEST_SUSPENSION);
    tracing::info!("it suspended, and resumes in {}", format_duration(wait));
    wait
}
