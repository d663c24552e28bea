//! Which time counts toward `timeout`, and which clock a retry waits on.

use super::*;

on_both_stores!(timeout_counts_the_time_of_healthy_storage);

/// These make each checkpoint take tens of milliseconds or more, with no failure.
const SLOW_SQLITE: &str = "
    CREATE VIEW test_delay AS
        WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 200000)
        SELECT max(n) FROM counted;
    CREATE TRIGGER test_insert BEFORE INSERT ON checkpoints BEGIN SELECT * FROM test_delay; END;
    CREATE TRIGGER test_update BEFORE UPDATE ON checkpoints BEGIN SELECT * FROM test_delay; END";
const SLOW_POSTGRES: &str = "
    CREATE FUNCTION test_delay() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_sleep(0.05); RETURN new; END $$;
    CREATE TRIGGER test_update BEFORE UPDATE OF checkpoint_state ON queue
        FOR EACH ROW EXECUTE FUNCTION test_delay()";

async fn timeout_counts_the_time_of_healthy_storage(store: Store) {
    let config = format!("{ONE_STAGE}timeout = \"1s\"\nmax_attempts = 1");
    let deployment = Deployment::new(store, &config);
    let host = deployment.start().await;
    deployment.execute(deployment.either(SLOW_SQLITE, SLOW_POSTGRES));
    let job = host.run("work", work(vec![json!({"do": "checkpoint"}); 200].into())).await;
    assert_eq!(job["state"], "failed");
    assert_contains(text(&job["items"][0]["error"]), "timeout");
}

#[tokio::test]
async fn a_backward_step_of_the_databases_clock_delays_no_retry() {
    let deployment = Deployment::new(Store::Postgres, &format!("{ONE_STAGE}backoff = \"500ms\""));
    let host = deployment.start().await;
    let request = work(json!([log("at the gate"), gate(), {"do": "fail", "before_attempt": 2}]));
    let before = host.submit("work", request.clone()).await;
    host.logged("at the gate").await;
    host.pause("work").await;
    deployment.open_gate("open");
    host.job_when(&before, |job| job["items"][0]["attempt"] == 2).await;

    deployment.execute(
        "CREATE OR REPLACE FUNCTION now_ms() RETURNS bigint LANGUAGE sql STABLE AS $$
            SELECT floor(date_part('epoch', statement_timestamp() - interval '1 hour') * 1000)::bigint
        $$",
    );
    host.resume("work").await;
    let after = host.submit("work", request).await;
    until("both retries", async || host.stats().await["jobs"]["succeeded"] == 2).await;
    for id in [before, after] {
        assert_eq!(wear(&host.job(&id).await["items"][0]), [2, 0, 0]);
    }
}
