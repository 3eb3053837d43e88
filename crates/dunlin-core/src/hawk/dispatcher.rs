//! Sparrow's batch sampling and late binding, and Eagle's second and third draws.

use std::sync::Arc;

use super::partition::{Part, Partition};
use super::unbound::Unbound;
use super::{Orders, Random, draw};
use crate::{ClearWorkers, Probe, WorkerId};

const PROBES_PER_TASK: u32 = 2;
/// Eagle's floor, since a small job would otherwise hang on the luck of two draws.
const LEAST_STICKY_PROBES: u32 = 20;

/// Places jobs knowing nothing of the workers' load: it sends twice as many probes as there are
/// tasks, to workers at random, and gives the tasks to those that ask first.
///
/// Dispatchers share nothing with each other, which is what lets there be many. Tell one what
/// there is to place through `unbound`, hand it what workers say, and then [`poll`](Self::poll).
#[derive(Debug)]
pub(super) struct Dispatcher {
    pub(super) unbound: Unbound,
    /// Whether a short probe stays in its queue until its job has no task left, as in Eagle.
    sticky: bool,
    refused: Vec<Probe>,
    /// The newest that came with those refusals.
    clear: Option<Arc<ClearWorkers>>,
    random: Random,
}

impl Dispatcher {
    pub(super) fn new(sticky: bool, random: Random) -> Self {
        Self { unbound: Unbound::default(), sticky, refused: Vec::new(), clear: None, random }
    }

    /// Returns whether the worker that asks is to have a task.
    pub(super) fn handle_ask(&mut self, probe: &Probe) -> bool {
        let stays = self.sticky && probe.is_short();
        self.unbound.spend(probe.job, u32::from(!stays))
    }

    pub(super) fn handle_refusal(&mut self, probe: &Probe, clear: &Option<Arc<ClearWorkers>>) {
        self.refused.push(Probe { refusals: probe.refusals.saturating_add(1), ..probe.clone() });
        let version = |clear: &Option<Arc<ClearWorkers>>| clear.as_ref().map(|it| it.version());
        if version(clear) > version(&self.clear) {
            self.clear.clone_from(clear);
        }
    }

    /// Passes a stolen probe on unless it is spent, and returns whether it did.
    pub(super) fn relay(
        &mut self,
        probe: &Probe,
        thief: WorkerId,
        partition: &Partition,
        out: &mut Orders,
    ) -> bool {
        if !partition.could_hold(thief, &probe.request) {
            // The thief was found by the server, and has no link to this process.
            self.unbound.lose(probe.job, probe.count);
            return false;
        }
        let is_wanted = self.unbound.tasks(probe.job) > 0;
        if is_wanted {
            partition.enqueue(thief, probe, None, out);
        }
        is_wanted
    }

    pub(super) fn owes_nothing(&self) -> bool {
        self.unbound.owes_nothing() && self.refused.is_empty()
    }

    #[inline(never)]
    pub(super) fn poll(&mut self, partition: &Partition, out: &mut Orders) {
        self.unbound.send_declines(partition, out);
        let least = if self.sticky { LEAST_STICKY_PROBES } else { 0 };
        let probes_for = |probe: &Probe, tasks: u32| {
            (tasks * PROBES_PER_TASK).max(if probe.is_short() { least } else { 0 })
        };
        while let Some((probe, count)) = self.unbound.next_uncovered(partition, probes_for) {
            let part = if probe.is_short() { Part::All } else { Part::General };
            self.scatter(&probe, count, part, partition, out);
        }
        if !self.refused.is_empty() {
            self.redraw(partition, out);
        }
    }

    /// A refused probe tries a worker that was last known to be clear, and then a reserved one.
    fn redraw(&mut self, partition: &Partition, out: &mut Orders) {
        let clear = self.clear.take();
        for refused in std::mem::take(&mut self.refused) {
            let tasks_left = self.unbound.tasks(refused.job);
            if tasks_left == 0 {
                continue;
            }
            let probe = Probe { count: 1, tasks_left, ..refused };
            let clear = clear.as_ref().filter(|_| probe.refusals < Probe::MAX_REFUSALS);
            let mut unplaced = 0;
            for _ in 0..refused.count {
                match clear.and_then(|clear| clear.draw(&mut self.random)) {
                    Some(worker) if partition.could_hold(worker, &probe.request) => {
                        partition.enqueue(worker, &probe, None, out);
                    }
                    _ => unplaced += 1,
                }
            }
            let insistent = Probe { refusals: Probe::MAX_REFUSALS, ..probe };
            self.scatter(&insistent, unplaced, Part::Reserved, partition, out);
        }
    }

    /// Draws uniformly and with replacement.
    fn scatter(
        &mut self,
        probe: &Probe,
        count: u32,
        part: Part,
        partition: &Partition,
        out: &mut Orders,
    ) {
        let (probe, workers) = (Probe { count: 1, ..probe.clone() }, partition.fit(part, probe));
        for _ in 0..count {
            if let Some(worker) = draw(&workers, &mut self.random) {
                partition.enqueue(worker, &probe, None, out);
            }
        }
    }
}
