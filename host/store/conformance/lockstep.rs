//! Gives both databases the same seeded run of operations, and expects the same answers. In one
//! of the runs the deployment moves from SQLite to PostgreSQL on the way.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::rig::*;
use crate::engine::*;
use crate::store::*;

const STEPS: usize = 250;
const STAGES: [&str; 3] = ["a", "b", "c"];
const STATES: [State; 5] =
    [State::Queued, State::Running, State::Succeeded, State::Failed, State::Cancelled];

#[tokio::test]
async fn both_databases_answer_alike_even_across_a_move() {
    let _server = crate::servers::Postgres::shared();
    for seed in 0..4 {
        let run = |rig| Run { rig, random: Rng::with_seed(seed), jobs: vec![], held: vec![] };
        let mut runs =
            [run(Rig::sqlite().await), run(Rig::postgres().await), run(Rig::sqlite().await)];
        for step in 0..STEPS {
            if step == STEPS / 2 {
                let [first, second, third] = runs;
                runs = [first.restart().await, second.restart().await, third.moved().await];
            }
            let expected = runs[0].step().await;
            assert_eq!(runs[1].step().await, expected, "PostgreSQL, seed {seed}, step {step}");
            assert_eq!(runs[2].step().await, expected, "the move, seed {seed}, step {step}");
        }
    }
}

struct Run {
    rig: Rig,
    random: Rng,
    jobs: Vec<JobId>,
    /// Some are stale.
    held: Vec<Claim>,
}

impl Run {
    async fn restart(self) -> Self {
        self.rig.close(None).await.unwrap();
        Self { rig: self.rig.reopen().await, ..self }
    }

    async fn moved(self) -> Self {
        let new = Rig::postgres().await;
        self.rig.close(None).await.unwrap();
        new.close(None).await.unwrap();
        let source = transfer::open_source(&self.rig.config).await.unwrap();
        let mut target = transfer::Target::open(&new.config, source.identity()).await.unwrap();
        let (sender, mut rows) = mpsc::channel(1);
        let fill = async {
            while let Some(row) = rows.recv().await {
                target.add(row).await.unwrap();
            }
        };
        tokio::join!(source.export(sender), fill).0.unwrap();
        target.finish().await.unwrap();
        Self { rig: new.reopen().await, ..self }
    }

    /// What was seen, less the ids and times that must differ.
    async fn step(&mut self) -> String {
        let seen = [self.act().await, self.observe().await].join("\n");
        self.jobs
            .iter()
            .enumerate()
            .fold(seen, |seen, (n, id)| seen.replace(&id.to_string(), &format!("job{n}")))
    }

    fn maybe(&mut self, choices: &[&str]) -> Option<String> {
        self.random.bool().then(|| choices[self.random.usize(..choices.len())].to_owned())
    }

    fn recent_job(&mut self) -> JobId {
        self.random.choice(self.jobs.iter().rev().take(12).copied()).unwrap_or_default()
    }

    async fn act(&mut self) -> String {
        let (stage, id) = (STAGES[self.random.usize(..3)], self.recent_job());
        match self.random.u8(..32) {
            0..6 => self.submit().await,
            6..13 => {
                let mut claims = self.rig.take_all(stage).await;
                claims.sort_by_key(|claim| {
                    self.jobs.iter().position(|id| *id == claim.ticket.item.job)
                });
                let show = |Claim { ticket, input, request, history, checkpoint, .. }: &Claim| {
                    format!(
                        "{} {} {input} {request} {history:?} {checkpoint:?}\n",
                        ticket.item, ticket.run
                    )
                };
                let shown = claims.iter().map(show).collect();
                self.held.extend(claims);
                shown
            }
            13..27 if !self.held.is_empty() => self.use_claim(stage).await,
            27 => format!("{:?}", self.rig.cancel(id).await.unwrap()),
            28 => format!("{:?}", self.rig.delete(id).await.unwrap()),
            29 => format!(
                "{:?}",
                self.rig.set_paused(stage.into(), self.random.u8(..4) == 0).await.unwrap()
            ),
            _ => format!("{:?}", self.rig.retry(id).await.unwrap()),
        }
    }

    async fn submit(&mut self) -> String {
        let job = NewJob {
            pipeline: self.maybe(&["q"]).unwrap_or("p".into()),
            owner: self.maybe(&["ann", "bob"]),
            idempotency_key: self.maybe(&["1", "2", "3", "4", "5"]),
            unique_value: self.maybe(&["x", "y"]),
            order_value: self.maybe(&["o"]).filter(|_| self.random.bool()),
            priority: Priority::from_number(self.random.u8(1..4)),
            limit_key: self.maybe(&["k"]).unwrap_or_default().into(),
            max_per_owner: Some(3),
            max_unfinished: 15,
            ..job(if self.random.bool() { "{}" } else { r#"{"a":"\u0000"}"# })
        };
        let answer = self.rig.submit(job).await.unwrap();
        if let Submitted::Accepted(id) = answer {
            self.jobs.push(id);
        }
        format!("{answer:?}")
    }

    async fn use_claim(&mut self, next: &str) -> String {
        let mut claim = self.held.swap_remove(self.random.usize(..self.held.len()));
        claim.history.failures += 1;
        if self.random.bool() {
            let saved = checkpoint(&[0, self.random.u8(..)], 0, &["\"\\\\\"", "null"]);
            self.rig.checkpoint(claim.ticket, saved).await.unwrap();
        }
        let step = match self.random.u8(..12) {
            0..3 => succeed(&[], &[next]),
            3 if self.random.bool() => succeed(&["1", &"2".repeat(3000)], &[next]),
            3 => succeed(&["1", "[2]"], &[next]),
            4 => publish("file", HOUR, &[next]),
            5 => publish("file", HOUR, &[]),
            6 => fail(Some(next)),
            7 | 8 => fail(None),
            9 => requeue(HOUR, true),
            _ => requeue(Duration::ZERO, self.random.u8(..4) > 0),
        };
        let inherited = Vec::from_iter(
            self.rig.inherited(claim.ticket.item).await.unwrap().iter().map(|file| file.id),
        );
        let settled = self.rig.end(&claim, step).await;
        format!(
            "{settled:?} {inherited:?} {:?}",
            self.rig.parts_in_use(claim.ticket.item).await.unwrap()
        )
    }

    async fn observe(&mut self) -> String {
        let id = self.recent_job();
        let mut job = self.rig.job(id, Span::Whole, usize::MAX).await.unwrap();
        if let Some(job) = &mut job {
            let artifact_times = job.artifacts.iter_mut().flat_map(|file| &mut file.expires_at);
            let times = artifact_times.chain([&mut job.created_at]).chain(&mut job.finished_at);
            times.for_each(|time| *time = Timestamp::UNIX_EPOCH);
            job.items.iter_mut().flat_map(|item| &mut item.due_in).for_each(|wait| *wait = HOUR);
        }
        let mut stats = self.rig.stats().await.unwrap();
        stats.stages.iter_mut().flat_map(|stage| &mut stage.oldest).for_each(|age| *age = HOUR);
        let filter = Filter {
            unfinished: self.random.bool(),
            state: self.random.bool().then(|| STATES[self.random.usize(..5)]),
            pipeline: self.maybe(&["p", "q"]),
            stage: self.maybe(&STAGES),
            owner: self.maybe(&["ann", "bob"]),
            since: self.random.bool().then_some(Timestamp::UNIX_EPOCH),
        };
        let (page, next) = self.rig.listed(filter.clone(), None, 3).await;
        let (rest, _) = self.rig.listed(filter.clone(), next, 100).await;
        format!("{job:?}\n{stats:?}\n{filter:?} {page:?} {rest:?}")
    }
}
