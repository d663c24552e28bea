//! Finds the job that a short id stands for.

use anyhow::{Result, bail};

use super::list::Page;
use super::output;
use crate::cli::client::Client;
use crate::config::ConfigError;
use crate::engine::{JobId, ShortId};

const CANDIDATES: &str = "10";

/// A whole id is taken as it is, so that a token which may not read can still use it.
pub async fn whole(client: &Client, id: &ShortId) -> Result<JobId> {
    if let Some(id) = id.whole() {
        return Ok(id);
    }
    let (digits, get) = (id.digits(), client.get("jobs"));
    let page: Page = client
        .fetch(get.query(&[("id", digits), ("view", "brief"), ("limit", CANDIDATES)]))
        .await?;
    match &page.jobs[..] {
        [] => bail!("no job's id begins or ends with {digits}"),
        [job] => Ok(job.id),
        jobs => bail!(ConfigError(format!(
            "{digits} fits several jobs; give more of the id:\n{}",
            output::table(jobs)
        ))),
    }
}
