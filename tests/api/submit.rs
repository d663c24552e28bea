//! Getting a job accepted: the token, bad input, duplicates and a full host.

use futures_util::future::join_all;

use super::*;

const KEYED: &str = r#"
pipelines.other.start = "work"
pipelines.unique = { start = "work", unique_by = "/user", owner_by = "/owner" }
"#;

/// Its jobs stay unfinished until `work` is resumed.
async fn paused_host(settings: &str) -> (Site, Host) {
    let stage = "[stages.work]\nplugin = \"scripted\"\nconfig.name = \"work\"";
    let site = Site::new(&format!("{settings}\npipelines.work.start = \"work\"{KEYED}{stage}"));
    let host = site.start().await;
    host.pause("work").await;
    (site, host)
}

async fn send(host: &Host, pipeline: &str, key: Option<&str>, body: impl Into<Vec<u8>>) -> Reply {
    let post = host.request(Method::POST, &format!("/api/{pipeline}")).body(body.into());
    Reply::to(key.into_iter().fold(post, |post, key| post.header("idempotency-key", key))).await
}

fn count(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status == status).count()
}

#[tokio::test]
async fn every_api_route_needs_the_token() {
    let (_site, host) = paused_host("").await;
    let id = host.submit("work", json!({})).await;
    let routes = Reply::to(host.client.get(format!("{}/openapi.json", host.url))).await.json;
    let mut tried = 0;
    for (path, methods) in routes["paths"].as_object().unwrap() {
        let path = path.replace("{id}", &id).replace("{pipeline}", "work");
        let url = format!("{}{}", host.url, path.replace("{name}", "work"));
        for method in methods.as_object().unwrap().keys().filter(|_| path.starts_with("/api/")) {
            let request = || host.client.request(method.to_uppercase().parse().unwrap(), &url);
            let bare = Reply::to(request()).await;
            assert_problem(&bare, 401, "Authorization: Bearer TOKEN");
            assert_eq!(bare.headers["www-authenticate"], "Bearer");
            for wrong in [&TOKEN[1..], &TOKEN[..4], &format!("{TOKEN}x"), &TOKEN.to_uppercase()] {
                assert_problem(&Reply::to(request().bearer_auth(wrong)).await, 401, "api_token");
            }
            tried += 1;
        }
    }
    assert_eq!(tried, 37);
    for spelling in ["//api/v1/jobs", "/%61pi/v1/jobs", "/API/v1/jobs", "/api%2Fv1/jobs"] {
        let reply = Reply::to(host.client.get(format!("{}{spelling}", host.url))).await;
        assert_problem(&reply, 404, "no such route");
    }
    let lax = host.client.get(format!("{}/api/v1/stats", host.url));
    let stats = Reply::to(lax.header("authorization", format!("bearer  {TOKEN}"))).await.json;
    assert_eq!(
        (&stats["jobs"]["queued"], &stats["stages"][0]["paused"]),
        (&json!(1), &json!(true))
    );
    assert!(!host.log().contains(TOKEN));
}

#[tokio::test]
async fn a_request_is_kept_as_it_was_written() {
    let (_site, host) = paused_host("").await;
    let body = "{\r\n  \"id\": 12345678901234567890123, \"name\": \"Zoé \\u0000\"\r\n}";
    let reply = send(&host, "work", None, format!("\u{feff}{body}\r\n\r\n")).await;
    assert_eq!((reply.status, &reply.json["state"]), (202, &json!("queued")));
    let job = host.get(reply.headers["location"].to_str().unwrap()).await;
    assert_eq!(job.json["id"], reply.json["id"]);
    assert_contains(job.text(), body);
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_stores_nothing() {
    let (_site, host) = paused_host("").await;
    let nested = |levels| format!("{}1{}", "{\"a\":".repeat(levels), "}".repeat(levels));
    let sized = |bytes: usize| format!("{{\"a\":\"{}\"}}", "x".repeat(bytes - 8));
    for (body, status, cause) in [
        (Vec::new(), 400, "not valid JSON"),
        (b"{\"a\": 1,\n}".into(), 400, "line 2"),
        (b"user=alice".into(), 400, "not valid JSON"),
        (b"{} {}".into(), 400, "trailing"),
        (b"[]".into(), 400, "must be a JSON object"),
        (b"{\"a\": \"\xe9\"}".into(), 400, "not UTF-8"),
        (nested(65).into(), 400, "deeper than 64"),
        (nested(100_000).into(), 400, "deeper than 64"),
        (sized((1 << 20) + 1).into(), 413, "1 MiB"),
    ] {
        assert_problem(&send(&host, "work", None, body).await, status, cause);
    }
    for key in ["", "a\tb", &"k".repeat(256)] {
        assert_problem(&send(&host, "work", Some(key), "{}").await, 400, "Idempotency-Key");
    }
    for owner in [json!([]), json!("a\0"), json!("o".repeat(256))] {
        let reply = host.post("/api/unique", json!({"user": 1, "owner": owner})).await;
        assert_problem(&reply, 422, "/owner");
    }
    assert_problem(&send(&host, "wrok", None, "{}").await, 404, "other, unique, work");
    assert_problem(&host.get("/api/work").await, 405, "takes no GET");
    assert_eq!(host.get("/api/work").await.headers["allow"], "POST");
    assert_problem(&host.get("/api/v1/jobs/7").await, 404, "7");
    assert_eq!(host.get("/api/v1/jobs").await.json["jobs"], json!([]));

    host.resume("work").await;
    for (key, at_the_limit) in [("a", nested(64)), ("b", sized(1 << 20))] {
        let reply = send(&host, "work", Some(&key.repeat(255)), at_the_limit).await;
        host.succeeded(text(&reply.json["id"])).await;
    }
}

#[tokio::test]
async fn concurrent_requests_with_one_key_make_one_job_that_outlives_a_restart() {
    let (site, mut host) = paused_host("").await;
    let replies =
        join_all((0..40).map(|_| send(&host, "work", Some("k"), r#"{"a":1,"b":2}"#))).await;
    assert_eq!((count(&replies, 202), count(&replies, 200)), (1, 39));
    let id = &replies[0].json["id"];
    assert!(replies.iter().all(|reply| reply.json["id"] == *id));

    let rivals = (0..40).map(|n| send(&host, "other", Some("k"), format!("{{\"n\": {n}}}")));
    let rivals = join_all(rivals).await;
    assert_eq!((count(&rivals, 202), count(&rivals, 422)), (1, 39));

    host.resume("work").await;
    host.succeeded(text(id)).await;
    host.kill().await;
    let host = site.start().await;
    let reordered = send(&host, "work", Some("k"), r#"{ "b": 2, "a": 1 }"#).await;
    assert_eq!((reordered.status, reordered.json), (200, json!({"id": id, "state": "succeeded"})));
    let changed = send(&host, "work", Some("k"), r#"{"a":1}"#).await;
    assert_problem(&changed, 422, "another body");
    assert_eq!(changed.json["job"], *id);
}

#[tokio::test]
async fn concurrent_requests_with_one_unique_value_make_one_unfinished_job() {
    let (_site, host) = paused_host("").await;
    let post =
        async |user: Value, n: u32| host.post("/api/unique", json!({"user": user, "n": n})).await;
    let replies = join_all((0..40).map(|n| post(json!("alice"), n % 2))).await;
    assert_eq!([202, 200, 409].map(|status| count(&replies, status)), [1, 19, 20]);
    let id = &replies.iter().find(|reply| reply.status == 202).unwrap().json["id"];
    assert!(replies.iter().all(|reply| reply.json["id"] == *id || reply.json["job"] == *id));

    let long = "x".repeat(5000);
    for user in [json!(long), json!(long + "y"), json!("a\0b"), json!({"wiki": 1, "id": 2})] {
        assert_eq!(post(user.clone(), 0).await.status, 202);
        assert_problem(&post(user, 1).await, 409, "/user");
    }
    assert_problem(&post(Value::Null, 0).await, 422, "/user");
    assert_problem(&host.post("/api/unique", json!({})).await, 422, "/user");

    host.resume("work").await;
    host.succeeded(text(id)).await;
    assert_eq!(post(json!("alice"), 0).await.status, 202);
}

#[tokio::test]
async fn requests_that_differ_only_in_the_last_digits_of_a_long_number_are_different() {
    let (_site, host) = paused_host("").await;
    let body = |last: u8| format!("{{\"user\": 12345678901234567890123{last}}}");
    assert_eq!(send(&host, "work", Some("k"), body(1)).await.status, 202);
    assert_problem(&send(&host, "work", Some("k"), body(2)).await, 422, "another body");
    assert_eq!(send(&host, "work", Some("k"), body(1)).await.status, 200);
    for body in [body(1), body(1).replace("\"user\"", "\"user\": 1, \"owner\"")] {
        assert_problem(&send(&host, "unique", None, body).await, 422, "as a string");
    }
    for user in [u64::MAX, u64::MAX - 1] {
        host.submit("unique", json!({"user": user})).await;
    }
}

#[tokio::test]
async fn a_full_host_answers_429_but_still_knows_a_repeat() {
    let (_site, host) = paused_host("max_unfinished_jobs = 5").await;
    let first = send(&host, "work", Some("k"), "{}").await;
    let replies = join_all((0..30).map(|_| send(&host, "work", None, "{}"))).await;
    assert_eq!((count(&replies, 202), count(&replies, 429)), (4, 26));

    let full = send(&host, "other", None, "{}").await;
    assert_problem(&full, 429, "max_unfinished_jobs (5)");
    assert_eq!(full.headers["retry-after"], "2");
    assert_eq!(send(&host, "work", Some("k"), "{}").await.status, 200);

    act(&host, text(&first.json["id"]), "cancel").await;
    host.submit("work", json!({})).await;
}
