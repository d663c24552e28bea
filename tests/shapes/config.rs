//! What `drainline check` says of routes, joins, waits, reuse and batches.

use crate::support::*;

/// `a` feeds `b`, unless a case says otherwise, and a case's lines add keys to any of the three.
fn config(more: &str) -> String {
    let mut config = "pipelines.go.start = \"a\"\n".to_owned();
    if more.contains("limits") {
        config += "limits.each = { concurrency = 1, by_input = \"/to\" }\n";
    }
    for stage in ["a", "b", "c"] {
        if !more.contains(&format!("{stage}.wait")) {
            config += &format!("stages.{stage}.plugin = \"scripted\"\n");
        }
    }
    if !more.contains("a.next") {
        config += "stages.a.next = [\"b\"]\n";
    }
    let line = |line: &str| {
        let table = if line.starts_with("go.") { "pipelines" } else { "stages" };
        format!("{table}.{line}\n")
    };
    config + &String::from_iter(more.split("; ").map(line))
}

/// The lines, the key that is named, and why.
#[rustfmt::skip]
const REFUSED: &[(&str, &str, &str)] = &[
    ("c.join = true", "stages.c.join", "could never fire: no stage has it in its `next`"),
    ("b.join = 'c'", "stages.b.join", "could never fire for what comes from a"),
    ("a.next = ['b', 'c']; b.next = ['c']; c.join = 'b'", "stages.c.join", "must pass through b"),
    ("b.join = true; b.next = ['c']; c.join = 'a'", "stages.c.join", "no wider join"),
    ("b.join = 'b'", "stages.b.join", "could never fire"),
    ("a.next = []; a.on_failure = 'b'; b.next = ['c']; c.join = true", "stages.c.join", "every path to it follows a failure"),
    ("a.next = []; a.on_failure = 'b'; b.next = ['c']; c.join = 'a'", "stages.c.join", "every path to it follows a failure"),
    ("b.join = true; b.limits = ['each']", "stages.b.limits", "each has `by_input`"),
    ("b.join = 'absent'", "stages.b.join", "absent"),
    ("b.join = 1", "line", "expected true, or the name of an earlier stage"),
    ("a.join = true", "pipelines.go.start", "a join, which only `next` can feed"),
    ("b.join = true; a.on_failure = 'b'", "stages.a.on_failure", "a join, which only `next` can feed"),
    ("b.join = true; go.on_end = 'b'", "pipelines.go.on_end", "a join, which only `next` can feed"),
    ("b.join = true; c.next = ['b']; go.on_end = 'c'", "pipelines.go.on_end", "is over before the job's end"),
    ("go.on_end = 'absent'", "pipelines.go.on_end", "absent"),
    ("b.join_needs = 'ended'", "stages.b.join_needs", "needs `join`"),
    ("b.join_empty = true", "stages.b.join_empty", "needs `join`"),

    ("a.next = [{ stage = 'absent', when = { '/k' = [1] } }]", "stages.a.next", "absent"),
    ("a.next = [{ stage = 'b', when = { '/k' = [] } }]", "stages.a.next", "to b lists no value for /k"),
    ("a.next = [{ stage = 'b', when = {} }]", "stages.a.next", "to b has an empty `when`"),
    ("a.next = [{ stage = 'b', when = { k = [1] } }]", "stages.a.next", "JSON pointer"),
    ("a.next = [{ stage = 'b', when = { '/k' = 1 } }]", "line", "lists of values"),
    ("a.next = [{ stage = 'b', otherwise = true }]", "stages.a.next", "no route has `when`"),
    ("a.next = [{ stage = 'b', when = { '/k' = [1] }, otherwise = true }]", "stages.a.next", "both `when` and `otherwise`"),
    ("a.next = ['b', { stage = 'b', when = { '/k' = [1] } }]", "stages.a.next", "lists b twice"),

    ("b.wait = {}", "stages.b.wait", "needs `for`, or a `timeout`"),
    ("b.wait = { for = [] }", "stages.b.wait.for", "from 1 to 100 names"),
    ("b.wait = { for = ['a b'] }", "stages.b.wait.for", "a signal's name"),
    ("b.wait = { timeout = '367d' }", "stages.b.wait.timeout", "a year"),
    ("b.wait = { timeout = '1s', on_timeout = 'emit' }", "stages.b.wait.on_timeout", "no meaning without `for`"),
    ("b.wait = { timeout = '1s' }; b.plugin = 'scripted'", "stages.b.plugin", "no meaning with `wait`"),
    ("b.wait = { timeout = '1s' }; b.concurrency = 9", "stages.b.concurrency", "no meaning with `wait`"),
    ("b.wait = { for = ['a'] }; b.timeout = '3d'", "stages.b.timeout", "as `wait.timeout`"),
    ("b.wait = { timeout = '1s' }; b.batch = { size = 2 }", "stages.b.batch", "no meaning with `wait`"),

    ("b.batch = { size = 1001 }", "stages.b.batch.size", "from 1 to 1000"),
    ("b.batch = { size = 1, linger = '1s' }", "stages.b.batch.linger", "always full"),
    ("b.batch = { size = 2, linger = '2h' }", "stages.b.batch.linger", "an hour at most"),
    ("b.items_per_instance = 0", "line", "1"),
    ("go.max_items = 1_000_001", "pipelines.go.max_items", "from 1 to 1000000"),
];

/// A join that could never fire, a route to nowhere and options with no meaning.
#[tokio::test]
async fn a_shape_that_cannot_work_is_refused_with_its_key_and_the_reason() {
    let site = Site::new("");
    for (more, key, why) in REFUSED {
        site.configure(&config(more));
        let ran = site.run(&["check"]).await;
        let is_named =
            [*key, *why, "drainline.toml, line "].iter().all(|it| ran.stderr.contains(it));
        assert!(ran.code == Some(2) && is_named, "{more}: {ran:?}");
    }
}

/// It says what each stage does, and warns of reused instances until every job has an owner.
#[tokio::test]
async fn reuse_with_no_owner_is_accepted_with_a_warning() {
    let site = Site::new("");
    let check = async |more: &str| {
        let shapes =
            "a.items_per_instance = 9; b.wait = { for = ['x', 'y'] }; b.next = ['c']; c.join = 'a'";
        site.configure(&config(&format!("{shapes}{more}")));
        site.run(&["check"]).await
    };
    let ran = check("").await;
    assert_contains(&ran.stderr, "stage a reuses its instances, and all jobs of pipeline go");
    assert_contains(&ran.stderr, "set `owner_by`");
    let said = ran.ok();
    assert_contains(&said, "stage b waits for the signal x or y");
    assert_contains(&said, "once for each item of a");
    assert_contains(check("; go.owner_by = '/user'").await.stderr, "set `owner_required`");
    let ran = check("; go.owner_by = '/user'; go.owner_required = true").await;
    assert!(ran.code == Some(0) && !ran.stderr.contains("reuses"), "{ran:?}");
}
