//! However large a job is, each answer about it has a bounded size.

use super::*;
use crate::api::assert_problem;

on_both_stores!(
    a_job_abridges_ended_items_past_16_mib,
    a_job_abridges_waiting_items_past_16_mib,
    pages_of_items_are_whole_and_end_after_8_mib,
    pages_of_items_follow_their_parameters,
    a_page_of_jobs_ends_with_the_job_that_passes_8_mib,
);

const MIB: usize = 1 << 20;
/// About as much as an item's log and 50 long errors come to.
const HISTORY: usize = MIB / 4;
const HEAVY_ITEMS: usize = 80;

/// A job whose items in `work` failed once, and have `HISTORY` bytes of log. They have then either
/// succeeded, or are `queued` for an hour.
async fn heavy_job(store: Store, state: &str) -> (Deployment, Host, String) {
    let deployment = Deployment::new(store, &format!("{}backoff = \"1ms\"", fan_config()));
    let host = deployment.start().await;
    let (table, after_ms) = if state == "queued" { ("queue", 3_600_000) } else { ("items", 0) };
    let fail = json!({"do": "fail", "message": "jam", "before_attempt": 2, "after_ms": after_ms});
    let id = host.submit("fan", fan_out(HEAVY_ITEMS, json!([log("PADDING"), fail]))).await;
    let is_settled = |item: &&Value| item["state"] == state && item["attempt"] == 2;
    host.job_when(&id, |job| list(&job["items"]).iter().filter(is_settled).count() == HEAVY_ITEMS)
        .await;

    let padding = deployment
        .either(format!("printf('%.*c', {HISTORY}, 'x')"), format!("repeat('x', {HISTORY})"));
    deployment
        .execute(&format!("UPDATE {table} SET history = replace(history, 'PADDING', {padding})"));
    (deployment, host, id)
}

fn is_whole(item: &Value) -> bool {
    item["abridged"] != true && text(&item["log"]).len() >= HISTORY && item["attempts"] != json!([])
}

async fn assert_abridged(store: Store, state: &str) {
    let (_deployment, host, id) = heavy_job(store, state).await;
    let job = host.job(&id).await;
    let (first, heavy) = list(&job["items"]).split_first().unwrap();
    assert_eq!((list(&first["attempts"]).len(), heavy.len()), (1, HEAVY_ITEMS));
    let whole = heavy.iter().take_while(|item| is_whole(item)).count();
    assert!(whole.abs_diff(16 * MIB / HISTORY) <= 1, "{whole} items are whole");
    for item in &heavy[whole..] {
        let fields = ["abridged", "log", "attempts", "state", "attempt", "error"];
        let shown = Value::from_iter(fields.map(|field| item[field].clone()));
        assert_eq!(shown, json!([true, "", [], state, 2, "jam"]));
    }
    let listed = host.get("/api/v1/jobs").await.json["jobs"][0].take();
    assert_eq!(each(&listed["items"], "abridged"), each(&job["items"], "abridged"));
}

async fn a_job_abridges_ended_items_past_16_mib(store: Store) {
    assert_abridged(store, "succeeded").await;
}

async fn a_job_abridges_waiting_items_past_16_mib(store: Store) {
    assert_abridged(store, "queued").await;
}

/// The lists under `field`, from the first page to the last. `path` ends in `?` or `&`.
async fn pages(host: &Host, path: &str, field: &str) -> Vec<Vec<Value>> {
    let (mut pages, mut next) = (Vec::new(), path.trim_end_matches(['?', '&']).to_owned());
    loop {
        let reply = host.get(&next).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        pages.push(list(&reply.json[field]).to_vec());
        match reply.json.get("next_cursor").unwrap() {
            Value::Null => return pages,
            cursor => next = format!("{path}cursor={}", text(cursor)),
        }
        assert!(pages.len() < 200, "the pages never end");
    }
}

fn lengths(pages: &[Vec<Value>]) -> Vec<usize> {
    pages.iter().map(Vec::len).collect()
}

async fn pages_of_items_are_whole_and_end_after_8_mib(store: Store) {
    let (_deployment, host, id) = heavy_job(store, "succeeded").await;
    let pages = pages(&host, &format!("/api/v1/jobs/{id}/items?"), "items").await;
    let lengths = lengths(&pages);
    let is_full = |length: &usize| length.abs_diff(8 * MIB / HISTORY) <= 2;
    assert!(lengths.len() == 3 && lengths[..2].iter().all(is_full), "{lengths:?}");
    let items = pages.concat();
    let ids = Value::from_iter((0..=HEAVY_ITEMS).map(|number| format!("{id}-{number}")));
    assert_eq!(Value::from_iter(items.iter().map(|item| item["id"].clone())), ids);
    assert!(items[1..].iter().all(is_whole));
}

async fn pages_of_items_follow_their_parameters(store: Store) {
    let deployment = Deployment::new(store, &fan_config());
    let host = deployment.start().await;
    host.pause("work").await;
    // Another job's items on either side, and in this one both an ended item and waiting ones.
    host.submit("work", json!({})).await;
    let id = host.submit("fan", fan_out(120, json!([]))).await;
    host.submit("work", json!({})).await;
    let job = host.job_when(&id, |job| job["items"][120].is_object()).await;

    let path = format!("/api/v1/jobs/{id}/items?");
    for (query, expected) in
        [("", &[100, 21][..]), ("limit=50&", &[50, 50, 21]), ("limit=1000&", &[121])]
    {
        let pages = pages(&host, &format!("{path}{query}"), "items").await;
        assert_eq!(lengths(&pages), expected);
        assert_eq!(pages.concat(), list(&job["items"]));
    }
    assert_eq!(host.get(&format!("{path}limit=1")).await.json["items"], json!([job["items"][0]]));

    for query in ["limit=0", "limit=1001", "limit=-1", "limit=many", "cursor=x", "colour=red"] {
        assert_problem(&host.get(&format!("{path}{query}")).await, 400, "");
    }
    let absent = uuid::Uuid::now_v7().to_string();
    assert_problem(&host.get(&format!("/api/v1/jobs/{absent}/items")).await, 404, &absent);
}

async fn a_page_of_jobs_ends_with_the_job_that_passes_8_mib(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    let mut newest_first = Vec::new();
    for _ in 0..5 {
        let request = work(json!([{"do": "emit", "bytes": 1_000_000, "times": 3}]));
        let id = host.submit("work", request).await;
        host.succeeded(&id).await;
        newest_first.insert(0, id);
    }
    let pages = pages(&host, "/api/v1/jobs?", "jobs").await;
    assert_eq!(lengths(&pages), [3, 2]);
    assert_eq!(each(&pages.concat().into(), "id"), json!(newest_first));
}
