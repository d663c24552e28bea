//! Parts as objects in an S3 bucket.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{Certificate, ClientOptions, ObjectStoreExt, PutResult, RetryConfig};
use tokio_util::task::AbortOnDropHandle;

use super::Blobs;
use super::bucket_errors::{has_code, is_missing, refusal, shown};
use crate::alarm::{Alarm, Trouble};

/// For a request, plus the time that its bytes would take at the slowest rate.
const PATIENCE: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 * 1024;
/// No job has this name. Asking for a missing object is the cheapest request there is.
const PROBE: &str = "probe";
const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_IN_OUTAGE: Duration = Duration::from_millis(250);

pub struct Bucket {
    objects: Objects,
    _watch: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Objects {
    client: AmazonS3,
    root: Key,
    down: Alarm,
    /// From a failed write until one works. Reads may be fine all the while.
    unwritable: Alarm,
}

/// The endpoint, region and credentials, from the usual `AWS_` variables.
pub fn settings(ca_file: Option<&Path>) -> Result<AmazonS3Builder> {
    // Plain HTTP is used only if the endpoint asks for it.
    let mut options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    for root in ca_file.map(crate::tls::read_roots).transpose()?.into_iter().flatten() {
        options = options.with_root_certificate(Certificate::from_der(&root)?);
    }
    let settings = AmazonS3Builder::from_env().with_client_options(options);

    // The library panics on these mistakes, at its first request.
    use AmazonS3ConfigKey::{AccessKeyId, Endpoint, Region, S3Endpoint, Token};
    for endpoint in [Endpoint, S3Endpoint].iter().filter_map(|key| settings.get_config_value(key)) {
        let is_url =
            url::Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(
            is_url && endpoint.bytes().all(|byte| byte.is_ascii_graphic()),
            "AWS_ENDPOINT_URL must be a URL such as https://s3.example.org"
        );
    }
    for (key, name) in
        [(AccessKeyId, "AWS_ACCESS_KEY_ID"), (Token, "AWS_SESSION_TOKEN"), (Region, "AWS_REGION")]
    {
        let value = settings.get_config_value(&key).unwrap_or_default();
        ensure!(
            value.bytes().all(|byte| byte.is_ascii_graphic()),
            "{name} holds a space or a line end"
        );
    }
    Ok(settings)
}

impl Bucket {
    /// `place` is `BUCKET/PREFIX`. A server that refuses is an error; one that is away is not.
    pub async fn open(settings: AmazonS3Builder, place: &str) -> Result<Self> {
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        // Callers wait out faults themselves, so this only covers a stale connection.
        let retry = RetryConfig { max_retries: 1, ..RetryConfig::default() };
        let settings = settings.with_bucket_name(bucket).with_retry(retry);
        let client = settings.with_disable_bulk_delete(true).build()?;
        let (root, (down, unwritable)) = (Key::from_iter(prefix.split('/')), Default::default());
        let objects = Objects { client, root, down, unwritable };

        match objects.rehearse().await {
            Err(error) if let Some(hint) = refusal(&error) => bail!("{error}; {hint}"),
            Err(error) => {
                objects.note_read(objects.get(PROBE, 0..1).await.map(drop));
                objects.note_write(Err(&error));
            }
            Ok(()) => {}
        }
        let watch = tokio::spawn(watch(objects.clone()));
        Ok(Self { objects, _watch: AbortOnDropHandle::new(watch) })
    }
}

async fn watch(objects: Objects) {
    loop {
        let pause = if objects.trouble().is_some() { PROBE_IN_OUTAGE } else { PROBE_EVERY };
        tokio::time::sleep(pause).await;
        let read = objects.get(PROBE, 0..1).await.map(drop);
        if read.is_ok() && objects.unwritable.trouble().is_some() {
            objects.note_write(objects.rehearse().await.as_ref().copied());
        }
        objects.note_read(read);
    }
}

async fn in_time<T>(bytes: u64, request: impl Future<Output = T>) -> Result<T> {
    let patience = PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
    tokio::time::timeout(patience, request).await.context("the bucket does not answer")
}

impl Objects {
    fn key(&self, key: &str) -> Key {
        self.root.parts().chain(key.split('/').map(Into::into)).collect()
    }

    fn trouble(&self) -> Option<Trouble> {
        self.down.trouble().or_else(|| self.unwritable.trouble())
    }

    fn note_read(&self, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.down.clear("the bucket is back"),
            Err(error) => self.down.raise("the bucket is unavailable", format!("{error:#}")),
        }
    }

    fn note_write(&self, outcome: Result<(), &anyhow::Error>) {
        match outcome {
            Ok(()) => self.unwritable.clear("the bucket takes writes again"),
            Err(error) => self.unwritable.raise("the bucket takes no writes", format!("{error:#}")),
        }
    }

    /// Makes each kind of request that the host needs.
    async fn rehearse(&self) -> Result<()> {
        let version = self.put(PROBE, Bytes::from_static(b"?")).await?.version;
        self.get(PROBE, 0..1).await?;
        self.delete(PROBE).await?;
        self.list(PROBE).await?;
        // Without the right to list, Amazon answers for a missing object with a refusal.
        self.get(PROBE, 0..1).await?;
        if version.is_some_and(|version| version != "null") {
            tracing::warn!(
                "the bucket keeps versions, so deleted and expired files stay in it: \
                 give it a lifecycle rule that expires noncurrent versions"
            );
        }
        Ok(())
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<PutResult> {
        in_time(bytes.len() as u64, self.client.put(&self.key(key), bytes.into()))
            .await?
            .map_err(shown)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let folder = format!("{}/", self.key(prefix));
        let (mut names, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions {
                delimiter: Some("/".into()),
                page_token,
                ..Default::default()
            };
            // A page names up to 1,000 objects.
            let page = in_time(1 << 20, self.client.list_paginated(Some(&folder), options))
                .await?
                .map_err(shown)?;
            let objects = page.result.objects.into_iter().map(|object| object.location);
            let keys = objects.chain(page.result.common_prefixes);
            names.extend(keys.filter_map(|key| key.filename().map(str::to_owned)));
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(names);
            }
        }
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let size = range.end - range.start;
        match in_time(size, self.client.get_range(&self.key(key), range)).await? {
            Ok(bytes) => Ok((bytes.len() as u64 == size).then_some(bytes)),
            Err(error) if is_missing(&error) || has_code(&error, "InvalidRange") => Ok(None),
            Err(error) => Err(shown(error)),
        }
    }

    async fn delete(&self, key: &str) -> Result<()> {
        match in_time(0, self.client.delete(&self.key(key))).await? {
            Err(error) if !is_missing(&error) => Err(shown(error)),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Blobs for Bucket {
    fn is_down(&self) -> bool {
        self.objects.down.trouble().is_some()
    }

    fn trouble(&self) -> Option<Trouble> {
        self.objects.trouble()
    }

    /// Whole parts, and enough of them to cover the wait for each one's first byte.
    fn read_ahead(&self) -> (u64, usize) {
        (4 << 20, 10)
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let outcome = self.objects.put(key, bytes).await.map(drop);
        self.objects.note_write(outcome.as_ref().copied());
        outcome
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.objects.get(key, range).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.objects.list(prefix).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.objects.delete(key).await
    }

    /// A bucket has no folders to forget.
    async fn prune(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
