//! The stream `EDITS` on a NATS server, as a publisher sees it.

use std::time::Duration;

use async_nats::jetstream::consumer::{Info, pull};
use async_nats::jetstream::{self, Context, stream};
use async_nats::{ConnectOptions, HeaderMap};

use super::servers::Nats;
use super::until;

pub struct Broker {
    pub server: Nats,
    pub jetstream: Context,
}

impl Broker {
    pub async fn start() -> Self {
        Self::with("", ConnectOptions::new()).await
    }

    pub async fn with(settings: &str, login: ConnectOptions) -> Self {
        let server = Nats::start(settings);
        let _ = super::client();
        let broker =
            Self { jetstream: jetstream::new(login.connect(&server.url).await.unwrap()), server };
        broker.make_stream().await;
        broker
    }

    pub async fn make_stream(&self) {
        let config = stream::Config {
            name: "EDITS".into(),
            subjects: vec!["edits".into()],
            ..Default::default()
        };
        self.jetstream.create_stream(config).await.unwrap();
    }

    /// The consumer `drainline`, which soon delivers again what is not acknowledged.
    pub async fn make_consumer(&self, config: pull::Config) {
        let (durable_name, ack_wait) = (Some("drainline".into()), Duration::from_secs(2));
        let config = pull::Config { durable_name, ack_wait, ..config };
        self.jetstream.create_consumer_on_stream(config, "EDITS").await.unwrap();
    }

    /// The section for a host's config.
    pub fn source(&self, pipeline: &str) -> String {
        format!(
            "[sources.edits]\nkind = 'nats'\npipeline = '{pipeline}'\nurl = '{}'\nstream = 'EDITS'\nconsumer = 'drainline'\n",
            self.server.url
        )
    }

    /// Returns once the stream has it.
    pub async fn publish(&self, body: impl ToString, headers: &[(&'static str, &str)]) {
        let mut all = HeaderMap::new();
        headers.iter().for_each(|(name, value)| all.insert(*name, *value));
        let sent = self.jetstream.publish_with_headers("edits", all, body.to_string().into());
        sent.await.unwrap().await.unwrap();
    }

    pub async fn consumer(&self) -> Option<Info> {
        self.jetstream.get_stream("EDITS").await.ok()?.consumer_info("drainline").await.ok()
    }

    pub async fn all_acknowledged(&self) {
        let is_done = |it: Info| it.num_pending == 0 && it.num_ack_pending == 0;
        until("every message to be acknowledged", async || {
            self.consumer().await.is_some_and(is_done)
        })
        .await;
    }
}
