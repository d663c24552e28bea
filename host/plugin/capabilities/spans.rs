//! The span of a plugin's request. It has no path or query, which may be secrets.

use hyper::header::HeaderValue;
use hyper::{Request, Response};
use url::Url;
use wasmtime_wasi_http::Error;

use crate::traces::{self, Span, SpanKind};

/// A `traceparent` of the plugin's own is left as it is.
pub fn begin<B>(call: &str, url: &Url, request: &mut Request<B>) -> Option<Span> {
    let mut span = Span::start(SpanKind::Client, [request.method().as_str(), ""], Some(call))?;
    span.set("http.request.method", request.method().to_string());
    span.set("server.address", url.host_str().unwrap_or_default().to_owned());
    span.set("server.port", i64::from(url.port_or_known_default().unwrap_or(0)));
    if !request.headers().contains_key(traces::PARENT) {
        for (name, value) in traces::headers(&span.context()) {
            if let Ok(value) = HeaderValue::from_str(value) {
                request.headers_mut().insert(name, value);
            }
        }
    }
    Some(span)
}

/// At the head of the response.
pub fn end<B>(span: Option<Span>, response: &Result<Response<B>, Error>) {
    let Some(mut span) = span else { return };
    match response.as_ref().map(Response::status) {
        Ok(status) => {
            span.set("http.response.status_code", i64::from(status.as_u16()));
            if status.as_u16() >= 400 {
                span.fail(status);
            }
        }
        Err(error) => span.fail(format!("{error:?}")),
    }
}
