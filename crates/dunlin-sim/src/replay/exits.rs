//! The ends of the running tasks, in order, with a view of the next few.

use std::cmp::Ordering;
use std::collections::VecDeque;

use dary_heap::QuaternaryHeap;
use dunlin_core::{AttemptId, Instant, JobId, TaskIndex};

/// How many are kept in view.
pub(super) const LOOKAHEAD: usize = 3;

/// It is packed small, since the heap has one for every running task.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exit {
    pub(super) at: Instant,
    pub(super) worker: u32,
    job: u32,
    task: TaskIndex,
    number: u32,
}

impl Exit {
    pub(super) fn new(at: Instant, worker: u32, attempt: AttemptId) -> Self {
        Self { at, worker, job: attempt.job.0 as u32, task: attempt.task, number: attempt.number }
    }

    pub(super) fn attempt(self) -> AttemptId {
        AttemptId { job: JobId(self.job.into()), task: self.task, number: self.number }
    }
}

/// The earliest is the greatest. Exits at one instant come in no set order, but a repeatable one.
impl Ord for Exit {
    fn cmp(&self, other: &Self) -> Ordering {
        other.at.cmp(&self.at)
    }
}

impl PartialOrd for Exit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Exit {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl Eq for Exit {}

#[derive(Debug, Default)]
pub(super) struct Exits {
    /// Sorted, and full unless `later` is empty.
    next: VecDeque<Exit>,
    later: QuaternaryHeap<Exit>,
}

impl Exits {
    pub(super) fn push(&mut self, exit: Exit) {
        if self.next.get(LOOKAHEAD - 1).is_some_and(|last| last.at <= exit.at) {
            return self.later.push(exit);
        }
        self.next.insert(self.next.partition_point(|other| other.at <= exit.at), exit);
        if self.next.len() > LOOKAHEAD {
            self.later.extend(self.next.pop_back());
        }
    }

    pub(super) fn take_due(&mut self, now: Instant) -> Option<Exit> {
        let exit = self.next.pop_front_if(|exit| exit.at <= now)?;
        if let Some(later) = self.later.pop() {
            self.next.push_back(later);
        }
        Some(exit)
    }

    /// `place` is below [`LOOKAHEAD`].
    pub(super) fn upcoming(&self, place: usize) -> Option<&Exit> {
        self.next.get(place)
    }
}
