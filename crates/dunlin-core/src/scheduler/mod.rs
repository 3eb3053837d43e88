//! The server's decisions: which task goes to which worker, and what becomes of its result.
//!
//! It is one type, whose methods are sorted by topic into [`jobs`], [`workers`], [`placement`],
//! [`promises`] and [`explain`]. `learning` feeds the predictor, `network` the arbiter, and
//! `dispatchers` is for schedulers that share workers.

mod cache_hints;
mod dispatchers;
mod explain;
mod jobs;
mod learning;
mod network;
mod placement;
mod promises;
mod workers;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use rustc_hash::FxHashMap;

use self::explain::estimating::Forecasts;
pub use self::explain::estimating::{Estimate, NoEstimate};
pub use self::explain::overview::Footprint;
pub use self::explain::refusal::Refusal;
pub use self::explain::why::Wait;
use self::jobs::live_job::LiveJob;
use self::jobs::quotas::Quotas;
use self::placement::backfill::Reservation;
pub use self::placement::overcommit::NoReclaim;
use self::placement::prefetch::Prefetch;
use self::promises::replanning::Planned;
pub use self::promises::selling::Quote;
pub use self::workers::WorkerLoad;
use self::workers::Workers;
use self::workers::quarantine::Quarantine;
use crate::auto::Auto;
use crate::hawk::Hawk;
use crate::lease::Lessor;
use crate::mrm::{Accounts, Plan};
use crate::net::Arbiter;
use crate::queue::Queue;
use crate::tyrex::Tyrex;
use crate::{
    Allowances, Both, Calibration, Dispatchers, FitRequest, Instant, JobId, LinkId, Load, Order,
    Partitions, Policy, Pool, Predictor, Record, Resources, Rules, Stored, WorkerId,
};

/// The caller's buffer for what a [`Scheduler`] wants.
#[derive(Debug, Default)]
pub struct Effects {
    pub records: Vec<Record>,
    pub orders: Vec<(LinkId, Order)>,
    /// Links to close, once the orders are sent. The scheduler is done with them.
    pub hangups: Vec<LinkId>,
    /// Run each one at leisure, and answer with [`Scheduler::handle_fit`].
    pub fits: Vec<FitRequest>,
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
    pools: Vec<Pool>,
    /// Of the workers that have joined with an end, and are of no pool.
    longest_unpooled_stay: Option<Duration>,
    minds_stays: bool,
    lessor: Lessor,
    quarantine: Quarantine,
    /// If any user has an allowance.
    quotas: Option<Box<Quotas>>,
    reservation: Option<Reservation>,
    /// When a short job can next have a reserve of GPUs.
    gpu_reserve_review: Option<Instant>,
    prefetch: Prefetch,
    /// Each under its own policies.
    auto: Option<Box<Auto>>,
    tyrex: Option<Tyrex>,
    /// The current deal, under a probing policy, and how many there have been.
    hawk: Option<Hawk>,
    deals: u32,
    arbiter: Box<Arbiter>,
    predictor: Predictor,
    /// Each from its first verdict on.
    calibrations: Both<Option<Calibration>>,
    forecasts: RefCell<Forecasts>,
    unannounced: Vec<JobId>,
    plan: Plan,
    accounts: Accounts,
    /// The jobs in the plan, and those of them that have changed.
    planned: BTreeMap<JobId, Planned>,
    to_replan: BTreeSet<JobId>,
    /// Of the promises that are open. Some have passed, and wait for a worker's hello.
    deadlines: BTreeSet<(Instant, JobId)>,
    unjudged: Vec<(Instant, JobId)>,
    /// The latest promise that was sold before the padding last rose.
    padded_after: Option<JobId>,
    /// Whether the queue or the workers may have changed since the last pass.
    needs_dispatch: bool,
    /// The identity of the server's own worker, once that is to leave.
    stopping: Option<String>,
    is_dispatcher: bool,
    dispatchers: Dispatchers,
    /// Jobs that dispatchers keep, each with those of ours that wait for it.
    awaited: FxHashMap<JobId, Vec<JobId>>,
    /// Whether to record only the ends of jobs.
    has_no_store: bool,
    /// Jobs whose progress is to be recorded, so that a batch of events costs each one record.
    changed: Vec<JobId>,
    out: Effects,
}

impl Scheduler {
    /// Each lease that is on record is taken to have just been renewed.
    pub fn restore(now: Instant, rules: Rules, users: &Allowances, mut stored: Stored) -> Self {
        let mut scheduler = Self::new(rules, users);
        for worker in stored.workers.iter().filter(|worker| !worker.is_gone) {
            worker.lease.inspect(|term| scheduler.lessor.renew(worker.id, *term));
        }
        scheduler.dispatchers = mem::take(&mut stored.dispatchers);
        stored.dispatched.iter().for_each(|job| scheduler.expect_end_of(*job));
        scheduler.load(now, stored);
        scheduler
    }

    /// For a replay, which never restarts. Of workers, jobs and tasks it records only that a job
    /// has ended. It acknowledges no result, so its nodes should be `without_store` too.
    pub fn without_store(rules: Rules, users: &Allowances, expected_workers: u32) -> Self {
        let mut scheduler = Self { has_no_store: true, ..Self::new(rules, users) };
        scheduler.workers.reserve(expected_workers as usize);
        scheduler
    }

    fn new(rules: Rules, users: &Allowances) -> Self {
        Self {
            rules,
            quotas: Quotas::new(users),
            auto: (rules.policy == Policy::Auto)
                .then(|| Auto::new(users.clone(), rules.by_size).into()),
            tyrex: rules.policy.is_tyrex().then(|| Tyrex::new(&rules)),
            ..Self::default()
        }
    }

    fn load(&mut self, now: Instant, stored: Stored) {
        let Stored { workers, jobs, accounts, classes, margins, .. } = stored;
        self.now = now;
        workers.into_iter().for_each(|worker| self.workers.register(worker));
        (0..self.workers.next_id().0).for_each(|worker| self.open_or_close(WorkerId(worker)));
        self.accounts.0.extend(accounts);
        classes.into_iter().for_each(|class| self.predictor.restore(class));
        margins.into_iter().for_each(|(it, value)| self.predictor.margins.restore(it, value));
        for job in jobs {
            let id = job.id;
            self.admit(job);
            self.set_startable(id, self.jobs[&id].grantable());
        }
        (0..self.workers.next_id().0).for_each(|worker| self.lose_orphans_of(WorkerId(worker)));
    }

    /// Grants what can be granted, and appends everything that is wanted since the last call.
    pub fn poll(&mut self, now: Instant, out: &mut Effects) {
        self.now = now;
        self.needs_dispatch |= self.gpu_reserve_review.take_if(|at| *at <= now).is_some();
        if !self.quarantine.is_idle() {
            self.end_quarantines();
        }
        if self.auto.is_some() {
            self.rerank_stale();
            self.promote_overdue();
        }
        if !self.deadlines.is_empty() {
            self.expire_promises();
        }
        if !self.planned.is_empty() {
            self.keep_promises(false);
        }
        self.serve_queue();
        if !self.planned.is_empty() {
            self.needs_dispatch = false;
            self.keep_promises(true);
            self.serve_queue();
        }
        self.needs_dispatch = false;
        self.send_probes();
        if self.arbiter.next_update().is_some() {
            self.send_shares();
        }
        if !self.unannounced.is_empty() {
            self.announce();
        }
        out.fits.extend(std::iter::from_fn(|| self.predictor.next_fit()));
        if !self.changed.is_empty() {
            self.record_progress();
        }
        if self.is_dispatcher {
            // The server's are on record. What a dispatcher learns lasts only for its life.
            self.out.records.retain(|it| !matches!(it, Record::Class(_) | Record::Margin { .. }));
        }
        hand_over(&mut self.out.records, &mut out.records);
        hand_over(&mut self.out.orders, &mut out.orders);
        hand_over(&mut self.out.hangups, &mut out.hangups);
    }

    /// When to poll, if nothing happens before then.
    #[inline]
    pub fn next_timeout(&self) -> Option<Instant> {
        let review = self.auto.as_ref().and_then(|auto| auto.next_review());
        let expiry = self.deadlines.first().map(|(deadline, _)| Instant(deadline.0 + 1));
        let timeouts = [
            review,
            self.gpu_reserve_review,
            self.plan.next_review(),
            expiry,
            self.quarantine.next_end(),
            self.arbiter.next_update(),
        ];
        // A replay asks after every step, and `flatten` takes twice as long.
        let first =
            timeouts.iter().fold(Instant::NEVER, |first, at| at.map_or(first, |at| at.min(first)));
        Some(first).filter(|at| *at != Instant::NEVER)
    }

    /// Under Tyrex.
    pub fn partitions(&self) -> Option<Partitions> {
        self.tyrex.as_ref().map(Tyrex::partitions)
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    pub fn unfinished_jobs(&self) -> usize {
        self.jobs.len()
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerLoad<'_>> {
        self.workers.iter().map(|worker| {
            let mut reclaimed = Resources::default();
            for ((job, _), held) in worker.tasks.iter() {
                let request = &self.jobs[&job].spec.request;
                reclaimed += &request.minus(&held.holder.reclaimed.booked(request.clone()));
            }
            WorkerLoad {
                stored: &worker.stored,
                link: worker.link,
                is_leaving: worker.leaving,
                lease_left: self.lessor.left(worker.id),
                quarantine: self.quarantine.cause(worker.id),
                booked: &worker.booked,
                reclaimed: Load::of(&reclaimed),
                room: self.is_overcommitted(worker).then_some(worker.room),
                tasks: worker.running(),
            }
        })
    }

    pub fn has_a_worker(&self) -> bool {
        self.workers.are_any_linked()
    }

    #[inline(always)]
    fn serve_queue(&mut self) {
        let serves_reserves = self.needs_dispatch && self.has_gpu_reserve();
        if serves_reserves {
            self.serve_gpu_reserves(false);
        }
        let is_full = || self.workers.are_full() && !self.rules.overcommit.enabled;
        if self.needs_dispatch && !(is_full() && self.prefetch.is_idle()) {
            self.dispatch();
        }
        if self.auto.is_some() {
            self.fill_lanes();
        }
        if serves_reserves {
            self.serve_gpu_reserves(true);
        }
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
