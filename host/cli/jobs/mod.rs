//! `drainline jobs`: the API from a terminal or a script.

mod lines;
mod output;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::client::{Client, is_saved};
use super::connect::Remote;
use super::input;
use super::output::{Output, word};
use super::terminal::printable;
use crate::api::bulk::{RetryCounts, WakeCounts};
use crate::api::signals::SignalReceipt;
use crate::api::view::{Artifact, Job};
use crate::api::{ArtifactPage, MAX_LIMIT};
use crate::config::check_signal_name;
use crate::engine::{JobId, Priority, State};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Submit a job and print its id
    #[command(
        after_help = "Example:\n  drainline jobs submit dump '{\"user\": \"alice\"}' --save ."
    )]
    Submit {
        /// A pipeline in the host's config
        pipeline: String,
        /// A JSON object, @FILE to read one from a file, or - to read it from stdin
        #[arg(default_value = "{}")]
        request: String,
        /// Submit a job for each line of this file of JSON objects, or of stdin for -
        #[arg(long, value_name = "FILE", conflicts_with_all = ["request", "Follow"])]
        lines: Option<PathBuf>,
        /// Submitting again with the same key gives the same job. With --lines, a line's is KEY:NUMBER
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        follow: Follow,
    },
    /// List jobs, newest first
    List {
        /// Only jobs in this state
        #[arg(long, ignore_case = true)]
        state: Option<State>,
        #[command(flatten)]
        filters: Filters,
        /// The most jobs to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        /// Go on from an earlier list's next_cursor
        #[arg(long)]
        cursor: Option<String>,
        /// Print only the ids, one a line
        #[arg(long, conflicts_with = "json")]
        ids: bool,
    },
    /// Show a job with its attempts, logs and artifacts
    Show {
        /// The job's id
        id: JobId,
        #[command(flatten)]
        follow: Follow,
    },
    /// Run the failed items of jobs again
    Retry(Chosen),
    /// End the waits of jobs that are delayed, debounced, asleep or in backoff
    Wake(Chosen),
    /// Send a job a signal, for the items that wait for it now or later
    #[command(after_help = "Example:\n  drainline jobs signal ID approved '{\"by\": \"alice\"}'")]
    Signal {
        /// The job's id
        id: JobId,
        /// The signal's name
        #[arg(value_parser = signal_name)]
        name: String,
        /// Any JSON, @FILE to read it from a file, or - to read it from stdin
        #[arg(default_value = "{}")]
        body: String,
        /// Only for the item with this id or number, and its descendants
        #[arg(long)]
        item: Option<String>,
    },
    /// Stop jobs, running plugins included
    Cancel {
        /// The jobs' ids
        #[arg(required = true)]
        ids: Vec<JobId>,
    },
    /// Cancel jobs and erase their files, checkpoints, logs and keys
    Delete {
        /// The jobs' ids
        #[arg(required = true)]
        ids: Vec<JobId>,
    },
}

#[derive(clap::Args, Serialize)]
struct Options {
    /// Among its owner's jobs
    #[arg(long, ignore_case = true)]
    priority: Option<Priority>,
    /// Start it no sooner than this from now, such as 10m or 3d
    #[arg(long, value_name = "DURATION", conflicts_with = "run_at")]
    delay: Option<String>,
    /// Start it no sooner than this time, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    run_at: Option<String>,
}

#[derive(clap::Args)]
struct Chosen {
    /// The jobs' ids
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "Filters", "dry_run"])]
    ids: Vec<JobId>,
    /// Every job that it applies to and that matches the filters
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filters: Filters,
    /// With --all, only count
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
struct Follow {
    /// Show progress until the job ends, and exit with 1 unless it succeeded
    #[arg(long)]
    wait: bool,
    /// Wait, then save the job's artifacts in this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Follow {
    fn waits(&self) -> bool {
        self.wait || self.save.is_some()
    }
}

#[derive(clap::Args, Serialize)]
struct Filters {
    /// Only this pipeline's jobs
    #[arg(long)]
    pipeline: Option<String>,
    /// Only jobs with an item in this stage
    #[arg(long)]
    stage: Option<String>,
    /// Only jobs with this value at their pipeline's owner_by
    #[arg(long)]
    owner: Option<String>,
    /// Only jobs created since a time (2030-01-31T09:00:00Z) or within a duration (2h)
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Timestamp>,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    (text.parse().ok().or_else(ago))
        .ok_or("expected a time such as 2030-01-31T09:00:00Z, or a duration such as 2h")
}

fn signal_name(name: &str) -> Result<String, &'static str> {
    check_signal_name(name).map(|()| name.into())
}

#[derive(Serialize, Deserialize)]
struct Page {
    jobs: Vec<Job>,
    next_cursor: Option<String>,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, out) = args.remote.connect()?;
    match args.action {
        Action::Submit { pipeline, lines: Some(file), idempotency_key, options, .. } => {
            lines::submit((&client, out), &pipeline, &file, idempotency_key, &options).await
        }
        Action::Submit { pipeline, request, idempotency_key, options, follow, .. } => {
            let request =
                input::read(&request).with_context(|| format!("cannot read {request}"))?;
            let receipt =
                client.submit(&pipeline, request, idempotency_key.as_deref(), &options).await?;
            if !follow.waits() {
                return out.print(&receipt, || receipt.id.to_string());
            }
            eprintln!("waiting for job {}", receipt.id);
            show(&client, out, receipt.id, follow).await
        }
        Action::List { state, filters, limit, cursor, ids } => {
            let page = list(&client, state, &filters, limit, cursor).await?;
            if ids {
                return page
                    .jobs
                    .iter()
                    .try_for_each(|job| out.print(&job.id, || job.id.to_string()));
            }
            out.print(&page, || output::page(&page))
        }
        Action::Show { id, follow } => show(&client, out, id, follow).await,
        Action::Retry(Chosen { all: true, filters, dry_run, .. }) => {
            let post = client.request(Method::POST, &["v1", "jobs", "retry"]);
            let counts: RetryCounts =
                client.fetch(post.query(&filters).query(&[("dry_run", dry_run)])).await?;
            out.print(&counts, || match dry_run {
                _ if counts.matched == 0 => {
                    "no failed job matches; `jobs list --state failed` shows those there are".into()
                }
                true => format!("failed jobs that match: {}", counts.matched),
                false => format!("retried {} of {} failed jobs", counts.retried, counts.matched),
            })
        }
        Action::Wake(Chosen { all: true, filters, dry_run, .. }) => {
            let post = client.request(Method::POST, &["v1", "jobs", "wake"]).query(&filters);
            let counts: WakeCounts =
                client.fetch(post.query(&[("all", true), ("dry_run", dry_run)])).await?;
            out.print(&counts, || match dry_run {
                true => format!("unfinished jobs that match: {}", counts.matched),
                false => format!("woke {} of {} unfinished jobs", counts.woken, counts.matched),
            })
        }
        Action::Wake(Chosen { ids, .. }) => {
            each(&ids, async |id| act(&client, out, id, "wake").await).await
        }
        Action::Retry(Chosen { ids, .. }) => {
            each(&ids, async |id| act(&client, out, id, "retry").await).await
        }
        Action::Signal { id, name, body, item } => {
            let body = input::read(&body).with_context(|| format!("cannot read {body}"))?;
            let post =
                client.request(Method::POST, &["v1", "jobs", &id.to_string(), "signals", &name]);
            let receipt: SignalReceipt =
                client.fetch(post.query(&[("item", item)]).body(body)).await?;
            let verb = if receipt.repeated { "already had" } else { "has" };
            out.print(&receipt, || format!("{id} {verb} the signal {name}"))
        }
        Action::Cancel { ids } => {
            each(&ids, async |id| act(&client, out, id, "cancel").await).await
        }
        Action::Delete { ids } => each(&ids, async |id| delete(&client, out, id).await).await,
    }
}

async fn list(
    client: &Client,
    state: Option<State>,
    filters: &Filters,
    limit: u32,
    cursor: Option<String>,
) -> Result<Page> {
    let mut all = Page { jobs: Vec::new(), next_cursor: cursor };
    loop {
        let get = client.request(Method::GET, &["v1", "jobs"]).query(filters);
        let get = get.query(&[("state", state)]).query(&[("cursor", &all.next_cursor)]);
        let room = MAX_LIMIT.min(limit - all.jobs.len() as u32);
        let page: Page = client.fetch(get.query(&[("limit", room)])).await?;
        all.jobs.extend(page.jobs);
        all.next_cursor = page.next_cursor;
        if all.next_cursor.is_none() || all.jobs.len() as u32 >= limit {
            return Ok(all);
        }
    }
}

async fn show(client: &Client, out: Output, id: JobId, follow: Follow) -> Result<()> {
    let mut job = client.job(id).await?;
    if follow.waits() && !job.state.has_ended() {
        job = client.wait(id).await?;
    }
    out.print(&job, || output::job(&job))?;
    if let Some(folder) = &follow.save {
        match job.truncated {
            true => save_pages(client, id, folder).await?,
            false => save(client, job.artifacts(), folder).await?,
        }
    }
    if follow.waits() && job.state != State::Succeeded {
        let failure = job.items.iter().find(|item| item.state == State::Failed);
        match failure.and_then(|item| item.error.as_deref()) {
            Some(error) => bail!("job {id} failed: {}", printable(error)),
            None => bail!("job {id} ended as {}", word(job.state)),
        }
    }
    Ok(())
}

async fn save_pages(client: &Client, id: JobId, folder: &Path) -> Result<()> {
    let mut cursor = None;
    loop {
        let get = client.request(Method::GET, &["v1", "jobs", &id.to_string(), "artifacts"]);
        let page: ArtifactPage = client.fetch(get.query(&[("cursor", cursor)])).await?;
        save(client, &page.artifacts, folder).await?;
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(());
        }
    }
}

async fn save(client: &Client, artifacts: &[Artifact], folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for artifact in artifacts {
        // A plugin chose the name, so it gets no say in the folder and makes no hidden file.
        let plain = |name: &str| printable(name).replace(['/', '\\'], "_");
        let mut name = plain(&artifact.name);
        let is_taken =
            |path: PathBuf| path.is_symlink() || path.exists() && !is_saved(artifact, &path);
        if name.starts_with('.') || is_taken(folder.join(&name)) {
            name = format!("{}-{name}", plain(&artifact.id));
        }
        let path = folder.join(name);
        if !is_saved(artifact, &path) {
            client.download(artifact, &path).await?;
        }
        eprintln!("saved {}", path.display());
    }
    Ok(())
}

/// One job's refusal does not keep the others from their turn.
async fn each(ids: &[JobId], change: impl AsyncFn(JobId) -> Result<()>) -> Result<()> {
    if let [id] = ids {
        return change(*id).await;
    }
    let mut refused = 0;
    for &id in ids {
        if let Err(error) = change(id).await {
            eprintln!("{id}: {error:#}");
            refused += 1;
        }
    }
    anyhow::ensure!(refused == 0, "{refused} of {} jobs were not changed", ids.len());
    Ok(())
}

async fn act(client: &Client, out: Output, id: JobId, verb: &str) -> Result<()> {
    let post = client.request(Method::POST, &["v1", "jobs", &id.to_string(), verb]);
    let job: Job = client.fetch(post).await?;
    out.print(&job, || format!("{id} {}", word(job.state)))
}

async fn delete(client: &Client, out: Output, id: JobId) -> Result<()> {
    client.send(client.request(Method::DELETE, &["v1", "jobs", &id.to_string()])).await?;
    out.print(&serde_json::json!({ "id": id, "deleted": true }), || format!("{id} deleted"))
}
