//! The JSON about jobs, and the queries that select it. Durations are seconds and sizes bytes.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use dunlin_core::{Eviction, JobId, JobState, Outcome, Resource, TaskCounts};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{ApiError, CardUse, Delivery, ErrorKind, Outlook, Size, Submission};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub user: String,
    pub state: JobState,
    pub tasks: TaskCounts,
    /// The first hundred.
    pub failures: Vec<Failure>,
    /// The tasks that are giving way to shorter work just now.
    #[serde(default)]
    pub yielding: Vec<Yielding>,
    #[serde(flatten)]
    pub outlook: Outlook,
    pub submitted: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// With any extension.
    pub time_limit: Option<f64>,
    /// Over the attempts that have ended: the highest peak, and otherwise the sums.
    pub usage: Consumption,
    /// As submitted, less its environment, lines and script.
    pub submission: Submission,
    /// The latest hundred of those that it asked for with `notify`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<Delivery>,
    /// Why the server can't record results, if it can't and the job has not ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
    /// Advice for the submitter, in the answer to a submit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Consumption {
    pub cpu_time: f64,
    pub peak_mem: u64,
    /// The bytes written to standard output and error.
    pub output: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptUsage {
    #[serde(flatten)]
    pub totals: Consumption,
    /// For how long it was ready to run, and had no CPU.
    #[serde(default)]
    pub cpu_wait: f64,
    #[serde(default)]
    pub peak_cpus: f64,
    /// CPUs and memory, in equal steps of its run. Empty if it was too short to sample.
    #[serde(default)]
    pub curve: Vec<(f64, u64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<CardUse>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Yielding {
    pub task: u64,
    pub to: JobId,
    pub since: Timestamp,
    /// From then until this answer.
    pub duration: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub task: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    #[serde(flatten)]
    pub ending: Ending,
}

/// How an attempt ended. Success is `exit` with code 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ending {
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// If it was preempted, the job that needed its GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced_by: Option<JobId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Exit,
    Signal,
    Timeout,
    OutOfMemory,
    Launch,
    Output,
    WorkerLost,
    Dependency,
    Cancelled,
    Evicted,
    Requeued,
    Preempted,
    /// From a newer server.
    #[serde(other)]
    Other,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Ending {
    pub fn state(&self) -> JobState {
        match self.reason {
            Reason::Exit if self.exit_code == Some(0) => JobState::Succeeded,
            Reason::Cancelled | Reason::Requeued | Reason::Preempted => JobState::Cancelled,
            _ => JobState::Failed,
        }
    }
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Self {
        Self { reason, exit_code: None, signal: None, message: None, displaced_by: None }
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Exit(code) => Self { exit_code: Some(code), ..Reason::Exit.into() },
            Outcome::Signal(signal) => Self { signal: Some(signal), ..Reason::Signal.into() },
            Outcome::Timeout => Reason::Timeout.into(),
            Outcome::Outlasted => Self {
                message: Some("timeout: it outlasted a whole allocation, and needs a pool with a longer --time".into()),
                ..Reason::Timeout.into()
            },
            Outcome::OutOfMemory => Reason::OutOfMemory.into(),
            Outcome::Launch { message, exit_code } => {
                Self { exit_code: Some(exit_code), message: Some(message), ..Reason::Launch.into() }
            }
            Outcome::Output { message } => Self { message: Some(message), ..Reason::Output.into() },
            Outcome::WorkerLost => Reason::WorkerLost.into(),
            Outcome::Cancelled => Reason::Cancelled.into(),
            Outcome::Requeued => Reason::Requeued.into(),
            Outcome::Preempted { by } => Self {
                message: Some(format!("preempted: job {by} needed the GPUs that it had borrowed")),
                displaced_by: Some(by),
                ..Reason::Preempted.into()
            },
            Outcome::Evicted(cause) => {
                let message = match cause {
                    Eviction::Pressure => {
                        "it was on reclaimed memory, and the worker needed that back"
                    }
                    Eviction::OutOfMemory => {
                        "it was on memory that it had not booked when the kernel ran out"
                    }
                    Eviction::Slowed => {
                        "it had to wait for reclaimed CPUs, and reached its time limit"
                    }
                };
                Self { message: Some(format!("evicted: {message}")), ..Reason::Evicted.into() }
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub task: u64,
    /// The task's place in the job, from zero, by which attempts are ordered and paged.
    pub index: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    pub attempt: u32,
    pub worker: String,
    /// The scheduler's reason for starting it. New policies add words.
    pub placement: String,
    /// What it had not booked, but took from what other tasks left unused.
    #[serde(default)]
    pub reclaimed: Vec<Resource>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// Null while it runs.
    pub result: Option<Ending>,
    pub usage: Option<AttemptUsage>,
    /// While it runs: what it used in the last few seconds, once its worker has said.
    #[serde(default)]
    pub using: Option<Size>,
    /// For how long it yielded in all. Null while it runs.
    pub yielded: Option<f64>,
    /// Whether it has ended, and no other attempt of its task has followed or is due. A retry, or
    /// the next round of a gang, can still bring one.
    pub is_last: bool,
    /// The files on the server. Null if it is known that there is none.
    #[schema(value_type = Option<String>)]
    pub stdout: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    pub stderr: Option<PathBuf>,
}

impl Attempt {
    pub fn file(&self, stream: Stream) -> Option<&PathBuf> {
        match stream {
            Stream::Stdout => self.stdout.as_ref(),
            Stream::Stderr => self.stderr.as_ref(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Why {
    pub job: JobId,
    /// One word, for scripts.
    pub cause: String,
    pub message: String,
    pub remedy: Option<String>,
    pub blocked_by: Vec<JobId>,
    #[serde(default)]
    pub yielding: Vec<Yielding>,
    #[serde(flatten)]
    pub outlook: Outlook,
}

impl Why {
    /// The cause of a job that waits for nothing.
    pub const RUNNING: &str = "running";
}

/// A job's id, or the caller's latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobRef {
    Id(JobId),
    Last,
}

impl FromStr for JobRef {
    type Err = ApiError;

    fn from_str(text: &str) -> Result<Self, ApiError> {
        match text.parse::<i64>().map(u64::try_from) {
            Ok(Ok(id)) => Ok(Self::Id(JobId(id))),
            _ if text == "last" => Ok(Self::Last),
            _ => Err(ErrorKind::Invalid
                .because(format!("{text:?} is not a job; write its id, or `last`"))),
        }
    }
}

impl From<JobId> for JobRef {
    fn from(id: JobId) -> Self {
        Self::Id(id)
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Last => f.write_str("last"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    #[default]
    Stdout,
    Stderr,
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Jobs come by falling id. If `ended` is true the latest to end come first, in one page only.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    /// Only those that have ended, or only those that haven't.
    pub ended: Option<bool>,
    pub before: Option<JobId>,
    pub limit: Option<u32>,
}

impl ListQuery {
    /// The most jobs, or tasks, in one answer.
    pub const PAGE: u32 = 1000;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct JobQuery {
    /// Hold the answer until the job ends, for at most this long.
    pub wait: Option<f64>,
}

/// Selects one task, or `limit` tasks from a place in the job on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct AttemptsQuery {
    pub task: Option<u64>,
    pub from_index: Option<u32>,
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct OutputQuery {
    /// The first, unless given.
    pub task: Option<u64>,
    /// The latest, unless given.
    pub attempt: Option<u32>,
    pub stream: Stream,
    pub offset: u64,
    /// Skip ahead, if need be, to give no more than this many bytes.
    pub last: Option<u64>,
}

impl OutputQuery {
    /// The header that says at which offset the answer begins.
    pub const OFFSET_HEADER: &str = "dunlin-offset";
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// Replaces the job's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeLimit {
    pub time_limit: f64,
}
