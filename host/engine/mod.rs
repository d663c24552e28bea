//! The rules: what a submit, a result or a control changes, and what runs next.
//!
//! Nothing here does I/O, reads a clock or draws a random number. A store carries out a [`Batch`]
//! by locking and loading its [`Needs`], calling [`plan`], answering that as its [`Source`], and
//! writing the [`Changes`]. A host feeds events to its [`Coordinator`], which says what to commit
//! and what to start.

mod board;
mod bulk;
pub mod causes;
mod changes;
mod claim;
mod commands;
mod commit;
pub mod compared;
mod controls;
mod debounce;
mod exit;
mod host;
mod ids;
mod ledger;
pub mod limit_use;
mod limits;
mod loaded;
mod meter;
mod new_job;
mod order;
pub mod owners;
mod priority;
mod records;
mod rerun;
mod results;
mod resume;
mod retry;
mod rivals;
mod rows;
mod rules;
mod running;
mod schedule;
pub mod shapes;
pub mod stash;
mod stopping;
mod submit;
pub mod ticks;
mod time;
pub mod waiting;

pub use board::cards::{self, ERASING, STOPPING};
pub use board::{
    CardRow, First, Found, Head, HeldItem, IdRange, LINGERING_AT_ONCE, Query, Source, check_card,
};
pub use bulk::{Fared, Listed, MAX_BULK_JOBS, MAX_BULK_SIZE, REFUSED, Sender};
pub use changes::{Changes, Counts, Ended, Merged, MergedKey, Stashed};
pub use claim::{Charge, Claim, Content, Doom, Payload, Purpose, StoredCheckpoint};
pub use commands::*;
pub use commit::{Batch, CommitError, Outcome, plan};
pub use controls::erasable_at_once;
pub use exit::{CallEnd, GuestExit};
pub use host::{ALONE_FOR, Coordinator, RunPermit, StageRules};
pub use ids::*;
pub use loaded::{Loaded, Needs, Past, Reach, Window};
pub use meter::Moment;
pub use new_job::{Guard, GuardKind, MAX_REQUEST_SIZE, NewJob, Start, Submitted};
pub use priority::{CLASSES, Credit, Priority, SUSPECTS};
pub use records::*;
#[cfg(test)]
pub use rerun::HELD_BACK_FOR;
pub use resume::{Resume, Settings, resume};
#[cfg(test)]
pub use retry::MAX_HAND_OVER;
pub use retry::{Judge, Pacing, Saved, pass_on};
pub use rivals::Rival;
pub use rows::*;
pub use rules::{Policy, Rules};
pub use schedule::{ADOPTION_BATCH, EXPIRY_BATCH, LongCall, Outlook, Usage, Want};
pub use shapes::signals::{Awaited, NewSignal, Signalled};
pub use shapes::{Flow, JobFound, JobQuery, Mark, MarkRange, Shapes, Terms, Trail};
pub use time::{duration, millis, timestamp};
