//! `when` and `otherwise`.

use super::rig::*;

const CONFIG: &str = r#"
[pipelines]
sort.start = "sort"

[stages.sort]
next = [
    "all",
    { stage = "review", when = { "/risk" = ["high", 1] } },
    { stage = "review", when = { "/order/rush" = [true], "/zone" = ["far"] } },
    { stage = "ship", otherwise = true },
]
[stages.all]
[stages.review]
[stages.ship]
"#;

on_both_stores!(each_value_takes_its_routes);

/// A plain name takes all, `when` compares as JSON and needs every pointer, `otherwise` takes the
/// rest, and a stage on two routes gets a value once. The stats show the routes.
async fn each_value_takes_its_routes(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let for_review = [
        json!({"risk": "high"}),
        json!({"risk": 1}),
        json!({"order": {"rush": true}, "zone": "far"}),
        json!({"risk": "high", "order": {"rush": true}, "zone": "far"}),
    ];
    let for_shipping = [
        json!({"risk": "low"}),
        json!({"risk": "1"}),
        json!({"risk": 1.0}),
        json!({"order": {"rush": true}, "zone": "near"}),
        json!("high"),
    ];
    let all = [&for_shipping[..2], &for_review, &for_shipping[2..]].concat();
    let id =
        rig.begin("sort", json!({"sort": Vec::from_iter(all.iter().cloned().map(emit))})).await;
    let job = rig.succeeded(&id).await;
    let inputs = |stage| each(&json!(items_in(&job, stage)), "input");
    assert_eq!(inputs("all"), json!(all));
    assert_eq!(inputs("review"), json!(for_review));
    assert_eq!(inputs("ship"), json!(for_shipping));

    let stage = rig.stage("sort").await;
    assert_eq!(stage["next"], json!(["all", "review", "ship"]));
    assert_eq!(each(&stage["routes"], "stage"), json!(["all", "review", "review", "ship"]));
    assert_eq!(each(&stage["routes"], "otherwise"), json!([false, false, false, true]));
    assert_eq!(stage["routes"][1]["when"], json!({"/risk": ["high", 1]}));
}
