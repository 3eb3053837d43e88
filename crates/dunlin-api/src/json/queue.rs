//! The JSON about the queue: jobs in the order that the scheduler has them in, with their reasons.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Job, Why};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// Those with a task that runs, by rising id.
    Running,
    /// The other unfinished ones, in the order in which they are likely to start.
    #[default]
    Waiting,
    /// The latest to end come first or, for one user, the latest to be submitted.
    Ended,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct QueueQuery {
    pub part: Part,
    pub user: Option<String>,
    /// How many to pass over.
    pub offset: u32,
    pub limit: Option<u32>,
}

impl QueueQuery {
    /// The most jobs in one answer.
    pub const PAGE: u32 = 200;
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueuePage {
    /// In all pages. Null for those that have ended.
    pub total: Option<u64>,
    pub jobs: Vec<QueuedJob>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueuedJob {
    #[serde(flatten)]
    pub job: Job,
    /// Null if it waits for nothing, or if a dispatcher keeps it.
    pub why: Option<Why>,
}
