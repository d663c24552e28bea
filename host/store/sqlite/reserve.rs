//! Disk space that is kept back, in a file, for the writes that a full disk must not stop: a start,
//! a stop, and whatever frees room.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::ErrorCode;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

/// Room to fold a full log into the database file, and to write another.
const SIZE: u64 = 32 << 20;
/// With less, SQLite reports a full disk in all sorts of ways.
const NEARLY_FULL: u64 = 1 << 20;
const REFILL_EVERY: Duration = Duration::from_secs(1);

pub struct Reserve {
    folder: PathBuf,
    /// When it was last found short.
    short_since: Option<Instant>,
}

impl Reserve {
    /// For a start. Call `refill` once the database is open.
    pub fn open(folder: &Path) -> Self {
        let mut reserve = Self { folder: folder.into(), short_since: None };
        if reserve.disk().is_some_and(|(free, _)| free < SIZE) {
            reserve.release();
        }
        reserve
    }

    /// Its free bytes, and its size.
    fn disk(&self) -> Option<(u64, u64)> {
        let disk = statvfs(&self.folder).ok()?;
        Some((
            disk.f_bavail.saturating_mul(disk.f_frsize),
            disk.f_blocks.saturating_mul(disk.f_frsize),
        ))
    }

    fn file(&self) -> std::io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(self.folder.join("reserve"))
    }

    pub fn would_mend(&self, error: &anyhow::Error) -> bool {
        match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(ErrorCode::DiskFull) => true,
            Some(_) => self.disk().is_some_and(|(free, _)| free < NEARLY_FULL),
            None => false,
        }
    }

    pub fn release(&mut self) {
        // If this fails, so does the write that needed it, with the cause.
        let _ = self.file().and_then(|file| file.set_len(0));
        self.short_since = Some(Instant::now());
    }

    /// Takes back as much as there is, before ordinary writes can.
    pub fn refill(&mut self) {
        let Some((free, size)) = self.disk() else { return };
        let fill = || {
            let (file, wanted) = (self.file()?, SIZE.min(size / 8));
            let held = file.metadata()?.len();
            let reach = wanted.min(held + free);
            if reach > held {
                fallocate(&file, FallocateFlags::empty(), 0, reach)?;
            }
            std::io::Result::Ok(reach == wanted)
        };
        self.short_since = (!fill().unwrap_or(false)).then(Instant::now);
    }

    /// For after each write.
    pub fn tend(&mut self) {
        if self.short_since.is_some_and(|since| since.elapsed() >= REFILL_EVERY) {
            self.refill();
        }
    }
}
