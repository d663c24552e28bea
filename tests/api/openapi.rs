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
    host.stop().await;
    let host = site.start().await;

    site.write("schemathesis.toml", include_str!("schemathesis.toml"));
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
    assert_contains(report, "Tested: 32");
    assert!(host.stage("dump").await["succeeded"].as_u64() > Some(2), "it got no job accepted");
}
