//! Gathers submissions for one commit.

use std::sync::Arc;

use anyhow::anyhow;

use super::{Admitted, Intake, Refusal, SUBMIT_WEIGHT, Submission, check, end_span, request};
use crate::engine::compared::MAX_VALUE_SIZE;
use crate::engine::{
    Answer, Command, Fared, JobId, Listed, MAX_REQUEST_SIZE, NewJob, Sender, State,
};
use crate::json::Tree;
use crate::pipeline::{Setup, spans};
use crate::traces::Span;

/// Of a request that is no JSON object, or too large.
const KEPT_UNREADABLE: usize = 64 << 10;

pub struct Bulk {
    intake: Intake,
    setup: Arc<Setup>,
    way: &'static str,
    listed: Vec<Listed>,
    /// One for each that was added. Those that are `Ok` are listed.
    checked: Vec<Result<Option<Span>, Refusal>>,
}

impl Intake {
    pub fn bulk(&self, way: &'static str) -> Bulk {
        let setup = self.0.setup.borrow().clone();
        Bulk { intake: self.clone(), setup, way, listed: Vec::new(), checked: Vec::new() }
    }
}

impl Bulk {
    /// For a sender who waits for the answer.
    pub fn add(&mut self, given: Result<Submission<'_>, Refusal>) {
        match given.and_then(|given| Ok((check(&given, &self.setup)?, given))) {
            Ok((job, given)) => self.list(job, Sender::Waiting, &given),
            Err(refusal) => self.checked.push(Err(refusal)),
        }
    }

    /// For a message, or a `row` of the inbox. If it has a `flaw` or is refused, it becomes a failed job.
    pub fn add_unattended(
        &mut self,
        given: &Submission<'_>,
        flaw: Option<Refusal>,
        row: Option<JobId>,
    ) {
        let (job, why) = match flaw.map_or_else(|| check(given, &self.setup), Err) {
            Ok(job) => (job, None),
            Err(refusal) => (remains(given, &self.setup), Some(refusal.to_string())),
        };
        self.list(NewJob { row, ..job }, Sender::Gone(why), given);
    }

    fn list(&mut self, mut job: NewJob, sender: Sender, given: &Submission<'_>) {
        self.checked.push(Ok(spans::submit(&mut job, self.way, given.trace.as_deref())));
        self.listed.push(Listed { job, sender });
    }

    /// Gives a result for each that was added, once they are on disk.
    pub async fn send(self) -> Result<Vec<Result<Admitted, Refusal>>, Refusal> {
        let Self { intake, setup, way, listed, checked } = self;
        let listed = Arc::<[Listed]>::from(listed);
        let fared = match commit(&intake, listed.clone()).await {
            Ok(fared) => fared,
            Err(refusal) => {
                checked.into_iter().flatten().for_each(|span| end_span(span, Err(&refusal)));
                return Err(refusal);
            }
        };
        let mut fared = fared.iter().zip(&*listed);
        let result = |checked: Result<Option<Span>, Refusal>| {
            let mut span = checked?;
            let result = match fared.next() {
                Some((Fared::Submitted(it), listed)) => {
                    intake.result(&setup, &listed.job.pipeline, *it)
                }
                Some((&Fared::Failed(id), _)) => {
                    tracing::warn!(job = %id, way, "a submission was refused; its failed job says why");
                    intake.count_refusal(way);
                    span.iter_mut().for_each(|span| span.fail("it was refused"));
                    Ok(Admitted { id, state: State::Failed, is_new: true, status_url: None })
                }
                Some((Fared::Taken, _)) | None => Err(Refusal::Taken),
            };
            end_span(span, result.as_ref());
            result
        };
        Ok(checked.into_iter().map(result).collect())
    }
}

async fn commit(intake: &Intake, listed: Arc<[Listed]>) -> Result<Arc<[Fared]>, Refusal> {
    if listed.is_empty() {
        return Ok(Arc::default());
    }
    let weight = listed.iter().map(|it| SUBMIT_WEIGHT / 4 + it.job.request.len()).sum();
    match intake.commit(Command::Bulk(listed), &intake.0.bulks, weight).await? {
        Answer::Bulk(fared) => Ok(fared),
        other => Err(Refusal::Store(anyhow!("it answered a bulk with {other:?}"))),
    }
}

/// What can be kept of one that is refused. With its owner, it goes when they are erased.
fn remains(given: &Submission<'_>, setup: &Setup) -> NewJob {
    let text =
        request::object_text(given.body).ok().filter(|_| given.body.len() <= MAX_REQUEST_SIZE);
    let unreadable = || {
        let start = String::from_utf8_lossy(&given.body[..given.body.len().min(KEPT_UNREADABLE)]);
        serde_json::json!({ "unreadable": start }).to_string().into()
    };
    let owner_by = setup.config.pipelines.get(&given.pipeline).and_then(|it| it.owner_by.as_ref());
    let owner =
        |(text, at): (&str, &String)| request::owner(Tree::parse(text).as_ref(), at, false).ok()?;
    NewJob {
        pipeline: given.pipeline[..given.pipeline.floor_char_boundary(MAX_VALUE_SIZE)].into(),
        request: text.map_or_else(unreadable, Arc::from),
        owner: text.zip(owner_by).and_then(owner),
        ..NewJob::default()
    }
}
