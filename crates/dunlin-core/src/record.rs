//! What the scheduler asks to have stored, and what it needs back after a restart.
//!
//! Records are rows of state, not a log of events: a store keeps the latest for each key, so
//! nothing is replayed through a policy that may since have changed.

use std::time::Duration;

use crate::{
    Account, Dispatchers, Ended, Incarnation, Instant, JobId, JobSpec, Loan, Margin, Placement,
    Progress, Promise, Reclaimed, Resource, Resources, Score, StoredClass, TaskIndex, UserId,
    WorkerId,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Worker(StoredWorker),
    Job {
        job: JobId,
        progress: Progress,
    },
    /// `None` deletes the row, since a task that succeeded needs none.
    Task {
        job: JobId,
        task: TaskIndex,
        state: Option<TaskState>,
    },
    /// History, which the scheduler never reads back.
    Attempt {
        ended: Ended,
        worker: WorkerId,
        placement: Placement,
        reclaimed: Reclaimed,
    },
    /// History too. It is to be added to what there is for that time.
    Peaks {
        at: Instant,
        resource: Resource,
        score: Score,
    },
    Promise {
        job: JobId,
        promise: Promise,
    },
    Account {
        user: UserId,
        account: Account,
    },
    Class(StoredClass),
    Margin {
        margin: Margin,
        value: f64,
    },
}

/// All that a scheduler is restored from.
#[derive(Debug, Default)]
pub struct Stored {
    /// All of them, and the unfinished jobs. Both are in order of id.
    pub workers: Vec<StoredWorker>,
    pub jobs: Vec<StoredJob>,
    pub accounts: Vec<(UserId, Account)>,
    pub classes: Vec<StoredClass>,
    pub margins: Vec<(Margin, f64)>,
    pub dispatchers: Dispatchers,
    /// The jobs that those keep, which are not among `jobs`.
    pub dispatched: Vec<JobId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// It was granted before, and its next attempt has this number.
    Waiting(Tries),
    Granted(Tries, Holder),
    Failed(Tries),
    /// It was cancelled by itself, perhaps before it was ever granted. The tries are as for waiting.
    Cancelled(Tries),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tries {
    pub attempt: u32,
    /// Earlier attempts that count against the job's `retries`.
    pub failures: u32,
    /// If so, it books its whole request from now on.
    pub was_evicted: bool,
}

impl Tries {
    pub(crate) const FIRST: Self = Self { attempt: 1, failures: 0, was_evicted: false };
}

/// Where a granted task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub worker: WorkerId,
    /// A dispatcher can die before it has heard that this one is gone.
    pub incarnation: Incarnation,
    pub placement: Placement,
    pub reclaimed: Reclaimed,
    pub started: Option<Instant>,
    /// If so, the task won't wait again.
    pub is_cancelled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredWorker {
    pub id: WorkerId,
    pub identity: String,
    pub name: String,
    pub host: String,
    pub incarnation: Incarnation,
    pub capacity: Resources,
    /// The term, which is fixed for an incarnation.
    pub lease: Option<Duration>,
    pub loan: Option<Loan>,
    /// When this incarnation will start to end its tasks, and leave.
    pub ends: Option<Instant>,
    /// Whether this incarnation has left, or its lease has ended. It is never taken back.
    pub is_gone: bool,
    pub is_drained: bool,
    /// If it is drained, it still takes the tasks that should end by then.
    pub drain_by: Option<Instant>,
}

impl StoredWorker {
    /// Whether it is drained, and takes no task at all.
    pub(crate) fn is_shut(&self) -> bool {
        self.is_drained && self.drain_by.is_none()
    }

    /// The time by which its tasks should have ended.
    pub(crate) fn closes(&self) -> Option<Instant> {
        self.ends.into_iter().chain(self.drain_by).min()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredJob {
    pub id: JobId,
    /// As submitted. `progress` has the current time limit.
    pub spec: JobSpec,
    pub progress: Progress,
    pub tasks: Vec<(TaskIndex, TaskState)>,
    pub promise: Option<Promise>,
}

impl StoredJob {
    pub fn new(id: JobId, spec: JobSpec) -> Self {
        let progress = Progress { time_limit: spec.time_limit, ..Progress::default() };
        Self { id, spec, progress, tasks: Vec::new(), promise: None }
    }
}
