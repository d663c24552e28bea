//! Up to a limit an item succeeds. Past it, it fails at once and the error names the limit.

use super::tiny::Tiny;
use super::web::Web;
use super::{item, mebibytes, probe};
use crate::support::*;

const MIB: u64 = 1 << 20;

/// `work` with more settings, and a stage that emits its failure notices.
fn site(settings: &str) -> Site {
    let failed = "[stages.failed]\nplugin = \"scripted\"";
    Site::new(&format!("{ONE_STAGE}on_failure = \"failed\"\n{settings}\n{failed}"))
}

async fn fits(host: &Host, steps: Value) {
    let item = item(host, steps.clone()).await;
    assert_eq!(item["state"], "succeeded", "{steps}: {}", item["error"]);
}

async fn breaks(host: &Host, steps: Value, limit: &str) {
    let id = host.submit("work", json!({"steps": {"work": steps}})).await;
    let job = host
        .job_when(&id, |job| job["items"][0]["error"].is_string() || job["state"] == "succeeded")
        .await;
    assert_contains(&job["items"][0]["error"], limit);
    let job = host.ended(&id).await;
    assert_eq!(job["items"][0]["attempt"], 1);
    assert_eq!(job["items"][1]["emitted"][0]["data"]["reason"], "limit");
    assert_eq!((&job["items"][0]["emitted"], &job["artifacts"]), (&json!([]), &json!([])));
}

#[tokio::test]
async fn a_hand_over_counts_once_for_each_next_stage() {
    let names = Vec::from_iter((0..64).map(|number| format!("s{number}")));
    let stages = names.iter().map(|name| format!("[stages.{name}]\nplugin = \"scripted\"\n"));
    let site = site(&format!("next = {names:?}\n{}", String::from_iter(stages)));
    let host = site.start().await;
    let full = json!({"do": "emit", "bytes": MIB});
    breaks(&host, json!([full, {"do": "emit", "value": 1}]), "hand-over limit").await;

    for name in &names {
        host.pause(name).await;
    }
    let id = host.submit("work", json!({"steps": {"work": [full]}})).await;
    let job = host.job_when(&id, |job| job["items"][1].is_object()).await;
    assert_eq!(job["items"][0]["state"], "succeeded", "{}", job["items"][0]["error"]);
}

#[tokio::test]
async fn memory_and_stack() {
    let site = site("memory = \"32MiB\"");
    let host = site.start().await;
    let allocate = |bytes: u64| json!([{"do": "allocate", "bytes": bytes}]);
    breaks(&host, allocate(32 * MIB), "memory limit: the stage's `memory` is 32.0 MiB").await;
    breaks(&host, json!([{"do": "recurse"}]), "stack limit").await;
    // Together they would not fit: each call has a fresh instance.
    fits(&host, allocate(24 * MIB)).await;
    fits(&host, allocate(24 * MIB)).await;
}

#[tokio::test]
async fn all_memories_and_tables_count_toward_the_memory_limit() {
    let grow = |memory: &str| format!("(drop (memory.grow {memory} (i32.const 8)))");
    let (one, both) = (grow("$heap"), grow("$heap") + &grow("$more"));
    let table = one.clone() + "(drop (table.grow (ref.null func) (i32.const 90000)))";
    for (fields, body, fit) in [
        ("(memory $more 0) (table 0 funcref)", &*one, true),
        ("(memory $more 0)", &both, false),
        ("(table 0 funcref)", &table, false),
        ("(memory 100)", "", false),
    ] {
        let site = Site::new(&format!("{ONE_STAGE}memory = \"2MiB\"").replace("scripted", "tiny"));
        site.write("plugins/tiny.wasm", Tiny { fields, body, ..Tiny::saying("fits") }.wasm());
        let item = item(&site.start().await, json!([])).await;
        match fit {
            true => assert_eq!(item["emitted"][0], "fits"),
            false => assert_contains(&item["error"], "memory limit"),
        }
    }
}

#[tokio::test]
async fn output_and_files() {
    let site = site("max_output = \"1MiB\"");
    let host = site.start().await;
    let write = |name: &str, bytes: u64| json!({"do": "write", "name": name, "bytes": bytes, "scratch": name == "scratch"});
    let limit = "output limit: max_output is 1.0 MiB";
    breaks(&host, json!([write("a", MIB + 1)]), limit).await;
    breaks(&host, json!([write("a", MIB), {"do": "checkpoint"}, write("scratch", 1)]), limit).await;
    breaks(&host, json!([write("a", MIB), {"do": "suspend"}, write("b", 1)]), limit).await;
    until("their files to go", async || files_under(&site.path("data/artifacts")).is_empty()).await;
    fits(&host, json!([write("a", MIB), {"do": "discard", "name": "a"}, write("b", MIB)])).await;

    let open = |count: u64| json!([{"do": "open_files", "count": count, "scratch": true}]);
    fits(&host, open(1000)).await;
    breaks(&host, open(1001), "file limit: an item may have 1000 files").await;
}

#[tokio::test]
async fn emitted_values_and_checkpoints() {
    let site = site("");
    let host = site.start().await;
    let emit = |bytes: u64, times: u64| json!({"do": "emit", "bytes": bytes, "times": times});
    let in_all = "emit limit: an item may emit 100000 values and 16.0 MiB in all";
    fits(&host, json!([emit(MIB, 1), emit(2, 99_999)])).await;
    breaks(&host, json!([emit(MIB + 1, 1)]), "emit limit: one value may be 1.0 MiB").await;
    breaks(&host, json!([emit(2, 100_001)]), in_all).await;
    breaks(&host, json!([emit(MIB, 16), emit(2, 1)]), in_all).await;
    breaks(&host, json!([emit(2, 1), {"do": "suspend"}, emit(2, 100_000)]), in_all).await;
    let junk = item(&host, json!([{"do": "emit", "raw": "{"}])).await;
    assert_contains(&junk["error"], "an emitted value must be JSON");

    let checkpoint = |bytes: u64| json!([{"do": "checkpoint", "bytes": bytes}]);
    fits(&host, checkpoint(MIB)).await;
    breaks(&host, checkpoint(MIB + 1), "checkpoint limit: its state may be 1.0 MiB").await;
}

#[tokio::test]
async fn handles_transfers_headers_and_random_bytes() {
    let site = site("");
    let host = site.start().await;
    let hold = |count: u64| json!([{"do": "hold_handles", "count": count}]);
    fits(&host, hold(2040)).await;
    breaks(&host, hold(2049), "handle limit: a call may hold 2048").await;

    breaks(&host, json!([{"do": "emit", "bytes": 17 * MIB}]), "transfer limit: one call").await;
    let write = json!({"do": "write", "name": "a", "bytes": 16 * MIB + 1, "scratch": true});
    let read = |offset: u64| json!({"do": "read", "name": "a", "scratch": true, "offset": offset, "max": u32::MAX});
    fits(&host, json!([write, read(16 * MIB)])).await;
    breaks(&host, json!([write, read(0)]), "transfer limit: one read may return 16.0 MiB").await;

    let headers = json!({"x-long": "x".repeat(33 * 1024)});
    let request = json!([{"do": "http", "url": Web::plain().origin, "headers": headers}]);
    breaks(&host, request, "header limit: one set of HTTP headers may be 32.0 KiB").await;

    assert_eq!(probe(&host, json!({"do": "random", "bytes": MIB})).await["ok"], MIB);
    breaks(&host, json!([{"do": "random", "bytes": MIB + 1}]), "random limit").await;
}

#[tokio::test]
async fn unsent_mail() {
    let draft = "(drop (call $draft (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) \
                 (i32.const 0) (i32.const 1048576)))";
    let site = Site::new(&ONE_STAGE.replace("scripted", "tiny"));
    site.write("plugins/tiny.wasm", Tiny { body: &draft.repeat(9), ..Tiny::saying("") }.wasm());
    let item = item(&site.start().await, json!([])).await;
    assert_contains(&item["error"], "mail limit: a call may hold 8.0 MiB");
}

#[tokio::test]
async fn the_hosts_memory_does_not_grow_with_what_a_guest_prints_writes_or_transfers() {
    const FLOOD: u64 = 128 * MIB;
    let web = Web::plain();
    let site = site(&format!("memory = \"16MiB\"\ngrants.http = [\"{}\"]", web.origin));
    let host = site.start().await;
    fits(&host, json!([])).await;
    // Starts the high-water mark afresh, now that the compile is over.
    std::fs::write(format!("/proc/{}/clear_refs", host.pid), "5").unwrap();
    let before = mebibytes(&host, "VmHWM");

    fits(&host, json!([{"do": "log", "text": "x".repeat(FLOOD as usize / 256), "times": 256}]))
        .await;
    fits(&host, json!([{"do": "write", "name": "a", "bytes": FLOOD, "scratch": true}])).await;
    let download = json!({"do": "http", "url": web.url(&format!("/bytes/{FLOOD}"))});
    assert_eq!(probe(&host, download).await["ok"]["size"], FLOOD);
    for _ in 0..8 {
        breaks(&host, json!([{"do": "allocate", "bytes": FLOOD}]), "memory limit").await;
    }
    let grown = mebibytes(&host, "VmHWM").saturating_sub(before);
    assert!(grown < 96, "its peak grew by {grown} MiB");
}
