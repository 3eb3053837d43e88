//! The JSON about the future: estimates, offers, promises and the credits that buy them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// When a job should end. Every answer about a job has these keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Outlook {
    /// Null once the job has ended, or if `no_estimate` says why there is none.
    pub estimate: Option<Estimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_estimate: Option<String>,
    pub promise: Option<Promise>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub finish: Timestamp,
    /// 95% of jobs end by this.
    pub finish_by: Timestamp,
    pub runtime: Runtime,
}

/// Of one task.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Runtime {
    pub likely: f64,
    pub bound: f64,
    /// `command`, `features`, `class`, `user`, `estimate` or `time-limit`. New releases may add words.
    pub basis: String,
    /// How many earlier runs it was learned from.
    pub runs: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Promise {
    pub deadline: Timestamp,
    pub price: f64,
    /// Null while it is open, and for ever if it was withdrawn.
    pub kept: Option<bool>,
    /// Whether the job was cancelled or suspended, or its dependency failed.
    pub withdrawn: bool,
    pub refunded: bool,
    /// Whether it is open, and the plan no longer has the job end in time.
    pub at_risk: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Quote {
    /// By rising deadline.
    pub offers: Vec<Offer>,
    pub runtime: Runtime,
    pub credits: Credits,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub deadline: Timestamp,
    pub price: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Credits {
    pub balance: f64,
    pub cap: f64,
    /// What is added in an hour.
    pub rate: f64,
}

impl From<dunlin_core::Prediction> for Runtime {
    fn from(
        dunlin_core::Prediction { likely, bound, basis, runs }: dunlin_core::Prediction,
    ) -> Self {
        Self {
            likely: likely.as_secs_f64(),
            bound: bound.as_secs_f64(),
            basis: basis.to_string(),
            runs,
        }
    }
}

impl From<dunlin_core::Balance> for Credits {
    fn from(it: dunlin_core::Balance) -> Self {
        Self { balance: it.credits().as_f64(), cap: it.cap.as_f64(), rate: it.rate.as_f64() }
    }
}
