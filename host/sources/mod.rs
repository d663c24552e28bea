//! Keeps a task running for each of the config's `[sources]`, through reloads and outages.

mod nats;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::config::{Source, SourceKind};
use crate::pipeline::{Front, Intake};
use crate::shutdown::SourceControl;

/// The pause between tries at a broker doubles from the first to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For a source that a reload replaces.
const HAND_OVER_WITHIN: Duration = Duration::from_secs(2);

struct Running {
    name: String,
    settings: Source,
    ca_file: Option<PathBuf>,
    intake: Intake,
    control: Arc<SourceControl>,
}

/// It returns only if a source has panicked.
pub async fn run(Front { intake, status, .. }: Front) -> Result<()> {
    let (mut reloads, mut tasks) = (status.reloads(), JoinSet::new());
    let mut running = BTreeMap::<String, Arc<Running>>::new();
    loop {
        let config = status.config();
        let is_outdated = |name: &String, it: &mut Arc<Running>| {
            config.sources.get(name) != Some(&it.settings) || config.ca_file != it.ca_file
        };
        for (name, old) in Vec::from_iter(running.extract_if(.., is_outdated)) {
            old.control.stop.cancel();
            let _ = timeout(HAND_OVER_WITHIN, old.control.ended.cancelled()).await;
            intake.forget_source(&name);
        }
        for (name, settings) in &config.sources {
            if !running.contains_key(name)
                && let Some(control) = intake.open_source(name)
            {
                let (settings, ca_file, intake) =
                    (settings.clone(), config.ca_file.clone(), intake.clone());
                let source =
                    Arc::new(Running { name: name.clone(), settings, ca_file, intake, control });
                running.insert(name.clone(), source.clone());
                tasks.spawn(async move { source.keep_up().await });
            }
        }
        tokio::select! {
            changed = reloads.changed() => changed?,
            Some(ended) = tasks.join_next() => ended?,
        }
    }
}

impl Running {
    async fn keep_up(&self) {
        let (_then, mut pause) = (self.control.ended.drop_guard_ref(), SHORTEST_PAUSE);
        *self.control.problem.lock() = Some("it has not connected yet".into());
        loop {
            let ended = match self.settings.kind {
                SourceKind::Nats => nats::consume(self).await,
            };
            let Err(error) = ended else { return };
            let had_worked = self.control.problem.lock().is_none();
            pause = if had_worked { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            self.report(Some(format!("{error:#}")));
            if self.control.stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
        }
    }

    /// Each change is logged once.
    fn report(&self, problem: Option<String>) {
        let before = std::mem::replace(&mut *self.control.problem.lock(), problem.clone());
        match problem {
            _ if problem == before => {}
            Some(why) => warn!(source = %self.name, "it takes no messages: {why}"),
            None => info!(source = %self.name, "it takes messages"),
        }
    }
}
