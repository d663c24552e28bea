//! Says why a queued item is not running. It is worked out when the item is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Config;
use crate::engine::{CallOutcome, ItemId, State};
use crate::store::Item;

/// What keeps whole stages from running.
#[derive(Clone, PartialEq)]
pub struct Holdups {
    pub(super) config: Arc<Config>,
    pub(super) paused: BTreeSet<String>,
    /// The crash suspect that has this host to itself.
    pub(super) suspect: Option<ItemId>,
}

/// Why a queued item is not running.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub reason: Reason,
    /// The stage that is gone or paused, or the item that is a crash suspect.
    pub name: Option<String>,
    /// When a delay or backoff ends.
    pub until: Option<Timestamp>,
}

/// The first that holds counts. More will be added.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    StageGone,
    Paused,
    Delay,
    Backoff,
    Suspect,
    Slot,
    /// One that only a later version knows.
    #[serde(other)]
    Other,
}

impl Holdups {
    /// None unless it is queued.
    pub fn of(&self, item: &Item) -> Option<Waiting> {
        if item.state != State::Queued {
            return None;
        }
        let until = item.due_in.and_then(|wait| Timestamp::now().checked_add(wait).ok());
        let failed = item
            .history
            .calls
            .last()
            .map_or(item.history.failures > 0, |call| call.outcome == CallOutcome::Failed);
        let suspect = self.suspect.or(item.suspect.then_some(item.id));
        let (reason, name, until) = match suspect {
            _ if !self.config.stages.contains_key(&item.stage) => {
                (Reason::StageGone, Some(item.stage.clone()), None)
            }
            _ if self.paused.contains(&item.stage) => {
                (Reason::Paused, Some(item.stage.clone()), None)
            }
            _ if until.is_some() => {
                (if failed { Reason::Backoff } else { Reason::Delay }, None, until)
            }
            Some(suspect) => (Reason::Suspect, Some(suspect.to_string()), None),
            None => (Reason::Slot, None, None),
        };
        Some(Waiting { reason, name, until })
    }
}

impl Waiting {
    /// In words, if it waits for an operator.
    pub fn blocked(&self) -> Option<String> {
        let stage = self.name.as_ref()?;
        match self.reason {
            Reason::StageGone => Some(format!("stage {stage} is gone from the config")),
            Reason::Paused => Some(format!("stage {stage} is paused")),
            _ => None,
        }
    }
}
