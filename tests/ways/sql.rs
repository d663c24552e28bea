//! `drainline.submit`, under a role that has only the manual's grant.

use futures_util::future::join_all;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls};
use uuid::Uuid;

use super::*;
use crate::support::cluster::Cluster;
use crate::support::docs::{adapted, example};
use crate::support::servers::DATABASE_PASSWORD;

const SECTION: &str = "In your own transaction";

/// A new role's name and URL.
fn role(cluster: &Cluster) -> (String, String) {
    let name = format!("app_{}", Uuid::new_v4().simple());
    cluster.sql(&format!("CREATE ROLE {name} LOGIN PASSWORD '{DATABASE_PASSWORD}'"));
    (name.clone(), cluster.database.replacen("drainline:", &format!("{name}:"), 1))
}

fn granted(cluster: &Cluster) -> (String, String) {
    let (name, url) = role(cluster);
    cluster.sql(&adapted(
        &example("ways-in.md", SECTION, "sql"),
        &[("TO app", &format!("TO {name}"))],
    ));
    (name, url)
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn submit(app: &Client, arguments: &str) -> String {
    let row = app.query_one(&format!("SELECT drainline.submit({arguments})"), &[]).await.unwrap();
    row.get::<_, Uuid>(0).to_string()
}

async fn admitted(host: &Host, id: &str) -> Value {
    let found =
        async || Some(host.get(&format!("/api/v1/jobs/{id}")).await).filter(|it| it.status != 404);
    eventually("the row to be admitted", found).await.json
}

#[tokio::test]
async fn the_manuals_example_runs_under_a_grant_that_opens_nothing_else() {
    let cluster = Cluster::new();
    let (host, site) = cluster.host(TWO_STAGES).await;
    let (name, url) = granted(&cluster);
    cluster.sql(&format!(
        "CREATE TABLE public.exports (name text); GRANT INSERT ON public.exports TO {name}"
    ));
    let mut python =
        site.command_of(tool("python3"), &["-c", &example("ways-in.md", SECTION, "python")]);
    let id = Ran::of(python.env("DATABASE_URL", &url)).await.ok().trim().to_owned();
    assert_eq!(admitted(&host, &id).await["request"], json!({"user": "alice"}));
    assert_eq!(
        (&host.succeeded(&id).await["id"], id.parse::<Uuid>().unwrap().get_version_num()),
        (&json!(id), 7)
    );

    let (app, stranger) = (connect(&url).await, connect(&role(&cluster).1).await);
    let denial = async |client: &Client, sql: &str| {
        client.batch_execute(sql).await.unwrap_err().code().cloned()
    };
    let tables = cluster.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'drainline'");
    assert_contains(&tables, "inbox");
    for table in tables.lines() {
        for sql in
            [format!("SELECT FROM drainline.{table}"), format!("DELETE FROM drainline.{table}")]
        {
            assert_eq!(denial(&app, &sql).await, Some(SqlState::INSUFFICIENT_PRIVILEGE), "{sql}");
        }
    }
    assert_eq!(
        denial(&stranger, "SELECT drainline.submit('dump', '{}')").await,
        Some(SqlState::INSUFFICIENT_PRIVILEGE)
    );
    assert_eq!(
        denial(&app, "SELECT drainline.submit('dump', 7)").await,
        Some(SqlState::DATATYPE_MISMATCH)
    );

    for request in [
        "'{\"n\": 1}'",
        "'{\"n\": 1}'::varchar",
        "json_build_object('n', 1)",
        "jsonb_build_object('n', 1)",
    ] {
        let id = submit(
            &app,
            &format!("'dump', {request}, priority => 'High', run_at => now() + '1 hour'"),
        )
        .await;
        let job = admitted(&host, &id).await;
        assert_eq!([&job["request"], &job["priority"]], [&json!({"n": 1}), &json!("high")]);
        assert_eq!(job["items"][0]["waiting"]["reason"], "delay");
    }
    let bound = app.query_one("SELECT drainline.submit($1, $2)", &[&"dump", &"{}"]).await.unwrap();
    assert_eq!(admitted(&host, &bound.get::<_, Uuid>(0).to_string()).await["request"], json!({}));
}

#[tokio::test]
async fn an_open_transaction_holds_up_nothing_and_counts_only_if_it_commits() {
    let cluster = Cluster::new();
    let (mut host, site) = cluster.host(ONE_STAGE).await;
    let url = granted(&cluster).1;
    let [slow, undone, quick] = [connect(&url).await, connect(&url).await, connect(&url).await];
    for app in [&slow, &undone] {
        app.batch_execute("BEGIN").await.unwrap();
    }
    let late = submit(&slow, "'work', '{\"n\": 1}', idempotency_key => 'slow'").await;
    let never = submit(&undone, "'work', '{\"n\": 2}', idempotency_key => 'quick'").await;
    let first = submit(&quick, "'work', '{\"n\": 3}', idempotency_key => 'quick'").await;
    admitted(&host, &first).await;
    host.succeeded(&first).await;
    assert_eq!(host.get(&format!("/api/v1/jobs/{late}")).await.status, 404);
    host.stop().await;

    let meanwhile = submit(&quick, "'work', '{\"n\": 4}'").await;
    let host = cluster.start(&site).await;
    admitted(&host, &meanwhile).await;
    undone.batch_execute("ROLLBACK").await.unwrap();
    slow.batch_execute("COMMIT").await.unwrap();
    assert_eq!(requested(&exactly(&host, 3).await, "n"), json!([3, 4, 1]));
    host.succeeded(&late).await;
    assert_eq!(host.get(&format!("/api/v1/jobs/{never}")).await.status, 404);
}

#[tokio::test]
async fn a_repeats_id_leads_to_the_first_job_in_every_route() {
    let cluster = Cluster::new();
    let edits =
        "[pipelines.edit]\nstart = 'work'\ndebounce = { by = '/doc', quiet = '1h', max = '1h' }";
    let (host, _site) = cluster.host(&one_stage("", edits)).await;
    let app = connect(&granted(&cluster).1).await;
    let post =
        host.request(reqwest::Method::POST, "/api/work?delay=1h").header("idempotency-key", "k");
    let first = Reply::to(post.body("{}")).await.json["id"].clone();
    let repeat = submit(&app, "'work', '{ }', idempotency_key => 'k'").await;
    assert_eq!(admitted(&host, &repeat).await["id"], first);
    for route in ["items", "artifacts"] {
        assert_eq!(host.get(&format!("/api/v1/jobs/{repeat}/{route}")).await.status, 200);
    }
    let mut events = crate::api::events::Events::open(&host.url, &repeat).await;
    assert_eq!(events.job_when(|_| true).await["id"], first);
    assert_eq!(act(&host, &repeat, "signals/go").await.json["job"], first);
    assert_eq!(act(&host, &repeat, "cancel").await.json["id"], first);
    assert_problem(&act(&host, &repeat, "wake").await, 409, text(&first));
    assert_problem(&act(&host, &repeat, "retry").await, 409, text(&first));
    assert_eq!(delete(&host, &repeat).await.status, 204);
    assert_eq!(cluster.sql("SELECT (SELECT count(*) FROM jobs), count(*) FROM aliases"), "0|0");

    let opened = submit(&app, "'edit', '{\"doc\": 1, \"edit\": 1}'").await;
    let merged = admitted(&host, &submit(&app, "'edit', '{\"doc\": 1, \"edit\": 2}'").await).await;
    assert_eq!([&merged["id"], &merged["request"]["edit"]], [&json!(opened), &json!(2)]);
}

#[tokio::test]
async fn a_bad_row_becomes_a_failed_job_that_says_why_and_the_caps_refuse_none() {
    let cluster = Cluster::new();
    let pipeline =
        "unique_by = '/n'\nowner_by = '/user'\nmax_unfinished_per_owner = 1\non_end = 'end'";
    let config = one_stage(pipeline, "[stages.end]\nplugin = 'scripted'");
    let (host, site) = cluster.host(&format!("max_unfinished_jobs = 1\n{config}")).await;
    host.pause("work").await;
    let app = connect(&granted(&cluster).1).await;
    let first = submit(&app, r#"'work', '{"n": 1, "user": "ann"}', 'taken'"#).await;
    for (arguments, why) in [
        ("'wrok', '{}'", "no pipeline \"wrok\""),
        ("NULL, '{}'", "no pipeline \"\""),
        ("repeat('é', 9000), '{}'", "no pipeline"),
        ("'work', NULL", "must be a JSON object"),
        ("'work', 'n = 1'", "not valid JSON"),
        ("'work', json_build_object('n', repeat('x', 5000000))", "larger than 1 MiB"),
        (r#"'work', '{"user": "bob"}', 'free'"#, "needs a value at /n"),
        (r#"'work', '{"n": 2}', 'taken'"#, &format!("made job {first}, from another request")),
        (r#"'work', '{"n": 1}', 'free'"#, &format!("job {first} was unfinished")),
        (r#"'work', '{"n": 2}', repeat('k', 9000)"#, "Idempotency-Key"),
        (r#"'work', '{"n": 2}', priority => 'urgent'"#, "priority: expected"),
        (r#"'work', '{"n": 2}', run_at => 'infinity'"#, "a year ahead at most"),
    ] {
        let id = submit(&app, arguments).await;
        assert_refused(&admitted(&host, &id).await, why);
        assert_problem(&act(&host, &id, "retry").await, 409, "it was refused as it came in");
    }
    let refused = jobs(&host, "stage=(refused)").await;
    assert_eq!((refused.len(), &refused[4]["request"]), (12, &json!({"unreadable": "n = 1"})));
    assert_eq!(refused[6]["owner"], "bob");

    let beyond =
        submit(&app, r#"'work', '{"n": 2, "user": "ann"}', 'free', run_at => '-infinity'"#).await;
    assert_eq!(admitted(&host, &beyond).await["state"], "queued");
    assert_eq!(host.post("/api/work", json!({"n": 3})).await.status, 429);
    assert_eq!(host.stats().await["jobs"]["failed"], 12);
    assert_eq!(host.stage("end").await["succeeded"], 0);
    assert_eq!(delete(&host, text(&refused[0]["id"])).await.status, 204);
    assert_sound(&site).await;
}

#[tokio::test]
async fn three_hosts_admit_a_large_transaction_once_and_in_order() {
    let cluster = Cluster::new();
    let hosts = join_all([(); 3].map(|()| cluster.host(ONE_STAGE))).await;
    let host = &hosts[0].0;
    host.pause("work").await;
    let all = "SELECT drainline.submit('work', json_build_object('n', n)) FROM generate_series(0, 3499) AS n";
    connect(&granted(&cluster).1).await.batch_execute(all).await.unwrap();
    until("the inbox to be empty", async || cluster.sql("SELECT count(*) FROM inbox") == "0").await;
    let order = cluster.sql("SELECT json_agg(request::json -> 'n' ORDER BY seq) FROM jobs");
    assert_eq!(order.parse::<Value>().unwrap(), Value::from_iter(0..3500));
}

#[tokio::test]
async fn rows_that_cannot_be_stored_are_reported_and_wait() {
    let deployment = Deployment::new(Store::Postgres, ONE_STAGE);
    let (host, cluster) = (deployment.start().await, deployment.cluster.as_ref().unwrap());
    deployment.refuse("jobs", "true");
    let id = cluster.sql("SELECT drainline.submit('work', '{}')");
    host.logged("rows of drainline.submit are waiting").await;
    assert_contains(&host.stats().await["problems"], "refused by the test");
    deployment.stop_refusing();
    admitted(&host, &id).await;
    until("no problem", async || host.stats().await["problems"] == json!([])).await;
}
