//! The script language.

use serde::Deserialize;
use serde_json::Value;

/// One step, written as `{"do": "sleep", "ms": 50}`.
///
/// - Any step may carry `"before_attempt": N`, and is then skipped from attempt N on.
/// - A checkpoint records the place in the script, and a resumed item goes on from there.
/// - A *probe* emits `{"ok": ...}` or `{"error": "..."}` and never fails the item.
/// - `{key}`, `{job}`, `{attempt}` and `{input.FIELD}` are replaced in paths, URLs, bodies, mail,
///   and what `write`, `fan` and `remember` are given.
#[derive(Debug, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Emits, `times` times: `value`; or a JSON string that is `bytes` long with its quotes; or
    /// the text `raw`, which need not be JSON; or else the input. A refusal is a permanent failure.
    Emit {
        value: Option<Value>,
        bytes: Option<usize>,
        raw: Option<String>,
        #[serde(default = "one")]
        times: u64,
    },
    /// Emits `{"n": 0}` up to but not including `count`, each with the fields of `value`, where
    /// `{n}` is replaced too. Each has a `script`, which the next stage runs in place of its own, if
    /// `scripts` has one for its number, as in `{"3": [...]}`, or else if `script` is given.
    Fan(Fan),
    /// Probe: null if this is no join's item, or else `{count, pages, arrivals}`, read in pages of
    /// `page` from `cursor`. An arrival is `{value, sender, outputs}`, with the outputs' names, and
    /// with `contents` their text too. The list is empty with `count_only`, or with `to`, which
    /// names an output that gets an arrival on each line.
    Arrivals(Arrivals),
    /// Probe: the names of what `artifacts` gives.
    ArtifactNames,

    /// Calls `resume-on` and returns `suspended`. Resumes as `suspend` does. A refusal is a
    /// permanent failure. `ms` is an hour by default.
    ResumeOn {
        #[serde(default)]
        names: Vec<String>,
        #[serde(default = "hour")]
        ms: u64,
        #[serde(default = "yes")]
        checkpoint: bool,
    },
    /// Emits `{"signal": BODY}`, or `{}` if there is none of that name.
    Signal {
        name: String,
    },
    /// Probe: the link. `ms` is an hour by default.
    SignalUrl {
        name: String,
        #[serde(default = "hour")]
        ms: u64,
    },

    /// Keeps `value`, or else the input, in the instance's memory.
    Remember {
        value: Option<Value>,
    },
    /// Emits `{remembered, served, calls}`: the values that the instance keeps, and how many items
    /// and calls it has had, with this one.
    Recall,
    /// Keeps the handle of an output or a scratch file in the instance's memory.
    KeepFile {
        name: String,
        #[serde(default)]
        scratch: bool,
    },
    /// Keeps the handle of the oldest artifact likewise.
    KeepArtifact,
    /// Probe: appends `text` to the kept file, and gives its text, or else the kept artifact's, or null.
    UseKept {
        #[serde(default)]
        text: String,
    },
    /// Emits `{batched, size, keys, key}`: whether the call is a `run-batch`, its items, and this one.
    Batch,
    /// Makes `run-batch` return `extra` more results than it has items, by default one fewer.
    WrongLength {
        extra: Option<isize>,
    },

    /// Emits `{key, job, attempt, input, request, config, should_stop, checkpoint}`. The last is
    /// null, or `{step, count, bytes}`.
    Facts,
    /// Emits the item's `meta`, or with `print` prints it, as the host gave it.
    Meta {
        #[serde(default)]
        print: bool,
    },
    /// Prints a line `times` times, to stdout unless `stderr` is true.
    Log {
        text: String,
        #[serde(default)]
        stderr: bool,
        #[serde(default = "one")]
        times: u64,
    },
    Progress {
        done: u64,
        total: Option<u64>,
    },

    /// Waits in the host, deaf to `should-stop`. With no `ms`, for ever.
    Sleep {
        ms: Option<u64>,
    },
    /// Computes, deaf to `should-stop`. With no `ms`, for ever and with no call to the host.
    Spin {
        ms: Option<u64>,
    },
    /// Waits until `path` exists. On `should-stop` it returns `suspended` without a checkpoint,
    /// unless `ignore_stop` is true.
    WaitForFile {
        path: String,
        #[serde(default)]
        ignore_stop: bool,
    },
    /// Waits for `should-stop`, checkpoints and returns `suspended`. Resumes at the next step.
    WaitForStop,
    /// Returns `suspended` unasked. Resumes at the next step, or, with `"checkpoint": false`, at
    /// the last checkpoint, and so suspends again.
    Suspend {
        after_ms: Option<u64>,
        #[serde(default = "yes")]
        checkpoint: bool,
    },
    /// Calls `hold-limits`, and goes on.
    HoldLimits {
        ms: u64,
    },
    /// Checkpoints, with the state padded to `bytes`. Resumes at the next step.
    Checkpoint {
        #[serde(default)]
        bytes: usize,
    },
    /// Appends the lines `0\n` up to but not including `to` to the output `name`, with progress,
    /// and a pause after each. Checkpoints every `every` lines (0: never) and on `should-stop`.
    /// With `emit`, emits `{"count": lines so far}` with each of the regular checkpoints.
    Count {
        to: u64,
        #[serde(default = "count_file")]
        name: String,
        #[serde(default)]
        every: u64,
        #[serde(default)]
        pause_ms: u64,
        #[serde(default)]
        emit: bool,
    },

    /// Fails: transiently, unless `permanent` is true.
    Fail {
        #[serde(default = "scripted_failure")]
        message: String,
        #[serde(default)]
        permanent: bool,
        after_ms: Option<u64>,
    },
    Panic {
        #[serde(default = "scripted_failure")]
        message: String,
    },
    /// Exits the process. WASI tells only zero from the rest.
    Exit {
        #[serde(default)]
        code: i32,
    },
    /// Allocates and touches memory, and keeps it as long as the instance lives.
    #[serde(alias = "leak")]
    Allocate {
        bytes: u64,
    },
    /// Recurses without end.
    Recurse,
    /// Opens `count` empty files, `file-0` and on, and keeps them open.
    OpenFiles {
        count: u64,
        #[serde(default)]
        scratch: bool,
    },
    /// Takes `count` WASI handles and keeps them.
    HoldHandles {
        count: u64,
    },

    /// Appends `text`, then `bytes` bytes of which the one at offset `i` is `i % 251`, to an
    /// output or a scratch file. A refusal is a permanent failure.
    Write {
        name: String,
        #[serde(default)]
        text: String,
        #[serde(default)]
        bytes: u64,
        #[serde(default = "plain_text")]
        media_type: String,
        #[serde(default)]
        scratch: bool,
    },
    /// Probe: `{size, content}` of an output or a scratch file.
    Read {
        name: String,
        #[serde(default)]
        scratch: bool,
        #[serde(default)]
        offset: u64,
        #[serde(default = "read_max")]
        max: u32,
    },
    Discard {
        name: String,
        #[serde(default)]
        scratch: bool,
    },
    /// Probe: a list of `{name, media_type, size, sha256, link, content}`, where `link` is null
    /// or `{url, expires_at}`, and `content` is up to `max` bytes from `offset`, as text.
    Artifacts {
        #[serde(default)]
        offset: u64,
        #[serde(default = "read_max")]
        max: u32,
    },

    /// Probe: one call of the zip `name`. The answer of each entry is its `size` or its error.
    Zip {
        #[serde(default = "zip_file")]
        name: String,
        call: crate::zip::Call,
    },

    /// Probe: a file's text.
    ReadPath {
        path: String,
    },
    /// Probe: a folder's names, sorted.
    ListPath {
        path: String,
    },
    /// Probe: writes a file.
    WritePath {
        path: String,
        #[serde(default)]
        text: String,
    },
    /// Probe: `{vars, args}` of the environment.
    Env,
    /// Probe: opens a TCP connection to `host:port`.
    Connect {
        address: String,
    },
    /// Probe: `{status, size, body}`, with the body's first 64 KiB as text. The request's body is
    /// `body`, or `bytes` bytes. With `count`, that many are sent before any response is awaited,
    /// and `ok` is a list of their probes. With `must_succeed` it is no probe: it emits nothing,
    /// and an error or a status other than 2xx ends the call as the SDK classifies it.
    Http(Http),
    /// Sends `count` GETs in turn, with a checkpoint after each 2xx, and returns `suspended` there
    /// on `should-stop`. `{n}` in the URL is the request's number, from 0. A 429 ends the call as
    /// `on_429` says, and any other failure as the SDK classifies it.
    Requests {
        url: String,
        count: u64,
        #[serde(default)]
        on_429: On429,
    },
    /// Probe: how many random bytes came of asking for `bytes` in one call.
    Random {
        bytes: u64,
    },
    /// Sends mail. The host's failure is the item's, unless `probe` is true.
    Mail {
        to: String,
        #[serde(default)]
        subject: String,
        #[serde(default)]
        text: String,
        html: Option<String>,
        #[serde(default)]
        probe: bool,
    },
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub url: String,
    /// GET, or POST if there is a body.
    pub method: Option<String>,
    #[serde(default)]
    pub headers: std::collections::BTreeMap<String, String>,
    pub body: Option<String>,
    pub bytes: Option<usize>,
    pub timeout_ms: Option<u64>,
    pub count: Option<usize>,
    #[serde(default)]
    pub must_succeed: bool,
    /// Waits for the responses, emits nothing, and neither reads nor drops them.
    #[serde(default)]
    pub leave_open: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fan {
    pub count: u64,
    #[serde(default)]
    pub value: serde_json::Map<String, Value>,
    pub script: Option<Value>,
    #[serde(default)]
    pub scripts: serde_json::Map<String, Value>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arrivals {
    #[serde(default = "largest_page")]
    pub page: u32,
    pub cursor: Option<String>,
    pub to: Option<String>,
    #[serde(default)]
    pub contents: bool,
    #[serde(default)]
    pub count_only: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum On429 {
    /// `hold-limits`, `resume-after` and `suspended`, as the SDK does.
    #[default]
    Throttle,
    /// `resume-after` and `suspended`, as a plugin built for 1.0.0 does.
    Suspend,
    /// A transient failure that names no wait.
    Fail,
}

fn one() -> u64 {
    1
}

fn yes() -> bool {
    true
}

fn hour() -> u64 {
    60 * 60 * 1000
}

fn largest_page() -> u32 {
    1000
}

fn read_max() -> u32 {
    4096
}

fn count_file() -> String {
    "count.txt".into()
}

fn zip_file() -> String {
    "test.zip".into()
}

fn plain_text() -> String {
    "text/plain".into()
}

fn scripted_failure() -> String {
    "scripted failure".into()
}
