//! The settings, and their defaults.

mod keys;
mod log;
mod net;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::keys::{SettingsError, bears_on_scheduling};
pub use self::log::{LogFormat, LogLevel, LogSettings};
pub use self::net::{NetSettings, Shaping};
use crate::{Allowances, Bytes, MilliCpus, Pool, Rules, Share};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub server: ServerSettings,
    pub users: Allowances,
    /// A job is forgotten this long after its end, or once `history_jobs` have been submitted since.
    pub history_keep: Duration,
    pub history_jobs: u32,
    /// As they were given. [`rules`](Self::rules) adds the seed and the lease.
    pub rules: Rules,
    /// What `--notify` runs, with `sh`. It is read by the client, from its user's own file.
    pub notify_command: Option<String>,
    pub net: NetSettings,
    pub worker: WorkerSettings,
    pub sim: SimSettings,
    pub log: LogSettings,
    /// Those that were given and that [bear on scheduling](bears_on_scheduling), as they were typed.
    pub scheduling: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerSettings {
    /// How long a server that was started on demand stays with nothing to do.
    pub idle: Duration,
    /// A PostgreSQL URL. Otherwise the store is SQLite, in the home.
    pub store: Option<String>,
    /// The address at which it serves the network.
    pub listen: Option<String>,
    /// Where others reach this process, if not where it listens.
    pub address: Option<String>,
    /// Where it serves its metrics and health in plain HTTP, to anyone.
    pub metrics: Option<String>,
    /// The operator's, in PEM files.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// How much of each of an attempt's streams a worker copies to the server.
    pub output: Bytes,
    /// Requests in a second, from each user who is no administrator.
    pub rate: NonZeroU32,
    /// Whether users may have their commands run here, to notify them.
    pub notify: bool,
}

/// What only a replay needs to be told, since a live cluster has it from the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SimSettings {
    pub estimates: Estimates,
    /// Each job's estimate is off by a factor that is drawn from within this of one.
    pub estimate_error: Share,
    /// How long a message takes.
    pub delay: Duration,
    pub decision_cost: Duration,
    /// How long a job takes to set up, before any task of it can start.
    pub job_overhead: Duration,
    /// The share of jobs that take the earliest offer. Each other has a patience up to this.
    pub urgent: Share,
    pub patience: Duration,
    /// Whether every job is given an estimate of its finish, to be scored.
    pub quote_all: bool,
    /// How much of each end of a usage file is not scored.
    pub trim: Duration,
    pub pool: SimPool,
    /// How long a task that is displaced takes to save its work.
    pub checkpoint: Duration,
}

/// A pool in a replay, whose engine always has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SimPool {
    /// Of the workers. The others are there from the start.
    pub share: Share,
    /// How long an allocation waits to start, and how long it then lasts.
    pub wait: Duration,
    pub time: Option<Duration>,
    pub idle: Duration,
}

/// What the scheduler is told of how long tasks take, beyond their time limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimates {
    None,
    Trace,
    /// The trace's, and whatever the scheduler predicts.
    Learned,
}

/// An amount that is `None` is whatever the machine offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerSettings {
    pub cpus: Option<MilliCpus>,
    pub mem: Option<Bytes>,
    pub gpus: Option<u16>,
    /// These two stand for what the driver says of each GPU.
    pub gpu_model: Option<String>,
    pub gpu_mem: Option<Bytes>,
    /// How many GPUs are kept for short jobs.
    #[serde(default)]
    pub gpu_reserve: u16,
    /// Whether a GPU is given out even while an outsider uses it.
    #[serde(default)]
    pub share_gpus: bool,
    pub resources: BTreeMap<String, u64>,
    /// Between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub cgroups: bool,
    pub labels: BTreeMap<String, String>,
    /// Where the other members of a gang reach it.
    pub host: Option<String>,
    /// On a server, it is for the workers that set none.
    pub lease: Option<Duration>,
    /// Whether a worker that isn't root runs everyone's tasks, as its own user.
    pub serve_others: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let rules = Rules::default();
        Self {
            server: ServerSettings {
                idle: Duration::from_secs(30 * 60),
                store: None,
                listen: None,
                address: None,
                metrics: None,
                certificate: None,
                key: None,
                output: Bytes(256 << 20),
                notify: true,
                rate: const { NonZeroU32::new(1000).unwrap() },
            },
            users: Allowances::default(),
            history_keep: Duration::from_secs(90 * 86_400),
            history_jobs: 1_000_000,
            rules,
            notify_command: None,
            net: NetSettings::default(),
            log: LogSettings::default(),
            scheduling: BTreeMap::new(),
            sim: SimSettings {
                estimates: Estimates::Learned,
                estimate_error: Share::default(),
                delay: Duration::from_micros(500),
                decision_cost: Duration::ZERO,
                job_overhead: Duration::ZERO,
                urgent: Share::default(),
                patience: Duration::from_secs(86_400),
                quote_all: false,
                trim: rules.overcommit.horizon,
                checkpoint: Duration::from_secs(10),
                pool: SimPool {
                    share: Share::default(),
                    wait: Duration::from_secs(60),
                    time: None,
                    idle: Pool::DEFAULT_IDLE,
                },
            },
            worker: WorkerSettings {
                cpus: None,
                mem: None,
                gpus: None,
                gpu_model: None,
                gpu_mem: None,
                gpu_reserve: 0,
                share_gpus: false,
                resources: BTreeMap::new(),
                grace: Duration::from_secs(10),
                cgroups: true,
                labels: BTreeMap::new(),
                host: None,
                lease: None,
                serve_others: false,
            },
        }
    }
}

impl Settings {
    /// What a scheduler starts with.
    pub fn seeded_rules(&self, seed: u64) -> Rules {
        Rules { seed, lease: self.worker.lease.unwrap_or(self.rules.lease), ..self.rules }
    }
}
