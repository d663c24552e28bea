//! What `drainline check` says of debounce and schedules.

use super::super::config::assert_refused;
use super::*;

const PIPELINE: &str = "[pipelines.go]\nstart = \"a\"\n";

#[tokio::test]
async fn a_bad_debounce_or_schedule_is_refused_with_its_line() {
    let site = Site::new("");
    for (keys, cause) in [
        (r#"debounce = { quiet = "1s", max = "1m" }"#, "`by`"),
        (r#"debounce = { by = "/a", max = "1m" }"#, "`quiet`"),
        (r#"debounce = { by = "/a", quiet = "1s" }"#, "`max`"),
        (r#"debounce = { by = "a", quiet = "1s", max = "1m" }"#, "JSON pointer"),
        (r#"debounce = { by = "/a", quiet = "0s", max = "1m" }"#, "quiet"),
        (r#"debounce = { by = "/a", quiet = "2m", max = "1m" }"#, "at least as long"),
        (
            "unique_by = \"/a\"\ndebounce = { by = \"/a\", quiet = \"1s\", max = \"1m\" }",
            "unique_by",
        ),
        ("job_ttl = 5", "duration"),
    ] {
        assert_refused(&site, &format!("{PIPELINE}{keys}"), cause).await;
    }
    for (keys, cause) in [
        ("cron = \"0 30 2 * * *\"", "five fields"),
        ("cron = \"0 0 31 apr *\"", "never comes"),
        ("cron = \"@daily\"\ntimezone = \"Mars/Olympus\"", "Mars/Olympus"),
        ("cron = \"@daily\"\nevery = \"1h\"", "not both"),
        ("cron = \"@daily\"\npaused = true", "unknown field `paused`"),
        ("cron = \"@daily\"\nmissed = \"some\"", "latest"),
        ("every = \"10ms\"", "at least 1s"),
        ("every = \"1h\"\ntimezone = \"Europe/Berlin\"", "no meaning"),
    ] {
        let more = format!("{PIPELINE}[schedules.x]\npipeline = \"go\"\n{keys}");
        assert_refused(&site, &more, cause).await;
    }
    assert_refused(&site, "[schedules.x]\nevery = \"1h\"\npipeline = \"absent\"", "absent").await;

    site.configure(
        r#"
        pipelines.go = { start = "a", owner_by = "/user", owner_required = true }
        stages.a.plugin = "scripted"
        schedules.nameless = { pipeline = "go", every = "1h" }
        "#,
    );
    for cause in ["nameless", "/user"] {
        site.run(&["check"]).await.assert_failed(2, cause);
    }
}

#[tokio::test]
async fn check_prints_the_next_ticks_and_needs_no_zone_files() {
    let site = Site::new(&format!(
        r#"{ONE_STAGE}
        [schedules]
        morning = {{ pipeline = "work", cron = "15 9 * * *", timezone = "Asia/Kathmandu" }}
        often = {{ pipeline = "work", every = "90m" }}
        "#
    ));
    std::fs::create_dir(site.path("no-zones")).unwrap();
    let (mut check, before) = (site.command(&["check"]), Timestamp::now());
    let printed = Ran::of(check.env("TZDIR", site.path("no-zones"))).await.ok();
    for (name, minutes, shape) in [("morning", 24 * 60, "T09:15:00+05:45"), ("often", 90, "0:00Z")]
    {
        let lines = printed.lines().skip_while(|it| !it.starts_with(&format!("schedule {name} ")));
        let lines = Vec::from_iter(lines.skip(1).map_while(|line| line.strip_prefix("  ")));
        assert!(lines.len() == 5 && lines.iter().all(|line| line.ends_with(shape)), "{printed}");
        let ticks = Vec::from_iter(lines.iter().map(|line| line.parse::<Timestamp>().unwrap()));
        let period = SignedDuration::from_mins(minutes);
        assert!(ticks[0] > before && ticks[0] <= Timestamp::now() + period, "{printed}");
        assert!(ticks.is_sorted_by(|a, b| *a + period == *b), "{printed}");
    }

    let mut serve = site.command(&["serve"]);
    serve.env("TZDIR", site.path("no-zones"));
    let schedule = Host::start(serve).await.get("/api/v1/schedules/morning").await.json;
    assert_contains(&schedule["upcoming"][0], "T03:30:00Z");
}
