//! Hawk's reserve (Delgado and others, ATC 2015), for GPUs, under every policy.
//!
//! A worker keeps some GPUs for jobs with a short time limit. Any other job is *long*, and its
//! request says so, which keeps it out of the reserve wherever it is placed. Hawk leaves its reserve
//! idle. We lend ours to preemptible jobs, and a short job takes it back by displacing them.

use std::cmp::Reverse;
use std::time::Duration;

use super::queue_pass::BACKFILL_DEPTH;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::scheduler::workers::Worker;
use crate::scheduler::{Refusal, Scheduler, Wait};
use crate::tyrex::Tyrex;
use crate::{
    Admission, AttemptId, Displacement, Instant, JobId, JobSpec, MilliCpus, Order, Placement,
    Resources, WorkerId,
};

/// After a node has returned such a grant. It knows of things that the books don't, such as which
/// task has which card.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// What a worker's reserve has for a short job.
struct Opening {
    worker: WorkerId,
    /// When the last of those that it may displace has had its minimum run.
    from: Instant,
    /// In the order that they are to go.
    candidates: Vec<AttemptId>,
    /// Whole CPUs by which the express lane has overbooked the worker. The job takes the place of
    /// those that it displaces, and so doesn't wait for the lane to empty.
    over: MilliCpus,
}

impl Worker {
    /// A long job could not have what is left of the reserve, so it is no loss to it if that is lent.
    pub(crate) fn reserve_out_of_reach(&self, request: &Resources, left: &Resources) -> u64 {
        let is_long = request.named.long_gpus().is_some();
        if is_long && !request.is_picky_on(&self.capacity) { left.gpu_reserve() } else { 0 }
    }
}

impl Scheduler {
    /// The request as it is to be placed.
    pub(crate) fn request_of(&self, spec: &JobSpec) -> Resources {
        let mut request = spec.request.clone();
        let is_long = request.gpus > 0 && !spec.preemptible && !self.is_short_gpu_job(spec);
        request.named.set_long_gpus(is_long.then_some(request.gpus));
        request
    }

    pub(crate) fn is_short_gpu_job(&self, spec: &JobSpec) -> bool {
        self.rules.gpu.is_short(spec.request.gpus, spec.preemptible, spec.time_limit)
    }

    pub fn has_gpu_reserve(&self) -> bool {
        !self.workers.reserving.is_empty()
    }

    /// Or any job could come by the reserve, and stay.
    pub(crate) fn check_stays_short(&self, spec: &JobSpec, limit: Duration) -> Result<(), Refusal> {
        let most = self.rules.gpu.short;
        let may_reserve =
            self.has_gpu_reserve() || self.pools.iter().any(|it| it.shape.gpu_reserve() > 0);
        let outgrows = may_reserve && self.is_short_gpu_job(spec) && limit > most;
        if outgrows { Err(Refusal::OutgrowsReserve(most)) } else { Ok(()) }
    }

    /// Call it before the queue is served, so that nothing borrows what a short job waits for. Then
    /// call it again, to displace for those that have found no other room.
    #[cold]
    pub(crate) fn serve_gpu_reserves(&mut self, may_displace: bool) {
        self.gpu_reserve_review = None;
        while let Some((job, opening)) = self.next_for_reserve(may_displace) {
            if opening.from > self.now {
                self.gpu_reserve_review = Some(opening.from);
                return;
            }
            self.grant(job, opening.worker, Placement::Reserve);
            if let Some((_, Order::Grant(grant))) = self.out.orders.last_mut() {
                if opening.over.0 > 0 {
                    grant.admission = Admission::Express { cpus: (opening.over.0 / 1000) as u32 };
                }
                let (candidates, grace) = (opening.candidates, self.rules.gpu.grace);
                grant.displaces = Some(Displacement { candidates, grace }.into());
            }
        }
    }

    pub(crate) fn put_off_gpu_reserve(&mut self, worker: WorkerId) {
        self.workers.reserving.entry(worker).and_modify(|from| *from = self.now + RETRY_AFTER);
    }

    /// For a job that has nothing else to wait for.
    pub(crate) fn why_no_gpu_reserve(&self, job: &LiveJob) -> Option<Wait> {
        let mut tasks =
            self.workers.tasks_of(job.id).take(job.granted as usize).map(|(_, it)| it.holder);
        let is_overfull = |worker: &Worker| !worker.booked.fits_in(&worker.capacity);
        if let Some(claim) = tasks.find(|it| {
            it.placement == Placement::Reserve
                && it.started.is_none()
                && is_overfull(&self.workers[it.worker])
        }) {
            return Some(Wait::Displacing {
                worker: self.workers[claim.worker].stored.name.clone(),
            });
        }
        let opening = self.soonest_opening(job, None, true).filter(|_| job.has_waiting_tasks())?;
        Some(Wait::MinimumRun {
            worker: self.workers[opening.worker].stored.name.clone(),
            job: opening.candidates.first()?.job,
            left: opening.from - self.now,
        })
    }

    /// Whether some reserve is large enough for a task of the job, and kept for it.
    pub(crate) fn has_reserve_for(&self, job: &LiveJob) -> bool {
        let request = &job.spec.request;
        let suits = |it: &Worker| {
            request.gpus <= it.capacity.gpu_reserve() && request.fits_in(&it.capacity)
        };
        self.is_short_gpu_job(&job.spec)
            && !job.spec.gang
            && self.workers.reserving.keys().any(|id| suits(&self.workers[*id]))
    }

    /// The GPUs of the worker's reserve that are lent, each with when it could be had back.
    pub(crate) fn lent_gpus_on(&self, now: Instant, worker: &Worker) -> Vec<Instant> {
        let (mut loans, mut of_short) = (Vec::new(), 0);
        for ((id, _), held) in worker.tasks.iter() {
            let spec = &self.jobs[&id].spec;
            if self.is_short_gpu_job(spec) {
                of_short += spec.request.gpus;
            } else if spec.preemptible {
                let started = held.holder.started.unwrap_or(held.since);
                let back = now.max(started + self.rules.gpu.min_run) + self.rules.gpu.grace;
                loans.extend((0..spec.request.gpus).map(|_| back));
            }
        }
        loans.sort_unstable();
        loans
            .truncate(worker.capacity.gpu_reserve().saturating_sub(of_short + worker.free().gpus)
                as usize);
        loans
    }

    /// The first in the queue that can have an opening now, or else the one that can soonest.
    fn next_for_reserve(&mut self, may_displace: bool) -> Option<(JobId, Opening)> {
        match self.tyrex {
            Some(_) => self.queue.groups = Tyrex::GROUPS.into(),
            None => self.order_groups(),
        }
        let heads = || {
            self.queue
                .heads_after(None)
                .take(BACKFILL_DEPTH)
                .map(|(rank, _)| &*self.jobs[&rank.job])
        };
        let first = heads().find(|job| !job.spec.preemptible && !self.is_over_quota(job));
        let mut soonest: Option<(JobId, Opening)> = None;
        for job in heads() {
            match self.soonest_opening(job, first, may_displace) {
                Some(opening) if opening.from <= self.now => return Some((job.id, opening)),
                Some(opening) if soonest.as_ref().is_none_or(|(_, it)| opening.from < it.from) => {
                    soonest = Some((job.id, opening));
                }
                _ => {}
            }
        }
        soonest
    }

    fn soonest_opening(
        &self,
        job: &LiveJob,
        first: Option<&LiveJob>,
        may_displace: bool,
    ) -> Option<Opening> {
        if !self.is_short_gpu_job(&job.spec) || job.spec.gang || self.is_over_quota(job) {
            return None;
        }
        let openings = self.workers.reserving.iter().filter_map(|(id, open_from)| {
            let opening = self.opening_on(&self.workers[*id], job, first, may_displace)?;
            Some(Opening { from: opening.from.max(*open_from), ..opening })
        });
        openings.min_by_key(|opening| (opening.from, !opening.candidates.is_empty()))
    }

    fn opening_on(
        &self,
        worker: &Worker,
        job: &LiveJob,
        first: Option<&LiveJob>,
        may_displace: bool,
    ) -> Option<Opening> {
        let request = &job.spec.request;
        if !worker.is_open() || worker.lacks_memory_for(request) || worker.pipeline.len() > 0 {
            return None;
        }
        let (mut of_short, mut borrowers) = (Resources::default(), Vec::new());
        for ((id, task), held) in worker.tasks.iter() {
            let spec = &self.jobs[&id].spec;
            if self.is_short_gpu_job(spec) {
                of_short += &held.booked(&spec.request);
            } else if let Some(started) =
                held.holder.started.filter(|_| spec.preemptible && may_displace)
            {
                let attempt = AttemptId { job: id, task, number: held.tries.attempt };
                borrowers.push((
                    self.now.max(started + self.rules.gpu.min_run),
                    attempt,
                    held.booked(&spec.request),
                ));
            }
        }
        // Once the queue has been served, its first job can be waiting only for short ones that run.
        let first = first.filter(|_| !may_displace || of_short.gpus > 0);
        if of_short.gpus + request.gpus > worker.capacity.gpu_reserve()
            || first.is_some_and(|first| {
                first.id != job.id && self.would_starve(first, worker, &of_short, request)
            })
        {
            return None;
        }
        if worker.has_room_for(request) {
            let opening = Opening {
                worker: worker.id,
                from: self.now,
                candidates: Vec::new(),
                over: MilliCpus(0),
            };
            return (self.room_in_plan(job, worker.id, false) > 0).then_some(opening);
        }
        // The smallest go first, and then the youngest.
        borrowers.sort_by_key(|(from, attempt, booked)| (*from, booked.gpus, Reverse(*attempt)));
        let lane = self.auto.as_ref().map_or(MilliCpus(0), |auto| auto.lane(worker.id).size);
        let excess = MilliCpus(worker.booked.cpus.0.saturating_sub(worker.capacity.cpus.0));
        let (over, mut freed) =
            (excess.rounded_up().min(MilliCpus(lane.0 / 1000 * 1000)), Resources::default());
        let booked = worker.booked.minus(&Resources { cpus: over, ..Resources::default() });
        let (from, ..) = *borrowers.iter().find(|(.., held)| {
            freed += held;
            request.fits_beside(&booked.minus(&freed), &worker.capacity)
        })?;
        let candidates = borrowers.iter().filter(|it| it.0 <= from).map(|it| it.1).collect();
        self.spares_promises(job, worker, &freed).then_some(Opening {
            worker: worker.id,
            from,
            candidates,
            over,
        })
    }

    /// Whether the first job of the queue waits only for short ones, and would for this one too.
    fn would_starve(
        &self,
        first: &LiveJob,
        worker: &Worker,
        of_short: &Resources,
        request: &Resources,
    ) -> bool {
        let is_claimed =
            self.reservation.as_ref().is_some_and(|it| it.job == first.id && it.claims(worker.id));
        (is_claimed || !first.spec.gang)
            && self.stays_for(first, worker.id)
            && !first.spec.request.is_picky_on(&worker.capacity)
            && first.spec.request.fits_beside(&worker.booked.minus(of_short), &worker.capacity)
            && !first.spec.request.fits_in(&worker.free().minus(request))
    }

    /// The plan may count on what is `freed`, from when its holders should have ended.
    fn spares_promises(&self, job: &LiveJob, worker: &Worker, freed: &Resources) -> bool {
        let end = (self.now + self.rules.gpu.grace).after(job.spec.time_limit);
        self.plan.slots(worker.id).iter().all(|slot| slot.start >= end || slot.request.gpus == 0)
            && self.room_in_plan_for(job, &job.spec.request.minus(freed), worker.id, false) > 0
    }
}
