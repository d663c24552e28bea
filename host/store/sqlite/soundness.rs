//! Notices a database that is gone, damaged, or on a disk that cannot keep it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rusqlite::{Connection, ErrorCode};

use super::rows::Sql;
use crate::alarm::Alarm;

/// Its presence says that the folder has held a database.
const MARKER: &str = "has-database";
/// Up to this size, the whole file is checked at each start. A larger one would cost seconds.
pub const CHECKED_AT_START: u64 = 32 << 20;
/// No database is smaller, and SQLite takes a file of one byte for a new one.
pub const SMALLEST: u64 = 512;
const REMEDY: &str = "stop the host, move the data folder away, and restore a backup";
const DAMAGED: &str = "the database is damaged";

/// From here on, no host starts in this folder without a database.
pub fn expect_database(data_dir: &Path) -> std::io::Result<()> {
    fs::write(data_dir.join(MARKER), "")
}

fn is_damage(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// For an error at the start.
pub fn advise(error: anyhow::Error) -> anyhow::Error {
    if is_damage(&error) { anyhow::anyhow!("{DAMAGED}: {error}; {REMEDY}") } else { error }
}

/// For before it is opened, which would make a new one and discard the log of the old.
pub fn refuse_if_emptied(database: &Path) -> Result<()> {
    let size = fs::metadata(database).map(|file| file.len()).ok();
    let has_files = || {
        fs::read_dir(database.with_file_name("artifacts")).is_ok_and(|mut all| all.next().is_some())
    };
    let was_used = database.with_file_name(MARKER).exists() || (size.is_some() && has_files());
    ensure!(
        size.is_some_and(|size| size >= SMALLEST) || !was_used,
        "it is {}, but this data folder has held jobs, or a restore has begun: move the folder away, \
         and then restore a backup or start with none",
        if size.is_some() { "empty" } else { "missing" }
    );
    Ok(())
}

/// The alarm is for good, since damage does not mend itself.
#[derive(Clone)]
pub struct Watch {
    database: PathBuf,
    inode: u64,
    alarm: Alarm,
}

impl Watch {
    /// For once it is open.
    pub fn new(database: &Path, alarm: Alarm) -> Result<Self> {
        // On a disk that is too full for this, the next start makes up for it.
        let _ = expect_database(&database.with_file_name(""));
        if rustix::fs::statfs(database).is_ok_and(|disk| is_on_network(disk.f_type as u32)) {
            tracing::warn!(
                "the data folder is on a network file system, where SQLite can corrupt its \
                 database: use a local or block disk"
            );
        }
        Ok(Self { database: database.into(), inode: fs::metadata(database)?.ino(), alarm })
    }

    fn raise(&self, cause: impl std::fmt::Display) {
        self.alarm.raise(DAMAGED, format!("{cause}; {REMEDY}"));
    }

    /// Passes on the result of any use of the database.
    pub fn note<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if is_damage(error) {
                self.raise(error);
            }
        })
    }

    /// SQLite goes on from its cache and its log, whatever has become of the file. It blocks.
    pub fn look_at_file(&self) {
        match fs::metadata(&self.database) {
            Ok(file) if file.len() >= SMALLEST && file.ino() == self.inode => {}
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {}
            _ => self.raise("its file was emptied, removed or replaced while the host ran"),
        }
    }

    pub fn check_pages(&self, db: &Connection) -> Result<()> {
        if let Some((finding,)) = db.first::<(String,)>("PRAGMA quick_check(1)", ())?
            && finding != "ok"
        {
            self.raise(finding.replace('\n', " "));
        }
        Ok(())
    }
}

/// By the numbers in `linux/magic.h`: NFS, three of SMB, Ceph, 9P and two of AFS.
fn is_on_network(kind: u32) -> bool {
    [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x00c3_6400, 0x0102_1997, 0x5346_414f, 0x6b41_4653]
        .contains(&kind)
}

#[test]
fn nfs_is_on_the_network_and_procfs_is_not() {
    assert!(is_on_network(rustix::fs::NFS_SUPER_MAGIC as u32));
    assert!(!is_on_network(rustix::fs::statfs("/proc").unwrap().f_type as u32));
}
