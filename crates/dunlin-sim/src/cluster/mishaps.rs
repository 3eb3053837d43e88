//! What can go wrong in a [`Cluster`].

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_core::{Bytes, DispatcherId, Incarnation, Keeper, Rules, Scheduler};

use super::agenda::Event;
use super::machine::Machine;
use super::{Cluster, REDIAL_TIME};

impl Cluster {
    /// Loses the open transaction and every link. A failed commit does just the same.
    pub fn crash_server(&mut self) {
        self.history.server_crashes += 1;
        self.kill(Keeper::Server);
        self.start_server();
    }

    /// The workers go on alone meanwhile.
    pub fn stop_server_for(&mut self, span: Duration) {
        self.kill(Keeper::Server);
        self.run_for(span);
        self.crash_server();
    }

    /// As [`crash_server`](Self::crash_server), but the next server has other settings.
    pub fn restart_with(&mut self, rules: Rules) {
        self.rules = rules;
        self.dispatchers().into_iter().for_each(|id| self.kill_dispatcher(id));
        self.crash_server();
    }

    /// It stands still with its links open, and a standby takes over before it thaws.
    pub fn freeze_server(&mut self, takeover: Duration, more: Duration) {
        self.freeze(Keeper::Server, takeover + more);
        self.agenda.add(self.now() + takeover, Event::TakeOver);
    }

    pub fn kill_dispatcher(&mut self, id: DispatcherId) {
        self.kill(Keeper::Dispatcher(id));
    }

    /// It may thaw before the server has adopted its jobs, or after.
    pub fn freeze_dispatcher(&mut self, id: DispatcherId, span: Duration) {
        self.freeze(Keeper::Dispatcher(id), span);
    }

    /// A new incarnation takes its place.
    pub fn kill_worker(&mut self, machine: usize) {
        self.history.worker_kills.push((self.agenda.now, machine));
        self.reincarnate(machine);
    }

    /// In place: its tasks go on, and its links break.
    pub fn restart_worker(&mut self, machine: usize) {
        self.cut_link(machine);
        let (capacity, setup) = (self.history.capacities[machine].clone(), self.setup.clone());
        self.on_machine(machine, |it, _, _| it.restart(capacity, &setup));
    }

    /// Processes that are no tasks use these of its GPUs, and no others.
    pub fn set_outsiders(&mut self, machine: usize, places: BTreeSet<u16>) {
        self.on_machine(machine, |it, _, _| {
            it.board.node.handle_outsiders(places.clone(), &mut it.effects);
            it.outsiders = places;
        });
    }

    /// To the server, and to every dispatcher.
    pub fn cut_link(&mut self, machine: usize) {
        for link in self.machines[machine].links.values() {
            self.network.cut(&mut self.agenda, *link);
        }
    }

    /// Nothing gets through for that long, and neither end is told.
    pub fn cut_off(&mut self, machine: usize, span: Duration) {
        let (until, machine) = (self.now() + span, &mut self.machines[machine]);
        machine.cut_off_until = machine.cut_off_until.max(until);
        for link in machine.links.values() {
            self.network.cut_unseen_until(until, &mut self.agenda, *link);
        }
    }

    /// Whether every launch there fails.
    pub fn set_broken(&mut self, machine: usize, is_broken: bool) {
        self.machines[machine].is_broken = is_broken;
    }

    pub fn set_memory_free(&mut self, machine: usize, free: Bytes) {
        self.on_machine(machine, |it, _, _| it.board.node.handle_memory(free, &mut it.effects));
    }

    pub fn set_stall_chance(&mut self, chance: f64) {
        self.network.stall_chance = chance;
    }

    pub(super) fn reincarnate(&mut self, machine: usize) {
        self.cut_link(machine);
        self.incarnations += 1;
        let (incarnation, capacity) =
            (Incarnation(self.incarnations), self.history.capacities[machine].clone());
        let next = Machine::boot(machine, incarnation, capacity, &self.setup);
        self.machines[machine].give_way_to(next, self.agenda.now, &mut self.history);
        self.agenda.add(self.now() + REDIAL_TIME, Event::Dial { machine, to: Keeper::Server });
    }

    pub(super) fn kill(&mut self, keeper: Keeper) -> Option<Scheduler> {
        let dead = self.keepers.remove(&keeper)?;
        dead.links.into_iter().for_each(|link| self.network.cut(&mut self.agenda, link));
        Some(dead.scheduler)
    }

    /// Just after a commit, with its orders unsent, which is the worst moment.
    fn freeze(&mut self, keeper: Keeper, span: Duration) {
        let orders = self.commit(keeper);
        let links = self.keepers.remove(&keeper).into_iter().flat_map(|frozen| frozen.links);
        self.agenda.add(self.now() + span, Event::Thaw(orders, links.collect()));
    }
}
