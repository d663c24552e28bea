//! Which jobs a bulk action is for: those that match, and that a dry run counted if one is named.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::extract::Payload;
use crate::api::{MAX_LIMIT, Problem};
use crate::engine::JobId;
use crate::pipeline::{Allowed, Jobs, Search, object_text};

/// The filters go in the query.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkBody {
    /// From a dry run. No job but those that it counted is touched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted: Option<String>,
}

/// The jobs that a dry run counted. The client keeps it, so any host can act on it.
struct Counted {
    /// SQLite may give a deleted job's number to a later one, after a restart.
    newest: JobId,
    seqs: RoaringTreemap,
}

impl Counted {
    fn text(jobs: &[(i64, JobId)]) -> anyhow::Result<String> {
        let mut seqs = RoaringTreemap::from_iter(jobs.iter().map(|(seq, _)| *seq as u64));
        seqs.optimize();
        let mut bytes =
            jobs.iter().map(|(_, id)| *id).max().unwrap_or_default().as_bytes().to_vec();
        seqs.serialize_into(&mut bytes)?;
        Ok(BASE64_STANDARD.encode(bytes))
    }

    fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let (newest, seqs) = bytes.split_first_chunk()?;
        Some(Self {
            newest: JobId::from_bytes(*newest),
            seqs: RoaringTreemap::deserialize_from(seqs).ok()?,
        })
    }

    fn of(Payload(body): &Payload) -> Result<Option<Self>, Problem> {
        if matches!(body.trim_ascii(), b"" | b"null") {
            return Ok(None);
        }
        let misplaced =
            || Problem::bad_request("put the filters and dry_run in the query, not the body");
        let body = object_text(body).ok().and_then(|text| serde_json::from_str(text).ok());
        let BulkBody { counted } = body.ok_or_else(misplaced)?;
        let malformed = || Problem::bad_request("counted is not what a dry run gave");
        counted.map(|text| Self::parse(&text).ok_or_else(malformed)).transpose()
    }
}

pub struct Choice {
    pub matched: u64,
    /// Those that were counted, and no longer match.
    pub changed: u64,
    /// Oldest first, and none in a dry run.
    pub ids: Vec<JobId>,
    /// Only in a dry run.
    pub counted: Option<String>,
}

impl Choice {
    /// They are all listed before any is changed, so none is made meanwhile.
    pub async fn make(
        jobs: &Jobs,
        search: &Search,
        body: &Payload,
        is_dry_run: bool,
    ) -> Result<Self, Problem> {
        let (counted, mut found, mut cursor) = (Counted::of(body)?, Vec::new(), None);
        loop {
            let hits = jobs.search(Allowed(None), search, cursor, MAX_LIMIT).await?;
            found.extend(hits.jobs);
            cursor = hits.next;
            if cursor.is_none() {
                break;
            }
        }
        if let Some(Counted { newest, seqs }) = &counted {
            found.retain(|(seq, id)| id <= newest && seqs.contains(*seq as u64));
        }
        found.reverse();
        let matched = counted.map_or(found.len() as u64, |counted| counted.seqs.len());
        Ok(Self {
            matched,
            changed: matched - found.len() as u64,
            counted: is_dry_run.then(|| Counted::text(&found)).transpose()?,
            ids: found.into_iter().filter(|_| !is_dry_run).map(|(_, id)| id).collect(),
        })
    }
}
