//! What a worker and its launchers say to each other.
//!
//! A [`Setup`] and a [`Launch`] only go to the same binary, and may change freely. The rest also
//! passes between a worker that has restarted and the launchers of an earlier release. So it is only
//! added to, and each end passes over what it doesn't know.

use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use dunlin_core::{Bytes, Load, MilliCpus, Outcome, Recipients, Usage};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;

/// How often a launcher samples an attempt that has been running a while, until it is told otherwise.
pub(crate) const QUICKEST_PACE: Duration = Duration::from_secs(1);

/// A launcher's first message.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) host: String,
    /// The tree, and the launcher's own name in it.
    pub(crate) cgroup: Option<(Cgroup, String)>,
    /// The soft limit from before the worker raised its own.
    pub(crate) open_files: u64,
    /// It is inherited, and readable while the lease has lapsed.
    pub(crate) lease_timer: Option<RawFd>,
}

/// Those about an attempt are ignored when nothing runs, since they can cross an exit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Instruction {
    Launch(Box<Launch>),
    Warn(i32),
    Signal(i32, Recipients),
    Terminate,
    Kill,
    Freeze,
    Thaw,
    Yield(bool),
    Admit(Box<Guest>),
    /// Nobody is at the terminal of the guest with this key any more.
    Dismiss(u64),
    /// The longest time between samples, from now on.
    Pace(Duration),
    /// Exit, since there are more idle launchers than are worth keeping.
    Retire,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// With its CPU time so far.
    Sample(Load, Duration),
    /// The script has asked for it.
    Requeue,
    /// With its key.
    GuestExit(u64, Outcome),
    /// The attempt's last process is gone, and the launcher is free.
    Exit(Outcome, Usage),
}

/// One more process in a running attempt, on a terminal of its own.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Guest {
    pub(crate) key: u64,
    /// If there are none, it is the job's `SHELL`.
    pub(crate) arguments: Vec<String>,
    pub(crate) terminal: PathBuf,
    pub(crate) term: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) arguments: Vec<String>,
    /// It runs in place of the first argument.
    pub(crate) script: Option<String>,
    pub(crate) warns: Recipients,
    pub(crate) environment: Vec<String>,
    pub(crate) cwd: String,
    pub(crate) umask: u32,
    /// Whom to become, and the group if that is no account. `None` stays the worker's user.
    pub(crate) owner: Option<(String, Option<u32>)>,
    pub(crate) cpus: MilliCpus,
    pub(crate) mem: Option<Bytes>,
    /// Whether it is on reclaimed memory.
    pub(crate) is_evictable: bool,
    /// It takes the place of all three streams.
    pub(crate) terminal: Option<PathBuf>,
    pub(crate) stdout: Destination,
    /// `None` if it goes where standard output does.
    pub(crate) stderr: Option<Destination>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Destination {
    /// The file that the job named.
    pub(crate) named: Option<PathBuf>,
    pub(crate) truncate: bool,
    /// The worker's own file. There are both if the server can't read the named one, or if tasks
    /// share that, since it can't say which of them wrote what.
    pub(crate) kept: Option<PathBuf>,
    /// Where to cut the kept one short.
    pub(crate) limit: Option<u64>,
}
