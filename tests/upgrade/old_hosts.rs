//! What a host of schema 1 that is still running can do once PostgreSQL has been migrated.

use super::*;

/// Its submit, for one job.
const SUBMIT: &str = r#"
    WITH stored AS (
        INSERT INTO jobs (id, created_at, pipeline, request, owner, idempotency_key, unique_value)
        VALUES ($1, now_ms(), 'later', '{"from": "an old host"}', 'old', 'old', NULL)
        ON CONFLICT DO NOTHING
        RETURNING seq, created_at
    ), queued AS (
        INSERT INTO queue (id, stage, born_at, due_at)
        SELECT item_id(seq, 0), 'later', created_at, created_at FROM stored
        RETURNING stage
    )
    INSERT INTO tallies (stage, unfinished)
    SELECT name, count(*) FROM queued, unnest(ARRAY[stage, '']) AS name GROUP BY name
    ON CONFLICT (stage, slot) DO UPDATE SET unfinished = tallies.unfinished + excluded.unfinished"#;

/// How it joins, and renews its lease.
const RENEW: &str = "
    INSERT INTO hosts (id, lease, info, renewed_at, steady_since)
    VALUES ($1, 10000, NULL, now_ms(), now_ms())
    ON CONFLICT (id) DO UPDATE SET info = excluded.info, renewed_at = excluded.renewed_at
    RETURNING closed";

/// The current host, and a connection like an old one's.
async fn migrated() -> (Fixture, Host, tokio_postgres::Client) {
    let fixture = Fixture::load(Store::Postgres).await;
    let old = fixture.deployment.cluster.as_ref().unwrap().connect().await;
    let host = fixture.deployment.start().await;
    (fixture, host, old)
}

#[tokio::test]
async fn a_job_that_it_accepts_is_run() {
    let (fixture, host, old) = migrated().await;
    let id = uuid::Uuid::now_v7();
    old.execute(SUBMIT, &[&id]).await.unwrap();
    let job = host.succeeded(&id.to_string()).await;
    assert_eq!(job["items"][0]["emitted"], json!([{"from": "an old host"}]));
    assert_eq!(wear(&job["items"][0]), [1, 0, 0]);

    let found = host.get("/api/v1/jobs?stage=later&state=succeeded").await;
    assert_eq!(each(&found.json["jobs"], "id"), json!([id]));
    let mut counts = fixture.answers["stats"]["jobs"].clone();
    counts["succeeded"] = 2.into();
    assert_eq!(host.stats().await["jobs"], counts);
}

#[tokio::test]
async fn it_can_change_no_job_and_no_unfinished_item() {
    let (fixture, host, old) = migrated().await;
    for sql in [
        "UPDATE jobs SET state = 'cancelled'",
        "DELETE FROM jobs",
        "UPDATE queue SET run = run + 1",
        "DELETE FROM queue",
    ] {
        let error = old.execute(sql, &[]).await.expect_err(sql);
        // Class 42 would be a mistake in the statement, except for a lack of privilege.
        let code = error.code().unwrap().code();
        assert!(code == "42501" || !code.starts_with("42"), "{sql}: {error:?}");
    }
    fixture.assert_jobs_whole(&host).await;
}

#[tokio::test]
async fn its_row_is_closed_so_it_claims_nothing() {
    let (_fixture, host, old) = migrated().await;
    let id = uuid::Uuid::new_v4();
    for _ in 0..2 {
        assert!(old.query_one(RENEW, &[&id]).await.unwrap().get::<_, bool>("closed"));
    }
    let open = old.query_one("SELECT count(*) FROM hosts WHERE NOT closed", &[]).await.unwrap();
    assert_eq!(open.get::<_, i64>(0), 1);
    assert_eq!(host.run("later", json!({})).await["state"], "succeeded");
}
