//! The JSON about the single tasks of many jobs, and about what can be done to them.

use dunlin_core::{JobId, JobState, Recipients};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Attempt, Job};

/// What is given must all hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct TasksQuery {
    /// At most 1,000 ids, with commas between them.
    pub jobs: Option<String>,
    pub user: Option<String>,
    /// With `since`, only one that was given at submit.
    pub name: Option<String>,
    /// Give the tasks that have ended too, of the jobs that had not by then.
    pub since: Option<Timestamp>,
    /// The `next` of the page before.
    pub from_job: Option<JobId>,
    pub from_index: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TasksPage {
    /// By rising id. A large one goes on in the next page.
    pub jobs: Vec<JobTasks>,
    /// A job and a place in it. Null in the last page.
    pub next: Option<(JobId, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobTasks {
    pub job: Job,
    /// The first hundred dependencies that have yet to end.
    pub waits_for: Vec<JobId>,
    pub tasks: Vec<Tasks>,
}

/// One task, or several in a row that are in one state and have no attempt to show.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tasks {
    /// The first one's place in the job, from zero.
    pub index: u32,
    pub count: u32,
    pub state: JobState,
    /// The latest, unless the task waits for another.
    pub attempt: Option<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Interrupt {
    /// At most 100,000 numbers, written as an array is. If left out, all the job's tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<String>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Cancel,
    /// End those that run, and queue them again.
    Requeue,
    Signal {
        /// Such as `SIGUSR1`.
        signal: String,
        #[serde(default)]
        to: Recipients,
    },
}
