//! What a worker that restarts in place leaves to its successor, which is the same incarnation.
//!
//! The successor may be a later release. So a field is only ever added to what a [`Handover`] holds,
//! and with a default.

use serde::{Deserialize, Serialize};

use super::running::Running;
use super::{Keeper, Switchboard};
use crate::lease::Lessee;
use crate::{AttemptId, Dispatchers, Ended, Instant, JobId};

/// All that would outlast a broken link.
#[derive(Debug, Serialize, Deserialize)]
pub struct Handover {
    running: Vec<(AttemptId, Running)>,
    unacknowledged: Vec<Ended>,
    lessee: Option<Lessee>,
    is_lapsed: bool,
    is_leaving: bool,
    ends: Instant,
    dispatchers: Dispatchers,
    keepers: Vec<(JobId, Keeper)>,
    epoch: u64,
}

impl Handover {
    /// The attempts that run, each with the places of its GPUs.
    pub fn attempts(&self) -> impl Iterator<Item = (AttemptId, &[u16])> {
        self.running.iter().map(|(attempt, run)| (*attempt, &*run.gpus))
    }
}

impl<C: Clone> Switchboard<C> {
    /// Every action must have been carried out.
    pub fn hand_over(&self) -> Handover {
        let Self { node, dispatchers, keepers, epoch, .. } = self;
        Handover {
            running: node.running.iter().map(|(attempt, run)| (attempt, run.clone())).collect(),
            unacknowledged: node.cold.unacknowledged.values().cloned().collect(),
            lessee: node.cold.lessee.as_deref().cloned(),
            is_lapsed: node.room.is_lapsed,
            is_leaving: node.room.leaving,
            ends: node.cold.ends,
            dispatchers: dispatchers.clone(),
            keepers: keepers.iter().map(|(job, keeper)| (*job, *keeper)).collect(),
            epoch: *epoch,
        }
    }

    /// For one that is new, with its predecessor's clock and GPUs. Its other amounts may differ.
    pub fn inherit(&mut self, handed: Handover) {
        let node = &mut self.node;
        for (attempt, run) in handed.running {
            node.cold.gpus.unheld.retain(|place| !run.gpus.contains(place));
            node.cold.yielders.extend(run.is_yielding().then_some(attempt));
            node.running.insert(attempt, run);
            node.book(attempt);
        }
        node.has_yielders = !node.cold.yielders.is_empty();
        node.review_gpus(&mut Vec::new());
        node.cold.unacknowledged =
            handed.unacknowledged.into_iter().map(|it| (it.attempt, it)).collect();
        (node.cold.lessee, node.cold.ends) = (handed.lessee.map(Box::new), handed.ends);
        (node.room.is_lapsed, node.room.leaving) = (handed.is_lapsed, handed.is_leaving);
        node.close_link();
        (self.dispatchers, self.epoch) = (handed.dispatchers, handed.epoch);
        self.keepers = handed.keepers.into_iter().collect();
    }
}
