//! What each bulk action answers. These fields are a public contract: add, but never rename or drop.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Default, Serialize, ToSchema)]
pub struct RetryCounts {
    /// The jobs that match the filters, or that were counted.
    pub matched: u64,
    /// Those that are queued again.
    pub retried: u64,
    pub passed_over: NotRetried,
    /// Only in a dry run: for the body of the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub counted: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct NotRetried {
    /// Another unfinished job holds their `unique_by` value.
    pub conflict: u64,
    /// The artifacts that they need are gone.
    pub artifacts_expired: u64,
    /// Their joins have run without the failed items.
    pub joins_over: u64,
    /// They were refused as they came in.
    pub refused: u64,
    /// A cancel is final.
    pub cancelled: u64,
    /// They have just been retried or deleted.
    pub nothing_failed: u64,
    /// They were counted, and no longer match.
    pub changed: u64,
}

#[derive(Serialize, ToSchema)]
pub struct WakeCounts {
    /// The jobs that match the filters, or that were counted.
    pub matched: u64,
    /// Those that had an item waiting for a time.
    pub woken: u64,
    pub passed_over: NotWoken,
    /// Only in a dry run: for the body of the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub counted: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct NotWoken {
    /// None of their items waits for a time.
    pub not_waiting: u64,
    /// They have ended, or been deleted.
    pub ended: u64,
    /// They were counted, and no longer match.
    pub changed: u64,
}

#[derive(Serialize, ToSchema)]
pub struct CancelCounts {
    /// The jobs that match the filters, or that were counted.
    pub matched: u64,
    /// Those that are cancelled.
    pub cancelled: u64,
    pub passed_over: NotCancelled,
    /// Only in a dry run: for the body of the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub counted: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct NotCancelled {
    /// They have succeeded or failed, or been deleted.
    pub ended: u64,
    /// They were counted, and no longer match.
    pub changed: u64,
}

#[derive(Serialize, ToSchema)]
pub struct DeleteCounts {
    /// The jobs that match the filters, or that were counted.
    pub matched: u64,
    /// Those that are erased.
    pub deleted: u64,
    pub passed_over: NotDeleted,
    /// Only in a dry run: for the body of the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub counted: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct NotDeleted {
    /// They have just been deleted, or have expired.
    pub gone: u64,
    /// They were counted, and no longer match.
    pub changed: u64,
}
