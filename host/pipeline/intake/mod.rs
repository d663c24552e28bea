//! The one door for new jobs, whatever way they come in.

mod refusal;
mod request;

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;

pub use refusal::Refusal;
pub use request::{json_text, object_text};

use super::{Host, Setup, health};
use crate::config::{Debounce, Pipeline, YEAR};
use crate::engine::ticks::{Edited, ScheduleChange};
use crate::engine::{Answer, Command, JobId, NewJob, Priority, Start, State, Submitted};
use crate::json::Tree;

/// What a waiting job takes in memory besides its request.
const SUBMIT_WEIGHT: usize = 4096;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(2);
/// Only a commit that hangs takes this long.
const WAIT_FOR_COMMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Intake(pub(super) Arc<Host>);

/// A job as its sender gave it, with nothing checked.
#[derive(Default)]
pub struct Submission<'a> {
    pub pipeline: String,
    pub body: &'a [u8],
    pub idempotency_key: Option<&'a [u8]>,
    pub wanted: Wanted,
}

/// When its sender wants it to run.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub priority: Option<Priority>,
    pub delay: Option<Duration>,
    pub run_at: Option<Timestamp>,
}

pub struct Admitted {
    pub id: JobId,
    pub state: State,
    /// False if the same request made the job earlier, or this one has merged into it.
    pub is_new: bool,
}

impl Intake {
    /// Returns once the job is on disk.
    pub async fn submit(&self, submission: Submission<'_>) -> Result<Admitted, Refusal> {
        self.admit(submission, None).await
    }

    /// With a `schedule`, it is that one's run by hand.
    pub(super) async fn admit(
        &self,
        submission: Submission<'_>,
        schedule: Option<Arc<str>>,
    ) -> Result<Admitted, Refusal> {
        let (host, setup) = (&self.0, self.0.setup.borrow().clone());
        let (job, pipeline) = check(submission, &setup)?;
        let room =
            host.submits.borrow_within(SUBMIT_WEIGHT + job.request.len(), WAIT_FOR_ROOM).await;
        // The first stage stays open for as long as this is held.
        let _inside = host.door.enter().ok_or(Refusal::Stopping)?;
        if let Some(trouble) = health::against_jobs(host).next() {
            return Err(Refusal::Trouble(trouble));
        }
        let command = match schedule {
            Some(name) => Command::Schedule(name, ScheduleChange::Run(Arc::new(job))),
            None => Command::Submit(Arc::new(job)),
        };
        let answer = host.lane_for_submits().send_on_loan(command, room.ok_or(Refusal::Crowded)?);
        let answer = tokio::time::timeout(WAIT_FOR_COMMIT, answer).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("a commit hangs")));
        match answer.map_err(Refusal::Store)? {
            Answer::Submitted(Submitted::Accepted(id)) => {
                Ok(Admitted { id, state: State::Queued, is_new: true })
            }
            Answer::Submitted(Submitted::Repeated(id, state)) => {
                Ok(Admitted { id, state, is_new: false })
            }
            Answer::Submitted(Submitted::Merged(id)) => {
                Ok(Admitted { id, state: State::Queued, is_new: false })
            }
            Answer::Edited(Edited::NotFound) => Err(Refusal::NoSchedule),
            Answer::Submitted(Submitted::KeyReused(job)) => Err(Refusal::KeyReused(job)),
            Answer::Submitted(Submitted::Conflict(job)) => {
                Err(Refusal::Conflict { job, at: pipeline.unique_by.clone().unwrap_or_default() })
            }
            Answer::Submitted(Submitted::Full) => {
                Err(Refusal::Full(setup.config.max_unfinished_jobs))
            }
            Answer::Submitted(Submitted::OwnerFull) => {
                Err(Refusal::OwnerFull(pipeline.max_unfinished_per_owner.unwrap_or(0)))
            }
            other => Err(Refusal::Store(anyhow!("it answered a submit with {other:?}"))),
        }
    }
}

/// The parsed request, which can be thirty times the size of its text, does not outlive this.
pub(super) fn check<'a>(
    given: Submission<'_>,
    setup: &'a Setup,
) -> Result<(NewJob, &'a Pipeline), Refusal> {
    let idempotency_key = given.idempotency_key.map(request::idempotency_key).transpose()?;
    let Some(pipeline) = setup.config.pipelines.get(&given.pipeline) else {
        let known = setup.config.pipelines.keys().cloned().collect();
        return Err(Refusal::NoPipeline { name: given.pipeline, known });
    };
    let text = object_text(given.body)?;
    let tree = LazyCell::new(|| Tree::parse(text));
    let needed = |at: &Option<String>, what| {
        at.as_ref().map(|at| request::needed(tree.as_ref(), at, what)).transpose()
    };
    let owner = pipeline
        .owner_by
        .as_ref()
        .map(|at| request::owner(tree.as_ref(), at, pipeline.owner_required));
    let job = NewJob {
        stage: pipeline.start.as_str().into(),
        request: text.into(),
        owner: owner.transpose()?.flatten(),
        idempotency_key,
        unique_value: needed(&pipeline.unique_by, "this pipeline's unique_by")?,
        order_value: needed(&pipeline.order_by, "this pipeline's order_by")?,
        priority: given.wanted.priority.unwrap_or_default(),
        start: start(given.wanted, pipeline.debounce.as_ref(), || tree.as_ref())?,
        limit_key: setup.rules.key_for(&pipeline.start, || tree.as_ref(), text),
        terms: setup
            .terms
            .get(&given.pipeline)
            .map(|terms| terms.for_request(&setup.rules, || tree.as_ref())),
        max_unfinished: setup.config.max_unfinished_jobs,
        max_per_owner: pipeline.max_unfinished_per_owner,
        pipeline: given.pipeline,
    };
    for (limit, at) in setup.needed_keys.get(&job.pipeline).into_iter().flatten() {
        request::needed(tree.as_ref(), at, format_args!("the `by` of limit {limit}"))?;
    }
    Ok((job, pipeline))
}

fn start<'a>(
    wanted: Wanted,
    debounce: Option<&Debounce>,
    request: impl FnOnce() -> Option<&'a Tree<'a>>,
) -> Result<Start, Refusal> {
    let refuse = |why: &str| Err(Refusal::Malformed(why.into()));
    match (wanted.delay, wanted.run_at, debounce) {
        (None, None, None) => Ok(Start::Now),
        (None, None, Some(Debounce { by, quiet, max })) => {
            let value = request::needed(request(), by, "the `by` of this pipeline's debounce")?;
            Ok(Start::Debounced { value: format!("{by}\0{value}"), quiet: *quiet, max: *max })
        }
        (.., Some(_)) => refuse("delay and run_at have no meaning with this pipeline's debounce"),
        (Some(_), Some(_), _) => refuse("send delay or run_at, not both"),
        (Some(delay), ..) if delay > YEAR => refuse("delay may be a year at most"),
        (Some(delay), ..) => Ok(Start::After(delay)),
        (_, Some(at), _)
            if at.duration_since(Timestamp::now()).as_secs() > YEAR.as_secs() as i64 =>
        {
            refuse("run_at may be a year ahead at most")
        }
        (_, Some(at), _) => Ok(Start::At(
            at.as_millisecond().max(0) + i64::from(at.subsec_nanosecond() % 1_000_000 > 0),
        )),
    }
}
