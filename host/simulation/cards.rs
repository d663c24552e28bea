//! The store in memory, as the rules see it once they are under way.

use anyhow::Result;

use super::memory::{Lock, Memory};
use crate::engine::*;

pub struct Reader<'a> {
    pub memory: &'a Memory,
    pub now: i64,
    /// The job whose queue rows are locked.
    pub locked: Option<i64>,
    /// The job whose own row is.
    locked_job: Option<i64>,
}

impl<'a> Reader<'a> {
    pub fn new(memory: &'a Memory, now: i64, lock: Option<Lock>) -> Self {
        let locked_job = lock.and_then(|lock| memory.find(lock.job)).map(|(row, _)| row.seq);
        Self {
            memory,
            now,
            locked: locked_job.filter(|_| lock.is_some_and(|it| it.items)),
            locked_job,
        }
    }

    pub fn is_locked(&self, row: &QueueRow) -> bool {
        self.locked == Some(job_seq(row.key))
    }

    pub fn head(&self, lane: &Lane, most: u32) -> Head {
        let own = self.memory.queue.values().filter(|row| row.lane().as_ref() == Some(lane));
        let mut rows = Vec::from_iter(own.cloned());
        rows.sort_by_key(|row| (row.due_at, row.key));
        let (mut rows, mut others): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.due_at <= self.now && !self.is_locked(row));
        rows.truncate(most as usize);
        others.retain(|row| !lane.is_plain() || row.due_at > self.now);
        Head { rows, next_due: others.first().map(|row| row.due_at) }
    }
}

impl Source for Reader<'_> {
    async fn read(&mut self, query: Query) -> Result<Found> {
        let Memory { cards, queue, .. } = self.memory;
        let mut found = Found { now: self.now, wall: self.memory.wall, ..Found::default() };
        found.cards.extend(query.cards.iter().filter_map(|id| cards.get(id)).cloned());
        for IdRange { first, last, most } in query.ranges {
            let all = cards.range(first..=last).map(|(_, card)| card);
            found.cards.extend(all.take(most as usize).cloned());
        }
        for (pile, most) in &query.piles {
            let is_in = |card: &&CardRow| card.place.as_ref().is_some_and(|(it, _)| it == pile);
            let mut all = Vec::from_iter(cards.values().filter(is_in).cloned());
            all.sort_by(|a, b| a.place.cmp(&b.place));
            all.truncate(*most as usize);
            found.piles.push(all);
        }
        found.heads = query.heads.iter().map(|(lane, most)| self.head(lane, *most)).collect();
        let held =
            queue.values().filter(|row| row.hold.is_some() && query.held_in.contains(&row.stage));
        found.held = held.map(HeldItem::from).collect();
        let rows = |seq: &i64| {
            (self.locked != Some(*seq)).then(|| self.memory.queue_of(*seq).cloned().collect())
        };
        found.jobs = query.jobs.iter().map(rows).collect();
        let first = |seq: &i64| match queue.get(&item_key(*seq, 0)).filter(|row| row.run == 0) {
            None => First::Gone,
            Some(_) if self.locked_job == Some(*seq) => First::Locked,
            Some(row) => First::Found((self.memory.jobs[seq].0.clone(), row.clone()).into()),
        };
        found.firsts = query.firsts.iter().map(first).collect();
        Ok(found)
    }
}
