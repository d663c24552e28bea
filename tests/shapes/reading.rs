//! Counts, summaries and pages of a job, and its bound on items.

use super::rig::*;
use crate::api::events::Events;

const CONFIG: &str = r#"
[pipelines]
site.start = "fan"
small = { start = "fan", max_items = 4, on_end = "end" }

[stages.fan]
next = [{ stage = "all", when = { "/is" = ["direct"] } }, { stage = "part", otherwise = true }]
[stages.part]
next = ["all"]
[stages.all]
join = true
[stages.end]
"#;

on_both_stores!(
    a_summary_has_the_counts_and_no_lists,
    items_and_artifacts_come_in_pages,
    max_items_bounds_only_the_items_that_are_emitted,
);

/// The pages of a job's `items` or `artifacts`.
async fn pages(rig: &Rig, id: &str, of: &str, query: &str) -> Vec<Value> {
    let (mut pages, mut cursor) = (Vec::new(), String::new());
    loop {
        let mut reply = rig.get(&format!("/api/v1/jobs/{id}/{of}?{query}{cursor}")).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        pages.push(reply.json[of].take());
        let Some(next) = reply.json["next_cursor"].as_str() else { return pages };
        cursor = format!("&cursor={next}");
    }
}

/// On a job, the list and the event stream, which follows the counts as they change.
async fn a_summary_has_the_counts_and_no_lists(store: Store) {
    let rig =
        Rig::start(store, &CONFIG.replace("[stages.part]", "[stages.part]\nconcurrency = 1")).await;
    let scripts =
        json!({"0": [write("file")], "1": [fail()], "2": [gate()], "3": [gate_named("never")]});
    let id =
        rig.begin("site", json!({"fan": [{"do": "fan", "count": 5, "scripts": scripts}]})).await;
    let counts = |[queued, running, succeeded, failed, cancelled]: [u32; 5]| json!({"queued": queued, "running": running, "succeeded": succeeded, "failed": failed, "cancelled": cancelled});
    let expected = json!({"fan": counts([0, 0, 1, 0, 0]), "part": counts([2, 1, 1, 1, 0])});
    let mut summary = rig.job_when(&id, |job| job["item_counts"] == expected).await;
    for field in ["items", "artifacts", "request"] {
        summary.as_object_mut().unwrap().remove(field).unwrap();
    }
    assert_eq!(rig.summary(&id).await, summary);
    assert_eq!(rig.get("/api/v1/jobs?view=summary").await.json["jobs"], json!([summary]));
    assert_problem(&rig.get(&format!("/api/v1/jobs/{id}?view=tiny")).await, 400, "summary");

    let mut events = Events::at(&format!("{}/api/v1/jobs/{id}/events?view=summary", rig.url)).await;
    assert_eq!(events.job_when(|_| true).await, summary);
    rig.open_gate("open");
    events.job_when(|job| job["item_counts"]["part"] == counts([1, 1, 2, 1, 0])).await;
    act(&rig, &id, "cancel").await;
    let last = events.job_when(|job| job["state"] == "cancelled").await;
    assert_eq!(last["item_counts"]["part"], counts([0, 0, 2, 1, 2]));
    assert_eq!(last, rig.summary(&id).await);
    assert!(events.next().await.is_none());
}

/// Filters hold across pages. Only a page has an input of more than 2 KiB.
async fn items_and_artifacts_come_in_pages(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let scripts = json!({"1": [fail()], "3": [gate()], "4": [fail()]});
    let steps = json!({
        "fan": [{"do": "fan", "count": 5, "scripts": scripts}, {"do": "emit", "bytes": 3000}],
        "part": [write("a"), write("b"), write("c")],
    });
    let id = rig.begin("site", steps).await;
    rig.counts(&id, "part", "failed", 2).await;
    let job = rig.counts(&id, "part", "succeeded", 3).await;
    let numbers = async |query| {
        let number =
            |item: &Value| text(&item["id"]).rsplit('-').next().unwrap().parse::<u32>().unwrap();
        let pages = pages(&rig, &id, "items", query).await;
        Value::from_iter(pages.iter().map(|page| Value::from_iter(list(page).iter().map(number))))
    };
    assert_eq!(numbers("limit=3").await, json!([[0, 1, 2], [3, 4, 5], [6]]));
    assert_eq!(numbers("stage=part&state=succeeded&limit=2").await, json!([[1, 3], [6]]));
    assert_eq!(numbers("state=failed&limit=1").await, json!([[2], [5]]));
    assert_eq!(numbers("state=running").await, json!([[4]]));
    assert_eq!(numbers("stage=fan").await, json!([[0]]));
    for query in ["state=queued", "stage=absent", "stage=%00", "cursor=999999999"] {
        assert_eq!(numbers(query).await, json!([[]]), "{query}");
    }
    let items = &pages(&rig, &id, "items", "").await[0];
    assert_eq!((&items[1], &items[1]["input"]), (&job["items"][1], &json!({"n": 0})));
    assert_eq!((text(&items[6]["input"]).len(), &job["items"][6]["input"]), (2998, &Value::Null));

    // Until a job ends, the expiry in its links moves with the clock.
    let job = act(&rig, &id, "cancel").await.json;
    let files = pages(&rig, &id, "artifacts", "limit=4").await;
    assert_eq!(Vec::from_iter(files.iter().map(|page| list(page).len())), [4, 4, 1]);
    assert_eq!(Value::from_iter(files.iter().flat_map(list).cloned()), job["artifacts"]);
    assert_eq!(rig.download(&files[2][0]).await, b"c");

    for of in ["items", "artifacts"] {
        for query in ["limit=0", "limit=1001", "cursor=x", "page=2"] {
            assert_eq!(
                rig.get(&format!("/api/v1/jobs/{id}/{of}?{query}")).await.status,
                400,
                "{query}"
            );
        }
    }
    delete(&rig, &id).await;
    for of in ["items", "artifacts"] {
        assert_problem(&rig.get(&format!("/api/v1/jobs/{id}/{of}")).await, 404, &id);
    }
}

/// Arrivals do not count, and a join's item and a notice are made in a full job. An item whose values
/// would pass the bound fails and hands over none.
async fn max_items_bounds_only_the_items_that_are_emitted(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let direct = json!({"do": "fan", "count": 10, "value": {"is": "direct"}});
    let job = rig.succeeded(&rig.begin("small", json!({"fan": [fan(3), direct]})).await).await;
    assert_eq!(each(&job["items"], "stage"), json!(["fan", "part", "part", "part", "all", "end"]));
    assert_eq!(only(&job, "all")["input"], joined(13, 0));

    for (pipeline, most, stages) in
        [("small", 4, json!(["fan", "end"])), ("site", 10_000, json!(["fan"]))]
    {
        let job = rig.ended(&rig.begin(pipeline, json!({"fan": [fan(most)]})).await).await;
        assert_eq!((&job["state"], each(&job["items"], "stage")), (&json!("failed"), stages));
        assert_contains(&job["items"][0]["error"], &format!("at most {most} items"));
    }
}
