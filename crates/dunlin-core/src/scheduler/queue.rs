//! The order in which jobs are served: by priority, under `fair` by fewest running tasks, and then
//! first come.
//!
//! Jobs of one *shape* (request and expected runtime) fit or fail to fit alike, so a pass over
//! the queue needs only the first job of each shape, however many wait behind it.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{JobId, JobSpec, MilliCpus, Resources};

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    priority: Reverse<i32>,
    running: u32,
    pub(super) job: JobId,
}

impl Rank {
    pub(super) fn new(priority: i32, job: JobId) -> Self {
        Self { priority: Reverse(priority), running: 0, job }
    }

    pub(super) fn with_running(self, running: u32) -> Self {
        Self { running, ..self }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Shape {
    request: Resources,
    runtime: Option<Duration>,
    gang_size: Option<u32>,
}

impl Shape {
    fn of(spec: &JobSpec) -> Self {
        let gang_size = spec.gang.then_some(spec.tasks);
        Self { request: spec.request.clone(), runtime: spec.expected_runtime(), gang_size }
    }
}

#[derive(Debug)]
struct Line {
    head: Rank,
    behind: BTreeSet<Rank>,
}

/// The jobs that have a task to grant.
#[derive(Debug, Default)]
pub(super) struct Queue {
    lines: FxHashMap<Shape, Line>,
    /// The first of each line, with the CPUs that it asks for.
    heads: BTreeMap<Rank, MilliCpus>,
}

impl Queue {
    pub(super) fn insert(&mut self, rank: Rank, spec: &JobSpec) {
        let line = self.lines.entry(Shape::of(spec));
        let line = line.or_insert(Line { head: rank, behind: BTreeSet::new() });
        if rank > line.head {
            line.behind.insert(rank);
            return;
        }
        if rank < line.head {
            self.heads.remove(&line.head);
            line.behind.insert(std::mem::replace(&mut line.head, rank));
        }
        self.heads.insert(rank, spec.request.cpus);
    }

    /// The spec must be as it was at [`insert`](Self::insert).
    pub(super) fn remove(&mut self, rank: Rank, spec: &JobSpec) {
        let Entry::Occupied(mut line) = self.lines.entry(Shape::of(spec)) else { return };
        if rank != line.get().head {
            line.get_mut().behind.remove(&rank);
            return;
        }
        self.heads.remove(&rank);
        match line.get_mut().behind.pop_first() {
            Some(next) => {
                line.get_mut().head = next;
                self.heads.insert(next, spec.request.cpus);
            }
            None => drop(line.remove()),
        }
    }

    pub(super) fn first(&self) -> Option<Rank> {
        self.heads.keys().next().copied()
    }

    /// The jobs after `passed` that are the first of their shape, each with its CPUs.
    pub(super) fn heads_after(
        &self,
        passed: Option<Rank>,
    ) -> impl Iterator<Item = (Rank, MilliCpus)> {
        let from = passed.map_or(Bound::Unbounded, Bound::Excluded);
        self.heads.range((from, Bound::Unbounded)).map(|(rank, cpus)| (*rank, *cpus))
    }

    /// How many jobs go before this one. It counts them one by one, so it is not for dispatch.
    pub(super) fn count_before(&self, rank: Rank) -> usize {
        let behind = self.lines.values().map(|line| line.behind.range(..rank).count());
        self.heads.range(..rank).count() + behind.sum::<usize>()
    }
}
