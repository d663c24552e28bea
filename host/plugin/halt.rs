//! The trap with which the host ends a call, so that the guest cannot catch it.

use std::fmt;

use super::GuestExit;

#[derive(Debug)]
pub struct Halt(pub GuestExit);

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl std::error::Error for Halt {}
