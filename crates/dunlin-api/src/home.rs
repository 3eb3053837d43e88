//! The directory that holds a server's state, and what is in it.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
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

    /// Where a server that root runs as a service has a second socket.
    pub fn shared() -> Self {
        Self::new("/run/dunlin".into())
    }

    /// For a worker that joins over the network. Each name has its own.
    pub fn of_worker(&self, name: &str) -> Self {
        Self::new(self.dir.join("workers").join(name))
    }

    /// Tells this directory's worker from every other. Call it with the directory's lock held.
    pub fn identity(&self) -> io::Result<String> {
        let path = self.dir.join("identity");
        if !fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
            fs::write(&path, uuid::Uuid::new_v4().to_string())?;
        }
        // Machines that were cloned from one image have the same file.
        let host = nix::unistd::gethostname()?;
        Ok(format!("{}@{}", fs::read_to_string(path)?.trim(), host.to_string_lossy()))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)
    }

    pub fn socket(&self) -> io::Result<Socket> {
        // Other users may pass through a shared server's home, but not list it.
        let dir = OpenOptions::new().read(true).custom_flags(nix::libc::O_PATH).open(&self.dir)?;
        Ok(Socket { path: format!("/proc/self/fd/{}/socket", dir.as_raw_fd()).into(), _dir: dir })
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("dunlin.db")
    }

    /// There once the home has had a server on PostgreSQL. It says which cluster the output is of.
    pub fn postgres_marker(&self) -> PathBuf {
        self.dir.join("store-is-postgres")
    }

    /// A copy of the cluster's own, for programs such as `curl`.
    pub fn certificate(&self) -> PathBuf {
        self.dir.join("cluster.crt")
    }

    /// The port that a server which was told of none has chosen, for its pools' workers.
    pub fn pool_port(&self) -> PathBuf {
        self.dir.join("pool.port")
    }

    /// For the logs of its allocations.
    pub fn pool_dir(&self, id: &str) -> PathBuf {
        self.dir.join("pools").join(id)
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("server.log")
    }

    /// Of the server's own worker, as long as that holds its lock.
    pub fn worker_pid(&self) -> PathBuf {
        self.dir.join("worker.pid")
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

    /// The lock is taken shared, or two who look at once would take each other for a worker.
    pub fn has_worker(&self) -> bool {
        self.worker_lock().is_ok_and(|lock| lock.try_lock_shared().is_err())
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
