//! `drainline jobs submit --lines`.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use super::*;

fn command(site: &Site, host: &Host, more: &[&str]) -> tokio::process::Command {
    site.command(&[&["jobs", "--url", &host.url, "submit", "work", "--lines"], more].concat())
}

#[tokio::test]
async fn each_refusal_names_its_line_and_a_mended_file_repeats_no_job() {
    let site = Site::new(&one_stage("unique_by = '/n'", ""));
    let host = site.start().await;
    host.pause("work").await;
    let mut lines = Vec::from_iter((1..=1200).map(|n| format!("{{\"n\": {n}}}")));
    let good = lines.clone();
    for (number, line) in [(2, " "), (3, "{\"n\": 3},"), (4, "[4]"), (1100, "{}")] {
        lines[number - 1] = line.into();
    }
    lines[4] = json!({"n": 5, "pad": "x".repeat(3 << 20)}).to_string();
    site.write("jobs.jsonl", format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")));
    let args = ["jobs.jsonl", "--idempotency-key", "import", "--priority", "low"];
    let ran = Ran::of(&mut command(&site, &host, &args)).await;
    ran.assert_failed(1, "4 of 1199 lines were refused");
    let refusals = [
        "3: the body is not valid JSON",
        "4: the body must be",
        "5: the request is larger",
        "1100: the request needs",
    ];
    for (line, start) in ran.stderr.lines().zip(refusals) {
        assert!(line.starts_with(&format!("line {start}")), "{line}");
    }
    let stored = exactly(&host, 1195).await;
    assert!(ran.stdout.lines().eq(stored.iter().map(|job| text(&job["id"]))));
    assert_eq!(stored[1194]["priority"], "low");

    site.write("jobs.jsonl", good.join("\n"));
    let ran = Ran::of(command(&site, &host, &args).arg("--json")).await;
    assert_contains(&ran.stderr, "5 submitted, 1195 repeated or merged, 0 refused");
    let results = Value::from_iter(ran.ok().lines().take(3).map(|it| it.parse::<Value>().unwrap()));
    assert_eq!(
        [each(&results, "line"), each(&results, "status")],
        [json!([1, 2, 3]), json!([200, 202, 202])]
    );

    Ran::of(&mut command(&site, &host, &["none.jsonl"]))
        .await
        .assert_failed(1, "cannot read none.jsonl");
    Ran::of(&mut command(&site, &host, &["jobs.jsonl", "--delay", "soon"]))
        .await
        .assert_failed(1, "delay: ");
    Ran::of(&mut command(&site, &host, &["jobs.jsonl", "--idempotency-key", "é"]))
        .await
        .assert_failed(1, "up to 234 printable");
    Ran::of(&mut command(&site, &host, &["jobs.jsonl", "--wait"])).await.assert_failed(2, "--wait");
}

#[tokio::test]
async fn lines_from_stdin_outlast_a_crash_of_the_host() {
    let site = Site::new(&format!("listen = '127.0.0.1:{}'\n{ONE_STAGE}", free_port()));
    let mut host = site.start().await;
    host.pause("work").await;
    let mut submit = command(&site, &host, &["-"]);
    let mut child = submit.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let lines = |numbers: std::ops::Range<u32>| {
        String::from_iter(numbers.map(|n| format!("{{\"n\": {n}}}\n")))
    };
    stdin.write_all(lines(0..2001).as_bytes()).await.unwrap();
    until("two bulks", async || host.stats().await["jobs"]["queued"] == 2000).await;
    host.kill().await;
    stdin.write_all(lines(2001..2100).as_bytes()).await.unwrap();
    drop(stdin);
    let host = site.start().await;
    assert!(child.wait().await.unwrap().success());
    assert_eq!(requested(&exactly(&host, 2100).await, "n"), Value::from_iter(0..2100));
}

#[tokio::test]
async fn a_random_key_is_told_before_any_job_is_sent() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    site.write("jobs.jsonl", "{}\n");
    let first = Ran::of(&mut command(&site, &host, &["jobs.jsonl"])).await;
    let (_, key) = first.stderr.lines().next().unwrap().split_once("--idempotency-key ").unwrap();
    let again =
        Ran::of(&mut command(&site, &host, &["jobs.jsonl", "--idempotency-key", key])).await;
    assert_eq!(again.ok(), first.ok());
}

#[tokio::test]
async fn a_terminal_gets_a_progress_bar() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    site.write("jobs.jsonl", "{}\n");
    let line = format!(
        "{} jobs --url {} submit work --lines jobs.jsonl",
        env!("CARGO_BIN_EXE_drainline"),
        host.url
    );
    let mut terminal =
        site.command_of(tool("script"), &["-qec", &format!("stty cols 80; {line}"), "/dev/null"]);
    assert_contains(Ran::of(terminal.env("TERM", "xterm")).await.ok(), "==] 100%");
}
