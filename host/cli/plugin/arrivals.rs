//! `--arrival` and `--arrival-file`: what a rehearsed join finds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::flags::json;
use crate::artifacts::{Artifacts, FileError, Workspace};
use crate::cli::terminal::printable;
use crate::engine::{ArtifactId, ItemId, JobId};
use crate::plugin::Arrival;
use crate::store::Artifact;

const VALUE: &str = "arrival";
const FILE: &str = "arrival-file";
const CHUNK: u64 = 1 << 20;

/// Each value with its files. A file belongs to the value before it, which clap's derive cannot say.
pub struct Given(Vec<(String, Vec<PathBuf>)>);

impl clap::Args for Given {
    fn augment_args(command: Command) -> Command {
        let flag = |name| Arg::new(name).long(name).action(ArgAction::Append);
        let value = flag(VALUE).value_name("JSON").value_parser(json);
        let file = flag(FILE).value_name("FILE").value_parser(value_parser!(PathBuf));
        command
            .arg(value.help("Make it a join's item, at which this value arrived. May be repeated"))
            .arg(file.help("An output that came with the --arrival before it. May be repeated"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let values = matches.get_many::<String>(VALUE).into_iter().flatten();
        let mut given = Vec::from_iter(values.map(|value| (value.clone(), Vec::new())));
        for (place, file) in
            places(FILE).zip(matches.get_many::<PathBuf>(FILE).into_iter().flatten())
        {
            let before = places(VALUE).zip(&mut given).take_while(|(at, _)| *at < place).last();
            let Some((_, (_, files))) = before else {
                let why = "--arrival-file must follow the --arrival that it comes with\n";
                return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, why));
            };
            files.push(file.clone());
        }
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Given {
    /// The input of the join's item, if there are any.
    pub fn notice(&self) -> Option<String> {
        let count = self.0.len();
        let notice =
            || format!(r#"{{"event":"items.joined","data":{{"count":{count},"failed":0}}}}"#);
        (count > 0).then(notice)
    }

    /// Stores the files as the outputs of items of `job`, from number 1.
    pub async fn store(&self, artifacts: &Artifacts, job: JobId) -> Result<Vec<Arrival>> {
        let mut arrivals = Vec::new();
        for (number, (value, paths)) in (1..).zip(&self.0) {
            let sender = ItemId { job, number };
            let mut files = Workspace::new(
                artifacts.clone(),
                Default::default(),
                (sender, 1),
                u64::MAX,
                Vec::new(),
            );
            for path in paths {
                let name = || format!("cannot take {}", printable(&path.to_string_lossy()));
                copy(path, &mut files).await.with_context(name)?;
            }
            let outputs = (0..).zip(files.finish().await.map_err(refusal)?);
            let outputs = outputs.map(|(number, output)| Artifact {
                id: ArtifactId { item: sender, number },
                output,
                published: false,
                ttl: Default::default(),
                expires_at: None,
            });
            arrivals.push(Arrival { value: value.clone(), sender, outputs: outputs.collect() });
        }
        Ok(arrivals)
    }
}

async fn copy(path: &Path, files: &mut Workspace) -> Result<()> {
    let (file, name) = (File::open(path)?, path.file_name().unwrap_or_default().to_string_lossy());
    let id = files.open(&name, Some("application/octet-stream")).map_err(refusal)?;
    anyhow::ensure!(files.size(id) == 0, "its arrival has a file of that name already");
    loop {
        let mut chunk = Vec::new();
        if (&file).take(CHUNK).read_to_end(&mut chunk)? == 0 {
            return Ok(());
        }
        files.append(id, &chunk).await.map_err(refusal)?;
    }
}

fn refusal(error: FileError) -> anyhow::Error {
    match error {
        FileError::Misuse(why) | FileError::Limit(why) => anyhow!(why),
        FileError::Gone => anyhow!("its temporary copy is gone"),
    }
}
