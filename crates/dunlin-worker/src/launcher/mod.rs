//! The launcher: a small process that stands above one attempt at a time.
//!
//! It is a subreaper, so whatever a task forks, and however it detaches, stays its descendant.
//! It reports an exit only when no descendant is left, and if the worker dies it kills them all.

mod attempt;
mod enclosure;
mod guests;
mod meter;
mod output;
mod owner;
mod script;
mod start;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::Context;
use dunlin_core::Usage;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use serde::de::DeserializeOwned;

use self::attempt::Attempt;
use self::enclosure::Enclosure;
use self::owner::Accounts;
use crate::frames::{frame, read_frame};
use crate::launchers::limit_open_files;
use crate::launchers::messages::{Instruction, Notice, QUICKEST_PACE, Setup};
use crate::sys::{self, Spawner};

struct Launcher {
    host: String,
    control: Control,
    child_exits: SignalFd,
    spawner: Spawner,
    enclosure: Enclosure,
    null: File,
    pace: Duration,
    accounts: Accounts,
    lease_timer: Option<OwnedFd>,
}

impl Launcher {
    fn lease_has_lapsed(&self) -> bool {
        self.lease_timer.as_ref().is_some_and(|timer| is_ready(timer.as_fd(), PollFlags::POLLIN))
    }
}

fn is_ready(fd: BorrowedFd, to: PollFlags) -> bool {
    poll(&mut [PollFd::new(fd, to)], PollTimeout::ZERO) == Ok(1)
}

/// The socket to the worker.
struct Control(UnixStream);

impl Control {
    /// `None` once the worker is gone, and within that if the message is of a later release.
    fn receive<T: DeserializeOwned>(&mut self) -> Option<Option<T>> {
        read_frame(&self.0)
    }

    /// If the worker is gone, the next `receive` says so.
    fn send(&mut self, notice: &Notice) {
        self.0.write_all(&frame(notice)).ok();
    }

    /// A worker that hangs must not hold up a launcher that has a task to watch.
    fn offer(&mut self, notice: &Notice) {
        if is_ready(self.0.as_fd(), PollFlags::POLLOUT) {
            self.send(notice);
        }
    }
}

/// Serves the worker on standard input until it goes.
pub fn run_launcher() -> anyhow::Result<()> {
    nix::sys::prctl::set_name(c"dunlin-launcher")?;
    nix::sys::prctl::set_child_subreaper(true)?;
    // Only SIGKILL takes a launcher from its task, and not one sent to the worker's group.
    nix::unistd::setsid().ok();
    SigSet::all().thread_block()?;
    sys::restore_default_signals();

    let mut control = Control(io::stdin().as_fd().try_clone_to_owned()?.into());
    let Setup { host, cgroup, open_files, lease_timer } =
        control.receive().flatten().context("only a worker can start a launcher")?;
    limit_open_files(open_files)?;
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    let mut launcher = Launcher {
        host,
        control,
        child_exits: SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?,
        spawner: Spawner::new()?,
        enclosure: Enclosure::new(cgroup),
        null: File::open("/dev/null")?,
        pace: QUICKEST_PACE,
        accounts: Accounts::default(),
        lease_timer: lease_timer.map(sys::take_inherited).transpose()?,
    };

    while let Some(instruction) = launcher.control.receive() {
        match instruction {
            Some(Instruction::Launch(launch)) => {
                let (outcome, usage) = match launcher.start(*launch) {
                    Ok(started) => Attempt::new(started).see_through(&mut launcher),
                    Err(failure) => (failure, Usage::default()),
                };
                launcher.control.send(&Notice::Exit(outcome, usage));
                launcher.enclosure.tidy();
            }
            Some(Instruction::Pace(pace)) => launcher.pace = pace,
            Some(Instruction::Retire) => return Ok(()),
            _ => {}
        }
    }
    launcher.enclosure.leave();
    Ok(())
}
