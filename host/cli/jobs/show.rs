//! `drainline jobs show`: one job, which it may wait for and whose files it may save.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use reqwest::Method;

use super::output;
use crate::api::ArtifactPage;
use crate::api::view::Artifact;
use crate::cli::client::{Client, is_saved};
use crate::cli::output::{Output, word};
use crate::cli::terminal::printable;
use crate::engine::{JobId, State};

#[derive(clap::Args)]
pub struct Follow {
    /// Show progress until the job ends, and exit with 1 unless it succeeded
    #[arg(long)]
    wait: bool,
    /// Wait, then save the job's artifacts in this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Follow {
    pub fn waits(&self) -> bool {
        self.wait || self.save.is_some()
    }
}

pub async fn show(client: &Client, out: Output, id: JobId, follow: Follow) -> Result<()> {
    let mut job = client.job(id).await?;
    if follow.waits() && !job.state.has_ended() {
        job = client.wait(id).await?;
    }
    let mut expired = None;
    if job.state.has_ended() && !out.json {
        let get = client.request(Method::GET, &["v1", "jobs", &id.to_string(), "artifacts"]);
        expired = client.fetch::<ArtifactPage>(get.query(&[("limit", 1)])).await?.expired;
    }
    out.print(&job, || output::job(&job, expired))?;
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
