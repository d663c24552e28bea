//! `/api/v1/schedules`

use super::super::erasure::{erase, erased};
use super::*;

on_both_stores!(
    ticks_follow_each_edit_and_invent_no_past,
    schedules_are_listed_by_name_and_go_with_their_owner,
    a_run_by_hand_is_a_submit_and_moves_no_tick,
);

fn escaped(name: &str) -> String {
    name.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

async fn ticks_follow_each_edit_and_invent_no_past(store: Store) {
    let fleet = Fleet::start(store, "").await;
    fleet.set_schedule("report", rarely(json!({"request": {"version": 1}}))).await;
    let edited = Timestamp::now();
    let settings = each_second(json!({"pipeline": "other", "request": {"version": 2}}));
    fleet.set_schedule("report", settings.clone()).await;
    let first = fleet.made_after("report", Timestamp::UNIX_EPOCH).await;
    assert!(tick_of(&first) + ROUNDING > edited, "{first:#}");
    assert_eq!([&first["pipeline"], &first["request"]], [&json!("other"), &json!({"version": 2})]);

    assert_eq!(fleet.ask(Method::DELETE, "report").await.status, 204);
    for path in ["report/pause", "report/resume", "report/run"] {
        assert_problem(&fleet.ask(Method::POST, path).await, 404, "schedule");
    }
    for method in [Method::GET, Method::DELETE] {
        assert_problem(&fleet.ask(method, "report").await, 404, "schedule");
    }
    fleet.set_schedule("report", settings).await;
    fleet.next_job("report").await;
    assert_eq!(fleet.made_by("report").await[0]["id"], first["id"]);

    let schedule = fleet.switch("report", "pause").await;
    assert_eq!([&schedule["paused"], &schedule["upcoming"]], [&json!(true), &json!([])]);
    let before = fleet.ticks("report").await.len();
    sleep_until(Timestamp::now() + SECOND + SECOND / 4).await;
    let resumed = Timestamp::now();
    assert_eq!(list(&fleet.switch("report", "resume").await["upcoming"]).len(), 5);
    fleet.made_after("report", resumed).await;
    assert!(fleet.ticks("report").await[before] + ROUNDING > resumed);
    fleet.assert_store_is_sound().await;
}

async fn schedules_are_listed_by_name_and_go_with_their_owner(store: Store) {
    let config = format!(
        "schedules.fixed = {{ pipeline = \"work\", cron = {LEAP_DAY:?}, request.user = \"alice\" }}"
    );
    let fleet = Fleet::of_one(store, &config).await;
    let long = "é".repeat(127) + "x";
    let hers = ["100%", "Z", "a b", "a/b", "a?b#c", "it's \"so\"", "pause", &long, "日報"];
    let of = |owner: &str| rarely(json!({"request": {"user": owner}}));
    for name in hers {
        let schedule = fleet.set_schedule(&escaped(name), of("alice")).await;
        assert_eq!([&schedule["name"], &schedule["owner"]], [name, "alice"]);
        // What was read can be put back, and changes nothing.
        assert_eq!(fleet.set_schedule(&escaped(name), schedule.clone()).await, schedule);
    }
    for name in [long.clone() + "x", "a\0b".into()] {
        assert_problem(&fleet.put_schedule(&escaped(&name), &of("alice")).await, 404, "255");
    }
    fleet.set_schedule("handed-on", of("alice")).await;
    fleet.set_schedule("handed-on", of("alice2")).await;
    fleet.set_schedule("nobodys", rarely(json!({}))).await;

    let listed = async |query: &str| {
        let (mut names, mut cursor) = (Vec::new(), String::new());
        loop {
            let path = format!("/api/v1/schedules?limit=2{query}{cursor}");
            let page = answered(fleet.host().get(&path).await, 200);
            assert!(list(&page["schedules"]).len() <= 2 && names.len() < 100);
            names.extend(list(&page["schedules"]).iter().map(|it| text(&it["name"]).to_owned()));
            let Some(next) = page["next_cursor"].as_str() else { return names };
            cursor = format!("&cursor={}", escaped(next));
        }
    };
    let hers_and = |more: &[&'static str]| {
        let mut names = [&hers[..], more].concat();
        names.sort();
        names
    };
    assert_eq!(listed("").await, hers_and(&["fixed", "handed-on", "nobodys"]));
    assert_eq!(listed("&owner=alice").await, hers_and(&["fixed"]));
    assert_eq!(listed("&owner=alice2").await, ["handed-on"]);
    assert_eq!(listed("&owner=ali").await, [""; 0]);
    assert!(!listed("&owner=").await.contains(&"fixed".into()));
    for query in ["limit=0", "limit=1001", "ownr=alice"] {
        assert_eq!(fleet.host().get(&format!("/api/v1/schedules?{query}")).await.status, 400);
    }

    fleet.set_schedule("busy", each_second(json!({"request": {"user": "alice"}}))).await;
    fleet.next_job("busy").await;
    erase(&fleet, "alice").await;
    erased(&fleet, "alice").await;
    assert_eq!(listed("").await, ["fixed", "handed-on", "nobodys"]);
    assert_eq!(fleet.ticks("busy").await, []);
    fleet.assert_store_is_sound().await;
}

async fn a_run_by_hand_is_a_submit_and_moves_no_tick(store: Store) {
    let fleet = Fleet::of_one(store, "").await;
    let request = fleet.body(&job("by-hand").of("alice"));
    let before = fleet.set_schedule("report", rarely(json!({"request": request}))).await;
    let run = async || {
        let request = fleet.host().request(Method::POST, "/api/v1/schedules/report/run");
        Reply::to(request.header("idempotency-key", "once")).await
    };
    let id = answered(run().await, 202)["id"].take();
    let job = fleet.host().succeeded(text(&id)).await;
    let after = fleet.schedule("report").await;
    let tick = &job["schedule"]["tick"];
    let record =
        json!({"tick": tick, "outcome": "submitted", "job": id, "reason": null, "by_hand": true});
    assert_eq!(after, with(before, json!({"recent": [record]})));
    assert_eq!(answered(run().await, 200)["id"], id);
    assert_eq!(fleet.witness.starts(), ["by-hand"]);
    let recent = fleet.schedule("report").await["recent"].take();
    assert_eq!(recent, after["recent"], "a repeat that was answered with its job is no refusal");

    fleet.switch("report", "pause").await;
    let mut ids = Vec::new();
    for _ in 0..11 {
        ids.insert(0, answered(fleet.ask(Method::POST, "report/run").await, 202)["id"].take());
    }
    assert_eq!(each(&fleet.schedule("report").await["recent"], "job"), json!(ids[..10]));
    fleet.all_succeed().await;
}

#[tokio::test]
async fn a_bad_schedule_is_refused_and_leaves_the_old_one() {
    let fleet = Fleet::of_one(Store::Sqlite, "pipelines.other.owner_required = true").await;
    let before = fleet.set_schedule("report", rarely(json!({}))).await;
    for (fields, status, detail) in [
        (json!({"cron": "0 30 2 * * *"}), 400, "five fields"),
        (json!({"cron": "0 0 30 feb *"}), 400, "never comes"),
        (json!({"cron": "61 * * * *"}), 400, "cron"),
        (json!({"cron": "@reboot"}), 400, "@daily"),
        (json!({"cron": null}), 400, "every"),
        (json!({"every": "1h"}), 400, "not both"),
        (json!({"cron": null, "every": "999ms"}), 400, "at least 1s"),
        (json!({"timezone": "Europe/Berln"}), 400, "Europe/Berln"),
        (json!({"time_zone": "UTC"}), 400, "time_zone"),
        (json!({"missed": "some"}), 400, "latest"),
        (json!({"overlap": "queue"}), 400, "allow"),
        (json!({"spread": "wide"}), 400, "spread"),
        (json!({"request": [1]}), 400, "object"),
        (json!({"request": {"a": "x".repeat(64 << 10)}}), 400, "64 KiB"),
        (json!({"pipeline": "absent"}), 422, "absent"),
        (json!({"pipeline": "other"}), 422, "/user"),
    ] {
        assert_problem(&fleet.put_schedule("report", &rarely(fields)).await, status, detail);
    }
    assert_problem(&fleet.put_schedule("report", &json!({"every": "1h"})).await, 400, "pipeline");
    assert_eq!(fleet.schedule("report").await, before);

    let upcoming = async |cron: &str| {
        fleet.set_schedule("report", rarely(json!({"cron": cron}))).await["upcoming"].take()
    };
    for cron in ["0 0 * * 7", " 0  0\t* * SUN ", "0 0 * * Sunday", "@Weekly"] {
        assert_eq!(upcoming(cron).await, upcoming("0 0 * * 0").await, "{cron}");
    }
}
