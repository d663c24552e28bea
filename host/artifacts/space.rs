//! Whether the disks that the host writes to have `min_free_space` left.

use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use tokio::sync::watch;

use crate::alarm::{Alarm, Trouble};

#[derive(Clone)]
pub struct Space {
    folders: Arc<[PathBuf]>,
    low: watch::Sender<bool>,
    alarm: Alarm,
}

impl Space {
    pub(super) fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders: folders.into(), low: watch::Sender::new(false), alarm: Alarm::default() }
    }

    pub fn is_low(&self) -> bool {
        *self.low.borrow()
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.alarm.trouble()
    }

    /// Returns once there is room.
    pub async fn room(&self) {
        // It cannot fail: `self` holds the sender.
        let _ = self.low.subscribe().wait_for(|low| !low).await;
    }

    /// Looks at the disks again. It blocks.
    pub fn measure(&self, minimum: ByteSize) {
        // A disk with no room at all is short of it whatever the config says.
        let minimum = minimum.max(ByteSize::kib(64));
        let short = self.folders.iter().find(|folder| {
            // A folder that cannot be measured will fail its writes, which says more.
            rustix::fs::statvfs(*folder)
                .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < minimum.as_u64())
        });
        match short {
            Some(folder) => self.alarm.raise(
                "free disk space is below min_free_space",
                format!(
                    "less than min_free_space ({minimum}) is free in {}: refusing jobs, and writers wait",
                    folder.display()
                ),
            ),
            None => self.alarm.clear("there is enough free space again"),
        }
        self.low.send_replace(short.is_some());
    }
}
