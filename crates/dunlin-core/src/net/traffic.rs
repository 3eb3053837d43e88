//! What a worker that shapes its links tells the scheduler, and what it is told. Users go by name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Direction, Entitlement, Rate, Sharing, Ways};
use crate::Share;

/// Each replaces the last. One with no links says that the worker has stopped shaping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub links: Ways<Rate>,
    /// Those who have tasks here, or lately had.
    pub users: BTreeMap<String, UserTraffic>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserTraffic {
    pub presence: Presence,
    /// These two are only for people to see.
    pub measured: Ways<Rate>,
    pub allowed: Ways<Rate>,
}

/// All that a user's demand on one worker is worked out from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub has_tasks: bool,
    /// The sum of what those tasks said that they need.
    pub needs: Ways<Rate>,
    /// The demand that recent traffic shows. It is nothing if every task gave its needs.
    pub seen: Ways<Share>,
}

/// The first stage's result for one worker. Each replaces the last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shares {
    pub policy: Sharing,
    pub users: BTreeMap<String, Allotment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allotment {
    pub weight_millionths: u32,
    pub progress: Share,
    pub guarantee: Ways<Share>,
}

impl Traffic {
    /// All of it that the guarantees depend on.
    pub(super) fn presences(&self) -> impl Iterator<Item = (&String, Presence)> {
        self.users.iter().map(|(name, user)| (name, user.presence))
    }
}

impl Allotment {
    /// With no guarantee.
    pub(super) fn new(weight: f64, progress: f64) -> Self {
        Self {
            weight_millionths: (weight * 1e6).round() as u32,
            progress: Share::from_fraction(progress),
            guarantee: Ways::default(),
        }
    }

    pub fn entitlement(self, direction: Direction) -> Entitlement {
        Entitlement {
            weight: f64::from(self.weight_millionths.max(1)) / 1e6,
            progress: self.progress.as_fraction(),
            guarantee: self.guarantee[direction].as_fraction(),
        }
    }
}
