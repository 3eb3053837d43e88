//! What a job waits for. The answer comes from the same tests that dispatch applies.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::scheduler::jobs::live_job::{Booking, LiveJob};
use crate::scheduler::workers::Worker;
use crate::scheduler::{Refusal, Scheduler};
use crate::tyrex::Tyrex;
use crate::{Instant, JobId, Length, MilliCpus, NoLane, Shortfall, WorkerId, Yield};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Every task that is left is with a worker.
    Nothing,
    /// It starts nothing more, and its last processes are being ended.
    Ending,
    Suspended,
    Dependencies(Vec<JobId>),
    /// As many of its tasks run as it allows.
    OwnLimit(u32),
    /// Its owner's other tasks leave too little of the quota.
    Quota(Shortfall),
    /// It is a gang, and there is room for only so many of its tasks.
    Gang {
        seats: u64,
    },
    /// A task of it is on a worker that has no link, and whose lease ends in this time.
    SilentWorker {
        worker: String,
        left: Duration,
    },
    /// No worker that could hold it is connected and open.
    NoWorker,
    /// Those that could hold it have too little time `left`, and this one has most.
    Outlasts {
        worker: String,
        left: Duration,
        needs: Duration,
    },
    /// The only worker that could hold it is to be drained in the time that is `left`.
    Drain {
        worker: String,
        left: Duration,
        needs: Option<Duration>,
    },
    /// Outsiders are using GPUs that it needs there.
    Outsiders {
        worker: String,
    },
    /// It is short, and can displace this job once that has had its minimum run.
    MinimumRun {
        worker: String,
        job: JobId,
        left: Duration,
    },
    /// It starts there once those that it displaces have ended.
    Displacing {
        worker: String,
    },
    /// The workers have shrunk since it was accepted.
    TooLarge(Refusal),
    /// It books no memory, and the worker has little left.
    MemoryShort {
        worker: String,
    },
    /// `holder` is the job that holds most of what is lacking, and `before` counts earlier jobs.
    Resources {
        worker: String,
        shortfall: Shortfall,
        holder: Option<JobId>,
        before: usize,
        /// If only CPUs are lacking, and the worker has an express lane.
        lane: Option<NoLane>,
    },
    /// There is room, but it is kept for an earlier job, due at `start` if that is known.
    Reserved {
        worker: String,
        job: JobId,
        start: Option<Instant>,
    },
    /// It has a promise, and starts by then at the latest, if the plan has room for it.
    Planned {
        start_by: Option<Instant>,
    },
    /// There is room, but this job's promise will need it.
    Promise {
        worker: String,
        job: JobId,
    },
    /// There is room, but its probes wait `behind` an earlier job that doesn't fit or, if it
    /// `is_long`, stay out of the reserve.
    Probes {
        is_long: bool,
        behind: Option<JobId>,
    },
    /// There is room, but its partition's `cpus` are in use.
    Partition {
        is_first: bool,
        cpus: MilliCpus,
    },
    /// There is room, but the policy is strict, or it is further down than backfill looks.
    Queue {
        before: usize,
    },
}

impl Scheduler {
    /// `None` if the job has ended.
    pub fn why(&self, id: JobId) -> Option<Wait> {
        self.why_each(&[id]).pop()?
    }

    /// It goes through the queue once for them all.
    pub fn why_each(&self, ids: &[JobId]) -> Vec<Option<Wait>> {
        let count_before = LazyCell::new(|| self.counter_of_earlier(ids));
        let why = |job: &LiveJob| self.wait_of(job, || count_before(job));
        ids.iter().map(|id| self.jobs.get(id).map(|job| why(job))).collect()
    }

    fn wait_of(&self, job: &LiveJob, count_before: impl FnOnce() -> usize) -> Wait {
        let silent = self.silent_holder(job).filter(|_| job.grantable() == 0);
        if let Some(wait) = silent {
            wait
        } else if job.progress.closed.is_some() || job.is_broken_gang() && job.granted > 0 {
            Wait::Ending
        } else if job.progress.suspended {
            Wait::Suspended
        } else if !job.waits_for.is_empty() {
            Wait::Dependencies(job.waits_for.clone())
        } else if !job.has_waiting_tasks() && job.progress.running == job.granted {
            Wait::Nothing
        } else if job.has_waiting_tasks() && job.is_at_its_limit() {
            Wait::OwnLimit(job.granted)
        } else if let Err(refusal) = self.check_size(&job.spec) {
            Wait::TooLarge(refusal)
        } else if job.is_planned && job.waiting() > 0 {
            let starts = self.slots_of(job.id).map(|(_, slot)| slot.start);
            Wait::Planned { start_by: starts.min().filter(|start| *start != Instant::NEVER) }
        } else if let Some(lack) = self.quota_shortfall(job).filter(|_| job.has_waiting_tasks()) {
            Wait::Quota(lack)
        } else {
            self.why_no_gpu_reserve(job)
                .or_else(|| self.why_no_gang(job))
                .unwrap_or_else(|| self.why_no_room(job, count_before))
        }
    }

    fn silent_holder(&self, job: &LiveJob) -> Option<Wait> {
        let tasks = self.workers.tasks_of(job.id).take(job.granted as usize);
        let silent =
            tasks.map(|(_, it)| &self.workers[it.holder.worker]).find(|it| it.link.is_none())?;
        let (worker, left) = (silent.stored.name.clone(), self.lessor.left(silent.id)?);
        Some(Wait::SilentWorker { worker, left })
    }

    fn why_no_gang(&self, job: &LiveJob) -> Option<Wait> {
        let open = self.workers.iter().filter(|worker| job.spec.gang && worker.is_open());
        let seats = open.map(|worker| job.spec.request.times_in(&worker.free())).sum();
        (1..job.tasks_at_once().into()).contains(&seats).then_some(Wait::Gang { seats })
    }

    fn why_no_room(&self, job: &LiveJob, count_before: impl FnOnce() -> usize) -> Wait {
        let request = &job.spec.request;
        let could_hold = |worker: &&Worker| worker.is_open() && request.fits_in(&worker.capacity);
        let stays = |worker: &&Worker| self.stays_for(job, worker.id);
        let nearest = self.workers.iter().filter(could_hold).filter(stays).max_by_key(|worker| {
            (request.fits_in(&worker.free()), worker.free().cpus, Reverse(worker.id))
        });
        let Some(nearest) = nearest else { return self.why_no_worker(job) };
        let (worker, before) = (nearest.stored.name.clone(), count_before());

        if !job.has_waiting_tasks() && nearest.pipeline.len() == 0 {
            Wait::Nothing
        } else if let Some(shortfall) = request.shortfall(&nearest.free()) {
            let holder = self.largest_holder(nearest, &shortfall);
            let lacks_only_cpus = matches!(shortfall, Shortfall::Cpus { .. });
            let lane = if lacks_only_cpus { self.why_no_lane(job, nearest.id) } else { None };
            Wait::Resources { worker, shortfall, holder, before, lane }
        } else if nearest.lacks_memory_for(request) {
            Wait::MemoryShort { worker }
        } else if let Some(hawk) = self.hawk.as_ref().filter(|_| nearest.is_probed) {
            let is_stuck = |other: &JobId| {
                *other < job.id && !nearest.has_room_for(&self.jobs[other].spec.request)
            };
            let behind =
                self.queue.heads_after(None).map(|(rank, _)| rank.job).filter(is_stuck).min();
            Wait::Probes { is_long: hawk.length_of(&job.spec) != Length::Short, behind }
        } else if let Some(slot) = self.plan.slots(nearest.id).first()
            && self.room_in_plan(job, nearest.id, false) == 0
        {
            Wait::Promise { worker, job: slot.job }
        } else if let Some(held) = &self.reservation
            && held.forbids(self.now, &job.spec, nearest.id)
        {
            let start = Some(held.start).filter(|start| *start != Instant::NEVER);
            Wait::Reserved { worker, job: held.job, start }
        } else if let Some(wait) = self.full_partition(job) {
            wait
        } else {
            Wait::Queue { before }
        }
    }

    fn why_no_worker(&self, job: &LiveJob) -> Wait {
        let request = &job.spec.request;
        let open =
            self.workers.iter().filter(|it| it.is_open() && request.fits_in(&it.stored.capacity));
        let Some(longest) = open.max_by_key(|it| it.stored.closes().unwrap_or(Instant::NEVER))
        else {
            return Wait::NoWorker;
        };
        let (worker, left) =
            (longest.stored.name.clone(), longest.stored.closes().unwrap_or_default() - self.now);
        if self.stays_for(job, longest.id) {
            Wait::Outsiders { worker }
        } else if self.ends_before_drain(job, longest.id) {
            Wait::Outlasts { worker, left, needs: self.needs_to_stay(job).unwrap_or_default() }
        } else {
            Wait::Drain { worker, left, needs: self.likely_bound(job) }
        }
    }

    fn why_no_lane(&self, job: &LiveJob, worker: WorkerId) -> Option<NoLane> {
        let auto = self.auto.as_ref().filter(|auto| auto.lane(worker).size.0 > 0)?;
        let verdict = auto.why_no_lane(self.now, job.member.as_ref()?, worker);
        verdict.and_then(|()| self.check_lane(auto, job, worker)).err()
    }

    /// Tells, for any of these jobs, how many are queued before it. It is not for dispatch.
    fn counter_of_earlier(&self, ids: &[JobId]) -> impl Fn(&LiveJob) -> usize {
        let place = self.places_in_queue();
        let last = ids.iter().filter_map(|id| place(self.jobs.get(id)?)).max();
        let queued =
            self.jobs.values().filter(|job| job.startable > 0).filter_map(|job| place(job));
        let mut earlier: Vec<_> = queued.filter(|other| Some(*other) < last).collect();
        earlier.sort_unstable();
        move |job| {
            let Some(own) = place(job) else { return 0 };
            // Tyrex's partitions are queues of their own.
            let apart =
                earlier.partition_point(|it| self.tyrex.is_some() && it.1.group < own.1.group);
            earlier.partition_point(|other| *other < own) - apart
        }
    }

    /// Why Tyrex starts nothing more in the job's partition, if it doesn't.
    fn full_partition(&self, job: &LiveJob) -> Option<Wait> {
        let (tyrex, group) = (self.tyrex.as_ref()?, job.queued_as?.group);
        let total = self.workers.total.cpus;
        let cpus = tyrex.budget(group, total);
        let is_full = !tyrex.has_room(group, job.spec.request.cpus, total);
        is_full.then(|| Wait::Partition { is_first: group == Tyrex::GROUPS[0], cpus })
    }

    /// For each task that runs under a time limit: its job, that limit, and about how much of it is left.
    /// A task that has been suspended counts from its resumption.
    pub fn times_left(&self, now: Instant) -> Vec<(JobId, Duration, Duration)> {
        let mut all = Vec::new();
        for ((id, _), held) in self.workers.iter().flat_map(|worker| worker.tasks.iter()) {
            let is_running = held.holder.started.is_some() && held.booking == Booking::Whole;
            let limit = self.jobs[&id].spec.time_limit.filter(|_| is_running);
            all.extend(limit.map(|limit| (id, limit, held.since + limit - now)));
        }
        all
    }

    /// The dependencies that have yet to end.
    pub fn waits_for(&self, id: JobId) -> &[JobId] {
        self.jobs.get(&id).map_or(&[], |job| &job.waits_for)
    }

    /// The job's tasks that are yielding, in order.
    pub fn yields(&self, id: JobId) -> Vec<Yield> {
        let mut yields: Vec<_> = self.auto.iter().flat_map(|auto| auto.yields_of(id)).collect();
        yields.sort_unstable_by_key(|it| it.task);
        yields
    }

    fn largest_holder(&self, worker: &Worker, of: &Shortfall) -> Option<JobId> {
        let mut held = BTreeMap::<JobId, u64>::new();
        for ((id, _), granted) in worker.tasks.iter() {
            let booked = granted.booked(&self.jobs[&id].spec.request);
            *held.entry(id).or_default() += of.amount_in(&booked);
        }
        held.into_iter().max_by_key(|(id, amount)| (*amount, Reverse(*id))).map(|(id, _)| id)
    }
}
