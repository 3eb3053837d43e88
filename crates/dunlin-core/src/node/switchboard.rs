//! One node that serves the server and its dispatchers at once.
//!
//! Each job has one *keeper*, which grants its tasks and records their results. The switchboard
//! shows each keeper a node that has only its jobs, so neither the node nor a scheduler needs to
//! know that there are others. A job only ever moves from a dispatcher to the server.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use serde::{Deserialize, Serialize};

use super::{Action, Node, NodeEffects};
use crate::{
    AttemptId, DispatcherId, Dispatchers, Hello, Instant, JobId, Order, ProbeOrder, ProbeReport,
    Report, Theft,
};

const LEAST_REMEMBERED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Keeper {
    Server,
    Dispatcher(DispatcherId),
}

/// Links and orders go through the switchboard, and all else straight to the `node`. After either,
/// [`sort`](Self::sort) the reports, and send the `mail`. Keep a link to the server, and to each of
/// the [`dispatchers`](Self::dispatchers).
#[derive(Debug)]
pub struct Switchboard<C = ()> {
    pub node: Node<C>,
    pub mail: Vec<(Keeper, Report)>,
    pub(super) dispatchers: Dispatchers,
    /// The keepers that have a link, each with the number of its deal.
    lines: BTreeMap<Keeper, u32>,
    /// Of every job that the node has anything of, and of some that it had.
    pub(super) keepers: FxHashMap<JobId, Keeper>,
    tidy_at: usize,
    pub(super) epoch: u64,
}

impl<C: Clone> Switchboard<C> {
    pub fn new(node: Node<C>) -> Self {
        Self {
            node,
            mail: Vec::new(),
            dispatchers: Dispatchers::new(),
            lines: BTreeMap::new(),
            keepers: FxHashMap::default(),
            tidy_at: LEAST_REMEMBERED,
            epoch: 0,
        }
    }

    pub fn dispatchers(&self) -> &Dispatchers {
        &self.dispatchers
    }

    /// Whether to open a link to what has answered with this epoch. A server's must be the latest
    /// that has been heard of, or zero, which it is where there is no standby. A dispatcher's must be
    /// its id, or this is a successor at the same address, whose jobs would go to the server too.
    pub fn accepts_epoch(&mut self, of: Keeper, epoch: u64) -> bool {
        if let Keeper::Dispatcher(id) = of {
            return id.0 == epoch;
        }
        self.epoch = self.epoch.max(epoch);
        epoch == self.epoch || epoch == 0
    }

    /// `host` is where the members of a gang can reach this worker.
    pub fn handle_connect(
        &mut self,
        now: Instant,
        to: Keeper,
        host: &str,
        out: &mut NodeEffects<C>,
    ) {
        self.handle_disconnect(to, out);
        self.lines.insert(to, 0);
        let hello = Hello {
            host: host.into(),
            dispatchers: self.dispatchers.keys().copied().collect(),
            ..self.node.hello(|job| self.keeper_of(job) == to)
        };
        let mut opening = Vec::new();
        if to == Keeper::Server {
            self.node.open_link(now, hello, &mut opening);
        } else {
            opening.push(Report::Hello(hello.into()));
            opening.extend(self.node.is_leaving().then_some(Report::Leaving));
        }
        self.mail.extend(opening.into_iter().map(|report| (to, report)));
    }

    pub fn handle_disconnect(&mut self, from: Keeper, out: &mut NodeEffects<C>) {
        self.lines.remove(&from);
        self.sort(out);
        self.mail.retain(|(to, _)| *to != from);
        if from == Keeper::Server {
            self.node.close_link();
        }
        self.forget_probes(|_, keeper| keeper == from, out);
    }

    pub fn handle_order(
        &mut self,
        now: Instant,
        from: Keeper,
        order: &Order<C>,
        out: &mut NodeEffects<C>,
    ) {
        self.sort(out);
        let is_server = from == Keeper::Server;
        let is_heeded = match order {
            _ if !self.lines.contains_key(&from) => false,
            Order::Dispatchers(alive) if is_server => return self.set_dispatchers(alive, out),
            Order::Probing(ProbeOrder::Deal(deal)) => {
                self.lines.insert(from, deal.number);
                if is_server {
                    self.node.probes.amend(*deal);
                }
                return self.forget_probes(|_, keeper| keeper == from, out);
            }
            Order::Grant(grant) => self.claim(grant.job, from, out),
            Order::Probing(ProbeOrder::Enqueue(probe, _)) => self.claim(probe.job, from, out),
            Order::Steer { job, .. }
            | Order::Interrupt(AttemptId { job, .. }, _)
            | Order::Probing(ProbeOrder::Decline(job)) => self.keeper_of(*job) == from,
            Order::Acknowledge(_) | Order::Probing(ProbeOrder::TasksLeft(_)) => true,
            _ => is_server,
        };
        if is_heeded {
            self.node.handle_order(now, order, out);
            self.sort(out);
        }
    }

    /// Turns the node's reports into mail. What is for a keeper with no link is dropped.
    pub fn sort(&mut self, out: &mut NodeEffects<C>) {
        for report in out.reports.drain(..) {
            let job = match report {
                Report::Started(ref started) => started.attempt.job,
                Report::Ended(ref ended) => ended.attempt.job,
                Report::Returned { job, .. } => job,
                Report::Probing { report, .. } => {
                    self.sort_probing(report);
                    continue;
                }
                Report::Leaving => {
                    self.mail.extend(self.lines.keys().map(|to| (*to, Report::Leaving)));
                    continue;
                }
                _ => {
                    self.post(Keeper::Server, |_| report);
                    continue;
                }
            };
            self.post(self.keeper_of(job), |_| report);
        }
        if self.keepers.len() > self.tidy_at {
            self.tidy();
        }
    }

    fn sort_probing(&mut self, report: ProbeReport) {
        let to = match report {
            ProbeReport::Ask(ref probe)
            | ProbeReport::Dropped(ref probe)
            | ProbeReport::Refused(ref probe, _) => self.keeper_of(probe.job),
            ProbeReport::Watch(job) => self.keeper_of(job),
            ProbeReport::Idle(_) | ProbeReport::Blocked(_) => Keeper::Server,
            ProbeReport::Query(jobs) => {
                for (to, jobs) in self.by_keeper(jobs, |job| *job) {
                    self.post_probing(to, ProbeReport::Query(jobs));
                }
                return;
            }
            // The server chooses the victims, and each keeper relays its own probes to the thief.
            ProbeReport::Surrendered { theft, probes, is_blocked } => {
                let mut loot = self.by_keeper(probes, |probe| probe.job);
                loot.entry(Keeper::Server).or_default();
                let theft = Theft { tries: if loot.len() > 1 { 0 } else { theft.tries }, ..theft };
                for (to, probes) in loot {
                    let (theft, is_blocked) = (theft.clone(), is_blocked && to == Keeper::Server);
                    self.post_probing(to, ProbeReport::Surrendered { theft, probes, is_blocked });
                }
                return;
            }
        };
        self.post_probing(to, report);
    }

    /// Returns false for a dispatcher's late word about a job that is the server's by now.
    fn claim(&mut self, job: JobId, from: Keeper, out: &mut NodeEffects<C>) -> bool {
        let keeper = self.keepers.entry(job).or_insert(from);
        if *keeper != from && from == Keeper::Server {
            *keeper = from;
            self.forget_probes(|other, _| other == job, out);
        }
        self.keeper_of(job) == from
    }

    /// The server has adopted the jobs of any that is missing, and needs a hello that names them.
    fn set_dispatchers(&mut self, alive: &Dispatchers, out: &mut NodeEffects<C>) {
        let known = std::mem::replace(&mut self.dispatchers, alive.clone());
        for dead in known.into_keys().filter(|id| !alive.contains_key(id)).map(Keeper::Dispatcher) {
            self.handle_disconnect(dead, out);
            self.keepers.retain(|_, keeper| *keeper != dead);
            self.handle_disconnect(Keeper::Server, out);
            out.actions.push(Action::Redial);
        }
    }

    fn forget_probes(&mut self, of: impl Fn(JobId, Keeper) -> bool, out: &mut NodeEffects<C>) {
        let Self { node: Node { probes, room, .. }, keepers, .. } = self;
        probes.forget_jobs(|job| of(job, *keepers.get(&job).unwrap_or(&Keeper::Server)), room);
        probes.advance(room, &mut out.reports);
        self.sort(out);
    }

    fn tidy(&mut self) {
        let Node { running, cold, probes, queue, .. } = &self.node;
        let attempts = running.keys().chain(cold.unacknowledged.keys().copied());
        let jobs =
            attempts.map(|it| it.job).chain(probes.jobs()).chain(queue.iter().map(|it| it.job));
        let jobs: FxHashSet<_> = jobs.collect();
        self.keepers.retain(|job, _| jobs.contains(job));
        self.tidy_at = 2 * jobs.len() + LEAST_REMEMBERED;
    }

    fn keeper_of(&self, job: JobId) -> Keeper {
        self.keepers.get(&job).copied().unwrap_or(Keeper::Server)
    }

    fn by_keeper<T>(&self, all: Vec<T>, job: fn(&T) -> JobId) -> BTreeMap<Keeper, Vec<T>> {
        let mut sorted = BTreeMap::<_, Vec<_>>::new();
        all.into_iter().for_each(|it| sorted.entry(self.keeper_of(job(&it))).or_default().push(it));
        sorted
    }

    fn post_probing(&mut self, to: Keeper, report: ProbeReport) {
        self.post(to, |deal| Report::Probing { deal, report });
    }

    fn post(&mut self, to: Keeper, report: impl FnOnce(u32) -> Report) {
        self.mail.extend(self.lines.get(&to).map(|deal| (to, report(*deal))));
    }
}
