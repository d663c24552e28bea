//! OpenTelemetry spans. With no exporter, nothing here makes one.
//!
//! A span's context travels and is stored as text: a W3C `traceparent`, and then any `tracestate`
//! after a space.

mod export;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
pub use opentelemetry::trace::SpanKind;
use opentelemetry::trace::{Span as _, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;

pub use export::{finish, start};

pub const PARENT: &str = "traceparent";
pub const STATE: &str = "tracestate";
/// What the W3C asks to be passed on.
const LONGEST_STATE: usize = 512;

/// The context that a sender gave in these headers, unchecked.
pub fn given<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Arc<str>> {
    export::tracer()?;
    let (parent, state) = (header(PARENT)?.trim(), header(STATE));
    // It is stored, and sent on as a header.
    let is_plain = |state: &&str| state.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'));
    Some(joined(parent, state.filter(|state| state.len() <= LONGEST_STATE).filter(is_plain)))
}

fn joined(parent: &str, state: Option<&str>) -> Arc<str> {
    match state.filter(|state| !state.is_empty()) {
        Some(state) => format!("{parent} {state}").into(),
        None => parent.into(),
    }
}

/// The headers that carry a context.
pub fn headers(context: &str) -> impl Iterator<Item = (&'static str, &str)> {
    [PARENT, STATE].into_iter().zip(context.splitn(2, ' '))
}

/// It ends when it is dropped.
pub struct Span(Box<opentelemetry_sdk::trace::Span>);

impl Span {
    /// With no `parent`, or a malformed one, it begins a trace.
    pub fn start(kind: SpanKind, name: [&str; 2], parent: Option<&str>) -> Option<Self> {
        Self::started(kind, name, parent, None)
    }

    /// For what began at `since`.
    pub fn started(
        kind: SpanKind,
        name: [&str; 2],
        parent: Option<&str>,
        since: Option<SystemTime>,
    ) -> Option<Self> {
        let tracer = export::tracer()?;
        let given = parent.into_iter().flat_map(headers);
        let given = HashMap::<String, String>::from_iter(given.map(|(k, v)| (k.into(), v.into())));
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &given);
        let mut span = tracer.span_builder(name.join(" ").trim_end().to_owned()).with_kind(kind);
        span.start_time = since;
        Some(Self(span.start_with_context(tracer, &parent).into()))
    }

    pub fn context(&self) -> Arc<str> {
        let own = Context::new().with_remote_span_context(self.0.span_context().clone());
        let mut headers = HashMap::<String, String>::new();
        TraceContextPropagator::new().inject_context(&own, &mut headers);
        let header = |name| headers.get(name).map(String::as_str);
        joined(header(PARENT).unwrap_or_default(), header(STATE))
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.0.set_attribute(KeyValue::new(key, value));
    }

    pub fn fail(&mut self, why: impl ToString) {
        self.0.set_status(Status::error(why.to_string()));
    }
}
