//! The HTTP API, as its clients see it.

mod connections;
mod control;
mod downloads;
pub mod events;
mod expiry;
mod listing;
mod openapi;
pub mod proxy;
mod retry;
mod submit;

use reqwest::Method;

use crate::support::*;

/// Posts to a job's `cancel` or `retry`.
pub async fn act(host: &Host, id: &str, verb: &str) -> Reply {
    Reply::to(host.request(Method::POST, &format!("/api/v1/jobs/{id}/{verb}"))).await
}

pub async fn delete(host: &Host, id: &str) -> Reply {
    Reply::to(host.request(Method::DELETE, &format!("/api/v1/jobs/{id}"))).await
}

/// A bulk action's answer, with only the causes for which something was passed over.
pub async fn bulk(host: &Host, route: &str, body: Value) -> Value {
    let mut reply = host.post(&format!("/api/v1/jobs/{route}"), body).await;
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.json["passed_over"].as_object_mut().unwrap().retain(|_, count| *count != 0);
    reply.json
}

/// The folder that holds a folder for each job with files.
fn jobs_folder(site: &Site) -> std::path::PathBuf {
    site.path("data/artifacts").read_dir().unwrap().next().unwrap().unwrap().path()
}

#[track_caller]
pub fn assert_problem(reply: &Reply, status: u16, detail: &str) {
    assert_eq!(reply.status, status, "{}", reply.text());
    assert_eq!(reply.headers["content-type"], "application/problem+json");
    assert_eq!(reply.json["status"], status);
    assert_contains(text(&reply.json["detail"]), detail);
}
