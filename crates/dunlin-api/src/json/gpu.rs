//! The JSON about GPUs. Durations are seconds and sizes bytes.

use dunlin_core::{GpuUsage, JobId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One of a worker's GPUs, as it is now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CardStatus {
    /// As `CUDA_VISIBLE_DEVICES` names it.
    pub device: String,
    /// These four are null if neither the driver nor a setting says.
    pub model: Option<String>,
    pub mem: Option<u64>,
    /// The share of the last second in which a kernel ran.
    pub busy: Option<f64>,
    pub mem_used: Option<u64>,
    /// Whether a process that is no task is using it. If so, it is given to none.
    pub outsider: bool,
    pub holder: Option<CardHolder>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CardHolder {
    pub job: JobId,
    pub user: String,
    pub preemptible: bool,
    /// Since the attempt started.
    #[serde(flatten)]
    pub time: GpuTime,
    /// Since a kernel was last seen to run.
    pub idle_for: f64,
}

/// Summed over GPUs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GpuTime {
    pub held: f64,
    /// The part of that in which the driver was asked, and of this, for how long kernels ran.
    pub measured: f64,
    pub busy: f64,
    /// The seconds in which none did.
    pub idle: f64,
}

/// What one attempt, or all those of a report, made of one GPU.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CardUse {
    pub worker: String,
    pub device: String,
    pub model: Option<String>,
    #[serde(flatten)]
    pub time: GpuTime,
    pub peak_mem: u64,
}

impl CardUse {
    pub fn new(worker: &str, usage: &GpuUsage) -> Self {
        Self {
            worker: worker.into(),
            device: usage.device.clone(),
            model: Some(usage.model.clone()).filter(|model| !model.is_empty()),
            time: usage.into(),
            peak_mem: usage.peak_mem.0,
        }
    }
}

impl From<&GpuUsage> for GpuTime {
    fn from(&GpuUsage { held, measured, busy, idle, .. }: &GpuUsage) -> Self {
        let [held, measured, busy, idle] = [held, measured, busy, idle].map(|it| it.as_secs_f64());
        Self { held, measured, busy, idle }
    }
}

impl std::ops::AddAssign for GpuTime {
    fn add_assign(&mut self, other: Self) {
        self.held += other.held;
        self.measured += other.measured;
        self.busy += other.busy;
        self.idle += other.idle;
    }
}
