//! An owner can't change a job in a way that would make another miss its deadline.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use crate::mrm::repack;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::scheduler::{Refusal, Scheduler};
use crate::{JobId, Promise, Record, WorkerId};

/// What of a job the plan goes by, and its owner can change.
#[derive(Clone, Copy)]
struct Standing {
    time_limit: Option<Duration>,
    is_extended: bool,
    is_suspended: bool,
    promise: Option<Promise>,
}

impl Standing {
    fn of(job: &LiveJob) -> Self {
        let LiveJob { is_extended, promise, .. } = *job;
        Self {
            time_limit: job.spec.time_limit,
            is_extended,
            is_suspended: job.progress.suspended,
            promise,
        }
    }

    fn swap_with(&mut self, job: &mut LiveJob) {
        mem::swap(&mut self.time_limit, &mut job.spec.time_limit);
        mem::swap(&mut self.is_extended, &mut job.is_extended);
        mem::swap(&mut self.is_suspended, &mut job.progress.suspended);
        mem::swap(&mut self.promise, &mut job.promise);
    }
}

impl Scheduler {
    pub(crate) fn check_suspension(
        &mut self,
        id: JobId,
        is_suspended: bool,
    ) -> Result<(), Refusal> {
        let standing = self.jobs.get(&id).map(|job| Standing { is_suspended, ..Standing::of(job) });
        standing.map_or(Ok(()), |standing| self.check(id, standing))
    }

    pub(crate) fn check_extension(&mut self, id: JobId, limit: Duration) -> Result<(), Refusal> {
        let standing = self.jobs.get(&id).map(|job| self.extended(job, limit));
        standing.map_or(Ok(()), |standing| self.check(id, standing))
    }

    /// From now on the plan takes the job to need all of its limit.
    pub(crate) fn plan_extension(&mut self, id: JobId, limit: Duration) {
        let promise = self.jobs.get(&id).and_then(|job| self.extended(job, limit).promise);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        (job.is_extended, job.promise) = (true, promise);
        let Some((planned, promise)) = self.planned.get(&id).zip(promise) else { return };
        for worker in &planned.workers {
            let mut slots = self.plan.take(*worker);
            slots
                .iter_mut()
                .filter(|it| it.job == id)
                .for_each(|it| it.task_time = promise.task_time);
            self.plan.put(*worker, slots);
        }
        self.out.records.push(Record::Promise { job: id, promise });
    }

    fn extended(&self, job: &LiveJob, limit: Duration) -> Standing {
        let longer =
            job.planned_promise().map(|it| Promise { task_time: self.task_time(limit), ..it });
        Standing {
            time_limit: Some(limit),
            is_extended: true,
            promise: longer.or(job.promise),
            ..Standing::of(job)
        }
    }

    /// It leaves the job as it was.
    fn check(&mut self, id: JobId, mut standing: Standing) -> Result<(), Refusal> {
        if self.planned.is_empty() {
            return Ok(());
        }
        let running = self.workers.tasks_of(id).map(|(_, granted)| granted.holder.worker);
        let workers: BTreeSet<_> = running.chain(self.slots_of(id).map(|(at, _)| at)).collect();
        let [before, after] = [(); 2].map(|()| {
            let late: BTreeSet<_> =
                workers.iter().flat_map(|worker| self.late_on(*worker)).collect();
            self.jobs.entry(id).and_modify(|job| standing.swap_with(job));
            late
        });
        let broken = after.difference(&before).find(|late| **late != id);
        broken
            .map_or(Ok(()), |promised| Err(Refusal::BreaksPromise { job: id, promised: *promised }))
    }

    fn late_on(&self, worker: WorkerId) -> Vec<JobId> {
        let mut slots = self.plan.slots(worker).to_vec();
        slots.retain_mut(|slot| {
            let job = &self.jobs[&slot.job];
            slot.task_time = job.promise.map_or(slot.task_time, |promise| promise.task_time);
            !job.progress.suspended
        });
        repack(&self.running_on(self.now, &self.workers[worker], &[]).0, &mut slots);
        slots.iter().filter(|slot| self.is_late(slot)).map(|slot| slot.job).collect()
    }
}
