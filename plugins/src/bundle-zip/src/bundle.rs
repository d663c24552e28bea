//! The zip, and the place to resume it from.

use std::time::{Duration, Instant};

use drainline_sdk::archive::{Error, Names};
use drainline_sdk::zip::{Entry, Source, Zip};
use drainline_sdk::{Cursor, File, Item, OrFail};
use serde::{Deserialize, Serialize};

use crate::placing::Placed;

/// Entries in one call to the host. Their names must fit a checkpoint.
const BATCH: usize = 250;
/// The most work that a crash loses.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
struct State {
    cursor: Cursor,
    /// How many arrivals and files lie before the cursor.
    arrivals: u64,
    files: u64,
    /// How many files are complete in the zip.
    added: u64,
    /// The names that the next files have been given, which `Names` would not give again.
    named: Vec<String>,
}

pub struct Bundle<'a> {
    item: &'a Item<'a>,
    zip: Zip,
    names: Names<File>,
    state: State,
    /// How many files have been offered, counting from the first of all.
    offered: u64,
    saved_at: Instant,
}

impl<'a> Bundle<'a> {
    pub fn open(item: &'a Item, name: &str) -> Result<Self, Error> {
        let state: State = item.last_checkpoint()?.unwrap_or_default();
        Ok(Self {
            item,
            zip: Zip::open(name).permanent("bad config: `name`")?,
            names: Names::open(item.open_scratch("names")?)?,
            offered: state.files,
            state,
            saved_at: Instant::now(),
        })
    }

    /// Where to offer files from.
    pub fn cursor(&self) -> Cursor {
        self.state.cursor.clone()
    }

    /// Adds the next files, passing over those that an earlier call has added.
    pub fn add(&mut self, files: &[Placed]) -> Result<(), Error> {
        let complete = self.state.added.saturating_sub(self.offered).min(files.len() as u64);
        let mut rest = &files[complete as usize..];
        self.offered += files.len() as u64;
        while !rest.is_empty() {
            let added = self.add_some(&rest[..rest.len().min(BATCH)])?;
            rest = &rest[added..];
            self.pause()?;
        }
        Ok(())
    }

    fn add_some(&mut self, files: &[Placed]) -> Result<usize, Error> {
        let State { added, named, .. } = &mut self.state;
        for (number, file) in (*added + 1..).zip(files).skip(named.len()) {
            named.push(self.names.give(&file.path, number)?);
        }
        let entries = Vec::from_iter(files.iter().zip(&*named).map(|(file, name)| Entry {
            name: name.clone(),
            source: Source::Artifact(&file.artifact),
            modified_ns: None,
        }));
        let results = self.zip.add_some(&entries).permanent("cannot add to the zip")?;
        let count = results.len();
        for (name, result) in named.drain(..count).zip(results) {
            result.transient(format_args!("cannot add {name:?}"))?;
        }
        *added += count as u64;
        Ok(count)
    }

    /// Notes that all that was offered lies before `cursor`, with that many more arrivals. Gives their sum.
    pub fn advance(&mut self, cursor: Cursor, arrivals: u64) -> u64 {
        (self.state.cursor, self.state.files) = (cursor, self.offered);
        self.state.arrivals += arrivals;
        self.state.arrivals
    }

    /// Checkpoints if one is due or the host wants a stop, and then suspends.
    pub fn pause(&mut self) -> Result<(), Error> {
        let stopping = self.item.should_stop();
        if stopping || self.saved_at.elapsed() >= CHECKPOINT_EVERY {
            self.names.flush()?;
            self.item.checkpoint(&self.state)?;
            self.saved_at = Instant::now();
        }
        if stopping { Err(Error::Suspended) } else { Ok(()) }
    }

    /// Gives the number of files.
    pub fn finish(self) -> Result<u64, Error> {
        self.zip.finish().permanent("cannot finish the zip")?;
        Ok(self.state.added)
    }
}
