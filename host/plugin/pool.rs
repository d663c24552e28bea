//! The used instances of one stage that wait for another item.
//!
//! Busy and idle ones together stay within the stage's `concurrency`, so reuse takes no more
//! slots or memory than the stage could take without it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::instance::Instance;
use super::shortage::{Pressed, Pressure};
use super::{Call, Plugin};
use crate::config::Stage;

/// Long enough to bridge a lull, and short enough that a quiet host gives the memory back.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

pub struct Pool {
    items_per_instance: u32,
    concurrency: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The version of the plugin that all the idle ones run.
    digest: Arc<str>,
    /// The one that has waited longest is first.
    idle: VecDeque<Idle>,
    busy: usize,
    has_timer: bool,
}

struct Idle {
    instance: Instance,
    owner: Arc<str>,
    until: Instant,
}

/// One call's place in the pool.
pub struct Lease<'a> {
    pool: &'a Arc<Pool>,
    digest: &'a Arc<str>,
    owner: Arc<str>,
}

impl Pool {
    pub fn new(stage: &Stage) -> Self {
        let (items_per_instance, concurrency) = (stage.items_per_instance, stage.concurrency);
        Self { items_per_instance, concurrency: concurrency as usize, state: Mutex::default() }
    }

    /// Comes with a used instance, if there is one that may serve all of `calls`.
    pub fn lease<'a>(
        self: &'a Arc<Self>,
        plugin: &'a Plugin,
        owner: &Arc<str>,
        calls: &[Call],
    ) -> (Lease<'a>, Option<Instance>) {
        let may_reuse = !calls.iter().any(|call| call.needs_fresh);
        let fits = |idle: &Idle| {
            let room = self.items_per_instance - idle.instance.served();
            may_reuse && idle.owner == *owner && room as usize >= calls.len()
        };
        let mut state = self.state.lock();
        let mut unwanted = VecDeque::new();
        if state.digest != plugin.digest {
            state.digest = plugin.digest.clone();
            unwanted = std::mem::take(&mut state.idle);
        }
        state.busy += 1;
        let found = state.idle.iter().rposition(fits).and_then(|index| state.idle.remove(index));
        if found.is_none() && state.busy + state.idle.len() > self.concurrency {
            unwanted.extend(state.idle.pop_front());
        }
        // Freeing an instance takes system calls, which no other call should wait for.
        drop(state);
        drop(unwanted);
        let lease = Lease { pool: self, digest: &plugin.digest, owner: owner.clone() };
        (lease, found.map(|idle| idle.instance).filter(Instance::has_current_folders))
    }

    /// Drops those that are due, or all, and says when the next is.
    fn expire(&self, all: bool) -> Option<Instant> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let count = state.idle.partition_point(|idle| all || idle.until <= now);
        let expired = Vec::from_iter(state.idle.drain(..count));
        let next = state.idle.front().map(|idle| idle.until);
        state.has_timer = next.is_some();
        drop(state);
        drop(expired);
        next
    }
}

impl Lease<'_> {
    /// Offers an instance whose items are all done.
    pub fn keep(self, instance: Instance, pressure: &Pressure) {
        let pool = self.pool;
        if instance.served() >= pool.items_per_instance || instance.has_open_request() {
            return;
        }
        let mut state = pool.state.lock();
        // Before the look at the pressure, so that the timer hears of any that comes later.
        let pressed = (!state.has_timer).then(|| pressure.listen());
        if state.digest != *self.digest || state.idle.len() >= pool.concurrency || pressure.lasts()
        {
            return;
        }
        let until = Instant::now() + LONGEST_IDLE;
        state.idle.push_back(Idle { instance, owner: self.owner.clone(), until });
        if let Some(pressed) = pressed {
            state.has_timer = true;
            tokio::spawn(expire_until_empty(Arc::downgrade(pool), until, pressed));
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state.lock().busy -= 1;
    }
}

async fn expire_until_empty(pool: Weak<Pool>, first: Instant, mut pressed: Pressed) {
    let mut next = Some(first);
    while let Some(due) = next {
        let is_pressed = timeout_at(due, pressed.changed()).await.is_ok();
        next = pool.upgrade().and_then(|pool| pool.expire(is_pressed));
    }
}
