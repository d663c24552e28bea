//! Bulk actions: what they choose, and what they pass over.

use super::*;

on_both_stores!(
    a_retry_by_item_stage_reruns_that_stage_and_no_other,
    a_retry_by_item_stage_finds_its_items_in_a_big_job,
    a_retry_takes_the_oldest_job_first,
    a_bulk_action_touches_only_what_its_dry_run_counted,
    cancel_and_delete_need_a_filter_and_are_safe_to_repeat,
);

async fn calls(host: &Host, id: &str) -> Vec<usize> {
    list(&host.ended(id).await["items"]).iter().map(|item| list(&item["attempts"]).len()).collect()
}

async fn a_retry_by_item_stage_reruns_that_stage_and_no_other(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let (host, gone) = (deployment.start().await, || fails("gone", true));
    let both = settle(&host, "dump", export("ann", gone(), gone())).await;
    let late = settle(&host, "dump", export("ann", emits(), gone())).await;
    let unfinished = settle(&host, "dump", export("ann", gone(), fails("away", false))).await;

    for (query, times) in [("item_stage=notify", 2), ("failing=true&stage=notify", 3)] {
        let retried = bulk(&host, &format!("retry?{query}"), json!({})).await;
        assert_eq!(retried, json!({"matched": 2, "retried": 2, "passed_over": {}}));
        assert_eq!([calls(&host, &both).await, calls(&host, &late).await], [[1, times]; 2]);
    }
    let attempts = &host.job(&late).await["items"][1]["attempts"];
    assert_eq!(
        [each(attempts, "attempt"), each(attempts, "serial")],
        [json!([1, 1, 1]), json!([1, 2, 3])]
    );
    let one = async |query: &str| {
        host.post(&format!("/api/v1/jobs/{late}/retry?{query}"), json!({})).await
    };
    assert_problem(&one("item_stage=dump").await, 409, "no failed item in dump");
    assert_eq!(one("dry_run=true").await.json["state"], "failed");
    assert_eq!(calls(&host, &late).await, [1, 3]);

    for (query, matched) in [
        ("", 2),
        ("failing=true", 3),
        ("failing=false&item_stage=dump", 0),
        ("item_stage=dump", 2),
        ("failing=true&state=queued", 1),
    ] {
        assert_eq!(
            bulk(&host, &format!("retry?dry_run=true&{query}"), json!({})).await["matched"],
            matched,
            "{query}"
        );
    }
    assert_eq!(bulk(&host, "retry?failing=true&state=queued", json!({})).await["retried"], 1);
    host.job_when(&unfinished, |job| list(&job["items"][0]["attempts"]).len() == 2).await;
    let mixed = host.post("/api/v1/jobs/retry?item_stage=dump&stage=notify", json!({})).await;
    assert_problem(&mixed, 400, "item_stage");
}

async fn a_retry_by_item_stage_finds_its_items_in_a_big_job(store: Store) {
    let config = format!(
        "pipelines.big = {{ start = 'fan', max_items = 20000 }}\nstages.fan = {{ plugin = 'scripted', config.name = 'fan', next = ['dump'] }}\n{CONFIG}"
    );
    let deployment = Deployment::new(store, &config);
    let host = deployment.start().await;
    // More than a stretch of failures comes before the notices.
    let fan = json!([{"do": "fan", "count": 520, "script": fails("gone", true)}]);
    host.pause("notify").await;
    let id =
        host.submit("big", json!({"steps": {"fan": fan, "notify": fails("gone", true)}})).await;
    host.resume("notify").await;
    host.ended(&id).await;
    host.pause("notify").await;
    assert_eq!(bulk(&host, "retry?item_stage=notify", json!({})).await["retried"], 1);
    let counts = &read(&host, &format!("jobs/{id}?view=summary")).await["item_counts"];
    assert_eq!([&counts["dump"]["failed"], &counts["notify"]["queued"]], [520, 520]);

    let page = read(&host, &format!("jobs/{id}/items?state=failed&limit=500")).await;
    let rest =
        read(&host, &format!("jobs/{id}/items?state=failed&cursor={}", text(&page["next_cursor"])))
            .await;
    assert_eq!(
        (list(&page["items"]).len(), list(&rest["items"]).len(), &rest["next_cursor"]),
        (500, 20, &Value::Null)
    );
    assert_eq!(
        read(&host, &format!("jobs/{id}/items?limit=1&emitted=false")).await["items"][0]["emitted"],
        Value::Null
    );
}

async fn a_retry_takes_the_oldest_job_first(store: Store) {
    let config = format!("pipelines.line = {{ start = 'dump', order_by = '/user' }}\n{CONFIG}");
    let deployment = Deployment::new(store, &config);
    let host = deployment.start().await;
    let failing = |user: &str| export(user, fails("gone", true), json!([]));
    let (mut oldest, mut line) = (Vec::new(), Vec::new());
    for user in (0..20).map(|number| format!("user{number}")) {
        oldest.push(settle(&host, "once", failing(&user)).await);
        settle(&host, "once", failing(&user)).await;
        for _ in 0..3 {
            line.push(host.submit("line", failing("ann")).await);
        }
    }
    host.ended(line.last().unwrap()).await;

    assert_eq!(bulk(&host, "retry?pipeline=line", json!({})).await["retried"], 60);
    let mut starts = Vec::new();
    for id in &line {
        let job = host.ended(id).await;
        let start = text(&job["items"][0]["attempts"][1]["started_at"]);
        starts.push(start.parse::<jiff::Timestamp>().unwrap());
    }
    assert!(starts.is_sorted(), "{starts:#?}");

    host.pause("dump").await;
    assert_eq!(
        bulk(&host, "retry?pipeline=once", json!({})).await,
        json!({"matched": 40, "retried": 20, "passed_over": {"conflict": 20}})
    );
    oldest.reverse();
    assert_eq!(found(&host, "pipeline=once&state=queued").await, json!(oldest));
}

async fn a_bulk_action_touches_only_what_its_dry_run_counted(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let mut host = deployment.start().await;
    let failing = |user, message| export(user, fails(message, true), json!([]));
    let older = host.submit("dump?delay=1h", failing("cy", "a")).await;
    for message in ["a", "b"] {
        settle(&host, "once", failing("ann", message)).await;
    }
    let newest = settle(&host, "once", failing("bob", "a")).await;
    let plan = bulk(&host, "retry?dry_run=true", json!({})).await;
    assert_eq!((&plan["matched"], &plan["retried"]), (&json!(3), &json!(0)));

    // An older job comes to match, and after a restart SQLite gives the newest one's number to another.
    host.post(&format!("/api/v1/jobs/{older}/wake"), json!({})).await;
    host.ended(&older).await;
    crate::api::delete(&host, &newest).await;
    host.stop().await;
    let host = deployment.start().await;
    let later = settle(&host, "once", failing("dee", "a")).await;
    host.pause("dump").await;
    let done = bulk(&host, "retry", json!({"counted": plan["counted"]})).await;
    assert_eq!(
        done,
        json!({"matched": 3, "retried": 1, "passed_over": {"conflict": 1, "changed": 1}})
    );
    assert_eq!([calls(&host, &older).await, calls(&host, &later).await], [[1, 1], [1, 1]]);

    for counted in ["", "AAAA", "not base64", &"/".repeat(64)] {
        let reply = host.post("/api/v1/jobs/delete?all=true", json!({"counted": counted})).await;
        assert_problem(&reply, 400, "not what a dry run gave");
    }
}

async fn cancel_and_delete_need_a_filter_and_are_safe_to_repeat(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let host = deployment.start().await;
    let write = json!([{"do": "write", "name": "a", "text": "b"}, {"do": "emit"}]);
    let done = settle(&host, "dump", export("ann", write.clone(), json!([]))).await;
    let running = host.submit("dump", export("ann", write, json!([{"do": "sleep"}]))).await;
    host.job_when(&running, |job| job["items"][1]["state"] == "running").await;
    submit_many(&host, 230, json!({"request": {"user": "bob"}, "delay": "1h"})).await;

    for verb in ["cancel", "delete"] {
        for query in ["", "all=false", "dry_run=true"] {
            assert_problem(
                &host.post(&format!("/api/v1/jobs/{verb}?{query}"), json!({})).await,
                400,
                "all=true",
            );
        }
        assert_problem(
            &host.post(&format!("/api/v1/jobs/{verb}?all=true&ownr=a"), json!({})).await,
            400,
            "ownr",
        );
        for (query, matched) in
            [("stage=notify", 1), ("stage=dump", 230), ("stage=dump&state=succeeded", 1)]
        {
            let plan = bulk(&host, &format!("{verb}?dry_run=true&{query}"), json!({})).await;
            assert_eq!(plan["matched"], matched, "{verb} {query}");
        }
    }
    for count in [231, 0] {
        assert_eq!(
            bulk(&host, "cancel?all=true", json!({})).await,
            json!({"matched": count, "cancelled": count, "passed_over": {}})
        );
    }
    assert_eq!(
        bulk(&host, "cancel?state=succeeded", json!({})).await["passed_over"],
        json!({"ended": 1})
    );
    for count in [231, 0] {
        assert_eq!(
            bulk(&host, "delete?state=cancelled", json!({})).await,
            json!({"matched": count, "deleted": count, "passed_over": {}})
        );
    }
    assert_eq!(
        (found(&host, "").await, files_under(&deployment.files()).len()),
        (json!([done]), 1)
    );
    deployment.site.run(&["check", "--store"]).await.ok();
}
