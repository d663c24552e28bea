//! Reports the webhooks that are turned away unverified. A wrong secret would otherwise lose every
//! event unseen, but anyone can send these, so they must not fill the log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::pipeline::Intake;

const WARN_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Strangers {
    intake: Intake,
    last_warnings: Arc<Mutex<BTreeMap<String, Instant>>>,
}

impl Strangers {
    pub fn new(intake: Intake) -> Self {
        Self { intake, last_warnings: Arc::default() }
    }

    /// `hook` is one of the config's.
    pub fn note(&self, hook: &str, why: &str) {
        self.intake.count_refusal("hook");
        let mut warned = self.last_warnings.lock();
        if warned.get(hook).is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            warned.insert(hook.into(), Instant::now());
            tracing::warn!(hook, why, "a webhook was turned away; this is said once a minute");
        }
    }
}
