//! Where the [`Predictor`] meets the life of a job: what is expected of it, and what it then shows.

use std::time::Duration;

use super::Scheduler;
use super::jobs::live_job::{Booking, Granted, LiveJob};
use crate::{
    Classes, Ended, Fitted, Instant, JobId, JobSpec, Load, Margin, Origin, Outcome, Prediction,
    TaskIndex, Usage, WEIGHT_RATIO, WorkerId,
};

/// What was expected of a job when it came.
#[derive(Debug)]
pub(crate) struct Outlook {
    pub(super) classes: Classes,
    pub(super) predicted: Option<Prediction>,
    /// The same, if it is firm enough for the plan to count on.
    pub(super) firm: Option<Prediction>,
    /// The finish that its owner was told at 95%, and the margin that was in it.
    pub(super) announced: Option<(Instant, Margin)>,
    /// The longest that a task of it has run before its worker's end.
    pub(super) cut_off_after: Option<Duration>,
}

impl Scheduler {
    /// The answer to a request in [`Effects::fits`](super::Effects::fits).
    pub fn handle_fit(&mut self, fitted: Fitted) {
        self.predictor.handle_fit(fitted);
    }

    pub(super) fn outlook(&self, now: Instant, spec: &JobSpec) -> Outlook {
        if !self.rules.learns {
            let origin = if self.rules.watches { spec.origin } else { Origin::default() };
            let classes = Classes::of(&JobSpec { origin, ..spec.clone() });
            let stated = Prediction::stated(spec.estimate, spec.time_limit);
            return Outlook {
                classes,
                predicted: stated,
                firm: stated,
                announced: None,
                cut_off_after: None,
            };
        }
        let classes = Classes::of(spec);
        Outlook {
            predicted: self.predictor.predict(now, &classes, spec.time_limit),
            firm: self.predictor.predict_firmly(now, &classes, spec.time_limit),
            classes,
            announced: None,
            cut_off_after: None,
        }
    }

    /// A task that has been suspended has no telling age.
    #[inline]
    pub(super) fn set_going(&mut self, id: JobId, task: TaskIndex, held: &Granted, is_going: bool) {
        if self.rules.learns
            && held.booking == Booking::Whole
            && held.holder.started == Some(held.since)
        {
            self.set_going_since(held.since, id, task, is_going);
        }
    }

    #[inline(never)]
    fn set_going_since(&mut self, since: Instant, id: JobId, task: TaskIndex, is_going: bool) {
        if let Some(job) = self.jobs.get(&id).filter(|job| job.spec.origin.class.is_some()) {
            self.predictor.set_going(&job.outlook.classes, (since, id, task), is_going);
        }
    }

    /// Whether anyone has a use for what [`learn`](Self::learn) tells.
    pub(super) fn has_learner(&self) -> bool {
        self.keeps_history() || self.auto.is_some() || self.tyrex.is_some()
    }

    fn keeps_history(&self) -> bool {
        self.rules.learns || self.rules.watches
    }

    /// Tells the predictor and the policy of a result, before the job is settled. How long a task was
    /// suspended for is not known, so only the spell since it `resumed` counts, as a lower bound.
    pub(super) fn learn(&mut self, worker: WorkerId, ended: &Ended, resumed: Option<Instant>) {
        let Some(started) = ended.started else { return };
        let lost = ended.yielded - ended.yielded / WEIGHT_RATIO as u32;
        let (id, runtime) =
            (ended.attempt.job, (ended.at - resumed.unwrap_or(started)).saturating_sub(lost));
        if self.keeps_history() && self.jobs[&id].spec.origin.class.is_some() {
            // One that was displaced goes on from its checkpoint.
            let is_sequel = self.jobs[&id].spec.preemptible && ended.attempt.number > 1;
            let is_whole = ended.outcome == Outcome::Exit(0) && resumed.is_none() && !is_sequel;
            let usage = ended.usage.as_deref().filter(|_| self.workers[worker].is_watched);
            self.add_to_history(id, runtime, is_whole, usage.map(Usage::peak));
        }
        if let Outcome::Evicted(_) = ended.outcome {
            if let Some((auto, member)) = self.auto.as_mut().zip(self.jobs[&id].member.as_ref()) {
                auto.refund(self.now, member, runtime);
            }
        } else if !matches!(
            ended.outcome,
            Outcome::WorkerLost
                | Outcome::Cancelled
                | Outcome::Requeued
                | Outcome::Preempted { .. }
        ) {
            self.tyrex.iter_mut().for_each(|tyrex| tyrex.note_completion(id, runtime));
            if let Some((auto, member)) = self.auto.as_mut().zip(self.jobs[&id].member.as_ref()) {
                auto.learn(member, runtime);
            }
        }
    }

    /// The job has ended.
    pub(super) fn close_outlook(&mut self, job: &LiveJob) {
        if let Some((finish_by, margin)) = job.outlook.announced
            && job.progress.succeeded == job.spec.tasks
        {
            self.predictor.margins.judge(margin, job.last_exit > finish_by);
        }
        self.predictor.leave(&job.outlook.classes);
        self.record_history();
    }

    pub(super) fn record_history(&mut self) {
        let records = self.predictor.take_records();
        if !self.has_no_store {
            self.out.records.extend(records);
        }
    }

    fn add_to_history(&mut self, id: JobId, runtime: Duration, is_whole: bool, peak: Option<Load>) {
        let LiveJob { outlook, spec, progress, .. } = &*self.jobs[&id];
        let ended_tasks = progress.succeeded + progress.failed;
        if let Some(told) = outlook.predicted.filter(|_| ended_tasks == 1) {
            self.predictor.judge(told, spec.time_limit.is_some(), runtime, is_whole);
        }
        self.predictor.learn(self.now, &outlook.classes, runtime, is_whole, peak);
        // A write for each task would slow an array of short ones.
        if ended_tasks < spec.tasks && ended_tasks.is_power_of_two() {
            self.record_history();
        }
    }
}
