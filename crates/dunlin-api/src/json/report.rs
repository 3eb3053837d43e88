//! The JSON about what was asked for and what was used. Durations are seconds and sizes bytes.

use std::collections::BTreeMap;

use dunlin_core::{Both, Load};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{CardUse, GpuTime};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    /// How far back it goes. A week, unless given.
    pub since: Option<f64>,
}

/// Of the attempts that have ended since then.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub since: Timestamp,
    #[serde(flatten)]
    pub totals: Totals,
    pub overcommit: Overcommit,
    /// Those that left the most unused come first.
    pub classes: Vec<ClassUse>,
    /// Each GPU, and each user who held any. These two count the attempts that still run, too.
    #[serde(default)]
    pub gpus: Vec<CardUse>,
    #[serde(default)]
    pub gpu_users: BTreeMap<String, GpuTime>,
    /// What was left out.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    pub attempts: u64,
    pub runtime: f64,
    /// Each is times the runtime: in CPU-seconds, and in byte-seconds of those with a `--mem`.
    pub cpu_requested: f64,
    pub cpu_time: f64,
    pub mem_requested: f64,
    pub mem_at_peak: f64,
    pub cpu_wait: f64,
    pub reclaiming: u64,
    pub evicted: u64,
    /// The runtime of the evicted.
    pub lost: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overcommit {
    pub enabled: bool,
    pub risk: f64,
    pub predictor: String,
    #[serde(flatten)]
    pub predictions: Both<Predictions>,
}

/// The shares are null until a prediction has been judged.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Predictions {
    /// The workers' time that they cover.
    pub judged: f64,
    pub savings: Option<f64>,
    pub oracle_savings: Option<f64>,
    pub violation_rate: Option<f64>,
    pub severity: Option<f64>,
}

/// One user's jobs of one class and request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClassUse {
    pub user: String,
    /// These three are of its latest job.
    pub class: Option<String>,
    pub name: Option<String>,
    pub command: Vec<String>,
    #[serde(flatten)]
    pub totals: Totals,
    pub request: Size,
    pub peak: Size,
    /// Null until a task of it has succeeded.
    pub suggested: Option<Size>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Size {
    pub cpus: f64,
    /// Null for a request with no `--mem`.
    pub mem: Option<u64>,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.attempts += other.attempts;
        self.runtime += other.runtime;
        self.cpu_requested += other.cpu_requested;
        self.cpu_time += other.cpu_time;
        self.mem_requested += other.mem_requested;
        self.mem_at_peak += other.mem_at_peak;
        self.cpu_wait += other.cpu_wait;
        self.reclaiming += other.reclaiming;
        self.evicted += other.evicted;
        self.lost += other.lost;
    }
}

impl From<Load> for Size {
    fn from(load: Load) -> Self {
        Self { cpus: load.cpus.as_cpus(), mem: Some(load.mem.0) }
    }
}
