//! Serves artifacts to whoever holds a signed link.

use std::ops::Range;

use axum::body::Body;
use axum::http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_RANGE,
    CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH, IF_RANGE, RANGE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use http_range_header::{EndPosition, StartPosition, parse_range_header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::extract::Path;
use super::memory::WAIT_FOR_ROOM;
use super::pages::{self, NOT_VALID, bad_link, gone};
use super::{App, Problem};
use crate::artifacts::{Damage, LinkError};
use crate::pipeline::Jobs;
use crate::store::Artifact;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// A plugin chooses a file's bytes and type, so a browser must never run it on our origin.
const INERT: [(HeaderName, &str); 3] = [
    (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (CACHE_CONTROL, "private, no-cache, no-transform"),
];

/// Download an artifact
///
/// Use an artifact's `url` as it is. HEAD, `Range` and conditional requests work.
#[utoipa::path(get, path = "/files/{id}/{expiry}/{signature}/{name}", tag = "files",
    params(
        ("id" = String, Path), ("expiry" = String, Path),
        ("signature" = String, Path), ("name" = String, Path),
    ),
    responses(
        (status = 200, description = "The file", content(("application/octet-stream"), ("*/*"))),
        (status = 206, description = "The range that was asked for", content(("application/octet-stream"), ("*/*"))),
        (status = 304, description = "`If-None-Match` names this file"),
        (status = 403, description = "This host did not make the link"),
        (status = 404, description = "The link is malformed"),
        (status = 410, description = "The link has expired, or its job was deleted"),
        (status = 412, description = "`If-Match` names another file"),
        (status = 416, description = "The range lies outside the file"),
        (status = 503, description = "The file cannot be read just now"),
    ),
)]
pub async fn download(
    app: App,
    link: Result<Path<(String, String, String, String)>, Problem>,
    method: Method,
    headers: HeaderMap,
) -> Response {
    let Ok(Path(link)) = link else { return cut_short(&headers) };
    let answer = async { send(&app, find(&app.jobs, link).await?, method, &headers).await };
    answer.await.unwrap_or_else(|problem| refuse(problem, &headers))
}

/// Answers a link that has lost its end, as mail programs that wrap lines leave it.
pub fn cut_short(headers: &HeaderMap) -> Response {
    refuse(Problem::not_found(NOT_VALID), headers)
}

fn refuse(problem: Problem, asked: &HeaderMap) -> Response {
    pages::refuse("Download unavailable", problem, asked)
}

async fn find(jobs: &Jobs, link: (String, String, String, String)) -> Result<Artifact, Problem> {
    let (id, expiry, signature, name) = link;
    let id = jobs.verify_link(&id, &expiry, &signature).map_err(bad_link)?;
    match jobs.artifact(id).await.map_err(unreadable)? {
        Some(artifact) if artifact.published && artifact.output.name == name => Ok(artifact),
        Some(_) => Err(bad_link(LinkError::Forged)),
        None => Err(gone("This file has expired or was deleted.")),
    }
}

/// The cause goes to the log, since a link's holder is no operator.
fn unreadable(error: anyhow::Error) -> Problem {
    tracing::warn!("cannot serve a download: {error:#}");
    Problem::unavailable(match error.is::<Damage>() {
        true => "This file cannot be read: it is damaged in storage. Ask for a new one.",
        false => "This file cannot be read just now. Try again in a moment.",
    })
}

async fn send(
    app: &App,
    artifact: Artifact,
    method: Method,
    asked: &HeaderMap,
) -> Result<Response, Problem> {
    let (file, size) = (&artifact.output, artifact.output.size);
    let etag = format!("\"{}\"", file.sha256);
    let names_it = |tags: &str| tags == "*" || tags.contains(&etag);
    if text(asked, IF_MATCH).is_some_and(|tags| !names_it(tags)) {
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, "If-Match names another file."));
    }
    if text(asked, IF_NONE_MATCH).is_some_and(names_it) {
        return Ok((StatusCode::NOT_MODIFIED, INERT, [(ETAG, etag)]).into_response());
    }
    let unchanged = asked.get(IF_RANGE).is_none_or(|tag| *tag == etag);
    let part = text(asked, RANGE).filter(|_| unchanged).and_then(|range| one_range(range, size));
    if part.as_ref().is_some_and(Range::is_empty) {
        let detail = format!("The range lies outside the file, which has {size} bytes.");
        let problem = Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, detail);
        return Ok(([(CONTENT_RANGE, format!("bytes */{size}"))], problem).into_response());
    }

    let range = part.clone().unwrap_or(0..size);
    let media_type = HeaderValue::from_str(&file.media_type)
        .unwrap_or(HeaderValue::from_static("application/octet-stream"));
    let about = [
        (CONTENT_LENGTH, (range.end - range.start).to_string()),
        (CONTENT_DISPOSITION, disposition(&file.name)),
        (ACCEPT_RANGES, "bytes".into()),
        (ETAG, etag),
    ];
    let body = match method {
        Method::HEAD => Body::empty(),
        _ => contents(app, artifact, range).await?,
    };
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part =
        part.map(|it| [(CONTENT_RANGE, format!("bytes {}-{}/{size}", it.start, it.end - 1))]);
    Ok((status, INERT, [(CONTENT_TYPE, media_type)], about, part, body).into_response())
}

/// Reads the first piece at once, while a fault can still be told in the status.
async fn contents(app: &App, artifact: Artifact, range: Range<u64>) -> Result<Body, Problem> {
    let (id, downloads) = (artifact.id, &app.memory.downloads);
    let pieces = downloads.open(app.jobs.files(), (id.item, artifact.output), range, WAIT_FOR_ROOM);
    let busy =
        || Problem::unavailable("Too many files are being downloaded. Try again in a moment.");
    let mut pieces = pieces.await.ok_or_else(busy)?.boxed();
    let first = pieces.try_next().await.map_err(unreadable)?;
    let rest = pieces.inspect_err(move |error| {
        tracing::warn!(job = %id.item.job, "a download broke off: {error:#}");
    });
    Ok(Body::from_stream(stream::iter(first.map(Ok)).chain(rest)))
}

/// Empty if it lies outside the file. None if the header is malformed or asks for several
/// ranges, which RFC 9110 lets a server answer with the whole file.
fn one_range(header: &str, size: u64) -> Option<Range<u64>> {
    // The library's own validation refuses a suffix longer than the file, which is allowed.
    let [range] = parse_range_header(header).ok()?.ranges[..] else { return None };
    let start = match range.start {
        StartPosition::Index(start) => start,
        StartPosition::FromLast(count) => size.saturating_sub(count),
    };
    Some(match range.end {
        EndPosition::Index(last) => start..size.min(last.saturating_add(1)),
        EndPosition::LastByte => start..size,
    })
}

/// RFC 6266: the real name, and an ASCII one for clients that know no other.
fn disposition(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !" .-_".contains(c), "_");
    let real = utf8_percent_encode(name, ESCAPED);
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{real}")
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::one_range;

    fn numbers() -> impl Strategy<Value = u64> {
        prop_oneof![4 => 0..12u64, 1 => u64::MAX - 2..]
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_range_picks_the_bytes_that_it_names(a in numbers(), b in numbers(), size in 0..10u64) {
            let picked = |header: String| one_range(&header, size).map(Vec::from_iter);
            let those = |fits: &dyn Fn(u64) -> bool| Some(Vec::from_iter((0..size).filter(|at| fits(*at))));
            prop_assert_eq!(picked(format!("bytes={a}-")), those(&|at| at >= a));
            if a <= b {
                prop_assert_eq!(picked(format!("bytes={a}-{b}")), those(&|at| (a..=b).contains(&at)));
            }
            if b > 0 {
                prop_assert_eq!(picked(format!("bytes=-{b}")), those(&|at| size - at <= b));
            }
            prop_assert_eq!(picked(format!("bytes=0-{a},{b}-")), None);
        }

        #[test]
        fn no_header_reaches_outside_the_file(header in "(bytes=)?[0-9 ,=+-]{0,24}", size in numbers()) {
            prop_assert!(one_range(&header, size).is_none_or(|range| range.end <= size));
        }
    }
}
