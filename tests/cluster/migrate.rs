//! `drainline migrate`

use super::*;

const SETTINGS: &str = "public_url = \"https://exports.example.org\"\nshutdown.mode = \"save\"\n";

async fn migrate(cluster: &Cluster, from: &Site, to: &Site) -> Ran {
    let from = from.path("drainline.toml");
    Ran::of(
        &mut cluster
            .command(to, &["migrate", "--from", from.to_str().unwrap(), "--to", "drainline.toml"]),
    )
    .await
}

#[tokio::test]
async fn jobs_checkpoints_artifacts_and_links_move_to_postgres_and_s3() {
    let (cluster, config) = (Cluster::new().with_s3(), format!("{SETTINGS}{TWO_STAGES}"));
    let old = gated_site(&config);
    let mut host = old.start().await;
    let request = dump(
        json!([{"do": "write", "name": "large", "bytes": 9 << 20}, write("\u{0} 🦀"), {"do": "emit", "bytes": 300_000}]),
    );
    let done = host
        .succeeded(submit_with_key(&host, "k", &request).await.json["id"].as_str().unwrap())
        .await;
    let large = follow(&host, &done["artifacts"][0]).await.bytes;
    let failed = host.run("dump", dump(json!([{"do": "fail", "permanent": true}]))).await;
    host.pause("notify").await;
    let steps = json!([write("first,"), {"do": "emit"}, log("begun"), {"do": "wait_for_stop"}, write("second")]);
    let saved = host.submit("dump", dump(steps)).await;
    host.logged("begun").await;
    let digest = host.job(&saved).await["items"][0]["plugin_digest"].take();
    host.stop().await;

    let new = cluster.site(&config);
    new.swap_plugin();
    assert_contains(
        migrate(&cluster, &old, &new).await.ok(),
        "jobs: 3, checkpoints: 1, artifacts: 2",
    );
    assert_eq!(
        old.start().await.job(done["id"].as_str().unwrap()).await,
        done,
        "the source still works"
    );
    drop(old);

    let host = cluster.start(&new).await;
    for job in [&done, &failed] {
        assert_eq!(host.job(job["id"].as_str().unwrap()).await, *job);
    }
    assert!(large.len() == 9 << 20 && follow(&host, &done["artifacts"][0]).await.bytes == large);
    let repeated = submit_with_key(&host, "k", &request).await;
    assert_eq!((repeated.status, &repeated.json["id"]), (200, &done["id"]));
    assert_eq!(host.get("/api/v1/shutdowns").await.json["shutdowns"][0]["signal"], "SIGTERM");
    let events = host.get("/api/v1/events").await.json;
    assert_eq!(each(&events["events"], "kind"), json!(["start", "stop", "start"]));
    assert_eq!(host.get("/api/v1/jobs?failing=true").await.json["jobs"], json!([failed]));

    let job = host.job_when(&saved, |job| job["items"][1]["blocked"].is_string()).await;
    assert_eq!(wear(&job["items"][0]), [1, 1, 0]);
    assert_eq!(job["items"][0]["plugin_digest"], digest);
    assert_eq!(follow(&host, &job["artifacts"][0]).await.text(), "first,second");
    assert!(host.events("begun").is_empty());
    host.resume("notify").await;
    host.succeeded(&saved).await;
    let newest = host.run("dump", dump(json!([]))).await;
    assert_eq!(host.get("/api/v1/jobs").await.json["jobs"][0]["id"], newest["id"]);
    assert_eq!(
        host.stats().await["jobs"],
        json!({"queued": 0, "running": 0, "succeeded": 3, "failed": 1, "cancelled": 0})
    );
}

#[tokio::test]
async fn it_overwrites_nothing_and_a_broken_copy_can_be_run_again() {
    let (cluster, config) = (Cluster::new(), format!("{SETTINGS}{TWO_STAGES}"));
    let (old, new) = (gated_site(&config), cluster.site(&config));
    migrate(&cluster, &old, &new).await.assert_failed(1, "there is no database at");
    migrate(&cluster, &new, &new).await.assert_failed(2, "only SQLite");

    let mut host = old.start().await;
    // Enough that some rows reach the database before the copy breaks.
    for _ in 0..3 {
        host.run("dump", json!({"steps": {}, "padding": "x".repeat(600_000)})).await;
    }
    let job = host.run("dump", dump(json!([write("file")]))).await;
    migrate(&cluster, &old, &new).await.assert_failed(1, "must be stopped");
    host.kill().await;
    migrate(&cluster, &old, &old).await.assert_failed(2, "no PostgreSQL");
    let mut early = cluster.start(&new).await;
    migrate(&cluster, &old, &new).await.assert_failed(1, "a host is using it");
    early.stop().await;

    let part = files_under(&old.path("data/artifacts")).remove(0);
    std::fs::write(&part, "fi").unwrap();
    migrate(&cluster, &old, &new)
        .await
        .assert_failed(1, &format!("delete job {}", job["id"].as_str().unwrap()));
    assert_ne!(cluster.sql("SELECT count(*) FROM jobs"), "0");
    new.run(&["serve"]).await.assert_failed(1, "has not finished");

    std::fs::write(&part, "file").unwrap();
    assert_contains(migrate(&cluster, &old, &new).await.ok(), "jobs: 4,");
    migrate(&cluster, &old, &new).await.assert_failed(1, "already holds jobs");
    let host = cluster.start(&new).await;
    assert_eq!(follow(&host, &job["artifacts"][0]).await.text(), "file");
    assert_eq!(host.stats().await["jobs"]["succeeded"], 4);
}
