//! An item's input outlasts the item.

use super::*;
use crate::api::act;

#[tokio::test]
async fn postgres_keeps_the_inputs_of_succeeded_and_cancelled_items() {
    let deployment = Deployment::new(Store::Postgres, &format!("{}concurrency = 1", fan_config()));
    let host = deployment.start().await;
    let request = |steps: Value| {
        let emits = [1, 2].map(|n| json!({"do": "emit", "value": n}));
        json!({"steps": {"fan": emits, "work": steps}})
    };
    host.succeeded(&host.submit("fan", request(json!([]))).await).await;
    // One of its items is running, and the other queued.
    let cancelled = host.submit("fan", request(json!([log("at the gate"), gate()]))).await;
    host.logged("at the gate").await;
    assert_eq!(act(&host, &cancelled, "cancel").await.status, 200);

    let cluster = deployment.cluster.as_ref().unwrap();
    until("its items to end", async || cluster.sql("SELECT count(*) FROM queue") == "0").await;
    let rows = cluster.sql("SELECT state, coalesce(input, 'null') FROM items ORDER BY id");
    let expected = "succeeded|null succeeded|1 succeeded|2 succeeded|null cancelled|1 cancelled|2";
    assert_eq!(rows.replace('\n', " "), expected);
}
