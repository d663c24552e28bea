//! A load of jobs that fan out, join and then wait for a signal, and its audit.

use std::time::Duration;

use fastrand::Rng;
use reqwest::RequestBuilder;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::support::*;

const LONGEST_PAUSE_MS: u64 = 1200;
const RETRY_AFTER: Duration = Duration::from_millis(25);

pub fn config(receiver: &str) -> String {
    format!(
        r#"
        [pipelines.shaped]
        start = "split"

        [stages.split]
        plugin = "scripted"
        config.name = "split"
        next = ["piece"]

        [stages.piece]
        plugin = "scripted"
        grants.http = ["{receiver}"]
        backoff = "20ms"
        next = ["gather"]

        [stages.gather]
        plugin = "scripted"
        config.name = "gather"
        join = true
        next = ["approval"]

        [stages.approval]
        wait.for = ["go"]
        "#
    )
}

/// The id of each job and its count of pieces, in the order in which they were posted.
pub struct Posted(Vec<(String, u64)>);

pub struct Shaped {
    enough: CancellationToken,
    client: JoinHandle<Posted>,
}

impl Shaped {
    pub fn start(seed: u64, hosts: Vec<String>, receiver: String) -> Self {
        let (enough, rng) = (CancellationToken::new(), Rng::with_seed(seed.reverse_bits()));
        let client = Client { http: client(), rng, hosts, receiver };
        Self { client: tokio::spawn(client.run(enough.clone())), enough }
    }

    /// Returns once every job has been sent its signal.
    pub async fn finish(self) -> Posted {
        self.enough.cancel();
        timeout(PATIENCE, self.client).await.expect("the hosts take no more jobs").unwrap()
    }
}

struct Client {
    http: reqwest::Client,
    rng: Rng,
    hosts: Vec<String>,
    receiver: String,
}

impl Client {
    async fn run(mut self, enough: CancellationToken) -> Posted {
        let mut posted = Vec::new();
        while !enough.is_cancelled() {
            let (number, pieces) = (posted.len(), self.rng.u64(2..6));
            let request = self.request(pieces);
            let keyed =
                |post: RequestBuilder| post.header("idempotency-key", number).json(&request);
            let reply = self.insist("shaped", keyed).await;
            assert!(matches!(reply.status, 200 | 202), "a job was refused: {}", reply.text());
            let id = text(&reply.json["id"]).to_owned();

            // Some signals come before the wait, and some after.
            sleep(Duration::from_millis(self.rng.u64(..LONGEST_PAUSE_MS))).await;
            let reply =
                self.insist(&format!("v1/jobs/{id}/signals/go"), |it| it.json(&number)).await;
            // Only crashes may have ended the job, as the audit checks.
            let has_failed = reply.status == 409 && reply.text().contains("its state is failed");
            assert!(matches!(reply.status, 200 | 202) || has_failed, "{}", reply.text());
            posted.push((id, pieces));
        }
        Posted(posted)
    }

    /// Pieces end in any order, and some need a second attempt.
    fn request(&mut self, pieces: u64) -> Value {
        let script = |number: u64| {
            let steps = json!([
                {"do": "write", "name": "piece.txt", "text": content(number)},
                {"do": "emit", "value": [number, "first"]},
                {"do": "checkpoint"},
                {"do": "sleep", "ms": self.rng.u64(..150)},
                {"do": "emit", "value": [number, "second"]},
                {"do": "http", "method": "POST", "url": format!("{}/hand-over", self.receiver), "must_succeed": true},
                {"do": "fail", "before_attempt": self.rng.choice([1, 1, 1, 2])},
            ]);
            (number.to_string(), steps)
        };
        json!({"steps": {
            "split": [{"do": "fan", "count": pieces, "scripts": Value::from_iter((0..pieces).map(script))}],
            "gather": [{"do": "arrivals", "page": 3, "contents": true}],
        }})
    }

    async fn insist(
        &mut self,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Reply {
        loop {
            let host = self.rng.choice(&self.hosts).unwrap();
            let post = self.http.post(format!("{host}/api/{path}")).bearer_auth(TOKEN);
            match Reply::try_to(fill(post)).await {
                Ok(Reply { status: 429 | 503, .. }) | Err(_) => sleep(RETRY_AFTER).await,
                Ok(reply) => return reply,
            }
        }
    }
}

fn content(piece: u64) -> String {
    format!("piece {piece}")
}

impl Posted {
    /// Every job must have ended. Returns how many there are, and the bytes of their artifacts.
    pub async fn audit(&self, host: &Host) -> (u64, u64) {
        let (mut bytes, mut whole) = (0, 0);
        for (number, (id, pieces)) in self.0.iter().enumerate() {
            let job = host.job(id).await;
            let (items, files) =
                (job["items"].as_array().unwrap(), job["artifacts"].as_array().unwrap());
            bytes += files.iter().map(|file| file["size"].as_u64().unwrap()).sum::<u64>();
            let crashed =
                |item: &Value| item["error"].as_str().is_some_and(|it| it.starts_with("crashed"));
            if job["state"] == "failed" && items.iter().any(crashed) {
                continue;
            }
            assert_eq!(job["state"], "succeeded", "{job:#}");
            assert_joined_and_signalled(&job, number, *pieces);
            whole += 1;
        }
        assert!(whole > 0, "the run was too short for a job to join");
        (self.0.len() as u64, bytes)
    }
}

fn assert_joined_and_signalled(job: &Value, number: usize, pieces: u64) {
    let items = job["items"].as_array().unwrap();
    let stages =
        [&["split"][..], &vec!["piece"; pieces as usize], &["gather", "approval"]].concat();
    assert_eq!(each(&job["items"], "stage"), json!(stages), "{job:#}");
    let [_, senders @ .., join, wait] = &items[..] else { unreachable!() };

    let arrivals = (0..).zip(senders).flat_map(|(piece, sender)| {
        let sender = &sender["id"];
        [
            json!({"value": [piece, "first"], "sender": sender, "outputs": ["piece.txt"], "contents": [content(piece)]}),
            json!({"value": [piece, "second"], "sender": sender, "outputs": [], "contents": []}),
        ]
    });
    let count = pieces * 2;
    let read = json!({"ok": {"count": count, "pages": count.div_ceil(3), "arrivals": Value::from_iter(arrivals)}});
    assert_eq!(join["input"]["data"], json!({"count": count, "failed": 0}), "{job:#}");
    assert_eq!(join["emitted"], json!([read]), "{job:#}");
    let event = json!({"event": "signal.go", "data": number, "input": read});
    assert_eq!(wait["emitted"], json!([event]), "{job:#}");
}
