//! The examples of docs/scheduling.md, with the scripted plugin in place of the ones they name.

use super::*;
use crate::support::docs::{adapted, example};
use crate::support::receiver::{Answer, Receiver};

const PAGE: &str = "scheduling.md";

/// Runs the section's config, whose stage's plugin takes these steps, written as TOML.
pub async fn serve(config: &str, plugin: &str, steps: &str) -> (Site, Host) {
    let scripted = format!("plugin = \"scripted\"\nconfig.steps = [{steps}]");
    let site = Site::new(&adapted(config, &[(&format!("plugin = {plugin:?}"), &scripted)]));
    let host = site.start().await;
    (site, host)
}

/// Runs the section's commands after `prelude`, and returns what they print.
async fn shell(site: &Site, host: &Host, heading: &str, prelude: &str) -> String {
    bash(site, host, &format!("{prelude}\n{}", example(PAGE, heading, "sh"))).await
}

/// Runs commands as a client of this host, and returns what they print.
pub async fn bash(site: &Site, host: &Host, script: &str) -> String {
    let script = format!("drainline() {{ \"$0\" \"$@\"; }}\n{script}");
    let args = ["-euo", "pipefail", "-c", &script, env!("CARGO_BIN_EXE_drainline")];
    let mut shell = site.command_of("bash", &args);
    Ran::of(shell.env("DRAINLINE_URL", &host.url).env("DRAINLINE_TOKEN", TOKEN)).await.ok()
}

pub async fn waits(host: &Host, id: &str, reason: &str) -> Value {
    let mut job = host.job_when(id, |job| job["items"][0]["waiting"]["reason"] == reason).await;
    job["items"][0]["waiting"].take()
}

#[tokio::test]
async fn a_noisy_customer_is_capped_and_jobs_say_why_they_wait() {
    const HEADING: &str = "A noisy customer";
    let config = example(PAGE, HEADING, "toml");
    let (site, host) = serve(&config, "dump-markdown", "{ do = \"sleep\" }").await;
    assert_eq!(host.post("/api/dump", json!({})).await.status, 422);
    let mut ids = Vec::new();
    for user in ["alice", "alice", "alice", "bob"] {
        ids.push(host.submit("dump", json!({"user": user})).await);
    }
    host.job_when(&ids[3], |job| job["state"] == "running").await;

    let why = shell(&site, &host, "Why is my job waiting?", &format!("id={}", ids[2])).await;
    let waiting = example(PAGE, "Why is my job waiting?", "json");
    assert_eq!(why, waiting);

    assert_contains(shell(&site, &host, HEADING, "").await, "alice");
    assert_eq!(host.get("/api/v1/owners/bob").await.json["weight"], 3);
    until("her jobs to go", async || {
        each(&host.get("/api/v1/jobs").await.json["jobs"], "owner") == json!(["bob"])
    })
    .await;

    let printed = shell(&site, &host, "Urgent jobs", "").await;
    let jobs = host.get("/api/v1/jobs?owner=bob").await.json["jobs"].take();
    assert_eq!(each(&jobs, "priority"), json!(["low", "high", "normal"]), "{printed}");
}

#[tokio::test]
async fn a_429_closes_one_installation() {
    let service = Receiver::start(|_| Answer::new(200, "")).await;
    let config = example(PAGE, "A third party's limit", "toml");
    let config = adapted(&config, &[("https://api.github.com", &service.url)]);
    let steps = format!("{{ do = \"requests\", url = {:?}, count = 2 }}", service.url);
    let (_site, host) = serve(&config, "sync-issues", &steps).await;
    let sync =
        async |installation: u32| host.submit("sync", json!({"installation": installation})).await;

    service.queue([Answer::new(429, "").header("retry-after", "3600")]);
    let refused = sync(1).await;
    host.job_when(&refused, |job| outcomes(&job["items"][0])[0] == "suspended").await;
    assert_eq!(waits(&host, &sync(1).await, "limit").await["name"], "github");
    host.succeeded(&sync(2).await).await;
    assert_eq!(service.take().len(), 3);
}

#[tokio::test]
async fn edits_of_one_document_wait_for_each_other() {
    let config = example(PAGE, "Edits that must stay in order", "toml");
    let (_site, host) = serve(&config, "apply-edit", "{ do = \"sleep\" }").await;
    let edit = async |doc| host.submit("edit", json!({"doc": doc})).await;
    let [first, second, other] = [edit("a").await, edit("a").await, edit("b").await];
    host.job_when(&other, |job| job["state"] == "running").await;
    assert_eq!(waits(&host, &second, "order").await["name"], first);
}
