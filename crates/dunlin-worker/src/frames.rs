//! How a worker talks to the processes that it starts of its own binary: over a socket that is their
//! standard input. It is JSON, since after a restart in place they are of different releases.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

/// What has been read, and is not yet a whole frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unread(Vec<u8>);

impl Unread {
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    /// It passes over messages that it doesn't know.
    pub(crate) fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            let mut rest = &self.0[..];
            let message = read_frame(&mut rest)?;
            self.0.drain(..self.0.len() - rest.len());
            if message.is_some() {
                return message;
            }
        }
    }
}

/// `None` once the sender is gone.
pub(crate) async fn read_some(from: &mut OwnedReadHalf) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    from.read_buf(&mut bytes).await.ok().filter(|length| *length > 0).map(|_| bytes)
}

pub(crate) struct Frames(OwnedReadHalf, Unread);

impl Frames {
    pub(crate) fn new(from: OwnedReadHalf) -> Self {
        Self(from, Unread::default())
    }

    /// `None` once the sender is gone.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.1.next() {
                None => self.1.add(&read_some(&mut self.0).await?),
                message => return message,
            }
        }
    }
}

/// A command that runs this very binary even if its file has since been replaced, and our end of
/// its socket.
pub(crate) fn helper(role: &str) -> io::Result<(Command, OwnedReadHalf, OwnedWriteHalf)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let (from, to) = UnixStream::from_std(ours)?.into_split();
    let mut command = Command::new("/proc/self/exe");
    command.arg0("dunlin").arg(role).stdin(OwnedFd::from(theirs));
    Ok((command, from, to))
}

/// A message with its length before it, in four bytes, big end first.
pub(crate) fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; 4];
    serde_json::to_writer(&mut frame, message)
        .expect("our messages are plain data, with UTF-8 paths");
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

/// `None` once the sender is gone. Otherwise the next [`frame`]'s message, if it is one that we know.
pub(crate) fn read_frame<T: DeserializeOwned>(mut from: impl Read) -> Option<Option<T>> {
    let mut length = [0; 4];
    from.read_exact(&mut length).ok()?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut message).ok()?;
    Some(serde_json::from_slice(&message).ok())
}
