//! Keeps the stored schedules in step with the config. Where hosts' configs differ, a schedule stays
//! while any live host has it, as the last of them to start or change it has it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::future::try_join_all;

use super::LOOK_EVERY;
use crate::engine::ticks::{Remover, ScheduleChange, read};
use crate::pipeline::{Host, Schedules, Setup};

pub struct Configured {
    schedules: Schedules,
    /// When it last compared them, and with what.
    checked: Option<(Instant, Arc<Setup>)>,
}

impl Configured {
    pub fn new(host: &Arc<Host>) -> Self {
        Self { schedules: Schedules(host.clone()), checked: None }
    }

    /// False if the store does not yet show what this host has announced.
    pub(super) async fn keep_up(&mut self, setup: &Arc<Setup>) -> Result<bool> {
        let is_fresh =
            |(at, seen): &(Instant, _)| at.elapsed() < LOOK_EVERY && Arc::ptr_eq(seen, setup);
        if self.checked.as_ref().is_some_and(is_fresh) {
            return Ok(true);
        }
        let (host, own) = (&self.schedules.0, setup.fingerprints());
        let found = read::configured(&mut host.store.clone()).await?;
        if !found
            .iter()
            .map(|(name, it)| (&**name, it))
            .eq(own.iter().map(|(name, it)| (&**name, it)))
        {
            // They are read second, and a host stores nothing before it has said what it has.
            let (this, others): (Vec<_>, Vec<_>) =
                host.store.hosts().await?.into_iter().partition(|it| it.id == host.about.id);
            if !this.iter().any(|this| this.schedules == own) {
                return Ok(false);
            }
            let theirs =
                |name: &str| Vec::from_iter(others.iter().filter_map(|it| it.schedules.get(name)));
            let (before, mut changes) =
                (host.schedules_stored.borrow().clone().unwrap_or_default(), Vec::new());
            for (name, draft) in &setup.schedules {
                let (mine, found) = (draft.configured.as_ref(), found.get(name));
                let is_backed = found.is_some_and(|found| theirs(name).contains(&found));
                if found != mine && (!is_backed || before.get(&**name) != mine) {
                    changes.push((name, ScheduleChange::Set(draft.clone())));
                }
            }
            let gone =
                found.keys().filter(|name| !own.contains_key(&***name) && theirs(name).is_empty());
            changes.extend(gone.map(|name| (name, ScheduleChange::Remove(Remover::Config))));
            try_join_all(Vec::from_iter(
                changes.into_iter().map(|(name, it)| self.schedules.edit(name, it)),
            ))
            .await?;
        }
        host.schedules_stored.send_replace(Some(own));
        self.checked = Some((Instant::now(), setup.clone()));
        Ok(true)
    }
}
