//! The JSON about the server and its workers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use dunlin_core::Resources;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CardStatus, PoolInfo, Size};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub server: ServerStatus,
    /// Those that are connected.
    pub workers: Vec<WorkerStatus>,
    /// Those that are not, but still have a lease or are drained.
    #[serde(default)]
    pub absent: Vec<AbsentWorker>,
    #[serde(default)]
    pub dispatchers: Vec<DispatcherStatus>,
    /// The addresses of the servers that stand by.
    #[serde(default)]
    pub standbys: Vec<String>,
    #[serde(default)]
    pub pools: Vec<PoolInfo>,
    /// The values of each label, over the pools and all workers, connected or not.
    #[serde(default)]
    pub labels: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerStatus {
    pub pid: u32,
    pub version: String,
    #[schema(value_type = String)]
    pub home: PathBuf,
    pub started: Timestamp,
    pub unfinished_jobs: usize,
    /// An older server leaves it out.
    pub policy: Option<String>,
    /// Why the store can't be written, while that is so.
    pub trouble: Option<String>,
    /// Where it is reached over the network, if it listens.
    pub address: Option<String>,
    /// On PostgreSQL. It rises with each takeover.
    pub epoch: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerStatus {
    pub name: String,
    pub pid: u32,
    pub version: String,
    #[serde(flatten)]
    pub capacity: Amounts,
    pub booked: Amounts,
    /// The parts of its tasks' requests that are not booked.
    #[serde(default)]
    pub reclaimed: Option<Size>,
    /// What its predicted peak leaves. Null unless it is overcommitted.
    #[serde(default)]
    pub room: Option<Size>,
    /// By its tasks, in the last few seconds. Null until it has said.
    #[serde(default)]
    pub used: Option<Size>,
    /// The most that those tasks are expected to use together.
    #[serde(default)]
    pub predicted_peak: Option<Size>,
    pub tasks: usize,
    /// `cgroup-v2`, `cgroup-v1` or `none`.
    pub isolation: String,
    /// What it can't enforce in full.
    pub caveats: Vec<String>,
    /// `open`, `draining`, `drained` or `quarantined`.
    pub state: Option<String>,
    /// The launch failure for which it is in quarantine.
    pub quarantine: Option<String>,
    pub host: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The only user whose jobs it runs.
    pub only_user: Option<String>,
    /// For a pool's worker: Slurm's job id, or the pod's name.
    pub allocation: Option<String>,
    /// When it will end its tasks, and leave.
    pub ends: Option<Timestamp>,
    /// While it drains, it still takes the tasks that should end by then.
    pub drain_by: Option<Timestamp>,
    /// When its process started, or last restarted. Null if it is too old to restart in place.
    pub started: Option<Timestamp>,
    #[serde(default)]
    pub cards: Vec<CardStatus>,
    /// How many of its GPUs are kept for short jobs.
    #[serde(default)]
    pub gpu_reserve: u64,
}

impl WorkerStatus {
    pub fn is_open(&self) -> bool {
        self.state.as_deref().is_none_or(|state| state == "open")
    }

    pub fn size(&self) -> Size {
        Size { cpus: self.capacity.cpus.as_f64().unwrap_or(0.0), mem: Some(self.capacity.mem) }
    }

    /// What is booked, and what is reclaimed.
    pub fn requested(&self) -> Size {
        let (cpus, mem) = self.reclaimed.map_or((0.0, 0), |it| (it.cpus, it.mem.unwrap_or(0)));
        Size {
            cpus: self.booked.cpus.as_f64().unwrap_or(0.0) + cpus,
            mem: Some(self.booked.mem + mem),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AbsentWorker {
    pub name: String,
    pub tasks: usize,
    /// Until those are given up.
    pub lease_left: Option<f64>,
    pub drained: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DispatcherStatus {
    pub address: String,
    /// The unfinished jobs that it keeps.
    pub jobs: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Amounts {
    /// A whole number is written without a point, for scripts that count with it.
    #[schema(value_type = f64)]
    pub cpus: serde_json::Number,
    pub mem: u64,
    pub gpus: u64,
    pub resources: BTreeMap<String, u64>,
}

impl From<&Resources> for Amounts {
    fn from(resources: &Resources) -> Self {
        Self {
            cpus: resources.cpus.to_string().parse().unwrap_or(0.into()),
            mem: resources.mem.0,
            gpus: resources.gpus,
            resources: resources.named.to_map(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// Stop even though tasks run. They are ended, and run again at the next start.
    pub now: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    pub worker: String,
    pub drained: bool,
    /// Until then it still takes the tasks that should end in time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    /// If left out, it is the server that restarts.
    pub worker: Option<String>,
}
