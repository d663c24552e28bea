//! Where in the zip an arrival wants its files.

use drainline_sdk::{Arrival, Artifact};
use serde_json::Value;

/// In bytes. A longer path is ignored, since making it portable costs the square of its depth.
const LONGEST_PATH: usize = 4095;

pub struct Placed {
    /// Inside the zip, but not yet portable or distinct.
    pub path: String,
    pub artifact: Artifact,
}

impl Placed {
    pub fn by_name(artifact: Artifact) -> Self {
        Self { path: artifact.name(), artifact }
    }
}

pub fn place(arrival: Arrival) -> impl Iterator<Item = Placed> {
    let value = match arrival.outputs.is_empty() {
        true => Value::Null,
        false => arrival.parse().unwrap_or_default(),
    };
    let alone = arrival.outputs.len() == 1;
    let placed =
        move |artifact: Artifact| Placed { path: path(&value, &artifact.name(), alone), artifact };
    arrival.outputs.into_iter().map(placed)
}

fn path(value: &Value, name: &str, alone: bool) -> String {
    let field = |key: &str| value[key].as_str().filter(|text| text.len() <= LONGEST_PATH);
    let (folder, path) = (field("folder"), field("path").filter(|_| alone));
    let is_name = |part: &&str| !matches!(*part, "" | "." | "..");
    let parts = [folder, path].into_iter().flatten().flat_map(|text| text.split(['/', '\\']));
    let mut parts = Vec::from_iter(parts.filter(is_name));
    if path.and_then(|path| path.rsplit(['/', '\\']).next()).filter(is_name).is_none() {
        parts.push(name);
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_value_places_its_files_inside_the_zip() {
        for (value, alone, placed) in [
            (json!({"path": "a/b.html"}), true, "a/b.html"),
            (json!({"path": "a/b.html"}), false, "x"),
            (json!({"path": "a/"}), true, "a/x"),
            (json!({"folder": "a/b/"}), false, "a/b/x"),
            (json!({"folder": "a", "path": "b"}), true, "a/b"),
            (json!({"path": "/../..\\a/./b"}), true, "a/b"),
            (json!({"folder": "..", "path": ".."}), true, "x"),
            (json!({"path": "a/".repeat(3000)}), true, "x"),
            (json!({"path": 1, "folder": null}), true, "x"),
            (json!("a"), true, "x"),
        ] {
            assert_eq!(path(&value, "x", alone), placed, "{value}");
        }
    }
}
