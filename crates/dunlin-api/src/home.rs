//! The directory that holds a server's state, and what is in it.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use dunlin_core::{AttemptId, JobId};

use crate::Stream;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    dir: PathBuf,
}

/// The server's socket, by a path that is short however deep the home is. The kernel takes only
/// 107 bytes, so it goes through an open handle on the directory.
#[derive(Debug)]
pub struct Socket {
    pub path: PathBuf,
    _dir: File,
}

impl Home {
    /// `dir` must be absolute, since the server and worker leave the current directory.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)
    }

    pub fn socket(&self) -> io::Result<Socket> {
        let dir = File::open(&self.dir)?;
        Ok(Socket { path: format!("/proc/self/fd/{}/socket", dir.as_raw_fd()).into(), _dir: dir })
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("dunlin.db")
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("server.log")
    }

    /// Held by a client while it starts the server, so that the others wait rather than race.
    pub fn start_lock(&self) -> io::Result<File> {
        self.lock_file("start.lock")
    }

    /// Held by the server, for life.
    pub fn server_lock(&self) -> io::Result<File> {
        self.lock_file("server.lock")
    }

    /// Held by the worker, for life.
    pub fn worker_lock(&self) -> io::Result<File> {
        self.lock_file("worker.lock")
    }

    /// Held by a worker and its launchers together, so that it is free only when the last of
    /// their tasks is gone. It also says where a successor should look for leftovers.
    pub fn launchers_lock(&self) -> io::Result<File> {
        self.lock_file("launchers.lock")
    }

    pub fn outputs(&self) -> PathBuf {
        self.dir.join("output")
    }

    pub fn job_outputs(&self, job: JobId) -> PathBuf {
        self.outputs().join(job.to_string())
    }

    /// Where the worker keeps an attempt's output, if there is any. `task` is its number.
    pub fn output(&self, attempt: AttemptId, task: u64, stream: Stream) -> PathBuf {
        self.job_outputs(attempt.job).join(format!("{task}.{}.{stream}", attempt.number))
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.dir.join(name);
        let opened =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&path);
        opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}
