//! `drainline hosts`

use anyhow::Result;
use jiff::Timestamp;

use super::connect::Remote;
use super::input::moment;
use super::output::{headed, time, version};
use super::terminal::printable;
use crate::api::deployment::{Hosts, Plugins, Shutdowns};
use crate::api::history::Events;
use crate::engine::ShutdownReport;
use crate::pipeline::journal::{Event, EventKind};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the live hosts that share the store
    List,
    /// List the plugins of the host that answers, and why any file was refused
    Plugins,
    /// List starts, stops, crashes, reloads and plugin swaps, newest first
    Events {
        /// A time, or a duration such as 2h [default: 7d]
        #[arg(long, value_parser = moment, value_name = "WHEN")]
        since: Option<Timestamp>,
    },
    /// Show the timelines of the latest stops
    Stops {
        /// The most stops to show
        #[arg(long, default_value_t = 3)]
        limit: usize,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let (client, out) = args.remote.connect()?;
    match args.action {
        Action::List => {
            let all: Hosts = client.fetch(client.get("hosts")).await?;
            let rows = all.hosts.iter().map(|it| {
                let state = it
                    .refusing
                    .as_ref()
                    .map_or("takes jobs".into(), |why| format!("refuses jobs: {why}"));
                [
                    it.name.clone(),
                    it.version.clone(),
                    time(it.started_at),
                    state,
                    it.differing_stages.join(", "),
                ]
            });
            out.print(&all, || headed(["HOST", "VERSION", "STARTED", "STATE", "DIFFERS IN"], rows))
        }
        Action::Plugins => {
            let all: Plugins = client.fetch(client.get("plugins")).await?;
            let rows = all.plugins.iter().map(|it| {
                [
                    it.name.clone(),
                    version(it.digest.as_deref().unwrap_or("-")),
                    it.error.clone().unwrap_or_default(),
                ]
            });
            out.print(&all, || headed(["PLUGIN", "VERSION", "ERROR"], rows))
        }
        Action::Events { since } => {
            let all: Events = client.fetch(client.get("events").query(&[("since", since)])).await?;
            let rows = all.events.iter().map(|it| [time(it.at), it.host.clone(), what(it)]);
            out.print(&all, || headed(["TIME", "HOST", "EVENT"], rows))
        }
        Action::Stops { limit } => {
            let mut all: Shutdowns = client.fetch(client.get("shutdowns")).await?;
            all.shutdowns.truncate(limit);
            out.print(&all, || match &all.shutdowns[..] {
                [] => "no stop is on record; `hosts events` also shows crashes".into(),
                stops => Vec::from_iter(stops.iter().map(timeline)).join("\n\n"),
            })
        }
    }
}

pub fn what(Event { kind, plugin, refused, .. }: &Event) -> String {
    let file = plugin.as_ref().map_or("its config".into(), |name| format!("the plugin {name}"));
    match kind {
        _ if *refused => format!("refused a change to {file}"),
        EventKind::Start => "started".into(),
        EventKind::Stop => "stopped".into(),
        EventKind::Crash => "crashed".into(),
        EventKind::Reload => format!("reloaded {file}"),
        EventKind::Swap => format!("swapped {file}"),
    }
}

fn timeline(stop: &ShutdownReport) -> String {
    let sources = stop
        .sources
        .iter()
        .map(|it| (format!("source {}", it.name), it.stopped_after_ms, String::new()));
    let stages = stop.stages.iter().map(|it| {
        let calls =
            format!("{} finished, {} saved, {} interrupted", it.finished, it.saved, it.interrupted);
        (it.name.clone(), it.stopped_after_ms, calls)
    });
    let store = stop.store_stopped_after_ms.map(|ms| ("store".into(), ms, String::new()));
    let parts = [("API".into(), stop.api_stopped_after_ms, String::new())].into_iter();
    let rows = parts
        .chain(sources)
        .chain(stages)
        .chain(store)
        .map(|(name, ms, calls)| [name, format!("{ms} ms"), calls]);
    let head = printable(&format!("{} on {} at {}", stop.signal, stop.host, time(stop.started_at)));
    format!("{head}\n{}", headed(["PART", "STOPPED AFTER", "CALLS"], rows))
}
