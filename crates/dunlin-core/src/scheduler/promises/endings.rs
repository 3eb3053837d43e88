//! How a promise ends: kept, missed or withdrawn, with the refund and the lesson that follow.

use super::running_tasks::LAUNCH;
use crate::scheduler::Scheduler;
use crate::{Ended, JobId, Margin, PromiseState, Record};

impl Scheduler {
    /// The job is about to end.
    pub(crate) fn judge_promise(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        let Some(promise) = job.promise else { return };
        let is_in_time = job.last_exit <= promise.deadline;
        self.conclude_promise(
            id,
            if is_in_time { PromiseState::Kept } else { PromiseState::Missed },
        );
        self.make_ordinary(id);
    }

    /// The owner has stopped the job, or it can never run.
    pub(crate) fn withdraw_promise(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        let Some(promise) = job.promise else { return };
        let state = match job.progress.fresh {
            _ if promise.deadline < self.now => PromiseState::Missed,
            0 => PromiseState::Withdrawn,
            _ => PromiseState::Forfeited,
        };
        self.conclude_promise(id, state);
        self.make_ordinary(id);
    }

    /// A job that was made late by others keeps its place in the plan. One that overran loses it.
    pub(crate) fn note_promised_exit(&mut self, ended: &Ended) {
        let id = ended.attempt.job;
        let Some((planned, promise)) = self.planned.get_mut(&id).zip(self.jobs[&id].promise) else {
            return;
        };
        let took = ended.at - ended.started.unwrap_or(ended.at);
        planned.has_overrun |= took > promise.task_time + LAUNCH;
        let (has_overrun, is_late) = (planned.has_overrun, ended.at > promise.deadline);
        if is_late {
            // The verdict may be waiting for a silent worker, and a restart would forget this exit.
            self.conclude_promise(id, PromiseState::Missed);
        }
        if has_overrun && (is_late || promise.state == PromiseState::Missed) {
            self.make_ordinary(id);
        }
    }

    pub(crate) fn expire_promises(&mut self) {
        while let Some(&(deadline, id)) = self.deadlines.first().filter(|(at, _)| *at < self.now) {
            self.deadlines.pop_first();
            let Some(job) = self.jobs.get(&id) else { continue };
            let Some(promise) = job.open_promise() else { continue };
            let tasks: Vec<_> = self.workers.tasks_of(id).take(job.granted as usize).collect();
            // A task on a worker that is out of touch may have ended in time.
            if tasks.iter().any(|(_, it)| self.workers[it.holder.worker].link.is_none()) {
                self.unjudged.push((deadline, id));
                continue;
            }
            let is_overrunning =
                tasks.iter().any(|(_, it)| self.now - it.since > promise.task_time);
            let has_overrun = self.planned.get_mut(&id).is_some_and(|planned| {
                planned.has_overrun |= is_overrunning;
                planned.has_overrun
            });
            self.conclude_promise(id, PromiseState::Missed);
            if has_overrun {
                self.make_ordinary(id);
            }
        }
    }

    /// It does nothing to a promise that is already over.
    fn conclude_promise(&mut self, id: JobId, state: PromiseState) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let Some(mut promise) = job.open_promise() else { return };
        promise.state = state;
        job.promise = Some(promise);
        let (user, is_learned) =
            (job.spec.origin.user, job.outlook.firm.is_some_and(|it| it.is_learned()));
        if is_learned {
            self.adjust_padding(id, state);
        }
        if state.is_refunded() {
            self.charge(user, -promise.price.0.cast_signed());
        }
        self.deadlines.remove(&(promise.deadline, id));
        self.out.records.push(Record::Promise { job: id, promise });
    }

    /// Only a job's own overrun says that the padding is too thin, and only if it had the padding
    /// as it now is. So neither an outage nor one bad burst spoils later quotes.
    fn adjust_padding(&mut self, id: JobId, state: PromiseState) {
        let has_overrun = self.planned.get(&id).is_some_and(|planned| planned.has_overrun);
        if state == PromiseState::Kept {
            self.predictor.margins.judge(Margin::Promise, false);
        } else if state == PromiseState::Missed && has_overrun && Some(id) > self.padded_after {
            self.predictor.margins.judge(Margin::Promise, true);
            self.padded_after = self.planned.keys().next_back().copied();
        }
    }
}
