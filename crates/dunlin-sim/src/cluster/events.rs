//! The drivers: what the server, a dispatcher and a worker do around their state machines.

use std::mem;
use std::time::Duration;

use dunlin_core::{Grant, Instant, Keeper, LinkId, Order, Record, Report};

use super::agenda::Event;
use super::disk::Write;
use super::history::Division;
use super::machine::Machine;
use super::server::Server;
use super::{Cluster, History, Program, REDIAL_TIME, SYNC_TIME};

const TICK: Duration = Duration::from_millis(500);
/// While a keeper is down, or the machine is cut off.
const PAUSE: Duration = Duration::from_millis(100);

impl Cluster {
    pub(super) fn run_until(&mut self, deadline: Instant) {
        while let Some(event) = self.agenda.next_by(deadline) {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Commit(keeper) => {
                let (orders, server) = (self.commit(keeper), self.keepers.get_mut(&keeper));
                let hangups = server.map(|it| {
                    it.links.retain(|link| !it.effects.hangups.contains(link));
                    mem::take(&mut it.effects.hangups)
                });
                self.send_and_close(orders, hangups.unwrap_or_default());
            }
            Event::Thaw(orders, links) => {
                self.send_and_close(orders, Vec::new());
                let until = self.now() + SYNC_TIME;
                links
                    .into_iter()
                    .for_each(|it| self.network.cut_unseen_until(until, &mut self.agenda, it));
            }
            Event::Tick => self.tick(),
            Event::TakeOver if !self.keepers.contains_key(&Keeper::Server) => self.start_server(),
            Event::TakeOver => {}
            Event::Dial { machine, to } => self.dial(machine, to),
            Event::ToServer(link, report) => self.deliver(link, &report),
            Event::ServerSeesBreak(link) => {
                let (_, keeper) = self.network.ends(link);
                if self.keepers.get_mut(&keeper).is_some_and(|it| it.links.remove(&link)) {
                    self.ask(keeper, |it, _| it.scheduler.handle_disconnect(link));
                }
            }
            Event::ToMachine(link, order) => {
                let (machine, from) = self.network.ends(link);
                let index = machine;
                self.on_machine(index, |machine, now, history| {
                    if !machine.hears(from, link) {
                        return;
                    }
                    machine.board.handle_order(now, from, &order, &mut machine.effects);
                    match (&order, &mut machine.uplink) {
                        (Order::Shares(shares), Some(uplink)) => uplink.set_shares(shares),
                        (&Order::Renew { sent, term }, _) => {
                            history.leases.push((now..sent + term, index))
                        }
                        _ => {}
                    }
                });
                if let Order::Dispatchers(alive) = order {
                    alive.into_keys().for_each(|id| self.dial(machine, Keeper::Dispatcher(id)));
                }
            }
            Event::MachineSeesBreak(link) => {
                let (machine, to) = self.network.ends(link);
                if self.machines[machine].links.get(&to) == Some(&link) {
                    self.on_machine(machine, |machine, _, _| machine.to_redial.push(to));
                }
            }
            Event::NodeTimeout { machine } => self.on_machine(machine, |machine, now, _| {
                machine.board.node.handle_timeout(now, &mut machine.effects);
            }),
            Event::Sample { machine } => {
                self.on_machine(machine, |machine, now, _| machine.sample(now))
            }
            Event::ProcessDue { machine, attempt } => {
                self.on_machine(machine, |machine, now, history| {
                    machine.process_due(now, attempt, history)
                });
            }
            Event::ServerTimeout(keeper) => {
                let timeout = self.keepers.get(&keeper).and_then(|it| it.timeout);
                if timeout.is_some_and(|due| due <= self.now()) {
                    self.ask(keeper, |_, _| ());
                }
            }
        }
    }

    fn tick(&mut self) {
        self.agenda.add(self.now() + TICK, Event::Tick);
        self.note_divisions();
        let alive = self.dispatchers();
        for id in &alive {
            self.ask(Keeper::Dispatcher(*id), |it, now| {
                it.scheduler.follow_workers(now, it.view.workers.values().cloned().collect());
            });
        }
        let is_up = self.ask(Keeper::Server, |it, now| {
            it.scheduler.pass_time(now, TICK);
            it.follow_dispatchers(now);
        });
        let dead = self.disk.dispatchers.keys().copied().find(|id| !alive.contains(id));
        if let Some(dead) = is_up.and(dead) {
            let kept =
                self.disk.kept.iter().filter(|(_, keeper)| **keeper == dead).map(|(job, _)| *job);
            self.history.adopted.extend(kept.filter(|job| self.disk.progress[job].ended.is_none()));
            // All this is one transaction.
            self.commit(Keeper::Server);
            self.store(Keeper::Server, Write::Adopt(dead));
            let earlier = self.kill(Keeper::Server).unwrap_or_default();
            self.start_server();
            self.ask(Keeper::Server, |it, _| it.scheduler.continue_leases_of(&earlier));
        }
    }

    fn note_divisions(&mut self) {
        let server = self.keepers.get(&Keeper::Server);
        for (index, machine) in self.machines.iter().enumerate() {
            let Some(uplink) = &machine.uplink else { continue };
            let link =
                machine.links.get(&Keeper::Server).copied().filter(|it| self.network.is_whole(*it));
            let mut shaped = server.iter().flat_map(|it| it.scheduler.net().workers());
            let meant =
                shaped.find(|it| it.name == Machine::name(index)).and_then(|it| it.shares.as_ref());
            let guarantees = uplink.shares.users.values().map(|it| it.guarantee.send.as_fraction());
            self.history.divisions.push(Division {
                at: self.agenda.now,
                machine: index,
                guaranteed: guarantees.sum(),
                assured: uplink
                    .divider
                    .limits()
                    .map(|(_, it)| it.send.assured.share_of(uplink.rate))
                    .sum(),
                out_of_step_on: link.filter(|_| server.is_some() && meant != Some(&uplink.shares)),
            });
        }
    }

    fn dial(&mut self, index: usize, to: Keeper) {
        let (now, machine) = (self.now(), &self.machines[index]);
        let is_wanted = match to {
            Keeper::Server => true,
            Keeper::Dispatcher(id) => machine.board.dispatchers().contains_key(&id),
        };
        if !is_wanted || machine.links.contains_key(&to) {
            return;
        }
        let Some(server) = self.keepers.get_mut(&to).filter(|_| now >= machine.cut_off_until)
        else {
            let pause = if self.setup.has_leases { PAUSE } else { REDIAL_TIME };
            return self.agenda.add(now + pause, Event::Dial { machine: index, to });
        };
        let link = self.network.open(index, to);
        server.links.insert(link);
        self.on_machine(index, |machine, now, _| {
            machine.links.insert(to, link);
            machine.board.handle_connect(now, to, "", &mut machine.effects);
            let traffic =
                machine.uplink.iter().filter(|_| to == Keeper::Server).map(|it| it.traffic.clone());
            machine.effects.reports.extend(traffic.map(|it| Report::Traffic(it.into())));
        });
    }

    fn deliver(&mut self, link: LinkId, report: &Report) {
        let (machine, keeper) = self.network.ends(link);
        if !self.keepers.get(&keeper).is_some_and(|it| it.links.contains(&link)) {
            return;
        }
        let earlier = self.keepers[&keeper].effects.orders.len();
        self.ask(keeper, |it, now| it.scheduler.handle_report(now, link, report));
        let answers = &self.keepers[&keeper].effects.orders[earlier..];
        if answers.iter().any(|(_, order)| matches!(order, Order::Renew { .. })) {
            let since = mem::replace(&mut self.machines[machine].last_heard, self.agenda.now);
            if self.setup.has_leases && self.now() - since >= self.rules.lease {
                self.history.silences.push((since..self.now(), machine));
            }
        }
    }

    /// `None` if that keeper is down.
    pub(super) fn ask<T>(
        &mut self,
        keeper: Keeper,
        request: impl FnOnce(&mut Server, Instant) -> T,
    ) -> Option<T> {
        let (now, server) = (self.agenda.now, self.keepers.get_mut(&keeper)?);
        let answer = request(server, now);
        server.poll(now);
        let timeout = server.scheduler.next_timeout();
        if let Some(due) = timeout.filter(|_| timeout != server.timeout) {
            self.agenda.add(due, Event::ServerTimeout(keeper));
        }
        server.timeout = timeout;
        if !mem::replace(&mut server.commit_is_due, true) {
            self.agenda.add(now + SYNC_TIME, Event::Commit(keeper));
        }
        Some(answer)
    }

    /// Returns the orders that may now be sent.
    pub(super) fn commit(&mut self, keeper: Keeper) -> Vec<(LinkId, Order<Program>)> {
        let Some(server) = self.keepers.get_mut(&keeper) else { return Vec::new() };
        server.commit_is_due = false;
        let (writes, orders) =
            (mem::take(&mut server.uncommitted), mem::take(&mut server.effects.orders));
        for write in writes {
            if let Write::NewJob(id, spec, ..) = &write {
                self.history.acknowledged.push((*id, spec.clone()));
                self.history.dispatched.extend((keeper != Keeper::Server).then_some(*id));
            } else if let Write::Interruption(job, task, with) = write {
                self.history.interruptions.push((self.agenda.now, job, task, with));
            } else if let Write::Record(Record::Attempt { ended, .. }) = &write {
                self.history.results_stored.entry(ended.attempt).or_insert(self.agenda.now);
            }
            self.store(keeper, write);
        }
        let program_of = |grant: &Grant| self.disk.jobs[&grant.job].1;
        orders.into_iter().map(|(link, order)| (link, order.with_command(program_of))).collect()
    }

    /// Puts it on the disk, where the other keepers see it.
    pub(super) fn store(&mut self, by: Keeper, write: Write) {
        let others = self.keepers.iter_mut().filter(|(keeper, _)| **keeper != by);
        others.for_each(|(_, other)| other.view.apply(write.clone()));
        self.disk.apply(write);
    }

    fn send_and_close(&mut self, orders: Vec<(LinkId, Order<Program>)>, links: Vec<LinkId>) {
        for (link, order) in orders {
            if let Order::Acknowledge(attempts) = &order {
                self.history
                    .results_acknowledged
                    .extend(attempts.iter().map(|it| (self.agenda.now, *it)));
            }
            self.network.order(&mut self.agenda, link, order);
        }
        links.into_iter().for_each(|link| self.network.cut(&mut self.agenda, link));
    }

    pub(super) fn on_machine(
        &mut self,
        index: usize,
        event: impl FnOnce(&mut Machine, Instant, &mut History),
    ) {
        let (now, machine) = (self.agenda.now, &mut self.machines[index]);
        let timeout = machine.board.node.next_timeout();
        event(machine, now, &mut self.history);
        machine.carry_out_actions(&mut self.agenda, &mut self.history);
        machine.contend(&mut self.agenda, &self.history);
        for to in mem::take(&mut machine.to_redial) {
            machine.links.remove(&to).inspect(|link| self.network.cut(&mut self.agenda, *link));
            machine.board.handle_disconnect(to, &mut machine.effects);
            self.agenda.add(now + REDIAL_TIME, Event::Dial { machine: index, to });
        }
        machine.board.sort(&mut machine.effects);
        for (to, report) in machine.board.mail.drain(..) {
            self.network.report(&mut self.agenda, machine.links[&to], report);
        }
        let node = &machine.board.node;
        if let Some(due) = node.next_timeout().filter(|due| Some(*due) != timeout) {
            self.agenda.add(due, Event::NodeTimeout { machine: index });
        }
        if node.is_dismissed() && node.holds_nothing() {
            self.reincarnate(index);
        }
    }
}
