//! The host's own alerts, and the rules for Prometheus.

use super::*;

#[tokio::test]
async fn the_rules_pass_promtool_and_name_only_metrics_that_a_host_has() {
    let site = Site::new(ONE_STAGE);
    let [rules, cases] = ["deploy/alerts.yml", "tests/operating/alerts.yml"].map(source);
    for (verb, file) in [("check", &rules), ("test", &cases)] {
        Ran::of(site.command_of(tool("promtool"), &[verb, "rules"]).arg(file)).await.ok();
    }
    let (metrics, rules) =
        (site.start().await.get("/metrics").await.text(), std::fs::read_to_string(rules).unwrap());
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    let names = Vec::from_iter(words.filter(|word| word.starts_with("drainline_")));
    assert!(names.len() > 5);
    for name in names {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}");
    }
}

#[tokio::test]
async fn an_owner_at_their_cap_is_a_notice_and_a_full_host_refuses() {
    let capped =
        "pipelines.few = { start = 'dump', owner_by = '/user', max_unfinished_per_owner = 1 }";
    let site = Site::new(&format!("max_unfinished_jobs = 2\n{capped}\n{CONFIG}"));
    let host = site.start().await;
    let post = async |user| host.post("/api/few?delay=1h", json!({"user": user})).await.status;
    assert_eq!(
        (host.stats().await["alerts"].clone(), post("ann").await, post("ann").await),
        (json!([]), 202, 429)
    );
    let notice = &host.stats().await["alerts"][0];
    assert!(notice["level"] == "notice" && text(&notice["text"]).contains("few"), "{notice}");

    assert_eq!((post("bob").await, post("cy").await), (202, 429));
    let alerts = host.stats().await["alerts"].clone();
    assert_eq!(list(&alerts).iter().filter(|alert| alert["level"] == "refusing").count(), 1);
    assert_contains(host.get("/metrics").await.text(), "drainline_alerts{level=\"refusing\"} 1");
}
