//! Adds jobs to a queue, singly or in bulk.

use crate::queue::{Job, Queue};
use apalis::prelude::{BoxDynError, TaskSink};
use tokio::sync::{mpsc, oneshot};

#[derive(Clone)]
pub enum Adder {
    Single(Box<Queue>),
    Bulk(mpsc::UnboundedSender<(Job, oneshot::Sender<()>)>),
}

impl Adder {
    pub fn single(queue: Queue) -> Self {
        Self::Single(Box::new(queue))
    }

    /// The jobs that arrive during one push go together in the next.
    pub fn bulk(mut queue: Queue) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let adder = Self::Bulk(sender);
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, usize::MAX).await > 0 {
                let (jobs, callers): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
                match queue.push_bulk(jobs).await {
                    Ok(()) => callers.into_iter().for_each(|caller| _ = caller.send(())),
                    Err(error) => eprintln!("a bulk push failed: {error}"),
                }
            }
        });
        adder
    }

    /// Returns once the job is stored.
    pub async fn add(self, job: Job) -> Result<(), BoxDynError> {
        match self {
            Self::Single(mut queue) => Ok(queue.push(job).await?),
            Self::Bulk(sender) => {
                let (caller, stored) = oneshot::channel();
                sender.send((job, caller))?;
                Ok(stored.await?)
            }
        }
    }
}
