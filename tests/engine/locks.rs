//! A row that another session of PostgreSQL has locked.

use std::time::{Duration, Instant};

use super::*;

/// A write that waited for the lock would take the host's `lock_timeout`, which is 4 s.
const UNHINDERED: Duration = Duration::from_secs(3);
/// A loaded machine may slow some tries, but a wait for the lock slows them all.
const TRIES: usize = 6;

#[tokio::test]
async fn a_locked_job_holds_up_no_other_jobs_finish() {
    let deployment = Deployment::new(Store::Postgres, ONE_STAGE);
    let host = deployment.start().await;
    let session = deployment.cluster.as_ref().unwrap().connect().await;
    for round in 1..=TRIES {
        let steps = json!([log("at the gate"), gate_named(&round.to_string()), log("returning")]);
        let locked = host.submit("work", work(steps)).await;
        host.logged_times("at the gate", round).await;
        session.batch_execute("BEGIN; SELECT FROM jobs FOR UPDATE").await.unwrap();
        deployment.open_gate(&round.to_string());
        host.logged_times("returning", round).await;

        let began = Instant::now();
        let other = host.run("work", work(json!([{"do": "sleep", "ms": 200}]))).await;
        let took = began.elapsed();
        assert_eq!(other["state"], "succeeded");
        assert!(host.job(&locked).await["finished_at"].is_null());

        session.batch_execute("ROLLBACK").await.unwrap();
        assert_eq!(wear(&host.succeeded(&locked).await["items"][0]), [1, 0, 0]);
        assert_eq!(host.events("at the gate").len(), round);
        if took < UNHINDERED {
            return;
        }
    }
    panic!("in each of {TRIES} tries the other job waited for the lock");
}

#[tokio::test]
async fn many_results_of_a_locked_job_leave_its_stage_free() {
    let deployment = Deployment::new(Store::Postgres, &format!("{}concurrency = 2", fan_config()));
    let host = deployment.start().await;
    host.pause("work").await;
    let locked = host.submit("fan", fan_out(30, json!([log("returning")]))).await;
    host.job_when(&locked, |job| list(&job["items"]).len() == 31).await;
    let session = deployment.cluster.as_ref().unwrap().connect().await;
    session.batch_execute("BEGIN; SELECT FROM jobs FOR UPDATE").await.unwrap();
    host.resume("work").await;
    host.logged_times("returning", 30).await;
    assert_eq!(host.run("work", json!({})).await["state"], "succeeded");

    session.batch_execute("ROLLBACK").await.unwrap();
    host.succeeded(&locked).await;
    assert_eq!(host.events("returning").len(), 30);
}
