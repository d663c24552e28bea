//! The engine's coordinator, behind a lock and with a clock, for all the host's tasks to share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::budget::Loan;
use crate::engine::{Answer, Claim, Command, Coordinator, HostId, RunPermit, Settlement, Ticket};

pub struct Reply {
    pub to: oneshot::Sender<Result<Answer, String>>,
    /// Held for as long as the command is, even if its sender has left.
    _loan: Loan,
}

fn reply(loan: Loan) -> (Reply, impl Future<Output = Result<Answer>>) {
    let (to, answer) = oneshot::channel::<Result<Answer, String>>();
    let hear =
        async { answer.await.context("the database is closed")?.map_err(|cause| anyhow!(cause)) };
    (Reply { to, _loan: loan }, hear)
}

pub struct Committer {
    coordinator: Mutex<Coordinator<Reply>>,
    began: Instant,
    /// Tells the task that commits that there may be something to do.
    nudge: Notify,
}

impl Committer {
    pub fn new(host: HostId) -> Self {
        let coordinator = Mutex::new(Coordinator::new(host));
        Self { coordinator, began: Instant::now(), nudge: Notify::new() }
    }

    /// `work` is also given the time.
    pub fn with<T>(&self, work: impl FnOnce(&mut Coordinator<Reply>, Duration) -> T) -> T {
        let mut coordinator = self.coordinator.lock();
        work(&mut coordinator, self.began.elapsed())
    }

    /// For work that may call for a commit.
    pub fn tell<T>(&self, work: impl FnOnce(&mut Coordinator<Reply>, Duration) -> T) -> T {
        let result = self.with(work);
        self.nudge.notify_one();
        result
    }

    /// The command goes ahead even if the future is dropped.
    pub fn send(&self, command: Command) -> impl Future<Output = Result<Answer>> + use<> {
        self.send_on_loan(command, Loan::default())
    }

    pub fn send_on_loan(
        &self,
        command: Command,
        loan: Loan,
    ) -> impl Future<Output = Result<Answer>> + use<> {
        let (reply, answer) = reply(loan);
        self.tell(|coordinator, _| coordinator.send(command, reply));
        answer
    }

    /// For a command on a whole job, which has this many items.
    pub fn control(
        &self,
        command: Command,
        items: u32,
    ) -> impl Future<Output = Result<Answer>> + use<> {
        let (reply, answer) = reply(Loan::default());
        self.tell(|coordinator, _| coordinator.send_for_items(command, items, reply));
        answer
    }

    /// For the commands whose answer is yes or no.
    pub async fn done(&self, command: Command) -> Result<bool> {
        Ok(self.send(command).await? == Answer::Done(true))
    }

    /// Sends the result, if there is one, and also gives the claims that can start in its place.
    pub fn end_call(
        &self,
        permit: RunPermit,
        result: Option<Arc<Settlement>>,
    ) -> (impl Future<Output = Result<Answer>> + use<>, Vec<(Claim, RunPermit)>) {
        let (reply, answer) = reply(Loan::default());
        let starts = self.tell(|coordinator, now| {
            coordinator.end_call(permit, result.map(|settlement| (settlement, reply)), now)
        });
        (answer, starts)
    }

    /// As `end_call`, for an item that has shared another's call. That one's end calls for the commit, so
    /// that their results share it.
    pub fn end_item(
        &self,
        stage: &Arc<str>,
        ticket: Ticket,
        result: Option<Arc<Settlement>>,
    ) -> impl Future<Output = Result<Answer>> + use<> {
        let (reply, answer) = reply(Loan::default());
        self.with(|coordinator, _| {
            coordinator.end_item(stage, ticket, result.map(|it| (it, reply)))
        });
        answer
    }

    pub fn problems(&self) -> BTreeMap<String, String> {
        let owned = |(stage, why): (&Arc<str>, &str)| (stage.to_string(), why.to_owned());
        self.with(|coordinator, _| coordinator.problems().map(owned).collect())
    }

    /// Returns when the coordinator may have a commit to make.
    pub async fn rest(&self) {
        let wake_at = self.with(|coordinator, _| coordinator.next_wake());
        tokio::select! {
            biased;
            () = self.nudge.notified() => {}
            () = sleep_until(self.began + wake_at.unwrap_or_default()), if wake_at.is_some() => {}
        }
    }
}
