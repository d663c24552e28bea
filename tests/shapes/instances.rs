//! Instances that serve more than one item.

use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::receiver::{Answer, Receiver};
use crate::support::*;

const MIB: u64 = 1 << 20;

/// A request's `script` is its item's, and its `user` the owner.
fn config(settings: &str) -> String {
    format!(
        r#"
        [pipelines.work]
        start = "work"
        owner_by = "/user"

        [stages.work]
        plugin = "scripted"
        backoff = "1ms"
        {settings}
        "#
    )
}

fn reusing(settings: &str) -> String {
    config(&format!("items_per_instance = 1000\n{settings}"))
}

async fn item(host: &Host, user: &str, script: Value) -> Value {
    host.run("work", json!({"user": user, "script": script})).await["items"][0].take()
}

async fn emitted(host: &Host, user: &str, script: Value) -> Value {
    let mut item = item(host, user, script).await;
    assert_eq!((&item["state"], &item["attempt"]), (&json!("succeeded"), &json!(1)), "{item:#}");
    item["emitted"].take()
}

/// How many items the instance that takes this user's next one has then had.
async fn served(host: &Host, user: &str) -> Value {
    emitted(host, user, json!([{"do": "recall"}])).await[0]["served"].take()
}

#[tokio::test]
async fn an_instance_serves_up_to_its_count_and_by_default_one_item() {
    for (settings, expected) in [("items_per_instance = 3", [1, 2, 3, 1, 2, 3, 1]), ("", [1; 7])] {
        let site = Site::new(&config(settings));
        let host = site.start().await;
        for expected in expected {
            assert_eq!(served(&host, "alice").await, expected, "{settings}");
        }
    }
}

#[tokio::test]
async fn nothing_of_one_owners_item_is_in_an_instance_that_serves_another() {
    let site = Site::new(&reusing("concurrency = 4"));
    let host = site.start().await;
    let leave = json!([
        {"do": "remember", "value": "of alice"},
        {"do": "log", "text": "of alice"},
        {"do": "log", "text": "of alice", "stderr": true},
        {"do": "write", "name": "a.txt", "text": "of alice"},
        {"do": "keep_file", "name": "a.txt"},
    ]);
    emitted(&host, "alice", leave).await;
    for user in ["bob", "Alice", ""] {
        let look = json!([{"do": "recall"}, {"do": "use_kept"}, {"do": "log", "text": "own"}]);
        let item = item(&host, user, look).await;
        let nothing = json!([{"remembered": [], "served": 1, "calls": 1}, {"ok": null}]);
        assert_eq!((&item["emitted"], &item["log"]), (&nothing, &json!("own\n")), "{user:?}");
    }
    let own = emitted(&host, "alice", json!([{"do": "recall"}])).await;
    assert_eq!(own[0]["remembered"], json!(["of alice"]));
}

#[tokio::test]
async fn owners_that_run_at_once_never_share_an_instance() {
    let site = Site::new(&reusing("concurrency = 3"));
    let host = site.start().await;
    let script = json!([{"do": "remember", "value": "{input.user}"}, {"do": "recall"}]);
    let mut jobs = Vec::new();
    host.pause("work").await;
    for user in ["alice", "bob", "carol"].repeat(30) {
        jobs.push((user, host.submit("work", json!({"user": user, "script": script})).await));
    }
    host.resume("work").await;
    let mut longest = 0;
    for (user, id) in jobs {
        let job = host.succeeded(&id).await;
        let remembered = job["items"][0]["emitted"][0]["remembered"].as_array().unwrap();
        assert!(remembered.iter().all(|it| it == user), "{user}: {remembered:?}");
        longest = longest.max(remembered.len());
    }
    assert!(longest > 1);
}

#[tokio::test]
async fn each_item_has_its_own_log_and_last_words() {
    let site = Site::new(&reusing("max_attempts = 1"));
    let host = site.start().await;
    let say = |text: &str| json!({"do": "log", "text": text, "stderr": true});
    assert_eq!(item(&host, "alice", json!([say("first")])).await["log"], "first\n");
    let request = json!({"user": "alice", "script": [say("second"), {"do": "exit", "code": 1}]});
    let job = host.run("work", request).await;
    assert_eq!(job["items"][0]["log"], "second\n");
    assert!(text(&job["items"][0]["error"]).ends_with("returning: second"), "{job:#}");
    assert_eq!(host.logged("second").await["job"], job["id"]);
}

#[tokio::test]
async fn a_kept_file_reaches_neither_its_own_item_nor_the_next() {
    let site = Site::new(&reusing(""));
    let host = site.start().await;
    let write = |text: &str| json!({"do": "write", "name": "a.txt", "text": text});
    let run = async |script| host.run("work", json!({"user": "alice", "script": script})).await;
    let first = run(json!([write("first"), {"do": "keep_file", "name": "a.txt"}])).await;
    let second =
        run(json!([write("second"), {"do": "use_kept"}, {"do": "use_kept", "text": "!"}])).await;
    for probe in [0, 1] {
        assert_contains(&second["items"][0]["emitted"][probe]["error"], "an earlier call");
    }
    assert_eq!(host.download(&first["artifacts"][0]).await, b"first");
    assert_eq!(host.download(&second["artifacts"][0]).await, b"second");
}

#[tokio::test]
async fn a_kept_artifact_cannot_be_read() {
    let site = Site::new(
        &TWO_STAGES.replace("name = \"notify\" }", "name = \"notify\" }\nitems_per_instance = 9"),
    );
    let host = site.start().await;
    let write = json!([{"do": "write", "name": "a.txt", "text": "words"}, {"do": "emit"}]);
    let probe = async |notify: Value| {
        let mut job = host.run("dump", json!({"steps": {"dump": write, "notify": notify}})).await;
        job["items"][1]["emitted"][0].take()
    };
    assert_eq!(probe(json!([{"do": "keep_artifact"}, {"do": "use_kept"}])).await["ok"], "words");
    assert_contains(&probe(json!([{"do": "use_kept"}])).await["error"], "an earlier call");
}

#[tokio::test]
async fn any_end_but_done_drops_the_instance() {
    let site = Site::new(&reusing("max_attempts = 1\nconcurrency = 1\ntimeout = \"3s\""));
    let host = site.start().await;
    for step in [
        json!({"do": "fail"}),
        json!({"do": "fail", "permanent": true}),
        json!({"do": "panic"}),
        json!({"do": "spin"}),
        json!({"do": "zip", "call": {"add_empty": 1}}),
    ] {
        served(&host, "alice").await;
        assert_eq!(item(&host, "alice", json!([step])).await["state"], "failed", "{step}");
        assert_eq!(served(&host, "alice").await, 1, "{step}");
    }
    for step in [json!({"do": "suspend"}), json!({"do": "resume_on", "ms": 1})] {
        let resumed = emitted(&host, "alice", json!([step, {"do": "recall"}])).await;
        assert_eq!(resumed[0]["served"], 1, "{step}");
    }
}

#[tokio::test]
async fn a_request_that_is_left_open_drops_the_instance() {
    let web = Receiver::start(|_| Answer::new(200, "words")).await;
    let site = Site::new(&reusing(&format!("grants.http = [\"{}\"]", web.url)));
    let host = site.start().await;
    for (leave_open, expected) in [(false, 2), (true, 1)] {
        let get = json!({"do": "http", "url": web.url, "leave_open": leave_open});
        emitted(&host, "alice", json!([get])).await;
        assert_eq!(served(&host, "alice").await, expected);
    }
}

#[tokio::test]
async fn a_reload_or_a_new_version_drops_the_instance() {
    let site = Site::new(&reusing(""));
    let host = site.start().await;
    assert_eq!([served(&host, "alice").await, served(&host, "alice").await], [1, 2]);
    site.configure(&reusing("config.changed = true"));
    host.logged("config reloaded").await;
    assert_eq!([served(&host, "alice").await, served(&host, "alice").await], [1, 2]);

    let old = item(&host, "alice", json!([])).await["plugin_digest"].take();
    site.swap_plugin();
    let first = eventually("the new version", async || {
        Some(item(&host, "alice", json!([{"do": "recall"}])).await)
            .filter(|item| item["plugin_digest"] != old)
    });
    assert_eq!(first.await["emitted"][0]["served"], 1);
    assert_eq!(served(&host, "alice").await, 2);
}

#[tokio::test]
async fn a_replaced_folder_is_seen_by_the_next_item() {
    let site = Site::new(&reusing("grants.read.\"/f\" = \"folder\""));
    site.write("folder/page", "old");
    let host = site.start().await;
    let read = async || {
        let script = json!([{"do": "read_path", "path": "/f/page"}, {"do": "recall"}]);
        let values = emitted(&host, "alice", script).await;
        json!([values[0]["ok"], values[1]["served"]])
    };
    assert_eq!([read().await, read().await], [json!(["old", 1]), json!(["old", 2])]);
    std::fs::rename(site.path("folder"), site.path("former")).unwrap();
    site.write("folder/page", "new");
    assert_eq!(read().await, json!(["new", 1]));
}

#[tokio::test]
async fn idle_instances_are_at_most_concurrency_and_are_freed_in_the_end() {
    let site = Site::new(&reusing("concurrency = 2\nmemory = \"256MiB\""));
    let host = site.start().await;
    for user in ["alice", "bob", "carol"] {
        served(&host, user).await;
    }
    for (user, expected) in [("bob", 2), ("carol", 2), ("alice", 1)] {
        assert_eq!(served(&host, user).await, expected, "{user}");
    }

    emitted(&host, "alice", json!([{"do": "allocate", "bytes": 128 * MIB}])).await;
    let holding = host.resident();
    until("the memory to be freed", async || host.resident() < holding - 100 * MIB).await;
    assert_eq!(served(&host, "alice").await, 1);
}

#[tokio::test]
async fn an_idle_instance_gives_up_descriptors_that_another_stage_needs() {
    let folders = (0..200).map(|n| format!("grants.read.\"/{n}\" = \"folder\"\n"));
    let folders = String::from_iter(folders);
    let other = "[pipelines.other]\nstart = \"other\"\n[stages.other]\nplugin = \"scripted\"";
    let site = Site::new(&reusing(&format!("{folders}{other}\n{folders}")));
    site.write("folder/.keep", "");
    let serve = ["-c", "ulimit -n 1024 && exec \"$0\" serve", env!("CARGO_BIN_EXE_drainline")];
    let host = Host::start(site.command_of("sh", &serve)).await;
    assert_eq!([served(&host, "alice").await, served(&host, "alice").await], [1, 2]);
    let other = host.run("other", json!({})).await;
    assert_eq!(each(&other["items"][0]["attempts"], "outcome"), json!(["succeeded"]));
    host.logged("short of file descriptors").await;
    assert_eq!(served(&host, "alice").await, 1);
}

#[tokio::test]
async fn what_an_item_may_spend_begins_anew_for_each() {
    let site = Site::new(&reusing("max_output = \"3MiB\"\nmemory = \"128MiB\""));
    let host = site.start().await;
    let script = json!([
        {"do": "recall"},
        {"do": "emit", "bytes": MIB, "times": 9},
        {"do": "write", "name": "big", "bytes": 2 * MIB},
        {"do": "log", "text": "chatter", "times": 600},
    ]);
    for expected in [1, 2] {
        assert_eq!(emitted(&host, "alice", script.clone()).await[0]["served"], expected);
    }
    host.logged_times("chatter", 1200).await;
}

async fn a_limit_broken_in_a_used_instance_costs_no_attempt(store: Store) {
    let deployment = Deployment::new(store, &reusing("memory = \"64MiB\"\nmax_attempts = 1"));
    let host = deployment.start().await;
    let leak = |size: u64| json!([{"do": "allocate", "bytes": size * MIB}, {"do": "recall"}]);
    emitted(&host, "alice", leak(40)).await;
    let second = item(&host, "alice", leak(40)).await;
    assert_eq!(each(&second["attempts"], "outcome"), json!(["interrupted", "succeeded"]));
    assert_contains(&second["attempts"][0]["error"], "memory limit");
    assert_eq!([&second["attempt"], &second["emitted"][0]["served"]], [1, 1]);

    let too_large = item(&host, "alice", leak(80)).await;
    assert_eq!(each(&too_large["attempts"], "outcome"), json!(["interrupted", "failed"]));
    assert!(text(&too_large["error"]).starts_with("memory limit"), "{too_large:#}");
}

on_both_stores!(a_limit_broken_in_a_used_instance_costs_no_attempt);
