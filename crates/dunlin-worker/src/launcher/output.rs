//! Where one of an attempt's two streams goes.

use std::fs::{self, DirBuilder, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use dunlin_core::Bytes;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::launch::Destination;

const CHUNK_BYTES: usize = 64 << 10;

pub(super) enum Output {
    /// The task writes to the file itself.
    Named(File),
    /// The task writes to a pipe, so that the file need not exist until there is a byte for it.
    /// We keep the writing end too, which spares us a wake-up when the task closes its own.
    Kept {
        reader: PipeReader,
        writer: PipeWriter,
        path: PathBuf,
        file: Option<File>,
        written: Bytes,
    },
}

impl Output {
    pub(super) fn open(destination: Destination) -> Result<Self, (PathBuf, io::Error)> {
        match destination {
            Destination::Named { path, truncate } => {
                open_named(&path, truncate).map(Self::Named).map_err(|error| (path, error))
            }
            Destination::Kept(path) => match io::pipe() {
                Ok((reader, writer)) => {
                    Ok(Self::Kept { reader, writer, path, file: None, written: Bytes(0) })
                }
                Err(error) => Err((path, error)),
            },
        }
    }

    pub(super) fn for_task(&self) -> BorrowedFd<'_> {
        match self {
            Self::Named(file) => file.as_fd(),
            Self::Kept { writer, .. } => writer.as_fd(),
        }
    }

    pub(super) fn pipe(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Named(_) => None,
            Self::Kept { reader, .. } => Some(reader.as_fd()),
        }
    }

    pub(super) fn written(&self) -> Bytes {
        match self {
            Self::Named(_) => Bytes(0),
            Self::Kept { written, .. } => *written,
        }
    }

    /// Moves one chunk from the pipe, which must be readable, to the file.
    pub(super) fn pump(&mut self) -> Result<(), String> {
        let Self::Kept { reader, path, file, written, .. } = self else { return Ok(()) };
        let mut chunk = [0; CHUNK_BYTES];
        let mut copy = || {
            let length = reader.read(&mut chunk)?;
            *written = Bytes(written.0 + length as u64);
            let file = match file {
                Some(file) => file,
                None => file.insert(create_kept(path)?),
            };
            file.write_all(&chunk[..length])
        };
        copy().map_err(|error| format!("cannot write its output to {}: {error}", path.display()))
    }
}

fn create_kept(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Always appends, since the other stream or other tasks may write to the same file.
fn open_named(path: &Path, truncate: bool) -> io::Result<File> {
    // Without O_NONBLOCK, a FIFO that nobody reads would hang the launcher.
    let open =
        || File::options().append(true).create(true).custom_flags(libc::O_NONBLOCK).open(path);
    let file = open().or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| open())
        }
        _ => Err(error),
    })?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    if truncate && file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}
