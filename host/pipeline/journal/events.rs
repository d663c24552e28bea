//! Notes and reads what has happened to hosts. A crash is a pulse that ended with no stop.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::book::Series;
use super::{now, read};
use crate::engine::timestamp;
use crate::pipeline::{Host, Status};

const ROWS_AT_ONCE: u32 = 2000;
/// In milliseconds. A host's first pulse may be stored just before it is listed among the hosts.
const UNLISTED_FOR: i64 = 2000;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// For a crash, the host's last sign of life, which it gives every 5 s.
    pub at: Timestamp,
    pub kind: EventKind,
    pub host: String,
    /// The one that was swapped.
    pub plugin: Option<String>,
    /// Whether the new config or plugin was refused.
    pub refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Start,
    Stop,
    /// It ended with no stop, or has lost its lease and not come back.
    Crash,
    /// Of the config.
    Reload,
    /// Of a plugin that a stage uses.
    Swap,
}

/// A host has a row for each hour, and one for its stop.
#[derive(Serialize, Deserialize)]
struct Pulse {
    host: String,
    started_at: Timestamp,
    seen_at: i64,
    has_stopped: bool,
}

pub(super) fn note_pulse(host: &Host, has_stopped: bool) {
    let (started_at, seen_at) = (host.about.started_at, now());
    let pulse = Pulse { host: host.name().into(), started_at, seen_at, has_stopped };
    // The time of its row sorts it among those of the other hosts that began in the same hour.
    let (at, name) = match has_stopped {
        true => (seen_at, "stop"),
        false => (Series::Pulses.round_down(seen_at).max(started_at.as_millisecond()), ""),
    };
    host.journal.0.lock().put(Series::Pulses, at, name, &pulse);
}

/// Of this plugin's file, or else of the config's.
pub fn note_change(host: &Host, plugin: Option<&str>, accepted: bool) {
    let (at, kind) = (now(), if plugin.is_some() { EventKind::Swap } else { EventKind::Reload });
    let (name, refused) = (host.name().into(), !accepted);
    let event =
        Event { at: timestamp(at), kind, host: name, plugin: plugin.map(String::from), refused };
    host.journal.0.lock().put(Series::Changes, at, plugin.unwrap_or_default(), &event);
}

impl Status {
    /// Newest first.
    pub async fn events(&self, since: Timestamp) -> Result<Vec<Event>> {
        let (host, times) = (&self.0, Series::Pulses.round_down(since.as_millisecond())..i64::MAX);
        // Read first, so that a host which stops in between is not taken to have crashed.
        let alive = host.store.hosts().await?;
        let pulses =
            read::<Pulse>(host, (Series::Pulses, None), times.clone(), ROWS_AT_ONCE).await?;
        let mut pulses =
            Vec::from_iter(pulses.into_iter().filter_map(|(row, it)| Some((row.host, it?))));
        pulses.sort_by_key(|(_, pulse)| (pulse.has_stopped, pulse.seen_at));

        let changes = read::<Event>(host, (Series::Changes, None), times, ROWS_AT_ONCE).await?;
        let mut events = Vec::from_iter(changes.into_iter().filter_map(|(_, event)| event));
        for (id, last) in BTreeMap::from_iter(pulses) {
            let event = |kind, at| Event {
                at,
                kind,
                host: last.host.clone(),
                plugin: None,
                refused: false,
            };
            let is_alive = id == host.about.id
                || alive.iter().any(|it| it.id == id)
                || (host.store.is_shared() && now() - last.seen_at < UNLISTED_FOR);
            let end = if last.has_stopped { EventKind::Stop } else { EventKind::Crash };
            events.extend(
                (last.has_stopped || !is_alive).then(|| event(end, timestamp(last.seen_at))),
            );
            events.push(event(EventKind::Start, timestamp(last.started_at.as_millisecond())));
        }
        events.retain(|event| event.at >= since);
        events.sort_by_key(|event| Reverse(event.at));
        Ok(events)
    }
}
