//! Any valid JSON within the limits comes back as it was sent.

use super::*;

on_both_stores!(odd_values_come_back_as_they_were_sent_or_emitted);

async fn post(host: &Host, key: &str, body: &str) -> Reply {
    Reply::to(
        host.request(Method::POST, "/api/work")
            .header("Idempotency-Key", key)
            .body(body.to_owned()),
    )
    .await
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

async fn odd_values_come_back_as_they_were_sent_or_emitted(store: Store) {
    let config = ONE_STAGE.replace("start =", "owner_by = \"/user\"\nstart =");
    let deployment = Deployment::new(store, &format!("{config}max_attempts = 1"));
    let host = deployment.start().await;
    let (deepest, bulky) = (nested(63), format!("[{:?}, 1e999]", "@1".repeat(2000)));
    for (number, odd) in [
        r#"{"$serde_json::private::RawValue":"1"}"#,
        r#"{"$serde_json::private::RawValue":{}}"#,
        r#"{"$serde_json::private::Number":"x"}"#,
        r#"{"a":1, "a":2,"\u0000":"\ud800"}"#,
        "[1e999,-0,1.10,123456789012345678901234567890]",
        &deepest,
        &bulky,
    ]
    .into_iter()
    .enumerate()
    {
        let body = format!(r#"{{"user":"ann","odd":{odd}}}"#);
        let sent = post(&host, &number.to_string(), &body).await;
        assert_eq!(sent.status, 202, "{odd}: {}", sent.text());
        let emitted = host.submit("work", work(json!([{"do": "emit", "raw": odd}]))).await;
        for (id, expected) in [
            (text(&sent.json["id"]), format!(r#""request":{body}"#)),
            (&emitted, format!(r#""emitted":[{odd}]"#)),
        ] {
            let shown = async || host.get(&format!("/api/v1/jobs/{id}")).await.text();
            until("the job's end", async || !shown().await.contains(r#""finished_at":null"#)).await;
            assert_contains(shown().await, &expected);
            assert_contains(host.get("/api/v1/jobs").await.text(), &expected);
        }
        assert_eq!(
            post(&host, &number.to_string(), &body.replacen(',', " ,\n", 1)).await.status,
            200
        );
    }
    let list = ["jobs", "list", "--json", "--url", &host.url, "--token", TOKEN];
    assert_contains(deployment.site.run(&list).await.ok(), r#"serde_json::private::RawValue":{}}"#);
    assert_eq!(
        host.get("/api/v1/jobs?owner=ann").await.text().matches(r#""owner":"ann""#).count(),
        7
    );
}

#[tokio::test]
async fn the_limits_are_those_of_the_text() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    assert_problem(
        &post(&host, "a", &format!(r#"{{"a":{},"a":1}}"#, nested(120))).await,
        400,
        "deeper than 64",
    );
    for (levels, state) in [(64, "succeeded"), (65, "failed"), (100_000, "failed")] {
        let job = host.run("work", work(json!([{"do": "emit", "raw": nested(levels)}]))).await;
        assert_eq!(job["state"], state);
        assert_eq!(
            job["items"][0]["error"].to_string().contains("deeper than 64"),
            state == "failed"
        );
    }
    for (body, status) in [("890}", 202), ("890 }", 200), ("891}", 422)] {
        let body = format!(r#"{{"n":123456789012345678901234567{body}"#);
        assert_eq!(post(&host, "b", &body).await.status, status, "{body}");
    }
}

#[tokio::test]
async fn the_description_lets_a_request_have_any_fields() {
    let site = Site::new(ONE_STAGE);
    let description = site.start().await.get("/openapi.json").await.json;
    for place in [
        "/paths/~1api~1{pipeline}/post/requestBody/content/application~1json/schema",
        "/components/schemas/Job/properties/request",
    ] {
        assert_eq!(description.pointer(place).unwrap()["additionalProperties"], true, "{place}");
    }
}
