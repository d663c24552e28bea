//! All that a message can be written from.

use crate::{Lifetime, SignalLinks};
use drainline_sdk::{Item, Notice, Result};
use serde::Serialize;
use serde_json::Value;

pub struct Facts<'a> {
    pub notice: Notice,
    /// What the `wait` stage that wrote the notice was given, or else null.
    pub input: Value,
    pub job_id: String,
    pub request: Value,
    pub artifacts: Vec<Download>,
    pub signals: SignalLinks<'a>,
}

/// A published artifact.
#[derive(Serialize)]
pub struct Download {
    pub name: String,
    pub media_type: String,
    pub size: u64,
    pub sha256: String,
    /// None where links are withheld.
    pub url: Option<String>,
    pub expires_at: String,
}

impl<'a> Facts<'a> {
    /// A link lets its bearer download, so without `links` no template is given one.
    pub fn gather(item: &'a Item, links: bool, lifetime: Lifetime) -> Result<Self> {
        Ok(Self {
            notice: item.input()?,
            input: item.input::<Value>()?.get("input").cloned().unwrap_or_default(),
            job_id: item.job_id(),
            request: item.request()?,
            artifacts: Download::list(item, links),
            signals: SignalLinks::of(item, lifetime),
        })
    }
}

impl Download {
    pub fn list(item: &Item, links: bool) -> Vec<Self> {
        let published = item.artifacts().into_iter().filter_map(|artifact| {
            let link = artifact.link()?;
            Some(Self {
                name: artifact.name(),
                media_type: artifact.media_type(),
                size: artifact.size(),
                sha256: artifact.sha256(),
                url: links.then_some(link.url),
                expires_at: link.expires_at,
            })
        });
        published.collect()
    }
}
