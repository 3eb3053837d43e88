//! The server's decisions: which task goes to which worker, and what becomes of its result.
//!
//! A policy gives each job a place in the queue (`ranking`), and one pass grants from it
//! (`dispatch`, with `backfill`, `express` and `prefetch`). The probing policies are in `hawk`
//! instead, by way of `probing`.
//! The life of a job is in `requests` (what its owner asks), `reports` (what workers say) and
//! `lifecycle` (what follows from either).

mod backfill;
mod dispatch;
mod express;
mod hints;
mod lifecycle;
mod live_job;
mod prefetch;
mod probing;
mod ranking;
mod reports;
mod requests;
mod why;
mod workers;

use std::mem;

use rustc_hash::FxHashMap;

use self::backfill::Reservation;
use self::live_job::LiveJob;
use self::prefetch::Prefetch;
pub use self::requests::Refusal;
pub use self::why::Wait;
pub use self::workers::WorkerLoad;
use self::workers::Workers;
use crate::auto::Auto;
use crate::hawk::Hawk;
use crate::queue::Queue;
use crate::tyrex::Tyrex;
use crate::{
    Instant, JobId, LinkId, Order, Partitions, Policy, Record, Rules, StoredJob, StoredWorker,
    WorkerId,
};

/// The caller's buffer for what a [`Scheduler`] wants.
#[derive(Debug, Default)]
pub struct Effects {
    pub records: Vec<Record>,
    pub orders: Vec<(LinkId, Order)>,
}

/// Holds the jobs that have not ended. Those that have are the store's alone.
///
/// Feed it requests and reports, then [`poll`](Self::poll), and poll again at
/// [`next_timeout`](Self::next_timeout). Commit the records in one
/// transaction, and only then send the orders or answer anyone. If a commit fails, the scheduler
/// is ahead of the disk: drop it and its links, and [`restore`](Self::restore) another.
#[derive(Debug, Default)]
pub struct Scheduler {
    now: Instant,
    rules: Rules,
    jobs: FxHashMap<JobId, Box<LiveJob>>,
    queue: Queue,
    workers: Workers,
    reservation: Option<Reservation>,
    prefetch: Prefetch,
    /// Each under its own policies.
    auto: Option<Box<Auto>>,
    tyrex: Option<Tyrex>,
    /// The current deal, under a probing policy, and how many there have been.
    hawk: Option<Hawk>,
    deals: u32,
    /// Whether the queue or the workers may have changed since the last pass.
    needs_dispatch: bool,
    stopping: bool,
    /// Whether to record only the ends of jobs.
    has_no_store: bool,
    /// Jobs whose progress is to be recorded, so that a batch of events costs each one record.
    changed: Vec<JobId>,
    out: Effects,
}

impl Scheduler {
    /// Takes all the stored workers, and the unfinished jobs. Both come in order of id.
    pub fn restore(
        now: Instant,
        rules: Rules,
        workers: impl IntoIterator<Item = StoredWorker>,
        jobs: impl IntoIterator<Item = StoredJob>,
    ) -> Self {
        let mut scheduler = Self { now, ..Self::new(rules) };
        workers.into_iter().for_each(|worker| scheduler.workers.register(worker));
        for job in jobs {
            let id = job.id;
            scheduler.adopt(job);
            scheduler.offer(id, scheduler.jobs[&id].grantable());
        }
        scheduler
    }

    /// For a replay, which never restarts. Of jobs and tasks it records only that a job has ended.
    /// It acknowledges no result, so its nodes should be `without_store` too.
    pub fn without_store(rules: Rules) -> Self {
        Self { has_no_store: true, ..Self::new(rules) }
    }

    fn new(rules: Rules) -> Self {
        Self {
            rules,
            auto: (rules.policy == Policy::Auto).then(Box::default),
            tyrex: rules.policy.is_tyrex().then(|| Tyrex::new(&rules)),
            ..Self::default()
        }
    }

    /// Grants what can be granted, and appends everything that is wanted since the last call.
    pub fn poll(&mut self, now: Instant, out: &mut Effects) {
        self.now = now;
        if self.auto.is_some() {
            self.review();
            self.promote_overdue();
        }
        if self.needs_dispatch && !(self.workers.are_full() && self.prefetch.is_idle()) {
            self.dispatch();
        }
        if self.auto.is_some() {
            self.fill_lanes();
        }
        self.needs_dispatch = false;
        self.send_probes();
        if !self.changed.is_empty() {
            self.record_progress();
        }
        hand_over(&mut self.out.records, &mut out.records);
        hand_over(&mut self.out.orders, &mut out.orders);
    }

    /// When to poll, if nothing happens before then.
    pub fn next_timeout(&self) -> Option<Instant> {
        self.auto.as_ref()?.next_review()
    }

    /// Under Tyrex.
    pub fn partitions(&self) -> Option<Partitions> {
        self.tyrex.as_ref().map(Tyrex::partitions)
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn unfinished_jobs(&self) -> usize {
        self.jobs.len()
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerLoad<'_>> {
        self.workers.iter().map(|worker| worker.load())
    }

    fn record_progress(&mut self) {
        for id in self.changed.drain(..) {
            if let Some(job) = self.jobs.get_mut(&id)
                && mem::take(&mut job.changed)
            {
                self.out.records.push(Record::Job { job: id, progress: job.progress });
            }
        }
    }

    /// An order for a worker with no link is dropped. Its next hello shows what it missed.
    #[inline]
    fn send(&mut self, worker: WorkerId, order: Order) {
        if let Some(link) = self.workers[worker].link {
            self.out.orders.push((link, order));
        }
    }
}

/// Appends, without a copy if there is nothing to append to.
fn hand_over<T>(from: &mut Vec<T>, to: &mut Vec<T>) {
    match (from.is_empty(), to.is_empty()) {
        (true, _) => {}
        (false, true) => mem::swap(from, to),
        (false, false) => to.append(from),
    }
}
