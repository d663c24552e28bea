//! One commit: a batch of commands is applied, and then the free slots are filled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::claim::Pick;
use super::controls::Controls;
use super::ledger::Ledger;
use super::schedule::{self, Schedule};
use super::submit::Gate;
use super::{Answer, Changes, Claim, Command, HostId, Loaded, Outlook, Payload, Want, results};

#[derive(Debug, Default)]
pub struct Batch {
    pub host: HostId,
    /// Rises with each of the host's commits.
    pub serial: i64,
    /// The host's last reading of the steady clock, which never falls.
    pub not_before: i64,
    pub commands: Vec<Command>,
    pub wants: Vec<Want>,
    /// Whether to wait a moment for the locks on whole jobs, rather than pass them over.
    pub patient: bool,
}

#[derive(Debug)]
pub enum CommitError {
    /// The store is away or locked. The commit may have gone through all the same.
    Outage(String),
    /// Something in the batch cannot be written, and none of it was.
    Refused(String),
}

impl std::fmt::Display for CommitError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Outage(cause) | Self::Refused(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for CommitError {}

pub struct Plan<'a> {
    pub changes: Changes<'a>,
    picks: Vec<Pick>,
    outcome: Outcome,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// The commit's time, on the steady clock.
    pub now: i64,
    /// One for each command, in order.
    pub answers: Vec<Answer>,
    pub claims: Vec<Claim>,
    pub outlooks: BTreeMap<Arc<str>, Outlook>,
    /// The stages in which it left new work for other hosts.
    pub news: BTreeSet<Arc<str>>,
}

impl Batch {
    /// Whether all that it does is to free room or to let go of items. A commit that is refused is
    /// tried in parts, so each such command gets one of these in the end.
    pub fn is_urgent(&self) -> bool {
        use Command::{Delete, Expire, Recover, Release};
        let frees = |it: &Command| matches!(it, Delete(_) | Expire(..) | Recover(_) | Release(_));
        self.wants.is_empty() && self.commands.iter().all(frees)
    }
}

impl Command {
    /// Commands that arrive together take effect in this order. Whatever takes a guard or room
    /// comes before whatever frees one, so the writes fit the unique indexes in any order. And a
    /// cancel beats a hand-over.
    pub fn phase(&self) -> u8 {
        match self {
            Self::Retry(..) | Self::Pause(..) => 0,
            Self::Submit(_) => 1,
            Self::Cancel(_) | Self::Delete(_) | Self::Expire(..) => 2,
            _ => 3,
        }
    }
}

pub fn plan(batch: &Batch, mut loaded: Loaded) -> Plan<'_> {
    let heads = Vec::from_iter(batch.wants.iter().zip(&loaded.windows).map(schedule::Head::new));
    let in_windows = loaded
        .windows
        .drain(..)
        .flat_map(|window| window.ready.into_iter().chain(window.suspect).chain(window.old));
    let mut controls = Controls::new(&loaded.jobs, loaded.pasts);
    let rows = loaded.queue.into_iter().chain(in_windows);
    let mut ledger = Ledger::new((loaded.now, loaded.wall), loaded.jobs, rows);
    let mut gate = Gate::new(loaded.rivals, loaded.unfinished_jobs, loaded.new_jobs);

    let (busy, mut answers) = (&loaded.busy, vec![Answer::Later; batch.commands.len()]);
    let mut commands = Vec::from_iter(batch.commands.iter().zip(&mut answers));
    commands.sort_by_key(|(command, _)| command.phase());
    for (command, answer) in commands {
        *answer = match command {
            Command::Submit(job) => gate.submit(&mut ledger, busy, job),
            Command::Pause(stage, paused) => {
                ledger.changes.pauses.insert(stage, *paused);
                Answer::Done(true)
            }
            Command::Recover(recovery) => results::recover(&mut ledger, busy, recovery),
            _ => match (command.whole_job(), command.ticket()) {
                (Some(job), _) => controls.apply(&mut ledger, &mut gate, busy, job, command),
                (_, Some(ticket)) => results::apply(&mut ledger, busy, ticket, command),
                _ => Answer::Done(false),
            },
        };
    }

    let Schedule { picks, outlooks, news } =
        schedule::schedule(&mut ledger, batch, &heads, &loaded.paused, loaded.may_claim);
    let outcome = Outcome { now: loaded.now, answers, claims: Vec::new(), outlooks, news };
    Plan { changes: ledger.close(), picks, outcome }
}

impl Plan<'_> {
    /// The claimed items whose payloads the store must read, after it has written the changes.
    pub fn payloads_needed(&self) -> Vec<i64> {
        self.picks.iter().filter_map(Pick::stored_key).collect()
    }

    pub fn finish(self, mut payloads: BTreeMap<i64, Payload>) -> Outcome {
        let claims = self.picks.into_iter().map(|pick| pick.into_claim(&mut payloads)).collect();
        Outcome { claims, ..self.outcome }
    }
}
