//! Narrow tokens.

use reqwest::Method;

use super::*;
use crate::support::docs::example;

const ACTIONS: [&str; 5] = ["submit", "read", "cancel", "signal", "schedule"];
const ADMIN: &str = "api_token";
const OPEN: &str = "no token";

/// What opens each route. A new one must be added here.
const ROUTES: [(&str, &[&str]); 7] = [
    ("submit", &["POST /api/{pipeline}", "POST /api/{pipeline}/bulk"]),
    (
        "read",
        &[
            "GET /api/v1/jobs",
            "GET /api/v1/jobs/{id}",
            "GET /api/v1/jobs/{id}/items",
            "GET /api/v1/jobs/{id}/artifacts",
            "GET /api/v1/jobs/{id}/events",
        ],
    ),
    ("cancel", &["POST /api/v1/jobs/{id}/cancel"]),
    ("signal", &["POST /api/v1/jobs/{id}/signals/{name}"]),
    (
        "schedule",
        &[
            "GET /api/v1/schedules",
            "GET /api/v1/schedules/{name}",
            "PUT /api/v1/schedules/{name}",
            "DELETE /api/v1/schedules/{name}",
            "POST /api/v1/schedules/{name}/pause",
            "POST /api/v1/schedules/{name}/resume",
            "POST /api/v1/schedules/{name}/run",
        ],
    ),
    (
        ADMIN,
        &[
            "DELETE /api/v1/jobs/{id}",
            "POST /api/v1/jobs/{id}/retry",
            "POST /api/v1/jobs/{id}/wake",
            "POST /api/v1/jobs/retry",
            "POST /api/v1/jobs/wake",
            "POST /api/v1/jobs/cancel",
            "POST /api/v1/jobs/delete",
            "GET /api/v1/history",
            "GET /api/v1/events",
            "GET /api/v1/failures",
            "GET /api/v1/limits",
            "POST /api/v1/stages/{name}/pause",
            "POST /api/v1/stages/{name}/resume",
            "GET /api/v1/owners",
            "GET /api/v1/owners/{owner}",
            "PUT /api/v1/owners/{owner}",
            "DELETE /api/v1/owners/{owner}",
            "GET /api/v1/stats",
            "GET /api/v1/plugins",
            "GET /api/v1/hosts",
            "GET /api/v1/shutdowns",
        ],
    ),
    (
        OPEN,
        &[
            "GET /healthz",
            "GET /readyz",
            "GET /metrics",
            "POST /hooks/{name}",
            "GET /status/{job}/{signature}",
            "GET /files/{id}/{expiry}/{signature}/{name}",
            "GET /signals/{item}/{name}/{expiry}/{signature}",
            "POST /signals/{item}/{name}/{expiry}/{signature}",
            "POST /signals/callbacks/{item}/{attempt}/{signature}",
        ],
    ),
];

on_both_stores!(
    every_route_opens_to_just_the_tokens_that_it_should,
    lists_page_through_a_tokens_own_pipelines_alone,
);

/// A token is its own name. Each of `ACTIONS` has one for the pipeline `work`, and `all` has them all, for any.
fn config() -> String {
    let token = |name: &str, can: &[&str], more: &str| {
        format!("[tokens.{name}]\nsecret = '{name}'\ncan = {can:?}\n{more}\n")
    };
    let narrow = ACTIONS.map(|it| token(it, &can(it), "pipelines = ['work']")).concat();
    let (all, two) =
        (token("all", &ACTIONS, ""), token("two", &ACTIONS, "pipelines = ['work', 'more']"));
    let pipelines = "[pipelines.hidden]\nstart = 'work'\n[pipelines.more]\nstart = 'work'";
    one_stage("status_page = true", &format!("{narrow}{all}{two}{pipelines}"))
}

fn can(token: &str) -> Vec<&str> {
    match token {
        "all" => ACTIONS.into(),
        "schedule" => vec!["schedule", "submit"],
        other => vec![other],
    }
}

async fn ask(host: &Host, token: &str, route: &str, body: Value) -> Reply {
    let (method, path) = route.split_once(' ').unwrap();
    let request = host.client.request(method.parse().unwrap(), format!("{}{path}", host.url));
    let request = if token.is_empty() { request } else { request.bearer_auth(token) };
    Reply::to(if body.is_null() { request } else { request.json(&body) }).await
}

fn schedule(pipeline: &str) -> Value {
    json!({"pipeline": pipeline, "cron": "@yearly"})
}

/// Calls a route on a new job or schedule of the pipeline.
async fn walk(host: &Host, token: &str, route: &str, pipeline: &str) -> Reply {
    let mut path = route.replace("{pipeline}", pipeline);
    if route.contains("jobs/{id}") {
        let id = host.submit(&format!("{pipeline}?delay=1h"), json!({})).await;
        if route.ends_with("events") {
            act(host, &id, "cancel").await;
        }
        path = path.replace("{id}", &id);
    } else if route.contains("schedules/") {
        let set =
            ask(host, TOKEN, &format!("PUT /api/v1/schedules/{pipeline}"), schedule(pipeline))
                .await;
        assert_eq!(set.status, 200);
        path = path.replace("{name}", pipeline);
    }
    let body = match route {
        "POST /api/{pipeline}" => json!({}),
        "POST /api/{pipeline}/bulk" => json!({"jobs": [{"request": {}}]}),
        "PUT /api/v1/schedules/{name}" => schedule("work"),
        _ => Value::Null,
    };
    ask(host, token, &path.replace(['{', '}'], ""), body).await
}

async fn every_route_opens_to_just_the_tokens_that_it_should(store: Store) {
    let deployment = Deployment::new(store, &config());
    let host = deployment.start().await;
    let paths = host.get("/openapi.json").await.json["paths"].clone();
    let described = paths.as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let described = Vec::from_iter(described);
    assert_eq!(described.len(), ROUTES.iter().map(|(_, routes)| routes.len()).sum::<usize>());

    for route in &described {
        let listed = ROUTES.iter().find(|(_, routes)| routes.contains(&route.as_str()));
        let needs = listed.unwrap_or_else(|| panic!("say in ROUTES what opens {route}")).0;
        let anonymous = walk(&host, "", route, "work").await.status;
        for token in ["", "wrong", TOKEN, "all"].into_iter().chain(ACTIONS) {
            let status = walk(&host, token, route, "work").await.status;
            let is_right = match token {
                _ if needs == OPEN => status == anonymous && (status >= 400) == route.contains('{'),
                "" | "wrong" => status == 401,
                TOKEN if needs == ADMIN => !matches!(status, 401 | 403),
                _ if token == TOKEN || can(token).contains(&needs) => (200..300).contains(&status),
                _ => status == 403,
            };
            assert!(is_right, "{route} answered {status} to the token {token:?}");
        }
        if ACTIONS.contains(&needs) {
            let reply = walk(&host, needs, route, "hidden").await;
            let expected = if route.starts_with("PUT") {
                409
            } else if route.contains('{') {
                404
            } else {
                200
            };
            assert_eq!(reply.status, expected, "{route}");
            assert!(
                !reply.text().replace("no pipeline \\\"hidden", "").contains("hidden"),
                "{}",
                reply.text()
            );
            assert!(walk(&host, "all", route, "hidden").await.status < 300, "{route}");
        }
    }
    assert_problem(&ask(&host, "submit", "POST /api/none", json!({})).await, 404, "has: work");
    assert_problem(&ask(&host, "read", "POST /api/work", json!({})).await, 403, "needs \"submit\"");
    let elsewhere = ask(&host, "schedule", "PUT /api/v1/schedules/new", schedule("hidden")).await;
    assert_problem(&elsewhere, 422, "has: work");
    let cancelled = walk(&host, "cancel", "POST /api/v1/jobs/{id}/cancel", "work").await.json;
    assert_eq!(cancelled["state"], "cancelled");
    assert!(["request", "items", "status_url"].iter().all(|field| cancelled.get(field).is_none()));
}

async fn lists_page_through_a_tokens_own_pipelines_alone(store: Store) {
    let deployment = Deployment::new(store, &config());
    let host = deployment.start().await;
    let (mut ids, mut names) = (Vec::new(), Vec::new());
    for (n, pipeline) in
        ["work", "hidden", "more", "more", "hidden", "hidden", "work", "more", "hidden"]
            .iter()
            .enumerate()
    {
        let (id, name) = (host.submit(pipeline, json!({})).await, format!("{n}-{pipeline}"));
        ask(&host, TOKEN, &format!("PUT /api/v1/schedules/{name}"), schedule(pipeline)).await;
        if *pipeline != "hidden" {
            ids.insert(0, json!(id));
            names.push(json!(name));
        }
    }
    for (what, field, expected) in [("jobs", "id", ids), ("schedules", "name", names)] {
        let (mut found, mut cursor) = (Vec::new(), String::new());
        loop {
            let page =
                ask(&host, "two", &format!("GET /api/v1/{what}?limit=2{cursor}"), Value::Null)
                    .await;
            assert!(
                list(&page.json[what]).len() <= 2 && !page.text().contains("hidden"),
                "{}",
                page.text()
            );
            found.extend_from_slice(list(&each(&page.json[what], field)));
            let Some(next) = page.json["next_cursor"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert_eq!(found, expected);
    }
    for (pipeline, count) in [("hidden", 0), ("more", 3)] {
        let page =
            ask(&host, "two", &format!("GET /api/v1/jobs?pipeline={pipeline}"), Value::Null).await;
        assert_eq!(list(&page.json["jobs"]).len(), count);
    }
}

#[tokio::test]
async fn a_token_rotates_with_no_restart() {
    let config = |secret: &str| {
        example("access.md", "Tokens", "toml").replace("{ env = \"WEB_TOKEN\" }", secret)
            + TWO_STAGES
    };
    let site = Site::new(&config("'first-secret'"));
    let host = site.start().await;
    let statuses = async || {
        let ask = |token| {
            Reply::to(
                host.client
                    .request(Method::HEAD, format!("{}/api/v1/jobs", host.url))
                    .bearer_auth(token),
            )
        };
        [ask("first-secret").await.status, ask("second-secret").await.status]
    };
    assert_eq!(statuses().await, [200, 401]);
    for (secret, expected) in
        [("['first-secret', 'second-secret']", [200, 200]), ("'second-secret'", [401, 200])]
    {
        site.configure(&config(secret));
        until("the reload", async || statuses().await == expected).await;
    }
    let args = ["jobs", "--url", &host.url, "--token", "second-secret", "submit", "dump", "--wait"];
    assert_contains(site.run(&args).await.ok(), "succeeded");
    assert!(!host.log().contains("-secret"));
}
