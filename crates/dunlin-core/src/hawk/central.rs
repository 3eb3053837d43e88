//! Hawk's central placement: each long task joins the queue where it should wait least.
//!
//! A worker's wait is the estimates of its unfinished long tasks, less the time that the running
//! ones have had, spread over its CPUs. Short work is invisible here.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Orders;
use super::min_tree::MinTree;
use super::partition::{Part, Partition};
use super::unbound::Unbound;
use crate::slim_map::SlimMap;
use crate::{ClearWorkers, Instant, JobId, Length, MilliCpus, Probe, TaskIndex, WorkerId, cache};

/// With a CPU to spare a task needn't wait at all, so the other work only breaks ties.
const ROOM_BITS: u32 = 10;

/// One worker's long work.
#[derive(Debug, Default)]
struct LongWork {
    /// Those that long jobs may use. It is zero if the worker is not in the deal.
    cpus: u64,
    is_general: bool,
    /// The CPUs that its long tasks ask for, queued or running.
    wanted_cpus: u64,
    queued_us: u64,
    /// Each with its CPUs, and when it should end.
    running: SlimMap<(JobId, TaskIndex), (MilliCpus, Instant)>,
}

impl LongWork {
    fn spread(&self, time_us: u64, cpus: MilliCpus) -> u64 {
        // A task that is wider than the general CPUs has the worker to itself.
        let share = || cpus.0 as f64 / self.cpus as f64;
        if cpus.0 >= self.cpus { time_us } else { (time_us as f64 * share()) as u64 }
    }

    /// When it should be through with what it has. This only grows while nothing happens there.
    fn free_at(&self, now: Instant) -> u64 {
        let running = self.running.values();
        let left = running.map(|(cpus, due)| self.spread(due.0.saturating_sub(now.0), *cpus));
        let wait_us = left.fold(self.queued_us, u64::saturating_add);
        let has_room = self.wanted_cpus + MilliCpus::ONE.0 <= self.cpus;
        now.0
            .saturating_add(if has_room { wait_us >> ROOM_BITS } else { wait_us })
            .min(u64::MAX - 1)
    }

    fn enqueue(&mut self, probe: &Probe) {
        self.wanted_cpus += probe.request.cpus.0;
        let wait_us = self.spread(probe.estimate_us, probe.request.cpus);
        self.queued_us = self.queued_us.saturating_add(wait_us);
    }
}

#[derive(Debug)]
pub(super) struct Central {
    pub(super) unbound: Unbound,
    /// By id.
    loads: Vec<LongWork>,
    /// For each general worker, a time that is no later than its `free_at`.
    free_at: MinTree,
    /// Kept under Eagle only.
    clear: Option<ClearWorkers>,
}

impl Central {
    pub(super) fn new(partition: &Partition, tells_who_is_clear: bool) -> Self {
        let mut loads: Vec<_> = (0..partition.id_limit()).map(|_| LongWork::default()).collect();
        for &id in partition.all() {
            loads[id.0 as usize].cpus = partition.capacity(id).cpus.0 - partition.reserved_on(id).0;
        }
        partition.general().iter().for_each(|id| loads[id.0 as usize].is_general = true);
        Self {
            unbound: Unbound::default(),
            free_at: MinTree::new(loads.iter().map(|it| if it.is_general { 0 } else { u64::MAX })),
            clear: tells_who_is_clear.then(|| ClearWorkers::of(partition.general())),
            loads,
        }
    }

    pub(super) fn warm(&self, worker: WorkerId) {
        self.loads.get(worker.0 as usize).into_iter().for_each(cache::warm);
    }

    #[inline(never)]
    pub(super) fn poll(&mut self, now: Instant, partition: &Partition, out: &mut Orders) {
        self.unbound.send_declines(partition, out);
        while let Some((probe, count)) = self.unbound.next_uncovered(partition, |_, tasks| tasks) {
            let workers: Vec<_> = if probe.length == Length::Gang {
                self.place_gang(now, &probe, partition)
            } else {
                (0..count).map_while(|_| self.place(now, &probe, partition)).collect()
            };
            let clear = self.clear.as_mut().map(|clear| Arc::new(clear.snapshot()));
            for worker in workers {
                partition.enqueue(worker, &probe, clear.as_ref(), out);
            }
        }
    }

    /// Returns the workers that are to have a task now, or `None` to decline. A gang's members
    /// wait, holding their room, until the last one asks.
    pub(super) fn handle_ask(
        &mut self,
        now: Instant,
        worker: WorkerId,
        probe: &Probe,
    ) -> Option<SmallVec<[WorkerId; 4]>> {
        self.dequeue(worker, probe);
        if probe.length == Length::Gang && self.unbound.watch(probe.job, worker) {
            return Some(self.unbound.take_full_gang(probe.job).unwrap_or_default().into());
        }
        let is_bound = self.unbound.spend(probe.job, 1);
        if !is_bound {
            self.refresh(now, worker);
        }
        is_bound.then(|| smallvec![worker])
    }

    /// The decline may have been for a probe from before `extend` made the job long. Then these
    /// are still needed.
    pub(super) fn handle_dropped(&mut self, now: Instant, worker: WorkerId, probe: &Probe) {
        self.dequeue(worker, probe);
        self.refresh(now, worker);
        self.unbound.lose(probe.job, probe.count);
    }

    fn dequeue(&mut self, worker: WorkerId, probe: &Probe) {
        let Some(load) = self.loads.get_mut(worker.0 as usize) else { return };
        let (count, cpus) = (u64::from(probe.count), probe.request.cpus);
        let wait_us = load.spread(probe.estimate_us, cpus).saturating_mul(count);
        load.queued_us = load.queued_us.saturating_sub(wait_us);
        load.wanted_cpus = load.wanted_cpus.saturating_sub(cpus.0.saturating_mul(count));
    }

    pub(super) fn book(
        &mut self,
        worker: WorkerId,
        task: (JobId, TaskIndex),
        cpus: MilliCpus,
        due: Instant,
    ) {
        if let Some(load) = self.loads.get_mut(worker.0 as usize) {
            load.wanted_cpus += cpus.0;
            load.running.insert(task, (cpus, due));
        }
    }

    pub(super) fn release(&mut self, now: Instant, worker: WorkerId, task: (JobId, TaskIndex)) {
        if let Some(load) = self.loads.get_mut(worker.0 as usize)
            && let Some((cpus, _)) = load.running.remove(task)
        {
            load.wanted_cpus = load.wanted_cpus.saturating_sub(cpus.0);
            self.refresh(now, worker);
        }
    }

    /// Call this after anything that could make the worker free sooner.
    fn refresh(&mut self, now: Instant, worker: WorkerId) {
        if let Some(load) = self.loads.get(worker.0 as usize).filter(|load| load.is_general) {
            self.free_at.set(worker.0 as usize, load.free_at(now));
            if let Some(clear) = &mut self.clear {
                clear.set(worker, load.wanted_cpus < load.cpus);
            }
        }
    }

    fn place(&mut self, now: Instant, probe: &Probe, partition: &Partition) -> Option<WorkerId> {
        let least = self.least_wait(now).filter(|id| partition.could_hold(*id, &probe.request));
        let worker = least.or_else(|| {
            let large_enough = partition.fit(Part::General, probe);
            large_enough.iter().copied().min_by_key(|id| self.loads[id.0 as usize].free_at(now))
        })?;
        self.loads[worker.0 as usize].enqueue(probe);
        self.refresh(now, worker);
        Some(worker)
    }

    /// The general worker that is free first, and of several the one with the lowest id.
    fn least_wait(&mut self, now: Instant) -> Option<WorkerId> {
        loop {
            let bound = Some(self.free_at.min()).filter(|min| *min < u64::MAX)?.max(now.0);
            let index = self.free_at.first_at_most(bound);
            let free_at = self.loads[index].free_at(now);
            if free_at <= bound {
                return Some(WorkerId(index as u32));
            }
            self.free_at.set(index, free_at);
        }
    }

    /// A worker gets no more members than it can hold at once, and the reserve is the last resort.
    fn place_gang(&mut self, now: Instant, probe: &Probe, partition: &Partition) -> Vec<WorkerId> {
        let needed = probe.tasks_left as usize;
        let (mut members, mut tried) = (Vec::new(), Vec::new());
        let mut reserved = partition.wholly_reserved().iter().copied();
        while members.len() < needed
            && let Some(worker) = self.least_wait(now).or_else(|| reserved.next())
        {
            let room = probe.request.times_in(partition.capacity(worker)) as usize;
            members.extend(std::iter::repeat_n(worker, room.min(needed - members.len())));
            self.free_at.set(worker.0 as usize, u64::MAX);
            tried.push(worker);
        }
        if members.len() < needed {
            members.clear();
        }
        members.iter().for_each(|worker| self.loads[worker.0 as usize].enqueue(probe));
        tried.into_iter().for_each(|worker| self.refresh(now, worker));
        members
    }
}
