//! The JSON about who is asking, and about who uses what.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Amounts, Credits, Role};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub user: String,
    pub role: Role,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UserInfo {
    pub name: String,
    pub weight: f64,
    pub running_jobs: u64,
    pub waiting_jobs: u64,
    /// What their running tasks have asked for.
    pub requested: Amounts,
    /// That, as a share of whichever resource they have most of.
    pub share: f64,
    /// Their part of everyone's recent use, by which `auto` takes turns. Null under other policies.
    pub recent_share: Option<f64>,
    pub quota: Quota,
    /// Null unless they, or an administrator, are asking.
    pub credits: Option<Credits>,
    pub promises: PromiseCounts,
}

/// What is null has no limit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Quota {
    pub cpus: Option<f64>,
    pub mem: Option<u64>,
    pub gpus: Option<u64>,
    pub jobs: Option<u32>,
}

/// Among the cluster's latest 10,000.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PromiseCounts {
    pub open: u64,
    pub kept: u64,
    pub missed: u64,
    pub withdrawn: u64,
}
