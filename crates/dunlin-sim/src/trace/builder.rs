//! What every reader shares: the limits, the rules for a usable job, and the count of the rest.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::{Format, Trace, TraceError, TraceJob, details};

const MAX_JOBS: usize = 20_000_000;
const MAX_TOTAL_TASKS: u64 = 200_000_000;
/// Small enough that the virtual clock can't overflow, even on one worker.
const MAX_TOTAL_RUNTIME: Duration = Duration::from_secs(100_000 * 365 * 86_400);
const DAMAGED: &str = "the row is damaged";

/// Something that holds for a number of the file's jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remark {
    pub reason: &'static str,
    pub jobs: u64,
    pub first_line: Option<u64>,
    /// What was wrong there, for a damaged row.
    pub detail: Option<String>,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jobs, at) = if self.jobs == 1 { ("job", "") } else { ("jobs", "first at ") };
        write!(f, "{} {jobs}: {}", self.jobs, self.reason)?;
        match (self.first_line, &self.detail) {
            (Some(line), Some(detail)) => write!(f, " ({at}line {line}: {detail})"),
            (Some(line), None) => write!(f, " ({at}line {line})"),
            (None, _) => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(super) enum Unusable {
    /// The row is sound, but there is nothing in it to replay.
    Because(&'static str),
    Damaged(String),
}

impl From<String> for Unusable {
    fn from(detail: String) -> Self {
        Self::Damaged(detail)
    }
}

pub(super) struct Builder {
    pub(super) trace: Trace,
    tasks: u64,
    runtime_us: u128,
}

impl Builder {
    pub(super) fn new(format: Format) -> Self {
        let trace = Trace {
            format,
            jobs: Vec::new(),
            skipped: Vec::new(),
            adjusted: Vec::new(),
            notes: Vec::new(),
            stated_cpus: None,
            unfinished: Vec::new(),
            runtimes_us: Vec::new(),
        };
        Self { trace, tasks: 0, runtime_us: 0 }
    }

    /// How many jobs there have been, usable or not.
    pub(super) fn rows(&self) -> u64 {
        self.trace.jobs.len() as u64 + self.trace.skipped.iter().map(|it| it.jobs).sum::<u64>()
    }

    /// For a reader that holds so many jobs of its own, and wants one more.
    pub(super) fn check_room(&self, line: u64, held: usize) -> Result<(), TraceError> {
        let cause = || TraceError::Line {
            line,
            cause: format!("a trace can have at most {MAX_JOBS} jobs"),
        };
        if self.trace.jobs.len() + held < MAX_JOBS { Ok(()) } else { Err(cause()) }
    }

    /// `parse` appends the job's runtimes, in microseconds: one for each task, or one for all.
    pub(super) fn add(
        &mut self,
        line: impl Into<Option<u64>>,
        parse: impl FnOnce(&mut Vec<u64>) -> Result<TraceJob, Unusable>,
    ) -> Result<(), TraceError> {
        let (line, first) = (line.into(), self.trace.runtimes_us.len());
        let is_sum =
            |job: &TraceJob| ["total", "totals"].iter().any(|it| job.name.eq_ignore_ascii_case(it));
        let parsed = parse(&mut self.trace.runtimes_us).and_then(|job| match is_sum(&job) {
            true => Err(Unusable::Because("it is named Total, like a spreadsheet's row of sums")),
            false => Ok(job),
        });
        match parsed {
            Ok(job) => self.keep(line, job, first).map_err(|cause| TraceError::at(line, cause)),
            Err(unusable) => {
                self.trace.runtimes_us.truncate(first);
                self.skip(line, unusable);
                Ok(())
            }
        }
    }

    pub(super) fn skip(&mut self, line: impl Into<Option<u64>>, unusable: Unusable) {
        let line = line.into();
        match unusable {
            Unusable::Because(reason) => count(&mut self.trace.skipped, reason, line, None),
            Unusable::Damaged(detail) => {
                count(&mut self.trace.skipped, DAMAGED, line, Some(detail))
            }
        }
    }

    pub(super) fn note_adjustment(&mut self, line: u64, reason: &'static str) {
        count(&mut self.trace.adjusted, reason, Some(line), None);
    }

    pub(super) fn finish(mut self) -> Result<Trace, TraceError> {
        let (rows, trace) = (self.rows(), &mut self.trace);
        let kind = trace.format.description();
        // A few damaged rows are what logs are like. Many mean that the whole is being misread.
        if let Some(damage) = trace.skipped.iter().find(|remark| remark.reason == DAMAGED)
            && (trace.jobs.is_empty() || damage.jobs > (rows / 10).max(1))
        {
            let (jobs, detail) = (damage.jobs, damage.detail.as_deref().unwrap_or_default());
            let cause = format!("{detail} (read as {kind}, {jobs} of its {rows} rows are damaged)");
            return Err(TraceError::at(damage.first_line, cause));
        }
        if trace.jobs.is_empty() {
            let skipped = trace.skipped.iter().map(|remark| format!("; skipped {remark}"));
            let skipped: String = skipped.collect();
            return Err(TraceError::File(format!("read as {kind}, it has no usable job{skipped}")));
        }
        if !trace.jobs.is_sorted_by_key(|job| job.submit) {
            trace.jobs.sort_by_key(|job| job.submit);
        }
        if let jobs @ 1.. = details::link(&mut trace.jobs) {
            let reason = "a dependency that is not before it in the file is taken to have ended";
            trace.adjusted.push(Remark { reason, jobs, first_line: None, detail: None });
        }
        trace.jobs.shrink_to_fit();
        trace.runtimes_us.shrink_to_fit();
        Ok(self.trace)
    }

    fn keep(&mut self, line: Option<u64>, mut job: TraceJob, first: usize) -> Result<(), String> {
        let (runtimes, adjusted) = (&mut self.trace.runtimes_us[first..], &mut self.trace.adjusted);
        if job.details().is_recorded() {
            // It did take that long, over several attempts or with its time to stop.
            let longest = runtimes.iter().max().copied().map(Duration::from_micros);
            job.time_limit = job.time_limit.and(job.time_limit.max(longest));
        }
        let limit_us = job.time_limit.map_or(u64::MAX, |limit| limit.as_micros() as u64);
        if runtimes.iter().any(|runtime| *runtime > limit_us) {
            runtimes.iter_mut().for_each(|runtime| *runtime = limit_us.min(*runtime));
            count(adjusted, "a runtime past the time limit is cut to it", line, None);
        }
        let mean_us =
            runtimes.iter().map(|us| u128::from(*us)).sum::<u128>() / runtimes.len() as u128;
        if !job.details().is_recorded() {
            job.estimate = job.estimate.or(job.time_limit).or_else(|| {
                count(adjusted, "with no requested time, the runtime is the estimate", line, None);
                Some(Duration::from_micros(mean_us as u64))
            });
        }

        self.tasks += u64::from(job.tasks);
        self.runtime_us += mean_us * u128::from(job.tasks);
        if self.trace.jobs.len() >= MAX_JOBS || self.tasks > MAX_TOTAL_TASKS {
            return Err(format!(
                "a trace can have at most {MAX_JOBS} jobs and {MAX_TOTAL_TASKS} tasks"
            ));
        }
        if self.runtime_us > MAX_TOTAL_RUNTIME.as_micros() {
            return Err("the runtimes add up to more than the limit of 100,000 years".into());
        }
        job.runtimes = first as u32..self.trace.runtimes_us.len() as u32;
        self.trace.jobs.push(job);
        Ok(())
    }
}

fn count(
    remarks: &mut Vec<Remark>,
    reason: &'static str,
    line: Option<u64>,
    detail: Option<String>,
) {
    match remarks.iter_mut().find(|remark| remark.reason == reason) {
        Some(remark) => remark.jobs += 1,
        None => remarks.push(Remark { reason, jobs: 1, first_line: line, detail }),
    }
}
