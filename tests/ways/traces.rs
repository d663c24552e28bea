//! Spans, as the official protobuf definitions decode them.

use std::process::Stdio;

use reqwest::Method;
use tokio::process::Child;

use super::*;
use crate::support::broker::Broker;
use crate::support::cluster::Cluster;
use crate::support::receiver::{Answer, Receiver};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

on_both_stores!(one_trace_runs_from_the_caller_to_the_worker_across_hosts);

struct Collector {
    url: String,
    folder: Site,
    _child: Child,
}

impl Collector {
    async fn start() -> Self {
        let folder = Site::empty();
        let mut python = folder.command_of(tool("python3"), &["-c", include_str!("collector.py")]);
        python.stdout(std::fs::File::create(folder.path("spans")).unwrap()).stderr(Stdio::null());
        let mut collector = Self { url: String::new(), _child: python.spawn().unwrap(), folder };
        let port = eventually("the collector", async || collector.lines().first().cloned()).await;
        collector.url = format!("http://127.0.0.1:{port}");
        collector
    }

    fn lines(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.path("spans")).unwrap();
        text.split_inclusive('\n')
            .filter(|it| it.ends_with('\n'))
            .map(|it| it.parse().unwrap())
            .collect()
    }

    /// Waits for so many that are like this, and gives all of them by their start.
    async fn spans(&self, count: usize, is_like: impl Fn(&Value) -> bool) -> Vec<Value> {
        let found = || Vec::from_iter(self.lines().into_iter().skip(1).filter(&is_like));
        let mut spans =
            eventually("the spans", async || Some(found()).filter(|it| it.len() >= count)).await;
        spans.sort_by_key(|span| span["start"].as_u64());
        spans
    }
}

async fn start(site: &Site, endpoint: &str, more: &[(&str, &str)]) -> Host {
    let mut serve = site.command(&["serve"]);
    serve
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "50")
        .envs(more.to_vec());
    Host::start(serve).await
}

fn parent(flags: &str) -> String {
    format!("00-{TRACE}-{CALLER}-{flags}")
}

async fn submit(host: &Host, path: &str, parent: &str) -> String {
    let post = host
        .request(Method::POST, path)
        .header("traceparent", parent)
        .header("tracestate", "app=1");
    let request = json!({"user": "private-name", "steps": {"work": [{"do": "emit"}]}});
    text(&Reply::to(post.json(&request)).await.json["id"]).into()
}

fn with_worker(worker: &Receiver) -> String {
    let url = &worker.url;
    let call = format!(
        "[stages.call]\nplugin = 'call-http'\nbackoff = '1ms'\ngrants.http = ['{url}']\nconfig.url = '{url}/private-path'"
    );
    one_stage("", &call) + "next = ['call']"
}

async fn one_trace_runs_from_the_caller_to_the_worker_across_hosts(store: Store) {
    let (collector, worker) =
        (Collector::start().await, Receiver::start(|_| Answer::new(204, "")).await);
    worker.queue([Answer::new(500, "")]);
    let Deployment { site, cluster } = Deployment::new(store, &with_worker(&worker));
    let site = site.with_plugins(&["call-http"]);
    let more = [
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=sesame"),
    ];
    let mut first = start(&site, &collector.url, &more).await;
    first.pause("call").await;
    let id = submit(&first, "/api/work?delay=300ms", &parent("01")).await;
    first.job_when(&id, |job| job["items"][0]["state"] == "succeeded").await;
    let before = collector.spans(3, |_| true).await;
    first.stop().await;
    assert_eq!([&before[0]["service.name"], &before[0]["key"]], ["drainline", "sesame"]);

    let other =
        cluster.as_ref().map(|it| it.site(&with_worker(&worker)).with_plugins(&["call-http"]));
    let second =
        start(other.as_ref().unwrap_or(&site), &collector.url, &[("OTEL_SERVICE_NAME", "second")])
            .await;
    second.resume("call").await;
    second.succeeded(&id).await;
    let spans = collector.spans(9, |_| true).await;
    let named =
        |name: &str| Value::from_iter(spans.iter().filter(|span| span["name"] == name).cloned());
    let (root, waits, calls, posts) =
        (&named("submit work")[0], named("wait call"), named("call call"), named("POST"));
    assert!(spans.len() == 9 && spans.iter().all(|span| span["trace"] == TRACE), "{spans:#?}");
    assert_eq!(
        [&root["parent"], &root["drainline.job"], &root["drainline.way"]],
        [CALLER, &id, "api"]
    );
    for name in ["wait work", "call work", "wait call", "call call"] {
        assert!(
            list(&named(name))
                .iter()
                .all(|span| span["parent"] == root["id"] && span["drainline.job"] == id)
        );
    }
    let delay = &named("wait work")[0];
    assert!(delay["end"].as_u64().unwrap() - delay["start"].as_u64().unwrap() >= 290_000_000);
    assert_eq!(each(&waits, "drainline.attempt"), json!([1, 2]));
    assert_eq!(each(&calls, "drainline.outcome"), json!(["failed", "succeeded"]));
    assert_eq!(each(&calls, "service.name"), json!(["second", "second"]));
    assert_contains(&calls[0]["error"], "500");
    assert_eq!(
        [each(&posts, "parent"), each(&posts, "http.response.status_code")],
        [each(&calls, "id"), json!([500, 204])]
    );
    for (heard, post) in worker.take().iter().zip(list(&posts)) {
        assert_eq!(heard.headers["traceparent"], format!("00-{TRACE}-{}-01", text(&post["id"])));
        assert_eq!(heard.headers["tracestate"], "app=1");
    }
    assert!(!json!(spans).to_string().contains("private-"));
}

#[tokio::test]
async fn every_way_in_carries_its_senders_span() {
    let (collector, broker, cluster) =
        (Collector::start().await, Broker::start().await, Cluster::new());
    let hook =
        "[hooks.in]\npipeline = 'work'\nverify = 'basic'\nsecret = 'a:b'\nkey_by = '/data'\n";
    let schedule = "[schedules.often]\npipeline = 'work'\nevery = '1s'\n";
    let site = cluster.site(&one_stage("", &[hook, schedule, &broker.source("work")].concat()));
    let (host, parent) = (start(&site, &collector.url, &[]).await, parent("01"));
    let bulk =
        host.request(Method::POST, "/api/work/bulk").json(&json!({"jobs": [{"request": {}}]}));
    let hook =
        host.client.post(format!("{}/hooks/in", host.url)).basic_auth("a", Some("b")).body("{}");
    for post in [bulk, hook] {
        assert!(Reply::to(post.header("traceparent", &parent)).await.status < 300);
    }
    broker.publish("{}", &[("Traceparent", &parent), ("tracestate", "a=b\0c")]).await;
    cluster.sql(&format!("SELECT drainline.submit('work', '{{}}', traceparent => '{parent}')"));
    for way in ["bulk", "hook", "source", "sql", "schedule"] {
        let submit = &collector.spans(1, |span| span["drainline.way"] == way).await[0];
        assert_eq!(submit["parent"], if way == "schedule" { "" } else { CALLER });
        assert_eq!(submit["drainline.is_new"], true);
        collector
            .spans(1, |span| span["parent"] == submit["id"] && span["name"] == "call work")
            .await;
    }
}

#[tokio::test]
async fn a_stop_sends_the_last_spans_of_sampled_jobs_alone() {
    let (collector, worker) =
        (Collector::start().await, Receiver::start(|_| Answer::new(204, "")).await);
    let site = Site::new(&with_worker(&worker)).with_plugins(&["call-http"]);
    let mut host = start(&site, &collector.url, &[("OTEL_BSP_SCHEDULE_DELAY", "3600000")]).await;
    host.succeeded(&submit(&host, "/api/work", &parent("00")).await).await;
    let passed_on = &worker.take_one().headers["traceparent"];
    assert!(passed_on.contains(TRACE) && passed_on.ends_with("-00"), "{passed_on}");
    let id = submit(&host, "/api/work", "00-malformed").await;
    host.succeeded(&id).await;
    host.stop().await;
    let spans = collector.spans(6, |_| true).await;
    assert!(
        spans.len() == 6
            && spans
                .iter()
                .all(|span| span["trace"] == spans[0]["trace"] && span["trace"] != TRACE)
    );
}

#[tokio::test]
async fn a_collector_that_is_down_or_unwanted_changes_nothing() {
    let worker = Receiver::start(|_| Answer::new(204, "")).await;
    let site = Site::new(&format!("shutdown.grace = '10m'\n{}", with_worker(&worker)))
        .with_plugins(&["call-http"]);
    // It takes connections, and never answers.
    let stalled = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}", stalled.local_addr().unwrap());
    let refusing = Receiver::start(|_| Answer::new(401, "")).await;
    for (endpoint, more, warning, is_traced) in [
        (&*silent, ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"), None, true),
        (
            &format!("{}/private-key", refusing.url),
            ("OTEL_SDK_DISABLED", ""),
            Some("spans are being dropped"),
            true,
        ),
        (&silent, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), Some("tracing is off"), false),
        ("not a private-key URL", ("OTEL_SDK_DISABLED", ""), Some("tracing is off"), false),
        (&silent, ("OTEL_SDK_DISABLED", "TRUE"), None, false),
        ("", ("OTEL_SERVICE_NAME", "jobs"), None, false),
    ] {
        let mut host = start(&site, endpoint, &[more]).await;
        host.succeeded(&submit(&host, "/api/work", &parent("01")).await).await;
        assert_eq!(worker.take_one().headers.contains_key("traceparent"), is_traced, "{more:?}");
        if let Some(warning) = warning {
            host.logged(warning).await;
        }
        assert!(host.stop().await.as_secs() < 30);
        assert!(!host.log().contains("private-key"), "{}", host.log());
    }
}
