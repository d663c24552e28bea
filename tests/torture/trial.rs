//! What the runs on one host and on three have in common: the dice, the load and the verdict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::audit::{Audit, Totals};
use super::load::{Clients, Load};
use super::receiver::Receiver;
use super::seat::Seat;
use super::shaped::{self, Shaped};
use super::timed::{self, Timed};
use super::ways::{self, Ways};
use super::{plan, setting, witness};
use crate::support::broker::Broker;
use crate::support::*;

/// The longest wait for a moment to aim at. None may come, as while a suspect runs alone.
const AIM_FOR: Duration = Duration::from_millis(300);
/// About the time from such a moment to the end of the commit that follows it.
const AIM_WITHIN_MICROS: u64 = 10_000;

pub struct Trial {
    pub rng: Rng,
    seed: u64,
    receiver: Arc<Receiver>,
    load: Option<Load>,
    timed: Option<Timed>,
    shaped: Option<Shaped>,
    ways: Option<Ways>,
    broker: Arc<Broker>,
    witness: JoinSet<()>,
    /// None on SQLite.
    database: Option<String>,
    began: Instant,
    strikes: u64,
    /// Where the run is, for the message of a failure.
    stage: String,
}

impl Trial {
    pub async fn new(database: Option<String>) -> Self {
        let seed = setting("TORTURE_SEED", 1);
        let (rng, receiver) = (Rng::with_seed(seed), Receiver::start().await);
        let broker = Arc::new(Broker::start().await);
        broker.make_consumer(Default::default()).await;
        Self {
            rng,
            seed,
            receiver,
            load: None,
            timed: None,
            shaped: None,
            ways: None,
            broker,
            witness: JoinSet::new(),
            database,
            began: Instant::now(),
            strikes: 0,
            stage: "the start".into(),
        }
    }

    /// The bound on unfinished jobs keeps a slow machine from piling up work without end.
    pub fn config(&self) -> String {
        let (main, shaped) = (plan::config(&self.receiver.url), shaped::config(&self.receiver.url));
        format!(
            "max_unfinished_jobs = 40\n{main}{}{shaped}{}",
            timed::CONFIG,
            ways::config(&self.broker)
        )
    }

    pub fn start_load(&mut self, seats: &[Seat]) {
        let (hosts, receiver) = (seats.iter().map(Seat::url).collect(), self.receiver.url.clone());
        self.witness.spawn(witness::watch(self.receiver.clone(), Vec::clone(&hosts)));
        self.timed = Some(Timed::start(self.seed, Vec::clone(&hosts)));
        self.shaped = Some(Shaped::start(self.seed, Vec::clone(&hosts), receiver.clone()));
        self.ways = Some(Ways::start(
            self.seed,
            Vec::clone(&hosts),
            self.broker.clone(),
            self.database.clone(),
        ));
        self.load = Some(Load::start(Clients {
            seed: self.seed,
            hosts,
            receiver,
            remote_store: self.database.is_some(),
        }));
    }

    /// Deals from shuffled decks, so that a short run leaves no kind out.
    pub fn deal<T: Copy>(&mut self, deck: &[T], count: u64) -> Vec<T> {
        let shuffled = std::iter::repeat_with(|| {
            let mut deck = deck.to_vec();
            self.rng.shuffle(&mut deck);
            deck
        });
        shuffled.flatten().take(count as usize).collect()
    }

    /// Lets the hosts work, and returns when it is time to strike. Commits are too brief to be
    /// hit often by chance, so most strikes are aimed at one.
    pub async fn wait_to_strike(&mut self, what: String) {
        self.stage = what;
        self.strikes += 1;
        sleep(Duration::from_millis(self.rng.u64(20..240))).await;
        match self.rng.u8(..5) {
            0 => {}
            1 => self.load.as_ref().unwrap().post_now(),
            2 => _ = timeout(AIM_FOR, self.receiver.before_checkpoint.notified()).await,
            _ => _ = timeout(AIM_FOR, self.receiver.before_hand_over.notified()).await,
        }
    }

    pub fn hesitate(&mut self) {
        // Tokio's timers are too coarse for this.
        std::thread::sleep(Duration::from_micros(self.rng.u64(..AIM_WITHIN_MICROS)));
    }

    /// Ends the load, lets the work finish, and fails the test unless every job is right.
    pub async fn audit(&mut self, seats: &[Seat]) -> Totals {
        self.stage = "the audit".into();
        println!(
            "seed {}: {} disruptions in {:.0?}",
            self.seed,
            self.strikes,
            self.began.elapsed()
        );
        let ledger = self.load.take().unwrap().finish().await;
        let hosts: Vec<_> = seats.iter().map(Seat::host).collect();
        for host in &hosts {
            until("every host to be ready", async || host.get("/readyz").await.status == 200).await;
        }
        let posted = self.timed.take().unwrap().finish(hosts[0]).await;
        let shaped = self.shaped.take().unwrap().finish().await;
        let sent = self.ways.take().unwrap().finish(hosts[0]).await;
        let_jobs_end(hosts[0]).await;
        let jobs_by_other_ways = sent.audit(hosts[0]).await;
        let timed_jobs = posted.audit(hosts[0]).await;
        let (shaped_jobs, artifact_bytes) = shaped.audit(hosts[0]).await;
        let besides = Totals {
            timed_jobs,
            shaped_jobs,
            jobs_by_other_ways,
            artifact_bytes,
            ..Totals::default()
        };

        let calls = std::mem::take(&mut *self.receiver.calls.lock());
        let totals = Audit::new(self.seed, &hosts, self.database.is_some(), besides)
            .run(&ledger, calls)
            .await;
        if let Some(ended) = self.witness.try_join_next() {
            ended.expect("a hand-over was not one transaction");
        }
        let slowest_exit = seats.iter().map(|seat| seat.slowest_exit).max().unwrap();
        println!("no faults; the slowest exit took {slowest_exit:.2?}; {totals:#?}");
        assert!(totals.crashes > 0, "the run was too short for a kill to hit a running item");
        assert!(totals.waited_in_line > 0, "the run was too short for a job to wait for another");
        self.stage = "the search for stray files".into();
        totals
    }
}

/// Waits for as long as jobs keep ending. If some never do, the audit names them.
async fn let_jobs_end(host: &Host) {
    let (mut left, mut since) = (u64::MAX, Instant::now());
    while left > 0 && since.elapsed() < PATIENCE {
        sleep(Duration::from_millis(100)).await;
        let jobs = &host.stats().await["jobs"];
        let now = jobs["queued"].as_u64().unwrap() + jobs["running"].as_u64().unwrap();
        if now < left {
            (left, since) = (now, Instant::now());
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- TORTURE_SEED={} failed at {}", self.seed, self.stage);
        }
    }
}
