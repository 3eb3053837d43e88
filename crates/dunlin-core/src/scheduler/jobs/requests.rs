//! What people ask of the scheduler. A request that is refused changes nothing.

use std::time::Duration;

use super::live_job::LiveJob;
use crate::scheduler::{Refusal, Scheduler};
use crate::{Closure, Instant, JobId, JobSpec, Policy, StoredJob, TaskState, Tries};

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
        self.check_size(&spec)?;
        let spec = match self.rules.policy {
            Policy::Mrm if failed_dependency.is_none() => self.promise_unasked(id, spec),
            _ => Some(spec),
        };
        let Some(spec) = spec else { return Ok(()) };
        self.admit(StoredJob::new(id, spec));
        self.unannounced.extend(self.rules.announces.then_some(id));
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
        self.check_size(&JobSpec {
            time_limit: time_limit.or(progress.time_limit),
            ..stored.spec.clone()
        })?;
        if let Some(limit) = time_limit {
            check_raise(id, progress.time_limit, limit)?;
            self.jobs.get(&id).map_or(Ok(()), |job| self.check_stays_short(&job.spec, limit))?;
            self.check_extension(id, limit)?;
        }

        let tasks = std::mem::take(&mut stored.tasks);
        if progress.ended.is_some() {
            (stored.progress.ended, stored.progress.closed) = (None, None);
            stored.progress.time_limit = time_limit.or(progress.time_limit);
            self.admit(stored);
        }
        let job = self.open_job(id)?;
        (job.progress.failed, job.progress.cancelled) = (0, 0);
        job.struck.clear();
        for (task, state) in tasks {
            let attempt = match state {
                TaskState::Failed(tries) => tries.attempt + 1,
                TaskState::Cancelled(_) if task.0 >= progress.fresh => {
                    self.set_task(id, task, None);
                    continue;
                }
                TaskState::Cancelled(tries) => tries.attempt,
                TaskState::Waiting(tries) if progress.ended.is_some() => tries.attempt,
                _ => continue,
            };
            self.set_task(id, task, Some(TaskState::Waiting(Tries { attempt, ..Tries::FIRST })));
        }
        self.regroup(id);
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
        self.open_job(id)?;
        self.check_suspension(id, suspended)?;
        self.open_job(id)?.progress.suspended = suspended;
        if suspended {
            self.withdraw_promise(id);
        }
        self.steer(id);
        self.settle(id);
        Ok(())
    }

    /// Raises the limit of the job's running and future tasks.
    pub fn extend(&mut self, now: Instant, id: JobId, time_limit: Duration) -> Result<(), Refusal> {
        self.now = now;
        let spec = &self.open_job(id)?.spec;
        check_raise(id, spec.time_limit, time_limit)?;
        let mut spec = JobSpec { time_limit: Some(time_limit), ..spec.clone() };
        spec.request = self.request_of(&spec);
        self.check_stays_short(&self.jobs[&id].spec, time_limit)?;
        self.check_extension(id, time_limit)?;
        self.plan_extension(id, time_limit);
        self.unqueue_for_change(id, &spec);
        let job = self.open_job(id)?;
        (job.progress.time_limit, job.spec) = (spec.time_limit, spec);
        self.steer(id);
        self.settle(id);
        Ok(())
    }

    pub(crate) fn open_job(&mut self, id: JobId) -> Result<&mut LiveJob, Refusal> {
        let job = self.jobs.get_mut(&id).ok_or(Refusal::Ended(id))?;
        if job.progress.closed.is_some() { Err(Refusal::Ending(id)) } else { Ok(job) }
    }
}

/// A limit only rises, so that nothing is killed by a slip.
fn check_raise(id: JobId, current: Option<Duration>, new: Duration) -> Result<(), Refusal> {
    let current = current.ok_or(Refusal::NoTimeLimit(id))?;
    if new < current { Err(Refusal::ShorterLimit(id, current)) } else { Ok(()) }
}
