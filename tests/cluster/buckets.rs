//! S3 as it is deployed: wrong settings, failing writes, versions, and the wait for a first byte.

use std::sync::Arc;

use reqwest::Method;

use super::*;
use crate::api::assert_problem;
use crate::support::bucket::{MockBucket, SESSION_TOKEN};

async fn deployment() -> (MockBucket, Site) {
    (MockBucket::start().await, Site::new(&format!("{}{ONE_STAGE}", MockBucket::CONFIG)))
}

#[tokio::test]
async fn an_answer_that_waiting_cannot_mend_ends_the_start() {
    let (bucket, site) = deployment().await;
    for (refusal, advice) in [
        (("PUT", 400, "AuthorizationHeaderMalformed"), "check AWS_REGION"),
        (("PUT", 301, "PermanentRedirect"), "check AWS_REGION"),
        (("PUT", 400, "ExpiredToken"), "check AWS_SESSION_TOKEN"),
        (("PUT", 405, "MethodNotAllowed"), "check AWS_ENDPOINT_URL"),
        (("GET", 403, "AccessDenied"), "check the keys"),
        (("DELETE", 403, "AccessDenied"), "check the keys"),
        (("LIST", 403, "AccessDenied"), "check the keys"),
    ] {
        bucket.behaviour.lock().refusal = Some(refusal);
        let ran = Ran::of(&mut bucket.serve(&site)).await;
        ran.assert_failed(1, advice);
        assert!(!ran.stderr.contains(SESSION_TOKEN), "{ran:?}");
    }
}

#[tokio::test]
async fn the_host_is_not_ready_from_a_failed_write_until_one_works() {
    let (bucket, site) = deployment().await;
    for (status, code) in [(400, "RequestTimeout"), (507, "InsufficientStorage")] {
        bucket.behaviour.lock().refusal = Some(("PUT", status, code));
        let mut host = Host::start(bucket.serve(&site)).await;
        assert_problem(&host.get("/readyz").await, 503, "takes no writes");
        assert_contains(&host.stats().await["problems"], code);
        bucket.behaviour.lock().refusal = None;
        until("readiness", async || host.get("/readyz").await.status == 200).await;
        host.stop().await;
    }

    let host = Host::start(bucket.serve(&site)).await;
    let earlier = host.run("work", work(json!([write("earlier")]))).await;
    bucket.behaviour.lock().refusal = Some(("PUT", 403, "AccessDenied"));
    let id = host.submit("work", work(json!([write("later")]))).await;
    host.logged("the bucket takes no writes").await;
    assert_eq!(host.download(&earlier["artifacts"][0]).await, b"earlier");
    assert_problem(&host.get("/readyz").await, 503, "takes no writes");
    assert_problem(&host.post("/api/work", json!({})).await, 503, "AccessDenied");
    bucket.behaviour.lock().refusal = None;
    assert_eq!(host.succeeded(&id).await["items"][0]["attempt"], 1);
    assert_eq!(host.get("/readyz").await.status, 200);
    assert!(host.events("keeps versions").is_empty() && !host.log().contains(SESSION_TOKEN));
}

#[tokio::test]
async fn a_bucket_that_keeps_versions_is_warned_of() {
    let (bucket, site) = deployment().await;
    bucket.behaviour.lock().keeps_versions = true;
    Host::start(bucket.serve(&site)).await.logged("expires noncurrent versions").await;
}

#[tokio::test]
async fn a_download_asks_for_whole_parts_side_by_side() {
    let (bucket, site) = deployment().await;
    let host = Host::start(bucket.serve(&site)).await;
    let job =
        host.run("work", work(json!([{"do": "write", "name": "a", "bytes": 32 << 20}]))).await;
    bucket.behaviour.lock().together = Some(Arc::new(tokio::sync::Barrier::new(8)));
    let bytes = host.download(&job["artifacts"][0]).await;
    assert!(
        bytes.len() == 32 << 20
            && bytes.iter().enumerate().all(|(at, byte)| *byte == (at % 251) as u8)
    );
    assert_eq!(bucket.behaviour.lock().reads_of_parts, 8);
}

#[tokio::test]
async fn a_write_that_lands_after_its_call_was_cut_off_is_removed() {
    let (bucket, site) = deployment().await;
    let host = Host::start(bucket.serve(&site)).await;
    let slow = Arc::new(tokio::sync::Barrier::new(2));
    bucket.behaviour.lock().slow_writes = Some(slow.clone());
    for (method, verb) in [(Method::DELETE, ""), (Method::POST, "/cancel")] {
        let id = host.submit("work", work(json!([write("private")]))).await;
        slow.wait().await;
        let ended = Reply::to(host.request(method, &format!("/api/v1/jobs/{id}{verb}"))).await;
        assert!(ended.status < 300, "{}", ended.text());
        // This job's turn shows that the other's call is over.
        host.run("work", work(json!([]))).await;
        let deletes = bucket.behaviour.lock().deletes;
        slow.wait().await;
        until("the part to go", async || bucket.behaviour.lock().deletes > deletes).await;
        assert!(!bucket.behaviour.lock().objects.keys().any(|key| key.contains(&id)));
    }
}
