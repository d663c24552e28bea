//! Runs a script, from its last checkpoint.

use crate::step::{On429, Step};
use crate::{Script, expand, files, instance, probes, shapes, zip};
use drainline_sdk::http::Request;
use drainline_sdk::{Failure, File, Item, Mail, OrFail, Outcome, Result, from_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{fs, mem, path::Path};

const POLL: Duration = Duration::from_millis(5);

/// Where to resume: the step, and how many lines or requests of it are done.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Place {
    pub step: usize,
    pub count: u64,
}

impl Place {
    fn next(self) -> Self {
        Self { step: self.step + 1, count: 0 }
    }
}

pub fn run(item: &Item, script: Script) -> Result<Outcome> {
    let mut place: Place = item.last_checkpoint()?.unwrap_or_default();
    for mut fields in script.into_iter().skip(place.step) {
        let before_attempt = fields.remove("before_attempt").and_then(|n| n.as_u64());
        let step = Step::deserialize(Value::Object(fields))
            .permanent(format_args!("bad step {}", place.step))?;
        let applies = before_attempt.is_none_or(|n| u64::from(item.attempt()) < n);
        if applies && perform(item, step, place)? == Outcome::Suspended {
            return Ok(Outcome::Suspended);
        }
        place = place.next();
    }
    Ok(Outcome::Done)
}

fn perform(item: &Item, step: Step, place: Place) -> Result<Outcome> {
    let path_of = |path: String| expand(item, &path);
    match step {
        Step::Emit { value, bytes, raw, times } => {
            let json = (value.map(|value| value.to_string()))
                .or(bytes.map(|bytes| format!("\"{}\"", "x".repeat(bytes.saturating_sub(2)))))
                .or(raw)
                .unwrap_or_else(|| item.raw().input());
            for _ in 0..times {
                item.raw().emit(&json).permanent("cannot emit")?;
            }
        }
        Step::Fan(fan) => shapes::fan(item, fan)?,
        Step::Arrivals(arrivals) => probes::report(item, shapes::arrivals(item, arrivals))?,
        Step::ArtifactNames => item.emit(&json!({ "ok": shapes::names(&item.artifacts()) }))?,

        Step::ResumeOn { names, ms, checkpoint } => {
            if checkpoint {
                item.checkpoint(&place.next())?;
            }
            item.raw().resume_on(&names, ms).permanent("cannot wait")?;
            return Ok(Outcome::Suspended);
        }
        Step::Signal { name } => {
            let field = item.raw().signal(&name).map(|body| format!(r#""signal":{body}"#));
            let json = format!("{{{}}}", field.unwrap_or_default());
            item.raw().emit(&json).permanent("cannot emit")?;
        }
        Step::SignalUrl { name, ms } => probes::report(item, item.raw().signal_url(&name, ms))?,

        Step::Remember { value: None } => instance::remember(item.input()?),
        Step::Remember { value: Some(value) } => {
            instance::remember(from_json("value", &expand(item, &value.to_string()))?)
        }
        Step::Recall => item.emit(&instance::recall())?,
        Step::KeepFile { name, scratch } => instance::keep_file(files::open(item, &name, scratch)?),
        Step::KeepArtifact => instance::keep_artifact(item),
        Step::UseKept { text } => probes::report(item, instance::use_kept(&text))?,
        Step::Batch => item.emit(&instance::batch(item))?,
        Step::WrongLength { extra } => instance::miscount(extra.unwrap_or(-1)),

        Step::Facts => item.emit(&probes::facts(item)?)?,
        Step::Meta { print: true } => println!("{}", item.raw().meta()),
        Step::Meta { .. } => item.raw().emit(&item.raw().meta()).permanent("cannot emit")?,
        Step::Log { text, stderr: true, times } => (0..times).for_each(|_| eprintln!("{text}")),
        Step::Log { text, times, .. } => (0..times).for_each(|_| println!("{text}")),
        Step::Progress { done, total } => item.progress(done, total),

        Step::Sleep { ms: Some(ms) } => sleep(Duration::from_millis(ms)),
        Step::Sleep { ms: None } => loop {
            sleep(Duration::from_secs(24 * 60 * 60));
        },
        Step::Spin { ms } => spin(ms),
        Step::WaitForFile { path, ignore_stop } => {
            let path = path_of(path);
            while !Path::new(&path).exists() {
                if !ignore_stop && item.should_stop() {
                    return Ok(Outcome::Suspended);
                }
                sleep(POLL);
            }
        }
        Step::WaitForStop => {
            while !item.should_stop() {
                sleep(POLL);
            }
            item.checkpoint(&place.next())?;
            return Ok(Outcome::Suspended);
        }
        Step::Suspend { after_ms, checkpoint } => {
            if checkpoint {
                item.checkpoint(&place.next())?;
            }
            if let Some(ms) = after_ms {
                item.resume_after(ms);
            }
            return Ok(Outcome::Suspended);
        }
        Step::HoldLimits { ms } => item.hold_limits(ms),
        Step::Checkpoint { bytes } => {
            let mut state = json!(place.next()).to_string().into_bytes();
            state.resize(bytes.max(state.len()), b' ');
            item.raw().checkpoint(&state).permanent("cannot checkpoint")?;
        }
        Step::Count { to, name, every, pause_ms, emit } => {
            let file = files::open(item, &name, false)?;
            for count in place.count + 1..=to {
                files::append(&file, format!("{}\n", count - 1).as_bytes())?;
                item.progress(count, Some(to));
                let (due, stopping) = (count.is_multiple_of(every), item.should_stop());
                if due && emit {
                    item.emit(&json!({ "count": count }))?;
                }
                if due || stopping {
                    item.checkpoint(&Place { count, ..place })?;
                }
                if stopping {
                    return Ok(Outcome::Suspended);
                }
                if pause_ms > 0 {
                    sleep(Duration::from_millis(pause_ms));
                }
            }
        }

        Step::Fail { message, permanent: true, .. } => return Err(Failure::Permanent(message)),
        Step::Fail { message, after_ms, .. } => {
            let after = after_ms.map(Duration::from_millis);
            return Err(Failure::Transient { message, after });
        }
        Step::Panic { message } => panic!("{message}"),
        Step::Exit { code } => std::process::exit(code),
        Step::Allocate { bytes } => {
            for size in files::chunk_sizes(bytes) {
                black_box(vec![1u8; size].leak());
            }
        }
        Step::Recurse => recurse(),
        Step::OpenFiles { count, scratch } => {
            for n in 0..count {
                mem::forget(files::open(item, &format!("file-{n}"), scratch)?);
            }
        }
        Step::HoldHandles { count } => {
            (0..count).for_each(|_| mem::forget(wasip2::cli::stdout::get_stdout()));
        }

        Step::Write { name, text, bytes, media_type, scratch } => {
            let (name, text) = (expand(item, &name), expand(item, &text));
            let file = match scratch {
                true => item.open_scratch(&name)?,
                false => item.open_output(&name, &media_type)?,
            };
            files::append(&file, text.as_bytes())?;
            files::append_pattern(&file, bytes)?;
        }
        Step::Read { name, scratch, offset, max } => {
            probes::report(item, files::read(item, &name, scratch, offset, max))?
        }
        Step::Discard { name, scratch } => File::discard(files::open(item, &name, scratch)?),
        Step::Artifacts { offset, max } => {
            probes::report(item, files::artifacts(item, offset, max))?
        }

        Step::Zip { name, call } => probes::report(item, zip::call(item, &name, call))?,

        Step::ReadPath { path } => probes::report(item, fs::read_to_string(path_of(path)))?,
        Step::ListPath { path } => probes::report(item, probes::list(&path_of(path)))?,
        Step::WritePath { path, text } => probes::report(item, fs::write(path_of(path), text))?,
        Step::Env => item.emit(&json!({ "ok": probes::env() }))?,
        Step::Connect { address } => {
            probes::report(item, std::net::TcpStream::connect(address).map(drop))?
        }
        Step::Http(http) => probes::http(item, http)?,
        Step::Requests { url, count, on_429 } => {
            return requests(item, &expand(item, &url), count, on_429, place);
        }
        Step::Random { bytes } => {
            let random = wasip2::random::random::get_random_bytes(bytes);
            item.emit(&json!({ "ok": random.len() }))?;
        }
        Step::Mail { to, subject, text, html, probe } => {
            let mail = Mail::new(&expand(item, &to), &expand(item, &subject), &expand(item, &text));
            if let Some(html) = html {
                mail.set_html(&expand(item, &html));
            }
            let sent = mail.send().map_err(Failure::from);
            if probe { probes::report(item, sent)? } else { sent? }
        }
    }
    Ok(Outcome::Done)
}

fn requests(item: &Item, url: &str, count: u64, on_429: On429, place: Place) -> Result<Outcome> {
    for n in place.count..count {
        let response = Request::get(url.replace("{n}", &n.to_string())).send()?;
        let (status, message) = (response.status(), response.describe());
        match (response.error_for_status(), on_429) {
            (Ok(_), _) => item.checkpoint(&Place { count: n + 1, ..place })?,
            (Err(_), On429::Fail) if status == 429 => return Err(Failure::transient(message)),
            (Err(Failure::Throttled(wait)), On429::Suspend) => {
                item.resume_after(wait.as_millis() as u64);
                return Ok(Outcome::Suspended);
            }
            (Err(failure), _) => return Err(failure),
        }
        if item.should_stop() {
            return Ok(Outcome::Suspended);
        }
    }
    Ok(Outcome::Done)
}

fn spin(ms: Option<u64>) {
    let end = ms.map(|ms| Instant::now() + Duration::from_millis(ms));
    while end.is_none_or(|end| Instant::now() < end) {
        for n in 0..10_000 {
            black_box(n);
        }
    }
}

fn recurse() {
    // Opaque to the optimiser, which would otherwise make this a loop.
    black_box(recurse as fn())();
    black_box(());
}
