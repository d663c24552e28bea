//! Crowds of clients that stall take only so much memory, and leave the others served.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::*;

on_both_stores!(unread_answers_about_a_large_job_share_one_budget);

const CEILING: u64 = 512 << 20;

/// It has sent a request's head, and takes next to nothing of the answer.
async fn stalled(host: &Host, line: &str, more: &str) -> TcpStream {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();

    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream = socket.connect(host.url["http://".len()..].parse().unwrap()).await.unwrap();
    let head = format!("{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n{more}\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn status_of(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    tokio::time::timeout(PATIENCE, stream.read_exact(&mut start)).await.unwrap().unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

async fn assert_within_ceiling(host: &Host) {
    assert_eq!(host.run("work", work(json!([]))).await["state"], "succeeded");
    assert!(host.peak() < CEILING, "it took {} MiB", host.peak() >> 20);
}

async fn unread_answers_about_a_large_job_share_one_budget(store: Store) {
    let config = format!(
        "stages.last.plugin = \"scripted\"\n{}next = [\"last\"]",
        TWO_STAGES.replace("[\"notify\"]", "[\"work\"]") + ONE_STAGE
    );
    let deployment = Deployment::new(store, &config);
    let host = deployment.start().await;
    host.pause("last").await;
    let steps = json!({"dump": [{"do": "emit", "value": 0, "times": 2}], "work": [emit_mib(15)]});
    let id = host.submit("dump", json!({ "steps": steps })).await;
    until("both hand-overs", async || host.stage("last").await["queued"] == 30).await;

    let (job, mut crowd) = (format!("/api/v1/jobs/{id}"), Vec::new());
    for path in [&*job, &format!("{job}/events"), &format!("{job}/items"), "/api/v1/jobs"] {
        for _ in 0..20 {
            crowd.push(stalled(&host, &format!("GET {path}"), "").await);
        }
    }
    let mut statuses = std::collections::BTreeSet::new();
    for stream in &mut crowd {
        statuses.insert(status_of(stream).await);
    }
    assert_eq!(statuses, [200, 503].into());
    assert_within_ceiling(&host).await;

    drop(crowd);
    let served = async || Some(host.get(&job).await).filter(|reply| reply.status == 200);
    assert!(eventually("room", served).await.bytes.len() > 29 * MIB);
}

#[tokio::test]
async fn downloads_that_nobody_reads_share_one_budget() {
    let site = Site::new(&format!("api_memory = \"32MiB\"\n{ONE_STAGE}"));
    let host = site.start().await;
    let job = host.run("work", work(json!([write_bytes(16 * MIB)]))).await;
    let (file, before) = (&job["artifacts"][0], host.peak());
    let line = format!("GET {}", text(&file["url"]).strip_prefix(&host.url).unwrap());
    let (mut crowd, mut served) = (Vec::new(), 0);
    for _ in 0..300 {
        crowd.push(stalled(&host, &line, "").await);
    }
    for stream in &mut crowd {
        served += usize::from(status_of(stream).await == 200);
    }
    // A quarter of the memory, at 64 KiB each.
    assert_eq!(served, 128);
    assert_problem(&follow(&host, file).await, 503, "Too many files");
    assert_eq!(host.run("work", json!({})).await["state"], "succeeded");
    assert!(
        host.peak() < before + 64 * MIB as u64,
        "it grew by {} MiB",
        (host.peak() - before) >> 20
    );

    drop(crowd);
    until("room", async || follow(&host, file).await.status == 200).await;
    assert!(host.download(file).await == pattern(16 * MIB));
}

#[tokio::test]
async fn bodies_that_stall_share_one_budget() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let most = std::sync::Arc::new(vec![b' '; MIB - 1]);
    let (mut senders, mut answers) = (tokio::task::JoinSet::new(), tokio::task::JoinSet::new());
    for number in 0..800 {
        let (length, start) = match number % 2 {
            0 => (format!("Content-Length: {MIB}\r\n"), String::new()),
            _ => ("Transfer-Encoding: chunked\r\n".into(), format!("{MIB:x}\r\n")),
        };
        let (mut answer, mut body) = stalled(&host, "POST /api/work", &length).await.into_split();
        let most = most.clone();
        senders.spawn(async move {
            let _ = body.write_all(start.as_bytes()).await;
            let _ = body.write_all(&most).await;
            std::future::pending::<()>().await;
        });
        answers.spawn(async move {
            let mut start = [0; 12];
            answer.read_exact(&mut start).await.map(|_| start)
        });
    }
    for _ in 0..700 {
        assert_eq!(&answers.join_next().await.unwrap().unwrap().unwrap(), b"HTTP/1.1 503");
    }
    assert_within_ceiling(&host).await;

    drop((senders, answers));
    let large = json!({"padding": "x".repeat(MIB - 100)});
    until("room", async || host.post("/api/work", large.clone()).await.status == 202).await;
}

#[tokio::test]
async fn jobs_that_pile_up_before_a_slow_commit_are_refused_with_429() {
    let deployment = Deployment::new(Store::Postgres, ONE_STAGE);
    let (host, cluster) = (deployment.start().await, deployment.cluster.as_ref().unwrap());
    host.pause("work").await;
    cluster.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2); RETURN NULL; END $$;
         CREATE TRIGGER dawdle AFTER INSERT ON jobs EXECUTE FUNCTION dawdle()",
    );
    let body = json!({"padding": "x".repeat(MIB - 100)}).to_string();
    let post = || Reply::to(host.request(Method::POST, "/api/work").body(body.clone()));
    let mut replies = futures_util::stream::FuturesUnordered::from_iter((0..45).map(|_| post()));
    let (mut accepted, mut refused) = (0, 0);
    while let Some(reply) = futures_util::StreamExt::next(&mut replies).await {
        if reply.status == 202 {
            accepted += 1;
            continue;
        }
        assert_problem(&reply, 429, "waiting to be stored");
        refused += 1;
        if refused == 1 {
            cluster.sql("CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$");
        }
    }
    assert!(accepted >= 30 && refused > 0, "{accepted} were accepted, and {refused} refused");
    assert_eq!(host.stats().await["jobs"]["queued"], accepted);
}
