//! Where one of an attempt's two streams goes.
//!
//! The task writes to a pipe, and we write the files. So the worker's file need not exist until
//! there is a byte for it, a full disk is noticed, and `> /dev/stdout` truncates nothing.

use std::fs::{self, DirBuilder, File};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use dunlin_api::account::Owner;
use dunlin_api::disk::check_headroom;
use dunlin_core::Bytes;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::owner::as_owner;
use crate::launchers::messages::Destination;

const CHUNK_BYTES: usize = 64 << 10;
/// How many bytes are written before the disk is asked again whether it has room.
const CHECK_EVERY: u64 = 256 << 10;

pub(super) struct Output {
    /// We keep the task's end open too, which spares us a wake-up when the task closes it.
    for_task: OwnedFd,
    /// `None` if the task writes directly, to a device or FIFO that could block us.
    pipe: Option<PipeReader>,
    named: Option<(PathBuf, File)>,
    owner: Option<Owner>,
    /// The worker's own, which the first write makes.
    kept: Option<(PathBuf, Option<File>)>,
    limit: u64,
    written: Bytes,
    /// Whether it only stands for the other stream.
    pub(super) is_shared: bool,
}

impl Output {
    /// Call it as the owner. An error names the path.
    pub(super) fn open(destination: Destination, owner: Option<Owner>) -> Result<Self, String> {
        let mut named = None;
        if let Some(path) = destination.named {
            let naming = |error| format!("{path:?}: {error}");
            let file = open_named(&path).map_err(naming)?;
            if !file.metadata().map_err(naming)?.is_file() {
                return Ok(Self::direct(file.into()));
            }
            if destination.truncate {
                file.set_len(0).map_err(naming)?;
            }
            named = Some((path, file));
        }
        let (reader, writer) = io::pipe().map_err(|error| error.to_string())?;
        Ok(Self {
            pipe: Some(reader),
            named,
            owner,
            kept: destination.kept.map(|path| (path, None)),
            limit: destination.limit.unwrap_or(u64::MAX),
            ..Self::direct(writer.into())
        })
    }

    /// The same stream again, so that the two keep their order.
    pub(super) fn share(&self) -> Result<Self, String> {
        let for_task = self.for_task.try_clone().map_err(|error| error.to_string())?;
        Ok(Self { is_shared: true, ..Self::direct(for_task) })
    }

    pub(super) fn direct(for_task: OwnedFd) -> Self {
        Self {
            for_task,
            pipe: None,
            named: None,
            owner: None,
            kept: None,
            limit: 0,
            written: Bytes(0),
            is_shared: false,
        }
    }

    pub(super) fn for_task(&self) -> BorrowedFd<'_> {
        self.for_task.as_fd()
    }

    pub(super) fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn written(&self) -> Bytes {
        self.written
    }

    /// Moves one chunk from the pipe, which must be readable, to the files.
    pub(super) fn pump(&mut self) -> Result<(), String> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let mut chunk = [0; CHUNK_BYTES];
        let length =
            pipe.read(&mut chunk).map_err(|error| format!("cannot read its output: {error}"))?;
        self.write(&chunk[..length])
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        let before = self.written.0;
        self.written.0 += bytes.len() as u64;
        let is_time_to_check = before / CHECK_EVERY != self.written.0 / CHECK_EVERY;
        let append = |mut file: &File, bytes| {
            file.write_all(bytes)?;
            if is_time_to_check { check_headroom(file) } else { Ok(()) }
        };
        let failed =
            |path: &Path, error| format!("cannot write its output to {}: {error}", path.display());
        if let Some((path, file)) = &self.named {
            // Root would pass over the owner's disk quota.
            as_owner(self.owner.as_ref(), || append(file, bytes))
                .flatten()
                .map_err(|it| failed(path, it))?;
        }
        let Some((path, file)) = self.kept.as_mut().filter(|_| before <= self.limit) else {
            return Ok(());
        };
        let file = match file {
            Some(file) => file,
            None => file.insert(create_kept(path).map_err(|it| failed(path, it))?),
        };
        let room = usize::try_from(self.limit - before).unwrap_or(usize::MAX);
        let mut written = append(file, &bytes[..room.min(bytes.len())]);
        if bytes.len() > room {
            let rest = self
                .named
                .as_ref()
                .map_or("dropped; use --output for more".into(), |(named, _)| {
                    format!("only in {}", named.display())
                });
            written = written.and_then(|()| {
                writeln!(
                    file,
                    "\ndunlin: what is past server.output, {}, is {rest}",
                    Bytes(self.limit)
                )
            });
        }
        written.map_err(|it| failed(path, it))
    }
}

fn create_kept(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Always appends, since other tasks may write to the same file.
fn open_named(path: &Path) -> io::Result<File> {
    // Without O_NONBLOCK, a FIFO that nobody reads would hang the launcher.
    let open = || {
        File::options()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
    };
    let file = open().or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| open())
        }
        _ => Err(error),
    })?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    Ok(file)
}
