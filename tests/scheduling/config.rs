//! What `drainline check` says of the options for owners, order and limits.

use super::*;

/// A valid config that ends in a stage.
const STAGE: &str = r#"api_token = "t"
[limits.plain]
concurrency = 1
[limits.by-request]
concurrency = 1
by = "/a"
[limits.by-item]
concurrency = 1
by_input = "/a"
[limits.requests]
rate = "1/s"
origins = ["https://api.example.org"]
[stages.a]
plugin = "scripted"
"#;

/// `more` is appended to `STAGE`, and its last line is at fault.
pub async fn assert_refused(site: &Site, more: &str, cause: &str) {
    let config = format!("{STAGE}{more}");
    site.write("drainline.toml", &config);
    let ran = site.run(&["check"]).await;
    ran.assert_failed(2, cause);
    assert_contains(ran.stderr, &format!("drainline.toml, line {}: ", config.lines().count()));
}

#[tokio::test]
async fn a_bad_limit_is_refused_with_its_line() {
    let site = Site::new("");
    for rate in ["\"5\"", "5", "\"5/\"", "\"/s\"", "\"five/s\"", "\"-5/s\"", "\"0/s\"", "\"5/0s\""]
    {
        assert_refused(&site, &format!("[limits.x]\nrate = {rate}"), "").await;
    }
    for (keys, cause) in [
        ("", "rate"),
        ("rate = \"5 per second\"", "/s"),
        ("rate = \"5/s\"\nburst = 0", "1"),
        ("concurrency = 0", "1"),
        ("concurrency = 1\nburst = 2", "rate"),
        ("concurrency = 1\norigins = [\"https://api.example.org\"]", "rate"),
        ("rate = \"5/s\"\norigins = [\"https://api.example.org/v1\"]", "origin"),
        ("concurrency = 1\nby = \"site\"", "JSON pointer"),
        ("concurrency = 1\nby_input = \"site\"", "JSON pointer"),
        ("concurrency = 1\nby = \"/a\"\nby_input = \"/b\"", "by_input"),
        ("concurrency = 1\nrates = \"5/s\"", "unknown field `rates`"),
    ] {
        assert_refused(&site, &format!("[limits.x]\n{keys}"), cause).await;
    }
}

#[tokio::test]
async fn a_bad_option_of_a_stage_or_pipeline_is_refused_with_its_line() {
    let site = Site::new("");
    for (keys, cause) in [
        ("limits = [\"absent\"]", "absent"),
        ("limits = [\"plain\", \"plain\"]", "plain"),
        ("limits = [\"by-request\", \"by-item\"]", "by_input"),
        ("grants.http = [\"https://example.org\"]\nlimits = [\"requests\"]", "grant"),
        ("concurrency_per_owner = 0", "1"),
        ("slice = \"0s\"", ""),
        ("slice = 30", "duration"),
    ] {
        assert_refused(&site, keys, cause).await;
    }
    for (keys, cause) in [
        ("order_by = \"doc\"", "JSON pointer"),
        ("order_by = \"/a~2\"", "write ~ as ~0"),
        ("owner_required = true", "owner_by"),
        ("max_unfinished_per_owner = 5", "owner_by"),
        ("owner_by = \"/user\"\nmax_unfinished_per_owner = 0", "1"),
    ] {
        assert_refused(&site, &format!("[pipelines.go]\nstart = \"a\"\n{keys}"), cause).await;
    }
}

#[tokio::test]
async fn every_option_together_is_accepted() {
    let site = Site::new("");
    let more = r#"
        grants.http = ["https://api.example.org"]
        limits = ["plain", "by-item", "requests", "hourly"]
        concurrency_per_owner = 2
        slice = "30s"
        [limits.hourly]
        rate = "5000/1h"
        burst = 10
        concurrency = 10
        [pipelines.go]
        start = "a"
        unique_by = "/id"
        order_by = "/doc"
        owner_by = "/user"
        owner_required = true
        max_unfinished_per_owner = 1000
    "#;
    site.write("drainline.toml", format!("{STAGE}{more}"));
    assert_eq!(site.run(&["check"]).await.code, Some(0));
}
