//! Taking over from an earlier worker. A new incarnation vouches that the old one's processes
//! are gone, which is what lets the server run their tasks again.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::Context;
use dunlin_api::Home;
use dunlin_core::Incarnation;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::cgroup::{Cgroup, create_tree};
use crate::processes::{parse_pids, signal_all};

/// Every task has this variable. Where there is no cgroup, it is how a task's processes are found
/// after the worker and the launchers were all killed at once.
pub const MARKER_VARIABLE: &str = "DUNLIN_INCARNATION";

/// What a successor needs, kept in the lock's file until there is nothing left to clear up.
#[derive(Serialize, Deserialize)]
struct Will {
    marker: String,
    tree: Option<Cgroup>,
}

pub(crate) struct Tenure {
    pub(crate) incarnation: Incarnation,
    /// `NAME=VALUE`.
    pub(crate) marker: String,
    pub(crate) tree: Option<Cgroup>,
    /// Each launcher holds it too.
    pub(crate) lock: File,
}

impl Tenure {
    /// Waits for the old launchers, which exit only after their tasks have, and then clears up
    /// after any that were killed.
    pub(crate) fn begin(home: &Home, use_cgroups: bool) -> anyhow::Result<Self> {
        let mut lock = home.launchers_lock()?;
        lock.lock().context("cannot lock out earlier launchers")?;
        let mut text = Vec::new();
        lock.read_to_end(&mut text)?;
        if let Ok(Will { marker, tree }) = serde_json::from_slice(&text) {
            tracing::warn!("the last worker died; what it was running will run again");
            tree.inspect(Cgroup::destroy);
            while kill_marked(&marker) {
                std::thread::sleep(Duration::from_millis(2));
            }
        }

        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let incarnation = Incarnation(high ^ low);
        let marker = marker_of(incarnation);
        let tree =
            use_cgroups.then(|| create_tree(&format!("dunlin-{:016x}", incarnation.0))).flatten();
        let will = serde_json::to_vec(&Will { marker: marker.clone(), tree: tree.clone() })?;
        if let Err(error) = lock.set_len(0).and_then(|()| lock.write_all_at(&will, 0)) {
            tracing::warn!("cannot note where a successor should clear up: {error}");
        }
        Ok(Self { incarnation, marker, tree, lock })
    }

    /// After a restart in place.
    pub(crate) fn go_on(incarnation: Incarnation, tree: Option<Cgroup>, lock: File) -> Self {
        Self { incarnation, marker: marker_of(incarnation), tree, lock }
    }

    /// Call it when no task is left.
    pub(crate) fn end(self) {
        self.tree.inspect(Cgroup::destroy);
        self.lock.set_len(0).ok();
    }
}

fn marker_of(incarnation: Incarnation) -> String {
    format!("{MARKER_VARIABLE}={:016x}", incarnation.0)
}

/// Returns whether it found any.
fn kill_marked(marker: &str) -> bool {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.flat_map(|entry| parse_pids(&entry.file_name().to_string_lossy()));
    let is_marked = |pid: &Pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|variable| variable == marker.as_bytes())
    };
    let marked: Vec<_> = pids.filter(is_marked).collect();
    signal_all(marked.iter().copied(), Signal::SIGKILL);
    !marked.is_empty()
}
