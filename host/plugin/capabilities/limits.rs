//! The bounds on one call. `docs/sandbox.md` lists them for plugin authors.

use std::time::Duration;

use bytesize::ByteSize;
use wasmtime::component::ResourceTableError;
use wasmtime::{ResourceLimiter, Result, Trap};
use wasmtime_wasi_http::FieldMapError;

use crate::plugin::engine::ROOM_TO_GROW;
use crate::plugin::halt::Halt;
use crate::plugin::{GuestExit, shortage};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// One emitted value: as much as a request's body, since both become an item's input.
pub const VALUE: usize = MIB;
pub const VALUES: usize = 100_000;
pub const EMITTED: usize = 16 * MIB;
pub const CHECKPOINT: usize = MIB;
/// The values and checkpoints of all the items of a call. One item alone cannot reach it.
pub const BATCH: usize = 64 * MIB;
/// In one page.
pub const ARRIVALS: u32 = 1000;
/// What one call into the host may carry, either way.
pub const TRANSFER: usize = 16 * MIB;
/// For the arguments that travel beside the bytes.
pub const TRANSFER_SLACK: usize = 4 * KIB;
/// Room for a handle to each of an item's files, and as many again.
pub const HANDLES: usize = 2048;
/// Making random bytes cannot be interrupted.
pub const RANDOM: usize = MIB;
pub const REQUESTS: usize = 32;
/// One set of HTTP headers. A guest can hold `HANDLES` of them.
pub const HEADERS: usize = 32 * KIB;
/// The text of all the messages that a call holds at once.
pub const MAIL: usize = 8 * MIB;
pub const MAILS: usize = 1000;
pub const LOG_LINE: usize = 4 * KIB;
pub const LOG_LINES: usize = 1000;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

pub fn wait(ms: u64) -> Duration {
    Duration::from_millis(ms).min(LONGEST_WAIT)
}

pub fn size(bytes: usize) -> ByteSize {
    ByteSize(bytes as u64)
}

/// Ends the item with `limit` as its message, unless `within`.
pub fn enforce(within: bool, limit: impl FnOnce() -> String) -> Result<()> {
    if within { Ok(()) } else { Err(Halt(GuestExit::Limit(limit())).into()) }
}

/// The limit behind a trap that Wasmtime raised. For most it gives nothing but its wording.
pub fn broken_by(error: &wasmtime::Error) -> Option<String> {
    let text = format!("{error:#}");
    let table_full = matches!(error.downcast_ref(), Some(ResourceTableError::Full));
    Some(if table_full || text.contains("handle limit exceeded") {
        format!("handle limit: a call may hold {HANDLES} handles at once")
    } else if text.contains("fuel allocated for hostcalls") {
        format!("transfer limit: one call into the host may carry {}", size(TRANSFER))
    } else if text.contains("exceeds limit") && text.contains("requested len") {
        format!("random limit: one request may ask for {} of random bytes", size(RANDOM))
    } else if error.is::<FieldMapError>() {
        format!("header limit: one set of HTTP headers may be {}", size(HEADERS))
    } else if matches!(error.downcast_ref(), Some(Trap::StackOverflow)) {
        "stack limit: the plugin's calls nest too deeply".into()
    } else {
        return None;
    })
}

/// Adds up all of an instance's memories and tables, which Wasmtime would cap one by one.
pub struct Memory {
    limit: ByteSize,
    used: u64,
    /// The part of `used` that the host holds for the zips of this call.
    for_zips: usize,
}

impl Memory {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, used: 0, for_zips: 0 }
    }

    /// `bytes` is all that they hold now.
    pub fn hold_for_zips(&mut self, bytes: usize) -> Result<()> {
        self.release_zips();
        self.grow(bytes, true)?;
        self.for_zips = bytes;
        Ok(())
    }

    pub fn release_zips(&mut self) {
        self.used -= std::mem::take(&mut self.for_zips) as u64;
    }

    /// Traps rather than refuses: a guest would report a refusal as some unrelated crash.
    fn grow(&mut self, bytes: usize, possible: bool) -> Result<bool> {
        let used = self.used.saturating_add(bytes as u64);
        enforce(used <= self.limit.as_u64(), || {
            format!("memory limit: the stage's `memory` is {}", self.limit)
        })?;
        if possible {
            self.used = used;
        }
        Ok(possible)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, from: usize, to: usize, most: Option<usize>) -> Result<bool> {
        let may = self.grow(to.saturating_sub(from), most.is_none_or(|most| to <= most))?;
        // Only a new memory, or one that may have to move, maps anything.
        if from == 0 || to > ROOM_TO_GROW {
            shortage::check_address_space((to + ROOM_TO_GROW) as u64).map_err(Halt)?;
        }
        Ok(may)
    }

    /// A guest that is only told "no" would take it for its own crash.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> Result<()> {
        shortage::behind(&error).map_or(Ok(()), |exit| Err(Halt(exit).into()))
    }

    fn table_growing(&mut self, from: usize, to: usize, most: Option<usize>) -> Result<bool> {
        let bytes = to.saturating_sub(from).saturating_mul(size_of::<usize>());
        self.grow(bytes, most.is_none_or(|most| to <= most))
    }
}
