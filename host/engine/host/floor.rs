//! A suspect runs alone, so that the next crash has one culprit.

use std::time::Duration;

use crate::engine::{Claim, Ticket};

/// The times are those of the suspect's claim.
pub(super) enum Floor {
    Open,
    /// While the other calls make room.
    Reserved(Duration, Claim),
    /// Until the store knows that it runs, since only then does a crash count.
    Announced(Duration, Claim),
    Granted(Duration, Claim),
    Taken(Ticket),
}

impl Floor {
    /// The suspect that is claimed, and not yet running.
    pub fn waiting(&self) -> Option<&Claim> {
        match self {
            Self::Reserved(_, claim) | Self::Announced(_, claim) | Self::Granted(_, claim) => {
                Some(claim)
            }
            Self::Open | Self::Taken(_) => None,
        }
    }

    pub fn advance(&mut self, ticket: Ticket, step: fn(Duration, Claim) -> Self) {
        *self = match std::mem::replace(self, Self::Open) {
            Self::Reserved(since, claim) | Self::Announced(since, claim)
                if claim.ticket == ticket =>
            {
                step(since, claim)
            }
            other => other,
        };
    }
}
