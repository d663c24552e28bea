//! Steps that fan out, and read what came together.

use crate::step::{Arrivals, Fan};
use crate::{expand, files};
use drainline_sdk::{Artifact, Item, OrFail, Result};
use serde_json::{Value, json};
use std::io::{BufWriter, Write};

pub fn fan(item: &Item, step: Fan) -> Result<()> {
    let fields = expand(item, &json!(step.value).to_string());
    let fields = match &fields[1..fields.len() - 1] {
        "" => String::new(),
        fields => format!(",{fields}"),
    };
    let script_field = |script: &Value| format!(r#","script":{script}"#);
    let common = step.script.as_ref().map(script_field).unwrap_or_default();
    for n in 0..step.count {
        let n = n.to_string();
        let own = step.scripts.get(&n).map(script_field);
        let (fields, script) = (fields.replace("{n}", &n), own.as_ref().unwrap_or(&common));
        item.raw().emit(&format!(r#"{{"n":{n}{fields}{script}}}"#)).permanent("cannot emit")?;
    }
    Ok(())
}

pub fn arrivals(item: &Item, step: Arrivals) -> Result<Value> {
    let file = step.to.map(|name| files::open(item, &name, false)).transpose()?;
    let mut lines = file.as_ref().map(BufWriter::new);
    let (mut cursor, mut pages, mut count, mut list) = (step.cursor, 0, 0, Vec::new());
    while pages == 0 || cursor.is_some() {
        let Some(page) = item.raw().arrivals(cursor.as_deref(), step.page) else {
            return Ok(Value::Null);
        };
        (cursor, pages, count) = (page.next, pages + 1, count + page.arrivals.len());
        for arrival in page.arrivals.iter().filter(|_| !step.count_only) {
            let mut seen = json!({
                "value": arrival.parse::<Value>()?,
                "sender": arrival.sender,
                "outputs": names(&arrival.outputs),
            });
            if step.contents {
                seen["contents"] = arrival.outputs.iter().map(content).collect::<Result<_>>()?;
            }
            match &mut lines {
                Some(lines) => writeln!(lines, "{seen}")?,
                None => list.push(seen),
            }
        }
    }
    lines.map(|mut lines| lines.flush()).transpose()?;
    Ok(json!({ "count": count, "pages": pages, "arrivals": list }))
}

pub fn names(artifacts: &[Artifact]) -> Vec<String> {
    artifacts.iter().map(Artifact::name).collect()
}

fn content(artifact: &Artifact) -> Result<Value> {
    let bytes = artifact.read(0, 4096).permanent("cannot read")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
