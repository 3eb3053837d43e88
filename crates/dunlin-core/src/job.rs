//! A job as scheduling sees it: what it asks for and how far it has come, but not its command.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, Features, Instant, Resources};

/// Ids rise in order of submission, and an acknowledged one is never used again.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Any number that tells one user from another.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct UserId(pub u64);

impl UserId {
    /// Balances are stored under it, so it must never change.
    pub fn named(name: &str) -> Self {
        Self(Digest::default().text(name).finish())
    }
}

/// Whose job it is, and what it resembles. A job with no digests is like no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub user: UserId,
    /// A digest of the command, to the letter.
    pub command: Option<u64>,
    /// A digest that commands share if they differ only in their parameters.
    pub class: Option<u64>,
    /// A digest of its name, less any numbers.
    pub name: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobSpec {
    pub origin: Origin,
    /// At least one.
    pub tasks: u32,
    /// For each task. It has some CPU.
    pub request: Resources,
    pub time_limit: Option<Duration>,
    pub estimate: Option<Duration>,
    pub features: Features,
    pub warning: Option<Warning>,
    /// Higher goes first.
    pub priority: i32,
    pub max_running: Option<u32>,
    pub dependencies: Vec<Dependency>,
    /// How many times a failed task runs again.
    pub retries: u32,
    /// The job gives up once this many tasks have failed.
    pub max_fails: Option<u32>,
    /// Whether a task runs again after losing its worker.
    pub requeue: bool,
    /// Whether its tasks start together or not at all. A gang has no `max_running`.
    pub gang: bool,
    /// Whether it may borrow a reserve of GPUs, and be displaced from it.
    pub preemptible: bool,
    /// Whether someone works in it. If so it never yields, and never reclaims.
    pub interactive: bool,
}

impl JobSpec {
    pub fn new(tasks: u32, request: Resources) -> Self {
        Self {
            origin: Origin::default(),
            tasks,
            request,
            time_limit: None,
            estimate: None,
            features: Features::default(),
            warning: None,
            priority: 0,
            max_running: None,
            dependencies: Vec::new(),
            retries: 0,
            max_fails: None,
            requeue: true,
            gang: false,
            preemptible: false,
            interactive: false,
        }
    }

    /// How long a task should take, if the job says.
    pub(crate) fn expected_runtime(&self) -> Option<Duration> {
        match (self.estimate, self.time_limit) {
            (Some(estimate), Some(limit)) => Some(estimate.min(limit)),
            (estimate, limit) => estimate.or(limit),
        }
    }
}

/// A signal for the command, some time before its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub signal: i32,
    pub before: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dependency {
    pub on: JobId,
    /// If false, any end will do.
    pub needs_success: bool,
}

/// Why a job starts no more tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closure {
    Cancelled,
    TooManyFailures,
    /// This job had to succeed first, and didn't.
    Dependency(JobId),
}

/// Everything about a job that changes, apart from its single tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Tasks from this index on have never been granted, and have a record only if cancelled.
    pub fresh: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// By themselves, and not with the job.
    pub cancelled: u32,
    pub time_limit: Option<Duration>,
    pub suspended: bool,
    pub closed: Option<Closure>,
    pub started: Option<Instant>,
    /// Set once no task waits and no process is left.
    pub ended: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Queued,
    Running,
    Suspended,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskCounts {
    pub total: u32,
    pub queued: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
}

impl Progress {
    pub fn counts(&self, total: u32) -> TaskCounts {
        let Self { running, succeeded, failed, cancelled, .. } = *self;
        let mut counts = TaskCounts { total, queued: 0, running, succeeded, failed, cancelled };
        let rest = match self.closed {
            None => &mut counts.queued,
            Some(Closure::Dependency(_)) => &mut counts.failed,
            Some(Closure::Cancelled | Closure::TooManyFailures) => &mut counts.cancelled,
        };
        *rest += total.saturating_sub(running + succeeded + failed + cancelled);
        counts
    }

    pub fn state(&self, total: u32) -> JobState {
        match self.ended {
            Some(_) if self.succeeded == total => JobState::Succeeded,
            Some(_) if self.closed == Some(Closure::Cancelled) => JobState::Cancelled,
            Some(_) if self.closed.is_none() && self.failed == 0 => JobState::Cancelled,
            Some(_) => JobState::Failed,
            None if self.suspended => JobState::Suspended,
            None if self.running > 0 => JobState::Running,
            None => JobState::Queued,
        }
    }
}

impl JobState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
