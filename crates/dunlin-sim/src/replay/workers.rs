//! The workers' side of a replay: real nodes, over tasks that only take time.

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_core::{
    Action, AttemptId, Incarnation, Instant, JobId, LinkId, Loan, Node, NodeEffects, Order,
    Outcome, ProbeOrder, Report, Scheduler, Settings, TaskIndex, cache,
};

use super::cpus::Cpus;
use super::exits::{Exit, Exits};
use super::kernel::{Checkpoints, Kernel, Tally, Turn};
use super::{BusyCpus, Fleet};
use crate::trace::{Runtimes, TraceJob};

/// How far ahead in a batch of orders a node is warmed, and then the probes that it points to.
const WARM_NODE_AHEAD: usize = 12;
const WARM_PROBES_AHEAD: usize = 5;

/// Reports, and for each run of them from one node, its link and where the run ends.
#[derive(Debug, Default)]
pub(super) struct Reports {
    pub(super) effects: NodeEffects,
    pub(super) senders: Vec<(LinkId, usize)>,
}

/// What the tasks of one job take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Work<'a> {
    pub(super) runtimes: Runtimes<'a>,
    pub(super) milli_cpus: u64,
    pub(super) job: &'a TraceJob,
    /// How many workers each of the trace's tasks is spread over.
    pub(super) members: u32,
}

/// A worker's link is its place in `nodes`, and a job's id is its place in `jobs`.
pub(super) struct Workers<'a> {
    nodes: Vec<Node>,
    /// Those that have come.
    pub(super) jobs: Vec<Work<'a>>,
    /// For each worker, if the trace says what its tasks use, or there is a pool or a reserve.
    machines: Vec<Kernel<'a>>,
    /// What a borrowed worker starts from, and its grace.
    fresh: (Kernel<'a>, &'a Fleet, Duration),
    /// Those that have left, for the pool to collect.
    pub(super) left: Vec<LinkId>,
    pub(super) tally: Tally,
    pub(super) out_of_memory: BTreeSet<JobId>,
    checkpoints: Checkpoints,
    /// If not, for each worker if its CPUs can be overbooked. Otherwise a task just takes its time.
    cpus: Vec<Cpus>,
    exits: Exits,
    /// The place of a node that has been warmed for a theft, but whose queue has not.
    victim: Option<usize>,
    pub(super) outbox: Reports,
    pub(super) busy_cpus: BusyCpus,
}

impl<'a> Workers<'a> {
    /// So many of them are the cluster's `own`. They join at once, and so before the first job comes.
    pub(super) fn join(
        now: Instant,
        fleet: &'a Fleet,
        own: u32,
        may_overbook: bool,
        settings: &Settings,
        to: &mut Scheduler,
    ) -> Self {
        let (mut effects, watches) = (NodeEffects::default(), to.rules().watches);
        let join = |index: u32| {
            let (name, grace) = (index.to_string(), settings.worker.grace);
            let mut node =
                Node::new(name.clone(), name, Incarnation(0), fleet.capacity(index).clone(), grace)
                    .without_store();
            node.handle_connect(now, &mut effects);
            let hello = |report: Report| to.handle_report(now, LinkId(index.into()), &report);
            effects.reports.drain(..).for_each(hello);
            node
        };
        let workers_if = |condition| if condition { 0..own } else { 0..0 };
        let has_machines = watches || own < fleet.workers || fleet.has_gpu_reserve();
        let machine = |index| {
            Kernel::new(
                fleet.capacity(index),
                watches.then_some(settings.rules.overcommit.slot),
                settings.sim.checkpoint,
            )
        };
        Self {
            nodes: (0..own).map(join).collect(),
            jobs: Vec::new(),
            cpus: workers_if(may_overbook && !has_machines)
                .map(|index| Cpus::new(fleet.capacity(index).cpus))
                .collect(),
            machines: workers_if(has_machines).map(machine).collect(),
            fresh: (machine(0), fleet, settings.worker.grace),
            left: Vec::new(),
            tally: Tally::default(),
            out_of_memory: BTreeSet::new(),
            checkpoints: Checkpoints::new(),
            exits: Exits::new(),
            victim: None,
            outbox: Reports::default(),
            busy_cpus: BusyCpus::new(now),
        }
    }

    /// Starts a pool's worker, whose hello is then on its way.
    pub(super) fn borrow(&mut self, now: Instant, loan: Loan, ends: Option<Instant>) -> LinkId {
        let (index, (machine, fleet, grace)) = (self.nodes.len() as u32, &self.fresh);
        let node = Node::new(
            index.to_string(),
            index.to_string(),
            Incarnation(0),
            fleet.capacity(0).clone(),
            *grace,
        );
        let (mut node, mut hello) =
            (node.without_store().borrowed(Some(loan), ends), NodeEffects::default());
        node.handle_connect(now, &mut hello);
        self.outbox.effects.reports.append(&mut hello.reports);
        self.machines.push(machine.clone());
        self.nodes.push(node);
        self.run_machine(now, index);
        LinkId(index.into())
    }

    pub(super) fn next_exit(&self) -> Instant {
        self.exits.next()
    }

    /// The scheduler is only warmed.
    pub(super) fn end_tasks(&mut self, now: Instant, scheduler: &Scheduler) {
        while let Some(exit) = self.exits.take_due(now) {
            if let Some(machine) = self.machines.get(exit.worker as usize) {
                if machine.due == now {
                    self.run_machine(now, exit.worker);
                }
                continue;
            }
            self.warm_for_exits(scheduler);
            if !self.cpus.is_empty() {
                self.end_shared_task(now, exit.worker);
                continue;
            }
            let (attempt, node) = (exit.attempt(), &mut self.nodes[exit.worker as usize]);
            node.handle_exit(now, attempt, Outcome::Exit(0), None, &mut self.outbox.effects);
            self.busy_cpus.fall(now, self.jobs[attempt.job.0 as usize].milli_cpus);
            self.carry_out(now, LinkId(exit.worker.into()));
        }
    }

    /// The scheduler is only warmed.
    pub(super) fn receive(
        &mut self,
        now: Instant,
        orders: &mut Vec<(LinkId, Order)>,
        scheduler: &Scheduler,
    ) {
        self.warm_for_first(orders, scheduler);
        self.warm_for_sharing(orders);
        if let [.., (_, Order::Probing(ProbeOrder::Surrender(_)))] = orders[..] {
            self.warm_for_next_theft(scheduler);
        }
        for (place, (link, order)) in orders.iter().enumerate() {
            if let Some(soon) = orders.get(place + WARM_PROBES_AHEAD) {
                self.cold_node(soon).inspect(|node| node.warm_queue());
                let later = orders.get(place + WARM_NODE_AHEAD).and_then(|it| self.cold_node(it));
                later.inspect(|node| node.warm_for_probe());
            }
            self.nodes[link.0 as usize].handle_order(now, order, &mut self.outbox.effects);
            if let Order::Leave = order {
                self.run_machine(now, link.0 as u32);
            }
            self.carry_out(now, *link);
        }
        orders.clear();
    }

    #[inline(always)]
    fn carry_out(&mut self, now: Instant, link: LinkId) {
        let Reports { effects, senders } = &mut self.outbox;
        if effects.reports.len() > senders.last().map_or(0, |(_, end)| *end) {
            senders.push((link, effects.reports.len()));
        }
        if !effects.actions.is_empty() {
            if !self.machines.is_empty() {
                self.run_machine(now, link.0 as u32)
            } else if self.cpus.is_empty() {
                self.start_tasks(now, link)
            } else {
                self.share_cpus(now, link.0 as u32)
            }
        }
    }

    fn start_tasks(&mut self, now: Instant, link: LinkId) {
        for action in &self.outbox.effects.actions {
            if let Action::Start { attempt, .. } = *action {
                let Work { runtimes, milli_cpus, .. } = self.jobs[attempt.job.0 as usize];
                let at = Instant(now.0 + runtimes.of_task_us(attempt.task.0));
                self.exits.push(Exit::new(at, link.0 as u32, attempt));
                self.busy_cpus.rise(now, milli_cpus);
            }
        }
        self.outbox.effects.actions.clear();
    }

    /// Its exit only wakes it, so the attempt in that is nobody's.
    #[inline(never)]
    fn run_machine(&mut self, now: Instant, worker: u32) {
        let (machine, node) =
            (&mut self.machines[worker as usize], &mut self.nodes[worker as usize]);
        let (was_due, out, tally) = (machine.due, &mut self.outbox.effects, &mut self.tally);
        self.busy_cpus.fall(now, machine.busy);
        let (out_of_memory, checkpoints) = (&mut self.out_of_memory, &mut self.checkpoints);
        machine.run(&mut Turn { now, node, out, tally, out_of_memory, checkpoints }, &self.jobs);
        self.busy_cpus.rise(now, machine.busy);
        if node.is_leaving() && node.holds_nothing() {
            out.reports.push(Report::Left);
            self.left.push(LinkId(worker.into()));
        }
        if machine.due != Instant::NEVER && (machine.due != was_due || was_due == now) {
            let nobody = AttemptId { job: JobId(0), task: TaskIndex(0), number: 0 };
            self.exits.push(Exit::new(machine.due, worker, nobody));
        }
        self.carry_out(now, LinkId(worker.into()));
    }

    /// An exit is only when the worker's next task was due, and may have been overtaken.
    fn end_shared_task(&mut self, now: Instant, worker: u32) {
        let Some(attempt) = self.cpus[worker as usize].take_ended(now) else { return };
        let effects = &mut self.outbox.effects;
        self.nodes[worker as usize].handle_exit(now, attempt, Outcome::Exit(0), None, effects);
        self.share_cpus(now, worker);
        self.carry_out(now, LinkId(worker.into()));
    }

    fn share_cpus(&mut self, now: Instant, worker: u32) {
        let cpus = &mut self.cpus[worker as usize];
        cpus.advance(now);
        for action in self.outbox.effects.actions.drain(..) {
            match action {
                Action::Start { attempt, request, .. } => {
                    let runtimes = self.jobs[attempt.job.0 as usize].runtimes;
                    cpus.start(attempt, request.cpus, runtimes.of_task_us(attempt.task.0));
                }
                Action::Yield(attempt) => cpus.set_yielding(attempt, true),
                Action::StopYielding(attempt) => cpus.set_yielding(attempt, false),
                _ => {}
            }
        }
        self.busy_cpus.fall(now, cpus.busy);
        if let Some((due, attempt)) = cpus.share() {
            self.exits.push(Exit::new(due, worker, attempt));
        }
        self.busy_cpus.rise(now, cpus.busy);
    }

    /// The first orders of a batch have had no warning, but can at least wait together.
    fn warm_for_first(&self, orders: &[(LinkId, Order)], scheduler: &Scheduler) {
        for order in orders.iter().take(WARM_NODE_AHEAD) {
            if let Some(node) = self.cold_node(order) {
                node.warm_for_probe();
                scheduler.warm_link(order.0);
            }
        }
        let soon = orders.iter().take(WARM_PROBES_AHEAD).filter_map(|it| self.cold_node(it));
        soon.for_each(Node::warm_queue);
    }

    fn warm_for_sharing(&self, orders: &[(LinkId, Order)]) {
        let workers =
            orders.iter().take_while(|_| !self.cpus.is_empty()).map(|(link, _)| link.0 as usize);
        for worker in workers.clone() {
            cache::warm(&self.nodes[worker]);
            cache::warm(&self.cpus[worker]);
        }
        workers.for_each(|worker| self.nodes[worker].warm_tasks());
    }

    fn warm_for_next_theft(&mut self, scheduler: &Scheduler) {
        self.victim = scheduler.likely_victim().map(|victim| victim.0 as usize);
        if let Some(victim) = self.victim {
            self.nodes[victim].warm_for_probe();
            scheduler.warm_link(LinkId(victim as u64));
        }
    }

    /// Any other order answers a node that has just spoken.
    fn cold_node(&self, (link, order): &(LinkId, Order)) -> Option<&Node> {
        matches!(order, Order::Probing(ProbeOrder::Enqueue(..) | ProbeOrder::Surrender(_)))
            .then(|| &self.nodes[link.0 as usize])
    }

    /// Each step reads only what the step before has fetched.
    fn warm_for_exits(&mut self, scheduler: &Scheduler) {
        self.victim.take().inspect(|victim| self.nodes[*victim].warm_queue());
        let upcoming =
            |place| self.exits.upcoming(place).map(|it| (it, &self.nodes[it.worker as usize]));
        if let Some((exit, node)) = upcoming(2) {
            cache::warm(node);
            self.cpus.get(exit.worker as usize).into_iter().for_each(cache::warm);
            scheduler.warm_worker(LinkId(exit.worker.into()));
        }
        if let Some((exit, node)) = upcoming(1) {
            node.warm_queue();
            if !self.cpus.is_empty() {
                node.warm_tasks();
                scheduler.warm_tasks(LinkId(exit.worker.into()));
            }
            scheduler.warm_job(exit.attempt().job);
        }
        if let Some(job) = upcoming(0).and_then(|(_, node)| node.next_job()) {
            scheduler.warm_job(job);
            cache::warm(&self.jobs[job.0 as usize]);
        }
    }
}
