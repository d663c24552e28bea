//! A fixed amount of something scarce, such as memory, lent out in the order of asking.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    size: usize,
}

/// Dropping it gives it back.
#[derive(Default)]
pub struct Loan(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn new(size: usize) -> Self {
        let size = size.min(u32::MAX as usize);
        Self { free: Arc::new(Semaphore::new(size)), size }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Whoever asks for more than there is gets all of it, and so goes alone.
    pub async fn borrow(&self, amount: usize) -> Loan {
        // It fails only once it is closed, which it never is.
        Loan(self.free.clone().acquire_many_owned(amount.min(self.size) as u32).await.ok())
    }

    pub async fn borrow_within(&self, amount: usize, patience: Duration) -> Option<Loan> {
        match self.try_borrow(amount.min(self.size)) {
            None if !patience.is_zero() => {
                tokio::time::timeout(patience, self.borrow(amount)).await.ok()
            }
            at_once => at_once,
        }
    }

    pub fn try_borrow(&self, amount: usize) -> Option<Loan> {
        let permit = self.free.clone().try_acquire_many_owned(amount.try_into().ok()?).ok()?;
        Some(Loan(Some(permit)))
    }
}

impl Loan {
    pub fn shrink_to(&mut self, amount: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(amount)));
        }
    }
}

/// Keeps `loan` until the last use of the bytes, which for an answer is when they have been sent.
pub fn on_loan(bytes: impl AsRef<[u8]> + Send + 'static, loan: impl Send + 'static) -> Bytes {
    struct Owner<B, L> {
        bytes: B,
        _loan: L,
    }
    impl<B: AsRef<[u8]>, L> AsRef<[u8]> for Owner<B, L> {
        fn as_ref(&self) -> &[u8] {
            self.bytes.as_ref()
        }
    }
    Bytes::from_owner(Owner { bytes, _loan: loan })
}
