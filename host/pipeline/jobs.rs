//! Reads and changes the jobs that a host has accepted.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Host;
use super::intake::is_storable;
use crate::artifacts::{Link, LinkError, Reader};
use crate::config::Config;
use crate::engine::{Answer, ArtifactId, Cancelled, Command, JobId, Retried, State};
use crate::store::{Artifact, Filter, Job, Page, Revision, Span};

#[derive(Clone)]
pub struct Jobs(pub(super) Arc<Host>);

/// What keeps whole stages from running.
#[derive(PartialEq)]
pub struct Holdups {
    config: Arc<Config>,
    paused: BTreeSet<String>,
}

impl Holdups {
    pub fn of(&self, stage: &str) -> Option<String> {
        if !self.config.stages.contains_key(stage) {
            return Some(format!("stage {stage} is gone from the config"));
        }
        self.paused.contains(stage).then(|| format!("stage {stage} is paused"))
    }
}

impl Jobs {
    pub async fn read(&self, id: JobId, span: Span) -> Result<Option<Job>> {
        self.0.store.job(id, span).await
    }

    pub async fn revision(&self, id: JobId) -> Result<Option<Revision>> {
        self.0.store.revision(id).await
    }

    pub async fn holdups(&self) -> Result<Holdups> {
        Ok(Holdups { config: self.0.config(), paused: self.0.store.paused().await? })
    }

    /// The store is asked only if one of these items waits.
    pub async fn holdups_of(&self, job: &Job) -> Result<Holdups> {
        if job.items.iter().any(|item| item.state == State::Queued) {
            return self.holdups().await;
        }
        Ok(Holdups { config: self.0.config(), paused: BTreeSet::new() })
    }

    pub async fn list(&self, filter: Filter, cursor: Option<i64>, limit: u32) -> Result<Page> {
        // The store is not asked about text that it cannot hold.
        let texts = [&filter.pipeline, &filter.stage, &filter.owner];
        if !texts.into_iter().flatten().all(|text| is_storable(text)) {
            return Ok(Page::default());
        }
        self.0.store.list(filter, cursor, limit).await
    }

    pub async fn cancel(&self, id: JobId) -> Result<Cancelled> {
        let answer = match self.0.committer.send(Command::Cancel(id)).await? {
            Answer::Cancelled(answer) => answer,
            other => bail!("it answered a cancel with {other:?}"),
        };
        if answer == Cancelled::Done {
            self.let_go(id).await;
        }
        Ok(answer)
    }

    pub async fn retry(&self, id: JobId) -> Result<Retried> {
        match self.0.committer.send(Command::Retry(id)).await? {
            Answer::Retried(answer) => Ok(answer),
            other => bail!("it answered a retry with {other:?}"),
        }
    }

    /// False if there was no such job.
    pub async fn delete(&self, id: JobId) -> Result<bool> {
        let existed = self.0.committer.done(Command::Delete(id)).await?;
        if existed {
            self.let_go(id).await;
            self.0.store.scrub().await?;
        }
        Ok(existed)
    }

    async fn let_go(&self, job: JobId) {
        let host = &self.0;
        host.calls.revoke(job);
        if let Err(error) = host.artifacts.tidy_job(&*host.store, job).await {
            tracing::warn!(%job, "cannot remove its files yet: {error:#}");
            host.untidy.lock().insert(job);
        }
    }

    pub async fn set_paused(&self, stage: &str, paused: bool) -> Result<()> {
        self.0.committer.send(Command::Pause(stage.into(), paused)).await.map(drop)
    }

    pub fn link(&self, artifact: &Artifact) -> Link {
        self.0.links.sign(&self.0.base_url(), artifact)
    }

    pub fn verify_link(&self, id: &str, expiry: &str, sign: &str) -> Result<ArtifactId, LinkError> {
        self.0.links.verify(id, expiry, sign)
    }

    pub async fn artifact(&self, id: ArtifactId) -> Result<Option<Artifact>> {
        self.0.store.artifact(id).await
    }

    pub fn reader(&self, artifact: &Artifact) -> Reader {
        self.0.artifacts.reader(artifact.id.item, &artifact.output.parts)
    }
}
