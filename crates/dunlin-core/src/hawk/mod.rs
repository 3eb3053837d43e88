//! Sparrow (Ousterhout and others, SOSP 2013), Hawk (Delgado and others, USENIX ATC 2015) and
//! Eagle (Delgado and others, SoCC 2016): the policies under which jobs wait on the workers.
//!
//! Short jobs go through a [`Dispatcher`], and long ones through [`Central`]. `partition` has the
//! reserve and `stealing` the thefts. The workers' half is in `node/probes`.
//!
//! The papers have a fixed set of one-slot workers. We depart from them where that isn't so:
//!
//! - The reserve is counted in CPUs, so it may take part of a worker.
//! - When a worker joins or leaves, every waiting job is placed again, in a new [`Deal`].
//! - A job with no estimate is short.
//! - Only so many tasks of a huge job have probes at a time.
//! - A thief takes only what it has room to start.
//!
//! A [`Dispatcher`] runs inside a scheduler, and reaches the workers over its links. That is the
//! server's, or one in a process of its own: see `scheduler/dispatchers.rs`.

mod central;
mod clear;
mod dispatcher;
mod min_tree;
mod partition;
mod stealing;
mod unbound;

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{Rng, SeedableRng};
use smallvec::SmallVec;

use self::central::Central;
pub use self::clear::ClearWorkers;
use self::dispatcher::Dispatcher;
pub(crate) use self::partition::DealtWorker;
use self::partition::Partition;
use self::stealing::Stealing;
use self::unbound::Unbound;
use crate::units::micros;
use crate::{
    Deal, Discipline, Instant, JobId, JobSpec, Length, LinkId, Order, Placement, Policy, Probe,
    ProbeOrder, ProbeReport, Rules, Share, TaskIndex, Theft, WorkerId,
};

type Orders = Vec<(LinkId, Order)>;

/// Who spends time on a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decider {
    Central,
    Dispatcher(usize),
}

/// Each of these workers holds room for the job's next task, and is to be granted one.
pub(crate) struct Binding {
    pub(crate) job: JobId,
    pub(crate) placement: Placement,
    pub(crate) workers: SmallVec<[WorkerId; 4]>,
}

/// Everything about one deal. None of it is stored.
#[derive(Debug)]
pub(crate) struct Hawk {
    rules: Rules,
    partition: Partition,
    dispatchers: Vec<Dispatcher>,
    central: Central,
    stealing: Stealing,
    /// Whether this is a dispatcher's own process, which hears of no idle or blocked worker.
    is_apart: bool,
}

impl Hawk {
    /// Opens a deal among these workers, which come in order of id. It has no job yet.
    pub(crate) fn deal(
        rules: Rules,
        is_apart: bool,
        number: u32,
        members: Vec<DealtWorker>,
        out: &mut Orders,
    ) -> Self {
        let (discipline, reserve) = match rules.policy {
            Policy::Hawk if rules.hawk.steal => (Discipline::Stealing, rules.hawk.reserve),
            Policy::Hawk => (Discipline::InOrder, rules.hawk.reserve),
            Policy::Eagle => (Discipline::LeastWork, rules.hawk.reserve),
            _ => (Discipline::InOrder, Share::default()),
        };
        let partition = Partition::new(members, reserve);
        for &worker in partition.all() {
            let deal = Deal { number, discipline, reserved: partition.reserved_on(worker) };
            partition.send(worker, ProbeOrder::Deal(deal), out);
        }
        let mut seeds = Random::seed_from_u64(rules.seed ^ (u64::from(number) << 32));
        let is_eagle = discipline == Discipline::LeastWork;
        Self {
            rules,
            stealing: Stealing::new(&partition, Random::from_rng(&mut seeds)),
            dispatchers: (0..rules.hawk.dispatchers)
                .map(|_| Dispatcher::new(is_eagle, Random::from_rng(&mut seeds)))
                .collect(),
            central: Central::new(&partition, is_eagle),
            partition,
            is_apart,
        }
    }

    pub(crate) fn warm(&self, worker: WorkerId) {
        self.central.warm(worker);
    }

    pub(crate) fn likely_victims(&self) -> [Option<WorkerId>; 2] {
        self.stealing.likely_victims()
    }

    pub(crate) fn length_of(&self, spec: &JobSpec) -> Length {
        self.rules.length_of(spec.gang, spec.expected_runtime())
    }

    pub(crate) fn decider_of(&self, job: JobId, length: Length) -> Decider {
        match length {
            Length::Gang => Decider::Central,
            Length::Long if self.rules.hawk.central => Decider::Central,
            _ => Decider::Dispatcher(self.owner_of(job)),
        }
    }

    /// The job could start this many tasks now.
    #[inline]
    pub(crate) fn set_demand(&mut self, job: JobId, spec: &JobSpec, tasks: u32) {
        let (length, cutoff) = (self.length_of(spec), self.rules.hawk.cutoff);
        self.unbound_mut(job, length).set(job, tasks, || Probe {
            job,
            count: 1,
            request: spec.request.clone(),
            length,
            estimate_us: micros(spec.expected_runtime().unwrap_or(cutoff)),
            tasks_left: tasks,
            refusals: 0,
        });
    }

    /// A task that was granted at `since` is on the worker.
    #[inline]
    pub(crate) fn book(
        &mut self,
        worker: WorkerId,
        task: (JobId, TaskIndex),
        spec: &JobSpec,
        since: Instant,
    ) {
        if self.decider_of(task.0, self.length_of(spec)) == Decider::Central {
            let due = since + spec.expected_runtime().unwrap_or(self.rules.hawk.cutoff);
            self.central.book(worker, task, spec.request.cpus, due);
        }
    }

    pub(crate) fn release(&mut self, now: Instant, worker: WorkerId, task: (JobId, TaskIndex)) {
        self.central.release(now, worker, task);
    }

    pub(crate) fn handle_report(
        &mut self,
        now: Instant,
        worker: WorkerId,
        report: &ProbeReport,
        out: &mut Orders,
    ) -> Option<Binding> {
        match *report {
            ProbeReport::Ask(ref probe) => return self.answer(now, worker, probe, out),
            ProbeReport::Watch(job) => {
                if !self.dispatcher_of(job).unbound.watch(job, worker)
                    && !self.central.unbound.watch(job, worker)
                {
                    self.partition.send(worker, ProbeOrder::Decline(job), out);
                }
            }
            ProbeReport::Dropped(ref probe) => {
                if self.decider_of(probe.job, probe.length) == Decider::Central {
                    self.central.handle_dropped(now, worker, probe);
                }
            }
            ProbeReport::Refused(ref probe, ref clear) => {
                self.dispatcher_of(probe.job).handle_refusal(probe, clear);
            }
            ProbeReport::Query(ref jobs) => {
                let left = jobs.iter().map(|&job| (job, self.tasks_left(job))).collect();
                self.partition.send(worker, ProbeOrder::TasksLeft(left), out);
            }
            ProbeReport::Idle(ref room) => {
                self.steal(
                    Theft { thief: worker, room: room.clone(), tries: self.rules.hawk.victims },
                    out,
                );
            }
            ProbeReport::Blocked(blocked) => self.stealing.set_blocked(worker, blocked),
            ProbeReport::Surrendered { ref theft, ref probes, is_blocked } => {
                self.stealing.set_blocked(worker, is_blocked);
                self.relay(theft, probes, out);
            }
        }
        None
    }

    /// Sends the probes that are owed.
    pub(crate) fn poll(&mut self, now: Instant, out: &mut Orders) {
        if !self.central.unbound.owes_nothing() {
            self.central.poll(now, &self.partition, out);
        }
        for dispatcher in self.dispatchers.iter_mut().filter(|it| !it.owes_nothing()) {
            dispatcher.poll(&self.partition, out);
        }
    }

    /// Late binding: a task goes to whichever worker asks first.
    fn answer(
        &mut self,
        now: Instant,
        worker: WorkerId,
        probe: &Probe,
        out: &mut Orders,
    ) -> Option<Binding> {
        let job = probe.job;
        let (placement, workers) = match self.decider_of(job, probe.length) {
            Decider::Central => (Placement::LeastWait, self.central.handle_ask(now, worker, probe)),
            Decider::Dispatcher(owner) => {
                let is_bound = self.dispatchers[owner].handle_ask(probe);
                (Placement::Probe, is_bound.then(|| smallvec::smallvec![worker]))
            }
        };
        if workers.is_none() {
            self.partition.send(worker, ProbeOrder::Decline(job), out);
            if placement == Placement::LeastWait {
                // If a retry has made the job short, the decline may drop its new probes unsaid.
                self.dispatcher_of(job).unbound.lose(job, u32::MAX);
            }
        }
        Some(Binding { job, placement, workers: workers? })
    }

    fn steal(&mut self, mut theft: Theft, out: &mut Orders) {
        if let Some(victim) = self.stealing.find_victim(&mut theft) {
            self.partition.send(victim, ProbeOrder::Surrender(theft), out);
        }
    }

    /// Each stolen probe goes through its dispatcher, which keeps back those that are spent.
    fn relay(&mut self, theft: &Theft, probes: &[Probe], out: &mut Orders) {
        let mut has_work = false;
        for probe in probes {
            let owner = self.owner_of(probe.job);
            has_work |= self.dispatchers[owner].relay(probe, theft.thief, &self.partition, out);
        }
        if has_work {
            return;
        }
        if let Some(spent) = probes.first().filter(|_| self.is_apart) {
            // The thief is declined, and so tells the server again that it is idle.
            if self.partition.could_hold(theft.thief, &spent.request) {
                self.partition.enqueue(
                    theft.thief,
                    &Probe { count: 1, ..spent.clone() },
                    None,
                    out,
                );
            }
        } else {
            // Had the thief got spent probes, it would have been idle again, and started afresh.
            let tries = if probes.is_empty() { theft.tries } else { self.rules.hawk.victims };
            self.steal(Theft { tries, ..theft.clone() }, out);
        }
    }

    pub(crate) fn tasks_left(&mut self, job: JobId) -> u32 {
        self.dispatcher_of(job).unbound.tasks(job).max(self.central.unbound.tasks(job))
    }

    fn owner_of(&self, job: JobId) -> usize {
        job.0 as usize % self.dispatchers.len()
    }

    fn dispatcher_of(&mut self, job: JobId) -> &mut Dispatcher {
        let owner = self.owner_of(job);
        &mut self.dispatchers[owner]
    }

    fn unbound_mut(&mut self, job: JobId, length: Length) -> &mut Unbound {
        match self.decider_of(job, length) {
            Decider::Central => &mut self.central.unbound,
            Decider::Dispatcher(index) => &mut self.dispatchers[index].unbound,
        }
    }
}

/// One of these workers, which are in order of id. It is uniform to a part in four thousand even
/// for a million of them, and much quicker than an exact draw.
fn draw(workers: &[WorkerId], random: &mut Random) -> Option<WorkerId> {
    let place = ((u64::from(random.next_u32()) * workers.len() as u64) >> 32) as usize;
    let has_no_gap = workers.last()?.0 as usize + 1 == workers.len();
    Some(if has_no_gap { WorkerId(place as u32) } else { workers[place] })
}
