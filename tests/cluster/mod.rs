//! Several hosts on PostgreSQL, with a shared folder or S3.

mod buckets;
mod certificates;
mod deployed;
mod leases;
mod migrate;
mod outages;
mod sharing;
mod start;

use crate::support::cluster::Cluster;
use crate::support::gates::{gate, gated_site, log};
use crate::support::servers::{Postgres, S3};
use crate::support::*;

fn write(text: &str) -> Value {
    json!({"do": "write", "name": "out.txt", "text": text})
}

/// A request for `TWO_STAGES`.
fn dump(steps: Value) -> Value {
    json!({"steps": {"dump": steps, "notify": []}})
}

async fn submit_with_key(host: &Host, key: &str, request: &Value) -> Reply {
    Reply::to(
        host.request(reqwest::Method::POST, "/api/dump")
            .header("Idempotency-Key", key)
            .json(request),
    )
    .await
}
