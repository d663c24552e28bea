//! When the host is short of descriptors or memory, items wait and spend no attempt.

use super::*;
use crate::support::gates::gated_site;

async fn start_under(limit: &str, site: &Site) -> Host {
    Host::start(
        site.command_of(tool("prlimit"), &[limit, env!("CARGO_BIN_EXE_drainline"), "serve"]),
    )
    .await
}

#[tokio::test]
async fn calls_take_turns_with_the_descriptors_that_the_host_can_spare() {
    let site = gated_site(&format!("{ONE_STAGE}concurrency = 400\nmax_attempts = 1"));
    let host = start_under("--nofile=256", &site).await;
    let steps = json!([gate(), {"do": "read_path", "path": "/gates/open"}, write_bytes(10)]);
    let ids = submit_many(&host, 400, &work(steps)).await;
    host.logged("short of file descriptors").await;
    assert_eq!(host.get("/readyz").await.status, 200);
    site.write("gates/open", "go");
    all_succeed(&host, 400).await;
    let last = host.job(&ids[399]).await;
    assert_eq!(last["items"][0]["emitted"], json!([{"ok": "go"}]));
    assert_eq!(host.download(&last["artifacts"][0]).await, pattern(10));
}

#[tokio::test]
async fn a_call_waits_for_sockets_that_others_hold_and_fails_if_there_are_never_enough() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let site = Site::new(&format!("{ONE_STAGE}max_attempts = 1\ngrants.http = [{url:?}]"));
    // That leaves 22 for calls.
    let host = start_under("--nofile=160", &site).await;
    let requests = |count| work(json!([{"do": "http", "url": url, "count": count}]));
    let ids = submit_many(&host, 2, &requests(15)).await;
    let waiting = host.logged("item could not run").await;
    assert_contains(&waiting["error"], "short of file descriptors");
    assert_eq!(host.run("work", json!({})).await["state"], "succeeded");
    for id in &ids {
        assert_eq!(act(&host, id, "cancel").await.json["items"][0]["attempt"], 1);
    }
    assert_contains(&host.run("work", requests(30)).await["items"][0]["error"], "descriptor limit");
}

#[tokio::test]
async fn items_wait_for_address_space() {
    let site = gated_site(&format!("{ONE_STAGE}concurrency = 64\nmax_attempts = 1"));
    let host = start_under(&format!("--as={}", 2u64 << 30), &site).await;
    submit_many(&host, 100, &work(json!([{"do": "allocate", "bytes": 20 * MIB}, gate()]))).await;
    assert_contains(&host.logged("item could not run").await["error"], "short of memory");
    site.write("gates/open", "");
    all_succeed(&host, 100).await;
}
