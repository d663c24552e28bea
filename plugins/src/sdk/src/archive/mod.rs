//! An export for dump plugins: the host's zip, with portable names, a manifest and a place to resume.
//!
//! The plugin keeps its place in [`Archive::cursor`] and calls [`Archive::pause`] wherever that
//! place matches what it has added. The bytes of the zip depend only on what was added, in what
//! order, and never on where the stops fell. A checkpoint holds the cursor and a few counters:
//! all that grows with the number of entries is appended to scratch files.

mod adding;
mod item;
mod manifest;
mod names;
// The host's own, of which `stored` needs a part.
#[allow(dead_code)]
mod records;
mod seen;
mod storage;
mod stored;

use std::time::{Duration, Instant};

pub use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::adding::{Queue, Row, Stream};
pub use self::item::{Request, conclude};
use self::manifest::Manifest;
pub use self::manifest::{Listed, Skipped};
pub use self::names::{MAX_PATH, Names, fold};
use self::seen::{Seen, Space};
use self::storage::Zip;
pub use self::storage::{AppendFile, Storage, read_fully};
use crate::Failure;

/// Entries are read in pieces of this size, and can stop between any two.
pub const CHUNK: usize = 1024 * 1024;
/// The most work that a crash loses.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(2);

/// Why an export cannot go on for now. [`conclude`] turns it into the call's result.
#[derive(Debug)]
pub enum Error {
    /// The host asked for a stop, and all is saved.
    Suspended,
    Failed(Failure),
}

impl Error {
    fn storage(message: String) -> Self {
        Self::Failed(Failure::Permanent(message))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::storage(format!("the archive's state is not valid: {error}"))
    }
}

/// Which of the [`Totals`] an entry counts toward.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Article,
    Attachment,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// What the source calls it. The manifest keeps this as it is.
    pub path: String,
    /// The name wanted in the zip, with `/` between folders. It is altered as far as portability needs.
    pub name: String,
    pub kind: Kind,
    pub size: u64,
    pub modified: Option<Timestamp>,
    /// Whatever else tells two versions of the content apart. A half-written entry is resumed only
    /// if every field here is as it was.
    pub version: String,
}

/// The `data` of a `dump.ready` notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub articles: u64,
    pub attachments: u64,
    pub skipped: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    phase: Phase,
    totals: Totals,
    /// Dates what is generated: the time of the export would make every run's bytes differ.
    newest: Option<Timestamp>,
    stream: Option<Stream>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Phase {
    #[default]
    Entries,
    Manifest,
}

/// A zip in the making, with a plugin's cursor of type `C`.
pub struct Archive<'a, S: Storage, C> {
    /// The plugin's place in its source: saved with each checkpoint, and at first the default.
    pub cursor: C,
    storage: &'a S,
    state: State,
    zip: Zip<S::File>,
    queue: Queue,
    manifest: Manifest<S::File>,
    seen: Seen<S::File>,
    saved_at: Instant,
}

impl<'a, S: Storage, C: Default + Serialize + DeserializeOwned> Archive<'a, S, C> {
    /// Starts the output `STEM.zip`, or takes it up at the last checkpoint.
    pub fn open(storage: &'a S, stem: &str) -> Result<Self, Error> {
        let (state, cursor) = match storage.saved() {
            Some(bytes) => serde_json::from_slice(&bytes)?,
            None => Default::default(),
        };
        let name = names::portable(&format!("{stem}.zip"), "", usize::MAX);
        let scratch = |name| storage.scratch(name).map_err(Error::storage);
        let mut archive = Self {
            cursor,
            storage,
            state,
            zip: Zip::open(storage, &name).map_err(Error::storage)?,
            queue: Queue::default(),
            manifest: Manifest::open(scratch("archive-files")?, scratch("archive-skipped")?)?,
            seen: Seen::load(scratch("archive-seen")?)?,
            saved_at: Instant::now(),
        };
        archive.reserve(manifest::NAME)?;
        Ok(archive)
    }

    pub fn totals(&self) -> Totals {
        self.state.totals
    }

    /// True if a stop fell inside [`finish`](Self::finish): add nothing more, and call it again.
    pub fn is_finishing(&self) -> bool {
        self.state.phase != Phase::Entries
    }

    /// Whether `key` was [marked](Self::mark), in this call or before a stop.
    pub fn is_marked(&self, key: &str) -> bool {
        self.seen.contains(Space::Plugin, key)
    }

    /// Remembers `key`, so that a source which names things twice exports them once.
    /// Returns whether it is new.
    pub fn mark(&mut self, key: &str) -> Result<bool, Error> {
        self.seen.insert(Space::Plugin, key)
    }

    /// Keeps a file or folder's name for [generated](Self::add_generated) entries. Call it before any is added.
    pub fn reserve(&mut self, name: &str) -> Result<(), Error> {
        names::claim(&mut self.seen, name)
    }

    /// Lists something in the manifest as left out.
    pub fn skip(&mut self, path: &str, reason: &str) -> Result<(), Error> {
        self.state.totals.skipped += 1;
        self.manifest.add_skipped(path, reason)
    }

    /// Makes [`listed`](Self::listed) work. Call it after each `open`.
    pub fn keep_list(&mut self) -> Result<(), Error> {
        self.manifest.keep_list(self.storage.scratch("archive-list").map_err(Error::storage)?);
        Ok(())
    }

    /// Goes through the articles and attachments so far.
    pub fn listed(&mut self, each: impl FnMut(Listed) -> Result<(), Error>) -> Result<(), Error> {
        self.flush()?;
        self.manifest.listed(each)
    }

    /// Goes through what was left out so far.
    pub fn skipped(&mut self, each: impl FnMut(Skipped) -> Result<(), Error>) -> Result<(), Error> {
        self.flush()?;
        self.manifest.skipped(each)
    }

    /// Checkpoints if one is due. If the host wants a stop, checkpoints and returns [`Error::Suspended`].
    pub fn pause(&mut self) -> Result<(), Error> {
        if self.storage.stop_requested() {
            self.checkpoint()?;
            return Err(Error::Suspended);
        }
        if self.saved_at.elapsed() >= CHECKPOINT_EVERY {
            self.checkpoint()?;
        }
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Result<(), Error> {
        self.flush()?;
        self.manifest.flush()?;
        self.seen.log.flush()?;
        let state = serde_json::to_vec(&(&self.state, &self.cursor))?;
        self.storage.save(&state).map_err(Error::storage)?;
        self.saved_at = Instant::now();
        Ok(())
    }

    /// Writes the manifest, pausing between its chunks, and the central directory.
    pub fn finish(mut self) -> Result<Totals, Error> {
        if self.state.phase == Phase::Entries {
            self.abandon()?;
            self.flush()?;
            self.manifest.close()?;
            self.state.phase = Phase::Manifest;
        }
        let entry = self.generated(manifest::NAME, self.manifest.len(), "");
        self.add_as(&entry, Row::None, |it, offset, count| it.manifest.read(offset, count))??;
        self.flush()?;
        self.zip.writer().finish().map_err(Error::storage)?;
        Ok(self.state.totals)
    }
}
