//! Steps that report what the plugin can see and reach.

use crate::runner::Place;
use crate::{expand, step::Http};
use drainline_sdk::http::{Pending, Request};
use drainline_sdk::{Item, Result};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Read};
use std::{collections::BTreeMap, fmt::Display, time::Duration};

const BODY_SHOWN: u64 = 64 * 1024;

fn verdict(result: Result<impl Serialize, impl Display>) -> Value {
    match result {
        Ok(value) => json!({ "ok": value }),
        Err(error) => json!({ "error": error.to_string() }),
    }
}

pub fn report(item: &Item, result: Result<impl Serialize, impl Display>) -> Result<()> {
    item.emit(&verdict(result))
}

pub fn facts(item: &Item) -> Result<Value> {
    let bytes = item.raw().last_checkpoint().map(|state| state.len());
    let place: Option<Place> = item.last_checkpoint()?;
    Ok(json!({
        "key": item.key(),
        "job": item.job_id(),
        "attempt": item.attempt(),
        "input": item.input::<Value>()?,
        "request": item.request::<Value>()?,
        "config": item.config::<Value>()?,
        "should_stop": item.should_stop(),
        "checkpoint": place.map(|place| json!({ "step": place.step, "count": place.count, "bytes": bytes })),
    }))
}

pub fn list(path: &str) -> io::Result<Vec<String>> {
    let names =
        std::fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

pub fn env() -> Value {
    json!({
        "vars": std::env::vars().collect::<BTreeMap<_, _>>(),
        "args": std::env::args().collect::<Vec<_>>(),
    })
}

pub fn http(item: &Item, step: Http) -> Result<()> {
    let body =
        (step.body.map(|body| expand(item, &body))).or(step.bytes.map(|bytes| "x".repeat(bytes)));
    let method = step.method.as_deref().unwrap_or(if body.is_some() { "POST" } else { "GET" });
    let mut request = Request::new(method, expand(item, &step.url));
    if let Some(body) = body {
        request = request.body("text/plain", body);
    }
    for (name, value) in &step.headers {
        request = request.header(name, expand(item, value));
    }
    if let Some(ms) = step.timeout_ms {
        request = request.timeout(Duration::from_millis(ms));
    }

    let started: Vec<_> = (0..step.count.unwrap_or(1)).map(|_| request.start()).collect();
    let mut started = started.into_iter();
    if step.leave_open {
        return started.try_for_each(|pending| pending?.wait().map(std::mem::forget));
    }
    if step.must_succeed {
        return started.try_for_each(|pending| pending?.wait()?.error_for_status().map(drop));
    }
    let mut verdicts = started.map(|pending| verdict(pending.and_then(response)));
    match step.count {
        Some(_) => item.emit(&json!({ "ok": verdicts.collect::<Vec<_>>() })),
        None => item.emit(&verdicts.next()),
    }
}

fn response(pending: Pending) -> Result<Value> {
    let mut response = pending.wait()?;
    let mut body = Vec::new();
    response.by_ref().take(BODY_SHOWN).read_to_end(&mut body)?;
    let size = body.len() as u64 + io::copy(&mut response, &mut io::sink())?;
    Ok(json!({ "status": response.status(), "size": size, "body": String::from_utf8_lossy(&body) }))
}
