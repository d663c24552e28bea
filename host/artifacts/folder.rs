//! Parts as files in a local or shared folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;

use super::Blobs;

pub struct Folder {
    root: PathBuf,
}

impl Folder {
    pub fn open(root: PathBuf) -> Result<Self> {
        make_folder(&root).with_context(|| format!("cannot create {}", root.display()))?;
        Ok(Self { root })
    }

    async fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.root.join(key);
        let task = move || work(&path).with_context(|| path.display().to_string());
        tokio::task::spawn_blocking(task).await?
    }
}

/// Creates a private folder and its parents so that they survive a power loss.
fn make_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    unless(DirBuilder::new().mode(0o700).create(path), &[ErrorKind::AlreadyExists])?;
    File::open(parent)?.sync_all()
}

fn unless<T>(result: io::Result<T>, harmless: &[ErrorKind]) -> io::Result<Option<T>> {
    match result {
        Err(error) if harmless.contains(&error.kind()) => Ok(None),
        other => other.map(Some),
    }
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    File::open(folder)?.sync_all()
}

#[async_trait]
impl Blobs for Folder {
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        // On a full disk, half a part would hold on to the room that commits need.
        self.at(key, move |path| write(path, &bytes).inspect_err(|_| drop(fs::remove_file(path))))
            .await
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        // Made here, since each thread that reads would otherwise keep megabytes of its own for these.
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.at(key, move |path| {
            let read =
                File::open(path).and_then(|file| file.read_exact_at(&mut bytes, range.start));
            Ok(unless(read, &[ErrorKind::NotFound, ErrorKind::UnexpectedEof])?
                .map(|()| bytes.into()))
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.at(prefix, |path| {
            let entries = unless(fs::read_dir(path), &[ErrorKind::NotFound])?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        })
        .await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.at(key, |path| unless(fs::remove_file(path), &[ErrorKind::NotFound]).map(drop)).await
    }

    async fn prune(&self, prefix: &str) -> Result<()> {
        let harmless = &[ErrorKind::NotFound, ErrorKind::DirectoryNotEmpty];
        self.at(prefix, |path| unless(fs::remove_dir(path), harmless).map(drop)).await
    }
}
