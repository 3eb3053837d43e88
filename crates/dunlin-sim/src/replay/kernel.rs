//! What is under a node when tasks have usage curves, or may be cut off: a kernel that shares out the CPUs and runs out
//! of memory, and a worker that samples. Tasks can be slowed here, so the node's timers run too.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use dunlin_core::{
    Action, AttemptId, Bytes, Instant, JobId, Load, Memory, Node, NodeEffects, Outcome, Report,
    Resources, TaskIndex, WEIGHT_RATIO,
};

use super::process::Process;
use super::workers::Work;

/// A live worker first sees a task at this age.
const FIRST_SAMPLE: Duration = Duration::from_millis(100);
const SIGKILL: i32 = 9;

/// The microseconds of work that each displaced task has saved.
pub(super) type Checkpoints = BTreeMap<(JobId, TaskIndex), u64>;

/// Counts of attempts that have ended, and their CPU-seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    pub evicted: u64,
    pub displaced: u64,
    /// By their worker's end.
    pub cut_off: u64,
    /// Those that were on reclaimed CPUs or memory.
    pub reclaiming: u64,
    pub used: f64,
    pub waited: f64,
    /// Of what was used, by those that were evicted.
    pub lost: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Kernel<'a> {
    /// A memory of zero is unlimited.
    size: Load,
    /// If the node predicts peaks, it must hear something in each, to see time pass.
    slot: Option<Duration>,
    processes: Vec<Process<'a>>,
    /// Those that only save their work any more, until they are due, and how long that takes.
    saving: Vec<Process<'a>>,
    checkpoint: Duration,
    since: Instant,
    last_sample: Instant,
    /// The memory in use, as the node was last told.
    told: Option<Bytes>,
    /// When it is next to run.
    pub(super) due: Instant,
    /// Thousandths of a CPU.
    pub(super) busy: u64,
}

/// A machine's node at one instant.
pub(super) struct Turn<'b> {
    pub(super) now: Instant,
    pub(super) node: &'b mut Node,
    pub(super) out: &'b mut NodeEffects,
    pub(super) tally: &'b mut Tally,
    pub(super) out_of_memory: &'b mut BTreeSet<JobId>,
    pub(super) checkpoints: &'b mut Checkpoints,
}

impl<'a> Kernel<'a> {
    pub(super) fn new(capacity: &Resources, slot: Option<Duration>, checkpoint: Duration) -> Self {
        Self {
            size: Load::of(capacity),
            slot,
            processes: Vec::new(),
            saving: Vec::new(),
            checkpoint,
            since: Instant(0),
            last_sample: Instant(0),
            told: None,
            due: Instant::NEVER,
            busy: 0,
        }
    }

    /// Call it when it is due, and whenever the node has actions.
    pub(super) fn run(&mut self, turn: &mut Turn, jobs: &[Work<'a>]) {
        let now = turn.now;
        self.processes.iter_mut().for_each(|process| process.advance(self.since, now));
        self.since = now;
        loop {
            if !turn.out.actions.is_empty() {
                mem::take(&mut turn.out.actions)
                    .into_iter()
                    .for_each(|it| self.act(turn, it, jobs));
            } else if let Some(done) = self.processes.iter().find(|process| process.is_done()) {
                self.end(turn, done.attempt, Outcome::Exit(0));
            } else if let Some(saved) = self.saving.iter().find(|process| process.due <= now) {
                turn.checkpoints.insert((saved.attempt.job, saved.attempt.task), saved.done_us());
                self.end(turn, saved.attempt, Outcome::Exit(0));
            } else if turn.node.next_timeout().is_some_and(|due| due <= now) {
                turn.node.handle_timeout(now, turn.out);
            } else if self.told != Some(self.memory().used) {
                self.told = Some(self.memory().used);
                self.sample(turn, self.memory().is_critical());
                turn.node.handle_pressure(now, self.memory(), turn.out);
            } else if let Some(victim) = self.kernels_victim() {
                self.end(turn, victim, Outcome::OutOfMemory);
            } else {
                break;
            }
        }
        self.sample(turn, false);
        self.share_cpus(now);
        let due = |it: &Process| match (self.slot, it.sampled) {
            (None, _) => it.due,
            (Some(slot), Some(_)) => it.due.min(self.last_sample + slot),
            (Some(_), None) => it.due.min(it.started + FIRST_SAMPLE),
        };
        let dues = self
            .processes
            .iter()
            .map(due)
            .chain(self.saving.iter().map(|it| it.due))
            .chain(turn.node.next_timeout());
        self.due = dues.min().unwrap_or(Instant::NEVER);
    }

    fn act(&mut self, turn: &mut Turn, action: Action, jobs: &[Work<'a>]) {
        match action {
            Action::Start { attempt, request, reclaimed, .. } => {
                let work = jobs[attempt.job.0 as usize];
                let saved_us =
                    turn.checkpoints.get(&(attempt.job, attempt.task)).copied().unwrap_or(0);
                let mut process =
                    Process::start(turn.now, attempt, Load::of(&request), work, saved_us);
                process.is_evictable = reclaimed.mem;
                self.processes.push(process);
                turn.tally.reclaiming += u64::from(reclaimed.any());
            }
            Action::Yield(attempt) | Action::StopYielding(attempt) => {
                let process = self.processes.iter_mut().filter(|it| it.attempt == attempt);
                process.for_each(|it| it.yields = matches!(action, Action::Yield(_)));
            }
            Action::Terminate(attempt)
                if jobs[attempt.job.0 as usize].job.details().is_preemptible =>
            {
                for mut process in self.processes.extract_if(.., |it| it.attempt == attempt) {
                    process.due = turn.now + self.checkpoint;
                    self.saving.push(process);
                }
            }
            Action::Terminate(attempt) | Action::Kill(attempt) => {
                self.end(turn, attempt, Outcome::Signal(SIGKILL));
            }
            Action::Warn { .. } | Action::Signal(..) | Action::Freeze(_) | Action::Thaw(_) => {}
            Action::RunUntil(_) | Action::Redial => {}
        }
    }

    fn end(&mut self, turn: &mut Turn, attempt: AttemptId, outcome: Outcome) {
        let take =
            |all: &mut Vec<Process<'a>>| all.extract_if(.., |it| it.attempt == attempt).next();
        let Some(process) = take(&mut self.processes).or_else(|| take(&mut self.saving)) else {
            return;
        };
        turn.node.handle_exit(turn.now, attempt, outcome, Some(process.usage().into()), turn.out);
        let verdict = turn.out.reports.iter().rev().find_map(|report| match report {
            Report::Ended(ended) => Some(&ended.outcome),
            _ => None,
        });
        if verdict == Some(&Outcome::OutOfMemory) {
            turn.out_of_memory.insert(attempt.job);
        }
        match verdict {
            Some(Outcome::Exit(0)) => turn.tally.succeeded += 1,
            Some(Outcome::Evicted(_)) => {
                turn.tally.evicted += 1;
                turn.tally.lost += process.cpu_seconds;
            }
            Some(Outcome::Preempted { .. }) => turn.tally.displaced += 1,
            Some(Outcome::WorkerLost) => turn.tally.cut_off += 1,
            _ => turn.tally.failed += 1,
        }
        turn.tally.used += process.cpu_seconds;
        turn.tally.waited += process.waited_seconds;
    }

    /// Only what has changed is told, unless a slot has gone by.
    fn sample(&mut self, turn: &mut Turn, is_urgent: bool) {
        let Some(slot) = self.slot else { return };
        for process in &mut self.processes {
            let is_in_sight = is_urgent
                || process.sampled.is_some()
                || turn.now - process.started >= FIRST_SAMPLE;
            let is_news =
                process.sampled != Some(process.wants) || turn.now - self.last_sample >= slot;
            if is_in_sight && is_news {
                (process.sampled, self.last_sample) = (Some(process.wants), turn.now);
                turn.node.handle_sample(turn.now, process.attempt, process.wants, turn.out);
            }
        }
    }

    fn memory(&self) -> Memory {
        let used = self.processes.iter().map(|it| it.wants.mem.0).fold(0, u64::saturating_add);
        let ceiling = if self.size.mem.0 > 0 { self.size.mem } else { Bytes(u64::MAX / 2) };
        Memory { used: Bytes(used), ceiling }
    }

    /// After the node has evicted what it could, so it takes tasks that asked for no memory.
    fn kernels_victim(&self) -> Option<AttemptId> {
        let Memory { used, ceiling } = self.memory();
        let order = |it: &&Process| (it.is_evictable, it.request.mem.0 == 0, it.wants.mem);
        self.processes.iter().filter(|_| used > ceiling).max_by_key(order).map(|it| it.attempt)
    }

    /// By weight, and what a task doesn't want of its share goes to the others.
    fn share_cpus(&mut self, now: Instant) {
        let wanted: u64 = self.processes.iter().map(|it| it.wants.cpus.0).sum();
        self.busy = wanted.min(self.size.cpus.0);
        if wanted == self.busy {
            return self.processes.iter_mut().for_each(|it| it.set_speed(now, 1.0));
        }
        let weight = |it: &Process| it.request.cpus.0 * if it.yields { 1 } else { WEIGHT_RATIO };
        let hunger = |it: &Process| it.wants.cpus.0 as f64 / weight(it) as f64;
        let mut weights: u64 = self.processes.iter().map(weight).sum();
        let (mut left, mut order) = (self.busy as f64, Vec::from_iter(&mut self.processes));
        order.sort_by(|a, b| hunger(a).total_cmp(&hunger(b)));
        for process in order {
            let wants = process.wants.cpus.0 as f64;
            let gets = wants.min(left * weight(process) as f64 / weights as f64);
            (left, weights) = (left - gets, weights - weight(process));
            process.set_speed(now, if gets < wants { gets / wants } else { 1.0 });
        }
    }
}
