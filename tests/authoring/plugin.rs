// Runs the guide's examples, or a line of its tables. The test appends the examples as modules.

use drainline_sdk::{BatchResult, Failure, Item, Mail, OrFail, Outcome, Result};
use std::time::Duration;

fn run(item: &Item) -> Result<Outcome> {
    match item.request::<serde_json::Value>()?["try"].as_str().unwrap_or_default() {
        "post" => return post::run(item),
        "zip" => return pack::run(item),
        "export" => return export::run(item),
        "squares" => return squares::run(item),
        "join" => return contents::run(item),
        "signal" => return callback::run(item),
        "alone" => return drainline_sdk::batch::alone(item, greet_all::run_batch),
        "transient" => return Err(Failure::transient("not now")),
        "crash" => panic!("a bug"),
        "wait" if item.last_checkpoint::<u8>()?.is_none() => {
            item.checkpoint(&1)?;
            return Err(Failure::postponed(Duration::from_millis(50)));
        }
        "meta" => item.emit(&item.meta()?)?,
        "wait" => {}
        "mail" => Mail::new("a@example.org", "subject", "text").send()?,
        "read" => item.emit(&std::fs::read_to_string("/wiki/page").permanent("no page")?)?,
        _ => return greet::run(item),
    }
    Ok(Outcome::Done)
}

fn run_batch(items: &[Item]) -> BatchResult {
    if items[0].input::<serde_json::Value>()?["try"] == "post" {
        post::run(&items[0])?;
    }
    items.iter().try_for_each(|item| item.emit(&items.len()))?;
    greet_all::run_batch(items)
}

drainline_sdk::batch_plugin!(run_batch, run);
