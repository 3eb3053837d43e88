//! The worker's pool of launchers: one above each running attempt, and reused after it.

pub(crate) mod messages;
pub(crate) mod preparation;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use dunlin_core::{AttemptId, Bytes, Load};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc::UnboundedSender;

use self::messages::{Instruction, Launch, Notice, QUICKEST_PACE, Setup};
use crate::cgroup::Cgroup;
use crate::frames::{Unread, frame, helper, read_some};
use crate::handover::KeptFiles;
use crate::processes::{children, continue_descendants, descendants, signal_all, stop_descendants};
use crate::sys::take_inherited;
use crate::worker::Event;

const MAX_IDLE: usize = 32;
/// Of all the attempts together, so that sampling costs the same however many there are.
const SAMPLES_PER_SECOND: usize = 16;

struct Launcher {
    control: OwnedWriteHalf,
    attempt: Option<AttemptId>,
    /// The attempt's latest sample.
    used: Load,
    pace: Duration,
    /// Whether we have stopped its attempt's processes ourselves.
    is_bypassed: bool,
    unread: Unread,
    /// If so it may be of an earlier release, and gets no other attempt.
    is_inherited: bool,
}

/// What a restart in place carries over.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    open_files: u64,
    launchers: Vec<Inherited>,
}

#[derive(Serialize, Deserialize)]
struct Inherited {
    pid: i32,
    socket: RawFd,
    attempt: Option<AttemptId>,
    is_bypassed: bool,
    unread: Unread,
}

pub(crate) struct Launchers {
    all: BTreeMap<Pid, Launcher>,
    idle: Vec<Pid>,
    /// Inherited ones that have come free.
    spent: Vec<Pid>,
    busy: HashMap<AttemptId, Pid>,
    events: UnboundedSender<Event>,
    host: String,
    tree: Option<Cgroup>,
    lock: File,
    open_files: u64,
    lease_timer: Option<RawFd>,
}

impl Launchers {
    pub(crate) fn new(
        host: String,
        tree: Option<Cgroup>,
        lock: File,
        lease_timer: Option<RawFd>,
        events: UnboundedSender<Event>,
    ) -> io::Result<Self> {
        // If a launcher is killed, its orphans come to us.
        nix::sys::prctl::set_child_subreaper(true)?;
        // Each launcher takes a socket.
        let (open_files, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        Ok(Self {
            all: BTreeMap::new(),
            idle: Vec::new(),
            spent: Vec::new(),
            busy: HashMap::new(),
            events,
            host,
            tree,
            lock,
            open_files,
            lease_timer,
        })
    }

    pub(crate) fn hand_over<'a>(&'a self, kept_files: &mut KeptFiles<'a>) -> Handover {
        let launchers = self.all.iter().map(|(pid, it)| Inherited {
            pid: pid.as_raw(),
            socket: kept_files.leave(it.control.as_ref()),
            attempt: it.attempt,
            is_bypassed: it.is_bypassed,
            unread: it.unread.clone(),
        });
        Handover { open_files: self.open_files, launchers: launchers.collect() }
    }

    pub(crate) fn inherit(&mut self, handed: Handover) -> io::Result<()> {
        self.open_files = handed.open_files;
        for Inherited { pid, socket, attempt, is_bypassed, unread } in handed.launchers {
            let (pid, socket) =
                (Pid::from_raw(pid), UnixStream::from_std(take_inherited(socket)?.into())?);
            let launcher = self.listen_to(pid, socket.into_split());
            self.all.insert(
                pid,
                Launcher { attempt, is_bypassed, unread, is_inherited: true, ..launcher },
            );
            match attempt {
                Some(attempt) => drop(self.busy.insert(attempt, pid)),
                None => self.spent.push(pid),
            }
        }
        Ok(())
    }

    /// Returns the notices that these bytes complete.
    pub(crate) fn hear(&mut self, pid: Pid, bytes: &[u8]) -> Vec<Notice> {
        let Some(Launcher { unread, .. }) = self.all.get_mut(&pid) else { return Vec::new() };
        unread.add(bytes);
        std::iter::from_fn(|| unread.next()).collect()
    }

    pub(crate) fn pid_of(&self, attempt: AttemptId) -> Option<Pid> {
        self.busy.get(&attempt).copied()
    }

    pub(crate) async fn launch(&mut self, attempt: AttemptId, launch: Launch) -> io::Result<()> {
        let pid = match self.idle.pop() {
            Some(pid) => pid,
            None => self.spawn().await?,
        };
        self.all.entry(pid).and_modify(|launcher| launcher.attempt = Some(attempt));
        self.busy.insert(attempt, pid);
        self.instruct(attempt, &Instruction::Launch(launch.into())).await;
        Ok(())
    }

    /// If the launcher is dead, its reader is about to say so.
    pub(crate) async fn instruct(&mut self, attempt: AttemptId, instruction: &Instruction) {
        let Some(&pid) = self.busy.get(&attempt) else { return };
        let Some(launcher) = self.all.get_mut(&pid) else { return };
        match instruction {
            Instruction::Thaw if std::mem::take(&mut launcher.is_bypassed) => {
                continue_descendants(pid)
            }
            Instruction::Kill if launcher.is_bypassed => {
                signal_all(descendants(pid), Signal::SIGKILL)
            }
            _ => {}
        }
        launcher.control.write_all(&frame(instruction)).await.ok();
    }

    /// At the end of a lease. The launcher may be stuck in a write to a file system that has been
    /// cut off as we have.
    pub(crate) fn stop_directly(&mut self, attempt: AttemptId) {
        if let Some(&pid) = self.busy.get(&attempt) {
            self.all.entry(pid).and_modify(|launcher| launcher.is_bypassed = true);
            stop_descendants(pid);
        }
    }

    /// Returns the sample before it.
    pub(crate) async fn note_sample(&mut self, pid: Pid, used: Load) -> Option<Load> {
        let pace = QUICKEST_PACE * self.busy.len().div_ceil(SAMPLES_PER_SECOND).max(1) as u32;
        let launcher = self.all.get_mut(&pid)?;
        if std::mem::replace(&mut launcher.pace, pace) != pace {
            launcher.control.write_all(&frame(&Instruction::Pace(pace))).await.ok();
        }
        Some(std::mem::replace(&mut launcher.used, used))
    }

    /// As of each attempt's latest sample.
    pub(crate) fn working_set(&self) -> Bytes {
        Bytes(self.all.values().map(|launcher| launcher.used.mem.0).sum())
    }

    pub(crate) fn attempt_of(&self, pid: Pid) -> Option<AttemptId> {
        self.all.get(&pid)?.attempt
    }

    pub(crate) fn has_sampled(&self, pid: Pid) -> bool {
        self.all.get(&pid).is_some_and(|launcher| launcher.used.mem.0 > 0)
    }

    /// Each attempt's latest sample, with its memory as its cgroup has it now.
    pub(crate) fn fresh_samples(&self) -> impl Iterator<Item = (AttemptId, Load)> {
        self.all.iter().filter_map(|(pid, launcher)| {
            let attempt = launcher.attempt?;
            let mem = self.tree.as_ref()?.child(&leaf_name(*pid)).working_set()?;
            Some((attempt, Load { mem, ..launcher.used }))
        })
    }

    /// Frees a launcher whose attempt has ended, and says which that was.
    pub(crate) fn release(&mut self, pid: Pid) -> Option<AttemptId> {
        let launcher = self.all.get_mut(&pid)?;
        let attempt = launcher.attempt.take()?;
        (launcher.used, launcher.is_bypassed) = (Load::default(), false);
        self.busy.remove(&attempt);
        if launcher.is_inherited { &mut self.spent } else { &mut self.idle }.push(pid);
        Some(attempt)
    }

    /// Each then exits, and is buried like any other.
    pub(crate) async fn retire_surplus(&mut self) {
        let surplus = self.idle.drain(MAX_IDLE.min(self.idle.len())..);
        for pid in surplus.chain(self.spent.drain(..)) {
            if let Some(launcher) = self.all.get_mut(&pid) {
                launcher.control.write_all(&frame(&Instruction::Retire)).await.ok();
            }
        }
    }

    /// Clears up after a launcher that died, and says which attempt went with it. Any child of
    /// ours but the launchers and the `spared` is its orphan.
    pub(crate) fn bury(&mut self, pid: Pid, spared: &[Option<Pid>]) -> Option<AttemptId> {
        let attempt = self.release(pid);
        self.idle.retain(|idle| *idle != pid);
        self.all.remove(&pid);
        waitpid(pid, None).ok();
        self.tree.as_ref().inspect(|tree| tree.child(&leaf_name(pid)).destroy());
        loop {
            let orphans: Vec<_> = children(Pid::this())
                .into_iter()
                .filter(|child| !self.all.contains_key(child) && !spared.contains(&Some(*child)))
                .collect();
            if orphans.is_empty() {
                return attempt;
            }
            for orphan in orphans {
                signal_all(descendants(orphan).into_iter().chain([orphan]), Signal::SIGKILL);
                waitpid(orphan, None).ok();
            }
        }
    }

    /// Lets every launcher go, and waits until it has.
    pub(crate) fn dismiss(self) {
        let pids: Vec<_> = self.all.into_keys().collect();
        for pid in pids {
            waitpid(pid, None).ok();
        }
        limit_open_files(self.open_files).ok();
    }

    async fn spawn(&mut self) -> io::Result<Pid> {
        let (mut command, notices, mut control) = helper("launcher")?;
        command.stdout(self.lock.try_clone()?);
        let pid = Pid::from_raw(command.spawn()?.id().cast_signed());

        let cgroup = self.tree.clone().map(|tree| (tree, leaf_name(pid)));
        let setup = Setup {
            host: self.host.clone(),
            cgroup,
            open_files: self.open_files,
            lease_timer: self.lease_timer,
        };
        control.write_all(&frame(&setup)).await.ok();
        let launcher = self.listen_to(pid, (notices, control));
        self.all.insert(pid, launcher);
        Ok(pid)
    }

    fn listen_to(&self, pid: Pid, (notices, control): (OwnedReadHalf, OwnedWriteHalf)) -> Launcher {
        tokio::spawn(relay(pid, notices, self.events.clone()));
        let (used, unread) = Default::default();
        Launcher {
            control,
            attempt: None,
            used,
            pace: QUICKEST_PACE,
            is_bypassed: false,
            unread,
            is_inherited: false,
        }
    }
}

/// Sets the soft limit.
pub fn limit_open_files(most: u64) -> nix::Result<()> {
    setrlimit(Resource::RLIMIT_NOFILE, most, getrlimit(Resource::RLIMIT_NOFILE)?.1)
}

fn leaf_name(launcher: Pid) -> String {
    format!("launcher-{launcher}")
}

/// It holds back no byte, so that a restart loses none.
async fn relay(pid: Pid, mut notices: OwnedReadHalf, events: UnboundedSender<Event>) {
    while let Some(bytes) = read_some(&mut notices).await {
        events.send(Event::Heard(pid, bytes)).ok();
    }
    events.send(Event::LauncherDied(pid)).ok();
}
