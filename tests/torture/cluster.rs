//! Three hosts on PostgreSQL and S3.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::sleep;

use super::seat::{Seat, Stop};
use super::trial::Trial;
use super::{setting, swept};
use crate::support::servers::{Postgres, S3};
use crate::support::*;

const LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
enum Disruption {
    RollingRestart,
    StopOne(Stop),
    /// SIGSTOP for longer than the lease, then SIGCONT.
    FreezeOne,
    RestartDatabase,
    CrashDatabase,
    CrashS3,
}

const DECK: [Disruption; 10] = [
    Disruption::RollingRestart,
    Disruption::StopOne(Stop::TwoSignals),
    Disruption::StopOne(Stop::SignalThenKill),
    Disruption::StopOne(Stop::Kill),
    Disruption::StopOne(Stop::KillTwice),
    Disruption::FreezeOne,
    Disruption::FreezeOne,
    Disruption::RestartDatabase,
    Disruption::CrashDatabase,
    Disruption::CrashS3,
];

/// Servers of its own, since they get stopped.
pub struct Backing {
    pub postgres: Postgres,
    database: String,
    s3: S3,
}

impl Backing {
    pub fn start() -> Self {
        let postgres = Postgres::start();
        Self { database: postgres.database(), postgres, s3: S3::start() }
    }

    pub fn seat(&self, config: &str) -> Seat {
        let (database, artifacts) = (&self.database, self.s3.url());
        let shared =
            format!("database = {database:?}\nartifacts = {artifacts:?}\nlease = \"{LEASE:?}\"\n");
        Seat::new(shared + config, self.s3.env())
    }

    /// Waits until the bucket holds the artifacts' parts and nothing else.
    pub async fn assert_no_stray_objects(&self, jobs: u64) {
        let sql = "SELECT sum(json_array_length(output::json -> 'parts')) FROM artifacts";
        let due: usize = self.postgres.sql(&self.database, sql).parse().unwrap();
        swept(jobs, || {
            let stored = self.s3.objects();
            ensure!(stored == due, "{stored} objects are stored for {due} parts");
            Ok(())
        })
        .await;
    }
}

// The servers' methods block this thread, so the clients and the receiver need another.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn three_hosts_lose_nothing_whatever_goes_down() {
    let backing = Backing::start();
    let mut trial = Trial::new(Some(backing.database.clone())).await;
    let mut seats = [(); 3].map(|()| backing.seat(&trial.config()));
    futures_util::future::join_all(seats.iter_mut().map(|seat| seat.start("drain"))).await;
    trial.start_load(&seats);

    for (number, disruption) in
        trial.deal(&DECK, setting("TORTURE_DISRUPTIONS", 10)).into_iter().enumerate()
    {
        trial.wait_to_strike(format!("disruption {number} ({disruption:?})")).await;
        trial.hesitate();
        strike(disruption, &backing, &mut seats, &mut trial.rng).await;
    }

    let totals = trial.audit(&seats).await;
    // What an outage kept a host from tidying waits for a sweep, and a start begins one.
    restart(&mut seats[0], Stop::Signal, &mut trial.rng).await;
    backing.assert_no_stray_objects(totals.jobs).await;
    for seat in &mut seats {
        seat.stop(Stop::Signal, &mut trial.rng).await;
    }
}

async fn strike(
    disruption: Disruption,
    backing: &Backing,
    seats: &mut [Seat],
    rng: &mut fastrand::Rng,
) {
    let victim = rng.usize(..seats.len());
    // Some outages are shorter than the lease and some longer.
    let outage = LEASE.mul_f64(rng.f64() * 1.5);
    match disruption {
        Disruption::RollingRestart => {
            for seat in seats {
                restart(seat, Stop::Signal, rng).await;
            }
        }
        Disruption::StopOne(how) => restart(&mut seats[victim], how, rng).await,
        Disruption::FreezeOne => {
            seats[victim].host().signal(Signal::STOP);
            // It wakes before, while or after the others redo its items.
            sleep(LEASE + outage / 3).await;
            seats[victim].host().signal(Signal::CONT);
        }
        Disruption::RestartDatabase | Disruption::CrashDatabase => {
            match disruption {
                Disruption::CrashDatabase => backing.postgres.crash(),
                _ => backing.postgres.stop(),
            }
            sleep(outage).await;
            backing.postgres.start_again();
        }
        Disruption::CrashS3 => {
            backing.s3.stop();
            sleep(outage).await;
            backing.s3.start_again();
        }
    }
}

async fn restart(seat: &mut Seat, how: Stop, rng: &mut fastrand::Rng) {
    seat.stop(how, rng).await;
    seat.start_in_any_mode(rng).await;
}
