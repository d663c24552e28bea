//! Cron on chosen dates. On PostgreSQL the clock is a function, which a test can replace.

use super::*;

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// The clock runs on from there.
fn set_clock(fleet: &Fleet, to: &str) {
    let ahead = at(to).duration_since(Timestamp::now()).as_millis();
    fleet.cluster.as_ref().unwrap().sql(&format!(
        "CREATE OR REPLACE FUNCTION now_ms() RETURNS bigint LANGUAGE sql STABLE AS $$
            SELECT floor(date_part('epoch', statement_timestamp()) * 1000)::bigint + {ahead}
        $$"
    ));
}

/// Returns once the hosts have noticed.
async fn step_back(fleet: &Fleet, to: &str) {
    set_clock(fleet, to);
    until("the step to show", async || {
        let job = fleet.host().run("other?delay=0s", json!({})).await;
        time(&job["run_at"]) < at(to) + HOUR / 4
    })
    .await;
}

async fn stay_down_until(fleet: &mut Fleet, to: &str) {
    fleet.stop().await;
    set_clock(fleet, to);
    fleet.start_again().await;
}

fn in_berlin(cron: &str) -> Value {
    let fields = json!({"cron": cron, "every": null, "timezone": "Europe/Berlin"});
    each_second(fields)
}

/// Waits for the job of the last of these ticks, and asserts that there are no others.
async fn assert_ticks(fleet: &Fleet, name: &str, ticks: &[&str]) {
    let ticks = Vec::from_iter(ticks.iter().map(|tick| at(tick)));
    fleet.made_after(name, *ticks.last().unwrap() - SECOND).await;
    assert_eq!(fleet.ticks(name).await, ticks, "{name}");
}

#[tokio::test]
async fn the_changes_of_summer_time_lose_and_double_no_tick() {
    let mut fleet = Fleet::of_one(Store::Postgres, "job_ttl = \"365d\"").await;
    stay_down_until(&mut fleet, "2085-03-23T12:00Z").await;
    let upcoming = fleet.set_schedule("spring", in_berlin("30 2 * * *")).await["upcoming"].take();
    let spring = [
        "2085-03-24T02:30+01",
        "2085-03-25T03:00+02",
        "2085-03-26T02:30+02",
        "2085-03-27T02:30+02",
        "2085-03-28T02:30+02",
    ];
    assert_eq!(Vec::from_iter(list(&upcoming).iter().map(time)), spring.map(at));
    stay_down_until(&mut fleet, "2085-03-26T12:00Z").await;
    assert_ticks(&fleet, "spring", &spring[..3]).await;

    // Of a longer absence only the last hundred are made up for.
    stay_down_until(&mut fleet, "2085-10-28T00:30+02").await;
    fleet.made_after("spring", at("2085-10-27T00:00Z")).await;
    let ticks = fleet.ticks("spring").await;
    assert_eq!((ticks.len(), ticks[3]), (103, at("2085-07-20T02:30+02")));
    fleet.switch("spring", "pause").await;

    fleet.set_schedule("autumn", in_berlin("30 2 * * *")).await;
    fleet.set_schedule("hourly", in_berlin("0 * * * *")).await;
    stay_down_until(&mut fleet, "2085-10-28T03:30+01").await;
    let hours =
        ["01:00+02", "02:00+02", "02:00+01", "03:00+01"].map(|it| format!("2085-10-28T{it}"));
    assert_ticks(&fleet, "hourly", &hours.each_ref().map(String::as_str)).await;
    fleet.switch("hourly", "pause").await;
    stay_down_until(&mut fleet, "2085-10-29T12:00Z").await;
    assert_ticks(&fleet, "autumn", &["2085-10-28T02:30+02", "2085-10-29T02:30+01"]).await;
}

#[tokio::test]
async fn hosts_follow_an_edit_and_steps_of_the_clock() {
    let mut fleet = Fleet::start(Store::Postgres, "").await;
    stay_down_until(&mut fleet, "2085-01-10T08:10Z").await;
    let settings = |cron, version| json!({"pipeline": "work", "cron": cron, "request": {"version": version}, "overlap": "allow"});
    fleet.set_schedule("report", settings("0 * * * *", 1)).await;
    fleet.set_schedule("report", settings("30 * * * *", 2)).await;
    set_clock(&fleet, "2085-01-10T11:10Z");
    assert_ticks(&fleet, "report", &["2085-01-10T10:30Z"]).await;
    assert_eq!(fleet.made_by("report").await[0]["request"], json!({"version": 2}));
    let recent = fleet.schedule("report").await["recent"].take();
    assert_eq!(each(&recent, "outcome"), json!(["submitted", "skipped", "skipped"]));

    step_back(&fleet, "2085-01-10T10:10Z").await;
    let next_after_a_pause = async || {
        fleet.switch("report", "pause").await;
        time(&fleet.switch("report", "resume").await["upcoming"][0])
    };
    assert_eq!(next_after_a_pause().await, at("2085-01-10T11:30Z"));
    step_back(&fleet, "2085-01-10T05:10Z").await;
    assert_eq!(time(&fleet.schedule("report").await["upcoming"][0]), at("2085-01-10T11:30Z"));
    assert_eq!(next_after_a_pause().await, at("2085-01-10T05:30Z"));
}

#[tokio::test]
async fn a_second_absence_while_the_first_is_made_up_for_loses_no_tick() {
    let mut fleet = Fleet::of_one(Store::Postgres, "").await;
    stay_down_until(&mut fleet, "2085-01-10T00:30Z").await;
    fleet.set_schedule("hourly", with(in_berlin("0 * * * *"), json!({"overlap": "skip"}))).await;
    fleet.host().pause("work").await;
    stay_down_until(&mut fleet, "2085-01-10T02:30Z").await;
    assert_ticks(&fleet, "hourly", &["2085-01-10T01:00Z"]).await;
    stay_down_until(&mut fleet, "2085-01-10T04:30Z").await;
    fleet.host().resume("work").await;
    let hours = [1, 2, 3, 4].map(|hour| format!("2085-01-10T0{hour}:00Z"));
    assert_ticks(&fleet, "hourly", &hours.each_ref().map(String::as_str)).await;
}
