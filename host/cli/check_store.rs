//! `drainline check --store`

use std::collections::BTreeSet;
use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::terminal::printable;
use crate::artifacts::{Artifacts, part_key};
use crate::config::Config;
use crate::engine::{ItemId, Output};
use crate::store::survey::{Survey, survey};

/// Each holds one part, of a few MiB, in memory.
const FILES_AT_ONCE: usize = 8;

pub async fn run(config: &Config) -> Result<()> {
    let Survey { identity, mut faults, jobs, files } = survey(config).await?;
    let artifacts = Artifacts::open(config, &identity).await?;
    let verify = async |found: &(ItemId, Output)| {
        let damage = artifacts.verify(found.0, &found.1, |_, _| Ok(())).await?;
        anyhow::Ok((!damage.is_empty()).then(|| (found.clone(), damage)))
    };
    let checked = stream::iter(&files).map(verify).buffered(FILES_AT_ONCE);
    let damaged: Vec<_> = checked.try_filter_map(async |found| Ok(found)).try_collect().await?;
    if !damaged.is_empty() {
        // A running host may have removed a part since, which is no fault if nothing names it now.
        let named = BTreeSet::from_iter(survey(config).await?.files.iter().flat_map(keys));
        for (found, damage) in
            damaged.iter().filter(|(found, _)| keys(found).all(|key| named.contains(&key)))
        {
            let (item, name) = (found.0, &found.1.name);
            faults.extend(
                damage.iter().map(|damage| format!("item {item}: its file {name}: {damage}")),
            );
        }
    }

    let mut out = stdout().lock();
    faults.iter().try_for_each(|fault| writeln!(out, "{}", printable(fault)))?;
    let size = ByteSize(files.iter().flat_map(|(_, file)| &file.parts).map(|part| part.size).sum());
    writeln!(out, "checked jobs: {jobs}, files: {} ({size})", files.len())?;
    let place = config.artifacts.as_ref().filter(|_| !damaged.is_empty());
    let place =
        place.map(|place| format!("; the files were looked for in {place}")).unwrap_or_default();
    ensure!(faults.is_empty(), "the store is damaged; faults found: {}{place}", faults.len());
    Ok(writeln!(out, "the store is sound")?)
}

fn keys((item, file): &(ItemId, Output)) -> impl Iterator<Item = String> {
    file.parts.iter().map(|part| part_key(*item, part))
}
