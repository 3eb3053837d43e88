//! The policies by name, and what each one switches on.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::units::Share;
use crate::{Credits, Length, OvercommitSettings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// The default: fair shares, least work left, reservations and the express lane.
    #[default]
    Auto,
    /// Strictly in order: nothing passes a job that doesn't fit.
    Fifo,
    /// In order, with backfill around a reservation.
    Easy,
    /// The job with the fewest running tasks goes next.
    Fair,
    /// As `easy`. It is MRM's baseline, in which the urgent users of a replay raise their priority.
    Priority,
    /// Every job is placed by random probes.
    Sparrow,
    /// Long jobs are placed centrally and short ones by probes, with stealing and a reserve.
    Hawk,
    /// Hawk without stealing: probes avoid long work, and workers serve least work left first.
    Eagle,
    /// Two partitions, each in order. A job moves to the second once it has had a set time.
    TyrexStatic,
    /// The same, but jobs move when their sizes so far are too unlike.
    TyrexDynamic,
    /// Every job has a promise, and starts as the plan allows.
    Mrm,
}

/// The settings that say how a [`Scheduler`](crate::Scheduler) shares out CPUs, memory and GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub policy: Policy,
    /// The size of `auto`'s lane on each worker, which is rounded up to whole CPUs.
    pub express_share: Share,
    /// If not, `auto` starts each user's jobs in the order that they came.
    pub by_size: bool,
    pub hawk: HawkSettings,
    pub tyrex: TyrexSettings,
    /// If not, every deadline is free, and only the earliest is offered.
    pub pricing: bool,
    pub credits: CreditSettings,
    pub overcommit: OvercommitSettings,
    pub gpu: GpuSettings,
    /// Whether it learns from history, and estimates each job's finish as it comes. A replay may
    /// do without either.
    pub learns: bool,
    pub announces: bool,
    /// Whether workers are told to predict their peaks. A replay with no use to go by does without.
    pub watches: bool,
    /// For the draws of the probing policies.
    pub seed: u64,
    /// For a worker that asks for no term of its own.
    pub lease: Duration,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            express_share: Share::percent(50),
            by_size: true,
            hawk: HawkSettings::default(),
            tyrex: TyrexSettings { capacity: Share::percent(30), timer: Duration::from_secs(120) },
            pricing: true,
            credits: CreditSettings::default(),
            overcommit: OvercommitSettings::default(),
            gpu: GpuSettings {
                short: Duration::from_secs(1800),
                min_run: Duration::from_secs(300),
                grace: Duration::from_secs(30),
            },
            learns: true,
            announces: true,
            watches: true,
            seed: 0,
            lease: Duration::from_secs(300),
        }
    }
}

impl Rules {
    /// Under a probing policy.
    pub(crate) fn length_of(&self, is_gang: bool, runtime: Option<Duration>) -> Length {
        match runtime {
            _ if is_gang => Length::Gang,
            _ if self.policy == Policy::Sparrow => Length::Short,
            Some(runtime) if runtime > self.hawk.cutoff => Length::Long,
            _ => Length::Short,
        }
    }

    pub fn has_express_lane(&self) -> bool {
        self.policy == Policy::Auto && self.express_share != Share::default()
    }
}

/// What is `None` follows the cluster's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CreditSettings {
    /// What each user earns in an hour, and the most that one can have.
    pub rate: Option<Credits>,
    pub cap: Option<Credits>,
}

/// The terms of the reserves of GPUs that workers keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuSettings {
    /// The longest time limit of a job that they are kept for.
    pub short: Duration,
    /// How long a preemptible task runs before it can be displaced, and then has to checkpoint.
    pub min_run: Duration,
    pub grace: Duration,
}

impl GpuSettings {
    /// Whether reserves are kept for a job that asks for this, if there are any.
    pub fn is_short(&self, gpus: u64, is_preemptible: bool, time_limit: Option<Duration>) -> bool {
        gpus > 0 && !is_preemptible && time_limit.is_some_and(|limit| limit <= self.short)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TyrexSettings {
    /// The first partition's share of the CPUs.
    pub capacity: Share,
    /// Under `tyrex-static`, how much work a job may complete there.
    pub timer: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HawkSettings {
    /// A job is long if its tasks are expected to take longer than this.
    pub cutoff: Duration,
    /// The share of the CPUs that runs only short jobs.
    pub reserve: Share,
    /// Whether long jobs are placed by least wait, rather than by probes.
    pub central: bool,
    pub steal: bool,
    /// How many workers an idle one tries to steal from.
    pub victims: u16,
    /// At least one.
    pub dispatchers: u16,
}

impl Default for HawkSettings {
    fn default() -> Self {
        Self {
            cutoff: Duration::from_secs(90),
            reserve: Share::percent(10),
            central: true,
            steal: true,
            victims: 10,
            dispatchers: 1,
        }
    }
}

impl Policy {
    pub const ALL: [Self; 11] = [
        Self::Auto,
        Self::Fifo,
        Self::Easy,
        Self::Fair,
        Self::Priority,
        Self::Sparrow,
        Self::Hawk,
        Self::Eagle,
        Self::TyrexStatic,
        Self::TyrexDynamic,
        Self::Mrm,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Fifo => "fifo",
            Self::Easy => "easy",
            Self::Fair => "fair",
            Self::Priority => "priority",
            Self::Mrm => "mrm",
            Self::Sparrow => "sparrow",
            Self::Hawk => "hawk",
            Self::Eagle => "eagle",
            Self::TyrexStatic => "tyrex-static",
            Self::TyrexDynamic => "tyrex-dynamic",
        }
    }

    /// Whether jobs wait in the workers' queues, rather than in the scheduler's.
    pub fn probes(self) -> bool {
        matches!(self, Self::Sparrow | Self::Hawk | Self::Eagle)
    }

    /// Whether a deadline can be bought.
    pub fn promises(self) -> bool {
        matches!(self, Self::Auto | Self::Mrm)
    }

    /// Whether it decides by predicted runtimes. Hawk and Eagle use only what was learned, and that takes classes.
    pub fn predicts(self, has_classes: bool) -> bool {
        self.promises() || has_classes && matches!(self, Self::Hawk | Self::Eagle)
    }

    pub fn is_tyrex(self) -> bool {
        matches!(self, Self::TyrexStatic | Self::TyrexDynamic)
    }

    /// Whether a job that doesn't fit holds up those behind it.
    pub(crate) fn is_strict(self) -> bool {
        self == Self::Fifo || self.is_tyrex()
    }

    /// Whether it is known which task goes next before a CPU is free for it.
    pub(crate) fn fetches_ahead(self) -> bool {
        self != Self::Fair && !self.is_tyrex()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a policy; choose from {names}", names = Policy::ALL.map(Policy::name).join(", "))]
pub struct UnknownPolicy(String);

impl FromStr for Policy {
    type Err = UnknownPolicy;

    fn from_str(text: &str) -> Result<Self, UnknownPolicy> {
        let is_named = |policy: &Self| policy.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(is_named).ok_or_else(|| UnknownPolicy(text.into()))
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
