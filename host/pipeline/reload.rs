//! Follows the config file and the plugins folder. Dropping these futures freezes both.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::alerts::ConfigLag;
use super::{Host, Setup, journal};
use crate::config::{self, Config, ConfigError};
use crate::shutdown::Signals;

/// Reading the file again, unlike watching it, also sees rotated secrets and swapped symlinks.
const POLL: Duration = Duration::from_millis(500);
/// Half of a file that is being saved can be a valid config.
const SETTLE: Duration = Duration::from_millis(100);

pub async fn watch_plugins(host: &Host) {
    let (swapped, mut swaps) = mpsc::unbounded_channel();
    let changed = |plugin: &str, accepted| {
        host.metrics.count_reload("plugin", accepted);
        if host.setup.borrow().plugins().contains(plugin) {
            journal::note_change(host, Some(plugin), accepted);
        }
        host.announce();
        if accepted {
            drop(swapped.send(plugin.to_owned()));
        }
    };
    let checks = async {
        while let Some(plugin) = swaps.recv().await {
            report_bad_settings(host, &plugin).await;
        }
    };
    tokio::join!(host.plugins.watch(changed), checks);
}

/// The swap stands all the same: the config that suits a new version may be refused until it is there.
async fn report_bad_settings(host: &Host, plugin: &str) {
    let setup = host.setup.borrow().clone();
    for (name, stage) in setup.stages.iter().filter(|(_, stage)| stage.config.plugin == plugin) {
        if let Err(why) = host.plugins.check_settings(plugin, &stage.sandbox).await {
            error!(stage = %name, plugin, "the new version does not take the stage's config: {why:#}");
        }
    }
}

/// `applied` is the config as it was read at the start.
pub async fn watch_config(host: &Host, path: &Path, signals: &Signals, mut applied: Config) {
    let at_start = applied.clone();
    let mut refused = None;
    loop {
        let forced = timeout(POLL, signals.hangup.notified()).await.is_ok();
        let found = read(path).await;
        if !forced {
            if found.as_ref() == Ok(&applied) && refused.is_none() {
                continue;
            }
            sleep(SETTLE).await;
            if read(path).await != found {
                continue;
            }
        }
        // A refused config is tried again each time: the plugin it lacks may have arrived.
        let outcome = match found {
            Ok(config) => apply(host, signals, &at_start, config).await,
            Err(mistake) => Err(mistake),
        };
        host.plugins.retire_all_but(&host.setup.borrow().plugins());
        match outcome {
            Ok(config) => {
                host.metrics.count_reload("config", true);
                (applied, refused) = (config, None);
            }
            Err(mistake) if forced || refused.as_ref() != Some(&mistake) => {
                error!("config refused, so nothing changes: {mistake}");
                host.metrics.count_reload("config", false);
                journal::note_change(host, None, false);
                host.config_lag.lock().refusal = Some(mistake.to_string());
                refused = Some(mistake);
            }
            Err(_) => {}
        }
    }
}

async fn read(path: &Path) -> Result<Config, ConfigError> {
    let path = path.to_owned();
    let read = tokio::task::spawn_blocking(move || config::load(&path)).await;
    read.unwrap_or_else(|error| Err(ConfigError(error.to_string())))
}

async fn apply(
    host: &Host,
    signals: &Signals,
    at_start: &Config,
    found: Config,
) -> Result<Config, ConfigError> {
    let mut config = found.clone();
    let stuck = keep_fixed(&mut config, at_start);
    let running = host.setup.borrow().clone();
    let setup = Arc::new(Setup::prepare(config, &host.plugins, Some(&running)).await?);
    signals.configure(setup.config.shutdown);
    let lag = ConfigLag { refusal: None, needs_restart: stuck };
    let problem = lag.problem();
    *host.config_lag.lock() = lag;
    host.setup.send_replace(setup);
    host.announce();
    journal::note_change(host, None, true);
    info!("config reloaded");
    if let Some(problem) = problem {
        warn!("{problem}");
    }
    host.report_stranded().await;
    Ok(found)
}

/// Puts back the settings that only a restart can change, and names those that differed.
fn keep_fixed(config: &mut Config, at_start: &Config) -> Vec<&'static str> {
    let mut stuck = Vec::new();
    macro_rules! keep {
        ($($key:ident),*) => {$(
            if config.$key != at_start.$key {
                config.$key.clone_from(&at_start.$key);
                stuck.push(stringify!($key));
            }
        )*};
    }
    keep!(listen, data_dir, plugins_dir, database, artifacts, lease, api_memory, max_connections);
    stuck
}
