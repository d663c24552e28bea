//! A client that takes the other ways in by turns, and insists until each job is accepted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{sleep, timeout};
use tokio_postgres::NoTls;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::audit::FATAL_CRASHES;
use crate::support::broker::Broker;
use crate::support::*;

const LONGEST_PAUSE_MS: u64 = 400;
const RETRY_AFTER: Duration = Duration::from_millis(25);

pub fn config(broker: &Broker) -> String {
    let own = r#"
        [pipelines.ways]
        start = "ways"
        [stages.ways]
        plugin = "scripted"
        [hooks.ways]
        pipeline = "ways"
        verify = "basic"
        secret = "torture:test"
        key_by = "/data/number"
        "#;
    own.to_owned() + &broker.source("ways")
}

/// By number: each job that must exist, with the id that its sender was given, if any.
type Ledger = BTreeMap<u64, Option<String>>;

pub struct Ways {
    broker: Arc<Broker>,
    enough: CancellationToken,
    client: AbortOnDropHandle<Ledger>,
}

struct Client {
    hosts: Vec<String>,
    broker: Arc<Broker>,
    database: Option<String>,
    http: reqwest::Client,
    rng: Rng,
}

impl Ways {
    pub fn start(
        seed: u64,
        hosts: Vec<String>,
        broker: Arc<Broker>,
        database: Option<String>,
    ) -> Self {
        let (enough, rng) = (CancellationToken::new(), Rng::with_seed(!seed));
        let sender = Client { hosts, broker: broker.clone(), database, http: client(), rng };
        let client = AbortOnDropHandle::new(tokio::spawn(sender.run(enough.clone())));
        Self { broker, enough, client }
    }

    /// Returns once all that it has sent is a job.
    pub async fn finish(self, host: &Host) -> Sent {
        self.enough.cancel();
        let ledger =
            timeout(PATIENCE, self.client).await.expect("the hosts take no more jobs").unwrap();
        self.broker.all_acknowledged().await;
        let mut jobs = BTreeMap::new();
        for (number, id) in ledger {
            let found = async || match &id {
                Some(id) => host.get(&format!("/api/v1/jobs/{id}")).await.json.get("id").cloned(),
                None => Some(Value::Null),
            };
            jobs.insert(number, eventually("a receipt to lead to a job", found).await);
        }
        Sent(jobs)
    }
}

/// By number: the job that its receipt leads to, or null for a message.
pub struct Sent(BTreeMap<u64, Value>);

impl Sent {
    /// Gives the count of jobs.
    pub async fn audit(mut self, host: &Host) -> u64 {
        let (total, mut cursor) = (self.0.len() as u64, String::new());
        loop {
            let page =
                host.get(&format!("/api/v1/jobs?pipeline=ways&limit=200{cursor}")).await.json;
            for job in list(&page["jobs"]) {
                let request = job["request"].get("data").unwrap_or(&job["request"]);
                let told = self.0.remove(&request["number"].as_u64().unwrap());
                assert!(
                    told.is_some_and(|id| id.is_null() || id == job["id"]),
                    "nobody sent, or was told of, {job}"
                );
                assert!(
                    job["state"] == "succeeded"
                        || job["items"][0]["crashes"].as_u64() >= Some(FATAL_CRASHES),
                    "{job}"
                );
            }
            let Some(next) = page["next_cursor"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert!(self.0.is_empty(), "these were accepted, and have no job: {:?}", self.0);
        total
    }
}

impl Client {
    async fn run(mut self, enough: CancellationToken) -> Ledger {
        let mut ledger = Ledger::new();
        // At least once round, with numbers to spare for a bulk.
        for turn in (0..).take_while(|turn| *turn < 4 || !enough.is_cancelled()) {
            let accepted = loop {
                match self.send(turn, turn * 10).await {
                    Some(accepted) => break accepted,
                    None => sleep(RETRY_AFTER).await,
                }
            };
            ledger.extend((turn * 10..).zip(accepted));
            sleep(Duration::from_millis(self.rng.u64(..LONGEST_PAUSE_MS))).await;
        }
        ledger
    }

    /// None unless all of it is accepted.
    async fn send(&mut self, turn: u64, number: u64) -> Option<Vec<Option<String>>> {
        let (host, request) = (self.rng.choice(&self.hosts)?, json!({"number": number}));
        let id = |receipt: &Value| Some(Some(receipt["id"].as_str()?.to_owned()));
        let answer = async |post| {
            let reply = Reply::try_to(post).await.ok()?;
            assert!(matches!(reply.status, 200 | 202 | 429 | 503), "{}", reply.text());
            Some(reply.json)
        };
        match (turn % 4, &self.database) {
            (0, _) => {
                let job =
                    |n: u64| json!({"request": {"number": n}, "idempotency_key": n.to_string()});
                let jobs = json!({"jobs": Vec::from_iter((number..number + 3).map(job))});
                let post =
                    self.http.post(format!("{host}/api/ways/bulk")).bearer_auth(TOKEN).json(&jobs);
                answer(post).await?["results"].as_array()?.iter().map(id).collect()
            }
            (1, _) => {
                let post = self
                    .http
                    .post(format!("{host}/hooks/ways"))
                    .basic_auth("torture", Some("test"));
                Some(vec![id(&answer(post.json(&request)).await?)?])
            }
            (2, Some(database)) => {
                let (mut client, connection) =
                    tokio_postgres::connect(database, NoTls).await.ok()?;
                tokio::spawn(connection);
                let (transaction, key) = (client.transaction().await.ok()?, number.to_string());
                let submit = "SELECT drainline.submit('ways', $1::jsonb, $2)::text";
                let row = transaction.query_one(submit, &[&request, &key]).await.ok()?;
                if turn.is_multiple_of(3) {
                    return Some(Vec::new());
                }
                transaction.commit().await.ok().map(|()| vec![row.get(0)])
            }
            _ => {
                self.broker.publish(request, &[]).await;
                Some(vec![None])
            }
        }
    }
}
