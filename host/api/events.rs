//! A job's changes as server-sent events. They come from polling its revision in the store, which
//! is the only place where other hosts' work shows.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::Result;
use axum::http::header::HeaderName;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::extract::Path;
use super::view::Job;
use super::{App, Problem};
use crate::engine::JobId;
use crate::pipeline::{Holdups, Jobs};
use crate::store::{Revision, Span};

/// The pause between reads doubles from the first to the second while nothing changes.
const QUICKEST: Duration = Duration::from_millis(50);
const SLOWEST: Duration = Duration::from_millis(500);
/// A pause is also this many times as long as the read, so a huge job cannot hog the store.
const REST_PER_READ: u32 = 5;

/// Watch a job
///
/// A `job` event carries the whole job, at once and after each change; quick changes are merged.
/// The stream ends with the job, with a `deleted` event, or when the host stops.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/events", tag = "jobs",
    params(("id" = Uuid, Path)),
    responses(
        (status = 200, description = "Server-sent events", content_type = "text/event-stream"),
        (status = 404, description = "There is no such job"),
    ),
)]
pub async fn watch_job(app: App, Path(id): Path<JobId>) -> Result<impl IntoResponse, Problem> {
    let mut watch = Watch { jobs: app.jobs.clone(), id, seen: None, told: None };
    let (first, watch) = match watch.look().await? {
        Sight::Changed { event, has_ended } => (event, (!has_ended).then_some(watch)),
        Sight::Same | Sight::Gone => return Err(Problem::no_job(id)),
    };
    let rest = stream::unfold(watch, async |watch| {
        let (event, watch) = watch?.next().await;
        Some((Ok(event), watch))
    });
    let events = stream::iter([Ok::<_, std::convert::Infallible>(first)])
        .chain(rest.take_until(app.close.clone().cancelled_owned()));
    // Without this header nginx holds the events back.
    let unbuffered = [(HeaderName::from_static("x-accel-buffering"), "no")];
    Ok((unbuffered, Sse::new(events).keep_alive(KeepAlive::default())))
}

/// It keeps no copy of the job.
struct Watch {
    jobs: Jobs,
    id: JobId,
    /// As they were just before the job was last read.
    seen: Option<(Revision, Holdups)>,
    /// A hash of the last event.
    told: Option<u64>,
}

enum Sight {
    Same,
    Changed { event: Event, has_ended: bool },
    Gone,
}

impl Watch {
    async fn look(&mut self) -> Result<Sight> {
        let Some(revision) = self.jobs.revision(self.id).await? else { return Ok(Sight::Gone) };
        let now = (revision, self.jobs.holdups().await?);
        if self.seen.as_ref() == Some(&now) {
            return Ok(Sight::Same);
        }
        let Some(job) = self.jobs.read(self.id, Span::Whole).await? else { return Ok(Sight::Gone) };
        let mut job = Job::new(&self.jobs, job, &now.1)?;
        // A request keeps its line breaks, which in JSON are only spacing.
        let data = serde_json::to_string(&job)?.replace(['\r', '\n'], " ");
        let hash = timeless_hash(&mut job)?;
        self.seen = Some(now);
        if self.told.replace(hash) == Some(hash) {
            return Ok(Sight::Same);
        }
        let event = Event::default().event("job").data(data);
        Ok(Sight::Changed { event, has_ended: job.state.has_ended() })
    }

    /// The next event, and the watch for the one after unless the job has ended.
    async fn next(mut self) -> (Event, Option<Self>) {
        let mut pause = QUICKEST;
        sleep(pause).await;
        loop {
            let began = Instant::now();
            match self.look().await {
                Ok(Sight::Changed { event, has_ended }) => {
                    return (event, (!has_ended).then_some(self));
                }
                Ok(Sight::Gone) => {
                    let data = serde_json::json!({ "id": self.id }).to_string();
                    return (Event::default().event("deleted").data(data), None);
                }
                // An outage of the store is waited out like any other quiet time.
                Ok(Sight::Same) | Err(_) => pause = SLOWEST.min(pause * 2),
            }
            sleep(pause.max(began.elapsed() * REST_PER_READ)).await;
        }
    }
}

/// Time passing is no change, and nor is a write that does not show.
fn timeless_hash(job: &mut Job) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    job.state.has_ended().hash(&mut hasher);
    for item in &mut job.items {
        item.due_at = None;
        serde_json::to_string(item)?.hash(&mut hasher);
    }
    Ok(hasher.finish())
}
