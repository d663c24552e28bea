//! What one stage's plugin may do, prepared once for all its calls.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::capabilities::http::Outbound;
use super::capabilities::smtp::Relay;
use super::capabilities::{logs, read};
use crate::config::{Config, Mask, Secret};

const MAX_MESSAGE: usize = 4096;

pub struct Sandbox {
    pub(super) stage: String,
    pub(super) settings: Secret,
    pub(super) mask: Mask,
    pub(super) memory: ByteSize,
    pub(super) read: BTreeMap<String, PathBuf>,
    pub(super) http: Option<Outbound>,
    pub(super) mail: Option<Relay>,
}

impl Sandbox {
    /// It blocks. The error names the key at fault.
    pub fn new(config: &Config, name: &str) -> Result<Self> {
        let stage =
            config.stages.get(name).with_context(|| format!("there is no stage {name:?}"))?;
        let grants = &stage.grants;
        read::check(&grants.read).with_context(|| format!("stages.{name}.grants.read"))?;
        let ca_file = config.ca_file.as_deref();
        let http = (!grants.http.is_empty()).then(|| Outbound::new(&grants.http, ca_file));
        let mail = grants.mail.then(|| {
            let missing = || format!("stages.{name}.grants.mail: needs an [smtp] section");
            Relay::new(config.smtp.as_ref().with_context(missing)?, ca_file)
        });
        Ok(Self {
            stage: name.to_owned(),
            settings: stage.config.clone(),
            mask: config.mask.clone(),
            memory: stage.memory,
            read: grants.read.clone(),
            http: http.transpose()?,
            mail: mail.transpose()?,
        })
    }

    pub(super) fn reads_files(&self) -> bool {
        !self.read.is_empty()
    }

    /// The descriptors that a call usually needs for files, for HTTP and for mail.
    pub(super) fn descriptors(&self) -> [usize; 3] {
        let files = if self.reads_files() { self.read.len() + 3 } else { 0 };
        [files, 2 * usize::from(self.http.is_some()), self.mail.is_some().into()]
    }

    /// A guest's text, made fit to log and store.
    pub(super) fn clean(&self, text: &str) -> String {
        logs::printable(&self.mask.apply(text), MAX_MESSAGE)
    }
}
