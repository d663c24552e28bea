//! One commit: a batch of commands is applied, and then the free slots are filled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::board::Board;
use super::claim::Pick;
use super::controls::Controls;
use super::ledger::Ledger;
use super::loaded::Busy;
use super::schedule::{Schedule, Scheduler};
use super::submit::Gate;
use super::ticks::TICKS_CHANGED;
use super::{Answer, Changes, Claim, Command, HostId, Loaded, Outlook, Payload, Rules, Source};
use super::{Purpose, Shapes, Ticket, shapes};
use super::{Usage, Want, bulk, debounce, limits, order, owners, results, stopping, ticks};

#[derive(Clone, Debug, Default)]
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
    pub rules: Arc<Rules>,
    pub shapes: Arc<Shapes>,
    /// What its calls have taken, since they were last told of.
    pub usage: Vec<Usage>,
    /// How long the host expects to wait for the outcome.
    pub lead: Duration,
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
    /// Claimed too, but only to be given back.
    pub surplus: Vec<Ticket>,
    pub outlooks: BTreeMap<Arc<str>, Outlook>,
    /// The stages in which it left new work for other hosts, and perhaps `TICKS_CHANGED`.
    pub news: BTreeSet<Arc<str>>,
}

impl Batch {
    /// Whether all that it does is to free room or to let go of items. A commit that is refused is
    /// tried in parts, so each such command gets one of these in the end.
    pub fn is_urgent(&self) -> bool {
        use Command::{Continue, Delete, Expire, Recover, Release};
        let frees = |it: &Command| {
            matches!(it, Delete(_) | Continue(_) | Expire(..) | Recover(_) | Release(_))
        };
        self.wants.is_empty() && self.commands.iter().all(frees)
    }
}

impl Command {
    /// Commands that arrive together take effect in this order. Whatever takes a guard or room
    /// comes before whatever frees one, so the writes fit the unique indexes in any order. And a
    /// cancel beats a hand-over.
    pub fn phase(&self) -> u8 {
        match self {
            Self::Retry(..) | Self::Pause(..) | Self::Owner(..) | Self::HoldLimits(..) => 0,
            Self::Submit(_) | Self::Bulk(_) | Self::Schedule(..) => 1,
            Self::Cancel(_) | Self::Wake(_) | Self::Delete(_) | Self::Expire(..) => 2,
            Self::Signal(..) | Self::Continue(_) => 2,
            _ => 3,
        }
    }
}

/// It fails only if `source` does, or gives a card that is damaged.
pub async fn plan<'a>(
    batch: &'a Batch,
    mut loaded: Loaded,
    source: &mut impl Source,
) -> Result<Plan<'a>> {
    let controls = Controls::new(&loaded.jobs, loaded.pasts);
    let mut gate = Gate::new(loaded.rivals, loaded.unfinished_jobs, loaded.new_jobs);
    gate.busy_guards = std::mem::take(&mut loaded.busy.guards);
    (gate.inbox, gate.is_inbox_busy) = (loaded.inbox, loaded.busy.inbox);
    let mut ledger = Ledger::new((loaded.now, loaded.wall), loaded.jobs, batch);
    loaded.queue.into_iter().for_each(|row| ledger.admit(row));
    let board = &mut Board::default();
    for command in &batch.commands {
        owners::want_for(board, command);
        limits::want_for(board, &batch.rules, command);
        ticks::want_for(board, command);
        debounce::want_for(board, command);
    }
    board.fetch(source).await?;
    batch.commands.iter().for_each(|command| ticks::want_more_for(board, command));
    gate.busy_lines = debounce::load(&mut ledger, board, source, &batch.commands).await?;
    let answers =
        apply(batch, &mut ledger, (board, source), &loaded.busy, (gate, controls)).await?;
    shapes::follow(&mut ledger, board, source).await?;

    let ended = debounce::want_for_ended(&ledger, board);
    ticks::want_for_jobs(&ledger, board);
    stopping::follow(&mut ledger, board, source, &batch.commands, &answers).await?;
    debounce::close(board, ended);
    ticks::follow_jobs(&mut ledger, board);
    let mut scheduler = Scheduler::new(ledger, board, batch, loaded.windows)?;
    let tidied = scheduler.stages_to_tidy();
    order::follow(&mut scheduler.ledger, scheduler.board, source, &tidied).await?;
    shapes::linger::follow(&mut scheduler.ledger, scheduler.board, source, &batch.wants).await?;
    let Schedule { mut picks, outlooks, mut news } =
        scheduler.run(source, &loaded.paused, &tidied, loaded.may_claim).await?;
    news.extend(scheduler.ledger.events.ticks_changed.then(|| TICKS_CHANGED.into()));

    let surplus = shapes::bulk::surplus(source, &mut picks).await?;
    let mut changes = scheduler.ledger.close();
    (changes.cards, changes.dropped_cards) = board.close();
    let outcome = Outcome { now: loaded.now, answers, claims: Vec::new(), surplus, outlooks, news };
    Ok(Plan { changes, picks, outcome })
}

async fn apply<'a>(
    batch: &'a Batch,
    ledger: &mut Ledger<'a>,
    (board, source): (&mut Board, &mut impl Source),
    busy: &Busy,
    (mut gate, mut controls): (Gate, Controls),
) -> Result<Vec<Answer>> {
    let signals = shapes::load(ledger, source, &batch.commands).await?;
    let mut answers = vec![Answer::Later; batch.commands.len()];
    let mut commands = Vec::from_iter(batch.commands.iter().zip(&mut answers));
    commands.sort_by_key(|(command, _)| command.phase());
    let now = ledger.now;
    for (command, answer) in commands {
        *answer = match command {
            Command::Submit(job) => gate.submit(ledger, board, job, None),
            Command::Bulk(jobs) => bulk::submit(ledger, board, &mut gate, jobs),
            Command::Schedule(name, change) => ticks::apply(ledger, board, &mut gate, name, change),
            Command::Pause(stage, paused) => {
                ledger.changes.pauses.insert(stage, *paused);
                Answer::Done(true)
            }
            Command::Owner(name, change) => owners::change(board, name, *change, now),
            Command::HoldLimits(key, length) => limits::hold(board, batch, key, now, *length),
            Command::Pace(request) => Answer::Paced(limits::pace(board, batch, request, now)),
            Command::Recover(recovery) => results::recover(ledger, busy, recovery),
            _ => match (command.whole_job(), command.ticket()) {
                (Some(job), _) => {
                    controls.apply(ledger, source, &mut gate, busy, (job, command)).await?
                }
                (_, Some(ticket)) => results::apply(ledger, (busy, &signals), ticket, command),
                _ => Answer::Done(false),
            },
        };
    }
    Ok(answers)
}

impl Plan<'_> {
    /// The claimed items whose payloads the store must read, after it has written the changes.
    pub fn payloads_needed(&self) -> Vec<i64> {
        self.picks.iter().filter_map(Pick::stored_key).collect()
    }

    pub fn finish(self, mut payloads: BTreeMap<i64, Payload>) -> Outcome {
        let (mut claims, mut leader) =
            (Vec::<Claim>::with_capacity(self.picks.len()), None::<usize>);
        for pick in self.picks {
            leader = leader.filter(|_| pick.claim.purpose == Purpose::Along);
            let mut claim = pick.into_claim(&mut payloads);
            match (&claim.purpose, leader) {
                (Purpose::Along, Some(place)) => {
                    claims[place].along.push(claim);
                    continue;
                }
                // The first of its batch has turned out to be unfit to run.
                (Purpose::Along, None) | (Purpose::Run, _) => {
                    (claim.purpose, leader) = (Purpose::Run, Some(claims.len()));
                }
                _ => {}
            }
            claims.push(claim);
        }
        Outcome { claims, ..self.outcome }
    }
}
