//! Where one of an attempt's two streams goes.
//!
//! The task writes to a pipe, and we write the files. So the worker's file need not exist until
//! there is a byte for it, a full disk is noticed, and `> /dev/stdout` truncates nothing.

use std::fs::{self, DirBuilder, File};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use dunlin_core::Bytes;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::statvfs::fstatvfs;

use crate::launch::Destination;

const CHUNK_BYTES: usize = 64 << 10;
/// Output stops short of filling a disk by this, or by a tenth of a small one, since the store may
/// be on it too. The disk is asked after each `CHECK_EVERY` bytes.
const HEADROOM: u64 = 128 << 20;
const CHECK_EVERY: u64 = 256 << 10;

pub(super) struct Output {
    /// We keep the task's end open too, which spares us a wake-up when the task closes it.
    for_task: OwnedFd,
    /// `None` if the task writes directly, to a device or FIFO that could block us.
    pipe: Option<PipeReader>,
    /// Each is opened by the first write, unless it already is.
    files: Vec<(PathBuf, Option<File>)>,
    written: Bytes,
    /// Whether it only stands for the other stream.
    pub(super) is_shared: bool,
}

impl Output {
    /// An error names the path.
    pub(super) fn open(Destination { named, truncate, kept }: Destination) -> Result<Self, String> {
        let mut files = Vec::from_iter(kept.map(|path| (path, None)));
        if let Some(path) = named {
            let naming = |error| format!("{path:?}: {error}");
            let file = open_named(&path).map_err(naming)?;
            if !file.metadata().map_err(naming)?.is_file() {
                return Ok(Self::direct(file.into()));
            }
            if truncate {
                file.set_len(0).map_err(naming)?;
            }
            files.push((path, Some(file)));
        }
        let (reader, writer) = io::pipe().map_err(|error| error.to_string())?;
        Ok(Self { pipe: Some(reader), files, ..Self::direct(writer.into()) })
    }

    /// The same stream again, so that the two keep their order.
    pub(super) fn share(&self) -> Result<Self, String> {
        let for_task = self.for_task.try_clone().map_err(|error| error.to_string())?;
        Ok(Self { is_shared: true, ..Self::direct(for_task) })
    }

    fn direct(for_task: OwnedFd) -> Self {
        Self { for_task, pipe: None, files: Vec::new(), written: Bytes(0), is_shared: false }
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
        for (path, file) in &mut self.files {
            let written = match file {
                Some(file) if is_time_to_check => {
                    file.write_all(bytes).and_then(|()| check_headroom(file))
                }
                Some(file) => file.write_all(bytes),
                None => create_kept(path).and_then(|new| file.insert(new).write_all(bytes)),
            };
            written.map_err(|error| {
                format!("cannot write its output to {}: {error}", path.display())
            })?;
        }
        Ok(())
    }
}

fn check_headroom(file: &File) -> io::Result<()> {
    let disk = fstatvfs(file)?;
    let [free, whole] =
        [disk.blocks_available(), disk.blocks()].map(|blocks| blocks * disk.fragment_size());
    if free < HEADROOM.min(whole / 10) {
        return Err(io::Error::other(format!(
            "the disk is full: no space is left but its last {}",
            Bytes(free)
        )));
    }
    Ok(())
}

fn create_kept(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Always appends, since other tasks may write to the same file.
fn open_named(path: &Path) -> io::Result<File> {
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
    Ok(file)
}
