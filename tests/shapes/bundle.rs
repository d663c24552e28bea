//! `bundle-zip`, set up as its page says.

use std::io::Cursor;

use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::docs::{adapted, example};
use crate::support::*;

const PAGE: &str = "plugins/bundle.md";

/// `fan` does what the request says, and `part` what each of its values' `script` does.
const PARTS: &str = r#"
[pipelines.site]
start = "fan"

[stages.notify]
plugin = "notify-log"

[stages.fan]
plugin = "scripted"
config = { name = "fan" }
next = ["part"]

[stages.part]
plugin = "scripted"
next = ["bundle"]
publish = false
items_per_instance = 1000
"#;

fn deploy(store: Store, changes: &[(&str, &str)], top: &str) -> Deployment {
    let bundle = adapted(&example(PAGE, "bundle-zip", "toml"), changes);
    let Deployment { site, cluster } = Deployment::new(store, &format!("{top}{bundle}{PARTS}"));
    Deployment { site: site.with_plugins(&["bundle-zip", "notify-log"]), cluster }
}

fn write(name: &str, text: &str) -> Value {
    json!({"do": "write", "name": name, "text": text})
}

fn emit(value: Value) -> Value {
    json!({"do": "emit", "value": value})
}

/// A request with a part for each script.
fn parts(scripts: &[Value]) -> Value {
    let fan = scripts.iter().map(|script| emit(json!({"script": script})));
    json!({"steps": {"fan": Vec::from_iter(fan)}})
}

fn bundler(job: &Value) -> &Value {
    let mut items = job["items"].as_array().unwrap().iter();
    items.find(|item| item["stage"] == "bundle").unwrap_or(&Value::Null)
}

/// The job's one published file.
async fn zip_of(host: &Host, job: &Value) -> Vec<u8> {
    assert_eq!(each(&job["artifacts"], "name"), json!(["site.zip"]), "{:#}", bundler(job));
    host.download(&job["artifacts"][0]).await
}

/// The entries' names and texts, in their order.
fn entries(zip: &[u8]) -> Vec<(String, String)> {
    let mut files = dump::unzip(zip);
    let archive = zip::ZipArchive::new(Cursor::new(zip)).unwrap();
    let entry = |name: &str| {
        (name.to_owned(), String::from_utf8_lossy(&files.remove(name).unwrap().0).into_owned())
    };
    archive.file_names().map(entry).collect()
}

async fn more_files_than_a_page_holds_are_zipped_in_order(store: Store) {
    const COUNT: usize = 1100;
    let deployment = deploy(store, &[], "");
    let host = deployment.start().await;
    let script = json!([write("index.html", "{input.n}"), emit(json!({}))]);
    let fan = json!([{"do": "fan", "count": COUNT, "script": script}]);
    let id = host.submit("site", json!({"steps": {"fan": fan}})).await;
    host.logged("site.zip").await;
    let job = host.succeeded(&id).await;

    let expected = (0..COUNT).map(|n| match n {
        0 => ("index.html".to_owned(), "0".to_owned()),
        n => (format!("index~{}.html", n + 1), n.to_string()),
    });
    assert_eq!(entries(&zip_of(&host, &job).await), Vec::from_iter(expected));
    let notice = example(PAGE, "The notice", "json").replace("2000", &COUNT.to_string());
    assert_eq!(bundler(&job)["emitted"], json!([serde_json::from_str::<Value>(&notice).unwrap()]));
    assert_eq!(host.events("dump.ready").len(), 1);
}

on_both_stores!(more_files_than_a_page_holds_are_zipped_in_order);

#[tokio::test]
async fn values_place_their_files_and_no_name_is_given_twice() {
    let deployment =
        deploy(Store::Sqlite, &[("join = true", "join = true\njoin_needs = \"ended\"")], "");
    let host = deployment.start().await;
    let request = parts(&[
        json!([write("a.txt", "1"), emit(json!({})), emit(json!({"path": "again"}))]),
        json!([write("A.TXT", "2"), emit(json!(7))]),
        json!([write("a~2.txt", "3"), emit(json!({}))]),
        json!([write("a.txt", "4"), write("b?", "5"), emit(json!({"folder": "in/deep"}))]),
        json!([write("x", "6"), emit(json!({"path": "/../in"}))]),
        json!([write("unsent", "")]),
        json!([write("lost", ""), emit(json!({})), {"do": "fail", "permanent": true}]),
    ]);
    let job = host.run("site", request).await;
    let expected = [
        ("a.txt", "1"),
        ("A~2.TXT", "2"),
        ("a~2~3.txt", "3"),
        ("in/deep/a.txt", "4"),
        ("in/deep/b_", "5"),
        ("in~6", "6"),
    ];
    let expected = expected.map(|(name, text)| (name.to_owned(), text.to_owned()));
    assert_eq!(entries(&zip_of(&host, &job).await), expected);
    assert_eq!(bundler(&job)["emitted"][0]["data"]["skipped"], 1);
}

#[tokio::test]
async fn with_no_join_it_zips_its_ancestors_outputs() {
    let deployment = deploy(Store::Sqlite, &[("join = true\n", "")], "");
    let host = deployment.start().await;
    let job = host.run("site", parts(&[json!([write("a", "1"), emit(json!({}))])])).await;
    assert_eq!(entries(&zip_of(&host, &job).await), [("a".to_owned(), "1".to_owned())]);
}

#[tokio::test]
async fn a_stop_in_the_middle_changes_no_byte() {
    let deployment = deploy(Store::Sqlite, &[], "[shutdown]\nmode = \"save\"\n");
    let mut host = deployment.start().await;
    // The first page of arrivals is small files. The large ones after it take long enough for a stop.
    let small = json!([write("page", "{input.n}"), emit(json!({}))]);
    let large = json!([{"do": "write", "name": "page", "bytes": 64 << 20}, emit(json!({}))]);
    let scripts = json!({"255": large, "256": large, "257": large});
    let fan = json!([{"do": "fan", "count": 260, "script": small, "scripts": scripts}]);
    let request = json!({"steps": {"fan": fan}});

    host.pause("bundle").await;
    let id = host.submit("site", request.clone()).await;
    let path = format!("/api/v1/jobs/{id}/items?stage=bundle");
    let item = async || host.get(&path).await.json["items"][0].clone();
    until("the join", async || !item().await.is_null()).await;
    host.resume("bundle").await;
    until("the first page", async || item().await["progress"]["done"].as_u64() > Some(0)).await;
    host.stop().await;

    let host = deployment.start().await;
    let job = host.succeeded(&id).await;
    assert_eq!(each(&bundler(&job)["attempts"], "outcome"), json!(["saved", "succeeded"]));
    let resumed = zip_of(&host, &job).await;
    assert!(resumed == zip_of(&host, &host.run("site", request).await).await);
    let files = dump::unzip(&resumed);
    assert_eq!((files.len(), files["page~258"].1), (260, 64 << 20));
    assert_eq!(files["page~260"].0, b"259");
}
