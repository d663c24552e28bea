//! The tests' plugin: it does what its script says. [`step::Step`] lists the steps.
//!
//! The script is the input's `script`, or else the `steps` of the stage's config, or else the
//! request's `steps[NAME]`, where NAME is the config's `name`. With no script the plugin emits its
//! input and is done. `run-batch` runs each item's script in turn.

mod files;
mod instance;
mod probes;
mod runner;
mod shapes;
mod step;
mod zip;

use drainline_sdk::{BatchResult, Item, OrFail, Outcome, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

type Script = Vec<Map<String, Value>>;

#[derive(Deserialize)]
struct Config {
    name: Option<String>,
    steps: Option<Script>,
}

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    steps: BTreeMap<String, Script>,
}

#[derive(Deserialize)]
struct Input {
    script: Script,
}

fn run(item: &Item) -> Result<Outcome> {
    instance::begin_call(None);
    run_script(item)
}

fn run_batch(items: &[Item]) -> BatchResult {
    instance::begin_call(Some(items.iter().map(|item| item.key()).collect()));
    let mut results = Vec::from_iter(items.iter().map(run_script));
    if let Some(length) = instance::wrong_length(items.len()) {
        results.resize(length, Ok(Outcome::Done));
    }
    Ok(results)
}

fn run_script(item: &Item) -> Result<Outcome> {
    instance::begin_item();
    let input = item.raw().input();
    // Serde would also take a list for the struct.
    let carried = Some(&input).filter(|input| input.starts_with('{'));
    if let Some(Ok(Input { script })) = carried.map(|input| serde_json::from_str(input)) {
        return runner::run(item, script);
    }
    let script = match item.config()? {
        Config { steps: Some(steps), .. } => Some(steps),
        Config { name: Some(name), .. } => item.request::<Request>()?.steps.remove(&name),
        _ => None,
    };
    match script {
        Some(script) => runner::run(item, script),
        None => {
            item.raw().emit(&input).permanent("cannot emit")?;
            Ok(Outcome::Done)
        }
    }
}

/// Fills in `{key}`, `{job}`, `{attempt}` and `{input.FIELD}`.
fn expand(item: &Item, text: &str) -> String {
    let mut text = text.to_owned();
    if text.contains("{input.") {
        for (field, value) in item.input::<Map<String, Value>>().unwrap_or_default() {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text = text.replace(&format!("{{input.{field}}}"), &value);
        }
    }
    text.replace("{key}", &item.key())
        .replace("{job}", &item.job_id())
        .replace("{attempt}", &item.attempt().to_string())
}

drainline_sdk::batch_plugin!(run_batch, run);
