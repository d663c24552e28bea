//! Whether an item resumes from its checkpoint, and on which version of its plugin.

use ring::digest::{SHA256, digest};

use super::CheckpointInfo;
use crate::config::{Secret, Stage};

/// Stands for a stage's `plugin` and `config` in checkpoints.
pub struct Settings {
    /// Of the config as it is written, so that rotating a secret changes nothing.
    pub hash: String,
    /// Of the config with its references resolved, as checkpoints of schema 001 have it.
    resolved: String,
}

impl Settings {
    pub fn of(stage: &Stage) -> Self {
        let hash = |config: &Secret| {
            let text = format!("{}\0{}", stage.plugin, config.expose());
            hex::encode(digest(&SHA256, text.as_bytes()))
        };
        Self { hash: hash(&stage.written_config), resolved: hash(&stage.config) }
    }

    pub fn fit(&self, saved: &CheckpointInfo) -> bool {
        saved.settings == self.hash || saved.settings == self.resolved
    }
}

#[derive(Debug, PartialEq)]
pub enum Resume {
    OnCurrent,
    /// On the version that wrote the checkpoint.
    OnItsOwn,
    StartOver(&'static str),
}

/// `current` is the digest of the stage's plugin.
pub fn resume(saved: &CheckpointInfo, attempt: u32, settings: &Settings, current: &str) -> Resume {
    if !settings.fit(saved) {
        Resume::StartOver("the stage's plugin or config has changed since its checkpoint")
    } else if saved.digest == current {
        Resume::OnCurrent
    } else if saved.attempt != attempt {
        Resume::StartOver("it failed on a version of the plugin that has been replaced")
    } else {
        Resume::OnItsOwn
    }
}
