//! The order in which jobs are served: by priority, under `fair` by fewest running tasks, and then
//! first come.
//!
//! Jobs of one *shape* (request and expected runtime) fit or fail to fit alike, so a pass over
//! the queue needs only the first job of each shape, however many wait behind it.

use std::cmp::Reverse;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ShapeId(u64);

/// The last is the size of a gang.
type Shape = (Resources, Option<Duration>, Option<u32>);

/// The jobs that have a task to grant.
#[derive(Debug, Default)]
pub(super) struct Queue {
    ids: FxHashMap<Shape, ShapeId>,
    lines: FxHashMap<ShapeId, (Shape, BTreeSet<Rank>)>,
    /// The first of each line, with the CPUs that it asks for.
    heads: BTreeMap<Rank, MilliCpus>,
    shapes_seen: u64,
}

impl Queue {
    pub(super) fn insert(&mut self, rank: Rank, spec: &JobSpec) -> ShapeId {
        let shape =
            (spec.request.clone(), spec.expected_runtime(), spec.gang.then_some(spec.tasks));
        let id = *self.ids.entry(shape.clone()).or_insert_with(|| {
            self.shapes_seen += 1;
            ShapeId(self.shapes_seen)
        });
        let (_, line) = self.lines.entry(id).or_insert((shape, BTreeSet::new()));
        if line.first().is_none_or(|head| rank < *head) {
            if let Some(head) = line.first() {
                self.heads.remove(head);
            }
            self.heads.insert(rank, spec.request.cpus);
        }
        line.insert(rank);
        id
    }

    pub(super) fn remove(&mut self, rank: Rank, id: ShapeId) {
        let Some((shape, line)) = self.lines.get_mut(&id) else { return };
        line.remove(&rank);
        if let Some(cpus) = self.heads.remove(&rank) {
            self.heads.extend(line.first().map(|head| (*head, cpus)));
        }
        if line.is_empty() {
            self.ids.remove(shape);
            self.lines.remove(&id);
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
        self.lines.values().map(|(_, line)| line.range(..rank).count()).sum()
    }
}
