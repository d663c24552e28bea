//! The rules: what a submit, a result or a control changes, and what runs next.
//!
//! Nothing here does I/O, reads a clock or draws a random number. A store carries out a [`Batch`]
//! by locking and loading its [`Needs`], calling [`plan`], and writing the [`Changes`]. A host
//! feeds events to its [`Coordinator`], which says what to commit and what to start.

mod claim;
mod commands;
mod commit;
mod controls;
mod exit;
mod host;
mod ids;
mod ledger;
mod loaded;
mod records;
mod results;
mod resume;
mod retry;
mod rows;
mod schedule;
pub mod stash;
mod submit;
mod time;

pub use claim::{Claim, Content, Doom, Payload, Purpose, StoredCheckpoint};
pub use commands::*;
pub use commit::{Batch, CommitError, Outcome, plan};
#[cfg(test)]
pub use controls::HELD_BACK_FOR;
pub use controls::erasable_at_once;
pub use exit::{CallEnd, GuestExit};
pub use host::{ALONE_FOR, Coordinator, RunPermit, StageRules};
pub use ids::*;
pub use ledger::{Changes, Counts, Ended, Stashed};
pub use loaded::{Loaded, Needs, Past, Rival, Window};
pub use records::*;
pub use resume::{Resume, Settings, resume};
#[cfg(test)]
pub use retry::MAX_HAND_OVER;
pub use retry::{Judge, Saved, pass_on};
pub use rows::*;
pub use schedule::{EXPIRY_BATCH, Outlook, Want};
pub use time::{duration, millis};
