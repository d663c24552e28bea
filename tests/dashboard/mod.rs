//! The dashboard in headless Chromium. Each script starts, stops and reconfigures the host itself.

use crate::api::proxy::Proxied;
use crate::support::*;

fn config(port: u16, receiver: u16) -> String {
    format!(
        r#"
        listen = "127.0.0.1:{port}"
        shutdown.mode = "save"
        pipelines.dump = {{ start = "dump", owner_by = "/user" }}
        pipelines.once = {{ start = "work", owner_by = "/user", unique_by = "/user" }}
        [stages.dump]
        plugin = "scripted"
        config.name = "dump"
        next = ["notify"]
        on_failure = "notify"
        [stages.notify]
        plugin = "notify-webhook"
        backoff = "30m"
        grants.http = ["http://127.0.0.1:{receiver}"]
        config = {{ url = "http://127.0.0.1:{receiver}", secret = "whsec_{secret}" }}
        {ONE_STAGE}"#,
        secret = "A".repeat(32),
    )
}

async fn run(script: &str, site: &Site, url: &str, receiver: u16) {
    let mut node = site.command_of(tool("node"), &["--test-reporter=tap"]);
    node.arg(source("tests/dashboard").join(script))
        .env("NODE_PATH", source("target/tools/node/node_modules"))
        .env("CHROMIUM", tool("chromium"))
        .env("DRAINLINE", env!("CARGO_BIN_EXE_drainline"))
        .env("DASHBOARD", format!("{url}/"))
        .env("TOKEN", TOKEN)
        .env("RECEIVER_PORT", receiver.to_string());
    assert_contains(Ran::of(&mut node).await.ok(), "# fail 0");
}

async fn run_directly(script: &str) {
    let (port, receiver) = (free_port(), free_port());
    let site = Site::new(&config(port, receiver)).with_plugins(&["notify-webhook"]);
    run(script, &site, &format!("http://127.0.0.1:{port}"), receiver).await;
}

#[tokio::test]
async fn its_pages_work_behind_nginx_at_a_sub_path() {
    let receiver = free_port();
    let mut proxied = Proxied::start(&config(free_port(), receiver), &["notify-webhook"]).await;
    proxied.host.stop().await;
    run("pages.mjs", &proxied.site, &proxied.url, receiver).await;
}

#[tokio::test]
async fn it_tells_the_truth_in_incidents() {
    run_directly("incidents.mjs").await;
}

#[tokio::test]
async fn its_buttons_do_what_they_say() {
    run_directly("actions.mjs").await;
}

#[tokio::test]
async fn it_says_why_jobs_wait_and_finds_what_is_asked_for() {
    run_directly("finding.mjs").await;
}

#[tokio::test]
async fn its_types_are_those_of_the_api() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let generator = source("target/tools/client/node_modules/.bin/openapi-typescript");
    let description = format!("{}/openapi.json", host.url);
    Ran::of(&mut site.command_of(generator, &[&description, "--output", "schema.d.ts"])).await.ok();
    let [fresh, kept] = [site.path("schema.d.ts"), source("dashboard/src/api/schema.d.ts")]
        .map(|file| std::fs::read_to_string(file).unwrap());
    assert!(
        fresh == kept,
        "the API has changed: start a host, and run scripts/build-dashboard with its URL"
    );
}
