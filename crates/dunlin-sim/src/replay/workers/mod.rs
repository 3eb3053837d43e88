//! The workers' side of a replay: real nodes, over tasks that only take time.

mod cache_hints;

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_core::{
    Action, AttemptId, Incarnation, Instant, JobId, LinkId, Loan, Node, NodeEffects, Order,
    Outcome, ProbeOrder, Report, Resources, Scheduler, Settings, TaskIndex,
};

use super::cpus::Cpus;
use super::exits::{Exit, Exits};
use super::kernel::{Checkpoints, Kernel, Tally, Turn};
use super::{BusyCpus, Fleet};
use crate::trace::{Runtimes, TraceJob};

/// Or else each of the buffers that orders travel in would keep room for the largest job's probes.
const KEPT_ORDERS: usize = 2048;

/// Reports, and the link that each comes on.
#[derive(Debug, Default)]
pub(super) struct Reports {
    pub(super) effects: NodeEffects,
    pub(super) links: Vec<LinkId>,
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
            let mut node = nameless_node(index, fleet.capacity(index), settings.worker.grace);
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
            outbox: Reports::default(),
            busy_cpus: BusyCpus::new(now),
        }
    }

    /// Starts a pool's worker, whose hello is then on its way.
    pub(super) fn borrow(&mut self, now: Instant, loan: Loan, ends: Option<Instant>) -> LinkId {
        let (index, (machine, fleet, grace)) = (self.nodes.len() as u32, &self.fresh);
        let mut node = nameless_node(index, fleet.capacity(0), *grace).borrowed(Some(loan), ends);
        let mut hello = NodeEffects::default();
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
        self.warm_for_batch(orders, scheduler);
        for (place, (link, order)) in orders.iter().enumerate() {
            self.warm_ahead_of(place, orders);
            self.nodes[link.0 as usize].handle_order(now, order, &mut self.outbox.effects);
            match order {
                Order::Probing(ProbeOrder::Enqueue(..)) => self.warm_for_grant(*link, scheduler),
                Order::Leave => self.run_machine(now, link.0 as u32),
                _ => {}
            }
            self.carry_out(now, *link);
        }
        orders.clear();
        orders.shrink_to(KEPT_ORDERS);
    }

    #[inline(always)]
    fn carry_out(&mut self, now: Instant, link: LinkId) {
        let Reports { effects, links } = &mut self.outbox;
        while links.len() < effects.reports.len() {
            links.push(link);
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
    #[inline(never)]
    fn end_shared_task(&mut self, now: Instant, worker: u32) {
        let Some(attempt) = self.cpus[worker as usize].take_ended(now) else { return };
        let effects = &mut self.outbox.effects;
        self.nodes[worker as usize].handle_exit(now, attempt, Outcome::Exit(0), None, effects);
        self.share_cpus(now, worker);
        self.carry_out(now, LinkId(worker.into()));
    }

    #[inline(never)]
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
}

fn nameless_node(index: u32, capacity: &Resources, grace: Duration) -> Node {
    Node::new(index.to_string(), String::new(), Incarnation(0), capacity.clone(), grace)
        .without_store()
}
