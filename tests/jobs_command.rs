//! `drainline jobs`, against a real host.

use std::process::Stdio;

use crate::support::*;

const OWNED: &str = "[pipelines.owned]\nstart = \"work\"\nowner_by = \"/user\"\n";

fn command(site: &Site, host: &Host, args: &[&str]) -> tokio::process::Command {
    let mut command = site.command(&["jobs"]);
    command.args(args).env("DRAINLINE_URL", &host.url).env("DRAINLINE_TOKEN", TOKEN);
    command
}

async fn jobs(site: &Site, host: &Host, args: &[&str]) -> Ran {
    Ran::of(&mut command(site, host, args)).await
}

fn parsed(output: &str) -> Value {
    assert_eq!(output.lines().count(), 1, "{output}");
    serde_json::from_str(output).unwrap()
}

#[tokio::test]
async fn submit_takes_a_request_from_an_argument_a_file_or_stdin() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    site.write("request.json", "\u{feff}{\r\n  \"user\": \"Zoé\"\r\n}\r\n");
    let mut ids = Vec::new();
    for request in ["{\"user\": \"Zoé\"}", "@request.json", "-"] {
        let mut submit =
            command(&site, &host, &["submit", "work", request, "--idempotency-key", "k"]);
        let stdin = std::fs::File::open(site.path("request.json")).unwrap();
        ids.push(Ran::of(submit.stdin(stdin)).await.ok());
    }
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    let job = host.succeeded(ids[0].trim_end()).await;
    assert_eq!(job["request"], json!({"user": "Zoé"}));
    assert_eq!(parsed(&jobs(&site, &host, &["show", text(&job["id"]), "--json"]).await.ok()), job);

    site.write("huge.json", " ".repeat(3 << 20));
    for (args, cause) in [
        (&["work", "user=alice"][..], "not valid JSON"),
        (&["work", "@absent.json"], "cannot read @absent.json"),
        (&["work", "@huge.json"], "larger than 1 MiB"),
        (&["work", "--idempotency-key", "a\nb"], "printable ASCII"),
        (&["wrok"], "this host has: work"),
    ] {
        jobs(&site, &host, &[&["submit"], args].concat()).await.assert_failed(1, cause);
    }
}

#[tokio::test]
async fn save_waits_checks_the_files_and_overwrites_nothing() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    site.write("out/taken.txt", "mine");
    let write = |name| json!({"do": "write", "name": name, "text": "theirs"});
    let request = work(json!(["日本.txt", "taken.txt", ".profile"].map(write))).to_string();
    let job = parsed(
        &jobs(&site, &host, &["submit", "work", &request, "--save", "out", "--json"]).await.ok(),
    );
    let id = text(&job["id"]);
    // Saving again finds every file in its place.
    jobs(&site, &host, &["show", id, "--save", "out"]).await.ok();

    let read = |name: &str| std::fs::read_to_string(site.path("out").join(name)).unwrap();
    assert_eq!(read("taken.txt"), "mine");
    for name in ["日本.txt", &format!("{id}-0-1-taken.txt"), &format!("{id}-0-2-.profile")] {
        assert_eq!(read(name), "theirs");
    }
    assert_eq!(files_under(&site.path("out")).len(), 4);

    // The host's own checks pass here, as they would if the bytes changed on their way.
    let database = rusqlite::Connection::open(site.path("data/drainline.db")).unwrap();
    database
        .execute("UPDATE artifacts SET output = json_set(output, '$.sha256', '00')", ())
        .unwrap();
    jobs(&site, &host, &["show", id, "--save", "new"]).await.assert_failed(1, "damaged");
    for part in files_under(&site.path("data/artifacts")) {
        std::fs::write(part, "rotten").unwrap();
    }
    jobs(&site, &host, &["show", id, "--save", "new"]).await.assert_failed(1, "damaged");
    assert_eq!(files_under(&site.path("new")).len(), 0);
    let failing = failing_in("work").to_string();
    jobs(&site, &host, &["submit", "work", &failing, "--wait"])
        .await
        .assert_failed(1, "out of paper");
}

#[tokio::test]
async fn wait_draws_a_progress_bar_on_a_terminal_and_outlasts_a_restart() {
    let site = Site::new(&format!("listen = \"127.0.0.1:{}\"\n{ONE_STAGE}", free_port()));
    let mut host = site.start().await;
    let steps = json!([{"do": "progress", "done": 3, "total": 7}, {"do": "wait_for_stop"}]);
    site.write("request.json", work(steps).to_string());
    // `script` lends it a terminal. It finds the host and the token in the config.
    let line = "stty cols 100 rows 24; exec \"$PROGRAM\" jobs submit work @request.json --wait";
    let mut waiting = site.command_of(
        tool("script"),
        &["--quiet", "--return", "--flush", "--command", line, "screen"],
    );
    waiting.envs([
        ("PROGRAM", env!("CARGO_BIN_EXE_drainline")),
        ("TERM", "xterm"),
        ("SHELL", "/bin/sh"),
    ]);
    let mut waiting = waiting.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let _keyboard = waiting.stdin.take();
    let shown = async |part: &str| {
        let screen = || std::fs::read_to_string(site.path("screen")).unwrap_or_default();
        until(part, async || screen().contains(part)).await;
    };

    shown("] 3/7").await;
    host.stop().await;
    shown("waiting for the host").await;
    let _host = site.start().await;
    shown("work succeeded").await;
    assert!(waiting.wait().await.unwrap().success());
}

#[tokio::test]
async fn list_filters_and_pages_and_no_text_can_steer_the_terminal() {
    const ODD: &str = "\u{1b}[2Jbob\u{9b}\u{202e}\nline";
    let site = Site::new(&format!("{OWNED}{ONE_STAGE}"));
    let host = site.start().await;
    let list = async |args: &[&str]| jobs(&site, &host, &[&["list"], args].concat()).await.ok();
    assert_eq!(list(&[]).await, "no jobs match\n");
    let fine = host.run("owned", json!({"user": "alice"})).await;
    let mut odd = work(
        json!([{"do": "log", "text": ODD}, {"do": "fail", "message": ODD, "permanent": true}]),
    );
    odd["user"] = ODD.into();
    let odd = host.run("owned", odd).await;

    let table = list(&[]).await;
    let rows = Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split_whitespace())));
    assert_eq!((rows.len(), &rows[0][..4]), (3, &["ID", "PIPELINE", "STATE", "OWNER"][..]));
    assert_eq!(rows[2][..4], [text(&fine["id"]), "owned", "succeeded", "alice"]);
    let (shown, json) =
        (jobs(&site, &host, &["show", text(&odd["id"])]).await.ok(), list(&["--json"]).await);
    for output in [&table, &shown, &json] {
        assert_contains(output, "[2Jbob");
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(parsed(&json), json!({"jobs": [odd, fine], "next_cursor": null}));

    let cursor = list(&["--limit", "1"]).await.split_whitespace().last().unwrap().to_owned();
    for (args, expected) in [
        (&["--cursor", &cursor][..], json!([fine["id"]])),
        (&["--state", "Failed", "--stage", "work", "--since", "1h"], json!([odd["id"]])),
        (&["--owner", "alice", "--pipeline", "owned"], json!([fine["id"]])),
        (&["--since", "9000-01-01T00:00:00Z"], json!([])),
    ] {
        assert_eq!(
            each(&parsed(&list(&[args, &["--json"]].concat()).await)["jobs"], "id"),
            expected
        );
    }
    jobs(&site, &host, &["list", "--since", "lately"]).await.assert_failed(2, "such as 2h");
}

#[tokio::test]
async fn retry_cancel_and_delete_change_the_jobs_they_name() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let (first, second) =
        tokio::join!(host.run("work", failing_in("work")), host.run("work", failing_in("work")));
    let (first, second, unknown) =
        (text(&first["id"]), text(&second["id"]), uuid::Uuid::now_v7().to_string());
    let run = async |args: &[&str]| jobs(&site, &host, args).await;
    host.pause("work").await;

    for usage in [
        &["retry"][..],
        &["retry", "--owner", "a"],
        &["retry", first, "--dry-run"],
        &["cancel", "7"],
    ] {
        assert_eq!(run(usage).await.code, Some(2), "{usage:?}");
    }
    assert_eq!(run(&["retry", "--all", "--dry-run"]).await.ok(), "failed jobs that match: 2\n");
    assert_eq!(
        run(&["retry", "--all", "--owner", "nobody"]).await.ok(),
        "no failed job matches; `jobs list --state failed` shows those there are\n"
    );
    assert_eq!(run(&["retry", first]).await.ok(), format!("{first} queued\n"));
    let counts = parsed(&run(&["retry", "--all", "--json"]).await.ok());
    assert_eq!(
        [&counts["matched"], &counts["retried"], &counts["passed_over"]["conflict"]],
        [1, 1, 0]
    );

    let partly = run(&["cancel", &unknown, first]).await;
    assert_eq!(partly.stdout, format!("{first} cancelled\n"));
    partly.assert_failed(1, &format!("there is no job {unknown}"));
    host.resume("work").await;
    run(&["show", first, "--wait"]).await.assert_failed(1, "ended as cancelled");
    assert_eq!(
        run(&["delete", first, second]).await.ok(),
        format!("{first} deleted\n{second} deleted\n")
    );
    assert_eq!(host.get("/api/v1/jobs").await.json["jobs"], json!([]));
}

#[tokio::test]
async fn trouble_with_the_connection_is_named_and_the_token_is_not() {
    let site = Site::new(ONE_STAGE);
    let mut host = site.start().await;
    let wrong = jobs(&site, &host, &["list", "--token", "a-wrong-secret"]).await;
    assert!(!wrong.stderr.contains("a-wrong-secret"));
    wrong.assert_failed(1, "not this host's api_token");
    assert!(!jobs(&site, &host, &["list", "--help"]).await.ok().contains(TOKEN));
    jobs(&site, &host, &["list", "--url", "localhost:8080"])
        .await
        .assert_failed(2, "must look like");
    Site::empty().run(&["jobs", "list"]).await.assert_failed(2, "give --url and --token");

    // A shell that runs the client seldom has the plugins' secrets.
    let secret =
        "[stages.other]\nplugin = \"scripted\"\nconfig.secret = { env = \"DRAINLINE_UNSET\" }";
    let address = host.url.strip_prefix("http://").unwrap();
    site.write(
        "other.toml",
        format!("listen = \"{address}\"\napi_token = \"{TOKEN}\"\n{ONE_STAGE}{secret}"),
    );
    assert_eq!(site.run(&["jobs", "list", "-c", "other.toml"]).await.ok(), "no jobs match\n");

    jobs(&site, &host, &["list", "--token", "two\nlines"]).await.assert_failed(2, "one line");
    host.stop().await;
    jobs(&site, &host, &["list"])
        .await
        .assert_failed(1, &format!("cannot reach the host at {}", host.url));
}
