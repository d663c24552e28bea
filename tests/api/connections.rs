//! Limits on headers, bodies and connections, and clients that are too slow.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::*;

/// Without the blank line that ends it.
fn head(line: &str) -> String {
    format!("{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n")
}

async fn connect(host: &Host, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(host.url.strip_prefix("http://").unwrap()).await.unwrap();
    stream.write_all(sent.as_bytes()).await.unwrap();
    stream
}

/// All that the host sends until it hangs up.
async fn rest_of(mut stream: impl AsyncReadExt + Unpin) -> String {
    let mut bytes = Vec::new();
    // A reset is a way to hang up too.
    let _ = timeout(PATIENCE, stream.read_to_end(&mut bytes)).await.expect("it never hung up");
    String::from_utf8_lossy(&bytes).into_owned()
}

#[tokio::test]
async fn oversized_and_malformed_requests_are_answered_without_being_read() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let (get, post) = (head("GET /healthz") + "Connection: close\r\n", head("POST /api/work"));
    let cookie = |size| format!("{get}Cookie: {}\r\n\r\n", "c".repeat(size));
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    for (sent, status) in [
        (cookie(30 << 10), 200),
        (cookie(33 << 10), 431),
        (format!("{get}{}\r\n", "A: b\r\n".repeat(101)), 431),
        (format!("{post}Content-Length: 99999999999\r\n\r\n"), 413),
        (format!("{post}Content-Length: 2000000\r\nExpect: 100-continue\r\n\r\n"), 413),
        (format!("{post}Transfer-Encoding: chunked\r\n\r\n{}", chunk.repeat(18)), 413),
        (format!("{post}Transfer-Encoding: chunked\r\n\r\nnonsense\r\n"), 400),
        (format!("{post}Content-Length: 2\r\nContent-Length: 3\r\n\r\n{{}}"), 400),
        ("hello\r\n\r\n".into(), 400),
    ] {
        let answer = rest_of(connect(&host, &sent).await).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{sent:.200}\n{answer}");
    }
    assert_eq!(host.get("/api/v1/jobs").await.json["jobs"], json!([]));
}

#[tokio::test]
async fn an_answer_either_leaves_the_connection_usable_or_says_that_it_closes() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let (length, body) = ("Content-Length: 500000\r\n\r\n", " ".repeat(500_000));
    for (start, closes) in [
        (head("POST /api/work").replace(TOKEN, "wrong"), true),
        (head("POST /healthz"), true),
        (head("POST /api/absent/route"), false),
        (head("POST /api/v1/stages/work/pause"), false),
        (head("POST /api/work") + "Idempotency-Key: \r\n", false),
    ] {
        let next = head("GET /readyz") + "Connection: close\r\n\r\n";
        let answers = rest_of(connect(&host, &format!("{start}{length}{body}{next}")).await).await;
        let (first, _) = answers.split_once("\r\n\r\n").unwrap();
        assert_eq!(first.contains("connection: close"), closes, "{start}{answers}");
        assert_eq!(answers.ends_with("ready\n"), !closes, "{start}{answers}");
    }
}

#[tokio::test]
async fn clients_beyond_the_limit_wait_their_turn_and_jobs_go_on() {
    let site = Site::new(ONE_STAGE);
    let args = ["--nofile=200", env!("CARGO_BIN_EXE_drainline"), "serve"];
    let host = Host::start(site.command_of(tool("prlimit"), &args)).await;
    // This connection is kept, and is the first of the hundred.
    host.stats().await;
    let (mut admitted, ask) = (Vec::new(), head("GET /healthz") + "\r\n");
    for _ in 1..100 {
        let stream = connect(&host, &ask).await;
        timeout(PATIENCE, stream.peek(&mut [0])).await.unwrap().unwrap();
        admitted.push(stream);
    }
    let waiting = connect(&host, &(head("GET /healthz") + "Connection: close\r\n\r\n")).await;
    assert!(timeout(Duration::from_millis(300), waiting.peek(&mut [0])).await.is_err());

    let job = host.run("work", work(json!([{"do": "write", "name": "a", "text": "room"}]))).await;
    assert_eq!(host.download(&job["artifacts"][0]).await, b"room");
    admitted.truncate(90);
    assert_contains(rest_of(waiting).await, "200 OK");
}

#[tokio::test]
async fn slow_clients_are_dropped_but_an_idle_one_and_a_quiet_event_stream_are_not() {
    const SIZE: usize = 32 << 20;
    let site = Site::new(&format!("idle_timeout = \"1h\"\n{ONE_STAGE}"));
    let mut command = site.command(&["serve"]);
    command.env("DRAINLINE_LOG", "debug");
    let host = Host::start(command).await;
    let job = host.run("work", work(json!([{"do": "write", "name": "big", "bytes": SIZE}]))).await;
    let file = text(&job["artifacts"][0]["url"]).strip_prefix(&host.url).unwrap();
    host.pause("work").await;
    let waiting = host.submit("work", json!({})).await;
    let mut events = events::Events::open(&host.url, &waiting).await;

    let drip = async |start: String| {
        let (answer, mut request) = connect(&host, &start).await.into_split();
        let dripping = async {
            while request.write_all(b" ").await.is_ok() {
                sleep(Duration::from_millis(500)).await;
            }
            std::future::pending().await
        };
        tokio::select! { answer = rest_of(answer) => answer, never = dripping => never }
    };
    let stalled = connect(&host, &(head(&format!("GET {file}")) + "\r\n")).await;
    let mut idle = connect(&host, &(head("GET /healthz") + "\r\n")).await;
    let later_head = async {
        let mut stream = connect(&host, &(head("GET /healthz") + "\r\n")).await;
        stream.peek(&mut [0]).await.unwrap();
        stream.write_all(b"GET /hea").await.unwrap();
        rest_of(stream).await
    };
    let (silent, second, headers, body, _) = tokio::join!(
        rest_of(connect(&host, "").await),
        later_head,
        drip(head("GET /healthz") + "Cookie: "),
        drip(head("POST /api/work") + "Content-Length: 5000\r\n\r\n{"),
        host.logged("the client stopped reading"),
    );
    assert_eq!((&*silent, &*headers), ("", ""));
    assert_eq!(second.matches("HTTP/1.1").count(), 1);
    idle.write_all((head("GET /readyz") + "Connection: close\r\n\r\n").as_bytes()).await.unwrap();
    assert_contains(rest_of(idle).await, "ready");
    assert_contains(body, "408 Request Timeout");
    assert!(rest_of(stalled).await.len() < SIZE);

    host.resume("work").await;
    events.job_when(|job| job["state"] == "succeeded").await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_after_idle_timeout() {
    let site = Site::new(&format!("idle_timeout = \"1s\"\n{ONE_STAGE}"));
    let host = site.start().await;
    let idle = rest_of(connect(&host, &(head("GET /healthz") + "\r\n")).await);
    assert_contains(timeout(Duration::from_secs(25), idle).await.unwrap(), "200 OK");
}
