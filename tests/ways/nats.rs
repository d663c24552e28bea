//! A source, against a real NATS server.

use async_nats::ConnectOptions;
use async_nats::jetstream::consumer::pull;

use super::*;
use crate::support::broker::Broker;
use crate::support::docs::{adapted, example};

on_both_stores!(
    each_message_becomes_a_job_or_a_failed_one_that_says_why,
    a_crash_before_the_acknowledgement_makes_no_second_job,
);

/// The user `mute` cannot acknowledge.
const USERS: &str = r#"authorization { users = [
    { user: drainline, password: "nats-test-password" }
    { user: mute, password: "nats-test-password", permissions: { publish: { deny: "$JS.ACK.>" } } }
] }"#;

async fn with_users() -> Broker {
    Broker::with(
        USERS,
        ConnectOptions::with_user_and_password("drainline".into(), "nats-test-password".into()),
    )
    .await
}

async fn problem(host: &Host, part: &str) {
    until(part, async || host.stats().await["problems"].to_string().contains(part)).await;
    assert_contains(host.get("/metrics").await.text(), "drainline_source_up{source=\"edits\"} 0");
}

async fn each_message_becomes_a_job_or_a_failed_one_that_says_why(store: Store) {
    let broker = with_users().await;
    let changes =
        [("nats://nats.example.org:4222", &*broker.server.url), ("\"reindex\"", "\"work\"")];
    let source = adapted(&example("ways-in.md", "NATS JetStream", "toml"), &changes);
    let deployment =
        Deployment::new(store, &one_stage("owner_by = '/user'\nowner_required = true", &source));
    broker.publish(json!({"user": "ann"}), &[]).await;
    let mut serve = deployment.site.command(&["serve"]);
    serve.env("NATS_PASSWORD", "nats-test-password");
    let mut host = Host::start(serve).await;
    broker.publish("plain \0 text", &[]).await;
    broker.publish("", &[]).await;
    broker.publish("{}", &[]).await;
    broker.publish(json!({"user": "bob"}), &[("Drainline-Delay", "soon")]).await;
    broker
        .publish(json!({"user": "cy"}), &[("Drainline-Delay", "1h"), ("drainline-priority", "low")])
        .await;
    broker.publish(json!({"user": "ann"}), &[]).await;
    broker.all_acknowledged().await;

    let stored = exactly(&host, 7).await;
    for (job, why) in
        stored[1..].iter().zip(["not valid JSON", "not valid JSON", "needs an owner", "delay: "])
    {
        assert_refused(job, why);
    }
    assert_eq!(stored[1]["request"], json!({"unreadable": "plain \0 text"}));
    assert_eq!(
        [&stored[5]["priority"], &stored[5]["items"][0]["waiting"]["reason"]],
        ["low", "delay"]
    );
    assert_eq!(host.succeeded(text(&stored[6]["id"])).await["owner"], "ann");
    assert_eq!(broker.consumer().await.unwrap().delivered.consumer_sequence, 7);
    let metrics = host.get("/metrics").await.text();
    assert_contains(&metrics, "drainline_refusals_total{way=\"source\"} 4");
    assert!(!metrics.contains("(refused)"));
    assert_eq!(jobs(&host, "stage=(refused)&state=failed").await.len(), 4);
    assert_problem(&act(&host, text(&stored[1]["id"]), "retry").await, 409, "it was refused");
    assert_eq!(
        crate::api::bulk(&host, "retry", json!({})).await,
        json!({"matched": 4, "retried": 0, "passed_over": {"refused": 4}})
    );

    host.stop().await;
    let stops = Value::from(host.events(" stopped"));
    assert_eq!(list(&each(&stops, "message"))[2..], ["stage stopped", "store stopped"]);
    assert!(!host.log().contains("nats-test-password"));
    let config = std::fs::read_to_string(deployment.site.path("drainline.toml")).unwrap();
    deployment.site.write("drainline.toml", config.replace(&source, ""));
    assert_sound(&deployment.site).await;
    let timeline =
        deployment.start().await.get("/api/v1/shutdowns").await.json["shutdowns"][0].clone();
    assert_eq!(each(&timeline["sources"], "name"), json!(["edits"]));
    assert!(
        timeline["sources"][0]["stopped_after_ms"].as_u64()
            <= timeline["stages"][0]["stopped_after_ms"].as_u64()
    );
}

async fn a_crash_before_the_acknowledgement_makes_no_second_job(store: Store) {
    let broker = with_users().await;
    broker.make_consumer(pull::Config::default()).await;
    let login = "credentials = { username = { file = 'user' }, password = 'nats-test-password' }";
    let deployment = Deployment::new(store, &one_stage("", &(broker.source("work") + login)));
    deployment.site.write("user", "mute");
    let mut host = deployment.start().await;
    for _ in 0..3 {
        broker.publish("{}", &[]).await;
    }
    let stored = Value::from(exactly(&host, 3).await);
    host.kill().await;
    assert_eq!(broker.consumer().await.unwrap().num_ack_pending, 3);

    broker.server.stop();
    broker.server.start_again();
    deployment.site.write("user", "drainline");
    let host = deployment.start().await;
    broker.all_acknowledged().await;
    assert_eq!(each(&exactly(&host, 3).await.into(), "id"), each(&stored, "id"));
}

#[tokio::test]
async fn a_full_host_holds_messages_back_and_takes_them_in_order() {
    let broker = Broker::start().await;
    let max_expires = std::time::Duration::from_millis(20);
    broker.make_consumer(pull::Config { max_expires, ..Default::default() }).await;
    let site =
        Site::new(&format!("max_unfinished_jobs = 2\n{}", one_stage("", &broker.source("work"))));
    let mut host = site.start().await;
    host.pause("work").await;
    for n in 0..6 {
        broker.publish(json!({"n": n}), &[]).await;
    }
    problem(&host, "source edits: it is held back: max_unfinished_jobs (2)").await;
    exactly(&host, 2).await;
    assert_eq!(host.get("/readyz").await.status, 200);
    host.stop().await;

    let host = site.start().await;
    problem(&host, "it is held back").await;
    host.resume("work").await;
    broker.all_acknowledged().await;
    assert_eq!(requested(&exactly(&host, 6).await, "n"), json!([0, 1, 2, 3, 4, 5]));
    assert_eq!(host.stats().await["problems"], json!([]));
}

#[tokio::test]
async fn a_broker_that_is_down_is_reported_and_holds_up_nothing() {
    let broker = Broker::start().await;
    broker.publish(json!({"n": 1}), &[]).await;
    broker.server.stop();
    let site =
        Site::new(&format!("shutdown.grace = '10m'\n{}", one_stage("", &broker.source("work"))));
    let mut host = site.start().await;
    problem(&host, "source edits: cannot connect to the broker").await;
    assert_eq!(host.get("/readyz").await.status, 200);
    assert_eq!(host.run("work", json!({"n": 0})).await["state"], "succeeded");
    broker.server.start_again();
    broker.all_acknowledged().await;

    broker.server.stop();
    problem(&host, "source edits").await;
    broker.server.start_again();
    broker.all_acknowledged().await;
    broker.publish(json!({"n": 2}), &[]).await;
    assert_eq!(requested(&exactly(&host, 3).await, "n"), json!([0, 1, 2]));
    broker.server.freeze();
    assert!(host.stop().await.as_secs() < 30);
    assert_eq!(host.events("source stopped").len(), 1);
    assert!(!host.log().contains("ERROR"), "{}", host.log());
}

#[tokio::test]
async fn a_source_follows_reloads_and_a_stream_that_is_made_anew() {
    let broker = Broker::start().await;
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    broker.make_consumer(pull::Config { max_deliver: 3, ..Default::default() }).await;
    site.configure(&one_stage("", &broker.source("work").replace("EDITS", "OTHER")));
    problem(&host, "cannot use the stream OTHER").await;
    site.configure(&one_stage("", &broker.source("work")));
    problem(&host, "could lose messages").await;
    for n in 1..=2 {
        broker.jetstream.delete_stream("EDITS").await.unwrap();
        broker.make_stream().await;
        broker.publish(json!({"n": n}), &[]).await;
        broker.all_acknowledged().await;
    }
    let stored = exactly(&host, 2).await;
    assert_eq!(requested(&stored, "n"), json!([1, 2]));
    host.succeeded(text(&stored[1]["id"])).await;

    site.configure(ONE_STAGE);
    until("the source to end", async || !host.get("/metrics").await.text().contains("source="))
        .await;
    broker.publish("{}", &[]).await;
    assert_eq!(broker.consumer().await.unwrap().num_pending, 1);
}

#[tokio::test]
async fn a_source_logs_in_with_a_token_over_tls() {
    let keys = Site::empty();
    let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for step in [
        "-subj /CN=test-ca -keyout ca.key -out ca.crt",
        "-subj /CN=nats -keyout nats.key -out nats.crt -CA ca.crt -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    ] {
        Ran::of(
            keys.command_of(tool("openssl"), &[]).args(format!("{key} {step}").split_whitespace()),
        )
        .await
        .ok();
    }
    let [ca, certificate, key] = ["ca.crt", "nats.crt", "nats.key"].map(|name| keys.path(name));
    let settings = format!(
        "tls {{ cert_file: {certificate:?}, key_file: {key:?} }}\nauthorization {{ token: open-sesame }}"
    );
    let broker = Broker::with(
        &settings,
        ConnectOptions::with_token("open-sesame".into()).add_root_certificates(ca.clone()),
    )
    .await;
    broker.publish("{}", &[]).await;
    let source = broker.source("work").replace("nats://", "tls://");
    let config =
        |token: &str| one_stage("", &format!("{source}credentials = {{ token = '{token}' }}"));
    let site = Site::new(&config("open-sesame"));
    let host = site.start().await;
    problem(&host, "certificate").await;
    site.configure(&format!("ca_file = {ca:?}\n{}", config("wrong-word")));
    problem(&host, "authorization violation").await;
    site.configure(&format!("ca_file = {ca:?}\n{}", config("open-sesame")));
    exactly(&host, 1).await;
    assert!(!host.log().contains("open-sesame") && !host.log().contains("wrong-word"));
}
