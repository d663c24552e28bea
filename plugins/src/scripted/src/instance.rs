//! What an instance keeps from one item to the next, and what it knows of its batch.

use drainline_sdk::{Artifact, File, Item, Result};
use serde_json::{Value, json};
use std::cell::RefCell;

#[derive(Default)]
struct Instance {
    calls: u64,
    served: u64,
    remembered: Vec<Value>,
    file: Option<File>,
    artifact: Option<Artifact>,
    /// The keys of this call's items, if it is a `run-batch`.
    batch: Option<Vec<String>>,
    extra_results: Option<isize>,
}

thread_local! {
    static INSTANCE: RefCell<Instance> = RefCell::default();
}

pub fn begin_call(batch: Option<Vec<String>>) {
    INSTANCE
        .with_borrow_mut(|it| (it.calls, it.batch, it.extra_results) = (it.calls + 1, batch, None));
}

pub fn begin_item() {
    INSTANCE.with_borrow_mut(|it| it.served += 1);
}

pub fn remember(value: Value) {
    INSTANCE.with_borrow_mut(|it| it.remembered.push(value));
}

pub fn recall() -> Value {
    INSTANCE.with_borrow(
        |it| json!({ "remembered": it.remembered, "served": it.served, "calls": it.calls }),
    )
}

pub fn keep_file(file: File) {
    INSTANCE.with_borrow_mut(|it| it.file = Some(file));
}

pub fn keep_artifact(item: &Item) {
    INSTANCE.with_borrow_mut(|it| it.artifact = item.artifacts().into_iter().next());
}

pub fn use_kept(text: &str) -> Result<Value, String> {
    INSTANCE.with_borrow(|it| {
        let content = match (&it.file, &it.artifact) {
            (Some(file), _) if text.is_empty() => file.read(0, 4096)?,
            (Some(file), _) => file.append(text.as_bytes()).and_then(|()| file.read(0, 4096))?,
            (None, Some(artifact)) => artifact.read(0, 4096)?,
            (None, None) => return Ok(Value::Null),
        };
        Ok(String::from_utf8_lossy(&content).into())
    })
}

pub fn batch(item: &Item) -> Value {
    INSTANCE.with_borrow(|it| {
        let keys = it.batch.clone().unwrap_or_else(|| vec![item.key()]);
        json!({ "batched": it.batch.is_some(), "size": keys.len(), "keys": keys, "key": item.key() })
    })
}

pub fn miscount(extra: isize) {
    INSTANCE.with_borrow_mut(|it| it.extra_results = Some(extra));
}

pub fn wrong_length(right: usize) -> Option<usize> {
    INSTANCE.with_borrow(|it| it.extra_results).map(|extra| right.saturating_add_signed(extra))
}
