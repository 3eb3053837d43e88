//! The network's guarantees, which the [`Arbiter`] works out, among the scheduler's workers.

use super::Scheduler;
use crate::net::{Arbiter, Traffic};
use crate::{Order, WorkerId};

impl Scheduler {
    pub fn net(&self) -> &Arbiter {
        &self.arbiter
    }

    /// Declarations are the caller's to store, and to make again after a restore.
    pub fn net_mut(&mut self) -> &mut Arbiter {
        &mut self.arbiter
    }

    pub(super) fn note_traffic(&mut self, id: WorkerId, traffic: &Traffic) {
        self.arbiter.note_traffic(id, &self.workers[id].stored.name, traffic);
    }

    #[cold]
    pub(super) fn send_shares(&mut self) {
        for (id, shares) in self.arbiter.update(self.now) {
            self.send(id, Order::Shares(shares.into()));
        }
    }
}
