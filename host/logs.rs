//! The way from a serving host's threads to stderr. No thread waits for the log's reader: lines
//! queue up in a bounded buffer, and those that do not fit are counted.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// As much again can be on its way out.
const BUFFER: usize = 4 << 20;
/// A reader that takes this long over one write has stalled, and the exit does not wait for it.
const STALLED_AFTER: Duration = Duration::from_millis(250);
const WRITTEN_AT_ONCE: usize = 32 << 10;

static IS_BUFFERED: AtomicBool = AtomicBool::new(false);
static DROPPED: AtomicU64 = AtomicU64::new(0);
static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), writing_since: None });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    lines: Vec<u8>,
    writing_since: Option<Instant>,
}

/// Takes a whole line in each write.
pub struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !IS_BUFFERED.load(Relaxed) {
            return io::stderr().write(line);
        }
        let mut queue = QUEUE.lock();
        if queue.lines.len() + line.len() > BUFFER {
            DROPPED.fetch_add(1, Relaxed);
        } else {
            queue.lines.extend_from_slice(line);
            CHANGED.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// From here on lines are queued. Until then they are written at once, as a command's should be.
pub fn buffer() -> io::Result<()> {
    std::thread::Builder::new().name("log".into()).spawn(write_for_ever)?;
    IS_BUFFERED.store(true, Relaxed);
    // The usual hook writes to stderr itself, ahead of the unwinding that starts the stop.
    std::panic::set_hook(Box::new(|panic| tracing::error!("the host {panic}")));
    Ok(())
}

pub fn dropped() -> u64 {
    DROPPED.load(Relaxed)
}

fn write_for_ever() {
    let mut reported = 0;
    loop {
        let mut queue = QUEUE.lock();
        queue.writing_since = None;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let lines = std::mem::take(&mut queue.lines);
        queue.writing_since = Some(Instant::now());
        drop(queue);

        let mut is_read = true;
        for piece in lines.chunks(WRITTEN_AT_ONCE) {
            is_read = write_out(piece).is_ok();
            if !is_read {
                DROPPED.fetch_add(piece.split(|byte| *byte == b'\n').count() as u64 - 1, Relaxed);
            }
            QUEUE.lock().writing_since = Some(Instant::now());
        }
        let lost = dropped();
        if is_read && lost > reported {
            tracing::warn!(
                lines = lost - reported,
                "the log's reader fell behind, so lines were dropped"
            );
            // Unless the report itself may have found no room.
            reported = if dropped() == lost { lost } else { reported };
        }
    }
}

/// A pipe that is shared with the parent may have been made non-blocking.
fn write_out(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match io::stderr().write(bytes) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_millis(5));
            }
            ended => return ended.and(Err(io::ErrorKind::WriteZero.into())),
        }
    }
    Ok(())
}

/// Gives the last lines up to `patience` to get out, unless the reader has stalled.
pub fn flush(patience: Duration) {
    let (mut queue, end) = (QUEUE.lock(), Instant::now() + patience);
    while !queue.lines.is_empty() || queue.writing_since.is_some() {
        let until = end.min(queue.writing_since.unwrap_or_else(Instant::now) + STALLED_AFTER);
        if until <= Instant::now() {
            return;
        }
        CHANGED.wait_until(&mut queue, until);
    }
}
