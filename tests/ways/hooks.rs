//! Webhooks, signed by the Standard Webhooks library and by GitHub's.

use super::*;
use crate::support::docs::{adapted, example};

const OLD: &str = "whsec_b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQgb2xk";
const NEW: &str = "whsec_bmV3IG5ldyBuZXcgbmV3IG5ldyBuZXcgbmV3IQ==";

on_both_stores!(a_standard_webhook_is_verified_and_keyed_by_its_id);

type Headers = Vec<(&'static str, String)>;

async fn post(host: &Host, hook: &str, headers: &Headers, body: &str) -> Reply {
    let post = host.client.post(format!("{}/hooks/{hook}", host.url)).body(body.to_owned());
    Reply::to(headers.iter().fold(post, |post, (name, value)| post.header(*name, value))).await
}

async fn standard(site: &Site, secret: &str, (id, age): (&str, i64), body: &str) -> Headers {
    let sent = (jiff::Timestamp::now().as_second() - age).to_string();
    let args = [include_str!("sign_standard.py"), secret, id, &sent, body];
    let signature = Ran::of(site.command_of(tool("python3"), &["-c"]).args(args)).await.ok();
    vec![
        ("webhook-id", id.into()),
        ("webhook-timestamp", sent),
        ("webhook-signature", signature.trim().into()),
    ]
}

async fn github(site: &Site, (event, media_type): (&str, &str), body: &str) -> Headers {
    let sign = "import {sign} from '@octokit/webhooks-methods'; console.log(await sign(...process.argv.slice(1)))";
    let mut node = site.command_of(
        tool("node"),
        &["--input-type=module", "-e", sign, "--", "It's a secret", body],
    );
    let signature = Ran::of(node.current_dir(source("target/tools/node"))).await.ok();
    vec![
        ("content-type", media_type.into()),
        ("x-github-event", event.into()),
        ("x-github-delivery", uuid::Uuid::new_v4().to_string()),
        ("x-hub-signature-256", signature.trim().into()),
    ]
}

async fn a_standard_webhook_is_verified_and_keyed_by_its_id(store: Store) {
    let hook = |name: &str, secret: &str| {
        format!("[hooks.{name}]\npipeline = 'work'\nverify = 'standard'\nsecret = {secret}\n")
    };
    let hooks = hook("pay", &format!("['{OLD}', {{ file = 'secret' }}]"))
        + &hook("other", &format!("'{OLD}'"));
    let deployment = Deployment::new(store, &one_stage("owner_by = '/data/data/user'", &hooks));
    let site = &deployment.site;
    site.write("secret", OLD);
    let host = deployment.start().await;
    let body =
        r#"{ "type": "invoice.paid", "data": {"user": "zoë", "cents": 12345678901234567890123} }"#;
    let signed = standard(site, OLD, ("msg_1", 0), body).await;
    let first = post(&host, "pay", &signed, body).await;
    assert_eq!(first.status, 202, "{}", first.text());
    let job = host.get(&format!("/api/v1/jobs/{}", text(&first.json["id"]))).await;
    assert_contains(job.text(), &format!(r#""request":{{"event":"invoice.paid","data":{body}}}"#));
    assert_eq!(job.json["owner"], "zoë");

    let again = post(&host, "pay", &standard(site, OLD, ("msg_1", 150), body).await, body).await;
    assert_eq!((again.status, &again.json["id"]), (200, &first.json["id"]));
    assert_eq!(post(&host, "other", &signed, body).await.status, 202);
    let by_api =
        host.request(reqwest::Method::POST, "/api/work").header("idempotency-key", "msg_1");
    assert_eq!(Reply::to(by_api.body("{}")).await.status, 202);

    assert_problem(
        &post(&host, "pay", &signed, &body.replacen(' ', "", 1)).await,
        401,
        "does not fit",
    );
    assert_problem(&post(&host, "pay", &signed, "not JSON").await, 401, "does not fit");
    assert_problem(&post(&host, "none", &signed, body).await, 404, "no such hook");
    for (place, (name, _)) in signed.iter().enumerate() {
        let (mut changed, mut fewer) = (signed.clone(), signed.clone());
        changed[place].1.push('1');
        fewer.remove(place);
        assert_problem(&post(&host, "pay", &changed, body).await, 401, "does not fit");
        assert_problem(&post(&host, "pay", &fewer, body).await, 401, &format!("{name} is missing"));
    }
    for (secret, sent, body, status, detail) in [
        (NEW, ("msg_2", 0), body, 401, "does not fit"),
        (OLD, ("msg_2", 600), body, 401, "may be 5 minutes"),
        (OLD, ("msg_2", -600), body, 401, "may be 5 minutes"),
        (OLD, ("msg_2", 0), r#"1, "event": "forged""#, 400, "not valid JSON"),
        (OLD, ("msg_1", 0), "{}", 422, "with this webhook-id made job"),
    ] {
        assert_problem(
            &post(&host, "pay", &standard(site, secret, sent, body).await, body).await,
            status,
            detail,
        );
    }
    exactly(&host, 3).await;

    site.write("secret", format!("\u{feff}{NEW}\r\n"));
    host.logged("config reloaded").await;
    let mut several = standard(site, NEW, ("msg_2", 0), "[]").await;
    several[2].1.insert_str(0, "v1a,AAAA v1,AAAA ");
    let rotated = post(&host, "pay", &several, "[]").await;
    assert_eq!(
        host.job(text(&rotated.json["id"])).await["request"],
        json!({"event": "pay", "data": []})
    );
    assert!(!host.log().contains(&OLD[6..]) && !host.log().contains(&NEW[6..]));
}

#[tokio::test]
async fn github_may_send_json_a_form_or_a_ping() {
    let hook = adapted(&example("ways-in.md", "Webhooks", "toml"), &[("\"build\"", "\"work\"")]);
    let site = Site::new(&one_stage("order_by = '/data/ref'", &hook));
    let mut serve = site.command(&["serve"]);
    serve.env("GITHUB_WEBHOOK_SECRET", "It's a secret");
    let host = Host::start(serve).await;
    let send = async |sent, body: &str| {
        post(&host, "github", &github(&site, sent, body).await, body).await
    };
    let (json, form) = ("application/json", "application/x-www-form-urlencoded");
    let as_form = |body: &str| {
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", body).finish()
    };

    let ping = r#"{"zen": "Keep it simple.", "hook_id": 1}"#;
    assert_eq!(
        [
            send(("ping", json), ping).await.status,
            send(("ping", form), &as_form(ping)).await.status
        ],
        [204; 2]
    );
    let unsigned = vec![("x-github-event", "ping".into())];
    assert_problem(
        &post(&host, "github", &unsigned, ping).await,
        401,
        "x-hub-signature-256 is missing",
    );

    let pushes = ["main", "a+b & 100% ü"].map(|name| json!({"ref": name}));
    let first = send(("push", json), &pushes[0].to_string()).await;
    assert_eq!(
        [first.status, send(("push", form), &as_form(&pushes[1].to_string())).await.status],
        [202; 2]
    );
    let redelivered = send(("push", json), &pushes[0].to_string()).await;
    assert_eq!((redelivered.status, &redelivered.json["id"]), (200, &first.json["id"]));
    assert_problem(
        &send(("delete", json), &pushes[0].to_string()).await,
        422,
        "from another event",
    );
    assert_problem(&send(("push", form), "other=1").await, 400, "no field `payload`");
    assert_problem(&send(("star", json), "{}").await, 422, "/data/ref");
    let signed = github(&site, ("push", json), "{}").await;
    assert_problem(&post(&host, "github", &signed, "{ }").await, 401, "does not fit");
    assert_problem(&post(&host, "github", &signed, &" ".repeat((1 << 20) + 1)).await, 413, "1 MiB");

    let stored = exactly(&host, 2).await;
    assert_eq!(
        [requested(&stored, "event"), requested(&stored, "data")],
        [json!(["push", "push"]), json!(pushes)]
    );
    host.logged_times("a genuine webhook was refused", 3).await;
    assert_eq!(host.events("a webhook was turned away").len(), 1);
    assert_contains(host.get("/metrics").await.text(), "drainline_refusals_total{way=\"hook\"} 6");
}

#[tokio::test]
async fn a_basic_hook_asks_for_its_login_and_is_keyed_by_a_pointer() {
    let hook = "[hooks.mail]\npipeline = 'work'\nverify = 'Basic'\nsecret = 'post:a:b'\nkey_by = '/data/id'";
    let site = Site::new(&one_stage("", hook));
    let host = site.start().await;
    let post = || host.client.post(format!("{}/hooks/mail", host.url));
    let send = async |password, body: Value| {
        Reply::to(post().basic_auth("post", Some(password)).json(&body)).await
    };
    let asked = Reply::to(post().bearer_auth(TOKEN).body("{}")).await;
    assert_problem(&asked, 401, "Authorization: Basic");
    assert_contains(asked.headers["www-authenticate"].to_str().unwrap(), "Basic realm=");
    assert_problem(&send("a:c", json!({"id": 1})).await, 401, "is wrong");
    assert_problem(&send("a:b", json!({})).await, 422, "/data/id, this hook's key_by");
    for (id, status) in [(1, 202), (1, 200), (2, 202)] {
        assert_eq!(send("a:b", json!({"id": id})).await.status, status);
    }
    assert_eq!(requested(&exactly(&host, 2).await, "event"), json!(["mail", "mail"]));
}
