//! The examples of docs/time.md and their like in docs/api.md, with the scripted plugin.

use super::super::manual::{bash, serve, waits};
use super::*;
use crate::support::docs::{adapted, example};

const PAGE: &str = "time.md";
const NIGHTLY: &str = "A nightly export";

/// The page's pipeline `dump`, which `drainline init` gives owners.
async fn serve_dump() -> (Site, Host) {
    let start = "start = \"dump\"";
    let owned = format!("{start}\nowner_by = \"/user\"");
    serve(&adapted(&example(PAGE, NIGHTLY, "toml"), &[(start, &owned)]), "dump-markdown", "").await
}

/// The jobs that no tick has made, newest first.
async fn submitted(host: &Host) -> Value {
    let page = host.get("/api/v1/jobs").await.json;
    list(&page["jobs"]).iter().filter(|job| job["schedule"].is_null()).cloned().collect()
}

fn fields(object: &Value) -> Vec<&String> {
    let mut names = Vec::from_iter(object.as_object().unwrap().keys());
    names.sort();
    names
}

#[tokio::test]
async fn reminders_are_woken_and_schedules_are_run_and_kept() {
    let (site, host) = serve_dump().await;
    let shell = async |heading| bash(&site, &host, &example(PAGE, heading, "sh")).await;
    assert_contains(shell("A reminder in three days").await, "woke 1 of 1");
    let jobs = submitted(&host).await;
    assert_eq!(each(&jobs, "owner"), json!(["alice", "bob"]));
    for job in list(&jobs) {
        host.succeeded(text(&job["id"])).await;
        assert!(time(&job["run_at"]) > Timestamp::now() + HOUR, "{job:#}");
    }

    let printed = shell(NIGHTLY).await;
    for part in ["its next ticks", "T02:30:00+0", "it is paused", "submitted by hand"] {
        assert_contains(&printed, part);
    }
    let nightly = host.get("/api/v1/schedules/nightly").await.json;
    assert_eq!(host.succeeded(text(&nightly["recent"][0]["job"])).await["owner"], "alice");

    let printed = shell("A schedule for each user").await;
    assert_contains(&printed, "0 9 * * mon in America/New_York");
    assert_contains(&printed, "weekly-alice deleted");
    let page = host.get("/api/v1/schedules").await.json;
    assert_eq!(each(&page["schedules"], "name"), json!(["nightly", "weekly-bob"]));
}

#[tokio::test]
async fn thirty_edits_make_one_reindex() {
    let config = example(PAGE, "One reindex for thirty edits", "toml");
    let (_site, host) = serve(&config, "index-page", "{ do = \"emit\" }").await;
    let edit = |number: u32| json!({"doc": "Main Page", "edit": number});
    // So that a stall of the machine is no lull.
    host.pause("index").await;
    let id = host.submit("reindex", edit(1)).await;
    for number in 2..=30 {
        assert_eq!(answered(host.post("/api/reindex", edit(number)).await, 200)["id"], id);
    }
    host.resume("index").await;
    act(&host, &id, "wake").await;
    assert_eq!(host.succeeded(&id).await["items"][0]["emitted"], json!([edit(30)]));
}

#[tokio::test]
async fn the_api_answers_as_its_page_shows() {
    const PAGE: &str = "api.md";
    let (site, host) = serve_dump().await;
    let opening = example(PAGE, "The HTTP API", "sh");
    let api = opening.lines().find(|line| line.starts_with("api()")).unwrap();
    let shell = async |script: &str| -> Value {
        serde_json::from_str(&bash(&site, &host, &format!("{api}\n{script}")).await).unwrap()
    };
    let shown = |heading| serde_json::from_str::<Value>(&example(PAGE, heading, "json")).unwrap();

    for line in example(PAGE, "In bulk", "sh").lines() {
        let (command, answer) = line.split_once(" # ").unwrap();
        assert_eq!(shell(command).await, serde_json::from_str::<Value>(answer).unwrap());
    }
    let schedule = shell(&example(PAGE, "Schedules", "sh")).await;
    let varying = json!({"upcoming": schedule["upcoming"], "recent": []});
    assert_eq!(schedule, with(shown("Schedules"), varying));
    host.post("/api/v1/schedules/weekly-bob/run", json!({})).await;
    let recent = host.get("/api/v1/schedules/weekly-bob").await.json["recent"].take();
    assert_eq!(fields(&recent[0]), fields(&shown("Schedules")["recent"][0]));

    let id = host.submit("dump?delay=10m", json!({"user": "alice"})).await;
    assert_eq!(minutes_left(&waits(&host, &id, "delay").await), 10);
    assert_eq!(fields(&host.job(&id).await), fields(&shown("A job")));
}
