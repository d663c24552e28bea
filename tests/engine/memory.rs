//! What a job's running items cost in the host's memory.

use super::*;

on_both_stores!(running_items_share_their_jobs_request);

const ITEMS: usize = 200;
const REQUEST: usize = 1_000_000;

async fn running_items_share_their_jobs_request(store: Store) {
    // With its steps in the config, the plugin never takes a copy of the request itself.
    let steps = r#"steps = [{ do = "log", text = "asleep" }, { do = "sleep" }]"#;
    let config = fan_config().replace(r#"name = "work""#, steps);
    let deployment = Deployment::new(store, &format!("{config}concurrency = {}", 2 * ITEMS));
    let host = deployment.start().await;

    let mut growth = Vec::new();
    for (round, padding) in [(1, 0), (2, REQUEST)] {
        let (before, mut request) = (host.resident(), fan_out(ITEMS, json!([])));
        request["padding"] = "x".repeat(padding).into();
        host.submit("fan", request).await;
        host.logged_times("asleep", round * ITEMS).await;
        growth.push(host.resident().saturating_sub(before) as usize);
    }
    assert!(growth[1] < growth[0] + ITEMS * REQUEST / 2, "it grew by {growth:?} bytes");
}
