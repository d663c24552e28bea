//! The hosts of one store, the servers that their plugins call, and the jobs sent to them, by name.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::witness::Witness;
use super::*;
use crate::support::cluster::Cluster;
use crate::support::receiver::{Answer, Receiver};

/// Every fleet has the stages `work`, `other` and `fan`, which feeds `work`. A test's own config
/// adds to them in dotted keys. In it and in requests, `@SERVICE@` is the origin of `service`.
pub struct Fleet {
    // First, so that they are killed before their folders and their database go.
    pub hosts: Vec<Host>,
    pub sites: Vec<Site>,
    /// None on SQLite.
    pub cluster: Option<Cluster>,
    pub witness: Witness,
    /// Stands for a third party.
    pub service: Receiver,
    gates: Site,
    ids: Mutex<BTreeMap<String, String>>,
    config: String,
}

/// A scripted stage, and a pipeline of the same name that starts there and has owners.
pub fn scripted(name: &str) -> String {
    format!(
        r#"
        pipelines.{name}.start = "{name}"
        pipelines.{name}.owner_by = "/user"
        stages.{name}.plugin = "scripted"
        stages.{name}.config.name = "{name}"
        stages.{name}.grants.http = ["@WITNESS@", "@SERVICE@"]
        stages.{name}.grants.read."/gates" = "@GATES@"
        "#
    )
}

impl Fleet {
    /// How many hosts `start` starts.
    pub fn size(store: Store) -> usize {
        if store == Store::Postgres { 3 } else { 1 }
    }

    pub async fn start(store: Store, config: &str) -> Self {
        let mut fleet = Self::new(store, config).await;
        fleet.sites = (0..Self::size(store)).map(|_| fleet.site()).collect();
        fleet.start_again().await;
        fleet
    }

    /// For what more hosts would not change, or would only blur.
    pub async fn of_one(store: Store, config: &str) -> Self {
        let mut fleet = Self::new(store, config).await;
        fleet.add_host().await;
        fleet
    }

    async fn new(store: Store, config: &str) -> Self {
        Self {
            hosts: Vec::new(),
            sites: Vec::new(),
            cluster: (store == Store::Postgres).then(Cluster::new),
            witness: Witness::start().await,
            service: Receiver::start(|_| Answer::new(200, "")).await,
            gates: Site::empty(),
            ids: Mutex::default(),
            config: config.to_owned(),
        }
    }

    fn filled_in(&self, text: &str) -> String {
        text.replace("@WITNESS@", self.witness.url())
            .replace("@SERVICE@", &self.service.url)
            .replace("@GATES@", self.gates.path("").to_str().unwrap())
    }

    fn whole_config(&self) -> String {
        let store = self.cluster.as_ref().map(Cluster::settings).unwrap_or_default();
        let stages = ["work", "other", "fan"].map(scripted).concat();
        self.filled_in(&format!("{store}{stages}stages.fan.next = [\"work\"]\n{}", self.config))
    }

    /// A new folder for a host of this fleet.
    pub fn site(&self) -> Site {
        Site::new(&self.whole_config())
    }

    pub async fn add_host(&mut self) {
        let site = self.site();
        self.hosts.push(site.start().await);
        self.sites.push(site);
    }

    /// Starts a host in each site.
    pub async fn start_again(&mut self) {
        self.hosts = join_all(self.sites.iter().map(Site::start)).await;
    }

    /// Returns how long the slowest host took.
    pub async fn stop(&mut self) -> Duration {
        join_all(self.hosts.iter_mut().map(Host::stop)).await.into_iter().max().unwrap()
    }

    pub async fn kill(&mut self) {
        join_all(self.hosts.iter_mut().map(Host::kill)).await;
    }

    /// Stops the host on SQLite, and starts one on PostgreSQL with what `migrate` has copied.
    pub async fn migrate(&mut self) {
        self.stop().await;
        self.cluster = Some(Cluster::new());
        let (old, new) = (self.sites.remove(0), self.site());
        let from = old.path("drainline.toml");
        new.run(&["migrate", "--from", from.to_str().unwrap(), "--to", "drainline.toml"])
            .await
            .ok();
        self.sites.push(new);
        self.start_again().await;
    }

    /// Replaces the test's own config, and returns once every host has it.
    pub async fn reload(&mut self, config: &str) {
        for place in 0..self.hosts.len() {
            self.reload_one(place, config).await;
        }
    }

    /// The other hosts keep what they have.
    pub async fn reload_one(&mut self, place: usize, config: &str) {
        self.config = config.to_owned();
        let before = self.hosts[place].events("config reloaded").len();
        self.sites[place].configure(&self.whole_config());
        self.hosts[place].logged_times("config reloaded", before + 1).await;
    }

    /// The newest.
    pub fn host(&self) -> &Host {
        self.hosts.last().unwrap()
    }

    pub fn open_gate(&self, name: &str) {
        self.gates.write(name, "");
    }

    /// Jobs are spread over the hosts by their names.
    pub async fn post(&self, job: &Job) -> Reply {
        let host = &self.hosts[job.name.bytes().map(usize::from).sum::<usize>() % self.hosts.len()];
        let mut request = host.request(Method::POST, &job.path()).json(&self.body(job));
        if let Some(key) = &job.key {
            request = request.header("idempotency-key", key);
        }
        Reply::to(request).await
    }

    /// The job's request, as it is sent.
    pub fn body(&self, job: &Job) -> Value {
        serde_json::from_str(&self.filled_in(&job.request().to_string())).unwrap()
    }

    pub async fn submit(&self, job: Job) {
        let reply = self.post(&job).await;
        assert_eq!(reply.status, 202, "{}", reply.text());
        self.ids.lock().insert(job.name, text(&reply.json["id"]).to_owned());
    }

    /// Each is accepted before the next is sent.
    pub async fn submit_in_turn(&self, jobs: impl IntoIterator<Item = Job>) {
        for job in jobs {
            self.submit(job).await;
        }
    }

    pub async fn submit_at_once(&self, jobs: impl IntoIterator<Item = Job>) {
        join_all(jobs.into_iter().map(|job| self.submit(job))).await;
    }

    /// Submits a job, and waits for its call to begin.
    pub async fn begin(&self, job: Job) {
        let name = job.name.clone();
        self.submit(job).await;
        self.witness.began(&name).await;
    }

    /// Submits a job, and waits for it to succeed.
    pub async fn run(&self, job: Job) -> Value {
        let name = job.name.clone();
        self.submit(job).await;
        self.succeeded(&name).await
    }

    /// Submits a job, and waits until it is held for this reason. Returns its `waiting`.
    pub async fn park(&self, job: Job, reason: &str) -> Value {
        let name = job.name.clone();
        self.submit(job).await;
        self.waits(&name, reason).await
    }

    pub fn id(&self, name: &str) -> String {
        self.ids.lock()[name].clone()
    }

    /// The job's last item.
    pub async fn item(&self, name: &str) -> Value {
        list(&self.host().job(&self.id(name)).await["items"]).last().unwrap().clone()
    }

    /// Waits for something to hold of the job's last item.
    pub async fn item_when(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        within(PATIENCE * 2, name, async || {
            let item = self.item(name).await;
            let done = holds(&item);
            assert!(done || began.elapsed() < PATIENCE, "{name} is stuck at {item:#}");
            done.then_some(item)
        })
        .await
    }

    /// Waits until the job's last item is held for this reason. Returns its `waiting`.
    pub async fn waits(&self, name: &str, reason: &str) -> Value {
        self.item_when(name, |item| item["waiting"]["reason"] == reason).await["waiting"].take()
    }

    /// Returns the job's last item.
    pub async fn succeeded(&self, name: &str) -> Value {
        self.item_when(name, |item| !matches!(text(&item["state"]), "queued" | "running")).await;
        self.host().succeeded(&self.id(name)).await;
        self.item(name).await
    }

    /// Waits for every job to end, and asserts that none failed.
    pub async fn all_succeed(&self) {
        let jobs = eventually("every job to end", async || {
            let jobs = self.host().stats().await["jobs"].take();
            (jobs["queued"] == 0 && jobs["running"] == 0).then_some(jobs)
        });
        assert_eq!(jobs.await["failed"], 0);
    }

    /// Waits until `fan` has handed over this many jobs.
    pub async fn fanned_out(&self, count: usize) {
        until("the fan-outs", async || self.host().stage("fan").await["succeeded"] == count).await;
    }

    pub async fn cancel(&self, name: &str) {
        assert_eq!(act(self.host(), &self.id(name), "cancel").await.json["state"], "cancelled");
    }

    pub async fn put_owner(&self, owner: &str, settings: Value) -> Reply {
        let request = self.host().request(Method::PUT, &format!("/api/v1/owners/{owner}"));
        Reply::to(request.json(&settings)).await
    }

    /// Returns the owner.
    pub async fn set_owner(&self, owner: &str, settings: Value) -> Value {
        let reply = self.put_owner(owner, settings).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.json
    }

    /// From the oldest host, where `set_owner` asks the newest.
    pub async fn owner(&self, owner: &str) -> Value {
        self.hosts[0].get(&format!("/api/v1/owners/{owner}")).await.json
    }

    /// Runs a command of `drainline` that is a client of the API.
    pub async fn client(&self, args: &[&str]) -> Ran {
        self.sites[0].run(&[args, &["--url", &self.host().url, "--token", TOKEN]].concat()).await
    }
}
