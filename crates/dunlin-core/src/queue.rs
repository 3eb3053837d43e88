//! The jobs that have a task to grant, in the order that a policy has put them in.
//!
//! Jobs of one *shape* (request and expected runtime) fit or fail to fit alike, so a pass over
//! the queue needs only the first job of each shape, however many wait behind it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::Bound;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{JobId, JobSpec, MilliCpus, Resources};

/// Jobs that are served together: a user's, or a partition's. Groups change places without their
/// jobs being touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Group(pub(crate) u32);

/// Within a group, lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) group: Group,
    pub(crate) priority: Reverse<i32>,
    /// Whatever the policy orders by.
    pub(crate) order: u64,
    pub(crate) job: JobId,
}

impl Rank {
    pub(crate) fn new(priority: i32, job: JobId) -> Self {
        Self { group: Group::default(), priority: Reverse(priority), order: 0, job }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Shape {
    group: Group,
    request: Resources,
    runtime: Option<Duration>,
    gang_size: Option<u32>,
    is_preemptible: bool,
    /// The order of magnitude of how long a worker must stay for it.
    stay: u8,
}

impl Shape {
    fn of(Rank { group, .. }: Rank, spec: &JobSpec, stay: u8) -> Self {
        let gang_size = spec.gang.then_some(spec.tasks);
        Self {
            group,
            request: spec.request.clone(),
            runtime: spec.expected_runtime(),
            gang_size,
            is_preemptible: spec.preemptible,
            stay,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Queue {
    /// The groups that are served, in order.
    pub(crate) groups: Vec<Group>,
    /// With the CPUs that each asks for.
    lines: Lines<Shape, MilliCpus>,
}

impl Default for Queue {
    fn default() -> Self {
        Self { groups: vec![Group::default()], lines: Lines::default() }
    }
}

impl Queue {
    pub(crate) fn insert(&mut self, rank: Rank, spec: &JobSpec, stay: u8) {
        self.lines.insert(Shape::of(rank, spec, stay), rank, spec.request.cpus);
    }

    /// The spec and the stay must be as it was at [`insert`](Self::insert).
    pub(crate) fn remove(&mut self, rank: Rank, spec: &JobSpec, stay: u8) {
        self.lines.remove(Shape::of(rank, spec, stay), rank);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.heads.is_empty()
    }

    pub(crate) fn first(&self) -> Option<Rank> {
        self.groups.iter().find_map(|group| self.first_in(*group))
    }

    pub(crate) fn first_in(&self, group: Group) -> Option<Rank> {
        self.heads_in(group, None).next().map(|(rank, _)| rank)
    }

    /// The jobs after `passed` that are the first of their shape, each with its CPUs.
    pub(crate) fn heads_after(
        &self,
        passed: Option<Rank>,
    ) -> impl Iterator<Item = (Rank, MilliCpus)> {
        let groups =
            self.groups.iter().skip_while(move |it| passed.is_some_and(|rank| rank.group != **it));
        groups.flat_map(move |&group| self.heads_in(group, passed.filter(|it| it.group == group)))
    }

    fn heads_in(
        &self,
        group: Group,
        after: Option<Rank>,
    ) -> impl Iterator<Item = (Rank, MilliCpus)> {
        let least = Bound::Included(Rank { group, ..Rank::new(i32::MAX, JobId(0)) });
        let heads = self.lines.heads_from(after.map_or(least, Bound::Excluded));
        heads.take_while(move |(rank, _)| rank.group == group)
    }
}

/// Ranks in lines of those that are alike, with the first of each line in one order.
#[derive(Debug)]
pub(crate) struct Lines<Key, Value> {
    lines: FxHashMap<Key, Line<Value>>,
    heads: BTreeMap<Rank, Value>,
}

#[derive(Debug)]
struct Line<Value> {
    head: Rank,
    behind: BTreeMap<Rank, Value>,
}

impl<Key, Value> Default for Lines<Key, Value> {
    fn default() -> Self {
        Self { lines: FxHashMap::default(), heads: BTreeMap::new() }
    }
}

impl<Key: Eq + Hash, Value: Copy> Lines<Key, Value> {
    pub(crate) fn insert(&mut self, key: Key, rank: Rank, value: Value) {
        let line = self.lines.entry(key).or_insert(Line { head: rank, behind: BTreeMap::new() });
        if rank > line.head {
            line.behind.insert(rank, value);
            return;
        }
        if rank < line.head {
            line.behind.extend(self.heads.remove_entry(&std::mem::replace(&mut line.head, rank)));
        }
        self.heads.insert(rank, value);
    }

    pub(crate) fn remove(&mut self, key: Key, rank: Rank) {
        let Entry::Occupied(mut line) = self.lines.entry(key) else { return };
        if rank != line.get().head {
            line.get_mut().behind.remove(&rank);
            return;
        }
        self.heads.remove(&rank);
        match line.get_mut().behind.pop_first() {
            Some((next, value)) => {
                line.get_mut().head = next;
                self.heads.insert(next, value);
            }
            None => drop(line.remove()),
        }
    }

    pub(crate) fn heads_from(&self, from: Bound<Rank>) -> impl Iterator<Item = (Rank, Value)> {
        self.heads.range((from, Bound::Unbounded)).map(|(rank, value)| (*rank, *value))
    }
}
