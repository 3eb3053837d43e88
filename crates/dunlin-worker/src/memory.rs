//! The worker's watch on its memory as a whole, which it reports to the node.

use std::time::Duration;

use dunlin_core::{Bytes, Instant, Memory, Node, NodeEffects};
use procfs::{Current, Meminfo};

use crate::cgroup::Cgroup;
use crate::launchers::Launchers;

/// Between checks, and between those while a task is on reclaimed memory.
const PERIOD: Duration = Duration::from_secs(1);
const GUARDING_PERIOD: Duration = Duration::from_millis(100);

pub(crate) struct MemoryWatch {
    capacity: Bytes,
    tree: Option<Cgroup>,
    /// What the tree is limited to just now.
    limit: Bytes,
    last_check: Instant,
    /// Whether there is reason to check before the period is over.
    pub(crate) is_stale: bool,
    is_short: bool,
}

impl MemoryWatch {
    /// An inherited tree may hold more than a capacity that has been lowered, and would kill for it.
    pub(crate) fn new(
        capacity: Bytes,
        tree: Option<Cgroup>,
        is_inherited: bool,
    ) -> std::io::Result<Self> {
        tree.iter().filter(|_| !is_inherited).try_for_each(|tree| tree.limit_memory(capacity))?;
        let limit = if is_inherited { Bytes(0) } else { capacity };
        let last_check = Instant(0);
        Ok(Self { capacity, tree, limit, last_check, is_stale: true, is_short: false })
    }

    pub(crate) fn due<C: Clone>(&self, node: &Node<C>) -> Option<Instant> {
        let period = if node.has_evictable() { GUARDING_PERIOD } else { PERIOD };
        (node.running() > 0).then(|| self.last_check + period)
    }

    /// Call it after each event, and before the node's actions are carried out.
    pub(crate) fn check<C: Clone>(
        &mut self,
        now: Instant,
        node: &mut Node<C>,
        launchers: &Launchers,
        out: &mut NodeEffects<C>,
    ) {
        let is_due = self.due(node).is_some_and(|due| due <= now);
        if !(std::mem::take(&mut self.is_stale) || self.is_short || is_due) {
            return;
        }
        self.last_check = now;
        let in_tree = self.tree.as_ref().and_then(Cgroup::working_set);
        let used = in_tree.unwrap_or_else(|| launchers.working_set());
        let machine =
            Meminfo::current().ok().and_then(|it| Some((it.mem_available?, it.mem_total)));
        let (available, total) = machine.unwrap_or((Bytes::MAX.0, 0));

        // Tasks that book none may have nine tenths of the worker's, and must leave the machine a
        // twentieth of its own, or 1G. With nothing running, no wait of ours would free any.
        let evictable = node.evictable_memory().0.min(used.0);
        let on_machine = (available + evictable).saturating_sub((total / 20).min(1 << 30));
        let free = (self.capacity.0 / 10 * 9).saturating_sub(used.0 - evictable).min(on_machine);
        let free = if node.running() == 0 { Bytes::MAX } else { Bytes(free) };
        self.is_short = free == Bytes(0);
        node.handle_memory(free, out);

        if in_tree.is_some() {
            let memory = Memory { used, ceiling: self.capacity.min(Bytes(used.0 + available)) };
            if memory.is_critical() && node.has_evictable() {
                launchers.fresh_samples().for_each(|(id, it)| node.handle_sample(now, id, it, out));
            }
            node.handle_pressure(now, memory, out);
            self.allow_for(node.memory_in_eviction(), node.booked_memory());
        }
    }

    /// A process that is dying still holds memory, but the kernel no longer counts it as one that it
    /// could kill. If the tree reached its limit just then, the kernel would take a booked task.
    fn allow_for(&mut self, dying: Bytes, booked: Bytes) {
        let limit = Bytes(self.capacity.max(booked).0 + dying.0);
        if limit != self.limit && self.tree.iter().all(|tree| tree.limit_memory(limit).is_ok()) {
            self.limit = limit;
        }
    }
}
