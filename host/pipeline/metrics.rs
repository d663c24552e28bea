//! Prometheus metrics. Calls and reloads are this host's; depths and jobs are the store's.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::census::WaitingCounts;
use super::{Alert, AlertLevel};
use crate::engine::ticks::cards::TickOutcome;
use crate::engine::waiting::Reason;
use crate::engine::{CallOutcome, REFUSED};
use crate::store::{StageStats, Stats};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const OUTCOMES: [(CallOutcome, &str); 5] = [
    (CallOutcome::Succeeded, "succeeded"),
    (CallOutcome::Failed, "failed"),
    (CallOutcome::Suspended, "suspended"),
    (CallOutcome::Saved, "saved"),
    (CallOutcome::Interrupted, "interrupted"),
];

const REASONS: [(Reason, &str); 12] = [
    (Reason::StageGone, "stage_gone"),
    (Reason::Paused, "paused"),
    (Reason::Order, "order"),
    (Reason::Signal, "signal"),
    (Reason::Debounce, "debounce"),
    (Reason::Delay, "delay"),
    (Reason::Backoff, "backoff"),
    (Reason::Batch, "batch"),
    (Reason::Suspect, "suspect"),
    (Reason::Limit, "limit"),
    (Reason::OwnerConcurrency, "owner_concurrency"),
    (Reason::Slot, "slot"),
];

pub struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    interruptions: Family<Labels, Counter>,
    reloads: Family<Labels, Counter>,
    ticks: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    waited: Histograms,
    worked: Histograms,
}

/// One stage's series, looked up once.
pub struct StageMetrics {
    calls: [(CallOutcome, Counter); 5],
    interruptions: Counter,
    waited: Histogram,
    worked: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        // From a millisecond to over four hours.
        let seconds = || {
            Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 13)))
        };
        let (calls, interruptions, reloads, ticks, refusals) = Default::default();
        let registry = Registry::with_prefix("drainline");
        let mut all = Self {
            registry,
            calls,
            interruptions,
            reloads,
            ticks,
            refusals,
            waited: seconds(),
            worked: seconds(),
        };
        let registry = &mut all.registry;
        registry.register("calls", "Plugin calls that ended, by outcome", all.calls.clone());
        registry.register(
            "interruptions",
            "Calls that the host cut short",
            all.interruptions.clone(),
        );
        registry.register(
            "reloads",
            "Changes of the config or a plugin on disk",
            all.reloads.clone(),
        );
        registry.register(
            "ticks",
            "Schedules' ticks that this host dealt with, by outcome",
            all.ticks.clone(),
        );
        registry.register(
            "refusals",
            "Webhooks, rows and messages that were refused",
            all.refusals.clone(),
        );
        registry.register(
            "wait_seconds",
            "From when an item was due to its claim",
            all.waited.clone(),
        );
        registry.register("run_seconds", "Running time of a call", all.worked.clone());
        all
    }
}

impl Metrics {
    pub(super) fn stage(&self, name: &str) -> StageMetrics {
        let stage = vec![("stage", name.to_owned())];
        let calls = |(outcome, word): (CallOutcome, &str)| {
            let labels = vec![("stage", name.to_owned()), ("outcome", word.to_owned())];
            (outcome, self.calls.get_or_create_owned(&labels))
        };
        StageMetrics {
            calls: OUTCOMES.map(calls),
            interruptions: self.interruptions.get_or_create_owned(&stage),
            waited: self.waited.get_or_create_owned(&stage),
            worked: self.worked.get_or_create_owned(&stage),
        }
    }

    pub(super) fn count_tick(&self, outcome: TickOutcome) {
        let outcome = match outcome {
            TickOutcome::Submitted => "submitted",
            TickOutcome::Merged => "merged",
            TickOutcome::Skipped => "skipped",
            TickOutcome::Refused => "refused",
        };
        self.ticks.get_or_create(&vec![("outcome", outcome.into())]).inc();
    }

    pub(super) fn count_refusal(&self, way: &str) {
        self.refusals.get_or_create(&vec![("way", way.into())]).inc();
    }

    /// `kind` is `config` or `plugin`.
    pub(super) fn count_reload(&self, kind: &str, accepted: bool) {
        let result = if accepted { "accepted" } else { "refused" };
        self.reloads.get_or_create(&vec![("kind", kind.into()), ("result", result.into())]).inc();
    }

    /// OpenMetrics text.
    pub fn render(&self, present: &Present) -> String {
        let mut out = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode_registry(&mut out, &self.registry);
        let _ = text::encode(&mut out, &read_now(present));
        out
    }
}

/// What is not counted here, but asked for at each scrape.
pub struct Present {
    /// None while the store is down.
    pub stats: Option<Stats>,
    pub waiting: WaitingCounts,
    pub sources: BTreeMap<String, Option<String>>,
    pub alerts: Vec<Alert>,
    pub last_crash: Option<jiff::Timestamp>,
}

fn read_now(Present { stats, waiting, sources, alerts, last_crash }: &Present) -> Registry {
    let (mut registry, flowing) = (Registry::with_prefix("drainline"), Gauges::default());
    for (name, problem) in sources {
        flowing
            .get_or_create(&vec![("source", name.clone())])
            .set(u8::from(problem.is_none()).into());
    }
    registry.register("source_up", "Whether a source takes messages", flowing);
    let by_level = Gauges::default();
    for (level, word) in [
        (AlertLevel::Refusing, "refusing"),
        (AlertLevel::Problem, "problem"),
        (AlertLevel::Notice, "notice"),
    ] {
        let count = alerts.iter().filter(|alert| alert.level == level).count();
        by_level.get_or_create(&vec![("level", word.into())]).set(count as f64);
    }
    registry.register("alerts", "What this host says is wrong, by level", by_level);
    let dropped = ConstCounter::new(crate::logs::dropped());
    registry.register("log_lines_dropped", "Lines that the log's reader was too slow for", dropped);
    let up: Gauge = Gauge::default();
    up.set(stats.is_some().into());
    registry.register("store_up", "Whether the store answered", up);
    let Some(Stats { jobs, stages }) = stats else { return registry };
    let stages = &Vec::from_iter(stages.iter().filter(|stage| stage.name != REFUSED));

    let crashed = ConstGauge::new(last_crash.unwrap_or_default().as_second());
    registry.register("last_crash_time_seconds", "When a host last crashed, or 0", crashed);
    let by_state = Gauges::default();
    for (state, count) in [
        ("queued", jobs.queued),
        ("running", jobs.running),
        ("succeeded", jobs.succeeded),
        ("failed", jobs.failed),
        ("cancelled", jobs.cancelled),
    ] {
        by_state.get_or_create(&vec![("state", state.into())]).set(count as f64);
    }
    registry.register("jobs", "Stored jobs", by_state);

    let by_reason = Gauges::default();
    for stage in stages {
        for (reason, word) in REASONS {
            let count =
                waiting.by_stage.get(&(stage.name.as_str().into(), reason)).copied().unwrap_or(0);
            let labels = vec![("stage", stage.name.clone()), ("reason", word.into())];
            by_reason.get_or_create(&labels).set(count as f64);
        }
    }
    registry.register("waiting_items", "Queued items, by why they wait", by_reason);

    let mut per_stage = |name: &str, help: &str, value: fn(&StageStats) -> f64| {
        let gauges = Gauges::default();
        for stage in stages {
            gauges.get_or_create(&vec![("stage", stage.name.clone())]).set(value(stage));
        }
        registry.register(name, help, gauges);
    };
    per_stage("queued_items", "Items waiting in a stage's channel", |stage| stage.queued as f64);
    per_stage("running_items", "Items that a stage is running", |stage| stage.running as f64);
    per_stage("paused", "Whether a stage is paused", |stage| u8::from(stage.paused).into());
    per_stage("oldest_item_age_seconds", "Age of a stage's oldest unfinished item", |stage| {
        stage.oldest.unwrap_or_default().as_secs_f64()
    });
    registry
}

impl StageMetrics {
    pub fn observe(&self, outcome: CallOutcome, waited: Duration, worked: Duration) {
        if let Some((_, calls)) = self.calls.iter().find(|(known, _)| *known == outcome) {
            calls.inc();
        }
        if matches!(outcome, CallOutcome::Saved | CallOutcome::Interrupted) {
            self.interruptions.inc();
        }
        self.waited.observe(waited.as_secs_f64());
        self.worked.observe(worked.as_secs_f64());
    }
}
