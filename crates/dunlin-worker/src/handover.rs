//! What a worker leaves itself when it restarts in place.
//!
//! It calls `exec`, so its pid, its locks and its children stay, and no launcher notices. The rest is
//! in here, as JSON in a file that is only in memory. A later release must be able to read it: fields
//! are only added, with defaults, and `handover.json` holds the reader to that.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use dunlin_api::restart::TAKE_OVER;
use dunlin_core::{AttemptId, Incarnation};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::machine::Machine;
use crate::shaper::handle::Needs;
use crate::{gpus, launchers, terminals, uploads};

/// How a worker comes to start.
#[derive(Clone, Debug, Default)]
pub struct StartMode {
    /// The file that its predecessor left.
    pub handover: Option<PathBuf>,
    /// Whether it is only to say if it could take over.
    pub is_rehearsal: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    /// This very file, and the locks of the home and of the launchers.
    pub(crate) file: RawFd,
    pub(crate) home_lock: Option<RawFd>,
    pub(crate) launchers_lock: RawFd,
    pub(crate) name: String,
    pub(crate) incarnation: Incarnation,
    pub(crate) tree: Option<Cgroup>,
    pub(crate) born: Duration,
    pub(crate) lease_timer: Option<RawFd>,
    pub(crate) stay_ends: Option<Duration>,
    pub(crate) node: dunlin_core::Handover,
    pub(crate) launchers: launchers::Handover,
    pub(crate) uploads: uploads::Handover,
    pub(crate) gpus: gpus::Handover,
    pub(crate) terminals: terminals::Handover,
    /// The shaper leaves when its socket closes, and the successor starts another.
    pub(crate) shaper: Option<i32>,
    pub(crate) needs: Vec<(AttemptId, Needs)>,
}

impl StartMode {
    /// Fails if this is not the machine whose tasks are to be kept.
    pub(crate) fn read(&self, machine: &Machine) -> anyhow::Result<Option<Handover>> {
        let Some(path) = &self.handover else { return Ok(None) };
        let handover: Handover = serde_json::from_slice(&fs::read(path)?).context(
            "it can't read what this release leaves it; drain the worker, and start it anew",
        )?;
        ensure!(handover.name == machine.name, "it would be called {}", machine.name);
        let is_same = |place: &u16| {
            handover.gpus.devices.get(usize::from(*place))
                == machine.gpus.devices.get(usize::from(*place))
        };
        ensure!(
            handover.node.attempts().flat_map(|(_, gpus)| gpus).all(is_same),
            "it would not have the GPUs that tasks hold"
        );
        Ok(Some(handover))
    }
}

/// The descriptors that a [`Handover`] names.
#[derive(Default)]
pub(crate) struct KeptFiles<'a>(Vec<BorrowedFd<'a>>);

impl<'a> KeptFiles<'a> {
    pub(crate) fn leave(&mut self, open: &'a impl AsFd) -> RawFd {
        self.0.push(open.as_fd());
        open.as_fd().as_raw_fd()
    }

    pub(crate) fn set_outlives_exec(&self, outlives: bool) -> nix::Result<()> {
        let flags = if outlives { FdFlag::empty() } else { FdFlag::FD_CLOEXEC };
        self.0.iter().try_for_each(|fd| fcntl(fd, FcntlArg::F_SETFD(flags)).map(drop))
    }
}

pub(crate) fn blank_file() -> io::Result<File> {
    Ok(memfd_create(c"dunlin-handover", MFdFlags::MFD_CLOEXEC)?.into())
}

impl Handover {
    /// Returns the flag that names the file, to this process or to a child of it.
    pub(crate) fn write(&self, mut file: &File) -> io::Result<String> {
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(format!("{TAKE_OVER}/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::launchers::messages::{Instruction, Notice};

    #[derive(Serialize, Deserialize)]
    struct Released {
        handover: Handover,
        instructions: Vec<Instruction>,
        notices: Vec<Notice>,
    }

    /// Whether `new` has all that `old` has, and at most more fields.
    fn keeps(new: &Value, old: &Value) -> bool {
        match (new, old) {
            (Value::Object(new), Value::Object(old)) => {
                old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
            }
            (Value::Array(new), Value::Array(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
            }
            _ => new == old,
        }
    }

    /// Never edit the file to make this pass.
    #[test]
    fn what_a_released_worker_leaves_and_its_launchers_speak_is_still_understood() {
        let text = include_str!("handover.json");
        let read: Released = serde_json::from_str(text).unwrap();
        assert_eq!(read.handover.node.attempts().count(), 2);
        assert!(keeps(&serde_json::to_value(read).unwrap(), &serde_json::from_str(text).unwrap()));
    }
}
