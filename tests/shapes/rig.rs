//! A host whose stages are scripted, and short ways to script and to read its jobs.

use reqwest::Method;

pub use crate::api::{act, assert_problem, delete};
use crate::support::cluster::Cluster;
use crate::support::deployment::Deployment;
pub use crate::support::deployment::Store;
pub(crate) use crate::support::deployment::on_both_stores;
pub use crate::support::gates::{gate, gate_named, log};
use crate::support::receiver::{Answer, Receiver};
pub use crate::support::*;

/// In its config, every `[stages.NAME]` without `wait` runs the scripted plugin.
pub struct Rig {
    // First, so that it is killed before its folder and its database go.
    pub host: Host,
    pub deployment: Deployment,
    surroundings: Surroundings,
}

struct Surroundings {
    config: String,
    gates: Site,
    service: Receiver,
}

impl Surroundings {
    fn whole_config(&self, cluster: Option<&Cluster>) -> String {
        let (gates, service) = (self.gates.path(""), &self.service.url);
        let mut tables = self.config.split("[stages.");
        let top = cluster.map(Cluster::settings).unwrap_or_default() + tables.next().unwrap();
        tables.fold(top, |config, table| {
            let (name, keys) = table.split_once(']').unwrap();
            let plugin = format!(
                r#"
                plugin = "scripted"
                config.name = "{name}"
                grants = {{ read."/gates" = {gates:?}, http = ["{service}"] }}"#
            );
            let plugin = if keys.contains("wait =") { "" } else { &plugin };
            format!("{config}[stages.{name}]{plugin}{keys}")
        })
    }

    fn deploy(&self, store: Store) -> Deployment {
        let cluster = (store == Store::Postgres).then(Cluster::new);
        Deployment { site: Site::new(&self.whole_config(cluster.as_ref())), cluster }
    }
}

impl std::ops::Deref for Rig {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Rig {
    pub async fn start(store: Store, config: &str) -> Self {
        let service = Receiver::start(|_| Answer::new(200, "")).await;
        let surroundings = Surroundings { config: config.into(), gates: Site::empty(), service };
        let deployment = surroundings.deploy(store);
        Self { host: deployment.start().await, deployment, surroundings }
    }

    pub async fn start_again(&mut self) {
        self.host = self.deployment.start().await;
    }

    /// The folder of a further host on the same database.
    pub fn other_site(&self) -> Site {
        Site::new(&self.surroundings.whole_config(self.deployment.cluster.as_ref()))
    }

    /// Starts a host on PostgreSQL, with what `migrate` has copied from the stopped one.
    pub async fn migrate(&mut self) {
        let new = self.surroundings.deploy(Store::Postgres);
        let from = self.deployment.site.path("drainline.toml");
        let args = ["migrate", "--from", from.to_str().unwrap(), "--to", "drainline.toml"];
        new.site.run(&args).await.ok();
        self.deployment = new;
        self.start_again().await;
    }

    pub async fn reload(&mut self, config: &str) {
        self.surroundings.config = config.into();
        let before = self.events("config reloaded").len();
        let config = self.surroundings.whole_config(self.deployment.cluster.as_ref());
        self.deployment.site.configure(&config);
        self.logged_times("config reloaded", before + 1).await;
    }

    pub fn open_gate(&self, name: &str) {
        self.surroundings.gates.write(name, "");
    }

    /// A step that fails for good the first time, and that a retry therefore mends.
    pub fn failing_once(&self) -> Value {
        self.surroundings.service.queue([Answer::new(400, "")]);
        json!({"do": "http", "url": self.surroundings.service.url, "must_succeed": true})
    }

    /// Submits a job with a script for each stage that `steps` names.
    pub async fn begin(&self, pipeline: &str, steps: Value) -> String {
        self.submit(pipeline, json!({"steps": steps})).await
    }

    /// Waits until exactly so many of the stage's items are in this state.
    pub async fn counts(&self, id: &str, stage: &str, state: &str, count: u64) -> Value {
        self.job_when(id, |job| job["item_counts"][stage][state] == count).await
    }

    /// Waits until exactly so many items wait for this reason.
    pub async fn waits(&self, id: &str, reason: &str, count: usize) -> Value {
        let waits = |item: &&Value| item["waiting"]["reason"] == reason;
        self.job_when(id, |job| list(&job["items"]).iter().filter(waits).count() == count).await
    }

    pub async fn summary(&self, id: &str) -> Value {
        let reply = self.get(&format!("/api/v1/jobs/{id}?view=summary")).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.json
    }

    /// `name` may end in a query.
    pub async fn try_send(&self, id: &str, name: &str, body: impl ToString) -> Reply {
        let request = self.request(Method::POST, &format!("/api/v1/jobs/{id}/signals/{name}"));
        Reply::to(request.body(body.to_string())).await
    }

    /// Sends a signal that is new to the job.
    pub async fn send(&self, id: &str, name: &str, body: impl ToString) {
        let reply = self.try_send(id, name, body).await;
        assert_eq!(reply.status, 202, "{}", reply.text());
    }

    /// Runs a command of `drainline` that is a client of the API.
    pub async fn command(&self, args: &[&str]) -> Ran {
        self.deployment.site.run(&[args, &["--url", &self.url, "--token", TOKEN]].concat()).await
    }

    pub async fn assert_sound(&self) {
        assert_contains(self.deployment.site.run(&["check", "--store"]).await.ok(), "sound");
    }
}

/// Emits `{"n": 0}` and so on.
pub fn fan(count: u64) -> Value {
    json!({"do": "fan", "count": count})
}

/// Emits `{"n": 0, "is": text}`, where `{input.FIELD}` in the text is replaced.
pub fn say(text: &str) -> Value {
    json!({"do": "fan", "count": 1, "value": {"is": text}})
}

pub fn emit(value: Value) -> Value {
    json!({"do": "emit", "value": value})
}

/// An output that holds its own name.
pub fn write(name: &str) -> Value {
    json!({"do": "write", "name": name, "text": name})
}

pub fn fail() -> Value {
    json!({"do": "fail", "permanent": true})
}

pub fn read_arrivals() -> Value {
    json!({"do": "arrivals", "contents": true})
}

pub fn items_in<'a>(job: &'a Value, stage: &str) -> Vec<&'a Value> {
    list(&job["items"]).iter().filter(|item| item["stage"] == stage).collect()
}

#[track_caller]
pub fn only<'a>(job: &'a Value, stage: &str) -> &'a Value {
    let items = items_in(job, stage);
    assert_eq!(items.len(), 1, "items in {stage}: {job:#}");
    items[0]
}

/// Of a join's item whose first step was `read_arrivals`.
pub fn arrivals(item: &Value) -> &Value {
    &item["emitted"][0]["ok"]["arrivals"]
}

/// One field of each value that arrived.
#[track_caller]
pub fn arrived(item: &Value, field: &str) -> Value {
    list(arrivals(item)).iter().map(|arrival| arrival["value"][field].clone()).collect()
}

/// The input of a join's item.
pub fn joined(count: u64, failed: u64) -> Value {
    json!({"event": "items.joined", "data": {"count": count, "failed": failed}})
}
