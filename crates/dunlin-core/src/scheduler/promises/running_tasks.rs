//! How the tasks that run stand in the plan of promises, and which may start beside it.
//!
//! A task holds what it asked for until its bound. One with no bound holds it for ever. But where
//! it can be made to yield, it holds CPUs only while it is on time, and a promised task starts on
//! top of it otherwise.

use std::time::Duration;

use crate::auto::OVERDUE;
use crate::mrm::{Profile, Prospect, Slot, repack};
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::{Booking, Granted, LiveJob};
use crate::scheduler::workers::Worker;
use crate::{Instant, JobId, Placement, Resources, TaskIndex, WorkerId};

/// What a task takes beyond its runtime: a commit, two messages and the start of a process.
pub(crate) const LAUNCH: Duration = Duration::from_millis(10);

/// Until when a task holds its CPUs, and the rest of its request.
#[derive(Clone, Copy)]
struct Hold {
    cpus: Instant,
    rest: Instant,
}

/// A job that is kept from starving, and the worker that it waits for.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) worker: WorkerId,
    pub(crate) job: JobId,
}

impl Hold {
    fn parts(self, request: &Resources) -> impl Iterator<Item = (Instant, Resources)> + use<> {
        let cpus = Resources { cpus: request.cpus, ..Resources::default() };
        let parts = [(self.cpus, cpus), (self.rest, request.without_cpus())];
        parts.into_iter().filter(|(_, part)| *part != Resources::default())
    }
}

impl Scheduler {
    /// The worker with its running tasks, and when the first of those would have overrun. The tasks
    /// that are `passed` hold no CPUs.
    pub(crate) fn running_on(
        &self,
        now: Instant,
        worker: &Worker,
        passed: &[(JobId, TaskIndex)],
    ) -> (Profile, Instant) {
        let mut held = Vec::new();
        for (task, granted) in worker.tasks.iter() {
            let (job, lends_cpus) =
                (&self.jobs[&task.0], granted.lends_cpus || passed.contains(&task));
            let hold = self.hold_of(now, worker, job, Some(&Granted { lends_cpus, ..*granted }));
            held.extend(hold.parts(&granted.holder.reclaimed.booked(job.spec.request.clone())));
        }
        let overrun = held.iter().map(|(until, _)| *until).filter(|until| *until > now).min();
        let mut profile = Profile::new(now, worker.capacity.clone(), held);
        worker
            .stored
            .closes()
            .inspect(|ends| profile.take(*ends..Instant::NEVER, &worker.capacity));
        (profile, overrun.unwrap_or(Instant::NEVER))
    }

    /// When the plan expects a running task to end.
    pub(crate) fn planned_end(&self, now: Instant, job: &LiveJob, granted: &Granted) -> Instant {
        self.hold_of(now, &self.workers[granted.holder.worker], job, Some(granted)).rest
    }

    /// How many of an ordinary job's tasks could start there now without moving a slot, or
    /// outlasting the worker.
    #[inline]
    pub(crate) fn room_in_plan(&self, job: &LiveJob, id: WorkerId, in_lane: bool) -> u64 {
        self.room_in_plan_for(job, &job.spec.request, id, in_lane)
    }

    /// The same, if each books only this much.
    #[inline]
    pub(crate) fn room_in_plan_for(
        &self,
        job: &LiveJob,
        booked: &Resources,
        id: WorkerId,
        in_lane: bool,
    ) -> u64 {
        if !self.stays_for(job, id) {
            return 0;
        }
        let Some(profile) = self.plan.profile(id) else { return u64::MAX };
        let hold = self.hold_of(self.now, &self.workers[id], job, None);
        let parts = Hold { cpus: if in_lane { self.now } else { hold.cpus }, ..hold };
        let parts = parts.parts(booked).filter(|(until, _)| *until > self.now);
        let times = parts.map(|(until, part)| profile.times_in(self.now..until, &part));
        times.min().unwrap_or(u64::MAX)
    }

    /// A task has been granted. `starting` enters its own, while it has the worker's slots out.
    #[inline]
    pub(crate) fn enter_in_plan(&mut self, id: JobId, granted: &Granted) {
        let (worker, now) = (granted.holder.worker, self.now);
        if self.plan.profile(worker).is_some() {
            let job = &self.jobs[&id];
            let hold = self.hold_of(now, &self.workers[worker], job, Some(granted));
            for (until, part) in hold.parts(&granted.booked(&job.spec.request)) {
                self.plan.profile_mut(worker).into_iter().for_each(|it| it.take(now..until, &part));
            }
            self.plan.touch(worker);
        }
    }

    /// The open workers that could hold a task of `all`, with their plans as that job finds them.
    pub(crate) fn prospects(&self, now: Instant, all: &Slot) -> Vec<Prospect> {
        let claim = self.claim();
        // The plan counts GPUs, and doesn't know which are free when.
        let is_picky = |it: &Worker| all.request.is_picky_on(&it.capacity);
        let fit = self
            .workers
            .iter()
            .filter(|it| it.is_open() && all.request.fits_in(&it.capacity) && !is_picky(it));
        let prospect = |worker: &Worker| {
            let passed = self.to_pass(now, worker, all);
            let (running, _) = self.running_on(now, worker, &passed);
            let mut slots = self.plan.slots(worker.id).to_vec();
            let mut planned = repack(&running, &mut slots);
            if let Some(claim) = claim.filter(|claim| claim.worker == worker.id) {
                self.make_way(claim, &mut planned);
            }
            Prospect { worker: worker.id, passed, running, slots, planned }
        };
        fit.map(prospect).collect()
    }

    /// Under `auto` an overdue job has one, and under `mrm` the first that has no promise. While it
    /// waits for a task of unknown length, promises are not what holds it up.
    pub(crate) fn claim(&self) -> Option<Claim> {
        let first =
            if self.auto.is_some() { self.queue.first_in(OVERDUE) } else { self.queue.first() };
        let job = &self.jobs[&first?.job];
        let held = self.reservation.as_ref();
        let reservation =
            self.make_reservation(job, held).filter(|it| it.start != Instant::NEVER)?;
        Some(Claim { worker: reservation.only_worker()?, job: job.id })
    }

    /// Takes the first hole that the job would start in.
    pub(crate) fn make_way(&self, Claim { worker, job }: Claim, profile: &mut Profile) {
        let needs = self.needs(profile.now(), &self.jobs[&job], worker);
        let start = profile.earliest_for_all(profile.now(), &needs);
        needs.iter().for_each(|(length, part)| profile.take(start..start + *length, part));
    }

    /// When from then on an ordinary job could start on the worker. `None` if it has no slots.
    pub(crate) fn opening_in_plan(
        &self,
        job: &LiveJob,
        id: WorkerId,
        from: Instant,
    ) -> Option<Instant> {
        let profile = self.plan.profile(id)?;
        Some(profile.earliest_for_all(from, &self.needs(self.now, job, id)))
    }

    /// The tasks that a short job would pass in the express lane, so that buying a deadline is never
    /// slower than not. A task that yields keeps its memory for longer, so no slot may need that.
    fn to_pass(&self, now: Instant, worker: &Worker, all: &Slot) -> Vec<(JobId, TaskIndex)> {
        let lane = self.auto.as_ref().map_or(0, |auto| auto.lane(worker.id).size.0);
        let at_once = (lane / all.request.cpus.0).min(all.tasks.into());
        let wanted = worker.booked.cpus.0 + at_once * all.request.cpus.0;
        let mut lacking = wanted.saturating_sub(worker.capacity.cpus.0);
        if at_once == 0 || lacking == 0 {
            return Vec::new();
        }

        let is_awaited =
            self.plan.slots(worker.id).iter().any(|slot| slot.request.has_more_than_cpus());
        let long = now + all.task_time.saturating_mul(2 * all.tasks.div_ceil(at_once as u32));
        let mut passed = Vec::new();
        for (task, granted) in worker.tasks.iter() {
            let job = &self.jobs[&task.0];
            let until = self.hold_of(now, worker, job, Some(granted)).cpus;
            let may_yield = !(job.is_planned
                || job.spec.interactive
                || is_awaited && job.spec.request.has_more_than_cpus());
            if until <= now || may_yield && until >= long {
                passed.push((until > now, task, granted.booked(&job.spec.request).cpus.0));
            }
        }
        // Those that hold none already go first.
        passed.sort_unstable();
        passed.retain(|(.., cpus)| {
            let is_needed = lacking > 0 && *cpus > 0;
            lacking = lacking.saturating_sub(*cpus);
            is_needed
        });
        passed.into_iter().map(|(_, task, _)| task).collect()
    }

    /// For how long a task of an ordinary job needs each part of its request.
    fn needs(&self, now: Instant, job: &LiveJob, worker: WorkerId) -> Vec<(Duration, Resources)> {
        let mut hold = self.hold_of(now, &self.workers[worker], job, None);
        // Even if it will yield, it needs its CPUs to be free to start.
        hold.cpus = hold.cpus.max(now + Duration::from_secs(1));
        let length = |until| if until == Instant::NEVER { Duration::MAX } else { until - now };
        hold.parts(&job.spec.request).map(|(until, part)| (length(until), part)).collect()
    }

    /// Of a task that is `granted`, or else of one that would start now.
    fn hold_of(&self, now: Instant, on: &Worker, job: &LiveJob, granted: Option<&Granted>) -> Hold {
        if job.progress.suspended {
            return Hold { cpus: now, rest: Instant::NEVER };
        }
        let awake = granted.filter(|granted| granted.booking != Booking::AllButCpus);
        let (since, limit) = (awake.map_or(now, |granted| granted.since), job.spec.time_limit);
        let end = |length: Option<Duration>| {
            length.map_or(Instant::NEVER, |length| overrun_end(now, since, length, limit))
        };
        if let Some(promise) = job.planned_promise() {
            let end = end(Some(promise.task_time));
            return Hold { cpus: end, rest: end };
        }
        let bound = if job.is_extended { limit } else { job.outlook.firm.map(|it| it.bound) };
        let bound = bound.map(|bound| bound + LAUNCH);
        if !on.can_yield || job.spec.interactive {
            return Hold { cpus: end(bound), rest: end(bound) };
        }
        let has_own_cpus = granted.is_none_or(|it| {
            // Its booking is as it was, when a resume is only being tried out.
            let resumes =
                it.booking == Booking::AllButCpus || it.holder.started.is_some_and(|at| at < since);
            !(it.lends_cpus
                || resumes
                || job.is_extended
                || it.holder.placement == Placement::Express)
        });
        // Nothing can take memory or a GPU from a task, so a limit is better to go by than a guess.
        Hold {
            cpus: bound.filter(|_| has_own_cpus).map_or(now, |bound| since + bound),
            rest: end(limit.map(|limit| limit + LAUNCH).or(bound)),
        }
    }
}

/// A task that has overrun is planned to run to its limit. With none, or past that, it doubles.
fn overrun_end(now: Instant, since: Instant, length: Duration, limit: Option<Duration>) -> Instant {
    let doubled = std::iter::successors(Some(length), |length| length.checked_mul(2));
    let lengths = [length].into_iter().chain(limit.map(|limit| limit + LAUNCH)).chain(doubled);
    lengths.map(|length| since + length).find(|end| *end > now).unwrap_or(Instant::NEVER)
}
