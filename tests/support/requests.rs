//! Requests for the scripted plugin, and short ways into the answers.

use super::{Value, json};

/// A request that scripts the stage `work`.
pub fn work(steps: Value) -> Value {
    json!({"steps": {"work": steps}})
}

/// A request that fails for good in this stage.
pub fn failing_in(stage: &str) -> Value {
    json!({"steps": {stage: [{"do": "fail", "message": "out of paper", "permanent": true}]}})
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// One field of each object in a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

/// An item's attempt, interruptions and crashes.
pub fn wear(item: &Value) -> [&Value; 3] {
    [&item["attempt"], &item["interruptions"], &item["crashes"]]
}
