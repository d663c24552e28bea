//! The commands that wait for a commit. Whatever queued up during one shares the next, so a lone
//! command waits for nothing and a crowd costs few commits.

use std::collections::VecDeque;
use std::time::Duration;

use crate::engine::{Answer, Command};

/// Each kind has a share of every commit, so neither submits nor accepted work can starve the other.
const MAX_SUBMITS: usize = 256;
/// So many are never spread over two commits.
const FEW_SUBMITS: usize = 16;
const MAX_OTHERS: usize = 1024;
const MAX_BYTES_EACH: usize = 4 << 20;
/// The pause before a locked row is tried again is a quarter of the wait so far, within these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A busy job's rows are seldom all free at once, so from then on its control waits for them.
const PATIENT_AFTER: Duration = Duration::from_millis(20);
const GIVE_UP_AFTER: Duration = Duration::from_secs(4);

pub(super) struct Letter<R> {
    pub command: Command,
    /// None for the host's own commands, which are repeated until they are answered.
    pub reply: Option<R>,
    /// When it first met a lock.
    busy_since: Option<Duration>,
}

pub(super) struct Bundle<R> {
    pub letters: Vec<Letter<R>>,
    pub patient: bool,
}

pub type Replies<R> = Vec<(R, Result<Answer, String>)>;

pub(super) struct Outbox<R> {
    submits: VecDeque<Letter<R>>,
    others: VecDeque<Letter<R>>,
    /// The parts of a refused commit, the next one last.
    parts: Vec<Vec<Letter<R>>>,
    /// Each with the time of its next try.
    parked: Vec<(Duration, Letter<R>)>,
    /// A patient commit holds up the rest, so the next one must wait its turn.
    patient_from: Duration,
    /// How many submits the last commit had.
    last_submits: usize,
}

impl<R> Outbox<R> {
    pub fn new() -> Self {
        let (submits, others, parts, parked, patient_from) = Default::default();
        Self { submits, others, parts, parked, patient_from, last_submits: 0 }
    }

    pub fn push(&mut self, command: Command, reply: Option<R>) {
        self.line(&command).push_back(Letter { command, reply, busy_since: None });
    }

    fn line(&mut self, command: &Command) -> &mut VecDeque<Letter<R>> {
        if matches!(command, Command::Submit(_)) { &mut self.submits } else { &mut self.others }
    }

    pub fn is_empty(&self) -> bool {
        self.next_try().is_none()
    }

    pub fn next_try(&self) -> Option<Duration> {
        if self.submits.is_empty() && self.others.is_empty() && self.parts.is_empty() {
            return self.parked.iter().map(|(at, _)| *at).min();
        }
        Some(Duration::ZERO)
    }

    /// Commands that must have a commit to themselves.
    pub fn take_apart(&mut self, now: Duration) -> Option<Bundle<R>> {
        if let Some(letters) = self.parts.pop() {
            return Some(Bundle { letters, patient: false });
        }
        let is_stubborn = |(at, letter): &(Duration, Letter<R>)| {
            let waited = letter.busy_since.is_some_and(|since| now >= since + PATIENT_AFTER);
            now >= self.patient_from.max(*at) && waited && letter.command.whole_job().is_some()
        };
        let (_, letter) = self.parked.remove(self.parked.iter().position(is_stubborn)?);
        Some(Bundle { letters: vec![letter], patient: true })
    }

    pub fn take(&mut self, now: Duration) -> Vec<Letter<R>> {
        let due = Vec::from_iter(self.parked.extract_if(.., |(at, _)| *at <= now));
        for (_, letter) in due.into_iter().rev() {
            self.line(&letter.command).push_front(letter);
        }
        // Clients that wait for their answers fall into step, and then the API and the store
        // take turns to idle. Even shares keep one crowd with each.
        let even_share = (self.submits.len() + self.last_submits).div_ceil(2);
        let submits = self.submits.len().min(even_share.clamp(FEW_SUBMITS, MAX_SUBMITS));
        self.last_submits = submits;
        let mut letters = Vec::new();
        for (line, most) in [(&mut self.others, MAX_OTHERS), (&mut self.submits, submits)] {
            let mut bytes = 0;
            let fits = |letter: &&Letter<R>| {
                let before = bytes;
                bytes += letter.command.bytes();
                before < MAX_BYTES_EACH
            };
            let count = line.iter().take(most).take_while(fits).count();
            letters.extend(line.drain(..count));
        }
        letters
    }

    /// For a command that was answered with `Busy` or `Later`.
    pub fn again(&mut self, letter: Letter<R>, answer: Answer, now: Duration) -> Replies<R> {
        if answer == Answer::Later {
            self.parked.push((now, letter));
            return Vec::new();
        }
        let since = letter.busy_since.unwrap_or(now);
        let letter = Letter { busy_since: Some(since), ..letter };
        if now >= since + GIVE_UP_AFTER {
            return self.fail([letter], "another transaction holds a lock that this needs", now);
        }
        self.parked.push((now + ((now - since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE), letter));
        Vec::new()
    }

    pub fn rest_from_patience(&mut self, now: Duration) {
        self.patient_from = now + LONGEST_PAUSE;
    }

    /// One command that cannot be written must not fail the others, so they are tried in halves.
    /// `alone` says that nothing but these was in the commit.
    pub fn refused(
        &mut self,
        mut letters: Vec<Letter<R>>,
        alone: bool,
        cause: &str,
        now: Duration,
    ) -> Replies<R> {
        if alone && letters.len() == 1 {
            return self.fail(letters, cause, now);
        }
        let later = letters.split_off(if alone { letters.len() / 2 } else { 0 });
        self.parts.extend([later, letters].into_iter().filter(|part| !part.is_empty()));
        Vec::new()
    }

    /// Those behind fail too: taking turns to time out would keep the last for minutes.
    pub fn outage(
        &mut self,
        mut letters: Vec<Letter<R>>,
        cause: &str,
        now: Duration,
    ) -> Replies<R> {
        letters.extend(self.parts.drain(..).rev().flatten());
        letters.extend(self.others.drain(..).chain(self.submits.drain(..)));
        self.fail(letters, cause, now)
    }

    fn fail(
        &mut self,
        letters: impl IntoIterator<Item = Letter<R>>,
        cause: &str,
        now: Duration,
    ) -> Replies<R> {
        let mut replies = Vec::new();
        for letter in letters {
            match letter.reply {
                Some(reply) => replies.push((reply, Err(cause.to_owned()))),
                None => self.parked.push((now + LONGEST_PAUSE, letter)),
            }
        }
        replies
    }
}
