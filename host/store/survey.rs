//! Looks through a whole store without changing it, for `check --store` and `backup`. A host may be
//! running meanwhile.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;

use super::{Identity, postgres, sqlite};
use crate::config::Config;
use crate::engine::{
    CardRow, CheckpointInfo, Flow, History, ItemId, Output, Trail, check_card, stash,
};

/// All from one snapshot.
pub struct Survey {
    pub identity: Identity,
    pub faults: Vec<String>,
    pub jobs: u64,
    /// Every file that the store names. A checkpoint's have no `sha256`.
    pub files: Vec<(ItemId, Output)>,
}

pub async fn survey(config: &Config) -> Result<Survey> {
    if config.database.is_some() {
        return postgres::survey(config).await;
    }
    let path = config.data_dir.join(sqlite::FILE_NAME);
    tokio::task::spawn_blocking(move || sqlite::survey::whole(&path)).await?
}

/// Copies the SQLite database as it is at one moment, and lists the files that the copy names. It blocks.
pub fn snapshot(config: &Config, to: &Path) -> Result<Survey> {
    sqlite::survey::snapshot(&config.data_dir.join(sqlite::FILE_NAME), to)
}

/// Lists the files that a copy names. It blocks.
pub fn files_of(copy: &Path) -> Result<Survey> {
    sqlite::survey::files_of(copy)
}

impl Survey {
    pub(super) fn new(identity: Identity) -> Self {
        Self { identity, faults: Vec::new(), jobs: 0, files: Vec::new() }
    }

    pub(super) fn take_card(&mut self, id: String, body: String) {
        let checked = check_card(CardRow { id, place: None, body });
        self.faults.extend(checked.err().map(|why| format!("{why:#}")));
    }

    /// Parses one stored text, as whatever reads it would.
    pub(super) fn take(&mut self, item: ItemId, what: &str, text: &[u8]) {
        let mut parse = || {
            let text = str::from_utf8(text)?;
            match what {
                "history" => History::parse(text).map(drop).map_err(anyhow::Error::msg)?,
                "artifact" => self.files.push((item, serde_json::from_str(text)?)),
                "checkpoint" => {
                    for file in serde_json::from_str::<CheckpointInfo>(text)?.files {
                        let (media_type, size, sha256) = Default::default();
                        self.files.push((
                            item,
                            Output { name: file.name, media_type, size, sha256, parts: file.parts },
                        ));
                    }
                }
                "flow" => ensure!(!Flow::parse(text).is_damaged, "it is damaged"),
                "trail" => ensure!(!Trail::parse(text).is_damaged, "it is damaged"),
                "input" if stash::named_by(text).is_some() => {}
                _ => serde_json::from_str::<IgnoredAny>(text).map(drop)?,
            }
            anyhow::Ok(())
        };
        if let Err(why) = parse() {
            self.faults.push(format!("item {item}: its stored {what} cannot be read: {why}"));
        }
    }
}
