//! Items that were running in three crashes run alone, at the least cost to the others.

use super::*;

on_both_stores!(
    innocent_items_are_not_rerun_between_suspects,
    a_slow_suspect_holds_the_rest_up_only_briefly_and_says_so,
);

fn config(store: Store) -> String {
    let lease = if store == Store::Postgres { "lease = \"2s\"" } else { "" };
    let one_slot = fan_config().replace("next =", "concurrency = 1\nnext =");
    format!("{lease}{one_slot}concurrency = 8")
}

/// Leaves them queued in the stage `work`, which is paused, and returns the host that found them.
async fn make_suspects(deployment: &Deployment, count: usize) -> (Host, Vec<String>) {
    let (mut host, mut suspects) = (deployment.start().await, Vec::new());
    for _ in 0..count {
        let steps = json!([log("a suspect began"), gate(), {"do": "sleep", "ms": 300}]);
        suspects.push(host.submit("work", work(steps)).await);
    }
    for crash in 1..=3 {
        host.logged_times("a suspect began", count).await;
        if crash == 3 {
            host.pause("work").await;
        }
        host.kill().await;
        host = deployment.start().await;
    }
    for id in &suspects {
        host.job_when(id, |job| job["items"][0]["crashes"] == 3).await;
    }
    deployment.open_gate("open");
    (host, suspects)
}

fn innocent() -> Value {
    json!([log("an innocent began"), gate_named("cleared")])
}

async fn interruptions(host: &Host, id: &str) -> u64 {
    host.succeeded(id).await["items"][0]["interruptions"].as_u64().unwrap()
}

async fn innocent_items_are_not_rerun_between_suspects(store: Store) {
    let deployment = Deployment::new(store, &config(store));
    let (host, suspects) = make_suspects(&deployment, 3).await;
    let queued = host.submit("work", work(innocent())).await;
    let running = host.submit("fan", fan_only(innocent())).await;
    host.logged("an innocent began").await;

    host.resume("work").await;
    for id in &suspects {
        assert_eq!(wear(&host.succeeded(id).await["items"][0]), [1, 0, 3]);
    }
    deployment.open_gate("cleared");
    let counts = [interruptions(&host, &running).await, interruptions(&host, &queued).await];
    assert!(matches!(counts, [1, 0 | 1]), "they were interrupted {counts:?} times");
}

async fn a_slow_suspect_holds_the_rest_up_only_briefly_and_says_so(store: Store) {
    let deployment = Deployment::new(store, &config(store));
    let (host, suspects) = make_suspects(&deployment, 2).await;
    std::fs::remove_file(deployment.site.path("gates/open")).unwrap();
    let shown = ["jobs", "show", &suspects[0], "--url", &host.url, "--token", TOKEN];
    assert_contains(deployment.site.run(&shown).await.ok(), "crashes: 3");

    host.resume("work").await;
    let alone = format!("{}-0", text(&host.logged("a crash suspect runs alone").await["job"]));
    let other = host.submit("fan", fan_only(json!([]))).await;
    let (job, stats) = tokio::join!(host.job(&other), host.stats());
    assert_eq!(
        job["items"][0]["waiting"],
        json!({"reason": "suspect", "name": alone, "until": null})
    );
    assert_eq!(stats["suspect"], alone);

    // The first suspect still runs, and the second waits for it.
    host.succeeded(&other).await;
    assert_eq!(
        (host.stats().await["suspect"].take(), host.events("a suspect began").len()),
        (Value::Null, 1)
    );
    assert_eq!(host.job(&suspects[1]).await["items"][0]["waiting"]["reason"], "suspect");
    deployment.open_gate("open");
    for id in &suspects {
        assert_eq!(wear(&host.succeeded(id).await["items"][0]), [1, 0, 3]);
    }
}

#[tokio::test]
async fn only_one_host_makes_room_for_a_suspect() {
    let deployment = Deployment::new(Store::Postgres, &config(Store::Postgres));
    let (mut finder, suspects) = make_suspects(&deployment, 1).await;
    finder.stop().await;

    // With one slot in `fan`, each host takes one innocent. Their leases are the usual length.
    let config = config(Store::Postgres).replace("lease = \"2s\"", "");
    let (mut hosts, mut innocents) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let (host, site) = deployment.cluster.as_ref().unwrap().host(&config).await;
        site.write("gates/open", "");
        innocents.push(host.submit("fan", fan_only(innocent())).await);
        host.logged("an innocent began").await;
        hosts.push((host, site));
    }

    let host = &hosts[0].0;
    host.resume("work").await;
    host.succeeded(&suspects[0]).await;
    hosts.iter().for_each(|(_, site)| site.write("gates/cleared", ""));
    let mut total = 0;
    for id in &innocents {
        total += interruptions(host, id).await;
    }
    assert_eq!(total, 1);
}
