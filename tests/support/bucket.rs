//! A stand-in for S3 on loopback, for the answers that MinIO cannot be made to give.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::Barrier;
use tokio_util::task::AbortOnDropHandle;

use super::Site;

/// Every error quotes it, as some of Amazon's do.
pub const SESSION_TOKEN: &str = "secret-session-token";

#[derive(Default)]
pub struct Behaviour {
    /// `PUT`, `GET`, `DELETE` or `LIST`, with the status and S3's code that it gets.
    pub refusal: Option<(&'static str, u16, &'static str)>,
    pub keeps_versions: bool,
    /// A read of a part is answered only once this lets it through.
    pub together: Option<Arc<Barrier>>,
    pub reads_of_parts: usize,
    pub deletes: usize,
    /// A write waits at this twice before it lands, whether or not its sender is still there.
    pub slow_writes: Option<Arc<Barrier>>,
    pub objects: BTreeMap<String, Bytes>,
}

/// Stopped when dropped.
pub struct MockBucket {
    pub behaviour: Arc<Mutex<Behaviour>>,
    url: String,
    _server: AbortOnDropHandle<()>,
}

impl MockBucket {
    pub const CONFIG: &str = "artifacts = \"s3://bucket/prefix\"\n";

    pub async fn start() -> Self {
        let behaviour = Arc::new(Mutex::new(Behaviour::default()));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, shared) =
            (format!("http://{}", listener.local_addr().unwrap()), behaviour.clone());
        let routes = axum::Router::new()
            .fallback(move |method, uri, headers, body| {
                tokio::spawn(answer(shared.clone(), method, uri, headers, body)).map(Result::unwrap)
            })
            .layer(axum::extract::DefaultBodyLimit::disable());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self { behaviour, url, _server: AbortOnDropHandle::new(server) }
    }

    /// With static keys the host looks for no others.
    pub fn serve(&self, site: &Site) -> Command {
        let mut command = site.command(&["serve"]);
        command.envs([
            ("AWS_ACCESS_KEY_ID", "key"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_ENDPOINT_URL", &self.url),
        ]);
        command
    }
}

fn error(status: u16, code: &str) -> Response {
    (
        StatusCode::from_u16(status).unwrap(),
        format!("<Error><Code>{code}</Code><Token-0>{SESSION_TOKEN}</Token-0></Error>"),
    )
        .into_response()
}

/// What lies directly under the query's prefix.
fn listing(state: &Behaviour, uri: &Uri) -> String {
    let Query(query) = Query::<BTreeMap<String, String>>::try_from_uri(uri).unwrap();
    let (prefix, mut entries) = (&query["prefix"], BTreeSet::new());
    let within = format!("/bucket/{prefix}");
    for rest in state.objects.keys().filter_map(|key| key.strip_prefix(&within)) {
        entries.insert(match rest.split_once('/') {
            Some((folder, _)) => {
                format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
            }
            None => format!(
                "<Contents><Key>{prefix}{rest}</Key><Size>1</Size>\
                 <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            ),
        });
    }
    format!("<ListBucketResult>{}</ListBucketResult>", String::from_iter(entries))
}

async fn answer(
    behaviour: Arc<Mutex<Behaviour>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let kind = if uri.query().is_some_and(|it| it.contains("list-type")) {
        "LIST"
    } else {
        method.as_str()
    };
    let (key, is_part) = (uri.path(), kind == "GET" && !uri.path().ends_with("/probe"));
    let together = behaviour.lock().together.clone().filter(|_| is_part);
    if let Some(together) = together {
        together.wait().await;
    }
    let slow = behaviour.lock().slow_writes.clone().filter(|_| kind == "PUT");
    if let Some(slow) = slow {
        slow.wait().await;
        slow.wait().await;
    }
    let mut state = behaviour.lock();
    state.reads_of_parts += usize::from(is_part);
    match (kind, state.refusal) {
        (_, Some((refused, status, code))) if refused == kind => error(status, code),
        ("LIST", _) => listing(&state, &uri).into_response(),
        ("PUT", _) => {
            state.objects.insert(key.into(), body);
            ([("etag", "\"1\"")], state.keeps_versions.then_some([("x-amz-version-id", "7")]), ())
                .into_response()
        }
        ("DELETE", _) => {
            state.deletes += usize::from(state.objects.remove(key).is_some());
            StatusCode::NO_CONTENT.into_response()
        }
        _ => {
            let Some(object) = state.objects.get(key) else { return error(404, "NoSuchKey") };
            let range = &headers["range"].to_str().unwrap()["bytes=".len()..];
            let (first, last) = range.split_once('-').unwrap();
            let piece = object.slice(first.parse::<usize>().unwrap()..=last.parse().unwrap());
            let about = [("content-range", format!("bytes {range}/{}", object.len()))];
            (StatusCode::PARTIAL_CONTENT, about, piece).into_response()
        }
    }
}
