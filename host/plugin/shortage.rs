//! What the host itself can run short of while it runs calls. None of that is an item's fault, so
//! the item waits, and spends no attempt.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytesize::ByteSize;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::sync::watch;
use wasmtime::PoolConcurrencyLimitError;

use super::{GuestExit, Live};
use crate::budget::{Budget, Loan};

/// Address space that guests leave to the host, which cannot survive a failed allocation.
const HEADROOM: u64 = 256 << 20;

pub fn short_of(what: impl std::fmt::Display) -> GuestExit {
    GuestExit::Unavailable(format!("the host is short of {what}"))
}

/// The shortage behind an error of Wasmtime's, if there is one.
pub fn behind(error: &wasmtime::Error) -> Option<GuestExit> {
    if error.is::<PoolConcurrencyLimitError>() {
        return Some(GuestExit::Unavailable(
            "every plugin instance is in use; a restart sizes the pool to the config".into(),
        ));
    }
    let errno = error.chain().find_map(|cause| {
        cause
            .downcast_ref::<Errno>()
            .copied()
            .or_else(|| Errno::from_io_error(cause.downcast_ref()?))
    });
    match errno {
        Some(Errno::MFILE | Errno::NFILE) => {
            Some(short_of(format_args!("file descriptors: {error:#}")))
        }
        _ if errno == Some(Errno::NOMEM) || error.is::<wasmtime::OutOfMemory>() => {
            Some(short_of(format_args!("memory: {error:#}")))
        }
        _ => None,
    }
}

/// Under `ulimit -v`, whether a guest may map this much more.
pub fn check_address_space(bytes: u64) -> Result<(), GuestExit> {
    static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| getrlimit(Resource::As).current);
    let mapped = || {
        let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
        Some(sizes.split(' ').next()?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
    };
    match *LIMIT {
        Some(limit) if mapped().is_some_and(|mapped| mapped + bytes + HEADROOM > limit) => Err(
            short_of(format_args!("memory: its address space is limited to {}", ByteSize(limit))),
        ),
        _ => Ok(()),
    }
}

/// Tells idle instances that a call needs what they hold. It counts the calls that wait for it.
#[derive(Default)]
pub struct Pressure(watch::Sender<usize>);

/// Changes whenever a call goes short.
pub type Pressed = watch::Receiver<usize>;

struct Waiting<'a>(&'a Pressure);

impl Pressure {
    pub fn listen(&self) -> Pressed {
        self.0.subscribe()
    }

    pub fn announce(&self) {
        self.0.send_modify(|_| ());
    }

    pub fn lasts(&self) -> bool {
        *self.0.borrow() > 0
    }

    fn wait(&self) -> Waiting<'_> {
        self.0.send_modify(|waiting| *waiting += 1);
        Waiting(self)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|waiting| *waiting -= 1);
    }
}

/// The file descriptors that all calls share.
pub struct Descriptors {
    /// A call waits for its usual few before it starts, and asks for further ones as it goes.
    usual: Budget,
    further: Budget,
    has_warned: AtomicBool,
    pub pressure: Pressure,
}

/// Those that one call may use for one purpose.
pub struct Allowance {
    count: usize,
    /// What it could have if no other call ran.
    most: usize,
    budgets: [Budget; 2],
    loans: Vec<Loan>,
}

impl Descriptors {
    pub fn new(count: usize) -> Self {
        let (usual, further) = (Budget::new(count - count / 4), Budget::new(count / 4));
        Self { usual, further, has_warned: AtomicBool::new(false), pressure: Pressure::default() }
    }

    /// The wait is not on the call's clock.
    pub async fn admit(&self, count: usize, live: &Live) -> Loan {
        if count == 0 {
            return Loan::default();
        } else if let Some(loan) = self.usual.try_borrow(count) {
            return loan;
        } else if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "the host is short of file descriptors for its stages' concurrency, so calls take \
                 turns: raise the limit on open files"
            );
        }
        let _waiting = self.pressure.wait();
        live.storage_wait.wait(self.usual.borrow(count)).await
    }

    /// `count` is among the `admitted` that the call began with.
    pub fn allowance(&self, count: usize, admitted: usize) -> Allowance {
        let most = count + self.usual.size().saturating_sub(admitted) + self.further.size();
        Allowance {
            count,
            most,
            budgets: [self.further.clone(), self.usual.clone()],
            loans: Vec::new(),
        }
    }
}

impl Allowance {
    pub fn has_loans(&self) -> bool {
        !self.loans.is_empty()
    }

    /// Gives back what it has borrowed beyond `count`.
    pub fn shrink_to(&mut self, count: usize) {
        while self.count > count && self.loans.pop().is_some() {
            self.count -= 1;
        }
    }

    pub fn cover(&mut self, count: usize) -> Result<(), GuestExit> {
        if count > self.most {
            return Err(GuestExit::Limit(format!(
                "descriptor limit: the host's limit on open files leaves a call {} of them",
                self.most
            )));
        }
        while self.count < count {
            let loan = self.budgets.iter().find_map(|budget| budget.try_borrow(1));
            self.loans.push(
                loan.ok_or_else(|| short_of("file descriptors: raise the limit on open files"))?,
            );
            self.count += 1;
        }
        Ok(())
    }
}
