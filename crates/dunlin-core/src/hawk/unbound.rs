//! The tasks that no worker has yet, and the probes that are out for them.
//!
//! A job's count of probes may be too low, which costs a spare probe, but is never too high,
//! which could leave a task waiting for ever. So it starts from zero whenever the job runs out of
//! tasks to give, since workers then drop its probes without a word.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Orders;
use super::partition::Partition;
use crate::{JobId, Length, Probe, ProbeOrder, WorkerId};

#[derive(Debug)]
struct Want {
    /// Its `tasks_left` is kept current.
    probe: Probe,
    probes_out: u32,
    /// Workers that are owed a decline when the tasks run out.
    watchers: Vec<WorkerId>,
}

#[derive(Debug, Default)]
pub(super) struct Unbound {
    wants: FxHashMap<JobId, Want>,
    /// Jobs that may have too few probes, oldest first.
    uncovered: VecDeque<JobId>,
    declines: Vec<(WorkerId, JobId)>,
}

impl Unbound {
    pub(super) fn set(&mut self, job: JobId, tasks: u32, probe: impl FnOnce() -> Probe) {
        if tasks == 0 {
            let watchers = self.wants.remove(&job).into_iter().flat_map(|want| want.watchers);
            return self.declines.extend(watchers.map(|worker| (worker, job)));
        }
        let new = || Want { probe: probe(), probes_out: 0, watchers: Vec::new() };
        let want = self.wants.entry(job).or_insert_with(new);
        want.probe.tasks_left = tasks;
        if want.probes_out < tasks {
            self.uncovered.push_back(job);
        }
    }

    pub(super) fn tasks(&self, job: JobId) -> u32 {
        self.wants.get(&job).map_or(0, |want| want.probe.tasks_left)
    }

    /// Returns whether the job has a task left, and so whether it will be watched.
    pub(super) fn watch(&mut self, job: JobId, worker: WorkerId) -> bool {
        self.wants.get_mut(&job).map(|want| want.watchers.push(worker)).is_some()
    }

    /// Counts off probes that have had their turn, and returns whether the job has a task left.
    pub(super) fn spend(&mut self, job: JobId, probes: u32) -> bool {
        let want = self.wants.get_mut(&job);
        want.map(|want| want.probes_out = want.probes_out.saturating_sub(probes)).is_some()
    }

    pub(super) fn lose(&mut self, job: JobId, probes: u32) {
        if self.spend(job, probes) {
            self.uncovered.push_back(job);
        }
    }

    /// The watchers of a gang are those that hold room for it. Takes them once all are there.
    pub(super) fn take_full_gang(&mut self, job: JobId) -> Option<Vec<WorkerId>> {
        let want = self.wants.get_mut(&job)?;
        let is_full = want.watchers.len() >= want.probe.tasks_left as usize;
        is_full.then(|| std::mem::take(&mut want.watchers))
    }

    pub(super) fn owes_nothing(&self) -> bool {
        self.uncovered.is_empty() && self.declines.is_empty()
    }

    /// Call this before sending more probes, or a decline could be taken to be about those.
    pub(super) fn send_declines(&mut self, partition: &Partition, out: &mut Orders) {
        for (worker, job) in self.declines.drain(..) {
            partition.send(worker, ProbeOrder::Decline(job), out);
        }
    }

    /// The next job that needs more probes, and how many. `probes_for` turns the tasks that have
    /// none into that number, and the caller must send them.
    pub(super) fn next_uncovered(
        &mut self,
        partition: &Partition,
        probes_for: impl Fn(&Probe, u32) -> u32,
    ) -> Option<(Probe, u32)> {
        while let Some(job) = self.uncovered.pop_front() {
            let Some(Want { probe, probes_out, .. }) = self.wants.get_mut(&job) else { continue };
            let window = if probe.length == Length::Gang { u32::MAX } else { partition.window() };
            let bare = probe.tasks_left.min(window).saturating_sub(*probes_out);
            if bare > 0 {
                let more = probes_for(probe, bare);
                *probes_out += more;
                return Some((probe.clone(), more));
            }
        }
        None
    }
}
