//! Fetching what the next few events will touch. None of it changes a result. See [`cache`].

use dunlin_core::{LinkId, Node, Order, ProbeOrder, ProbeReport, Report, Scheduler, cache};

use super::Workers;

/// How far ahead in a batch of orders a node is warmed, and then the probes that it points to.
const WARM_NODE_AHEAD: usize = 12;
const WARM_PROBES_AHEAD: usize = 5;

impl Workers<'_> {
    pub(super) fn warm_for_batch(&self, orders: &[(LinkId, Order)], scheduler: &Scheduler) {
        if orders.len() > 1 {
            self.warm_for_first(orders);
        }
        self.warm_for_sharing(orders);
        if let [.., (_, Order::Probing(ProbeOrder::Surrender(_)))] = orders[..] {
            self.warm_for_thefts(scheduler);
        }
    }

    pub(super) fn warm_ahead_of(&self, place: usize, orders: &[(LinkId, Order)]) {
        if let Some(soon) = orders.get(place + WARM_PROBES_AHEAD) {
            self.cold_node(soon).inspect(|node| node.warm_queue_tail());
            let later = orders.get(place + WARM_NODE_AHEAD).and_then(|it| self.cold_node(it));
            later.inspect(|node| node.warm_for_probe());
        }
    }

    /// The first orders of a batch have had no warning, but can at least wait together.
    fn warm_for_first(&self, orders: &[(LinkId, Order)]) {
        let first = |count| orders.iter().take(count).filter_map(|it| self.cold_node(it));
        first(WARM_NODE_AHEAD).for_each(Node::warm_for_probe);
        first(WARM_PROBES_AHEAD).for_each(Node::warm_queue_tail);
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

    fn warm_for_thefts(&self, scheduler: &Scheduler) {
        let [next, later] = scheduler.likely_victims();
        next.inspect(|victim| self.nodes[victim.0 as usize].warm_queue_head());
        later.inspect(|victim| self.nodes[victim.0 as usize].warm_for_probe());
    }

    /// If a probe has made the node ask for a task, all of it will soon be needed.
    pub(super) fn warm_for_grant(&self, link: LinkId, scheduler: &Scheduler) {
        let first = self.outbox.effects.reports.get(self.outbox.links.len());
        if let Some(Report::Probing { report: ProbeReport::Ask(_), .. }) = first {
            cache::warm(&self.nodes[link.0 as usize]);
            scheduler.warm_worker(link);
        }
    }

    /// Any other order answers a node that has just spoken.
    fn cold_node(&self, (link, order): &(LinkId, Order)) -> Option<&Node> {
        matches!(order, Order::Probing(ProbeOrder::Enqueue(..) | ProbeOrder::Surrender(_)))
            .then(|| &self.nodes[link.0 as usize])
    }

    /// Each step reads only what the step before has fetched.
    pub(super) fn warm_for_exits(&self, scheduler: &Scheduler) {
        let upcoming =
            |place| self.exits.upcoming(place).map(|it| (it, &self.nodes[it.worker as usize]));
        if let Some((exit, node)) = upcoming(2) {
            cache::warm(node);
            self.cpus.get(exit.worker as usize).into_iter().for_each(cache::warm);
            scheduler.warm_worker(LinkId(exit.worker.into()));
        }
        if let Some((exit, node)) = upcoming(1) {
            node.warm_queue_head();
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
