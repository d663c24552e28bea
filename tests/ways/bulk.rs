//! `POST /api/{pipeline}/bulk`.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use reqwest::Method;

use super::*;
use crate::scheduling::manual::bash;
use crate::support::cluster::Cluster;
use crate::support::docs::{adapted, example};

on_both_stores!(
    each_job_gets_what_a_post_would_and_sees_those_before_it,
    a_thousand_jobs_of_one_value_run_as_listed,
    a_bulk_is_stored_whole_or_not_at_all,
    the_jobs_of_a_bulk_merge_into_one_another,
);

async fn each_job_gets_what_a_post_would_and_sees_those_before_it(store: Store) {
    let pipeline = "unique_by = '/n'\nowner_by = '/user'\nmax_unfinished_per_owner = 1";
    let deployment =
        Deployment::new(store, &format!("max_unfinished_jobs = 4\n{}", one_stage(pipeline, "")));
    let host = deployment.start().await;
    host.pause("work").await;
    let job = |n: u32, user: &str| json!({"n": n, "user": user});
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    let cases = [
        (json!({"request": job(1, "ann"), "idempotency_key": "k", "priority": "HIGH"}), 202, ""),
        (json!({"request": job(1, "ann"), "idempotency_key": "k"}), 200, ""),
        (json!({"request": job(2, "bob"), "idempotency_key": "k"}), 422, "from another body"),
        (json!({"request": job(1, "bob")}), 409, "same value at /n"),
        (json!({"request": job(3, "ann")}), 429, "max_unfinished_per_owner"),
        (json!({"request": {}}), 422, "needs a value at /n"),
        (json!({"request": [1]}), 400, "must be a JSON object"),
        (json!({"request": {"n": 9, "deep": deep}}), 400, "deeper than 64"),
        (json!({"request": {"n": 9, "pad": "x".repeat(1 << 20)}}), 413, "larger than 1 MiB"),
        (json!({"request": job(9, "x"), "priority": "urgent"}), 400, "priority: expected high"),
        (
            json!({"request": job(9, "x"), "idempotencyKey": "k"}),
            400,
            "unknown field `idempotencyKey`",
        ),
        (
            json!({"request": job(9, "x"), "delay": "1h", "run_at": "2030-01-01T00:00:00Z"}),
            400,
            "not both",
        ),
        (json!([job(9, "x"), null, null, null, null]), 400, "expected an object"),
        (json!({"request": job(9, "x"), "delay": 10}), 400, "delay: invalid type"),
        (json!(7), 400, "expected an object with `request`"),
        (json!({"request": job(4, "bob"), "delay": "1h", "run_at": null}), 202, ""),
        (json!({"request": job(5, "cy")}), 202, ""),
        (json!({"request": job(6, "di")}), 202, ""),
        (json!({"request": job(7, "ed")}), 429, "max_unfinished_jobs (4)"),
    ];
    let results = bulk(&host, "work", cases.iter().map(|(job, ..)| job.clone()).collect()).await;
    assert_eq!(
        each(&results, "status"),
        Value::from_iter(cases.iter().map(|(_, status, _)| *status))
    );
    for (result, (.., detail)) in list(&results).iter().zip(&cases) {
        assert_contains(result["detail"].as_str().unwrap_or_default(), detail);
    }
    assert_eq!([&results[1]["id"], &results[2]["job"], &results[3]["job"]], [&results[0]["id"]; 3]);

    let stored = exactly(&host, 4).await;
    assert_eq!(requested(&stored, "n"), json!([1, 4, 5, 6]));
    assert_eq!((&stored[0]["priority"], &stored[0]["owner"]), (&json!("high"), &json!("ann")));
    assert!(stored[1]["run_at"].is_string());
    let repeat = host.request(Method::POST, "/api/work").header("idempotency-key", "k");
    assert_eq!(Reply::to(repeat.json(&job(1, "ann"))).await.json["id"], results[0]["id"]);
}

async fn a_thousand_jobs_of_one_value_run_as_listed(store: Store) {
    let deployment = Deployment::new(store, &one_stage("order_by = '/doc'", ""));
    let host = deployment.start().await;
    let job = |n: usize| {
        let steps = json!({"work": [{"do": "log", "text": format!("ran {n}")}]});
        json!({"request": {"doc": 1, "steps": steps}, "priority": (["low", "normal", "high"][n % 3])})
    };
    let results = bulk(&host, "work", (0..1000).map(job).collect()).await;
    host.succeeded(text(&results[999]["id"])).await;
    host.logged("ran 999").await;
    let ran = Value::from(host.events("ran "));
    assert_eq!(each(&ran, "message"), Value::from_iter((0..1000).map(|n| format!("ran {n}"))));
}

async fn a_bulk_is_stored_whole_or_not_at_all(store: Store) {
    let deployment = Deployment::new(store, &one_stage("owner_by = '/user'", ""));
    let host = deployment.start().await;
    deployment.refuse("jobs", "new.owner = 'user 700'");
    let all =
        Value::from_iter((0..1000).map(|n| json!({"request": {"user": format!("user {n}")}})));
    assert_problem(&host.post("/api/work/bulk", json!({"jobs": all})).await, 503, "the store");
    assert_eq!(deployment.number("SELECT count(*) FROM jobs"), 0);
    deployment.stop_refusing();
    assert_eq!(each(&bulk(&host, "work", all).await, "status"), json!(vec![202; 1000]));
}

async fn the_jobs_of_a_bulk_merge_into_one_another(store: Store) {
    let debounce = "debounce = { by = '/doc', quiet = '1h', max = '2h' }";
    let deployment = Deployment::new(store, &one_stage(debounce, ""));
    let host = deployment.start().await;
    let edits = (0..4).map(|n| json!({"request": {"doc": n % 2, "edit": n}}));
    assert_eq!(
        each(&bulk(&host, "work", edits.collect()).await, "status"),
        json!([202, 202, 200, 200])
    );
    assert_eq!(requested(&exactly(&host, 2).await, "edit"), json!([2, 3]));
}

#[tokio::test]
async fn the_manuals_bulk_and_file_go_in_as_shown() {
    const PAGE: &str = "ways-in.md";
    let config = one_stage("unique_by = '/user'\nstatus_page = true", "");
    let site = Site::new(&adapted(&config, &[("pipelines.work", "pipelines.dump")]));
    let host = site.start().await;
    let opening = example("api.md", "The HTTP API", "sh");
    let api = opening.lines().find(|line| line.starts_with("api()")).unwrap();
    let answer = bash(&site, &host, &format!("{api}\n{}", example(PAGE, "Bulk", "sh"))).await;
    let [answer, shown] = [answer, example(PAGE, "Bulk", "json")]
        .map(|it| it.parse::<Value>().unwrap()["results"].take());
    assert_eq!(each(&answer, "status"), each(&shown, "status"));
    for (answer, shown) in list(&answer).iter().zip(list(&shown)) {
        assert_eq!(answer.as_object().unwrap().len(), shown.as_object().unwrap().len());
        for (field, value) in shown.as_object().unwrap() {
            let start = value.to_string();
            assert!(answer[field].to_string().starts_with(start.split('…').next().unwrap()));
        }
    }
    site.write("users.jsonl", "{\"user\": \"cy\"}\n");
    let id = bash(&site, &host, &example(PAGE, "From a file", "sh")).await;
    assert_eq!(host.succeeded(id.trim()).await["request"]["user"], "cy");
}

#[tokio::test]
async fn a_bulk_that_is_wrong_as_a_whole_stores_nothing() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let post = async |path: &str, body: String| {
        Reply::to(host.request(Method::POST, path).body(body)).await
    };
    let many = |count, request: Value| {
        json!({"jobs": vec![json!({"request": request}); count]}).to_string()
    };
    for (path, body, status, detail) in [
        ("/api/work/bulk", many(1001, json!({})), 413, "1,000 jobs at most"),
        ("/api/work/bulk", "{\"jobs\": [".into(), 400, "EOF"),
        ("/api/work/bulk", "[[]]".into(), 400, "expected an object"),
        ("/api/work/bulk", "{}".into(), 400, "missing field `jobs`"),
        ("/api/work/bulk", "{\"jobs\": {}}".into(), 400, "a list of jobs"),
        ("/api/work/bulk?delay=1h", many(1, json!({})), 400, "each job has its own"),
        ("/api/none/bulk", many(1, json!({})), 404, "no pipeline"),
        (
            "/api/work/bulk",
            many(17, json!({"pad": "x".repeat(1_000_000)})),
            413,
            "larger than 16 MiB",
        ),
    ] {
        assert_problem(&post(path, body).await, status, detail);
    }
    assert_eq!(
        post("/api/work/bulk", "\u{feff}{\"jobs\": []}\r\n".into()).await.json,
        json!({"results": []})
    );
    exactly(&host, 0).await;
    let largest = post("/api/work/bulk", many(16, json!({"pad": "x".repeat(1_000_000)}))).await;
    assert_eq!(each(&largest.json["results"], "status"), json!(vec![202; 16]));
}

#[tokio::test]
async fn bulks_with_the_same_keys_in_opposite_orders_make_one_job_a_key() {
    let cluster = Cluster::new();
    let hosts = join_all([cluster.host(ONE_STAGE), cluster.host(ONE_STAGE)]).await;
    hosts[0].0.pause("work").await;
    for round in 0..3 {
        let job = |n: u32| json!({"request": {"n": n}, "idempotency_key": format!("{round}/{n}")});
        let (up, down) =
            (Value::from_iter((0..1000).map(job)), Value::from_iter((0..1000).rev().map(job)));
        let sent = [(0, &up), (1, &down), (1, &down)]
            .map(|(at, all)| bulk(&hosts[at].0, "work", all.clone()));
        let results = join_all(sent).await;
        let ids = |at: usize| Vec::from(list(&each(&results[at], "id")));
        assert_eq!(BTreeSet::from_iter(ids(0).iter().map(text)).len(), 1000);
        assert!(ids(0).iter().eq(ids(1).iter().rev()) && ids(1) == ids(2));
        assert_eq!(results.iter().flat_map(list).filter(|it| it["status"] == 202).count(), 1000);
    }
    assert_eq!(cluster.sql("SELECT count(*) FROM jobs"), "3000");
}
