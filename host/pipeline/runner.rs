//! One stage on this host, and its part in the stop.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::sync::Notify;

use super::Host;
use super::metrics::StageMetrics;
use super::setup::StageSetup;
use crate::engine::StageRules;
use crate::plugin::Plugin;
use crate::shutdown::StageControl;

/// How many items a stage with `wait` looks at together, as their waits begin or end.
const WAITS_AT_ONCE: u32 = 64;
/// Once closed, such a stage begins this many more waits, in case signalled items are behind them.
const WAITS_AT_A_STOP: u32 = 2 * WAITS_AT_ONCE;

pub struct StageRunner {
    pub host: Arc<Host>,
    pub name: Arc<str>,
    pub control: StageControl,
    pub metrics: StageMetrics,
    waits_since_closed: AtomicU32,
}

impl StageRunner {
    pub fn new(host: Arc<Host>, name: &str) -> Self {
        let metrics = host.metrics.stage(name);
        Self {
            host,
            name: name.into(),
            control: StageControl::default(),
            metrics,
            waits_since_closed: AtomicU32::new(0),
        }
    }

    /// None while the stage is not in the config.
    pub fn setup(&self) -> Option<Arc<StageSetup>> {
        self.host.setup.borrow().stages.get(&*self.name).cloned()
    }

    /// A config is in force only once its plugins are loaded, and a loaded one is never dropped.
    /// A stage with `wait` has none.
    pub fn setup_and_plugin(&self) -> Option<(Arc<StageSetup>, Option<Arc<Plugin>>)> {
        let setup = self.setup()?;
        let plugin = self.host.plugins.current(&setup.config.plugin);
        (plugin.is_some() || setup.config.wait.is_some()).then_some((setup, plugin))
    }

    pub fn rules(&self) -> Option<StageRules> {
        let (setup, plugin) = self.setup_and_plugin()?;
        Some(StageRules {
            concurrency: if plugin.is_some() { setup.config.concurrency } else { WAITS_AT_ONCE },
            along: plugin.as_ref().and_then(|it| setup.batch_size(it)).map_or(0, |size| size - 1),
            give_up_after: setup.config.give_up_after,
            digest: plugin.map(|plugin| plugin.digest.clone()).unwrap_or_default(),
            hands_over: !setup.config.next.is_empty(),
            slice: setup.config.slice,
            policy: setup.policy.clone(),
        })
    }

    /// A backlog of items that would only begin to wait is no reason to go on with a stop's drain.
    pub fn note_wait(&self) {
        if self.control.closed.is_cancelled()
            && self.waits_since_closed.fetch_add(1, Ordering::Relaxed) >= WAITS_AT_A_STOP
        {
            self.control.no_new_items.cancel();
        }
    }

    /// Passes the stop's orders on, and reports the stage's end. `stepped` is notified whenever the
    /// coordinator's state may have changed.
    pub async fn follow_stop(&self, stepped: &Notify) {
        let (control, committer) = (&self.control, &self.host.committer);
        let _ended = control.ended.drop_guard_ref();
        let drain = async {
            control.closed.cancelled().await;
            committer.tell(|coordinator, _| coordinator.close(&self.name));
            self.end(stepped).await;
        };
        // If both orders have come, the stage must not begin to drain.
        tokio::select! {
            biased;
            () = control.no_new_items.cancelled() => {}
            () = drain => {}
        }
        committer.tell(|coordinator, _| coordinator.stop(&self.name));
        self.end(stepped).await;
    }

    async fn end(&self, stepped: &Notify) {
        loop {
            let mut step = pin!(stepped.notified());
            step.as_mut().enable();
            if self.host.committer.with(|coordinator, now| coordinator.has_ended(&self.name, now)) {
                return;
            }
            step.await;
        }
    }
}
