//! A pipeline's own `job_ttl`.

use super::*;

on_both_stores!(it_may_be_shorter_or_longer_than_the_hosts);

async fn it_may_be_shorter_or_longer_than_the_hosts(store: Store) {
    let mut fleet = Fleet::of_one(store, DEBOUNCE).await;
    let edit = |name| job(name).with("doc", 1).keyed(name);
    fleet.run(job("default").to("other")).await;
    fleet.run(job("long").through_fan(json!([]))).await;
    let write = json!({"do": "write", "name": "a.txt", "text": "kept"});
    fleet.submit(edit("with-a-file").with("doc", 2).then(write)).await;
    fleet.submit(edit("unfinished").with("doc", 3)).await;
    fleet.submit(edit("short")).await;
    fleet.post_into("short", edit("merged")).await;
    for name in ["with-a-file", "short"] {
        fleet.wake(name).await;
        fleet.succeeded(name).await;
    }
    let assert_left_once_gone = async |fleet: &Fleet, gone: &[&str], left: &[&str]| {
        let status = async |name: &str| {
            fleet.host().get(&format!("/api/v1/jobs/{}", fleet.id(name))).await.status
        };
        for name in gone {
            until(&format!("{name} to go"), async || status(name).await == 404).await;
        }
        let_time_pass().await;
        for name in left {
            assert_eq!(status(name).await, 200, "{name}");
        }
    };

    // Those that stay ended before the one that goes.
    fleet.reload(&format!("{DEBOUNCE}pipelines.work.job_ttl = \"1s\"")).await;
    let left = ["default", "long", "with-a-file", "unfinished"];
    assert_left_once_gone(&fleet, &["short"], &left).await;
    assert_eq!(
        fleet.host().download(&fleet.job("with-a-file").await["artifacts"][0]).await,
        b"kept"
    );
    fleet.submit(edit("short").with("doc", 4)).await;
    fleet.submit(edit("merged").with("doc", 5)).await;

    fleet.reload("job_ttl = \"1s\"\nartifact_ttl = \"1s\"\npipelines.fan.job_ttl = \"1h\"").await;
    assert_left_once_gone(&fleet, &["default"], &["long", "unfinished"]).await;
    fleet.assert_store_is_sound().await;
}
