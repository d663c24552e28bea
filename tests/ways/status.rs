//! A job's `status_url`.

use super::*;
use crate::api::events::Events;
use crate::support::gates::{gate, gate_named, gated_site};

on_both_stores!(
    the_link_tells_progress_and_downloads_and_nothing_else,
    a_link_opens_one_status_while_its_job_is_kept
);

const PRIVATE: &str = "private-words";

async fn open(url: &str, accept: &str) -> Reply {
    let reply = Reply::to(client().get(url).header("accept", accept)).await;
    let header = |name: &str| reply.headers[name].to_str().unwrap();
    let expected = ["no-store", "no-referrer", "*"];
    assert_eq!(
        ["cache-control", "referrer-policy", "access-control-allow-origin"].map(header),
        expected
    );
    assert!(!reply.text().contains(PRIVATE), "{}", reply.text());
    reply
}

async fn link(host: &Host, path: &str, request: Value) -> (String, String) {
    let receipt = host.post(path, request).await.json;
    (text(&receipt["id"]).into(), text(&receipt["status_url"]).into())
}

async fn the_link_tells_progress_and_downloads_and_nothing_else(store: Store) {
    let config = TWO_STAGES
        .replace("start = \"dump\"", "start = 'dump'\nstatus_page = true\nowner_by = '/user'");
    let deployment = Deployment::new(store, &config);
    let host = deployment.start().await;
    let dump = json!([
        {"do": "log", "text": PRIVATE},
        {"do": "progress", "done": 1, "total": 4},
        gate(),
        {"do": "write", "name": "a.zip", "text": "zipped"},
        {"do": "emit", "value": {"note": PRIVATE}},
    ]);
    let notify = json!([{"do": "fail", "message": PRIVATE, "permanent": true}]);
    let (id, url) = link(
        &host,
        "/api/dump",
        json!({"user": PRIVATE, "steps": {"dump": dump, "notify": notify}}),
    )
    .await;
    assert_eq!(host.job(&id).await["status_url"], url);

    let mut stream = client().get(&url).header("accept", "text/event-stream").send().await.unwrap();
    let mut events = String::new();
    while !events.contains(r#""progress":{"done":1,"total":4}"#) {
        events += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    let running = json!({"state": "running", "progress": {"done": 1, "total": 4}, "starts_at": null,
        "finished_at": null, "downloads": [], "truncated": false});
    assert_eq!(open(&url, "*/*").await.json, running);
    assert_contains(open(&url, "text/html").await.text(), "25% done");

    deployment.open_gate("open");
    events += &stream.text().await.unwrap();
    let ended = open(&url, "application/json").await.json;
    assert!(
        events.ends_with(&format!("event: status\ndata: {ended}\n\n")) && !events.contains(PRIVATE),
        "{events}"
    );
    assert_eq!(
        (&ended["state"], each(&ended["downloads"], "name")),
        (&json!("failed"), json!(["a.zip"]))
    );
    assert_eq!(host.download(&ended["downloads"][0]).await, b"zipped");
    let page = open(&url, "text/html").await.text();
    assert!(
        page.contains("Something went wrong") && page.contains("a.zip") && !page.contains("notify")
    );
    assert!(!host.log().contains(url.rsplit('/').next().unwrap()));
}

async fn a_link_opens_one_status_while_its_job_is_kept(store: Store) {
    let deployment = Deployment::new(
        store,
        &one_stage("status_page = true", "[pipelines.plain]\nstart = 'work'"),
    );
    let host = deployment.start().await;
    let plain = host.post("/api/plain", json!({})).await.json;
    assert!(
        plain.get("status_url").is_none()
            && host.job(text(&plain["id"])).await.get("status_url").is_none()
    );
    let (id, url) = link(&host, "/api/work?delay=1h", json!({})).await;
    assert_contains(open(&url, "text/html").await.text(), "This will start on");
    let other = bulk(&host, "work", json!([{"request": {}}])).await[0].clone();
    assert_problem(&open(&url.replace(&id, text(&other["id"])), "*/*").await, 403, "not valid");
    assert_problem(&open(url.rsplit_once('/').unwrap().0, "*/*").await, 404, "not valid");
    let signature = url.rsplit('/').next().unwrap();
    let as_callback =
        host.client.post(format!("{}/signals/callbacks/{id}-0/1/{signature}", host.url));
    assert_eq!(Reply::to(as_callback).await.status, 403);

    let watching = client().get(&url).header("accept", "text/event-stream").send().await.unwrap();
    let mut whole = Events::open(&host.url, &id).await;
    assert_eq!(whole.job_when(|_| true).await["status_url"], url);
    assert_eq!(delete(&host, &id).await.status, 204);
    assert!(watching.text().await.unwrap().ends_with("event: deleted\ndata: {}\n\n"));
    assert_problem(&open(&url, "*/*").await, 410, "expired or was deleted");
    assert_contains(open(&url, "text/html").await.text(), "<h1>There is nothing to show");

    let url = text(&other["status_url"]);
    assert_eq!(open(url, "*/*").await.status, 200);
    let config = std::fs::read_to_string(deployment.site.path("drainline.toml")).unwrap();
    deployment.site.write("drainline.toml", config.replace("status_page = true", ""));
    until("the page to be turned off", async || open(url, "*/*").await.status == 410).await;
}

/// The browser's side is in `status.mjs`, which leaves files to say how far it is.
#[tokio::test]
async fn the_page_follows_a_job_through_a_crash_in_a_browser() {
    let site = gated_site(&format!(
        "listen = '127.0.0.1:{}'\n{}",
        free_port(),
        one_stage("status_page = true", "")
    ));
    let mut host = site.start().await;
    let steps = json!([
        {"do": "progress", "done": 1, "total": 4},
        gate_named("half"),
        {"do": "progress", "done": 2, "total": 4},
        gate_named("end"),
        {"do": "write", "name": format!("<img src=x> {{bar}} \"&amp; {}.txt", "long".repeat(30)), "text": "the export"},
    ]);
    let (_, url) = link(&host, "/api/work", work(steps)).await;
    let mut node = site.command_of(tool("node"), &["--test-reporter=tap"]);
    node.arg(source("tests/ways/status.mjs"))
        .env("NODE_PATH", source("target/tools/node/node_modules"))
        .env("CHROMIUM", tool("chromium"))
        .env("STATUS_URL", url);
    let crash = async {
        within(PATIENCE * 3, "the browser", async || site.path("crash").exists().then_some(()))
            .await;
        host.kill().await;
        until("the browser", async || site.path("restart").exists()).await;
        let _host = site.start().await;
        std::future::pending().await
    };
    let ran = tokio::select! { ran = Ran::of(&mut node) => ran, never = crash => never };
    assert_contains(ran.ok(), "# fail 0");
}
