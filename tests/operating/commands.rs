//! `drainline status`, and the other commands for a running host.

use std::process::Stdio;

use super::*;

struct Operator {
    site: Site,
    host: Host,
}

impl Operator {
    async fn start(config: &str) -> Self {
        let site = Site::new(config);
        Self { host: site.start().await, site }
    }

    /// With this on its stdin.
    async fn answer(&self, line: &str, input: &str) -> Ran {
        self.site.write("input", input);
        let mut command = self.site.command(&Vec::from_iter(line.split(' ')));
        let input = Stdio::from(std::fs::File::open(self.site.path("input")).unwrap());
        Ran::of(command.env("DRAINLINE_URL", &self.host.url).stdin(input)).await
    }

    async fn run(&self, line: &str) -> Ran {
        self.answer(line, "").await
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).await.stdout).unwrap()
    }
}

#[tokio::test]
async fn status_says_what_is_wrong_in_its_text_and_its_exit_status() {
    let mut it = Operator::start(CONFIG).await;
    assert_contains(it.run("status").await.ok(), "OK: ");
    let store = rusqlite::Connection::open(it.site.path("data/drainline.db")).unwrap();
    until("its pulse", async || store.query_row("SELECT 1 FROM journal", (), |_| Ok(())).is_ok())
        .await;
    drop(store);
    it.host.kill().await;
    it.run("status").await.assert_failed(1, "cannot reach the host");
    it.host = it.site.start().await;

    settle(&it.host, "dump", export("ann", emits(), fails("it said 503\u{1b}[2J", false))).await;
    let failing = it.run("status").await;
    assert_eq!((failing.code, failing.stderr.as_str()), (Some(4), ""));
    for part in [
        "FAILING: ",
        "notify is failing since 20",
        "it said 503\\u{1b}",
        " crashed at 20",
        "jobs: 1 queued",
    ] {
        assert_contains(&failing.stdout, part);
    }
    assert!(failing.stdout.lines().count() <= 24);

    it.run("owners pause ann").await.ok();
    assert_contains(it.run("status").await.stdout, "the owner ann is paused");

    it.site.configure(&format!("max_unfinished_jobs = 1\n{CONFIG}"));
    it.host.logged("config reloaded").await;
    let refusing = it.run("status").await;
    assert_eq!((refusing.code, &it.json("status").await["verdict"]), (Some(3), &json!("problem")));
    assert_contains(
        refusing.stdout,
        "New jobs are being refused: max_unfinished_jobs (1) is reached",
    );
}

#[tokio::test]
async fn every_command_takes_a_short_id_or_lists_the_candidates() {
    let it = Operator::start(CONFIG).await;
    let (id, other) = (
        it.host.submit("dump?delay=1h", json!({})).await,
        it.host.submit("dump?delay=1h", json!({"user": "bob"})).await,
    );
    let short = &id[28..];
    for given in [short, &short.to_uppercase(), &id[..30], &format!("{id}-0")] {
        assert_eq!(it.json(&format!("jobs show {given}")).await["id"], id);
    }
    assert_contains(
        it.run(&format!("jobs items {short} --state queued")).await.ok(),
        "with the input {}",
    );
    assert_contains(it.run(&format!("jobs signal {short} go")).await.ok(), &id);
    let ambiguous = it.run(&format!("jobs delete {}", &id[..4])).await;
    [&id, &other].into_iter().for_each(|candidate| ambiguous.assert_failed(2, candidate));
    it.run("jobs show 0123456789ab").await.assert_failed(1, "no job's id begins or ends with");
    assert_eq!(it.run(&format!("jobs cancel {short}")).await.ok(), format!("{id} cancelled\n"));
    assert_contains(it.run("jobs list --owner BO").await.ok(), "owners with a name like that: bob");
}

#[tokio::test]
async fn bulk_commands_ask_first_and_say_what_they_passed_over() {
    let it = Operator::start(CONFIG).await;
    for message in ["row 1 is bad", "row 2 is bad"] {
        settle(&it.host, "once", export("ann", fails(message, true), json!([]))).await;
    }
    assert_eq!(it.run("stages pause dump").await.ok(), "dump paused\n");
    let cause = text(&it.json("failures").await["causes"][0]["cause"]).to_owned();
    assert_contains(it.run("failures").await.ok(), &cause);
    assert_eq!(
        it.run(&format!("jobs retry --all --stage dump --cause {cause}")).await.ok(),
        "retried 1 of 2 failed jobs\n  passed over 1: another unfinished job holds their unique_by value\n"
    );
    assert_eq!(it.run("jobs list --waiting paused --ids").await.ok().lines().count(), 1);

    it.run("jobs delete --all").await.assert_failed(2, "add --yes");
    let declined = it.answer("jobs delete --all --owner ann", "\n").await;
    declined.assert_failed(1, "jobs that match (owner = ann): 2; delete them? [y/N]");
    assert_eq!(
        it.answer("jobs cancel --all", "Y\r\n").await.ok(),
        "cancelled 1 of 1 unfinished jobs\n"
    );
    assert_eq!(it.json("jobs delete --all --failing --yes").await["deleted"], 1);
    assert_eq!(each(&it.json("jobs list").await["jobs"], "state"), json!(["cancelled"]));
}

#[tokio::test]
async fn stages_limits_and_hosts_are_shown_as_tables_and_as_json() {
    let mut it =
        Operator::start(&format!("limits.few.concurrency = 2\n{CONFIG}limits = ['few']")).await;
    settle(&it.host, "dump", export("ann", fails("gone", true), json!([]))).await;
    it.host.stop().await;
    it.host = it.site.start().await;
    for (line, part, field) in [
        ("stages list", "notify on failure", "stages"),
        ("stages history dump --since 2d --step 1h", "permanent 1", "points"),
        ("limits", "2 at once", "limits"),
        ("hosts list", "takes jobs", "hosts"),
        ("hosts plugins", "scripted", "plugins"),
        ("hosts events", "stopped", "events"),
        ("hosts stops", "store ", "shutdowns"),
    ] {
        assert_contains(it.run(line).await.ok(), part);
        assert!(!list(&it.json(line).await[field]).is_empty(), "{line}");
    }
    it.run("stages resume nowhere").await.assert_failed(1, "no stage");
}
