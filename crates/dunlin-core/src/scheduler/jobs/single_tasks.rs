//! What owners ask for single tasks: to cancel, requeue or signal them.
//!
//! A cancellation is stored, and holds whatever befalls. The other two are one message to a worker.

use std::collections::BTreeSet;

use super::live_job::Granted;
use crate::scheduler::{Refusal, Scheduler};
use crate::{
    AttemptId, Instant, Interruption, JobId, Order, TaskIndex, TaskState, Tries, WorkerId,
};

impl Scheduler {
    /// `tasks` are some of the job's, or `None` for all. To cancel one that has ended is no error.
    pub fn interrupt(
        &mut self,
        now: Instant,
        id: JobId,
        tasks: Option<&BTreeSet<TaskIndex>>,
        with: Interruption,
    ) -> Result<(), Refusal> {
        self.now = now;
        match (with, tasks) {
            (Interruption::Cancel, None) => self.cancel(now, id),
            (Interruption::Cancel, Some(tasks)) => self.cancel_tasks(id, tasks)?,
            _ => self.reach_running(id, tasks, with)?,
        }
        Ok(())
    }

    /// The order may have been lost with the last link.
    pub(crate) fn repeat_cancellation(&mut self, worker: WorkerId, attempt: AttemptId) {
        let held = self.workers[worker].tasks.get((attempt.job, attempt.task));
        if held.is_some_and(|held| held.holder.is_cancelled) {
            self.send(worker, Order::Interrupt(attempt, Interruption::Cancel));
        }
    }

    fn cancel_tasks(&mut self, id: JobId, tasks: &BTreeSet<TaskIndex>) -> Result<(), Refusal> {
        let Ok(job) = self.open_job(id) else { return Ok(()) };
        if job.spec.gang {
            return Err(Refusal::PartOfGang(id));
        }
        let mut struck = Vec::new();
        for &task in tasks {
            if let Some(tries) = job.again.remove(&task) {
                struck.push((task, tries));
            } else if task.0 >= job.progress.fresh && job.struck.insert(task) {
                struck.push((task, Tries::FIRST));
            }
        }
        for (task, tries) in struck {
            self.set_task(id, task, Some(TaskState::Cancelled(tries)));
        }
        for (attempt, mut held) in self.granted_among(id, Some(tasks)) {
            held.holder.is_cancelled = true;
            if let Some(entry) = self.workers[held.holder.worker].tasks.get_mut((id, attempt.task))
            {
                *entry = held;
            }
            self.set_task(id, attempt.task, Some(TaskState::Granted(held.tries, held.holder)));
            self.repeat_cancellation(held.holder.worker, attempt);
        }
        self.shed_slots(id);
        let is_nothing_left = self.jobs[&id].waiting() == 0
            && self.granted_among(id, None).iter().all(|(_, held)| held.holder.is_cancelled);
        if is_nothing_left {
            self.withdraw_promise(id);
        }
        self.settle(id);
        Ok(())
    }

    fn reach_running(
        &mut self,
        id: JobId,
        tasks: Option<&BTreeSet<TaskIndex>>,
        with: Interruption,
    ) -> Result<(), Refusal> {
        if !self.open_job(id)?.spec.requeue && with == Interruption::Requeue {
            return Err(Refusal::NoRequeue(id));
        }
        let mut running = self.granted_among(id, tasks);
        running.retain(|(_, held)| held.holder.started.is_some());
        let mut workers = running.iter().map(|(_, held)| &self.workers[held.holder.worker]);
        if let Some(silent) = workers.find(|worker| worker.link.is_none()) {
            return Err(Refusal::OutOfTouch { job: id, worker: silent.stored.name.clone() });
        } else if running.is_empty() {
            return Err(Refusal::NotRunning(id));
        }
        for (attempt, held) in running {
            self.send(held.holder.worker, Order::Interrupt(attempt, with));
        }
        Ok(())
    }

    fn granted_among(
        &self,
        job: JobId,
        tasks: Option<&BTreeSet<TaskIndex>>,
    ) -> Vec<(AttemptId, Granted)> {
        (self.workers.tasks_of(job).take(self.jobs[&job].granted as usize))
            .filter(|(task, _)| tasks.is_none_or(|tasks| tasks.contains(task)))
            .map(|(task, held)| (AttemptId { job, task, number: held.tries.attempt }, held))
            .collect()
    }
}
