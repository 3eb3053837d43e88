//! A worker: the real node, over processes that only count down. They need no CPU, so yielding
//! doesn't slow them. They are sampled whenever one of them starts, grows or ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dunlin_core::{
    Action, AttemptId, Bytes, Incarnation, Instant, Keeper, LinkId, Load, Memory, Node,
    NodeEffects, Outcome, Resources, Switchboard, Usage,
};

use super::agenda::{Agenda, Event};
use super::history::{History, Run};

pub(super) const GRACE: Duration = Duration::from_secs(10);
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

/// What a job's command does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub runtime: Duration,
    /// Every task whose index is a multiple of this fails its first `failing_attempts`.
    pub failing_stride: u32,
    pub failing_attempts: u32,
    pub ignores_sigterm: bool,
    pub cannot_launch: bool,
    /// In the first half of its run, and in the second. If `None`, nothing is measured.
    pub uses: Option<[Load; 2]>,
}

#[derive(Debug)]
struct Process {
    /// Its place in the history.
    run: usize,
    program: Program,
    due: Instant,
    frozen_since: Option<Instant>,
    grows_at: Instant,
    outcome: Outcome,
}

#[derive(Debug)]
pub(super) struct Machine {
    index: usize,
    incarnation: Incarnation,
    ceiling: Bytes,
    pub(super) outsiders: BTreeSet<u16>,
    pub(super) board: Switchboard<Program>,
    pub(super) links: BTreeMap<Keeper, LinkId>,
    pub(super) to_redial: Vec<Keeper>,
    /// These three outlast an incarnation.
    pub(super) last_heard: Instant,
    pub(super) cut_off_until: Instant,
    pub(super) is_broken: bool,
    lease_end: Instant,
    pub(super) effects: NodeEffects<Program>,
    processes: BTreeMap<AttemptId, Process>,
}

impl Machine {
    pub(super) fn boot(
        index: usize,
        incarnation: Incarnation,
        capacity: Resources,
        has_lease: bool,
    ) -> Self {
        let ceiling = capacity.mem;
        let node = Node::new(Self::name(index), Self::name(index), incarnation, capacity, GRACE);
        Self {
            index,
            incarnation,
            ceiling,
            outsiders: BTreeSet::new(),
            board: Switchboard::new(if has_lease { node.with_lease(None) } else { node }),
            links: BTreeMap::new(),
            to_redial: Vec::new(),
            last_heard: Instant(0),
            cut_off_until: Instant(0),
            is_broken: false,
            lease_end: Instant::NEVER,
            effects: NodeEffects::default(),
            processes: BTreeMap::new(),
        }
    }

    pub(super) fn name(index: usize) -> String {
        format!("worker-{index}")
    }

    pub(super) fn is_idle(&self) -> bool {
        self.processes.is_empty() && !self.board.node.is_lapsed()
    }

    pub(super) fn restart(&mut self, capacity: Resources, has_lease: bool) {
        let legacy = self.board.legacy();
        self.board = Self::boot(self.index, self.incarnation, capacity, has_lease).board;
        self.board.inherit(legacy);
        self.board.node.handle_outsiders(self.outsiders.clone(), &mut self.effects);
    }

    /// Its launchers kill everything.
    pub(super) fn give_way_to(&mut self, next: Self, now: Instant, history: &mut History) {
        self.processes.values().for_each(|process| self.note_end(now, process, history));
        let Self { last_heard, cut_off_until, is_broken, .. } = *self;
        *self = Self { last_heard, cut_off_until, is_broken, ..next };
    }

    fn note_end(&self, now: Instant, process: &Process, history: &mut History) {
        let run = &mut history.runs[process.run];
        run.ended = process.frozen_since.map_or(now, |since| now.min(self.lease_end.max(since)));
        run.frozen_for += run.ended - process.frozen_since.unwrap_or(now);
    }

    pub(super) fn process_due(&mut self, now: Instant, attempt: AttemptId, history: &mut History) {
        let is_due = |process: &Process| {
            process.due <= now
                && (process.frozen_since.is_none() || process.outcome == Outcome::Signal(SIGKILL))
        };
        if self.processes.get(&attempt).is_some_and(is_due)
            && let Some(process) = self.processes.remove(&attempt)
        {
            let as_usage =
                |it: Load| Usage { peak_cpus: it.cpus, peak_mem: it.mem, ..Usage::default() };
            let usage = process.used(now).map(as_usage).map(Box::new);
            self.note_end(now, &process, history);
            let Process { run, outcome, .. } = process;
            let was_measured = usage.is_some();
            history.runs[run].outcome = Some(outcome.clone());
            self.board.node.handle_exit(now, attempt, outcome, usage, &mut self.effects);
            if was_measured {
                self.sample(now);
            }
        }
    }

    /// A process that has been sent SIGKILL counts until it is gone.
    pub(super) fn sample(&mut self, now: Instant) {
        let mut used = Bytes(0);
        for (attempt, process) in &self.processes {
            let Some(load) = process.used(now) else { continue };
            self.board.node.handle_sample(now, *attempt, load, &mut self.effects);
            used.0 += load.mem.0;
        }
        self.board.node.handle_pressure(
            now,
            Memory { used, ceiling: self.ceiling },
            &mut self.effects,
        );
    }

    pub(super) fn carry_out_actions(&mut self, agenda: &mut Agenda, history: &mut History) {
        let now = agenda.now;
        for action in std::mem::take(&mut self.effects.actions) {
            let attempt = match action {
                Action::Start { attempt, request, reclaimed, gpus, command } => {
                    let mut process = Process::new(now, attempt, command, history.runs.len());
                    if self.is_broken || command.cannot_launch {
                        let failure = Outcome::Launch { message: String::new(), exit_code: 1 };
                        (process.due, process.outcome) = (now, failure);
                    }
                    for at in command.uses.into_iter().flat_map(|_| [now, process.grows_at]) {
                        agenda.add(at, Event::Sample { machine: self.index });
                    }
                    self.processes.insert(attempt, process);
                    history.runs.push(Run {
                        attempt,
                        machine: self.index,
                        request,
                        reclaimed,
                        met_outsider: gpus.iter().any(|gpu| self.outsiders.contains(gpu)),
                        gpus,
                        started: now,
                        ended: Instant::NEVER,
                        was_frozen: false,
                        frozen_for: Duration::ZERO,
                        yields: Vec::new(),
                        signals: Vec::new(),
                        outcome: None,
                    });
                    attempt
                }
                Action::RunUntil(end) => {
                    self.lease_end = end;
                    continue;
                }
                Action::Redial => {
                    self.to_redial.push(Keeper::Server);
                    continue;
                }
                Action::Warn { attempt, signal } | Action::Signal(attempt, signal, _) => {
                    self.signal(now, attempt, signal, history)
                }
                Action::Terminate(attempt) => self.signal(now, attempt, SIGTERM, history),
                Action::Kill(attempt) => self.signal(now, attempt, SIGKILL, history),
                Action::Freeze(attempt) => {
                    let process = self.process(attempt);
                    process.frozen_since = Some(now);
                    history.runs[process.run].was_frozen = true;
                    attempt
                }
                // On reclaimed CPUs it has a yielder's weight, but its time counts in full.
                Action::Yield(attempt) | Action::StopYielding(attempt)
                    if history.runs[self.processes[&attempt].run].reclaimed.cpu =>
                {
                    continue;
                }
                Action::Yield(attempt) => {
                    history.runs[self.process(attempt).run].yields.push(now..Instant::NEVER);
                    continue;
                }
                Action::StopYielding(attempt) => {
                    let spell = history.runs[self.process(attempt).run].yields.last_mut();
                    spell.expect("only those that yield stop yielding").end = now;
                    continue;
                }
                Action::Thaw(attempt) => {
                    let process = self.process(attempt);
                    let paused = now - process.frozen_since.take().expect("only the frozen thaw");
                    process.due = process.due + paused;
                    history.runs[process.run].frozen_for += paused;
                    attempt
                }
            };
            agenda
                .add(self.process(attempt).due, Event::ProcessDue { machine: self.index, attempt });
        }
    }

    fn signal(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        signal: i32,
        history: &mut History,
    ) -> AttemptId {
        let process = self.process(attempt);
        history.runs[process.run].signals.push((now, signal));
        if signal == SIGKILL || (signal == SIGTERM && !process.program.ignores_sigterm) {
            (process.due, process.outcome) = (now, Outcome::Signal(signal));
        }
        attempt
    }

    fn process(&mut self, attempt: AttemptId) -> &mut Process {
        self.processes.get_mut(&attempt).expect("a node acts only on attempts that run")
    }
}

impl Process {
    fn new(now: Instant, attempt: AttemptId, program: Program, run: usize) -> Self {
        let fails = attempt.number <= program.failing_attempts
            && attempt.task.0.is_multiple_of(program.failing_stride);
        let outcome = Outcome::Exit(fails.into());
        let (due, grows_at) = (now + program.runtime, now + program.runtime / 2);
        Self { run, program, due, frozen_since: None, grows_at, outcome }
    }

    fn used(&self, now: Instant) -> Option<Load> {
        Some(self.program.uses?[usize::from(now >= self.grows_at)])
    }
}
