//! A light load of delayed jobs, debounced edits and a schedule beside the main one, and its audit.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::support::*;

/// With no script the plugin emits its input, so each job shows the body that its run saw.
pub const CONFIG: &str = r#"
[pipelines]
delayed.start = "timed"
edited = { start = "timed", debounce = { by = "/doc", quiet = "400ms", max = "1s" } }
ticked.start = "timed"

[stages.timed]
plugin = "scripted"

[schedules.beat]
pipeline = "ticked"
every = "1s"
missed = "all"
overlap = "allow"
"#;

const LONGEST_DELAY_MS: u64 = 2000;
const LONGEST_PAUSE_MS: u64 = 600;
const RETRY_AFTER: Duration = Duration::from_millis(25);
/// A store keeps whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(2);

/// What the client was told, in the order in which it posted.
#[derive(Default)]
pub struct Posted {
    /// Each job's id, and the earliest that it may start.
    delayed: Vec<(String, Timestamp)>,
    /// Each job's id, and the last body that went into it.
    edited: Vec<(String, Value)>,
}

pub struct Timed {
    enough: CancellationToken,
    client: JoinHandle<Posted>,
}

impl Timed {
    pub fn start(seed: u64, hosts: Vec<String>) -> Self {
        let enough = CancellationToken::new();
        Self { client: tokio::spawn(post(Rng::with_seed(!seed), hosts, enough.clone())), enough }
    }

    /// Ends the posts and the ticks.
    pub async fn finish(self, host: &Host) -> Posted {
        self.enough.cancel();
        let posted = timeout(PATIENCE, self.client).await.expect("the hosts take no more jobs");
        until("the schedule to be paused", async || {
            host.post("/api/v1/schedules/beat/pause", json!({})).await.status == 200
        })
        .await;
        posted.unwrap()
    }
}

async fn post(mut rng: Rng, hosts: Vec<String>, enough: CancellationToken) -> Posted {
    let (http, mut posted, mut number) = (client(), Posted::default(), 0);
    while !enough.is_cancelled() {
        number += 1;
        let delay = (number % 3 == 0).then(|| rng.u64(..LONGEST_DELAY_MS));
        let path = delay.map_or("edited".into(), |ms| format!("delayed?delay={ms}ms"));
        let (body, sent) = (json!({"doc": 1, "number": number}), Timestamp::now());
        let id = loop {
            let request = http.post(format!("{}/api/{path}", rng.choice(&hosts).unwrap()));
            let request = request.bearer_auth(TOKEN).header("idempotency-key", number);
            match Reply::try_to(request.json(&body)).await {
                Ok(Reply { status: 200 | 202, json, .. }) => break text(&json["id"]).to_owned(),
                Ok(Reply { status: 429 | 503, .. }) | Err(_) => sleep(RETRY_AFTER).await,
                Ok(reply) => panic!("{path} was answered with {}: {}", reply.status, reply.text()),
            }
        };
        if let Some(ms) = delay {
            posted.delayed.push((id, sent + Duration::from_millis(ms)));
        } else {
            posted.edited.pop_if(|(last, _)| *last == id);
            posted.edited.push((id, body));
        }
        sleep(Duration::from_millis(rng.u64(..LONGEST_PAUSE_MS))).await;
    }
    posted
}

impl Posted {
    /// Every job must have ended. Returns how many there are.
    pub async fn audit(&self, host: &Host) -> u64 {
        let delayed = jobs_of(host, "delayed").await;
        assert_eq!(each(&json!(delayed), "id"), Value::from_iter(self.delayed.iter().map(id_of)));
        for (job, (_, earliest)) in delayed.iter().zip(&self.delayed) {
            assert!(calls(job).all(|at| at + ROUNDING >= *earliest), "before {earliest}: {job:#}");
        }

        let edited = jobs_of(host, "edited").await;
        assert_eq!(each(&json!(edited), "id"), Value::from_iter(self.edited.iter().map(id_of)));
        for (job, (_, body)) in edited.iter().zip(&self.edited) {
            let seen = &job["items"][0]["emitted"][0];
            assert!(seen == body || job["state"] == "failed", "it did not see {body}: {job:#}");
        }
        for pair in edited.windows(2) {
            let ended = time(&pair[0]["finished_at"]);
            assert!(calls(&pair[1]).all(|at| at + ROUNDING >= ended), "they overlap: {pair:#?}");
        }

        let (ticked, mut ticks) = (jobs_of(host, "ticked").await, BTreeSet::new());
        for job in &ticked {
            let tick = time(&job["schedule"]["tick"]);
            assert!(ticks.insert(tick), "the tick of {tick} made two jobs");
            assert!(calls(job).all(|at| at + ROUNDING >= tick), "before its tick: {job:#}");
        }
        let counts = [delayed.len(), edited.len(), ticked.len()];
        assert!(!counts.contains(&0), "the run was too short for every kind of job: {counts:?}");
        counts.iter().sum::<usize>() as u64
    }
}

fn id_of<T>((id, _): &(String, T)) -> &str {
    id
}

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// When each of the job's recorded calls began.
fn calls(job: &Value) -> impl Iterator<Item = Timestamp> {
    job["items"][0]["attempts"].as_array().unwrap().iter().map(|call| time(&call["started_at"]))
}

/// Oldest first. Each has succeeded, unless crashes have failed it.
async fn jobs_of(host: &Host, pipeline: &str) -> Vec<Value> {
    let (mut jobs, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = host.get(&format!("/api/v1/jobs?pipeline={pipeline}&limit=200{cursor}")).await;
        assert_eq!(page.status, 200, "{}", page.text());
        jobs.extend(page.json["jobs"].as_array().unwrap().iter().cloned());
        let Some(next) = page.json["next_cursor"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    for job in &jobs {
        let crashed = job["items"][0]["error"].as_str().is_some_and(|it| it.starts_with("crashed"));
        assert!(job["state"] == "succeeded" || (job["state"] == "failed" && crashed), "{job:#}");
    }
    jobs.reverse();
    jobs
}
