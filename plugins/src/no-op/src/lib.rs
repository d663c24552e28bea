//! The benchmark's stage. It does no work, so that what is measured is the host.

use drainline_sdk::{BatchResult, Item, OrFail, Outcome, Result};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    /// A line to print first.
    log: Option<String>,
    /// Whether to hand the input to the next stage.
    #[serde(default)]
    emit: bool,
    fan: Option<Fan>,
}

/// How many values to emit.
#[derive(Deserialize)]
#[serde(untagged)]
enum Fan {
    /// That many, each `{}`.
    Count(u32),
    /// With `true`, as the input says.
    ByInput(bool),
}

#[derive(Deserialize)]
struct Input {
    fan: Option<Counts>,
}

/// `{"fan": [10, 500]}` emits `{"fan": [500]}` ten times.
#[derive(Deserialize)]
#[serde(untagged)]
enum Counts {
    One(u32),
    Nested(Vec<u32>),
}

fn run(item: &Item) -> Result<Outcome> {
    run_with(item, &item.config()?)
}

fn run_batch(items: &[Item]) -> BatchResult {
    let Some(first) = items.first() else { return Ok(Vec::new()) };
    let config = first.config()?;
    Ok(items.iter().map(|item| run_with(item, &config)).collect())
}

fn run_with(item: &Item, config: &Config) -> Result<Outcome> {
    if let Some(line) = &config.log {
        println!("{line}");
    }
    if config.emit {
        item.raw().emit(&item.raw().input()).permanent("cannot emit")?;
    }
    match config.fan {
        Some(Fan::Count(count)) => fan(item, &[count])?,
        Some(Fan::ByInput(true)) => match item.input::<Input>()?.fan {
            Some(Counts::One(count)) => fan(item, &[count])?,
            Some(Counts::Nested(counts)) => fan(item, &counts)?,
            None => {}
        },
        _ => {}
    }
    Ok(Outcome::Done)
}

fn fan(item: &Item, counts: &[u32]) -> Result<()> {
    let (count, value) = match counts {
        [] => return Ok(()),
        [count] => (count, "{}".to_owned()),
        [count, rest @ ..] => (count, format!(r#"{{"fan":{rest:?}}}"#)),
    };
    (0..*count).try_for_each(|_| item.raw().emit(&value).permanent("cannot emit"))
}

drainline_sdk::batch_plugin!(run_batch, run);
