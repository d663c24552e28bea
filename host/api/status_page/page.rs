//! The status in words for someone who knows nothing of jobs or stages.

use std::sync::LazyLock;

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytesize::ByteSize;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use super::view::JobStatus;
use crate::api::pages::escaped;
use crate::engine::{Progress, State};

const SCRIPT: &str = include_str!("live.js");
const RELOAD: &str = r#"<noscript><meta http-equiv="refresh" content="5" /></noscript>"#;
const COME_BACK: &str = "This page updates by itself. You can also close it and come back later.";

static POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!(
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'; connect-src 'self'; \
         frame-ancestors 'none'"
    )
});

fn time(at: Timestamp) -> String {
    format!(r#"<time datetime="{at:.0}">{}</time>"#, at.strftime("%-d %B %Y at %H:%M UTC"))
}

pub fn show(status: &JobStatus) -> Response {
    let has_files = !status.downloads.is_empty();
    let (title, detail) = match (status.state, status.starts_at) {
        (State::Queued, Some(at)) => ("Scheduled", format!("This will start on {}. {COME_BACK}", time(at))),
        (State::Queued, _) if !status.has_begun => {
            ("We have your request", format!("It is waiting to start. {COME_BACK}"))
        }
        (State::Queued | State::Running, _) => ("Working on it", COME_BACK.into()),
        (State::Succeeded, _) if has_files => ("Ready to download", "Your request is done.".into()),
        (State::Succeeded, _) => ("Done", "There is nothing to download. If there were files, they have expired.".into()),
        (State::Failed, _) => (
            "Something went wrong",
            "Your request could not be finished. Try again where you made it, or ask for help there.".into(),
        ),
        (State::Cancelled, _) => ("Cancelled", "This request was cancelled.".into()),
    };
    let bar = if status.state == State::Running || status.progress.is_some() {
        bar(status.progress)
    } else {
        String::new()
    };
    fill(title, &detail, [&bar, &files(status)], !status.state.has_ended())
}

/// While the store cannot be read.
pub fn away() -> Response {
    fill(
        "One moment",
        &format!("We cannot look up your request just now. {COME_BACK}"),
        ["", ""],
        true,
    )
}

fn bar(progress: Option<Progress>) -> String {
    match progress {
        Some(Progress { done, total: Some(total @ 1..) }) => {
            let percent = u128::from(done.min(total)) * 100 / u128::from(total);
            format!(
                r#"<progress aria-label="Progress" max="100" value="{percent}"></progress><p>{percent}% done</p>"#
            )
        }
        Some(Progress { done, .. }) => {
            format!(r#"<progress aria-label="Progress"></progress><p>{done} done so far</p>"#)
        }
        None => r#"<progress aria-label="Progress"></progress>"#.into(),
    }
}

fn files(status: &JobStatus) -> String {
    let Some(until) = status.downloads.iter().map(|file| file.expires_at).min() else {
        return String::new();
    };
    let links = String::from_iter(status.downloads.iter().map(|file| {
        let (url, name, size) =
            (escaped(&file.url), escaped(&file.name), ByteSize(file.size).display().si());
        format!(r#"<li><a href="{url}"><bdi>{name}</bdi> <small>{size}</small></a></li>"#)
    }));
    let heading = match status.state {
        State::Succeeded => "",
        State::Queued | State::Running => "<h2>Ready so far</h2>",
        State::Failed | State::Cancelled => "<h2>These files were finished</h2>",
    };
    let more = if status.truncated { "<p>Only the first 1,000 files are shown.</p>" } else { "" };
    let until = status.finished_at.map(|_| format!("<p>Download by {}.</p>", time(until)));
    format!("{heading}<ul>{links}</ul>{more}{}", until.unwrap_or_default())
}

/// All of these are HTML.
fn fill(title: &str, detail: &str, [bar, files]: [&str; 2], is_live: bool) -> Response {
    let html = include_str!("page.html")
        .replace("{title}", title)
        .replace("{reload}", if is_live { RELOAD } else { "" })
        .replace("{live}", if is_live { "yes" } else { "no" })
        .replace("{detail}", detail)
        .replace("{bar}", bar)
        .replace("{files}", files)
        .replace("{script}", SCRIPT);
    ([(CONTENT_TYPE, "text/html; charset=utf-8"), (CONTENT_SECURITY_POLICY, POLICY.as_str())], html)
        .into_response()
}
