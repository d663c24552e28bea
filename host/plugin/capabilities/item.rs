//! The `item` resource. A call has only one, so its handle carries nothing.

use std::sync::atomic::Ordering::Relaxed;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::files;
use super::limits::{self, CHECKPOINT, EMITTED, VALUE, VALUES, enforce, size};
use crate::artifacts::FileId;
use crate::engine::{Progress, ScheduleTick};
use crate::plugin::GuestExit;
use crate::plugin::bindings::host::{Host, HostItem, Item};
use crate::plugin::call::{Guest, Halt};
use crate::store::Artifact;

type This = Resource<Item>;

impl Host for Guest {}

impl HostItem for Guest {
    fn job_id(&mut self, _: This) -> Result<String> {
        Ok(self.call.item.job.to_string())
    }

    fn key(&mut self, _: This) -> Result<String> {
        Ok(self.call.item.to_string())
    }

    fn attempt(&mut self, _: This) -> Result<u32> {
        Ok(self.call.attempt)
    }

    fn input(&mut self, _: This) -> Result<String> {
        Ok(self.call.input.to_string())
    }

    fn request(&mut self, _: This) -> Result<String> {
        Ok(self.call.request.to_string())
    }

    fn config(&mut self, _: This) -> Result<String> {
        Ok(self.sandbox.settings.expose().to_owned())
    }

    fn meta(&mut self, _: This) -> Result<String> {
        let owner = Some(&self.call.owner).filter(|owner| !owner.is_empty());
        let schedule = self.call.tick.as_ref().map(ScheduleTick::from);
        let meta = serde_json::json!({"owner": owner, "priority": self.call.priority, "schedule": schedule});
        Ok(meta.to_string())
    }

    fn emit(&mut self, _: This, json: String) -> Result<Result<(), String>> {
        enforce(json.len() <= VALUE, || format!("emit limit: one value may be {}", size(VALUE)))?;
        if let Err(what) = crate::json::check(&json) {
            return Ok(Err(format!("an emitted value must be JSON, and this is {what}")));
        }
        self.emitted_bytes += json.len();
        enforce(self.call.emitted.len() < VALUES && self.emitted_bytes <= EMITTED, || {
            format!("emit limit: an item may emit {VALUES} values and {} in all", size(EMITTED))
        })?;
        self.call.emitted.push(json);
        Ok(Ok(()))
    }

    fn progress(&mut self, _: This, done: u64, total: Option<u64>) -> Result<()> {
        *self.call.live.progress.lock() = Some(Progress { done, total });
        Ok(())
    }

    fn should_stop(&mut self, _: This) -> Result<bool> {
        Ok(self.call.live.should_stop.load(Relaxed))
    }

    async fn checkpoint(&mut self, _: This, state: Vec<u8>) -> Result<Result<(), String>> {
        enforce(state.len() <= CHECKPOINT, || {
            format!(
                "checkpoint limit: its state may be {}; keep more in a scratch file",
                size(CHECKPOINT)
            )
        })?;
        let call = &mut self.call;
        self.zips.save(&mut call.files).await.map_err(|error| Halt(files::ending(error)))?;
        let saved = call.files.save().await.map_err(|error| Halt(files::ending(error)))?;
        if !call.store.checkpoint(state.clone(), saved, &call.emitted).await {
            return Err(Halt(GuestExit::Lost).into());
        }
        call.files.saved().await;
        call.last_checkpoint = Some(state);
        Ok(Ok(()))
    }

    fn last_checkpoint(&mut self, _: This) -> Result<Option<Vec<u8>>> {
        Ok(self.call.last_checkpoint.clone())
    }

    fn resume_after(&mut self, _: This, ms: u64) -> Result<()> {
        self.resume_after = limits::wait(ms);
        Ok(())
    }

    async fn hold_limits(&mut self, _: This, ms: u64) -> Result<()> {
        if let Some(limiter) = self.call.limiter.as_ref().filter(|_| ms > 0) {
            limiter.hold(limits::wait(ms)).await;
        }
        Ok(())
    }

    fn open_output(
        &mut self,
        _: This,
        name: String,
        media_type: String,
    ) -> Result<Result<Resource<FileId>, String>> {
        self.open_file(&name, Some(&media_type))
    }

    fn open_scratch(&mut self, _: This, name: String) -> Result<Result<Resource<FileId>, String>> {
        self.open_file(&name, None)
    }

    async fn artifacts(&mut self, _: This) -> Result<Vec<Resource<Artifact>>> {
        let inherited = self.call.store.inherited().await;
        inherited.into_iter().map(|artifact| Ok(self.table.push(artifact)?)).collect()
    }

    fn drop(&mut self, _: This) -> Result<()> {
        Ok(())
    }
}
