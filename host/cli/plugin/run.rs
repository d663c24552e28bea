//! `drainline plugin run`

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;

use super::rehearsal::Rehearsal;
use crate::api::MAX_BODY_SIZE;
use crate::artifacts::Artifacts;
use crate::cli::input;
use crate::cli::interrupt::unless_signalled;
use crate::cli::terminal::{one_line, printable};
use crate::config::{self, Config, ConfigError, Grants, Origin, Secret, Stage};
use crate::engine::{ItemId, Output};
use crate::plugin::{Runtime, Sandbox};

#[derive(clap::Args)]
pub struct Args {
    /// The built component
    file: PathBuf,
    /// The item's input: JSON, @FILE to read it from a file, or - to read it from stdin
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json)]
    input: String,
    /// The request that started the job, if it is not the input
    #[arg(long, value_name = "JSON", value_parser = json)]
    request: Option<String>,
    /// Save the outputs in this folder, overwriting nothing
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The plugin's own settings, as a stage's `config` table gives them
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json)]
    settings: String,
    /// Grant a folder, read-only, such as /wiki=./wiki. May be repeated
    #[arg(long, value_name = "GUEST=DIR", value_parser = folder)]
    read: Vec<(String, PathBuf)>,
    /// Grant HTTP requests to an origin. May be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    http: Vec<Origin>,
    /// Take the settings, grants and limits of this stage of the config
    #[arg(long, value_name = "NAME", conflicts_with_all = ["settings", "read", "http"])]
    stage: Option<String>,
    /// The config file that holds the stage
    #[arg(long, short, value_name = "FILE", default_value = "drainline.toml", requires = "stage")]
    config: PathBuf,
}

fn json(argument: &str) -> Result<String> {
    let bytes = input::read(argument)?;
    ensure!(bytes.len() <= MAX_BODY_SIZE, "it is larger than {}", ByteSize(MAX_BODY_SIZE as u64));
    let text = str::from_utf8(&bytes).context("it is not UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    if let Err(what) = crate::json::check(text) {
        bail!("it is not JSON that a host would take: it is {what}");
    }
    Ok(text.trim().to_owned())
}

fn folder(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let paths = argument.split_once('=').filter(|(guest, _)| guest.starts_with('/'));
    let (guest, host) = paths.ok_or("expected a guest path and a folder, such as /wiki=./wiki")?;
    Ok((guest.into(), host.into()))
}

fn origin(argument: &str) -> Result<Origin, &'static str> {
    argument.to_owned().try_into()
}

impl Args {
    /// A config, and the name of the stage in it to run as.
    fn stage(&self) -> Result<(Config, String), ConfigError> {
        if let Some(name) = &self.stage {
            return Ok((config::load(&self.config)?, name.clone()));
        }
        let name = printable(&self.file.file_stem().unwrap_or_default().to_string_lossy());
        let read = self.read.iter().cloned().collect();
        let grants = Grants { read, http: self.http.clone(), mail: false };
        let stage = Stage { grants, config: Secret::new(&self.settings), ..Stage::default() };
        Ok((Config { stages: [(name.clone(), stage)].into(), ..Config::default() }, name))
    }
}

pub async fn run(args: Args) -> Result<()> {
    unless_signalled(run_item(&args)).await
}

async fn run_item(args: &Args) -> Result<()> {
    let (config, name) = args.stage()?;
    let sandbox =
        Sandbox::new(&config, &name).map_err(|error| ConfigError(format!("{error:#}")))?;
    if let Some(folder) = &args.save {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let runtime = Runtime::new(None, 1)?;
    let temporary = tempfile::Builder::new().prefix("drainline-run").tempdir()?;
    let artifacts = &Artifacts::in_folder(temporary.path().into())?;
    let item = ItemId { job: uuid::Uuid::now_v7(), number: 0 };
    let rehearsal = Rehearsal {
        plugin: runtime.compile_file(&args.file).await?,
        runtime,
        sandbox: Arc::new(sandbox),
        stage: &config.stages[&name],
        artifacts,
        item,
        input: &args.input,
        request: args.request.as_ref().unwrap_or(&args.input),
    };
    let (emitted, outputs) = rehearsal.run().await?;

    for output in &outputs {
        let what = format!("{}, {}", output.media_type, ByteSize(output.size));
        let line = match &args.save {
            Some(folder) => {
                format!("saved {} ({what})", save(artifacts, item, output, folder).await?.display())
            }
            None => format!("wrote {} ({what}); --save DIR keeps it", output.name),
        };
        writeln!(io::stderr(), "{}", printable(&line))?;
    }
    emitted.iter().try_for_each(|json| Ok(writeln!(io::stdout(), "{}", one_line(json))?))
}

async fn save(
    artifacts: &Artifacts,
    item: ItemId,
    output: &Output,
    folder: &Path,
) -> Result<PathBuf> {
    // A plugin chose the name, so it makes no hidden file.
    let mut path = folder.join(&output.name);
    if output.name.starts_with('.') || path.symlink_metadata().is_ok() {
        path = folder.join(format!("{item}-{}", output.name));
    }
    let copy = async {
        let mut file = File::create_new(&path)?;
        for part in &output.parts {
            file.write_all(&artifacts.read_part(item, part).await?)?;
        }
        anyhow::Ok(())
    };
    copy.await.with_context(|| format!("cannot write {}", printable(&path.to_string_lossy())))?;
    Ok(path)
}
