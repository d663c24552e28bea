//! Gives up on a client that stalls within a request's head, or stops reading. Hyper has one limit
//! for a head and the idle time before it, and none for writes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::CLIENT_TIMEOUT;

/// Where a connection is in its round of requests.
#[derive(Clone, Copy)]
pub enum Phase {
    Idle,
    /// A request's head has been on its way since then.
    Head(Instant),
    Request,
}

pub struct Impatient<'a> {
    stream: &'a mut TcpStream,
    phase: &'a Mutex<Phase>,
    head_due: Option<Pin<Box<Sleep>>>,
    /// Runs while writes make no progress.
    stalled: Option<Pin<Box<Sleep>>>,
}

impl<'a> Impatient<'a> {
    pub fn new(stream: &'a mut TcpStream, phase: &'a Mutex<Phase>) -> Self {
        Self { stream, phase, head_due: None, stalled: None }
    }
}

impl AsyncRead for Impatient<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, phase, head_due, .. } = self.get_mut();
        let (read, mut phase) = (Pin::new(stream).poll_read(cx, buffer), phase.lock());
        match *phase {
            Phase::Idle if read.is_ready() => {
                (*phase, *head_due) = (Phase::Head(Instant::now()), None)
            }
            Phase::Head(since) if read.is_pending() => {
                let due =
                    head_due.get_or_insert_with(|| Box::pin(sleep_until(since + CLIENT_TIMEOUT)));
                ready!(due.as_mut().poll(cx));
                return Poll::Ready(Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "the headers came too slowly",
                )));
            }
            _ => {}
        }
        read
    }
}

impl AsyncWrite for Impatient<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, stalled, .. } = self.get_mut();
        if let Poll::Ready(written) = Pin::new(stream).poll_write_vectored(cx, slices) {
            *stalled = None;
            return Poll::Ready(written);
        }
        ready!(stalled.get_or_insert_with(|| Box::pin(sleep(CLIENT_TIMEOUT))).as_mut().poll(cx));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client stopped reading")))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
