//! What there is to tell, from the scheduler's records and from the passing of time.

use dunlin_api::{Ending, Occasion, wall_clock};
use dunlin_core::units::show_duration;
use dunlin_core::{
    AttemptId, Closure, Ended, JobId, JobState, Outcome, Progress, PromiseState, Record, TaskState,
};

use super::Happening;
use crate::state::State;
use crate::store;

/// Its owner is told when a task has a tenth of its time left, while it can still be extended.
const LAST_PART: u32 = 10;

impl Happening {
    /// One that is told once.
    fn new(job: JobId, occasion: Occasion, words: &str) -> Self {
        Self { job, occasion, topic: occasion.to_string(), words: words.into() }
    }

    /// One that is told once for each `detail`, which is stored.
    fn about(self, detail: impl std::fmt::Display) -> Self {
        Self { topic: format!("{} {detail}", self.occasion), ..self }
    }
}

impl State {
    /// A job's end comes last.
    pub(crate) fn happenings_in(&self, records: &[Record]) -> store::Result<Vec<Happening>> {
        let (mut all, is_wanted) =
            (Vec::new(), |job| self.notifier.subscriptions.contains_key(job));
        for record in records {
            match record {
                Record::Job { job, progress } if is_wanted(job) => {
                    all.extend(self.of_progress(*job, progress)?)
                }
                Record::Attempt { ended, .. } if is_wanted(&ended.attempt.job) => {
                    all.extend(of_result(ended, records))
                }
                Record::Promise { job, promise }
                    if is_wanted(job) && promise.state == PromiseState::Missed =>
                {
                    all.push(
                        Happening::new(*job, Occasion::AtRisk, "has missed its promised deadline")
                            .about("missed"),
                    );
                }
                _ => {}
            }
        }
        all.sort_by_key(|it| (it.occasion != Occasion::Start, it.occasion == Occasion::End));
        Ok(all)
    }

    /// Call it every second or so.
    pub(crate) fn tell_of_dangers(&mut self) -> store::Result<()> {
        let (now, mut all) = (wall_clock(), Vec::new());
        let wants = |job: JobId, occasion| {
            self.notifier.subscriptions.get(&job).is_some_and(|it| it.occasions.contains(&occasion))
        };
        let jobs = || self.notifier.subscriptions.keys().copied();
        for job in jobs()
            .filter(|job| wants(*job, Occasion::AtRisk) && self.scheduler.is_at_risk(now, *job))
        {
            all.push(Happening::new(job, Occasion::AtRisk, "may miss its promised deadline"));
        }
        if jobs().any(|job| wants(job, Occasion::Limit)) {
            for (job, limit, left) in self.scheduler.times_left(now) {
                if wants(job, Occasion::Limit) && !left.is_zero() && left <= limit / LAST_PART {
                    let [left, whole] = [left, limit].map(show_duration);
                    let words = format!(
                        "has {left} left of its time limit of {whole}; `dunlin extend` adds to it"
                    );
                    all.push(Happening::new(job, Occasion::Limit, &words).about(limit.as_millis()));
                }
            }
        }
        self.tell_of(all)
    }

    fn of_progress(&self, job: JobId, progress: &Progress) -> store::Result<Vec<Happening>> {
        let mut all = Vec::new();
        let has_run =
            progress.running > 0 || progress.ended.is_some() && progress.started.is_some();
        all.extend(has_run.then(|| Happening::new(job, Occasion::Start, "has started")));
        if let Some(Closure::Dependency(parent)) = progress.closed {
            all.push(Happening::new(
                job,
                Occasion::Fail,
                &format!("has failed, because job {parent} did not succeed"),
            ));
        } else if progress.failed > 0 {
            let words =
                if progress.ended.is_some() { "has failed" } else { "has a task that failed" };
            all.push(Happening::new(job, Occasion::Fail, words));
        }
        if progress.ended.is_some() {
            // One that fails as it is submitted has no row yet.
            let words = match self.store.job(job)?.map(|row| progress.state(row.spec.tasks)) {
                Some(JobState::Succeeded) => "has succeeded",
                Some(JobState::Cancelled) => "was cancelled",
                _ => "has ended, and failed",
            };
            all.push(Happening::new(job, Occasion::End, words));
        }
        Ok(all)
    }
}

fn of_result(Ended { attempt, outcome, .. }: &Ended, records: &[Record]) -> Option<Happening> {
    let AttemptId { job, task, number } = *attempt;
    let waits_again = || {
        records.iter().any(|it| matches!(it, Record::Task { job: id, task: place, state: Some(TaskState::Waiting(_)) } if (*id, *place) == (job, task)))
    };
    let reason = Ending::from(outcome.clone()).reason;
    let (occasion, words) = match outcome {
        Outcome::Timeout | Outcome::Outlasted => {
            (Occasion::Limit, "has reached its time limit".into())
        }
        Outcome::OutOfMemory => (Occasion::Limit, "has run out of memory".into()),
        Outcome::Preempted { by } => {
            (Occasion::Requeue, format!("was displaced by job {by}, and runs again"))
        }
        Outcome::WorkerLost | Outcome::Evicted(_) | Outcome::Requeued if waits_again() => {
            (Occasion::Requeue, format!("runs again ({reason})"))
        }
        _ => return None,
    };
    let happening = Happening::new(job, occasion, &words);
    Some(if occasion == Occasion::Limit {
        happening.about(reason)
    } else {
        happening.about(number)
    })
}
