//! PostgreSQL as it is deployed: behind PgBouncer, as one of several servers, and with a standby.

use super::*;
use crate::api::assert_problem;
use crate::support::servers::{DATABASE_PASSWORD, Pooler};

fn site_for(url: &str) -> Site {
    Site::new(&format!("database = {url:?}\n{TWO_STAGES}"))
}

async fn assert_works(host: &Host) {
    assert_eq!(host.run("dump", dump(json!([{"do": "emit"}]))).await["state"], "succeeded");
}

#[tokio::test]
async fn a_pool_of_transactions_is_refused_by_name_and_keeps_its_settings() {
    let cluster = Cluster::new();
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\ndefault_pool_size = 1",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2",
        "pool_mode = statement",
    ] {
        let pooler = Pooler::start(&cluster.postgres, settings);
        let url = pooler.url(&cluster.database);
        site_for(&url).run(&["serve"]).await.assert_failed(1, "pool_mode = session");
        let changed =
            "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
            UNION ALL SELECT statement FROM pg_prepared_statements";
        for _ in 0..3 {
            assert_eq!(cluster.postgres.sql(&url, changed), "", "with {settings}");
        }
    }
}

#[tokio::test]
async fn a_pool_of_sessions_works_and_its_refusals_end_the_start_but_its_outages_do_not() {
    let cluster = Cluster::on(Postgres::start());
    let pooler = Pooler::start(&cluster.postgres, "pool_mode = session\nserver_login_retry = 1");
    let url = pooler.url(&cluster.database);
    for (url, cause) in [
        (url.replace(DATABASE_PASSWORD, "wrong"), "authentication failed"),
        (url.replace("//drainline", "//nobody"), "authentication failed"),
        (format!("{url}_absent"), "_absent"),
    ] {
        site_for(&url).run(&["serve"]).await.assert_failed(1, cause);
    }

    cluster.postgres.stop();
    let site = site_for(&url);
    let mut host = Host::spawn(site.command(&["serve"]));
    host.logged("waiting for the database").await;
    cluster.postgres.start_again();
    host.url = text(&host.logged("listening").await["url"]).into();
    assert_works(&host).await;
    host.stop().await;

    let full = Pooler::start(&cluster.postgres, "pool_mode = session\nmax_client_conn = 1");
    let site = site_for(&full.url(&cluster.database));
    let host = Host::spawn(site.command(&["serve"]));
    host.logged("no more connections allowed").await;
    host.logged("waiting for the database").await;
}

#[tokio::test]
async fn a_server_that_hangs_is_passed_over() {
    let (cluster, silent) = (Cluster::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let hung = silent.local_addr().unwrap();
    let site = site_for(&cluster.database.replace('@', &format!("@{hung},{hung},")));
    let mut host = site.start().await;
    assert_works(&host).await;
    host.stop().await;
}

async fn lose_standby(cluster: &Cluster, names: &str) {
    cluster.sql(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
    cluster.sql("SELECT pg_reload_conf()");
    until("the setting", async || cluster.sql("SHOW synchronous_standby_names") == names).await;
}

const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

#[tokio::test]
async fn a_lost_standby_fails_readiness_and_leaves_no_pile_of_backends() {
    let cluster = Cluster::on(Postgres::start());
    let (host, _site) = cluster.host(TWO_STAGES).await;
    lose_standby(&cluster, "absent").await;
    let mut seen = std::collections::BTreeSet::new();
    until("several commits to be given up", async || {
        assert_eq!(host.post("/api/dump", json!({})).await.status, 503);
        let waiting = cluster.sql(&format!("SELECT pid {WAITING}"));
        assert!(waiting.lines().count() <= 4, "{waiting}");
        seen.extend(waiting.lines().map(String::from));
        seen.len() >= 5
    })
    .await;
    assert_problem(&host.get("/readyz").await, 503, "synchronous standby");
    assert_contains(&host.stats().await["problems"], "synchronous_standby_names");

    lose_standby(&cluster, "").await;
    until("readiness", async || host.get("/readyz").await.status == 200).await;
    assert_works(&host).await;
}

#[tokio::test]
async fn a_commit_whose_wait_for_the_standby_is_cancelled_gives_no_202() {
    let cluster = Cluster::on(Postgres::start());
    let (host, _site) = cluster.host(TWO_STAGES).await;
    lose_standby(&cluster, "absent").await;
    let (admin, cancel) =
        (cluster.connect().await, format!("SELECT pg_cancel_backend(pid) {WAITING}"));
    let cancelling = until("the answer", async || admin.execute(&cancel, &[]).await.is_err());
    tokio::select! {
        reply = host.post("/api/dump", json!({})) => assert_problem(&reply, 503, "closed"),
        () = cancelling => panic!("the test lost its connection"),
    }
    host.logged("cut short").await;
}

#[tokio::test]
async fn an_item_resumes_on_the_host_whose_config_fits_its_checkpoint() {
    let cluster = Cluster::new();
    let (first, _first_site) = cluster.host(ONE_STAGE).await;
    let other = ONE_STAGE.replace("name = \"work\"", "name = \"work\", note = 2");
    let (second, _second_site) = cluster.host(&other).await;
    let differing =
        async || each(&first.get("/api/v1/hosts").await.json["hosts"], "differing_stages");
    until("both to be listed", async || differing().await == json!([[], ["work"]])).await;

    let steps = std::iter::once(log("from the top"))
        .chain(std::iter::repeat_n(json!({"do": "suspend"}), 30));
    let job = first.run("work", work(steps.collect())).await;
    assert_eq!(
        (&job["state"], job["items"][0]["attempts"].as_array().unwrap().len()),
        (&json!("succeeded"), 31)
    );
    assert_eq!(first.events("from the top").len() + second.events("from the top").len(), 1);
}
