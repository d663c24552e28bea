//! What comes of a tick: a job, a merge, or the record of why there was none.

use super::*;

on_both_stores!(
    each_makes_one_job_while_hosts_stop_start_and_freeze,
    it_is_refused_or_merged_as_a_post_would_be,
    overlap_says_whether_it_passes_an_unfinished_job,
    spread_puts_its_job_off_and_an_equal_put_does_not_lose_it,
    a_shorter_spread_loses_none_that_waited_out_the_longer,
);

async fn each_makes_one_job_while_hosts_stop_start_and_freeze(store: Store) {
    let mut fleet = Fleet::start(store, SHORT_LEASE).await;
    let request = fleet.body(&job("tick").of("alice").unheard().then(json!({"do": "meta"})));
    let schedules = names("beat", 5);
    for name in &schedules {
        fleet.set_schedule(name, each_second(json!({"request": request}))).await;
    }
    let first = fleet.host().succeeded(text(&fleet.next_job("beat0").await["id"])).await;
    assert_eq!((&first["request"], &first["run_at"]), (&request, &Value::Null));
    let meta = json!({"owner": "alice", "priority": "normal", "schedule": first["schedule"]});
    assert_eq!(first["items"][0]["emitted"], json!([meta]));

    // The hosts share one name, which is the machine's.
    for (place, signal) in [Signal::TERM, Signal::KILL, Signal::STOP].into_iter().enumerate() {
        let place = place % fleet.hosts.len();
        let tick = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        sleep_until(tick + Duration::from_millis(2)).await;
        fleet.hosts[place].signal(signal);
        if signal == Signal::STOP {
            sleep_until(tick + SECOND + SECOND / 4).await;
            fleet.hosts[place].signal(Signal::CONT);
        } else {
            fleet.hosts[place].exit().await;
            fleet.hosts[place] = fleet.sites[place].start().await;
        }
    }
    let end = Timestamp::now();
    for name in &schedules {
        fleet.made_after(name, end).await;
        fleet.switch(name, "pause").await;
        let ticks = fleet.ticks(name).await;
        assert!(ticks.is_sorted_by(|a, b| *a + SECOND == *b), "{name}: {ticks:?}");
        for job in fleet.made_by(name).await {
            assert_eq!(tick_of(&job).subsec_nanosecond(), 0);
            assert!(time(&job["created_at"]) + ROUNDING >= tick_of(&job), "{job:#}");
        }
    }
    fleet.all_succeed().await;
    fleet.assert_store_is_sound().await;
}

async fn it_is_refused_or_merged_as_a_post_would_be(store: Store) {
    let rules = r#"
        max_unfinished_jobs = 3
        pipelines.other.unique_by = "/id"
        pipelines.other.max_unfinished_per_owner = 1
    "#;
    let mut fleet = Fleet::start(store, &format!("{}{rules}{DEBOUNCE}", scripted("doomed"))).await;
    fleet.submit(job("holder").to("other").of("alice").with("id", 1).delay("1h")).await;
    fleet.submit(job("burst").with("doc", 1)).await;
    let to = |pipeline, request| each_second(json!({"pipeline": pipeline, "request": request}));
    let tick = fleet.body(&job("tick").with("doc", 1));
    fleet.set_schedule("merges", to("work", tick)).await;
    fleet.set_schedule("unique", to("other", json!({"id": 1}))).await;
    fleet.set_schedule("owner", to("other", json!({"id": 2, "user": "alice"}))).await;
    let refusal = fleet.recorded("unique", "refused").await;
    assert_contains(&refusal["reason"], "unique_by");
    assert_contains(&refusal["reason"], &fleet.id("holder"));
    assert_eq!(refusal["job"], Value::Null);
    assert_contains(
        &fleet.recorded("owner", "refused").await["reason"],
        "max_unfinished_per_owner",
    );
    assert_problem(&fleet.ask(Method::POST, "unique/run").await, 409, &fleet.id("holder"));
    assert_eq!(fleet.recorded("merges", "merged").await["job"], fleet.id("burst"));

    fleet.submit(job("filler").to("other").of("bob").with("id", 3).delay("1h")).await;
    fleet.set_schedule("full", to("doomed", json!({}))).await;
    assert_contains(&fleet.recorded("full", "refused").await["reason"], "max_unfinished_jobs");
    assert_eq!(fleet.ask(Method::POST, "full/run").await.status, 429);
    until("the log to say so", async || {
        let events = fleet.hosts.iter().flat_map(|host| host.events("a tick made no job"));
        events.into_iter().any(|event| event["schedule"].to_string().contains("full"))
    })
    .await;

    fleet.reload(&format!("{rules}{DEBOUNCE}")).await;
    until("a tick to miss its pipeline", async || {
        fleet.recorded("full", "refused").await["reason"].to_string().contains("doomed")
    })
    .await;
    assert_problem(&fleet.ask(Method::POST, "full/run").await, 422, "doomed");

    for name in ["merges", "owner"] {
        fleet.switch(name, "pause").await;
    }
    let refused = time(&fleet.recorded("unique", "refused").await["tick"]);
    fleet.cancel("holder").await;
    fleet.recorded("unique", "submitted").await;
    assert!(fleet.ticks("unique").await[0] > refused, "a refused tick was tried again");
    fleet.wake("burst").await;
    fleet.succeeded("burst").await;
    assert_eq!(fleet.witness.starts(), ["tick"]);
}

async fn overlap_says_whether_it_passes_an_unfinished_job(store: Store) {
    let fleet = Fleet::start(store, "stages.work.concurrency = 100").await;
    for overlap in ["skip", "allow"] {
        let request = fleet.body(&job(overlap).gated());
        let settings = json!({"request": request, "overlap": overlap, "missed": "latest"});
        fleet.set_schedule(overlap, each_second(settings)).await;
    }
    fleet.witness.began_times("allow", 2).await;
    fleet.switch("allow", "pause").await;
    let skipped = eventually("a tick to overlap", async || {
        Some(fleet.recorded("skip", "skipped").await)
            .filter(|tick| text(&tick["reason"]).starts_with("overlap"))
    });
    let skipped = time(&skipped.await["tick"]);
    assert_eq!(fleet.ticks("skip").await.len(), 1);

    let by_hand = answered(fleet.ask(Method::POST, "skip/run").await, 202);
    fleet.witness.began_times("skip", 2).await;
    fleet.open_gate("skip");
    fleet.host().succeeded(text(&by_hand["id"])).await;
    fleet.next_job("skip").await;
    assert!(!fleet.ticks("skip").await.contains(&skipped));
}

async fn spread_puts_its_job_off_and_an_equal_put_does_not_lose_it(store: Store) {
    let fleet = Fleet::of_one(store, "").await;
    let settings = |paused, version| {
        each_second(json!({"spread": "3s", "paused": paused, "request": {"version": version}}))
    };
    let mut offsets = std::collections::BTreeMap::new();
    for name in names("user", 20) {
        let schedule = fleet.set_schedule(&name, settings(true, 1)).await;
        offsets.insert(schedule["offset_ms"].as_i64().unwrap(), name);
    }
    let (offset, name) = offsets.last_key_value().unwrap();
    let least = offsets.keys().next().unwrap();
    assert!(offsets.len() > 15 && (0..1000).contains(least) && (2000..3000).contains(offset));

    let schedule = fleet.set_schedule(name, settings(false, 1)).await;
    let tick = time(&schedule["upcoming"][0]);
    sleep_until(tick + SECOND / 10).await;
    assert_eq!(fleet.set_schedule(name, settings(false, 1)).await["offset_ms"], *offset);
    fleet.set_schedule(name, settings(false, 2)).await;
    let due_at = tick + SignedDuration::from_millis(*offset);
    let was_in_time = Timestamp::now() < due_at;
    let made = fleet.made_after(name, tick - SECOND).await;
    assert_eq!(tick_of(&made), tick);
    assert!(time(&made["created_at"]) + ROUNDING >= due_at, "{made:#}");
    assert!(made["request"]["version"] == 2 || !was_in_time, "{made:#}");
}

async fn a_shorter_spread_loses_none_that_waited_out_the_longer(store: Store) {
    let fleet = Fleet::of_one(store, "").await;
    let settings = |spread| each_second(json!({"spread": spread, "missed": "skip"}));
    let first = time(&fleet.set_schedule("beat", settings("300d")).await["upcoming"][0]);
    let waited = [first, first + SECOND, first + SECOND * 2];
    sleep_until(waited[2] + SECOND / 10).await;
    assert_eq!(fleet.ticks("beat").await, []);
    fleet.set_schedule("beat", settings("0s")).await;
    fleet.made_after("beat", waited[1]).await;
    let (ticks, schedule) = (fleet.ticks("beat").await, fleet.schedule("beat").await);
    assert!(ticks.starts_with(&waited), "{schedule:#}");
}
