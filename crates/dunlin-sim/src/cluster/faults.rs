//! Bad luck, dealt by the dice, and its end.

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_core::{Bytes, DispatcherId, Rules};

use super::Cluster;
use super::dice::Dice;

impl Cluster {
    /// `next_rules` are for a server that restarts with other settings.
    pub(crate) fn strike(&mut self, dice: &mut Dice, next_rules: impl FnOnce(&mut Dice) -> Rules) {
        if self.setup.has_leases && dice.chance(0.4) {
            return self.strike_lease(dice);
        }
        let machine = dice.below(self.machines.len());
        match dice.up_to(12) {
            1 if dice.chance(0.2) => self.restart_with(next_rules(dice)),
            1..=3 => self.crash_server(),
            4..=5 => self.cut_link(machine),
            6 => self.kill_worker(machine),
            7 if dice.chance(0.2) => self.drain_by(machine, self.now() + dice.span() * 10),
            7 => self.set_drained(machine, dice.chance(0.3)),
            8 => self.set_broken(machine, dice.chance(0.3)),
            9 => self.restart_worker(machine),
            10 => self.set_outsiders(machine, (0..3).filter(|_| dice.chance(0.2)).collect()),
            _ => self.set_memory_free(machine, Bytes((dice.up_to(3) - 1) << 30)),
        }
    }

    /// Lets the faults run out, and undoes those that would last.
    pub(crate) fn recover(&mut self) {
        self.set_stall_chance(0.0);
        self.run_for(3 * self.rules.lease);
        for machine in 0..self.machines.len() {
            self.set_memory_free(machine, Bytes::MAX);
            self.set_broken(machine, false);
            self.set_outsiders(machine, BTreeSet::new());
            self.set_drained(machine, false);
        }
    }

    pub(super) fn some_dispatcher(&self, dice: &mut Dice) -> Option<DispatcherId> {
        self.dispatchers().get(dice.below(3)).copied()
    }

    fn strike_lease(&mut self, dice: &mut Dice) {
        let machine = dice.below(self.machines.len());
        // Around the end of a lease, on either side.
        let long = self.rules.lease.mul_f64(dice.within(0.5..2.0));
        match (dice.up_to(6), self.some_dispatcher(dice)) {
            (1, Some(id)) => self.kill_dispatcher(id),
            (2, Some(id)) => self.freeze_dispatcher(id, dice.span()),
            (3, _) => self.freeze_server(dice.span(), dice.span()),
            (4, _) => self.freeze_server(long, dice.span()),
            _ => {
                self.cut_off(machine, long);
                // Or the next crash of the server would nearly always renew the lease.
                self.run_for(if dice.chance(0.5) { long } else { Duration::ZERO });
            }
        }
    }
}
