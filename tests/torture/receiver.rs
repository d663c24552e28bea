//! The outside world: it notes every call that a plugin makes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::post;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};

/// For each stage and key, the moments that it told of and when, in order.
pub type Calls = BTreeMap<(String, String), Vec<(String, Instant)>>;

#[derive(Default)]
pub struct Receiver {
    pub url: String,
    /// By the job's number.
    pub calls: Mutex<BTreeMap<u64, Calls>>,
    pub before_checkpoint: Notify,
    pub before_hand_over: Notify,
    /// The key of the last `export` item that came to its end.
    pub ending_export: watch::Sender<String>,
}

impl Receiver {
    /// It serves until the test's runtime ends.
    pub async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            ..Self::default()
        });
        let routes = Router::new().route("/{number}/{stage}/{key}/{moment}", post(note));
        let routes = routes.route("/hand-over", post(note_hand_over));
        tokio::spawn(axum::serve(listener, routes.with_state(receiver.clone())).into_future());
        receiver
    }
}

/// For an item that gives a moment to aim at, and whose calls are not audited.
async fn note_hand_over(receiver: State<Arc<Receiver>>) {
    receiver.before_hand_over.notify_waiters();
}

async fn note(
    receiver: State<Arc<Receiver>>,
    Path((number, stage, key, moment)): Path<(u64, String, String, String)>,
) {
    match (stage.as_str(), moment.as_str()) {
        ("export", "start") => receiver.before_checkpoint.notify_waiters(),
        ("export" | "index", "end") => receiver.before_hand_over.notify_waiters(),
        _ => {}
    }
    if stage == "export" && moment == "end" {
        receiver.ending_export.send_replace(key.clone());
    }
    let mut calls = receiver.calls.lock();
    calls
        .entry(number)
        .or_default()
        .entry((stage, key))
        .or_default()
        .push((moment, Instant::now()));
}
