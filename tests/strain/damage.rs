//! Damage is never served as good, and shows with its cause.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::*;

on_both_stores!(
    a_changed_byte_is_never_served_or_passed_on,
    an_item_whose_saved_file_has_changed_starts_over,
    check_lists_counters_and_rows_that_are_wrong,
);

fn change_byte(part: &Path, place: u64) {
    let file = std::fs::File::options().read(true).write(true).open(part).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, place).unwrap();
    file.write_all_at(&[byte[0] ^ 1], place).unwrap();
}

fn only_part(deployment: &Deployment) -> PathBuf {
    let [part] = files_under(&deployment.files()).try_into().unwrap();
    part
}

async fn findings(deployment: &Deployment) -> String {
    let ran = deployment.site.run(&["check", "--store"]).await;
    ran.assert_failed(1, "the store is damaged");
    ran.stdout
}

async fn a_changed_byte_is_never_served_or_passed_on(store: Store) {
    let deployment = Deployment::new(store, TWO_STAGES);
    let host = deployment.start().await;
    host.pause("notify").await;
    let steps = json!({"dump": [write_bytes(3 * MIB), {"do": "emit"}], "notify": [{"do": "artifacts", "offset": 2 * MIB}]});
    let id = host.submit("dump", json!({ "steps": steps })).await;
    let file =
        host.job_when(&id, |job| job["artifacts"][0].is_object()).await["artifacts"][0].take();
    assert_contains(
        deployment.site.run(&["check", "--store"]).await.ok(),
        "jobs: 1, files: 1 (3.0 MiB)",
    );

    let get = |range: &str| host.client.get(text(&file["url"])).header("Range", range);
    change_byte(&only_part(&deployment), 2 * MIB as u64 + 5);
    assert!(Reply::try_to(get("")).await.is_err(), "the download was not broken off");
    assert_eq!(Reply::to(get(&format!("bytes={}-", 2 * MIB + 100))).await.status, 503);
    assert!(Reply::to(get("bytes=7-999999")).await.bytes == pattern(1_000_000)[7..]);
    let part = format!("{id}/0/1-0 is damaged");
    host.logged(&part).await;
    assert_contains(findings(&deployment).await, &part);

    host.resume("notify").await;
    assert_contains(&host.ended(&id).await["items"][1]["error"], "damaged");

    // A part that an earlier release wrote has only its file's hash to go by.
    deployment.execute("UPDATE artifacts SET output = replace(output, 'crcs', 'unknown')");
    assert!(Reply::try_to(get("")).await.is_err());
    assert_contains(findings(&deployment).await, "SHA-256 is wrong");
    change_byte(&only_part(&deployment), 2 * MIB as u64 + 5);
    assert!(host.download(&file).await == pattern(3 * MIB));
}

async fn an_item_whose_saved_file_has_changed_starts_over(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    let steps =
        json!([write_bytes(MIB), {"do": "checkpoint"}, log("saved"), gate(), {"do": "suspend"}]);
    let id = host.submit("work", work(steps)).await;
    host.logged("saved").await;
    change_byte(&only_part(&deployment), 5);
    assert_contains(findings(&deployment).await, "is damaged");
    deployment.open_gate("open");
    let job = host.succeeded(&id).await;
    assert_eq!((host.events("saved").len(), &job["items"][0]["attempt"]), (2, &json!(1)));
    assert!(host.download(&job["artifacts"][0]).await == pattern(MIB));
}

async fn check_lists_counters_and_rows_that_are_wrong(store: Store) {
    let deployment = Deployment::new(store, TWO_STAGES);
    let host = deployment.start().await;
    host.pause("notify").await;
    let id = host
        .submit("dump", json!({"steps": {"dump": [write_bytes(5), {"do": "emit", "bytes": 9000}]}}))
        .await;
    host.job_when(&id, |job| job["items"][1].is_object()).await;
    assert_contains(deployment.site.run(&["check", "--store"]).await.ok(), "the store is sound");

    std::fs::remove_file(only_part(&deployment)).unwrap();
    deployment
        .execute("UPDATE jobs SET items = 7; DELETE FROM stash; UPDATE items SET history = '{'");
    deployment.execute(deployment.either(
        "UPDATE stages SET unfinished = 3 WHERE name = 'notify'; UPDATE deployment SET failed = 2",
        "INSERT INTO tallies (stage, slot, unfinished, failed) VALUES ('notify', -1, 2, 0), ('', -1, 0, 2)",
    ));
    let found = findings(&deployment).await;
    for fault in [
        "the count of failed jobs is 2, but there are 0",
        "the count of unfinished items in stage notify is 3, but there are 1",
        &format!("job {id}: it counts 7 items, 1 of them unfinished, but has 2 and 1"),
        &format!("job {id}: the input of its item 1 is missing"),
        &format!("item {id}-0: its stored history cannot be read"),
        &format!("{id}/0/1-0 is missing"),
    ] {
        assert_contains(&found, fault);
    }
    assert_eq!(found.lines().count(), 7, "{found}");

    host.resume("notify").await;
    let job = host.job_when(&id, |job| job["items"][1]["state"] == "failed").await;
    assert_contains(&job["items"][1]["error"], "missing from the stash");
}

async fn stopped_with_jobs() -> (Deployment, PathBuf) {
    let deployment = Deployment::new(Store::Sqlite, ONE_STAGE);
    let mut host = deployment.start().await;
    submit_many(&host, 200, &json!({"padding": "x".repeat(1000)})).await;
    all_succeed(&host, 200).await;
    host.stop().await;
    let database = deployment.site.path("data/drainline.db");
    (deployment, database)
}

#[tokio::test]
async fn an_emptied_or_missing_database_refuses_the_start() {
    let (Deployment { site, .. }, database) = stopped_with_jobs().await;
    for rest in ["\n", ""] {
        std::fs::write(&database, rest).unwrap();
        site.run(&["serve"])
            .await
            .assert_failed(1, "it is empty, but this data folder has held jobs");
        site.run(&["check", "--store"]).await.assert_failed(1, "it is empty");
    }
    // A folder of the last release has no marker.
    std::fs::rename(site.path("data/has-database"), site.path("marker")).unwrap();
    site.run(&["serve"]).await.assert_failed(1, "it is empty");
    std::fs::rename(site.path("marker"), site.path("data/has-database")).unwrap();
    std::fs::remove_file(&database).unwrap();
    site.run(&["serve"]).await.assert_failed(1, "it is missing");
}

async fn assert_known_to_be_damaged(host: &Host, cause: &str) {
    assert_contains(unready(host).await, "the database is damaged");
    host.logged("the database is damaged").await;
    assert_problem(&host.post("/api/work", json!({})).await, 503, cause);
    assert_contains(host.get("/api/v1/stats").await.text(), cause);
}

#[tokio::test]
async fn damaged_pages_fail_readiness() {
    let (deployment, database) = stopped_with_jobs().await;
    let page = deployment.number("SELECT rootpage FROM sqlite_schema WHERE name = 'items'") as u64;
    let file = std::fs::File::options().write(true).open(database).unwrap();
    file.write_all_at(&[0; 4096], (page - 1) * 4096).unwrap();
    assert_known_to_be_damaged(&deployment.start().await, "restore a backup").await;
    assert_contains(findings(&deployment).await, "the database file");

    file.write_all_at(&[7; 100], 0).unwrap();
    for name in ["data/drainline.db-wal", "data/drainline.db-shm"] {
        let _ = std::fs::remove_file(deployment.site.path(name));
    }
    deployment.site.run(&["serve"]).await.assert_failed(1, "restore a backup");
}

#[tokio::test]
async fn a_database_that_is_removed_under_the_host_fails_readiness() {
    let (deployment, database) = stopped_with_jobs().await;
    let host = deployment.start().await;
    std::fs::remove_file(database).unwrap();
    assert_known_to_be_damaged(&host, "removed or replaced").await;
}

#[tokio::test]
async fn a_commit_that_hangs_fails_readiness_and_holds_up_no_stop() {
    let deployment =
        Deployment::new(Store::Sqlite, &format!("shutdown.grace = \"2s\"\n{ONE_STAGE}"));
    let mut host = deployment.start().await;
    deployment.execute(
        "CREATE TRIGGER hang AFTER INSERT ON jobs BEGIN
            SELECT count(*) FROM (WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n);
         END",
    );
    tokio::select! {
        reply = host.post("/api/work", json!({})) => panic!("{reply:?}"),
        _ = host.logged("a commit hangs") => {}
    }
    assert_contains(unready(&host).await, "a commit hangs");
    assert_contains(&host.stats().await["problems"], "has not answered");
    assert_problem(&host.post("/api/work", json!({})).await, 503, "a commit hangs");
    host.signal(Signal::TERM);
    assert_eq!(host.exit().await.code, Some(1));
}
