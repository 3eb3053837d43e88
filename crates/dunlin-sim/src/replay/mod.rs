//! One trace played on one cluster. The machines decide; this module only carries their messages
//! and lets their tasks' time pass.
//!
//! Nothing fails, so nothing is stored or acknowledged. Readers cut runtimes at the time limit, so a
//! node's timers run only where its tasks have usage curves, may be displaced, or it may have to leave
//! (`kernel`).

mod busy_cpus;
mod cpus;
mod deciders;
mod exits;
mod fleet;
mod kernel;
mod partitions;
mod pool;
mod process;
mod users;
mod wire;
mod workers;

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_core::{
    Both, CreditSettings, Credits, Effects, Estimates, Instant, JobId, JobSpec, LinkId, Order,
    OvercommitSettings, Policy, Record, Report, Rules, Scheduler, Score, Settings, Share,
    SimSettings,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use self::busy_cpus::BusyCpus;
use self::deciders::Deciders;
pub use self::fleet::{Fit, Fleet, Size};
pub use self::kernel::Tally;
pub use self::partitions::PartitionLog;
pub use self::pool::Borrowing;
use self::pool::{Engine, pool_of};
use self::users::Users;
pub use self::users::{Dealings, PriceCurve};
use self::wire::Wire;
use self::workers::{Reports, Work, Workers};
pub use crate::trace::Span;
use crate::trace::{Trace, TraceJob};

#[derive(Clone, Debug)]
pub struct Replayed {
    /// For each of the trace's jobs. `None` if it is too large for the cluster, or is after one that
    /// is. A job finishes when the scheduler hears that its last task has.
    pub spans: Vec<Option<Span>>,
    /// The jobs of which a task was killed because its worker ran out of memory.
    pub out_of_memory: BTreeSet<JobId>,
    pub busy_cpus: BusyCpus,
    pub partitions: PartitionLog,
    /// For each job too, or empty if no user was urgent or was told anything.
    pub dealings: Vec<Dealings>,
    pub prices: PriceCurve,
    /// If the trace says what its tasks use: what became of them, and how their peaks were predicted.
    pub usage: Option<(Tally, Both<Score>)>,
    /// If there is a pool.
    pub pool: Option<(Borrowing, Tally)>,
    /// How many attempts were displaced from a reserve of GPUs.
    pub displaced: u64,
}

/// Guarantee 6 was broken.
#[derive(Debug, thiserror::Error)]
#[error("the replay ended with {0} jobs unfinished, which is a bug in Dunlin")]
pub struct Stuck(usize);

/// Calls `on_job_done` once for each of the trace's jobs.
pub fn replay(
    trace: &Trace,
    fleet: &Fleet,
    settings: &Settings,
    seed: u64,
    mut on_job_done: impl FnMut(),
) -> Result<Replayed, Stuck> {
    let mut replay = Replay::new(trace, fleet, settings, seed);
    while let Some(now) = replay.next_event() {
        if replay.next_at_workers() <= now || replay.engine.is_some() {
            replay.step_workers(now);
        }
        if replay.next_at_scheduler() <= now {
            replay.step_scheduler(now, &mut on_job_done);
        }
    }
    match replay.scheduler.unfinished_jobs() {
        0 => Ok(Replayed {
            usage: trace.has_usage().then_some((replay.workers.tally, replay.scores)),
            pool: replay.engine.map(|engine| (engine.borrowing, replay.workers.tally)),
            displaced: replay.workers.tally.displaced,
            spans: replay.spans,
            out_of_memory: replay.workers.out_of_memory,
            busy_cpus: replay.workers.busy_cpus,
            partitions: replay.partitions,
            dealings: replay.users.dealings,
            prices: replay.users.prices,
        }),
        jobs => Err(Stuck(jobs)),
    }
}

/// Users never run out of credits, and nothing is learned that nothing would use.
fn rules_for_replay(settings: &Settings, seed: u64, trace: &Trace) -> Rules {
    let SimSettings { estimates, quote_all, .. } = settings.sim;
    let (policy, watches) = (settings.rules.policy, trace.has_usage());
    let has_classes = trace.jobs.iter().any(|job| job.origin.class.is_some());
    let enabled = watches && settings.rules.overcommit.enabled;
    Rules {
        credits: CreditSettings { rate: Some(Credits::MAX), cap: Some(Credits::MAX) },
        learns: estimates == Estimates::Learned && (quote_all || policy.predicts(has_classes)),
        announces: quote_all,
        watches,
        overcommit: OvercommitSettings { enabled, ..settings.rules.overcommit },
        ..settings.seeded_rules(seed)
    }
}

/// A job's id is its place in the trace.
struct Replay<'a> {
    trace: &'a Trace,
    fleet: &'a Fleet,
    settings: &'a Settings,
    scheduler: Scheduler,
    /// When the scheduler has next to step, if no report comes.
    scheduler_due: Instant,
    effects: Effects,
    deciders: Deciders,
    orders: Wire<Vec<(LinkId, Order)>>,
    workers: Workers<'a>,
    engine: Option<Box<Engine>>,
    /// No longer task could ever end, if every worker is borrowed.
    longest_task: Option<Duration>,
    reports: Wire<Reports>,
    users: Users,
    next_submit: Instant,
    refused: BTreeSet<JobId>,
    /// Apart from the policy's draws, so that every policy gets the same estimates.
    estimate_errors: ChaCha8Rng,
    spans: Vec<Option<Span>>,
    partitions: PartitionLog,
    scores: Both<Score>,
}

impl<'a> Replay<'a> {
    #[inline(never)]
    fn new(trace: &'a Trace, fleet: &'a Fleet, settings: &'a Settings, seed: u64) -> Self {
        let origin = trace.jobs.first().map_or(Instant::NEVER, |job| job.submit);
        let mut scheduler = Scheduler::without_store(
            rules_for_replay(settings, seed, trace),
            &settings.users,
            fleet.workers,
        );
        let first_submit = origin + settings.sim.job_overhead;
        let delay_us = settings.sim.delay.as_micros() as u64;
        let pool = pool_of(fleet, settings);
        let own = fleet.workers - pool.as_ref().map_or(0, |pool| pool.max);
        let has_promises = settings.sim.urgent != Share::default() || trace.has_deadlines();
        let may_overbook = scheduler.rules().has_express_lane()
            || settings.rules.policy == Policy::Auto && has_promises;
        Self {
            workers: Workers::join(origin, fleet, own, may_overbook, settings, &mut scheduler),
            longest_task: pool.as_ref().and_then(|pool| pool.stay).filter(|_| own == 0),
            engine: pool.map(|pool| Engine::new(pool, settings, &mut scheduler).into()),
            trace,
            fleet,
            settings,
            scheduler,
            scheduler_due: first_submit,
            effects: Effects::default(),
            deciders: Deciders::new(settings.sim.decision_cost),
            orders: Wire::new(delay_us),
            reports: Wire::new(delay_us),
            users: Users::new(trace, settings, seed),
            next_submit: first_submit,
            refused: BTreeSet::new(),
            estimate_errors: ChaCha8Rng::seed_from_u64(seed),
            spans: vec![None; trace.jobs.len()],
            partitions: PartitionLog::default(),
            scores: Both::default(),
        }
    }

    fn next_event(&self) -> Option<Instant> {
        Some(self.next_at_workers().min(self.next_at_scheduler()))
            .filter(|at| *at != Instant::NEVER)
    }

    fn next_at_workers(&self) -> Instant {
        self.workers.next_exit().min(self.orders.next_arrival())
    }

    fn next_at_scheduler(&self) -> Instant {
        self.reports.next_arrival().min(self.scheduler_due)
    }

    #[inline]
    fn step_workers(&mut self, now: Instant) {
        self.workers.end_tasks(now, &self.scheduler);
        self.orders.deliver(now, |orders| self.workers.receive(now, orders, &self.scheduler));
        if let Some(engine) = &mut self.engine {
            engine.step(now, &mut self.workers);
        }
        let (policy, minds_starts) = (self.settings.rules.policy, self.scheduler.has_gpu_reserve());
        // As on a live worker, a start waits for company, where nothing hangs on it.
        let can_wait = |it: &Report| {
            matches!(it, Report::Started(_))
                && (policy.probes() || policy == Policy::Auto)
                && !minds_starts
        };
        if !self.workers.outbox.effects.reports.iter().rev().all(can_wait) {
            self.reports.send(now, &mut self.workers.outbox);
        }
    }

    fn step_scheduler(&mut self, now: Instant, on_job_done: &mut impl FnMut()) {
        self.reports.deliver(now, |Reports { effects, links }| {
            for (link, report) in links.iter().zip(&effects.reports) {
                self.scheduler.handle_report(now, *link, report);
            }
            effects.reports.clear();
            links.clear();
        });
        while self.next_submit <= now {
            if !self.submit_next(now) {
                on_job_done();
            }
        }

        self.scheduler.poll(now, &mut self.effects);
        self.users.hear_estimates(now, &self.scheduler);
        let engine_due = if self.engine.is_some() { self.scale(now) } else { Instant::NEVER };
        self.partitions.extend(now, self.scheduler.partitions());
        while let Some(record) = self.effects.records.pop() {
            if let Record::Peaks { resource, score, .. } = record {
                self.scores[resource] += score;
            } else if let Record::Job { job, progress } = record
                && let Some((start, finish)) = progress.started.zip(progress.ended)
            {
                self.spans[job.0 as usize] = Some(Span { start, finish });
                on_job_done();
            }
        }
        self.deciders.exchange(now, &mut self.effects.orders, &self.scheduler);
        let timeout = self.scheduler.next_timeout().unwrap_or(Instant::NEVER).min(engine_due);
        self.scheduler_due = timeout.min(self.next_submit).min(self.deciders.next_done());
        if !self.effects.orders.is_empty() {
            self.orders.send(now, &mut self.effects.orders);
        }
    }

    /// Returns when the pool's engine is next due.
    #[cold]
    fn scale(&mut self, now: Instant) -> Instant {
        let Some(engine) = &mut self.engine else { return Instant::NEVER };
        if engine.scale(now, &mut self.scheduler) {
            self.scheduler.poll(now, &mut self.effects);
        }
        engine.next_event()
    }

    /// Returns whether the cluster could take the job.
    #[inline(never)]
    fn submit_next(&mut self, now: Instant) -> bool {
        let place = self.workers.jobs.len();
        let job = &self.trace.jobs[place];
        self.next_submit = self
            .trace
            .jobs
            .get(place + 1)
            .map_or(Instant::NEVER, |job| job.submit + self.settings.sim.job_overhead);
        let spec = self.spec_of(job);
        self.workers.jobs.push(Work {
            runtimes: self.trace.runtimes(job),
            milli_cpus: spec.as_ref().map_or(0, |spec| spec.request.cpus.0),
            job,
            members: spec.as_ref().map_or(1, |spec| spec.tasks / job.tasks),
        });
        let id = JobId(place as u64);
        let submit = |spec| self.users.submit(now, id, spec, job.details(), &mut self.scheduler);
        let is_taken = spec.is_some_and(submit);
        if !is_taken {
            self.refused.insert(id);
        }
        is_taken
    }

    fn spec_of(&mut self, job: &TraceJob) -> Option<JobSpec> {
        let error = self.settings.sim.estimate_error.as_fraction();
        let factor = 1.0 + error * self.estimate_errors.random_range(-1.0..=1.0);
        let estimate = job.estimate.filter(|_| self.settings.sim.estimates != Estimates::None);
        let Fit { tasks, request, is_gang } = self.fleet.fit(job)?;
        if job.details().dependencies.iter().any(|it| self.refused.contains(&it.on)) {
            return None;
        }
        if let Some(longest) = self.longest_task
            && self.trace.runtimes_us(job).any(|runtime| Duration::from_micros(runtime) > longest)
        {
            return None;
        }
        Some(JobSpec {
            estimate: estimate
                .map(|it| Duration::from_micros((it.as_micros() as f64 * factor) as u64)),
            origin: job.origin,
            time_limit: job.time_limit,
            priority: job.priority,
            max_running: job.max_running,
            dependencies: job.details().dependencies.clone(),
            gang: is_gang,
            preemptible: job.details().is_preemptible && request.gpus > 0,
            interactive: job.details().is_interactive,
            ..JobSpec::new(tasks, request)
        })
    }
}
