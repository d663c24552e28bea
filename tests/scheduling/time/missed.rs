//! The ticks that fall while no host runs.

use super::*;

on_both_stores!(missed_says_which_of_them_make_jobs);

async fn missed_says_which_of_them_make_jobs(store: Store) {
    let mut fleet = Fleet::start(store, "").await;
    for missed in ["latest", "skip", "all"] {
        fleet.set_schedule(missed, each_second(json!({"missed": missed}))).await;
    }
    let request = fleet.body(&job("in-turn").then(sleep(50)));
    let in_turn = each_second(json!({"overlap": "skip", "request": request}));
    fleet.set_schedule("in-turn", in_turn).await;
    fleet.host().succeeded(text(&fleet.next_job("in-turn").await["id"])).await;
    fleet.stop().await;
    let stopped = Timestamp::now().as_second();
    let missed = [1, 2, 3].map(|n| Timestamp::from_second(stopped + n).unwrap());
    sleep_until(missed[2] + SECOND / 10).await;
    fleet.witness.forget();
    fleet.start_again().await;

    // More may have fallen while the hosts started.
    let goes_on_at = tick_of(&fleet.made_after("skip", missed[0] - SECOND).await);
    assert!(goes_on_at > missed[2], "{goes_on_at} is one of {missed:?}");
    let skipped = fleet.recorded("skip", "skipped").await;
    assert_contains(&skipped["reason"], "no host was running");
    assert_eq!(time(&skipped["tick"]), goes_on_at - SECOND);
    let latest = fleet.made_after("latest", missed[0] - SECOND).await;
    assert_eq!(tick_of(&latest), goes_on_at - SECOND);
    assert_contains(&fleet.recorded("latest", "skipped").await["reason"], "no host was running");

    for name in ["all", "in-turn"] {
        fleet.made_after(name, missed[1]).await;
        let mut jobs = fleet.made_by(name).await;
        jobs.retain(|job| missed.contains(&tick_of(job)));
        assert_eq!(Vec::from_iter(jobs.iter().map(tick_of)), missed, "{name}");
        let follows = |a: &Value, b: &Value| time(&a["finished_at"]) <= time(&b["created_at"]);
        assert!(name == "all" || jobs.is_sorted_by(follows), "{jobs:#?}");
    }
    fleet.assert_store_is_sound().await;
}
