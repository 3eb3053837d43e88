//! One trace played on one cluster. The machines decide; this module only carries their messages
//! and lets their tasks' time pass.
//!
//! Nothing fails, and the disk takes no time. Readers cut runtimes at the time limit, so no
//! node's timer would ever fire, and none is set.

mod size;
mod timeline;
mod wires;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use dunlin_core::{
    Action, AttemptId, Effects, Estimates, Incarnation, Instant, JobId, JobSpec, LinkId, Node,
    NodeEffects, Outcome, Record, Scheduler, Settings,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use self::size::{Fit, Size};
pub use self::timeline::Timeline;
use self::wires::Wires;
use crate::trace::{Trace, TraceJob};

/// When a job's first task started, and when the scheduler heard that its last had ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Instant,
    pub finish: Instant,
}

#[derive(Clone, Debug)]
pub struct Replayed {
    /// For each of the trace's jobs. `None` if it is too large for the cluster.
    pub spans: Vec<Option<Span>>,
    pub busy_cpus: Timeline,
}

/// Guarantee 6 was broken.
#[derive(Debug, thiserror::Error)]
#[error("the replay ended with {0} jobs unfinished, which is a bug in Dunlin")]
pub struct Stuck(usize);

/// Calls `on_job_done` once for each of the trace's jobs.
pub fn replay(
    trace: &Trace,
    size: Size,
    settings: &Settings,
    seed: u64,
    mut on_job_done: impl FnMut(),
) -> Result<Replayed, Stuck> {
    let mut replay = Replay::new(trace, size, settings, seed);
    while let Some(now) = replay.next_event() {
        replay.step_nodes(now);
        replay.step_scheduler(now, &mut on_job_done);
    }
    match replay.scheduler.unfinished_jobs() {
        0 => Ok(Replayed { spans: replay.spans, busy_cpus: replay.busy_cpus }),
        jobs => Err(Stuck(jobs)),
    }
}

/// The end of a task. Only the time takes part in the order, which is still repeatable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Exit {
    at: Instant,
    attempt: AttemptId,
    worker: u32,
    milli_cpus: u64,
}

impl Ord for Exit {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.at.cmp(&other.at)
    }
}

impl PartialOrd for Exit {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// A job's id is its place in the trace, and a worker's link is its place in `nodes`.
struct Replay<'a> {
    trace: &'a Trace,
    size: Size,
    settings: &'a Settings,
    scheduler: Scheduler,
    effects: Effects,
    nodes: Vec<Node>,
    node_effects: NodeEffects,
    wires: Wires,
    exits: BinaryHeap<Reverse<Exit>>,
    submitted: usize,
    /// Apart from the policy's draws, so that every policy gets the same estimates.
    estimate_errors: ChaCha8Rng,
    spans: Vec<Option<Span>>,
    busy_cpus: Timeline,
}

impl<'a> Replay<'a> {
    /// The workers have joined before the first job comes.
    fn new(trace: &'a Trace, size: Size, settings: &'a Settings, seed: u64) -> Self {
        let origin = trace.jobs.first().map_or(Instant(0), |job| job.submit);
        let mut scheduler = Scheduler::restore(origin, settings.rules(seed), [], []);
        let mut node_effects = NodeEffects::default();
        let join = |index: u32| {
            let (name, grace) = (index.to_string(), settings.worker.grace);
            let mut node = Node::new(name.clone(), name, Incarnation(0), size.capacity(), grace);
            node.handle_connect(&mut node_effects);
            for report in node_effects.reports.drain(..) {
                scheduler.handle_report(origin, LinkId(index.into()), report);
            }
            node
        };
        Self {
            nodes: (0..size.workers).map(join).collect(),
            trace,
            size,
            settings,
            scheduler,
            effects: Effects::default(),
            node_effects,
            wires: Wires::new(settings.sim),
            exits: BinaryHeap::new(),
            submitted: 0,
            estimate_errors: ChaCha8Rng::seed_from_u64(seed),
            spans: vec![None; trace.jobs.len()],
            busy_cpus: Timeline::new(origin),
        }
    }

    fn next_event(&self) -> Option<Instant> {
        let submit = self.trace.jobs.get(self.submitted).map_or(Instant::NEVER, |job| job.submit);
        let exit = self.exits.peek().map_or(Instant::NEVER, |exit| exit.0.at);
        Some(submit.min(exit).min(self.wires.next_arrival())).filter(|at| *at != Instant::NEVER)
    }

    fn step_nodes(&mut self, now: Instant) {
        while self.exits.peek().is_some_and(|exit| exit.0.at <= now)
            && let Some(Reverse(Exit { attempt, worker, milli_cpus, .. })) = self.exits.pop()
        {
            self.busy_cpus.fall(now, milli_cpus);
            let node = &mut self.nodes[worker as usize];
            node.handle_exit(now, attempt, Outcome::Exit(0), None, &mut self.node_effects);
            self.carry_out(now, LinkId(worker.into()));
        }
        while let Some((link, order)) = self.wires.take_order(now) {
            self.nodes[link.0 as usize].handle_order(now, order, &mut self.node_effects);
            self.carry_out(now, link);
        }
    }

    fn carry_out(&mut self, now: Instant, link: LinkId) {
        for action in self.node_effects.actions.drain(..) {
            if let Action::Start { attempt, request, .. } = action {
                let job = &self.trace.jobs[attempt.job.0 as usize];
                let at = Instant(now.0 + self.trace.runtime_us(job, attempt.task.0));
                let (worker, milli_cpus) = (link.0 as u32, request.cpus.0);
                self.exits.push(Reverse(Exit { at, attempt, worker, milli_cpus }));
                self.busy_cpus.rise(now, milli_cpus);
            }
        }
        for report in self.node_effects.reports.drain(..) {
            self.wires.send_report(now, link, report);
        }
    }

    fn step_scheduler(&mut self, now: Instant, on_job_done: &mut impl FnMut()) {
        let mut has_news = false;
        while let Some((link, report)) = self.wires.take_report(now) {
            self.scheduler.handle_report(now, link, report);
            has_news = true;
        }
        while let Some(job) = self.trace.jobs.get(self.submitted).filter(|job| job.submit <= now) {
            let (id, spec) = (JobId(self.submitted as u64), self.spec_of(job));
            if spec.is_none_or(|spec| self.scheduler.submit(now, id, spec, None).is_err()) {
                on_job_done();
            }
            self.submitted += 1;
            has_news = true;
        }
        if !has_news {
            return;
        }

        self.scheduler.poll(now, &mut self.effects);
        for record in self.effects.records.drain(..) {
            if let Record::Job { job, progress } = record
                && let Some((start, finish)) = progress.started.zip(progress.ended)
            {
                self.spans[job.0 as usize] = Some(Span { start, finish });
                on_job_done();
            }
        }
        for (link, order) in self.effects.orders.drain(..) {
            self.wires.send_order(now, link, order, &self.scheduler);
        }
    }

    fn spec_of(&mut self, job: &TraceJob) -> Option<JobSpec> {
        let error = self.settings.sim.estimate_error.as_fraction();
        let factor = 1.0 + error * self.estimate_errors.random_range(-1.0..=1.0);
        let estimate = job.estimate.filter(|_| self.settings.sim.estimates != Estimates::None);
        let Fit { tasks, request, is_gang } = self.size.fit(job)?;
        Some(JobSpec {
            estimate: estimate
                .map(|it| Duration::from_micros((it.as_micros() as f64 * factor) as u64)),
            time_limit: job.time_limit,
            priority: job.priority,
            max_running: job.max_running,
            gang: is_gang,
            ..JobSpec::new(tasks, request)
        })
    }
}
