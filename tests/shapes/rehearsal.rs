//! `drainline plugin run`, for a plugin that waits, joins or takes batches.

use crate::support::*;

async fn run(site: &Site, flags: &[&str]) -> Ran {
    site.run(&[&["plugin", "run", "plugins/scripted.wasm"], flags].concat()).await
}

async fn run_steps(site: &Site, steps: Value, flags: &[&str]) -> Ran {
    run(site, &[&["--settings", &json!({"steps": steps}).to_string()], flags].concat()).await
}

fn values(stdout: &str) -> Value {
    stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[tokio::test]
async fn a_wait_says_what_it_needs_and_ends_with_that_signal() {
    let site = Site::new("");
    let steps = json!([
        {"do": "signal_url", "name": "yes"},
        {"do": "signal_url", "name": "a/b"},
        {"do": "resume_on", "names": ["yes", "no", "yes"], "ms": u64::MAX},
        {"do": "signal", "name": "yes"},
        {"do": "signal", "name": "no"},
        {"do": "signal", "name": "other"},
        {"do": "signal", "name": "a/b"},
    ]);
    let ran = run_steps(&site, steps.clone(), &["--signal", "other"]).await;
    ran.assert_failed(1, "wait up to 1year 18h for the signal no or yes");
    assert_contains(&ran.stderr, "add --signal no");

    let ran =
        run_steps(&site, steps, &["--signal", r#"yes={"by":"a=b"}"#, "--signal", "other"]).await;
    let values = values(&ran.ok());
    assert_eq!(values[0]["ok"], "https://drainline.invalid/signals/yes");
    assert_contains(&values[1]["error"], "a signal's name");
    let signals = [json!({"signal": {"by": "a=b"}}), json!({}), json!({"signal": {}}), json!({})];
    assert_eq!(values.as_array().unwrap()[2..], signals);
}

#[tokio::test]
async fn a_short_wait_times_out_and_a_bad_one_is_refused() {
    let site = Site::new("");
    let wait = |names: Value| json!({"script": [{"do": "resume_on", "names": names, "ms": 30}, {"do": "signal", "name": "go"}]});
    let many = |count| Value::from_iter((0..count).map(|n: u32| n.to_string()));
    let waits = [json!(["go"]), json!([]), many(100), many(101), json!(["go", "-go"])].map(wait);
    let ran = run(&site, &["--batch", &json!(waits).to_string()]).await;
    assert_eq!(values(&ran.stdout), json!([{}, {}, {}]));
    for said in [
        "up to 30ms for the signal go, and resumes without one",
        "input 4: the item failed: cannot wait: an item may wait for at most 100 signals",
        "input 5: the item failed: cannot wait: a signal's name",
    ] {
        ran.assert_failed(1, said);
    }
}

#[tokio::test]
async fn arrivals_come_in_pages_with_their_files() {
    let site = Site::new("");
    for name in ["a.txt", "b.txt", "else/a.txt"] {
        site.write(name, format!("in {name}"));
    }
    let steps = json!([
        {"do": "emit"},
        {"do": "arrivals", "page": 2, "contents": true},
        {"do": "artifact_names"},
        {"do": "arrivals", "cursor": "nonsense"},
    ]);
    let flags = "--arrival 1 --arrival-file a.txt --arrival-file b.txt --arrival {} --arrival [3] \
                 --arrival-file else/a.txt";
    let values = values(&run_steps(&site, steps, &Vec::from_iter(flags.split(' '))).await.ok());
    assert_eq!(values[0], json!({"event": "items.joined", "data": {"count": 3, "failed": 0}}));
    let arrivals = &values[1]["ok"]["arrivals"];
    assert_eq!(
        (each(arrivals, "value"), &values[1]["ok"]["pages"]),
        (json!([1, {}, [3]]), &json!(2))
    );
    assert_eq!(
        each(arrivals, "contents"),
        json!([["in a.txt", "in b.txt"], [], ["in else/a.txt"]])
    );
    assert_eq!(values[2]["ok"], json!(["a.txt", "b.txt", "a.txt"]));
    assert_eq!(values[3]["ok"]["count"], 0);
}

#[tokio::test]
async fn with_no_arrivals_only_a_joins_notice_makes_a_joins_item() {
    let site = Site::new("");
    let notice = r#"{"event": "items.joined", "data": {"count": 0, "failed": 2}}"#;
    for (input, expected) in [("{}", Value::Null), (notice, json!([]))] {
        let ran = run_steps(&site, json!([{"do": "arrivals"}]), &["--input", input]).await;
        assert_eq!(values(&ran.ok())[0]["ok"]["arrivals"], expected);
    }
}

#[tokio::test]
async fn a_batch_is_one_call_and_is_halved_until_the_item_at_fault_is_alone() {
    let site = Site::new("");
    let ran = run_steps(&site, json!([{"do": "batch"}]), &["--batch", "[1, 2, 3]"]).await;
    assert_eq!(each(&values(&ran.ok()), "size"), json!([3, 3, 3]));

    let inputs = r#"[1, 2, {"script": [{"do": "panic", "message": "out of paper"}]}, 4]"#;
    let ran = run_steps(&site, json!([{"do": "emit"}]), &["--batch", inputs]).await;
    assert_eq!(values(&ran.stdout), json!([1, 2, 4]));
    for said in
        ["a batch of 4 broke", "input 3: the attempt failed", "1 of 4 items did not succeed"]
    {
        ran.assert_failed(1, said);
    }
}

#[tokio::test]
async fn a_stage_gives_its_batch_size_and_a_plugin_without_batches_gets_run() {
    let config = ONE_STAGE.replace("name = \"work\"", "steps = [{ do = \"batch\" }]");
    let site = Site::new(&format!("{config}batch.size = 2")).with_plugins(&["notify-log"]);
    let ran = run(&site, &["--stage", "work", "--batch", "[1, 2, 3]"]).await;
    let values = values(&ran.ok());
    assert_eq!(each(&values, "size"), json!([2, 2, 1]));
    assert_eq!(values[2]["batched"], true);

    let notices = r#"[{"event": "the.first", "data": {}}, {"event": "the.second", "data": {}}]"#;
    let ran = site.run(&["plugin", "run", "plugins/notify-log.wasm", "--batch", notices]).await;
    for said in ["has no run-batch", "the.first", "the.second"] {
        assert_contains(&ran.stderr, said);
    }
    ran.ok();
}

#[tokio::test]
async fn bad_usage_exits_with_2() {
    let site = Site::new("");
    site.write("a.txt", "words");
    for (flags, why) in [
        ("--signal a/b", "a signal's name"),
        ("--signal go={", "it is not JSON"),
        ("--arrival {", "it is not JSON"),
        ("--arrival-file a.txt --arrival 1", "must follow the --arrival"),
        ("--arrival 1 --arrival-file gone", "cannot take gone"),
        ("--arrival 1 --arrival-file a.txt --arrival-file a.txt", "of that name already"),
        ("--batch []", "a list of 1 to 1000 inputs"),
        ("--batch {}", "a list of 1 to 1000 inputs"),
        ("--batch [1] --input 1", "cannot be used with"),
        ("--batch [1] --arrival 1", "cannot be used with"),
    ] {
        run(&site, &Vec::from_iter(flags.split(' '))).await.assert_failed(2, why);
    }
}
