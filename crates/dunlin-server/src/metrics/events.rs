//! Counting and logging what happens to jobs, attempts and promises.

use std::collections::HashMap;
use std::time::Duration;

use dunlin_api::Ending;
use dunlin_core::{Instant, JobId, JobState, Progress, PromiseState, Record};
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
        };
        // A series that first appears at one shows no increase.
        for state in [JobState::Succeeded, JobState::Failed, JobState::Cancelled] {
            events.ended.with_label_values(&[state.to_string()]);
        }
        for outcome in [PromiseState::Kept, PromiseState::Missed] {
            events.promises.with_label_values(&[outcome.to_string()]);
        }
        events
    }

    pub(crate) fn note_submit(&mut self, now: Instant, job: JobId, user: &str, tasks: u32) {
        tracing::debug!(job = job.0, user, tasks, "job submitted");
        self.submitted.inc();
        self.jobs.insert(job, (now, tasks));
    }

    pub(crate) fn note_commit(&self, duration: Duration) {
        self.commits.observe(duration.as_secs_f64());
    }

    pub(crate) fn note(&mut self, record: &Record, store: &Store) -> store::Result<()> {
        match record {
            Record::Job { job, progress } if progress.ended.is_some() => {
                self.note_end(*job, progress, store)?
            }
            Record::Attempt { ended, placement, .. } => {
                let ending = Ending::from(ended.outcome.clone());
                let result = if ending.exit_code == Some(0) {
                    "success".into()
                } else {
                    ending.reason.to_string()
                };
                let (job, index, attempt) =
                    (ended.attempt.job.0, ended.attempt.task.0, ended.attempt.number);
                tracing::debug!(job, index, attempt, %placement, result, "attempt ended");
                self.attempts.with_label_values(&[placement.to_string(), result]).inc();
                self.cpu_time
                    .inc_by(ended.usage.as_ref().map_or(0.0, |it| it.cpu_time.as_secs_f64()));
            }
            Record::Promise { job, promise } if promise.state != PromiseState::Open => {
                tracing::debug!(job = job.0, outcome = %promise.state, "promise closed");
                self.promises.with_label_values(&[promise.state.to_string()]).inc();
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn gather(&self) -> Vec<MetricFamily> {
        let Self {
            submitted, ended, wait, completion, attempts, cpu_time, promises, commits, ..
        } = self;
        let all: [&dyn Collector; 8] =
            [submitted, ended, wait, completion, attempts, cpu_time, promises, commits];
        all.iter().flat_map(|it| it.collect()).filter(|it| !it.get_metric().is_empty()).collect()
    }

    fn note_end(&mut self, job: JobId, progress: &Progress, store: &Store) -> store::Result<()> {
        let known = match self.jobs.remove(&job) {
            None => store.job(job)?.map(|row| (row.submitted, row.spec.tasks)),
            known => known,
        };
        let Some((submitted, tasks)) = known else { return Ok(()) };
        let state = progress.state(tasks);
        tracing::debug!(job = job.0, %state, "job ended");
        self.ended.with_label_values(&[state.to_string()]).inc();
        if let Some((started, ended)) = progress.started.zip(progress.ended) {
            self.wait.observe((started - submitted).as_secs_f64());
            self.completion.observe((ended - submitted).as_secs_f64());
        }
        Ok(())
    }
}
