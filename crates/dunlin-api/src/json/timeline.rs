//! The JSON about what ran where.

use dunlin_core::{JobId, JobState};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineQuery {
    /// How far back it goes. An hour, unless given.
    pub since: Option<f64>,
    /// Only the workers whose names hold this.
    pub worker: Option<String>,
    /// How many workers to pass over.
    pub offset: u32,
}

impl TimelineQuery {
    /// The most workers in one answer.
    pub const PAGE: u32 = 16;
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    /// Later than was asked for, if too much has run since then.
    pub from: Timestamp,
    pub is_cut_short: bool,
    pub to: Timestamp,
    /// Of the workers, in all pages.
    pub total: u64,
    /// By name, with those that are gone at the end.
    pub workers: Vec<WorkerTimeline>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerTimeline {
    pub name: String,
    pub cpus: f64,
    /// By rising start.
    pub attempts: Vec<Stint>,
}

/// An attempt's time on its worker.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stint {
    pub job: JobId,
    pub task: u64,
    pub attempt: u32,
    /// Its worker's name. One that was borrowed and has gone hands its track on to the next.
    pub worker: String,
    pub name: String,
    pub user: String,
    pub cpus: f64,
    pub started: Timestamp,
    /// Null while it runs.
    pub ended: Option<Timestamp>,
    pub state: JobState,
    /// As an attempt's. In the express lane, it is `express`.
    pub placement: String,
}
