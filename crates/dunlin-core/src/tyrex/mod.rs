//! Tyrex (Ghit and Epema, CCGrid 2016), which tells long jobs from short ones by the work that
//! they have completed.
//!
//! The CPUs form two partitions, each served in order. Every job starts in the first, and moves to
//! the tail of the second when its completed work there passes a timer. Its running tasks finish
//! where they are.
//!
//! The paper's partitions are sets of slots. Ours are two budgets of CPUs, on any workers, and one
//! that is empty may always start a task, so that a task wider than its budget still runs.

mod cutoff;

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::queue::{Group, Rank};
use crate::units::micros;
use crate::{JobId, MilliCpus, Placement, Policy, Rules, Share};

const FIRST: Group = Group(0);
const SECOND: Group = Group(1);

/// How Tyrex stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Partitions {
    /// The unfinished jobs in the first and in the second.
    pub jobs: [usize; 2],
    /// How many jobs have ever moved.
    pub moved: u64,
    /// The one that was set, or the one that last moved a job.
    pub timer: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Tyrex {
    capacity: Share,
    is_dynamic: bool,
    timer: Option<Duration>,
    jobs: usize,
    /// The *partial size* of each job in the first partition that has completed a task there.
    sizes_us: BTreeMap<JobId, u64>,
    /// The job that completed a task since the sizes were last judged.
    completed: Option<JobId>,
    /// The jobs in the second partition, each with its place there.
    places: FxHashMap<JobId, u64>,
    moved: u64,
    /// The thousandths of a CPU that each partition has in use.
    booked: [u64; 2],
}

impl Tyrex {
    pub(crate) const GROUPS: [Group; 2] = [FIRST, SECOND];

    pub(crate) fn new(rules: &Rules) -> Self {
        let is_dynamic = rules.policy == Policy::TyrexDynamic;
        Self {
            capacity: rules.tyrex.capacity,
            is_dynamic,
            timer: (!is_dynamic).then_some(rules.tyrex.timer),
            jobs: 0,
            sizes_us: BTreeMap::new(),
            completed: None,
            places: FxHashMap::default(),
            moved: 0,
            booked: [0; 2],
        }
    }

    pub(crate) fn partitions(&self) -> Partitions {
        let jobs = [self.jobs - self.places.len(), self.places.len()];
        Partitions { jobs, moved: self.moved, timer: self.timer }
    }

    pub(crate) fn admit(&mut self) {
        self.jobs += 1;
    }

    pub(crate) fn forget(&mut self, job: JobId) {
        self.jobs -= 1;
        self.sizes_us.remove(&job);
        self.places.remove(&job);
    }

    /// Takes the job's rank in order of arrival.
    pub(crate) fn rank(&self, rank: Rank) -> Rank {
        self.places.get(&rank.job).map_or(rank, |&order| Rank { group: SECOND, order, ..rank })
    }

    pub(crate) fn placement_in(group: Group) -> Placement {
        if group == FIRST { Placement::FirstPartition } else { Placement::SecondPartition }
    }

    pub(crate) fn book(&mut self, placement: Placement, cpus: MilliCpus) {
        self.booked[usize::from(placement != Placement::FirstPartition)] += cpus.0;
    }

    pub(crate) fn release(&mut self, placement: Placement, cpus: MilliCpus) {
        self.booked[usize::from(placement != Placement::FirstPartition)] -= cpus.0;
    }

    /// The CPUs of the partition, out of `total`.
    pub(crate) fn budget(&self, group: Group, total: MilliCpus) -> MilliCpus {
        let first = MilliCpus(self.capacity.of(total.0)).rounded_up().min(total);
        if group == FIRST { first } else { MilliCpus(total.0 - first.0) }
    }

    pub(crate) fn has_room(&self, group: Group, cpus: MilliCpus, total: MilliCpus) -> bool {
        let booked = self.booked[group.0 as usize];
        booked == 0 || booked + cpus.0 <= self.budget(group, total).0
    }

    pub(crate) fn note_completion(&mut self, job: JobId, runtime: Duration) {
        if !self.places.contains_key(&job) {
            *self.sizes_us.entry(job).or_default() += micros(runtime).max(1);
        }
        self.completed = Some(job);
    }

    /// Call this after a completion, once its job is forgotten if that was its last. Returns the
    /// jobs that have moved.
    pub(crate) fn move_jobs(&mut self) -> Vec<JobId> {
        let Some(job) = self.completed.take() else { return Vec::new() };
        let mut suspects = job..=job;
        if self.is_dynamic {
            let zeros = self.partitions().jobs[0] - self.sizes_us.len();
            let cutoff = cutoff::cutoff(zeros, self.sizes_us.values().copied());
            let Some(cutoff_us) = cutoff else { return Vec::new() };
            (self.timer, suspects) =
                (Some(Duration::from_micros(cutoff_us)), JobId(0)..=JobId(u64::MAX));
        }
        let timer_us = self.timer.map_or(u64::MAX, micros);
        let over = self.sizes_us.extract_if(suspects, |_, size_us| *size_us > timer_us);
        let jobs: Vec<_> = over.map(|(job, _)| job).collect();
        for job in &jobs {
            self.places.insert(*job, self.moved);
            self.moved += 1;
        }
        jobs
    }
}
