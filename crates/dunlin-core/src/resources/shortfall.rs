//! Why a request doesn't fit, for people.

use std::fmt;

use super::{Bytes, Card, MilliCpus, Resources};

/// The first resource of which a request wants more than there is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    Cpus {
        wanted: MilliCpus,
        available: MilliCpus,
    },
    Mem {
        wanted: Bytes,
        available: Bytes,
    },
    Gpus {
        wanted: u64,
        available: u64,
    },
    /// Of the kind that it needs.
    Cards {
        needs: Card,
        wanted: u64,
        available: u64,
    },
    /// Outside the reserve.
    LongGpus {
        wanted: u64,
        available: u64,
    },
    Named {
        name: String,
        wanted: u64,
        available: u64,
    },
}

impl Resources {
    /// Of amounts only. The scarcer kinds come first, since they are the more telling.
    pub fn shortfall(&self, room: &Self) -> Option<Shortfall> {
        let counts = &room.named;
        let (affinity, wanted) = (self.named.affinity(), self.gpus);
        let usable = affinity.usable_cards(room.named.affinity());
        let unreserved = self.named.long_gpus().and(room.named.long_gpus());
        if let Some((name, wanted)) = self.named.iter().find(|(name, n)| *n > counts.count(name)) {
            Some(Shortfall::Named { name: name.clone(), wanted, available: counts.count(name) })
        } else if let Some(needs) = affinity.needs.clone().filter(|_| usable < wanted) {
            Some(Shortfall::Cards { needs, wanted, available: usable })
        } else if self.gpus > room.gpus {
            Some(Shortfall::Gpus { wanted: self.gpus, available: room.gpus })
        } else if let Some(available) = unreserved.filter(|it| *it < wanted) {
            Some(Shortfall::LongGpus { wanted, available })
        } else if self.mem > room.mem {
            Some(Shortfall::Mem { wanted: self.mem, available: room.mem })
        } else if self.cpus > room.cpus {
            Some(Shortfall::Cpus { wanted: self.cpus, available: room.cpus })
        } else {
            None
        }
    }

    /// Whether a worker of this capacity has the labels that the request needs.
    pub(crate) fn has_labels_for(&self, request: &Self) -> bool {
        request.named.affinity().missing_label(self.named.affinity()).is_none()
    }
}

impl Shortfall {
    /// How much of the resource in question `resources` holds.
    pub(crate) fn amount_in(&self, resources: &Resources) -> u64 {
        match self {
            Self::Cpus { .. } => resources.cpus.0,
            Self::Mem { .. } => resources.mem.0,
            Self::Gpus { .. } | Self::Cards { .. } => resources.gpus,
            Self::LongGpus { .. } => resources.named.long_gpus().unwrap_or(0),
            Self::Named { name, .. } => resources.named.count(name),
        }
    }

    /// What there is, without the resource's name: `2`, `4G`.
    pub fn available(&self) -> String {
        match self {
            Self::Cpus { available, .. } => available.to_string(),
            Self::Mem { available, .. } => available.to_string(),
            Self::Gpus { available, .. }
            | Self::Cards { available, .. }
            | Self::LongGpus { available, .. }
            | Self::Named { available, .. } => available.to_string(),
        }
    }

    /// The job option that asks for this resource, and the setting that provides it.
    pub fn option_and_setting(&self) -> (&'static str, String) {
        match self {
            Self::Cpus { .. } => ("--cpus", "worker.cpus".into()),
            Self::Mem { .. } => ("--mem", "worker.mem".into()),
            Self::Gpus { .. } | Self::Cards { .. } | Self::LongGpus { .. } => {
                ("--gpus", "worker.gpus".into())
            }
            Self::Named { name, .. } => ("--resource", format!("worker.resources.{name}")),
        }
    }
}

/// What is wanted: `4 CPUs`, `2P of memory`.
impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpus { wanted: MilliCpus::ONE, .. } => write!(f, "1 CPU"),
            Self::Cpus { wanted, .. } => write!(f, "{wanted} CPUs"),
            Self::Mem { wanted, .. } => write!(f, "{wanted} of memory"),
            Self::Gpus { wanted: 1, .. } => write!(f, "1 GPU"),
            Self::Gpus { wanted, .. } => write!(f, "{wanted} GPUs"),
            Self::Cards { needs, wanted, .. } => {
                write!(f, "{} ({needs})", Self::Gpus { wanted: *wanted, available: 0 })
            }
            Self::LongGpus { wanted, .. } => write!(
                f,
                "{} outside the reserve for short jobs",
                Self::Gpus { wanted: *wanted, available: 0 }
            ),
            Self::Named { name, wanted, .. } => write!(f, "{wanted} of {name:?}"),
        }
    }
}
