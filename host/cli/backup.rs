//! `drainline backup` and `drainline restore`. A backup is a zip of the SQLite database, and of the
//! parts that it names, under `parts/`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::ConfigFile;
use super::interrupt::unless_signalled;
use super::terminal::printable;
use crate::artifacts::{Artifacts, hold_deletes, part_key};
use crate::config::{self, Config, ConfigError};
use crate::store::survey::{self, Survey};
use crate::store::{self, SQLITE_FILE};

/// Marks the zip as a backup, and gives the version of its layout.
const COMMENT: &str = "drainline backup 1";
const PARTS: &str = "parts/";
/// A part is at most one append more than an item's buffer.
const LARGEST_PART: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The backup: a zip file.
    file: PathBuf,
    #[command(flatten)]
    config: ConfigFile,
}

impl Args {
    fn load(&self) -> Result<Config> {
        let config = config::load(&self.config.config)?;
        let why = "this is for SQLite; with PostgreSQL use pg_dump and pg_restore, and copy the files yourself";
        ensure!(config.database.is_none(), ConfigError(why.into()));
        Ok(config)
    }
}

/// Private, and removed unless it is kept.
fn temporary(folder: &Path) -> Result<NamedTempFile> {
    let made = tempfile::Builder::new().prefix(".drainline-").tempfile_in(folder);
    made.with_context(|| format!("cannot write in {}", folder.display()))
}

/// Gives it its name, so that it is either there and whole, or absent.
fn keep(file: NamedTempFile, folder: &Path, path: &Path) -> Result<()> {
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(File::open(folder)?.sync_all()?)
}

fn summary(survey: &Survey) -> String {
    let size = survey.files.iter().flat_map(|(_, file)| &file.parts).map(|part| part.size).sum();
    format!("jobs: {}, files: {} ({})", survey.jobs, survey.files.len(), ByteSize(size))
}

pub async fn backup(args: &Args) -> Result<()> {
    let (config, path) = (args.load()?, std::path::absolute(&args.file)?);
    ensure!(path.symlink_metadata().is_err(), "{} exists, and is left as it is", path.display());
    let survey = unless_signalled(write(&config, &path)).await.context("no backup was made")?;
    writeln!(stdout(), "saved in {}: {}", args.file.display(), summary(&survey))?;
    survey.faults.iter().for_each(|fault| tracing::warn!("{}", printable(fault)));
    let count = survey.faults.len();
    ensure!(
        count == 0,
        "the store is damaged, and the backup holds only what could be read; faults found: {count}"
    );
    Ok(())
}

async fn write(config: &Config, path: &Path) -> Result<Survey> {
    let folder = path.parent().context("it names no file")?;
    let (mut copy, zip) = (temporary(folder)?, temporary(folder)?);
    // From before the snapshot, so that all the parts that it names stay.
    let _held = hold_deletes(&config.data_dir)?;
    let (from, to) = (config.clone(), copy.path().to_owned());
    let mut survey = tokio::task::spawn_blocking(move || survey::snapshot(&from, &to)).await??;
    let artifacts = Artifacts::open(config, &survey.identity).await?;

    let mut writer = ZipWriter::new(BufWriter::new(zip.as_file()));
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .unix_permissions(0o600);
    writer.set_comment(COMMENT)?;
    writer.start_file(SQLITE_FILE, options.large_file(true))?;
    io::copy(&mut copy, &mut writer)?;
    drop(copy);
    for (item, file) in &survey.files {
        let damage = artifacts.verify(*item, file, |part, bytes| {
            writer.start_file(format!("{PARTS}{}", part_key(*item, part)), options)?;
            Ok(writer.write_all(bytes)?)
        });
        survey.faults.extend(damage.await?.iter().map(ToString::to_string));
    }
    writer.finish()?.flush()?;
    keep(zip, folder, path)?;
    Ok(survey)
}

pub async fn restore(args: &Args) -> Result<()> {
    let config = args.load()?;
    let name = args.file.display();
    let file = File::open(&args.file).with_context(|| format!("cannot read the backup {name}"))?;
    let zip = ZipArchive::new(BufReader::new(file))
        .with_context(|| format!("cannot read {name}: it is not a backup, or it is cut short"))?;
    ensure!(
        zip.comment() == COMMENT.as_bytes(),
        "{} is no backup that this drainline knows",
        args.file.display()
    );
    let _lock = store::lock_data_dir(&config.data_dir).context("the host must be stopped")?;
    let is_there = |suffix| config.data_dir.join(format!("{SQLITE_FILE}{suffix}")).exists();
    ensure!(
        !["", "-wal"].into_iter().any(is_there),
        "the data folder {} holds a database: move the folder away first",
        config.data_dir.display()
    );
    store::expect_database(&config.data_dir).context("cannot write in the data folder")?;
    let survey = unless_signalled(read(&config, zip)).await.context("the restore is incomplete")?;
    if let Some(place) = &config.artifacts {
        tracing::warn!(
            "once it starts, the host removes from {place} the files of jobs that are newer than the \
             backup: copy them first if you may want them"
        );
    }
    writeln!(stdout(), "restored {}", summary(&survey))?;
    let count = survey.faults.len();
    ensure!(
        count == 0,
        "the backup was made of a damaged store; `check --store` lists the faults: {count}"
    );
    Ok(())
}

/// The database goes in last, and no host starts while that is expected and missing.
async fn read(config: &Config, mut zip: ZipArchive<BufReader<File>>) -> Result<Survey> {
    let mut copy = temporary(&config.data_dir)?;
    io::copy(&mut zip.by_name(SQLITE_FILE)?, &mut copy).context("cannot unpack the database")?;
    let mut survey = survey::files_of(copy.path())?;
    let artifacts = Artifacts::open(config, &survey.identity).await?;
    let keys = survey
        .files
        .iter()
        .flat_map(|(item, file)| file.parts.iter().map(|part| part_key(*item, part)));
    for key in BTreeSet::from_iter(keys) {
        let Some(index) = zip.index_for_name(&format!("{PARTS}{key}")) else {
            survey.faults.push(format!("the part {key} is missing"));
            continue;
        };
        let mut bytes = Vec::new();
        let unpacked = zip.by_index(index)?.take(LARGEST_PART).read_to_end(&mut bytes);
        unpacked.with_context(|| format!("cannot unpack the part {key}"))?;
        artifacts.put_part(&key, bytes.into()).await?;
    }
    keep(copy, &config.data_dir, &config.data_dir.join(SQLITE_FILE))?;
    Ok(survey)
}
