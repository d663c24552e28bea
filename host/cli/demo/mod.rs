//! `drainline demo`: the main job and two stops, on a real host in a temporary folder.

mod long_wiki;
mod process;
mod verify;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use super::client::Client;
use super::init;
use super::interrupt::unless_signalled;
use super::terminal::printable;
use crate::api::view::{Job, Receipt};
use crate::config::ConfigError;
use crate::engine::{JobId, State};
use process::HostProcess;

/// Unlike `println!`, it does not panic when the reader has gone.
macro_rules! say {
    ($($text:tt)*) => {
        writeln!(stdout(), $($text)*)?
    };
}

#[derive(clap::Args)]
pub struct Args {
    /// Export this folder of Markdown pages instead of the sample wiki. It is only read.
    #[arg(long, value_name = "DIR")]
    wiki: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    unless_signalled(async {
        let folder = tempfile::Builder::new().prefix("drainline-demo").tempdir()?;
        Demo::prepare(folder.path(), args.wiki)?.run().await
    })
    .await
}

struct Demo<'a> {
    folder: &'a Path,
    token: String,
    wiki: PathBuf,
    long_wiki: PathBuf,
}

impl<'a> Demo<'a> {
    fn prepare(folder: &'a Path, wiki: Option<PathBuf>) -> Result<Self> {
        init::unpack(folder)?;
        let wiki = match wiki {
            None => folder.join("wiki/alice"),
            Some(wiki) => {
                std::fs::read_dir(&wiki).and_then(|_| wiki.canonicalize()).map_err(|error| {
                    ConfigError(format!("cannot read the wiki {}: {error}", wiki.display()))
                })?
            }
        };
        Ok(Self { folder, token: init::new_token()?, wiki, long_wiki: folder.join("long-wiki") })
    }

    async fn run(&self) -> Result<()> {
        long_wiki::write(&self.long_wiki)?;

        say!("1. Start the host and request a dump");
        let (mut host, client) = self.start("save").await?;
        let job = self.request(&client, "dump", "alice").await?;
        self.collect(&mut host, &client, job, &self.wiki).await?;

        say!("\n2. Request a long dump, and stop the host in the middle of it");
        let job = self.request(&client, "long-dump", "bob").await?;
        let started =
            |job: &Job| job.items.iter().any(|item| item.progress.is_some_and(|p| p.done > 0));
        client.wait_until(job, started).await?;
        stop(host).await?;

        say!("\n3. Start it again: the dump carries on");
        let (mut host, client) = self.start("drain").await?;
        let job = self.collect(&mut host, &client, job, &self.long_wiki).await?;
        let dump = job.items.first().context("the job has no items")?;
        let calls = dump
            .attempts
            .iter()
            .map(|call| format!("{:?} after {} ms", call.outcome, call.worked_ms));
        say!(
            "   attempt {}: {}",
            dump.attempt,
            calls.collect::<Vec<_>>().join(", then ").to_lowercase()
        );

        say!("\n4. Stop it in order");
        stop(host).await
    }

    async fn start(&self, mode: &str) -> Result<(HostProcess, Client)> {
        let path = |path: &Path| {
            path.to_str().map(toml::Value::from).context("the wiki's path is not UTF-8")
        };
        let config = format!(
            include_str!("drainline.toml"),
            token = self.token,
            mode = mode,
            wiki = path(&self.wiki)?,
            long_wiki = path(&self.long_wiki)?,
        );
        std::fs::write(self.folder.join("drainline.toml"), config)?;
        let mut host = HostProcess::start(self.folder)?;
        let url = host.until(|event| event.url.clone()).await?;
        say!("   listening on {url}");
        Ok((host, Client::new(&url, &self.token)?))
    }

    async fn request(&self, client: &Client, pipeline: &str, user: &str) -> Result<JobId> {
        let request =
            serde_json::json!({"user": user, "email": format!("{user}@example.org")}).to_string();
        let Receipt { id, status_url, .. } =
            client.submit(pipeline, request.clone(), None, &()).await?;
        say!("   POST /api/{pipeline} {request}\n   202 Accepted: job {id}");
        if let Some(url) = status_url {
            say!("   {user}'s status page, while the host runs: {url}");
        }
        Ok(id)
    }

    /// Waits for the job, shows its notification, and checks its zip against `source`.
    async fn collect(
        &self,
        host: &mut HostProcess,
        client: &Client,
        id: JobId,
        source: &Path,
    ) -> Result<Job> {
        let job = client.wait(id).await?;
        let error = job.items.iter().find_map(|item| item.error.as_deref());
        ensure!(
            job.state == State::Succeeded,
            "the job failed: {}",
            printable(error.unwrap_or_default())
        );
        if let Some(progress) = job.items.first().and_then(|item| item.progress) {
            say!("   dump: {} of {} done", progress.done, progress.total.unwrap_or(progress.done));
        }
        let link = |line: &String| line.contains("/files/");
        let mut notice = Vec::new();
        while !notice.last().is_some_and(link) {
            let of_notify = |event: &process::Event| {
                event.is_from_guest("notify", id).then(|| event.message.clone())
            };
            notice.push(host.until(of_notify).await?);
        }
        for line in notice {
            say!("   notify: {}", printable(&line));
        }

        let artifact = job.artifacts().first().context("the job published nothing")?;
        let zip = self.folder.join(format!("{id}.zip"));
        client.download(artifact, &zip).await?;
        let verify::Checked { files, skipped, generated } = verify::check(&zip, source)?;
        let (name, size) = (printable(&artifact.name), ByteSize(artifact.size));
        say!(
            "   downloaded {name} ({size}): all {files} files equal their source; {skipped} listed as skipped"
        );
        say!("   {generated} more files make a site: unpacked, index.html opens in a browser");
        Ok(job)
    }
}

async fn stop(mut host: HostProcess) -> Result<()> {
    say!("   SIGTERM");
    host.terminate()?;
    loop {
        let event = host.until(|event| event.after_ms.map(|_| event.clone())).await?;
        let (after, part) =
            (event.after_ms.unwrap_or(0), event.message.trim_end_matches(" stopped"));
        match &event.stage {
            None => say!("   {after:>5} ms  {part} stopped"),
            Some(stage) => say!(
                "   {after:>5} ms  {stage} stopped: {} finished, {} saved, {} interrupted",
                event.finished,
                event.saved,
                event.interrupted
            ),
        }
        if part == "store" {
            break;
        }
    }
    let status = host.wait().await?;
    ensure!(status.success(), "the host ended with {status}");
    say!("   exit status 0");
    Ok(())
}
