//! The JSON about pools, and the limits on their terms.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::{Bytes, MilliCpus, Settings};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ApiError, ErrorKind, check_address, checked_duration};

const MAX_NAME_BYTES: usize = 40;
const MAX_WORKERS: u32 = 10_000;
const MAX_TERMS_BYTES: usize = 256 << 10;
const LEAST_TIME: Duration = Duration::from_secs(10);

/// What a pool is to be. The amounts are for each worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolTerms {
    pub name: String,
    pub cpus: f64,
    /// Otherwise it is what the engine gives.
    pub mem: Option<u64>,
    #[serde(default)]
    pub gpus: u16,
    /// How long an allocation lasts. Slurm needs it.
    pub time: Option<f64>,
    /// The most allocations at once, counting those that wait.
    pub max: u32,
    /// How long a worker stays with nothing to do. The default is 30 s.
    pub idle: Option<f64>,
    /// The workers' `worker` and `net` settings, as `--set` takes them.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// Where they dial. The default is every address of the server and its standbys.
    #[serde(default)]
    pub servers: Vec<String>,
    pub engine: EngineTerms,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EngineTerms {
    Slurm(SlurmTerms),
    Kubernetes(KubernetesTerms),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmTerms {
    pub partition: Option<String>,
    pub account: Option<String>,
    /// More for `sbatch`.
    pub arguments: Vec<String>,
    /// Where the nodes have Dunlin. The default is where the server has it.
    pub binary: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesTerms {
    /// Of the server's kubeconfig.
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The name of a Secret that is for this pool alone. The default is made from its id.
    pub secret: Option<String>,
    /// It overrides the template's.
    pub image: Option<String>,
    /// A pod's `metadata` and `spec`. Its first container is the worker.
    #[schema(value_type = Option<Object>)]
    pub template: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AddPoolQuery {
    /// Change the terms of a pool that has this name. Its allocations stay.
    pub replace: bool,
    /// Don't ask the engine first whether it would accept an allocation.
    pub unchecked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolRemoval {
    pub name: String,
    /// Forget it at once, without its engine's word that nothing is left.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PoolInfo {
    pub name: String,
    /// It is in the name of each Slurm job, and in a label of each pod.
    pub id: String,
    /// `slurm` or `kubernetes`.
    pub engine: String,
    /// `ready`, `failing` or `removing`.
    pub state: String,
    pub cpus: f64,
    pub mem: Option<u64>,
    pub gpus: u16,
    pub time: Option<f64>,
    pub max: u32,
    /// Those that have not ended.
    pub allocations: Vec<AllocationInfo>,
    /// The latest failure, in the engine's words, until something succeeds.
    pub error: Option<String>,
    /// Until then it asks for nothing.
    pub retry_at: Option<Timestamp>,
    /// For administrators.
    pub terms: Option<PoolTerms>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AllocationInfo {
    /// Slurm's job id, or the pod's name.
    pub id: String,
    /// `queued`, `starting`, `working` or `leaving`.
    pub state: String,
    /// What the engine says of it.
    pub note: String,
}

impl EngineTerms {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Slurm(_) => "slurm",
            Self::Kubernetes(_) => "kubernetes",
        }
    }
}

impl PoolTerms {
    /// What its workers run with, or what is wrong with it. Each engine has checks of its own.
    pub fn worker_settings(&self) -> Result<Settings, ApiError> {
        self.check().map_err(|complaint| ErrorKind::Invalid.because(complaint))?;
        let mut settings = Settings::default();
        for (key, value) in &self.settings {
            settings.set(key, value).map_err(|error| ErrorKind::Invalid.because(error))?;
            if let Some(amount @ ("cpus" | "mem" | "gpus")) = key.strip_prefix("worker.") {
                return Err(
                    ErrorKind::Invalid.because(format!("give --{amount}, rather than {key}"))
                );
            } else if !key.starts_with("worker.") && !key.starts_with("net.") {
                return Err(ErrorKind::Invalid.because(format!("{key} is no setting of a worker")));
            }
        }
        let worker = &mut settings.worker;
        (worker.cpus, worker.mem) = (MilliCpus::from_cpus(self.cpus), self.mem.map(Bytes));
        if worker.labels.insert("pool".into(), self.name.clone()).is_some_and(|it| it != self.name)
        {
            return Err(ErrorKind::Invalid.because("the label `pool` is always the pool's name"));
        }
        Ok(settings)
    }

    pub fn time(&self) -> Result<Option<Duration>, ApiError> {
        let time = self.time.map(|it| checked_duration(it, "time")).transpose()?;
        match time {
            Some(time) if time < LEAST_TIME => {
                Err(ErrorKind::Invalid.because("the least --time is 10s"))
            }
            _ => Ok(time),
        }
    }

    pub fn idle(&self) -> Result<Duration, ApiError> {
        let idle = self.idle.map(|it| checked_duration(it, "idle")).transpose()?;
        let idle = Some(idle.unwrap_or(dunlin_core::Pool::DEFAULT_IDLE));
        idle.filter(|it| it.as_secs() >= 1)
            .ok_or(ErrorKind::Invalid.because("the least --idle is 1s"))
    }

    fn check(&self) -> Result<(), String> {
        let is_name = self.name.len() <= MAX_NAME_BYTES
            && self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let text = serde_json::to_string(self).unwrap_or_default();
        Err(if !is_name {
            format!(
                "a pool's name has up to {MAX_NAME_BYTES} ASCII letters, digits, dots, dashes and underscores, with a letter or digit first"
            )
        } else if MilliCpus::from_cpus(self.cpus).is_none() {
            "a worker has from 0.001 to a billion CPUs".into()
        } else if self.mem.is_some_and(|mem| !(1 << 20..=Bytes::MAX.0).contains(&mem)) {
            format!("a worker has from 1M to {} of memory", Bytes::MAX)
        } else if !(1..=MAX_WORKERS).contains(&self.max) {
            format!("--max is from 1 to {MAX_WORKERS}")
        } else if let Err(complaint) = self.servers.iter().try_for_each(|it| check_address(it)) {
            complaint
        } else if text.len() > MAX_TERMS_BYTES {
            "a pool's terms, with its template, can have at most 256K".into()
        } else {
            return Ok(());
        })
    }
}
