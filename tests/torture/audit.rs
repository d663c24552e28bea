//! Compares what the hosts hold with the clients' ledger, the plans and what the receiver heard.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::load::{Answer, Entry};
use super::plan::{File, GRAPH, Plan};
use super::receiver::Calls;
use super::rules::Rules;
use super::sha256;
use crate::support::*;

/// The host gives up on an item that was running in this many crashes in a row.
pub const FATAL_CRASHES: u64 = 6;
const SHOWN_FAULTS: usize = 10;

#[derive(Debug, Default)]
pub struct Totals {
    pub jobs: u64,
    /// Those that were delayed, debounced or made by the schedule. No other total counts them.
    pub timed_jobs: u64,
    /// Those with a join and a wait. Only `artifact_bytes` counts them too.
    pub shaped_jobs: u64,
    /// Those that came by bulk, webhook, message or row. No other total counts them.
    pub jobs_by_other_ways: u64,
    pub refused_posts: u64,
    pub unanswered_posts: u64,
    pub items: u64,
    pub planned_failures: u64,
    pub failed_by_crashes: u64,
    pub interruptions: u64,
    pub crashes: u64,
    /// Calls to the receiver that a disruption made an item repeat.
    pub repeats: u64,
    /// Calls that gave way to another owner.
    pub slices: u64,
    /// Jobs that were accepted before an earlier one of their line was done.
    pub waited_in_line: u64,
    pub artifacts: u64,
    pub artifact_bytes: u64,
}

pub struct Audit<'a> {
    seed: u64,
    hosts: &'a [&'a Host],
    /// Whether a host may run on for a moment after its items were taken away.
    leases: bool,
    rules: Rules,
    totals: Totals,
}

/// One job under audit. What is accounted for is taken out of `calls` and `artifacts`.
struct Case<'a> {
    plan: Plan,
    items: &'a [Value],
    calls: Calls,
    artifacts: Vec<&'a Value>,
}

impl<'a> Audit<'a> {
    /// `totals` has those of the other loads.
    pub fn new(seed: u64, hosts: &'a [&'a Host], leases: bool, totals: Totals) -> Self {
        Self { seed, hosts, leases, rules: Rules::default(), totals }
    }

    pub async fn run(mut self, ledger: &[Entry], mut calls: BTreeMap<u64, Calls>) -> Totals {
        let (mut faults, mut ids) = (Vec::new(), vec![Vec::new(); ledger.len()]);
        let mut page = "/api/v1/jobs?pipeline=torture&limit=200".to_owned();
        loop {
            let reply = self.hosts[0].get(&page).await;
            assert_eq!(reply.status, 200, "{}", reply.text());
            for job in list(&reply.json["jobs"]) {
                let number = count(&job["request"]["number"]);
                ids[number as usize].push(text(&job["id"]).to_owned());
                if let Err(fault) =
                    self.job(number, job, calls.remove(&number).unwrap_or_default()).await
                {
                    faults.push(format!("job {number}: {fault:#}"));
                }
            }
            let Some(cursor) = reply.json["next_cursor"].as_str() else { break };
            page = format!("/api/v1/jobs?pipeline=torture&limit=200&cursor={cursor}");
        }

        for (number, (Entry { answer, .. }, ids)) in ledger.iter().zip(&ids).enumerate() {
            match (answer, &ids[..]) {
                (Answer::Accepted(id), [stored]) if id == stored => {}
                (Answer::Refused, []) => self.totals.refused_posts += 1,
                (Answer::Unknown, [] | [_]) => self.totals.unanswered_posts += 1,
                _ => faults.push(format!(
                    "job {number}: its client was told {answer:?}, but the store has {ids:?}"
                )),
            }
        }
        faults.extend(
            calls.keys().map(|number| format!("job {number}: it ran, but is not in the store")),
        );
        faults.extend(self.rules.faults(ledger));
        self.totals.waited_in_line = self.rules.waited_in_line();
        let shown = faults[..faults.len().min(SHOWN_FAULTS)].join("\n");
        assert!(
            faults.is_empty(),
            "{} faults in {} jobs:\n{shown}",
            faults.len(),
            self.totals.jobs
        );

        let stats = &self.hosts[0].stats().await["jobs"];
        assert_eq!(
            count(&stats["succeeded"]) + count(&stats["failed"]),
            self.totals.jobs
                + self.totals.timed_jobs
                + self.totals.shaped_jobs
                + self.totals.jobs_by_other_ways,
            "the stats: {stats}"
        );
        self.totals
    }

    async fn job(&mut self, number: u64, job: &Value, calls: Calls) -> Result<()> {
        self.totals.jobs += 1;
        let (items, artifacts) = (list(&job["items"]), list(&job["artifacts"]));
        if job["finished_at"].is_null() {
            let open =
                items.iter().find(|item| item["state"] == "queued" || item["state"] == "running");
            bail!("it never ended; its first open item: {}", json!(open));
        }
        let plan = Plan::new(self.seed, number);
        ensure!(
            job["owner"] == plan.owner && job["priority"] == plan.priority,
            "it has the owner {} and the priority {}",
            job["owner"],
            job["priority"]
        );
        self.rules.note(number, &plan, job, &calls);
        // Nothing else makes `export` suspend.
        let is_slice = |call: &&Value| call["outcome"] == "suspended";
        self.totals.slices += list(&items[0]["attempts"]).iter().filter(is_slice).count() as u64;
        let mut case = Case { plan, items, calls, artifacts: artifacts.iter().collect() };
        let before = self.totals.items;
        self.item(&mut case, &items[0], &Value::Null, &[])?;
        ensure!(
            self.totals.items - before == items.len() as u64,
            "it has items that no hand-over made"
        );
        ensure!(
            case.calls.is_empty(),
            "the receiver was called with keys of no item: {:?}",
            case.calls
        );
        ensure!(
            case.artifacts.is_empty(),
            "it has artifacts that no success made: {}",
            json!(case.artifacts)
        );
        let state =
            if items.iter().any(|item| item["state"] == "failed") { "failed" } else { "succeeded" };
        ensure!(job["state"] == state, "it is {}, not {state}", job["state"]);

        // From another host than the one that signed the link.
        let host = self.hosts[number as usize % self.hosts.len()];
        for artifact in artifacts {
            let url = text(&artifact["url"]).replace(&self.hosts[0].url, &host.url);
            let reply = Reply::try_to(host.client.get(url))
                .await
                .with_context(|| artifact["id"].to_string())?;
            let right = reply.status == 200 && artifact["sha256"] == sha256(&reply.bytes);
            ensure!(
                right,
                "{} downloads as {} other bytes, status {}",
                artifact["id"],
                reply.bytes.len(),
                reply.status
            );
            self.totals.artifacts += 1;
            self.totals.artifact_bytes += reply.bytes.len() as u64;
        }
        Ok(())
    }

    /// Checks an item and all that descends from it.
    fn item(
        &mut self,
        case: &mut Case<'_>,
        item: &Value,
        input: &Value,
        inherited: &[&File],
    ) -> Result<()> {
        let (id, stage) = (text(&item["id"]), text(&item["stage"]));
        let name = || format!("{stage} item {id}");
        let failure = self.ending(case, item).with_context(name)?;
        let (_, next, on_failure) = GRAPH.into_iter().find(|(name, ..)| *name == stage).unwrap();

        let (receivers, values, output) = match failure {
            Some(reason) => {
                let data =
                    json!({"item": id, "stage": stage, "reason": reason, "error": item["error"]});
                (on_failure.as_slice(), vec![json!({"event": "item.failed", "data": data})], None)
            }
            None => {
                let (values, output) =
                    (case.plan.emitted(stage, input, inherited), case.plan.output(stage));
                case.results(item, &values, output.as_ref()).with_context(name)?;
                (next, values, output)
            }
        };
        let inherited: Vec<_> = inherited.iter().copied().chain(&output).collect();
        for receiver in receivers {
            let is_child = |child: &&Value| child["parent"] == id && child["stage"] == *receiver;
            let children: Vec<_> = case.items.iter().filter(is_child).collect();
            let (made, due) = (children.len(), values.len());
            ensure!(made == due, "{} handed {made} items to {receiver}, not {due}", name());
            for (child, value) in children.into_iter().zip(&values) {
                self.item(case, child, value, &inherited)?;
            }
        }
        Ok(())
    }

    /// Checks an item's state, attempts and calls to the receiver. Returns why it failed, if it did.
    fn ending(&mut self, case: &mut Case<'_>, item: &Value) -> Result<Option<&'static str>> {
        let (stage, crashes) = (text(&item["stage"]), count(&item["crashes"]));
        let heard = case.calls.remove(&(stage.to_owned(), text(&item["id"]).to_owned()));
        let moments: Vec<_> = heard.into_iter().flatten().map(|(moment, _)| moment).collect();
        self.totals.items += 1;
        self.totals.interruptions += count(&item["interruptions"]);
        self.totals.crashes += crashes;
        if item["error"].as_str().is_some_and(|error| error.starts_with("crashed")) {
            ensure!(crashes >= FATAL_CRASHES, "it was given up after only {crashes} crashes");
            self.totals.failed_by_crashes += 1;
            return Ok(Some("crashed"));
        }

        let fate = case.plan.fate(stage);
        let (state, attempts) =
            (if fate.failure().is_some() { "failed" } else { "succeeded" }, fate.attempts());
        ensure!(
            item["state"] == state && item["attempt"] == attempts,
            "it should have {state} at attempt {attempts}, but is {} at attempt {}, with the error {}",
            item["state"],
            item["attempt"],
            item["error"],
        );
        let ends = moments.iter().filter(|moment| *moment == "end").count() as u64;
        ensure!(ends >= attempts, "the receiver heard its key {ends} times in {attempts} attempts");
        let started_over =
            moments.iter().skip_while(|moment| *moment != "saved").any(|moment| moment == "start");
        ensure!(
            !started_over || (self.leases && crashes > 0),
            "it started over after a checkpoint: {moments:?}"
        );
        self.totals.repeats += ends - attempts;
        self.totals.planned_failures += u64::from(fate.failure().is_some());
        Ok(fate.failure())
    }
}

impl Case<'_> {
    /// Checks what a succeeded item emitted and published.
    fn results(&mut self, item: &Value, values: &[Value], output: Option<&File>) -> Result<()> {
        if let Some(File { name, bytes, sha256 }) = output {
            let place = self.artifacts.iter().position(|artifact| artifact["item"] == item["id"]);
            let artifact = self.artifacts.swap_remove(place.context("its artifact is missing")?);
            let (size, due) = (&artifact["size"], bytes.len());
            ensure!(
                artifact["name"] == *name && *size == due,
                "{} has {size} bytes, not {due}",
                artifact["name"]
            );
            ensure!(artifact["sha256"] == *sha256, "{name} has the right size but the wrong bytes");
        }
        let mut emitted = item["emitted"].clone();
        let probed = emitted.pointer_mut("/1/ok").and_then(Value::as_array_mut);
        probed
            .into_iter()
            .flatten()
            .for_each(|artifact| _ = artifact.as_object_mut().unwrap().remove("link"));
        ensure!(list(&emitted) == values, "it emitted {emitted}, not {}", json!(values));
        Ok(())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap()
}
