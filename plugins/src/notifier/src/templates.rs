//! Turns a notice into a message, in the operator's words or the bundled ones.

use crate::{Facts, Medium, shorten, trimmed, without_signal_links};
use drainline_sdk::{Notice, OrFail, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value, context};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// In characters. ntfy shares one size limit between the title and the rest.
const LONGEST_SUBJECT: usize = 200;

/// The config's `templates`: one for each event, and `default` for the rest.
#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Table>")]
pub struct Templates(BTreeMap<String, Template>);

type Table = serde_json::Map<String, serde_json::Value>;

#[derive(Default)]
struct Template {
    subject: Option<String>,
    text: Option<String>,
    html: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The person who asked for the job.
    Requester,
    /// A channel or an address that hears of everyone's jobs.
    Shared,
}

#[derive(Debug)]
pub struct Message {
    /// One line.
    pub subject: String,
    pub text: String,
}

impl TryFrom<BTreeMap<String, Table>> for Templates {
    type Error = String;

    fn try_from(tables: BTreeMap<String, Table>) -> Result<Self, String> {
        let mut templates = Self::default();
        tables.into_iter().try_for_each(|(event, table)| templates.add(&event, table))?;
        Ok(templates)
    }
}

impl Templates {
    /// TOML reads an unquoted `dump.ready` as one table inside another.
    fn add(&mut self, event: &str, table: Table) -> Result<(), String> {
        for (key, value) in table {
            if let serde_json::Value::Object(inner) = value {
                self.add(&format!("{event}.{key}"), inner)?;
                continue;
            }
            let template = self.0.entry(event.to_owned()).or_default();
            let part = match key.as_str() {
                "subject" => &mut template.subject,
                "text" => &mut template.text,
                "html" => &mut template.html,
                _ => return Err(format!("`{event}` has `{key}`; expected subject, text or html")),
            };
            let source = value.as_str().ok_or(format!("`{key}` of `{event}` must be a string"))?;
            if part.replace(source.to_owned()).is_some() {
                return Err(format!("`{key}` of `{event}` is given twice"));
            }
        }
        Ok(())
    }

    pub fn render(&self, facts: &Facts, audience: Audience, medium: Medium) -> Result<Message> {
        // A bundled template's first line is its subject.
        let bundled = match facts.notice.event.as_str() {
            Notice::DUMP_READY => include_str!("wording/dump-ready.jinja"),
            Notice::ITEM_FAILED => include_str!("wording/item-failed.jinja"),
            Notice::ITEMS_JOINED => include_str!("wording/items-joined.jinja"),
            Notice::JOB_ENDED => include_str!("wording/job-ended.jinja"),
            Notice::WAIT_TIMEOUT => include_str!("wording/wait-timeout.jinja"),
            event if event.starts_with(Notice::SIGNAL_PREFIX) => {
                include_str!("wording/signal.jinja")
            }
            _ => include_str!("wording/other.jinja"),
        };
        let (subject, text) = bundled.split_once('\n').unwrap_or_default();
        let (name, own) = self.choose(facts).unzip();
        let name = name.map_or("bundled", String::as_str);
        let subject = own.and_then(|own| own.subject.as_deref()).unwrap_or(subject);
        let text = own.and_then(|own| own.text.as_deref()).unwrap_or(text);

        let subject = fill(&format!("{name} subject"), subject, facts, audience, medium)?;
        let subject = subject.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Message {
            subject: shorten(&subject, LONGEST_SUBJECT, |_| 1),
            text: fill(&format!("{name} text"), text, facts, audience, medium)?,
        })
    }

    /// The operator's HTML for this notice, if there is any.
    pub fn render_html(&self, facts: &Facts, audience: Audience) -> Result<Option<String>> {
        let html = self.choose(facts).and_then(|(name, own)| Some((name, own.html.as_deref()?)));
        html.map(|(name, html)| fill(&format!("{name} html"), html, facts, audience, Medium::Html))
            .transpose()
    }

    fn choose(&self, facts: &Facts) -> Option<(&String, &Template)> {
        let own = self.0.get_key_value(&facts.notice.event);
        own.or_else(|| self.0.get_key_value("default"))
    }
}

fn fill(
    name: &str,
    source: &str,
    facts: &Facts,
    audience: Audience,
    medium: Medium,
) -> Result<String> {
    let artifacts = facts.artifacts.iter().map(|artifact| {
        let url = artifact.url.as_deref().map(|url| Value::from_safe_string(medium.link(url)));
        context! { url, ..Value::from(Serde(artifact)) }
    });
    let variables = context! {
        event => facts.notice.event.as_str(),
        data => Value::from(Serde(&facts.notice.data)),
        input => Value::from(Serde(&facts.input)),
        request => Value::from(Serde(&facts.request)),
        job_id => facts.job_id.as_str(),
        artifacts => artifacts.collect::<Value>(),
        shared => audience == Audience::Shared,
    };
    let source = trimmed(source).replace("\r\n", "\n").replace('\r', "\n");
    let mut engine = engine(medium).permanent("bad template")?;
    // A template's function cannot borrow the item. So it names the link that it lacks, and the
    // template is filled again once that is made.
    loop {
        let lacking = Arc::new(OnceLock::new());
        let (made, wanted) = (facts.signals.made(), lacking.clone());
        engine.add_function("signal_url", move |name: String| match made.get(&name) {
            Some(url) => Ok(Value::from_safe_string(medium.link(url))),
            None => {
                wanted.get_or_init(|| name);
                Err(minijinja::Error::from(ErrorKind::InvalidOperation))
            }
        });
        let text = engine.render_named_str(name, &source, variables.clone());
        match lacking.get() {
            Some(signal) => facts.signals.add(signal)?,
            None => {
                let text = text.permanent("bad template").map_err(without_signal_links)?;
                return Ok(text.trim().to_owned());
            }
        }
    }
}

fn engine<'a>(medium: Medium) -> Result<Environment<'a>, minijinja::Error> {
    let mut engine = Environment::new();
    engine.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    // A misspelt name is an error, not a gap in somebody's mail.
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_auto_escape_callback(|_| AutoEscape::Custom("medium".into()));
    engine.set_formatter(move |out, _, value| {
        let text = match value {
            value if value.is_none() => String::new(),
            value if value.is_safe() => value.to_string(),
            value => medium.escape(&value.to_string()),
        };
        Ok(out.write_str(&text)?)
    });
    engine
        .add_filter("filesize", |bytes: u64| bytesize::ByteSize(bytes).display().si().to_string());
    engine.add_filter("date", date);
    Ok(engine)
}

/// Rearranges one of the host's times, which are RFC 3339 in UTC.
fn date(time: &str, format: Option<&str>) -> String {
    let fields = [("%Y", 0..4), ("%m", 5..7), ("%d", 8..10), ("%H", 11..13), ("%M", 14..16)];
    let format = format.unwrap_or("%Y-%m-%d %H:%M UTC").to_owned();
    fields
        .into_iter()
        .fold(format, |text, (code, span)| text.replace(code, time.get(span).unwrap_or("?")))
}
