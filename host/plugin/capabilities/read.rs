//! The `read` grant. WASI keeps every path, `..` and symlinks included, inside the folder.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::DynInputStream;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, HostDescriptor, OpenFlags, PathFlags,
};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use crate::archive::Folders;
use crate::plugin::guest::Guest;
use crate::plugin::halt::Halt;

const GRANT: &str = r#"read = { "/GUEST-PATH" = "HOST-FOLDER" }"#;

pub fn check(folders: &BTreeMap<String, PathBuf>) -> Result<()> {
    open(folders, &mut WasiCtxBuilder::new())
}

/// A folder's device and inode, if it is there.
pub type Identity = Option<(u64, u64)>;

pub fn identify(folders: &BTreeMap<String, PathBuf>) -> Vec<Identity> {
    folders.values().map(|path| path.metadata().ok().map(|it| (it.dev(), it.ino()))).collect()
}

/// Done for each instance, so that a folder that was replaced or mounted again is seen as it is now.
pub fn open(folders: &BTreeMap<String, PathBuf>, wasi: &mut WasiCtxBuilder) -> Result<()> {
    // A call with a folder has a thread to itself.
    wasi.allow_blocking_current_thread(!folders.is_empty());
    for (guest, host) in folders {
        wasi.preopened_dir(host, guest, FsPerms::ReadOnly)
            .map_err(anyhow::Error::from)
            .with_context(|| format!("cannot open the granted folder {}", host.display()))?;
    }
    Ok(())
}

/// A guest's libc asks for the folders when it first meets a path, and refuses by itself a path
/// that is in none. So this is all that the host sees of such a denial.
impl preopens::Host for Guest {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        if !self.terms.reads_files() {
            self.log.deny("reading files", GRANT);
        }
        preopens::Host::get_directories(&mut self.filesystem())
    }
}

impl Guest {
    fn count_files(&mut self) -> usize {
        // A stream keeps its file open after the descriptor is dropped.
        let handles = self.table.iter_mut();
        handles.filter(|it| it.is::<Descriptor>() || it.is::<DynInputStream>()).count()
    }

    pub(super) fn make_room_for_files(&mut self, more: usize) -> wasmtime::Result<()> {
        let open = self.count_files();
        Ok(self.open_files.cover(open + more).map_err(Halt)?)
    }

    /// Keeps only those of the files that are still open.
    pub fn give_back_descriptors(&mut self) {
        if self.open_files.has_loans() {
            let open = self.count_files();
            self.open_files.shrink_to(open);
        }
    }

    /// The same folders that the guest has, for the host to read on its behalf.
    pub(super) fn granted_folders(&mut self) -> wasmtime::Result<Folders> {
        let mut granted = Vec::new();
        for (handle, name) in preopens::Host::get_directories(self)? {
            if let Descriptor::Dir(folder) = self.table.delete(handle)? {
                granted.push((name, folder.dir));
            }
        }
        Ok(Folders::new(granted))
    }
}

type OpenAt = (Resource<Descriptor>, PathFlags, String, OpenFlags, DescriptorFlags);

/// Stands before WASI's `open-at`, so that a guest opens no more files than the host can spare.
pub fn count_open_files(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    // The version is that which `wasmtime-wasi` links.
    linker.instance("wasi:filesystem/types@0.2.12")?.func_wrap_async(
        "[method]descriptor.open-at",
        |mut store: StoreContextMut<'_, Guest>, (folder, follow, path, how, access): OpenAt| {
            Box::new(async move {
                let guest = store.data_mut();
                guest.make_room_for_files(1)?;
                Ok((match guest.filesystem().open_at(folder, follow, path, how, access).await {
                    Ok(file) => Ok(file),
                    Err(error) => Err(error.downcast()?),
                },))
            })
        },
    )
}
