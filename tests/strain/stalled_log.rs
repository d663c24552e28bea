//! Nothing waits for the log's reader.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

#[tokio::test]
async fn work_and_the_stop_go_on_while_the_log_is_not_read_and_lost_lines_are_counted() {
    let site = Site::new(&format!("shutdown.grace = \"60s\"\n{ONE_STAGE}"));
    let mut child =
        site.command(&["serve", "--log-format", "json"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut read_until = async |words: &str| loop {
        let line =
            tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        if line.contains(words) {
            break serde_json::from_str::<Value>(&line).unwrap();
        }
    };
    let (url, client) = (read_until("listening").await["url"].take(), client());
    let ask = |method, path: &str| {
        client.request(method, format!("{}{path}", text(&url))).bearer_auth(TOKEN)
    };
    let print_12_mb = async |ended: usize| {
        let request = work(json!([{"do": "log", "text": "x".repeat(4000), "times": 500}]));
        for _ in 0..6 {
            assert_eq!(Reply::to(ask(Method::POST, "/api/work").json(&request)).await.status, 202);
        }
        let stats = async || Reply::to(ask(Method::GET, "/api/v1/stats")).await.json;
        until("the jobs", async || stats().await["jobs"]["succeeded"] == ended).await;
    };

    print_12_mb(6).await;
    assert_eq!(Reply::to(ask(Method::GET, "/readyz")).await.status, 200);
    let metrics = Reply::to(ask(Method::GET, "/metrics")).await.text();
    let dropped =
        metrics.lines().find_map(|line| line.strip_prefix("drainline_log_lines_dropped_total "));
    let dropped: u64 = dropped.unwrap().parse().unwrap();
    let reported = read_until("lines were dropped").await["lines"].as_u64().unwrap();
    assert!(
        dropped > 500 && reported >= dropped,
        "{dropped} were counted, and {reported} reported"
    );

    print_12_mb(12).await;
    let pid = rustix::process::Pid::from_raw(child.id().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, Signal::TERM).unwrap();
    let exit = tokio::time::timeout(std::time::Duration::from_secs(30), child.wait()).await;
    assert_eq!(exit.expect("the stop waited for the log").unwrap().code(), Some(0));
}
