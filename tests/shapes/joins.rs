//! When a join makes its item, and what that item is given.

use super::rig::*;

const FLAT: &str = r#"
[pipelines]
site.start = "fan"

[stages.fan]
next = ["part"]
[stages.part]
next = ["leaf"]
[stages.leaf]
next = ["all"]
concurrency = 6
[stages.all]
join = true
next = ["after"]
[stages.after]
"#;

const NESTED: &str = r#"
[pipelines]
book.start = "book"

[stages.book]
next = ["chapter"]
[stages.chapter]
next = [{ stage = "page", when = { "/kind" = ["page"] } }]
[stages.page]
next = ["bind", "tally"]
[stages.bind]
join = "chapter"
next = ["proof"]
[stages.tally]
join = "chapter"
join_empty = true
[stages.proof]
next = ["shelf"]
[stages.shelf]
join = true
"#;

on_both_stores!(
    arrivals_are_in_emit_order_whatever_ended_first,
    an_inner_join_runs_for_each_scope_and_the_outer_after_all,
);

fn artifact_names() -> Value {
    json!({"do": "artifact_names"})
}

/// Items end in reverse, two stages deep. Values and files still come in emit order, in pages of
/// any size, and a later item inherits the join's files and not the arrivals'.
async fn arrivals_are_in_emit_order_whatever_ended_first(store: Store) {
    let rig = Rig::start(store, FLAT).await;
    let steps = json!({
        "fan": [write("fan"), fan(3)],
        "part": [gate_named("{input.n}"), {"do": "fan", "count": 2, "value": {"is": "{input.n}.{n}"}}],
        "leaf": [gate_named("{input.is}"), write("{input.is}"), say("{input.is}a"), say("{input.is}b")],
        "all": [read_arrivals(), {"do": "arrivals", "page": 5, "contents": true}, artifact_names(), write("all")],
        "after": [artifact_names(), read_arrivals()],
    });
    let id = rig.begin("site", steps).await;
    let leaves = ["0.0", "0.1", "1.0", "1.1", "2.0", "2.1"];
    for (stage, gates) in [("part", &["0", "1", "2"][..]), ("leaf", &leaves)] {
        for (gate, ended) in gates.iter().rev().zip(1..) {
            assert!(items_in(&rig.job(&id).await, "all").is_empty());
            rig.open_gate(gate);
            rig.counts(&id, stage, "succeeded", ended).await;
        }
    }

    let job = rig.succeeded(&id).await;
    let join = only(&job, "all");
    assert_eq!((&join["input"], &join["parent"]), (&joined(12, 0), &Value::Null));
    let expected = leaves.into_iter().flat_map(|name| {
        let leaf = items_in(&job, "leaf").into_iter().find(|it| it["input"]["is"] == name).unwrap();
        [("a", vec![name]), ("b", vec![])].map(|(letter, files)| {
            let value = json!({"n": 0, "is": format!("{name}{letter}")});
            json!({"value": value, "sender": leaf["id"], "outputs": files, "contents": files})
        })
    });
    let expected = Value::from_iter(expected);
    let emitted = json!([
        {"ok": {"count": 12, "pages": 1, "arrivals": expected}},
        {"ok": {"count": 12, "pages": 3, "arrivals": expected}},
        {"ok": leaves},
    ]);
    assert_eq!(join["emitted"], emitted);
    assert_eq!(items_in(&job, "after")[0]["emitted"], json!([{"ok": ["all"]}, {"ok": null}]));
    rig.assert_sound().await;
}

/// A scope in which nothing is emitted, or no route matches, holds up no outer join, and its own
/// runs only with `join_empty`. An inner join waits for no other scope, and hands on the files of
/// its scope's item and that one's ancestors.
async fn an_inner_join_runs_for_each_scope_and_the_outer_after_all(store: Store) {
    let rig = Rig::start(store, NESTED).await;
    let chapter = |kind: &str, gate: &str| {
        let value = json!({"kind": kind, "is": "{input.n}.{n}", "gate": gate});
        json!([write("chapter {input.n}"), {"do": "fan", "count": 2, "value": value}])
    };
    let chapters = json!({"0": chapter("page", "late"), "1": [], "2": chapter("note", "open"), "3": chapter("page", "open")});
    let steps = json!({
        "book": [write("book"), {"do": "fan", "count": 4, "scripts": chapters}],
        "page": [gate_named("{input.gate}"), write("{input.is}"), say("{input.is}")],
        "bind": [read_arrivals(), write("bound")],
        "proof": [artifact_names()],
        "shelf": [read_arrivals()],
    });
    rig.open_gate("open");
    let id = rig.begin("book", steps).await;
    rig.counts(&id, "tally", "succeeded", 3).await;
    let job = rig.counts(&id, "proof", "succeeded", 1).await;
    assert_eq!(arrived(only(&job, "bind"), "is"), json!(["3.0", "3.1"]));
    assert!(items_in(&job, "shelf").is_empty());

    rig.open_gate("late");
    let job = rig.succeeded(&id).await;
    let by_chapter = |stage| {
        let of = |chapter: &Value| {
            let own = items_in(&job, stage).into_iter().filter(|it| it["parent"] == chapter["id"]);
            own.map(|item| item["input"].clone()).collect::<Value>()
        };
        items_in(&job, "chapter").into_iter().map(of).collect::<Value>()
    };
    let (two, none) = (joined(2, 0), joined(0, 0));
    assert_eq!(by_chapter("bind"), json!([[two], [], [], [two]]));
    assert_eq!(by_chapter("tally"), json!([[two], [none], [none], [two]]));
    let inherited = json!([["book", "chapter 0", "bound"], ["book", "chapter 3", "bound"]]);
    assert_eq!(arrived(only(&job, "shelf"), "ok"), inherited);

    let empty = rig.succeeded(&rig.begin("book", json!({"book": []})).await).await;
    assert_eq!(each(&empty["items"], "stage"), json!(["book"]));
    rig.assert_sound().await;
}

/// The last two items end at the same moment on two hosts, and the join makes one item.
#[tokio::test]
async fn a_join_runs_once_when_its_last_items_end_on_two_hosts() {
    let rig =
        Rig::start(Store::Postgres, &FLAT.replace("concurrency = 6", "concurrency = 1")).await;
    let site = rig.other_site();
    let other = site.start().await;
    let leaf = json!([log("at the gate"), gate_named("{job}"), {"do": "emit"}]);
    for round in 1..=10 {
        let steps = json!({"fan": [fan(2)], "leaf": leaf, "all": [read_arrivals()]});
        let id = rig.begin("site", steps).await;
        for host in [&rig.host, &other] {
            host.logged_times("at the gate", round).await;
        }
        rig.open_gate(&id);
        let job = rig.succeeded(&id).await;
        assert_eq!(arrived(only(&job, "all"), "n"), json!([0, 1]));
    }
    rig.assert_sound().await;
}
