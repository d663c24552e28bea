//! Schemathesis, which makes requests from `/openapi.json` and holds the answers against it.

use super::*;

#[tokio::test]
async fn schemathesis_finds_nothing() {
    let site = Site::new(TWO_STAGES);
    let mut host = site.start().await;
    // So that every kind of value is there to be described.
    let dump = json!([{"do": "write", "name": "a"}, {"do": "progress", "done": 1}, {"do": "emit"}]);
    host.run("dump", json!({"steps": {"dump": dump}})).await;
    host.run("dump", failing_in("notify")).await;
    let schedule = json!({"pipeline": "dump", "cron": "@daily"});
    let put = host.request(Method::PUT, "/api/v1/schedules/notify").json(&schedule);
    assert_eq!(Reply::to(put).await.status, 200);
    assert_eq!(host.post("/api/v1/schedules/notify/run", json!({})).await.status, 202);
    host.submit("dump?delay=1h", json!({})).await;
    host.stop().await;
    let host = site.start().await;

    site.write("schemathesis.toml", include_str!("schemathesis.toml"));
    site.write("hooks.py", include_str!("schemathesis_hooks.py"));
    let (description, token) =
        (format!("{}/openapi.json", host.url), format!("Authorization: Bearer {TOKEN}"));
    let args = [
        "run",
        &description,
        "--header",
        &token,
        "--checks",
        "all",
        "--seed",
        "1",
        "--max-examples",
        "15",
    ];
    let report = Ran::of(&mut site.command_of(tool("schemathesis"), &args)).await.ok();
    assert_contains(report, "Tested: 46");
    assert!(host.stage("dump").await["succeeded"].as_u64() > Some(3), "it got no job accepted");
}
