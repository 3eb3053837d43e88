//! What people ask of the scheduler. A request that is refused changes nothing.

use std::time::Duration;

use super::Scheduler;
use super::live_job::LiveJob;
use crate::units::show_duration;
use crate::{
    Closure, Instant, JobId, JobSpec, Order, Resources, Shortfall, StoredJob, TaskState, Tries,
    WorkerId,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "each task asks for {shortfall}, but the largest worker, {worker}, has {}; lower {}, or raise {} in dunlin.toml and run `dunlin stop`",
        shortfall.available(), shortfall.option_and_setting().0, shortfall.option_and_setting().1
    )]
    TooLarge { worker: String, shortfall: Shortfall },
    #[error("job {0} has already ended")]
    Ended(JobId),
    #[error("job {0} is ending; wait for it first")]
    Ending(JobId),
    #[error("job {0} has no failed or cancelled task to run again")]
    NothingToRetry(JobId),
    #[error("job {job} needs job {parent} to succeed; retry job {parent} first")]
    FailedDependency { job: JobId, parent: JobId },
    #[error("job {0} has no time limit to extend")]
    NoTimeLimit(JobId),
    #[error("job {0} already has a time limit of {limit}, which can only be raised", limit = show_duration(*.1))]
    ShorterLimit(JobId, Duration),
}

impl Scheduler {
    /// Queues a job, which the caller stores along with this step's records.
    ///
    /// The scheduler forgets jobs that have ended, so `failed_dependency` names one that had to
    /// succeed and has already ended otherwise, if there is any.
    pub fn submit(
        &mut self,
        now: Instant,
        id: JobId,
        spec: JobSpec,
        failed_dependency: Option<JobId>,
    ) -> Result<(), Refusal> {
        self.now = now;
        self.check_size(&spec.request)?;
        self.adopt(StoredJob::new(id, spec));
        if let Some(parent) = failed_dependency {
            self.close(id, Closure::Dependency(parent));
        }
        self.settle(id);
        Ok(())
    }

    /// Cancelling a job that has ended does nothing, and is no error.
    pub fn cancel(&mut self, now: Instant, id: JobId) {
        self.now = now;
        self.close(id, Closure::Cancelled);
        self.settle(id);
    }

    /// Requeues the tasks that failed or were cancelled. `stored` must be up to date with the
    /// last [`poll`](Self::poll), and `failed_dependency` is as for [`submit`](Self::submit).
    pub fn retry(
        &mut self,
        now: Instant,
        mut stored: StoredJob,
        failed_dependency: Option<JobId>,
        time_limit: Option<Duration>,
    ) -> Result<(), Refusal> {
        self.now = now;
        let (id, progress) = (stored.id, stored.progress);
        if progress.ended.is_none() && progress.closed.is_some() {
            return Err(Refusal::Ending(id));
        }
        let counts = progress.counts(stored.spec.tasks);
        if counts.failed + counts.cancelled == 0 {
            return Err(Refusal::NothingToRetry(id));
        }
        if let Some(parent) = failed_dependency {
            return Err(Refusal::FailedDependency { job: id, parent });
        }
        self.check_size(&stored.spec.request)?;
        time_limit.map_or(Ok(()), |limit| check_raise(id, progress.time_limit, limit))?;

        let tasks = std::mem::take(&mut stored.tasks);
        if progress.ended.is_some() {
            (stored.progress.ended, stored.progress.closed) = (None, None);
            self.adopt(stored);
        }
        self.open_job(id)?.progress.failed = 0;
        for (task, state) in tasks {
            let attempt = match state {
                TaskState::Failed(tries) => tries.attempt + 1,
                TaskState::Waiting(tries) if progress.ended.is_some() => tries.attempt,
                _ => continue,
            };
            self.set_task(id, task, Some(TaskState::Waiting(Tries { attempt, failures: 0 })));
        }
        self.settle(id);
        time_limit.map_or(Ok(()), |limit| self.extend(now, id, limit))
    }

    /// A suspended job starts nothing. Its running tasks are frozen, and lend out their CPUs.
    pub fn set_suspended(
        &mut self,
        now: Instant,
        id: JobId,
        suspended: bool,
    ) -> Result<(), Refusal> {
        self.now = now;
        self.open_job(id)?.progress.suspended = suspended;
        self.steer(id);
        self.settle(id);
        Ok(())
    }

    /// Raises the limit of the job's running and future tasks.
    pub fn extend(&mut self, now: Instant, id: JobId, time_limit: Duration) -> Result<(), Refusal> {
        self.now = now;
        let spec = &self.open_job(id)?.spec;
        check_raise(id, spec.time_limit, time_limit)?;
        let spec = JobSpec { time_limit: Some(time_limit), ..spec.clone() };
        self.withdraw(id, &spec);
        let job = self.open_job(id)?;
        (job.progress.time_limit, job.spec) = (spec.time_limit, spec);
        self.steer(id);
        self.settle(id);
        Ok(())
    }

    /// Tells every worker, now or when it connects, to end its tasks and stop. They are requeued.
    pub fn stop_workers(&mut self) {
        self.stopping = true;
        for id in self.workers.iter().map(|worker| worker.id).collect::<Vec<_>>() {
            self.send_away(id);
        }
    }

    pub(super) fn send_away(&mut self, id: WorkerId) {
        self.send(id, Order::Leave);
        self.see_off(id);
    }

    pub(super) fn see_off(&mut self, id: WorkerId) {
        self.workers.change(id, |worker| worker.leaving = true);
        self.end_deal();
    }

    /// With no worker known yet there is nothing to judge by, and any request passes.
    pub(super) fn check_size(&self, request: &Resources) -> Result<(), Refusal> {
        let mut largest: Option<(&str, Shortfall, u64)> = None;
        for worker in self.workers.iter() {
            let Some(shortfall) = request.shortfall(&worker.capacity) else { return Ok(()) };
            let capacity = &worker.capacity;
            if largest.as_ref().is_none_or(|(_, lack, most)| lack.amount_in(capacity) > *most) {
                let amount = shortfall.amount_in(capacity);
                largest = Some((&worker.name, shortfall, amount));
            }
        }
        largest.map_or(Ok(()), |(worker, shortfall, _)| {
            Err(Refusal::TooLarge { worker: worker.into(), shortfall })
        })
    }

    fn open_job(&mut self, id: JobId) -> Result<&mut LiveJob, Refusal> {
        let job = self.jobs.get_mut(&id).ok_or(Refusal::Ended(id))?;
        if job.progress.closed.is_some() { Err(Refusal::Ending(id)) } else { Ok(job) }
    }
}

/// A limit only rises, so that nothing is killed by a slip.
fn check_raise(id: JobId, current: Option<Duration>, new: Duration) -> Result<(), Refusal> {
    let current = current.ok_or(Refusal::NoTimeLimit(id))?;
    if new < current { Err(Refusal::ShorterLimit(id, current)) } else { Ok(()) }
}
