//! `drainline migrate`: copies a stopped SQLite deployment to PostgreSQL, and leaves it as it was.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::artifacts::Artifacts;
use crate::config::{self, ConfigError};
use crate::store::transfer::{self, Row, Target};
use crate::store::{self, Store};

/// Each holds one part, of a few MiB, in memory.
const COPIES_AT_ONCE: usize = 8;
const ROWS_AHEAD: usize = 64;
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The config of the stopped SQLite deployment.
    #[arg(long, value_name = "CONFIG")]
    from: PathBuf,
    /// The config of the new deployment, whose PostgreSQL database holds no jobs.
    #[arg(long, value_name = "CONFIG")]
    to: PathBuf,
}

#[derive(Default)]
struct Copied {
    jobs: u64,
    checkpoints: u64,
    artifacts: u64,
    bytes: u64,
}

pub async fn run(args: &Args) -> Result<()> {
    let (from, to) = (config::load(&args.from)?, config::load(&args.to)?);
    transfer::check_source(&from)?;
    ensure!(to.database.is_some(), ConfigError("--to names no PostgreSQL `database`".into()));
    let _lock = store::lock_data_dir(&from.data_dir).context("the deployment must be stopped")?;

    let source = transfer::open_source(&from).await?;
    let old_files = Artifacts::open(&from, source.identity()).await?;
    let mut target = Target::open(&to, source.identity()).await?;
    let copy_all = async {
        let new_files = Artifacts::open(&to, &target.identity).await?;
        let (sender, rows) = mpsc::channel(ROWS_AHEAD);
        let (copied, read) =
            tokio::join!(copy(rows, &mut target, &old_files, &new_files), source.export(sender));
        // A failed copy fails the read too, and is the cause.
        let copied = copied?;
        read?;
        target.finish().await.map(|()| copied)
    };
    let Copied { jobs, checkpoints, artifacts, bytes } =
        copy_all.await.context("the copy is incomplete, and running it again starts it over")?;
    source.close(None).await?;

    let size = ByteSize(bytes);
    writeln!(
        stdout(),
        "copied jobs: {jobs}, checkpoints: {checkpoints}, artifacts: {artifacts}, files: {size}"
    )?;
    if from.public_url != to.public_url {
        tracing::warn!(
            "`public_url` differs: links that were sent work only if the old one leads to the new hosts"
        );
    }
    Ok(())
}

async fn copy(
    mut rows: mpsc::Receiver<Row>,
    target: &mut Target,
    old: &Artifacts,
    new: &Artifacts,
) -> Result<Copied> {
    let (mut copied, mut copies, mut reported) =
        (Copied::default(), JoinSet::<Result<()>>::new(), Instant::now());
    while let Some(row) = rows.recv().await {
        for (item, part) in row.parts() {
            if copies.len() >= COPIES_AT_ONCE {
                copies.join_next().await.transpose()?.transpose()?;
            }
            copied.bytes += part.size;
            let (old, new) = (old.clone(), new.clone());
            copies.spawn(async move { old.copy_part(&new, item, part).await });
        }
        match &row {
            Row::Job(_) => copied.jobs += 1,
            Row::Item(item) => copied.checkpoints += u64::from(item.checkpoint.is_some()),
            Row::Artifact(artifact) => copied.artifacts += u64::from(artifact.output.is_some()),
            _ => {}
        }
        target.add(row).await?;
        if reported.elapsed() >= REPORT_EVERY {
            tracing::info!(jobs = copied.jobs, files = %ByteSize(copied.bytes), "copying");
            reported = Instant::now();
        }
    }
    while let Some(done) = copies.join_next().await {
        done??;
    }
    Ok(copied)
}
