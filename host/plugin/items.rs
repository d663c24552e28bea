//! The items of the call in progress, and which of them a guest's handle belongs to.

use std::time::Duration;

use crate::archive::Writer;
use crate::artifacts::FileError;
use crate::plugin::{Call, GuestExit};

/// What the files of a batch may keep in memory, beside those of the item that is writing.
const BATCH_BUFFER: usize = 32 << 20;

pub const EARLIER: &str = "the handle was kept from an earlier call, and its item has ended";

/// An item's number among all that its instance has served, so a kept handle fits no later item.
pub type Serial = u32;

/// What a handle stands for, and whose it is.
#[derive(Clone, Copy)]
pub struct Held<T>(pub Serial, pub T);

pub struct Item {
    pub call: Call,
    pub emitted_bytes: usize,
    /// What a `suspended` return would mean.
    pub suspension: GuestExit,
    pub zips: Vec<Writer>,
    /// Its share of `Items::buffered`.
    buffered: usize,
}

#[derive(Default)]
pub struct Items {
    /// Empty between calls.
    list: Vec<Item>,
    first: Serial,
    /// The item whose method was last called.
    pub last_used: Serial,
    /// The bytes of values and checkpoints that they hold together.
    pub kept_bytes: usize,
    last_with_files: Serial,
    buffered: usize,
}

impl Items {
    /// How many items the instance has had before this call.
    pub fn served(&self) -> u32 {
        self.first
    }

    pub fn begin(&mut self, calls: Vec<Call>) {
        let item = |call: Call| Item {
            emitted_bytes: call.emitted.iter().map(String::len).sum(),
            suspension: GuestExit::Suspended { resume_after: Duration::ZERO },
            zips: Vec::new(),
            buffered: 0,
            call,
        };
        let (list, first) = (calls.into_iter().map(item).collect(), self.first);
        *self = Self { list, first, last_used: first, last_with_files: first, ..Self::default() };
    }

    pub fn end(&mut self) -> Vec<Item> {
        self.first = self.serials().end;
        std::mem::take(&mut self.list)
    }

    pub fn serials(&self) -> std::ops::Range<Serial> {
        self.first..self.first + self.list.len() as u32
    }

    pub fn all(&mut self) -> &mut [Item] {
        &mut self.list
    }

    pub fn get(&mut self, serial: Serial) -> Result<&mut Item, FileError> {
        let index = serial.checked_sub(self.first);
        let item = index.and_then(|index| self.list.get_mut(index as usize));
        item.ok_or_else(|| FileError::Misuse(EARLIER.into()))
    }

    /// For a method that can give no error, and so traps.
    pub fn require(&mut self, serial: Serial) -> wasmtime::Result<&mut Item> {
        self.get(serial).map_err(|_| wasmtime::format_err!(EARLIER))
    }

    /// The item whose orders and limiter stand for the whole call.
    pub fn leader(&mut self) -> wasmtime::Result<&Call> {
        Ok(&self.require(self.first)?.call)
    }

    /// For reading or writing its files. Each item buffers megabytes, so the others' may be stored first.
    pub async fn for_files(&mut self, serial: Serial) -> Result<&mut Item, FileError> {
        self.get(serial)?;
        let previous = std::mem::replace(&mut self.last_with_files, serial);
        if previous != serial {
            let item = self.get(previous)?;
            let now = item.call.files.in_memory();
            let before = std::mem::replace(&mut item.buffered, now);
            self.buffered = self.buffered - before + now;
        }
        if self.buffered > BATCH_BUFFER {
            for item in self.list.iter_mut().filter(|item| item.buffered > 0) {
                item.call.files.rest().await?;
                item.buffered = 0;
            }
            self.buffered = 0;
        }
        self.get(serial)
    }
}
