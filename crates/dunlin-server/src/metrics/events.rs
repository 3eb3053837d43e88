//! Counting and logging what happens to jobs, attempts and promises, once it has been committed.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use dunlin_api::Ending;
use dunlin_core::{AttemptId, Instant, JobId, JobState, Placement, Progress, PromiseState, Record};
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Counter, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts};

use super::WELL_NAMED;
use crate::store::{self, Store};

/// In seconds: from a dispatch to a day, and from a fast disk to a stalled one.
const JOB_BUCKETS: [f64; 12] =
    [0.01, 0.1, 1.0, 3.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0];
const COMMIT_BUCKETS: [f64; 8] = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1.0, 10.0];

pub(crate) struct Events {
    submitted: IntCounter,
    ended: IntCounterVec,
    wait: Histogram,
    completion: Histogram,
    attempts: IntCounterVec,
    cpu_time: Counter,
    promises: IntCounterVec,
    commits: Histogram,
    /// When each unfinished job came, and its tasks, which spares a look in the store at its end.
    jobs: HashMap<JobId, (Instant, u32)>,
    uncommitted: Vec<Event>,
}

enum Event {
    Submitted {
        job: JobId,
        user: String,
        tasks: u32,
    },
    /// If it started, with its wait and its completion time.
    Ended {
        job: JobId,
        state: JobState,
        times: Option<(Duration, Duration)>,
    },
    AttemptEnded {
        id: AttemptId,
        placement: Placement,
        result: String,
        cpu_time: Duration,
    },
    PromiseClosed {
        job: JobId,
        outcome: PromiseState,
    },
}

impl Events {
    pub(crate) fn new() -> Self {
        let by = |name, help, labels: &[&str]| {
            IntCounterVec::new(Opts::new(name, help), labels).expect(WELL_NAMED)
        };
        let histogram = |name, help, buckets: &[f64]| {
            Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.into()))
                .expect(WELL_NAMED)
        };
        let events = Self {
            submitted: IntCounter::new("dunlin_jobs_submitted_total", "Jobs accepted.")
                .expect(WELL_NAMED),
            ended: by("dunlin_jobs_ended_total", "Jobs ended, by their state.", &["state"]),
            wait: histogram(
                "dunlin_job_wait_seconds",
                "From submit to start, counted at a job's end.",
                &JOB_BUCKETS,
            ),
            completion: histogram(
                "dunlin_job_completion_seconds",
                "From submit to end, of jobs that started.",
                &JOB_BUCKETS,
            ),
            attempts: by(
                "dunlin_attempts_ended_total",
                "Attempts ended, by why they started and how they ended.",
                &["placement", "result"],
            ),
            cpu_time: Counter::new(
                "dunlin_attempt_cpu_seconds_total",
                "CPU time of the attempts that have ended.",
            )
            .expect(WELL_NAMED),
            promises: by(
                "dunlin_promises_closed_total",
                "Promises closed, by their outcome.",
                &["outcome"],
            ),
            commits: histogram(
                "dunlin_commit_duration_seconds",
                "Commits to the store.",
                &COMMIT_BUCKETS,
            ),
            jobs: HashMap::new(),
            uncommitted: Vec::new(),
        };
        // A series that first appears at one shows no increase.
        for state in [JobState::Succeeded, JobState::Failed, JobState::Cancelled] {
            events.ended.with_label_values(&[state.to_string()]);
        }
        for outcome in [
            PromiseState::Kept,
            PromiseState::Missed,
            PromiseState::Withdrawn,
            PromiseState::Forfeited,
        ] {
            events.promises.with_label_values(&[outcome.to_string()]);
        }
        events
    }

    pub(crate) fn note_submit(&mut self, now: Instant, job: JobId, user: &str, tasks: u32) {
        self.jobs.insert(job, (now, tasks));
        self.uncommitted.push(Event::Submitted { job, user: user.into(), tasks });
    }

    pub(crate) fn note(&mut self, record: &Record, store: &Store) -> store::Result<()> {
        let event = match record {
            Record::Job { job, progress } if progress.ended.is_some() => {
                self.end_of(*job, progress, store)?
            }
            Record::Attempt { ended, placement, .. } => {
                let ending = Ending::from(ended.outcome.clone());
                let result = match ending.exit_code {
                    Some(0) => "success".into(),
                    _ => ending.reason.to_string(),
                };
                let cpu_time = ended.usage.as_ref().map_or(Duration::ZERO, |it| it.cpu_time);
                Some(Event::AttemptEnded {
                    id: ended.attempt,
                    placement: *placement,
                    result,
                    cpu_time,
                })
            }
            Record::Promise { job, promise } if promise.state != PromiseState::Open => {
                Some(Event::PromiseClosed { job: *job, outcome: promise.state })
            }
            _ => None,
        };
        self.uncommitted.extend(event);
        Ok(())
    }

    pub(crate) fn note_commit(&mut self, duration: Duration) {
        self.commits.observe(duration.as_secs_f64());
        mem::take(&mut self.uncommitted).into_iter().for_each(|event| self.count(event));
    }

    pub(crate) fn note_rollback(&mut self) {
        self.uncommitted.clear();
        self.jobs.clear();
    }

    pub(super) fn gather(&self) -> Vec<MetricFamily> {
        let Self {
            submitted, ended, wait, completion, attempts, cpu_time, promises, commits, ..
        } = self;
        let all: [&dyn Collector; 8] =
            [submitted, ended, wait, completion, attempts, cpu_time, promises, commits];
        all.iter().flat_map(|it| it.collect()).filter(|it| !it.get_metric().is_empty()).collect()
    }

    fn end_of(
        &mut self,
        job: JobId,
        progress: &Progress,
        store: &Store,
    ) -> store::Result<Option<Event>> {
        let known = match self.jobs.remove(&job) {
            None => store.job(job)?.map(|row| (row.submitted, row.spec.tasks)),
            known => known,
        };
        Ok(known.map(|(submitted, tasks)| Event::Ended {
            job,
            state: progress.state(tasks),
            times: progress
                .started
                .zip(progress.ended)
                .map(|(start, end)| (start - submitted, end - submitted)),
        }))
    }

    fn count(&self, event: Event) {
        match event {
            Event::Submitted { job, user, tasks } => {
                tracing::debug!(job = job.0, user, tasks, "job submitted");
                self.submitted.inc();
            }
            Event::Ended { job, state, times } => {
                tracing::debug!(job = job.0, %state, "job ended");
                self.ended.with_label_values(&[state.to_string()]).inc();
                if let Some((wait, completion)) = times {
                    self.wait.observe(wait.as_secs_f64());
                    self.completion.observe(completion.as_secs_f64());
                }
            }
            Event::AttemptEnded { id, placement, result, cpu_time } => {
                let (job, index, attempt) = (id.job.0, id.task.0, id.number);
                tracing::debug!(job, index, attempt, %placement, result, "attempt ended");
                self.attempts.with_label_values(&[placement.to_string(), result]).inc();
                self.cpu_time.inc_by(cpu_time.as_secs_f64());
            }
            Event::PromiseClosed { job, outcome } => {
                tracing::debug!(job = job.0, %outcome, "promise closed");
                self.promises.with_label_values(&[outcome.to_string()]).inc();
            }
        }
    }
}
