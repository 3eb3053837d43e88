//! The changes that clients ask for, and who may ask.

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_api::{
    Action, ApiError, Drain, ErrorKind, Interrupt, JobRef, Submission, checked_signal, instant,
    wall_clock,
};
use dunlin_core::{Array, Closure, Interruption, JobId, TaskIndex};

use crate::listening::caller::Caller;
use crate::posts::Post;
use crate::stale_output;
use crate::state::{Fault, State};
use crate::store::JobRow;

/// Each that is cancelled takes a row.
const MAX_INTERRUPTED: u32 = 100_000;

impl State {
    pub(crate) fn find(&self, caller: &Caller, job: JobRef) -> Result<JobRow, Fault> {
        self.job(match job {
            JobRef::Id(id) => id,
            JobRef::Last => (self.store.last_job_of(&caller.user)?).ok_or_else(|| {
                ErrorKind::NotFound.because("there is no last job: none of yours is on record")
            })?,
        })
    }

    pub(crate) fn job(&self, id: JobId) -> Result<JobRow, Fault> {
        if let Some(row) = self.store.job(id)? {
            return Ok(row);
        }
        let pruned = (1..=self.store.last_job_id()?.0).contains(&id.0);
        let more = if pruned {
            " any more; history.keep and history.jobs say how long jobs stay"
        } else {
            ""
        };
        Err(ErrorKind::NotFound.because(format!("there is no job {id}{more}")).into())
    }

    /// For a change, which only the job's keeper can make.
    fn find_to_change(&mut self, caller: &Caller, job: JobRef) -> Result<JobRow, Fault> {
        let row = self.find(caller, job)?;
        caller.must_own(&row)?;
        self.must_keep(&row)?;
        if row.progress.ended.is_some() {
            self.release_ended()?;
        }
        Ok(row)
    }

    pub(crate) fn submit(
        &mut self,
        caller: &Caller,
        submission: Submission,
        lines: &[String],
    ) -> Result<JobId, Fault> {
        let spec = submission.spec(&caller.user, !lines.is_empty())?;
        if let Some(key) = &submission.key {
            if !self.store.reserve_key(&caller.user, key)? {
                return Err(ErrorKind::Elsewhere
                    .because("a job with this key is on its way in")
                    .into());
            }
            if let Some(id) = self.store.job_with_key(&caller.user, key)? {
                return Ok(id);
            }
        }
        let (now, bid) = (wall_clock(), submission.bid());
        self.must_suit(&spec, bid.is_some() || !submission.notify.is_empty())?;
        if !submission.notify.is_empty() {
            self.must_be_able_to_notify(caller)?;
        }
        self.scheduler.check_job_limit(spec.origin.user)?;
        let failed_dependency = self.check_dependencies(&spec, bid.is_some())?;
        self.await_dispatched(&spec)?;

        let id = match self.spare_id {
            Some(id) if id == self.store.last_job_id()? => id,
            _ => self.store.next_job_id()?,
        };
        self.spare_id = Some(id);
        let tasks = spec.tasks;
        match bid {
            Some(bid) => drop(self.scheduler.buy(now, id, spec, bid)?),
            None => self.scheduler.submit(now, id, spec, failed_dependency)?,
        }
        self.spare_id = None;
        if submission.hold && failed_dependency.is_none() {
            self.scheduler.set_suspended(now, id, true).ok();
        }
        self.subscribe(id, submission.notify.clone())?;
        self.store.add_job(id, (&caller.user, caller.gid), now, submission, lines)?;
        self.events.note_submit(now, id, &caller.user, tasks);
        match self.post {
            Post::Server => stale_output::set_aside(&self.home.job_outputs(id)),
            Post::Dispatcher => self.store.keep(id)?,
        }
        Ok(id)
    }

    pub(crate) fn cancel(&mut self, caller: &Caller, job: JobRef) -> Result<JobId, Fault> {
        let id = self.find_to_change(caller, job)?.id;
        self.scheduler.cancel(wall_clock(), id);
        Ok(id)
    }

    pub(crate) fn interrupt(
        &mut self,
        caller: &Caller,
        job: JobRef,
        request: Interrupt,
    ) -> Result<JobId, Fault> {
        let row = self.find_to_change(caller, job)?;
        let with = match request.action {
            Action::Cancel => Interruption::Cancel,
            Action::Requeue => Interruption::Requeue,
            Action::Signal { signal, to } => Interruption::Signal(checked_signal(&signal)?, to),
        };
        let tasks = request.tasks.map(|numbers| indices_of(&row, &numbers)).transpose()?;
        self.scheduler.interrupt(wall_clock(), row.id, tasks.as_ref(), with)?;
        Ok(row.id)
    }

    pub(crate) fn retry(
        &mut self,
        caller: &Caller,
        job: JobRef,
        time_limit: Option<Duration>,
    ) -> Result<JobId, Fault> {
        let row = self.find_to_change(caller, job)?;
        if let Some(Closure::Dependency(parent)) = row.progress.closed {
            self.job(parent)?;
        }
        if row.progress.ended.is_some() {
            self.scheduler.check_job_limit(row.spec.origin.user)?;
        }
        if row.submission.terminal.is_some() {
            let message = format!("job {} ran on a terminal, which is gone; run it anew", row.id);
            return Err(ErrorKind::Refused.because(message).into());
        }
        let failed_dependency = self.failed_dependency(&row.spec)?;
        self.await_dispatched(&row.spec)?;
        let stored = self.store.stored_job(&row)?;
        self.scheduler.retry(wall_clock(), stored, failed_dependency, time_limit)?;
        let id = row.id;
        self.subscribe_anew(row)?;
        Ok(id)
    }

    pub(crate) fn set_suspended(
        &mut self,
        caller: &Caller,
        job: JobRef,
        suspended: bool,
    ) -> Result<JobId, Fault> {
        let id = self.find_to_change(caller, job)?.id;
        self.scheduler.set_suspended(wall_clock(), id, suspended)?;
        Ok(id)
    }

    pub(crate) fn extend(
        &mut self,
        caller: &Caller,
        job: JobRef,
        time_limit: Duration,
    ) -> Result<JobId, Fault> {
        let id = self.find_to_change(caller, job)?.id;
        self.scheduler.extend(wall_clock(), id, time_limit)?;
        Ok(id)
    }

    pub(crate) fn drain(&mut self, Drain { worker, drained, by }: Drain) -> Result<(), Fault> {
        if self.scheduler.set_drained(wall_clock(), &worker, drained, by.map(instant)) == 0 {
            let message = format!("no worker is called {worker:?}; `dunlin status` lists them");
            return Err(ErrorKind::NotFound.because(message).into());
        }
        Ok(())
    }

    /// A standby minds only the tasks of its own worker.
    pub(crate) fn stop(&mut self, now: bool) -> Result<(), Fault> {
        let running = match (now, self.is_active()) {
            (true, _) => 0,
            (false, true) => self.scheduler.workers().map(|worker| worker.tasks).sum(),
            (false, false) => self.store.running_tasks(Some(&self.own_worker))?,
        };
        if running > 0 {
            let tasks =
                if running == 1 { "1 task is".into() } else { format!("{running} tasks are") };
            let message = format!(
                "{tasks} running; wait, or use `dunlin stop --now`, which ends and requeues those of this server's own worker, and leaves the others running"
            );
            return Err(ErrorKind::Refused.because(message).into());
        }
        self.scheduler.stop(&self.own_worker);
        Ok(())
    }
}

/// Numbers that the job lacks are passed over, as long as it has one of them.
fn indices_of(job: &JobRow, numbers: &str) -> Result<BTreeSet<TaskIndex>, ApiError> {
    let chosen: Array = numbers.parse().map_err(|error| ErrorKind::Invalid.because(error))?;
    if chosen.tasks() > MAX_INTERRUPTED {
        return Err(ErrorKind::Invalid.because("a request can name at most 100,000 tasks"));
    }
    let places: BTreeSet<_> = chosen.numbers().filter_map(|it| job.numbers.index(it)).collect();
    match places.is_empty() {
        true => Err(ErrorKind::NotFound.because(format!("job {} has no such task", job.id))),
        false => Ok(places),
    }
}
