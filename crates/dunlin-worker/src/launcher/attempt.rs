//! Seeing one attempt through, from its start until its last process is gone.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use dunlin_core::{Outcome, Recipients, Usage};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::Launcher;
use super::guests::Guests;
use super::meter::Meter;
use super::output::Output;
use super::script::Script;
use super::start::{Started, Surroundings};
use crate::launchers::messages::{Instruction, Notice};
use crate::processes::{descendants, signal_all};
use crate::sys::{Reaped, reap};

const KILL_PERIOD: Duration = Duration::from_millis(5);
/// How often a lease that has lapsed is looked at.
const RENEWAL_PERIOD: Duration = Duration::from_millis(100);
/// How long what the command leaves behind may take to finish, as the `tee` of `> >(tee log)` must.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    /// The command has exited, and the rest are killed at this time.
    Lingering(Instant),
    /// Every process has had SIGTERM, and keeps its grace even if the command exits first.
    Terminating,
    Killing,
}

pub(super) struct Attempt {
    command: Pid,
    has_terminal: bool,
    setting: Surroundings,
    guests: Guests,
    outputs: [Output; 2],
    meter: Meter,
    script: Option<Script>,
    warns: Recipients,
    stage: Stage,
    /// How the command itself ended.
    exit: Option<Outcome>,
    /// What we killed it for, which counts for more.
    fault: Option<Outcome>,
    worker_is_gone: bool,
    /// It is frozen while either holds.
    is_told_to_freeze: bool,
    lease_has_lapsed: bool,
}

/// Which of the things that we wait on is ready.
#[derive(Default)]
struct Ready {
    child_exit: bool,
    instruction: bool,
    outputs: [bool; 2],
    lease_end: bool,
}

impl Attempt {
    pub(super) fn new(
        Started { pid, setting, outputs, meter, script, warns, has_terminal }: Started,
    ) -> Self {
        Self {
            command: pid,
            has_terminal,
            setting,
            guests: Guests::default(),
            outputs,
            meter,
            script,
            warns,
            stage: Stage::Running,
            exit: None,
            fault: None,
            worker_is_gone: false,
            is_told_to_freeze: false,
            lease_has_lapsed: false,
        }
    }

    pub(super) fn see_through(mut self, launcher: &mut Launcher) -> (Outcome, Usage) {
        loop {
            let due = match self.stage {
                Stage::Killing => Instant::now() + KILL_PERIOD,
                _ if self.lease_has_lapsed => Instant::now() + RENEWAL_PERIOD,
                Stage::Lingering(until) => until.min(self.meter.due),
                Stage::Running | Stage::Terminating => self.meter.due,
            };
            let due = self.guests.due().map_or(due, |it| it.min(due));
            let ready = self.wait(launcher, due.saturating_duration_since(Instant::now()));
            if ready.lease_end || self.lease_has_lapsed {
                self.set_frozen(launcher, self.is_told_to_freeze, launcher.lease_has_lapsed());
            }
            self.pump(ready.outputs);
            self.guests.kill_overdue();
            if ready.instruction {
                self.obey(launcher);
            }
            if ready.child_exit && self.reap_all(launcher) {
                break;
            }
            if matches!(self.stage, Stage::Lingering(until) if Instant::now() >= until) {
                self.give_up_on_leftovers();
            }
            if self.stage == Stage::Killing {
                launcher.enclosure.kill();
            } else if Instant::now() >= self.meter.due {
                self.sample(launcher);
            }
        }
        while self.pump(self.wait(launcher, Duration::ZERO).outputs) {}
        self.check_memory(launcher);
        let requeued = self.wants_requeue().then_some(Outcome::Requeued);

        let [stdout, stderr] = self.outputs.map(|output| output.written());
        let usage = Usage { stdout, stderr, ..self.meter.finish(launcher.enclosure.cgroup()) };
        (self.fault.or(requeued).or(self.exit).unwrap_or(Outcome::WorkerLost), usage)
    }

    fn wait(&self, launcher: &Launcher, timeout: Duration) -> Ready {
        let control = (!self.worker_is_gone).then(|| launcher.control.0.as_fd());
        let sources = [
            Some(launcher.child_exits.as_fd()),
            control,
            self.outputs[0].pipe(),
            self.outputs[1].pipe(),
            launcher.lease_timer.as_ref().filter(|_| !self.lease_has_lapsed).map(AsFd::as_fd),
        ];
        let mut fds: Vec<_> =
            sources.iter().flatten().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
        // Rounded up, or the last millisecond before a sample would be a busy wait.
        let millis = u16::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
        if poll(&mut fds, PollTimeout::from(millis)).is_err() {
            return Ready::default();
        }
        let mut answers = fds.iter().map(|fd| fd.any().unwrap_or(true));
        let [child_exit, instruction, stdout, stderr, lease_end] =
            sources.map(|fd| fd.and_then(|_| answers.next()).unwrap_or(false));
        Ready { child_exit, instruction, outputs: [stdout, stderr], lease_end }
    }

    /// Returns whether there was anything to move.
    fn pump(&mut self, readable: [bool; 2]) -> bool {
        for stream in (0..2).filter(|stream| readable[*stream]) {
            if let Err(message) = self.outputs[stream].pump() {
                self.fail(Outcome::Output { message });
            }
        }
        readable.contains(&true)
    }

    fn obey(&mut self, launcher: &mut Launcher) {
        let Some(instruction) = launcher.control.receive() else {
            (self.worker_is_gone, self.stage) = (true, Stage::Killing);
            return;
        };
        let Some(instruction) = instruction else { return };
        match instruction {
            Instruction::Warn(signal) => self.signal(signal, self.warns),
            Instruction::Signal(signal, to) => self.signal(signal, to),
            Instruction::Terminate => {
                self.stage = self.stage.max(Stage::Terminating);
                signal_all(descendants(Pid::this()), Signal::SIGTERM);
                // A shell on a terminal ignores that.
                self.guests.dismiss(None);
                if self.has_terminal {
                    self.signal(libc::SIGHUP, Recipients::Command);
                }
            }
            Instruction::Kill => self.stage = Stage::Killing,
            Instruction::Freeze => self.set_frozen(launcher, true, self.lease_has_lapsed),
            Instruction::Thaw => self.set_frozen(launcher, false, self.lease_has_lapsed),
            Instruction::Yield(yields) => launcher.enclosure.set_yielding(yields),
            Instruction::Admit(guest) => {
                let refusal = match self.stage {
                    Stage::Running if self.is_told_to_freeze || self.lease_has_lapsed => {
                        Some("the job is suspended")
                    }
                    Stage::Running => None,
                    _ => Some("the job is ending"),
                };
                self.guests.admit(*guest, &self.setting, refusal, launcher);
            }
            Instruction::Dismiss(key) => self.guests.dismiss(Some(key)),
            Instruction::Pace(pace) => launcher.pace = pace,
            Instruction::Launch(_) | Instruction::Retire => {
                unreachable!("the worker gives a launcher one attempt at a time")
            }
        }
    }

    fn signal(&mut self, signal: i32, to: Recipients) {
        let (Ok(signal), None) = (Signal::try_from(signal), &self.exit) else { return };
        let pids = match (to, &mut self.script) {
            (Recipients::Command, _) => vec![self.command],
            (Recipients::Steps, Some(script)) => script.step_processes(),
            (Recipients::Steps | Recipients::All, _) => descendants(Pid::this()),
        };
        signal_all(pids, signal);
    }

    fn wants_requeue(&mut self) -> bool {
        self.script.as_mut().is_some_and(|script| {
            script.read_notes();
            script.wants_requeue
        })
    }

    fn set_frozen(&mut self, launcher: &mut Launcher, is_told: bool, has_lapsed: bool) {
        let (was_frozen, is_frozen) =
            (self.is_told_to_freeze || self.lease_has_lapsed, is_told || has_lapsed);
        (self.is_told_to_freeze, self.lease_has_lapsed) = (is_told, has_lapsed);
        if is_frozen != was_frozen && self.stage != Stage::Killing {
            launcher.enclosure.set_frozen(is_frozen);
        }
    }

    /// Returns whether no process is left.
    fn reap_all(&mut self, launcher: &mut Launcher) -> bool {
        launcher.child_exits.read_signal().ok();
        loop {
            match reap() {
                Reaped::NoChildren => return true,
                Reaped::NoneYet => return false,
                Reaped::Child { pid, status, cpu_time, max_rss, page_faults, read_from_disk } => {
                    self.meter.cpu_time += cpu_time;
                    self.meter.memory.note_exit(max_rss, page_faults, read_from_disk);
                    let outcome =
                        status.code().map(Outcome::Exit).or(status.signal().map(Outcome::Signal));
                    if pid == self.command && self.exit.is_none() {
                        self.exit = outcome;
                        self.guests.dismiss(None);
                        if self.stage == Stage::Running {
                            self.stage = Stage::Lingering(Instant::now() + LINGER);
                        }
                    } else if let Some(outcome) = outcome {
                        self.guests.note_exit(pid, outcome, launcher);
                    }
                }
            }
        }
    }

    fn give_up_on_leftovers(&mut self) {
        self.stage = Stage::Killing;
        let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).ok();
        let names: BTreeSet<_> = descendants(Pid::this()).into_iter().filter_map(name).collect();
        let names: Vec<_> = names.iter().map(|name| name.trim_end()).collect();
        let note = format!("dunlin: killed what the command left running: {names:?}\n");
        // Standard error has no pipe of its own when it goes to standard output's file.
        let stream = usize::from(!self.outputs[1].is_shared);
        self.outputs[stream].write(note.as_bytes()).ok();
    }

    fn sample(&mut self, launcher: &mut Launcher) {
        launcher.enclosure.spend();
        if let Some(used) = self.meter.measure(launcher.enclosure.cgroup(), launcher.pace) {
            launcher.control.offer(&Notice::Sample(used, self.meter.cpu.used));
        }
        if self.stage == Stage::Running && self.wants_requeue() {
            launcher.control.offer(&Notice::Requeue);
        }
        self.check_memory(launcher);
    }

    /// On v1 the kernel kills only one process, and the rest are ours to kill.
    fn check_memory(&mut self, launcher: &mut Launcher) {
        if self.meter.memory.is_over_limit(launcher.enclosure.cgroup()) {
            launcher.enclosure.spend();
            self.fail(Outcome::OutOfMemory);
        }
    }

    fn fail(&mut self, fault: Outcome) {
        self.fault.get_or_insert(fault);
        self.stage = Stage::Killing;
    }
}
