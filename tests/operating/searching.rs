//! The list's filters, failures by cause, owners and limits.

use reqwest::Method;

use super::*;

on_both_stores!(
    jobs_are_found_by_time_priority_schedule_key_and_short_id,
    failing_items_are_found_at_once_and_grouped_by_cause,
    a_search_by_waiting_reason_is_bounded_and_goes_on_from_its_cursor,
    owners_are_suggested_and_limits_show_their_use,
);

async fn jobs_are_found_by_time_priority_schedule_key_and_short_id(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let host = deployment.start().await;
    let keyed = async |key: &str| {
        let post = host.request(Method::POST, "/api/once?delay=1h&priority=high");
        Reply::to(post.header("idempotency-key", key).json(&json!({"user": "ann"}))).await.json["id"].clone()
    };
    let (first, repeat) = (keyed("own").await, keyed("merged").await);
    assert_eq!(first, repeat);
    let plain = host.run("dump", export("bob", json!([]), json!([]))).await;
    let schedule = json!({"pipeline": "dump", "cron": "@yearly", "request": {"user": "bob"}});
    Reply::to(host.request(Method::PUT, "/api/v1/schedules/yearly").json(&schedule)).await;
    let ticked = host.post("/api/v1/schedules/yearly/run", json!({})).await.json["id"].clone();

    let (at, id) = (text(&plain["created_at"]), text(&plain["id"]));
    for (query, expected) in [
        (format!("before={at}"), json!([first])),
        (format!("since={at}&before=2999-01-01T00:00:00Z"), json!([ticked, id])),
        ("before=1999-01-01T00:00:00Z".into(), json!([])),
        ("priority=high".into(), json!([first])),
        ("priority=normal&owner=bob".into(), json!([ticked, id])),
        ("schedule=yearly&stage=dump".into(), json!([ticked])),
        ("schedule=".into(), json!([])),
        ("idempotency_key=own".into(), json!([first])),
        ("idempotency_key=merged&pipeline=once".into(), json!([first])),
        ("idempotency_key=own&pipeline=dump".into(), json!([])),
        (format!("id={}", &id[28..]), json!([id])),
        (format!("id={}", id[27..].to_uppercase()), json!([id])),
        (format!("id={id}-0"), json!([id])),
        (format!("id={}&owner=ann", &id[28..]), json!([])),
        (format!("id={}", &id[..4]), json!([ticked, id, first])),
    ] {
        assert_eq!(found(&host, &query).await, expected, "{query}");
    }
    for (query, cause) in
        [("id=abc", "4 hex digits"), ("waiting=soon", "no reason"), ("before=now", "time")]
    {
        assert_problem(&host.get(&format!("/api/v1/jobs?{query}")).await, 400, cause);
    }
}

async fn failing_items_are_found_at_once_and_grouped_by_cause(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let host = deployment.start().await;
    let away = |number| fails(&format!("the relay answered 503 to mail {number}"), false);
    let fine = settle(&host, "dump", export("ann", emits(), json!([]))).await;
    let retrying = settle(&host, "dump", export("ann", emits(), away(1))).await;
    let both = settle(&host, "dump", export("bob", fails("no wiki", true), away(2))).await;
    let failed =
        settle(&host, "dump", export("bob", emits(), fails("the relay answered 550", true))).await;

    for (query, expected) in [
        ("failing=true", json!([failed, both, retrying])),
        ("failing=true&limit=1", json!([failed])),
        ("failing=true&stage=dump", json!([both])),
        ("failing=true&owner=bob&stage=notify", json!([failed, both])),
        ("failing=true&state=queued", json!([both, retrying])),
        ("failing=false", json!([fine])),
        ("waiting=backoff&stage=notify", json!([both, retrying])),
        ("waiting=backoff&stage=dump", json!([])),
    ] {
        assert_eq!(found(&host, query).await, expected, "{query}");
    }
    let brief = read(&host, &format!("jobs/{both}?view=brief")).await;
    assert_eq!(
        (each(&brief["items"], "error"), &brief["request"]),
        (json!(["no wiki"]), &Value::Null)
    );

    let all = read(&host, "failures").await;
    let counts =
        |stage, failed, retrying| json!({"stage": stage, "failed": failed, "retrying": retrying});
    assert_eq!(all["stages"], json!([counts("dump", 1, 0), counts("notify", 1, 2)]));
    assert_eq!(each(&all["causes"], "reason"), json!(["transient", "permanent", "permanent"]));
    let expected = [json!([both, retrying]), json!([both]), json!([failed])];
    for (cause, jobs) in list(&all["causes"]).iter().zip(expected) {
        let query = format!("stage={}&cause={}", text(&cause["stage"]), text(&cause["cause"]));
        assert_eq!(
            (found(&host, &query).await, &cause["jobs"]),
            (jobs.clone(), &json!(list(&jobs).len()))
        );
    }

    host.post("/api/v1/jobs/delete?owner=bob", json!({})).await;
    assert_eq!(read(&host, "failures").await["stages"], json!([counts("notify", 0, 1)]));
}

async fn a_search_by_waiting_reason_is_bounded_and_goes_on_from_its_cursor(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let host = deployment.start().await;
    Reply::to(host.request(Method::PUT, "/api/v1/owners/ann").json(&json!({"paused": true}))).await;
    let paused = host.submit("dump", json!({"user": "ann"})).await;
    for _ in 0..3 {
        submit_many(&host, 700, json!({"request": {}, "delay": "1h"})).await;
    }
    let first = read(&host, "jobs?waiting=paused").await;
    assert_eq!(first["jobs"], json!([]));
    let rest =
        read(&host, &format!("jobs?waiting=paused&cursor={}", text(&first["next_cursor"]))).await;
    assert_eq!((each(&rest["jobs"], "id"), &rest["next_cursor"]), (json!([paused]), &Value::Null));

    let page = read(&host, "jobs?waiting=delay&limit=3").await;
    let next =
        found(&host, &format!("waiting=delay&limit=3&cursor={}", text(&page["next_cursor"]))).await;
    assert_eq!(
        [list(&each(&page["jobs"], "id")), list(&next)].concat(),
        list(&found(&host, "limit=6").await)
    );
    let counted = host.post("/api/v1/jobs/cancel?waiting=paused", json!({})).await.json;
    assert_eq!(
        (&counted["matched"], &host.job(&paused).await["state"]),
        (&json!(1), &json!("cancelled"))
    );
}

async fn owners_are_suggested_and_limits_show_their_use(store: Store) {
    let limits = "limits.each = { concurrency = 1, by = '/user' }\nlimits.spare.rate = '5/s'";
    let deployment = Deployment::new(store, &format!("{limits}\n{CONFIG}limits = ['each']\n"));
    let host = deployment.start().await;
    settle(
        &host,
        "dump",
        export("McDuff", json!([{"do": "hold_limits", "ms": 600_000}]), json!([])),
    )
    .await;
    for user in ["Émile", "Émile", "Émile", "mcduff", "McDuff"] {
        host.submit("dump", export(user, json!([{"do": "sleep"}]), json!([]))).await;
    }
    until("two calls", async || host.stage("dump").await["running"] == 2).await;
    Reply::to(host.request(Method::PUT, "/api/v1/owners/idle").json(&json!({"weight": 2}))).await;
    for (like, names) in [
        ("mcd", json!(["McDuff", "mcduff"])),
        ("%C3%A9M", json!(["Émile"])),
        ("id", json!(["idle"])),
        ("mx", json!([])),
    ] {
        assert_eq!(
            each(&read(&host, &format!("owners?like={like}")).await["owners"], "name"),
            names
        );
    }
    let owners = read(&host, "owners").await;
    assert_eq!(
        (&owners["running"], &owners["all_running"]),
        (&json!({"Émile": 1, "mcduff": 1}), &json!(2))
    );

    until("the count", async || read(&host, "limits").await["limits"][0]["waiting"] == 3).await;
    let limits = &read(&host, "limits").await["limits"];
    let figures = ["running", "keys", "closed_keys", "held_keys"].map(|name| each(limits, name));
    assert_eq!(json!(figures), json!([[2, 0], [3, 0], [3, 0], [1, 0]]));
    assert!(limits[0]["held_until"].is_string() && limits[1]["rate"] == "5/1s", "{limits}");
}
