//! `?delay=` and `?run_at=`

use jiff::tz::offset;

use super::*;

on_both_stores!(
    a_job_runs_once_and_never_early_however_long_its_delay,
    a_delayed_job_holds_its_place_but_nobody_up_through_stops_and_kills,
    a_job_joins_its_line_only_when_it_is_due,
);

async fn a_job_runs_once_and_never_early_however_long_its_delay(store: Store) {
    // An item that is past `give_up_after` gets no second attempt.
    let config = format!("{SHORT_LEASE}\nstages.other.give_up_after = \"3s\"");
    let mut fleet = Fleet::start(store, &config).await;
    let (sent, now) = (Instant::now(), Timestamp::now());
    let run_at = Timestamp::from_second(now.as_second() + 2).unwrap();
    let in_the_east = run_at.display_with_offset(offset(2)).to_string();
    assert_contains(&in_the_east, "+02:00");
    let jobs = [
        job("long").to("other").delay("3500ms"),
        job("delay").delay("1500ms").priority("high"),
        job("utc").param("run_at", run_at),
        job("escaped").param("run_at", in_the_east.replace('+', "%2B")),
        job("unescaped").param("run_at", &in_the_east),
        job("past").param("run_at", "2001-01-01T00:00:00Z"),
        job("zero").delay("0s"),
        job("plain"),
    ];
    fleet.submit_at_once(jobs).await;
    let accepted = Timestamp::now();
    fleet.succeeded("delay").await;
    fleet.assert_began_after("delay", sent + Duration::from_millis(1500));
    for name in ["utc", "escaped", "unescaped"] {
        fleet.succeeded(name).await;
        assert_eq!(time(&fleet.job(name).await["run_at"]), run_at);
        fleet.assert_began_after(name, sent + run_at.duration_since(now).unsigned_abs());
    }
    if store == Store::Postgres {
        // Of all the hosts, only one that did not accept it is left.
        let mut old = std::mem::take(&mut fleet.hosts);
        fleet.add_host().await;
        futures_util::future::join_all(old.iter_mut().map(Host::stop)).await;
    }

    assert_eq!(wear(&fleet.succeeded("long").await), [1, 0, 0]);
    fleet.assert_began_after("long", sent + Duration::from_millis(3500));
    let asked = time(&fleet.job("long").await["run_at"]) - SignedDuration::from_millis(3500);
    assert!(asked + ROUNDING >= now && asked <= accepted + ROUNDING, "{asked} for {now}");
    fleet.all_succeed().await;
    let plain = fleet.job("plain").await;
    assert_eq!([plain.get("run_at"), plain.get("schedule")], [Some(&Value::Null); 2]);
}

async fn a_delayed_job_holds_its_place_but_nobody_up_through_stops_and_kills(store: Store) {
    const CROWD: usize = 300;
    let config = r#"
        stages.work.concurrency = 1
        pipelines.other.unique_by = "/id"
        pipelines.other.max_unfinished_per_owner = 1
    "#;
    let mut fleet = Fleet::start(store, config).await;
    let waiting = fleet.park(job("urgent").priority("high").delay("30m"), "delay").await;
    assert_eq!((minutes_left(&waiting), &waiting["name"]), (30, &Value::Null));
    for _ in 0..CROWD / 50 {
        fleet.submit_at_once(vec![job("crowd").delay("1h"); 50]).await;
    }
    let stage = fleet.host().stage("work").await;
    assert_eq!((&stage["queued"], &stage["oldest_age_ms"]), (&json!(CROWD + 1), &Value::Null));
    fleet.run(job("normal")).await;

    let unique = |name| job(name).to("other").of("alice").with("id", 1);
    fleet.submit(unique("unique").delay("1h").keyed("k")).await;
    fleet.post_into("unique", unique("unique")).await;
    fleet.post_into("unique", unique("unique").delay("1ms").keyed("k")).await;
    assert_problem(&fleet.post(&unique("rival")).await, 409, &fleet.id("unique"));
    assert_eq!(fleet.post(&unique("more").with("id", 2)).await.status, 429);

    // A stop that waited for them would take all of its `grace`.
    assert!(fleet.stop().await < Duration::from_secs(15));
    fleet.start_again().await;
    let sent = Instant::now();
    fleet.submit(job("soon").delay("2s")).await;
    fleet.kill().await;
    fleet.start_again().await;
    fleet.succeeded("soon").await;
    assert!(fleet.witness.times("soon", "began")[0] + ROUNDING >= sent + Duration::from_secs(2));
    assert!((28..=30).contains(&minutes_left(&fleet.waits("urgent", "delay").await)));
    assert!((58..=60).contains(&minutes_left(&fleet.waits("unique", "delay").await)));
    assert!(fleet.witness.starts().iter().all(|name| name == "normal" || name == "soon"));
    fleet.assert_store_is_sound().await;
}

async fn a_job_joins_its_line_only_when_it_is_due(store: Store) {
    let fleet = Fleet::start(store, "pipelines.work.order_by = \"/doc\"").await;
    let edit = |name: &str| job(name).with("doc", 1);
    fleet.submit_in_turn(["woken", "cancelled"].map(|name| edit(name).delay("1h"))).await;
    fleet.run(edit("passer")).await;
    fleet.begin(edit("head").gated()).await;
    fleet.waits("woken", "delay").await;

    let (run_at, together) = (Timestamp::now() + SECOND, names("together", 6));
    let priorities = ["low", "normal", "high"].into_iter().cycle();
    let jobs = together.iter().zip(priorities).map(|(name, it)| edit(name).priority(it));
    fleet.submit_in_turn(jobs.map(|job| job.param("run_at", run_at))).await;
    for name in &together {
        assert_eq!(fleet.waits(name, "order").await["name"], fleet.id("head"));
    }
    sleep_until(run_at + ROUNDING).await;
    fleet.submit(edit("later")).await;
    fleet.cancel("cancelled").await;
    fleet.cancel("together2").await;
    fleet.wake("woken").await;
    fleet.waits("woken", "order").await;
    fleet.submit(edit("last")).await;

    fleet.open_gate("head");
    fleet.all_succeed().await;
    assert_eq!(
        fleet.witness.starts().join(" "),
        "passer head together0 together1 together3 together4 together5 later woken last"
    );
    assert_eq!(fleet.witness.most_at_once(""), 1);

    // Nothing else stirs the line when these two fall due.
    let sent = Instant::now();
    fleet.submit_in_turn([edit("far").delay("1h"), edit("near").delay("300ms")]).await;
    fleet.succeeded("near").await;
    fleet.assert_began_after("near", sent + Duration::from_millis(300));
    fleet.wake("far").await;
    fleet.succeeded("far").await;
    fleet.assert_store_is_sound().await;
}

#[tokio::test]
async fn a_bad_time_is_refused_and_makes_no_job() {
    let fleet = Fleet::of_one(Store::Sqlite, DEBOUNCE).await;
    let post = async |path: &str| fleet.host().post(path, json!({"doc": 1})).await;
    let in_days = |days: i32| format!("run_at={}", Timestamp::now() + HOUR * 24 * days);
    for (query, detail) in [
        ("delay=", "delay"),
        ("delay=10", "delay"),
        ("delay=soon", "delay"),
        ("delay=-5s", "delay"),
        ("delay=5M", "ambiguous"),
        ("delay=367d", "a year"),
        ("delay=99999999999999999999d", "delay"),
        ("delay=1s&delay=2s", "not several"),
        ("run_at=", "run_at"),
        ("run_at=tomorrow", "run_at"),
        ("run_at=2030-01-31", "zone"),
        ("run_at=2030-01-31T09:00:00", "zone"),
        ("run_at=2020-02-30T09:00:00Z", "run_at"),
        ("run_at=9999-01-01T00:00:00Z", "a year"),
        (&in_days(367), "a year"),
        (&format!("delay=1s&{}", in_days(1)), "not both"),
    ] {
        assert_problem(&post(&format!("/api/other?{query}")).await, 400, detail);
    }
    for query in ["delay=1s", &in_days(1)] {
        assert_problem(&post(&format!("/api/work?{query}")).await, 400, "debounce");
    }
    assert_problem(&fleet.post(&job("no-doc")).await, 422, "/doc");
    assert_eq!(fleet.host().get("/api/v1/jobs").await.json["jobs"], json!([]));

    for query in ["delay=366d", &in_days(366)] {
        let receipt = answered(post(&format!("/api/other?{query}")).await, 202);
        assert_eq!(receipt["warnings"], Value::Null);
        let job = fleet.host().job(text(&receipt["id"])).await;
        assert_eq!((minutes_left(&job["items"][0]["waiting"]) + 30) / 60, 366 * 24);
    }
}
