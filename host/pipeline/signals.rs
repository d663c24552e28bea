//! Takes in signals, from the API and from links.

use std::sync::Arc;

use anyhow::anyhow;

use super::{Jobs, Refusal, chores, health, intake};
use crate::artifacts::LinkError;
use crate::config::check_signal_name;
use crate::engine::{Answer, Command, ItemId, JobId, NewSignal, Signalled};

impl Jobs {
    /// With an `item`, it is only for that one and its descendants.
    pub async fn signal(
        &self,
        job: JobId,
        item: Option<u32>,
        name: String,
        body: &[u8],
    ) -> Result<Signalled, Refusal> {
        let (host, mut line) = (&self.0, Vec::new());
        check_signal_name(&name).map_err(|why| Refusal::Malformed(why.into()))?;
        let body = intake::json_text(body, Some("{}"))?.into();
        if let Some(trouble) = health::against_jobs(host).next() {
            return Err(Refusal::Trouble(trouble));
        }
        if let Some(number) = item {
            let ancestors =
                host.store.ancestors(ItemId { job, number }).await.map_err(Refusal::Store)?;
            let Some(ancestors) = ancestors else { return Ok(Signalled::NotFound) };
            line = [ancestors, vec![number]].concat();
        }
        let command = Command::Signal(job, Arc::new(NewSignal { name, line, body }));
        let answer = host.committer.send(command).await.map_err(Refusal::Store)?;
        chores::finish_control(host, job).await.map_err(Refusal::Store)?;
        match answer {
            Answer::Signalled(answer) => Ok(answer),
            other => Err(Refusal::Store(anyhow!("it answered a signal with {other:?}"))),
        }
    }

    /// `path` is what follows `/signals/`. It gives the item and the signal's name.
    pub fn verify_signal_link<'a>(&self, path: &'a str) -> Result<(ItemId, &'a str), LinkError> {
        self.0.links.verify_signal(path)
    }
}
