//! `drainline backup` and `drainline restore`

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::gates::gated_site;

#[tokio::test]
async fn a_backup_of_a_busy_host_restores_its_jobs_links_and_checkpoints() {
    let site = gated_site(ONE_STAGE);
    let mut host = site.start().await;
    let done = host.run("work", work(json!([write_bytes(9 * MIB), emit_mib(1)]))).await;
    // Each checkpoint replaces the file's last part, so parts come and go under the backup.
    let counting =
        json!([log("from the top"), {"do": "count", "to": 100_000, "every": 1, "pause_ms": 1}]);
    let busy = host.submit("work", work(counting)).await;
    let saved = host.submit("work", work(json!([log("from the top"), write_bytes(5), {"do": "checkpoint"}, log("saved"), gate()]))).await;
    host.logged("saved").await;
    host.job_when(&busy, |job| job["items"][0]["progress"]["done"].as_u64() > Some(5)).await;
    assert_contains(site.run(&["check", "--store"]).await.ok(), "sound");
    assert_contains(site.run(&["backup", "all.zip"]).await.ok(), "jobs: 3, files: 3 (9.0 MiB)");
    assert_eq!(site.path("all.zip").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Ran::of(&mut site.command_of(tool("unzip"), &["-t", "all.zip"])).await.ok();
    let later = host.submit("work", json!({})).await;

    site.run(&["backup", "all.zip"]).await.assert_failed(1, "exists");
    site.run(&["restore", "all.zip"]).await.assert_failed(1, "must be stopped");
    host.kill().await;
    site.run(&["restore", "all.zip"]).await.assert_failed(1, "holds a database");
    std::fs::rename(site.path("data"), site.path("old")).unwrap();
    assert_contains(site.run(&["restore", "all.zip"]).await.ok(), "restored jobs: 3, files: 3");
    assert_contains(site.run(&["check", "--store"]).await.ok(), "sound");

    std::fs::rename(site.path("old/cache"), site.path("data/cache")).unwrap();
    site.write("gates/open", "");
    let host = site.start().await;
    assert!(follow(&host, &done["artifacts"][0]).await.bytes == pattern(9 * MIB));
    assert!(host.job(text(&done["id"])).await["items"] == done["items"]);
    assert_eq!(host.download(&host.succeeded(&saved).await["artifacts"][0]).await, pattern(5));
    assert_eq!(host.get(&format!("/api/v1/jobs/{later}")).await.status, 404);
    assert!(host.events("from the top").is_empty() && host.events("damaged").is_empty());
}

#[tokio::test]
async fn files_outlast_their_job_only_while_a_backup_runs() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let job = host.run("work", work(json!([write_bytes(5)]))).await;
    let as_a_backup = std::fs::File::open(site.path("data")).unwrap();
    as_a_backup.lock().unwrap();
    assert_eq!(delete(&host, text(&job["id"])).await.status, 204);
    assert_eq!(files_under(&site.path("data/artifacts")).len(), 1);
    drop(as_a_backup);
    until("the files to go", async || files_under(&site.path("data/artifacts")).is_empty()).await;
}

#[tokio::test]
async fn what_cannot_be_backed_up_or_restored_is_named() {
    let site = Site::new(ONE_STAGE);
    site.run(&["backup", "all.zip"]).await.assert_failed(1, "cannot open the database");
    let host = site.start().await;
    for _ in 0..2 {
        host.run("work", work(json!([write_bytes(MIB)]))).await;
    }
    site.run(&["backup", "absent/all.zip"]).await.assert_failed(1, "cannot write in");
    std::fs::write(&files_under(&site.path("data/artifacts"))[0], vec![0; MIB]).unwrap();
    site.run(&["backup", "all.zip"]).await.assert_failed(1, "holds only what could be read");

    let (other, mut bytes) = (Site::new(ONE_STAGE), std::fs::read(site.path("all.zip")).unwrap());
    other.write("whole.zip", &bytes);
    other.write("cut.zip", &bytes[..bytes.len() / 2]);
    let in_the_part = bytes.len() - MIB / 2;
    bytes[in_the_part] ^= 1;
    other.write("changed.zip", bytes);
    for (name, cause) in [
        ("absent", "cannot read"),
        ("cut.zip", "cannot read"),
        ("changed.zip", "the restore is incomplete"),
    ] {
        other.run(&["restore", name]).await.assert_failed(1, cause);
    }
    other.run(&["serve"]).await.assert_failed(1, "a restore has begun");
    other.run(&["restore", "whole.zip"]).await.assert_failed(1, "made of a damaged store");
    assert_eq!(other.start().await.stats().await["jobs"]["succeeded"], 2);

    other.configure(&format!("database = \"postgres://127.0.0.1:1/none\"\n{ONE_STAGE}"));
    other.run(&["backup", "new.zip"]).await.assert_failed(2, "pg_dump");
}
