//! The ends of the running tasks, in order, with a view of the next few.
//!
//! This is a radix heap, which a clock that never goes back allows. A binary heap of ten thousand
//! tasks misses the cache at every level, and this only ever runs along arrays.

use std::cmp::Reverse;

use dunlin_core::{AttemptId, Instant, JobId, TaskIndex};

/// A bucket this small is sorted, rather than split.
const MOST_SORTED: usize = 64;
/// Or else each of the high buckets would keep room for all the running tasks.
const KEPT_CAPACITY: usize = 8 * MOST_SORTED;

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

/// Exits at one instant come in no set order, but in a repeatable one.
#[derive(Debug)]
pub(super) struct Exits {
    /// The earliest ones, latest first. They are all those before `horizon`.
    soon: Vec<Exit>,
    horizon: Instant,
    /// The rest, by the highest bit in which their time differs from `origin`.
    buckets: [Vec<Exit>; 65],
    /// No later than the clock.
    origin: Instant,
    next: Instant,
}

impl Exits {
    pub(super) fn new() -> Self {
        let (soon, buckets) = (Vec::new(), std::array::from_fn(|_| Vec::new()));
        Self { soon, horizon: Instant(0), buckets, origin: Instant(0), next: Instant::NEVER }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    /// It must not be in the past.
    pub(super) fn push(&mut self, exit: Exit) {
        self.next = self.next.min(exit.at);
        if exit.at >= self.horizon {
            self.file(exit);
        } else if self.soon.len() < 2 * MOST_SORTED {
            self.soon.insert(self.soon.partition_point(|other| other.at > exit.at), exit);
        } else {
            self.horizon = self.origin;
            std::mem::take(&mut self.soon).into_iter().chain([exit]).for_each(|it| self.file(it));
        }
    }

    pub(super) fn take_due(&mut self, now: Instant) -> Option<Exit> {
        if self.next > now {
            return None;
        }
        if self.soon.is_empty() {
            self.refill();
        }
        let exit = self.soon.pop();
        let earliest = || self.buckets.iter().find_map(|it| it.iter().map(|exit| exit.at).min());
        self.next =
            self.soon.last().map(|exit| exit.at).or_else(earliest).unwrap_or(Instant::NEVER);
        exit
    }

    /// The one that is this many places after the next, if that is already known.
    pub(super) fn upcoming(&self, place: usize) -> Option<&Exit> {
        self.soon.get(self.soon.len().wrapping_sub(place + 1))
    }

    fn file(&mut self, exit: Exit) {
        self.buckets[(64 - (exit.at.0 ^ self.origin.0).leading_zeros()) as usize].push(exit);
    }

    /// Splits the first bucket about its earliest exit, and sorts the first few that result.
    #[inline(never)]
    fn refill(&mut self) {
        let Some(first) = self.buckets.iter().position(|it| !it.is_empty()) else { return };
        self.origin = self.next;
        if first > 0 {
            let mut split = std::mem::take(&mut self.buckets[first]);
            split.drain(..).for_each(|exit| self.file(exit));
            split.shrink_to(KEPT_CAPACITY);
            self.buckets[first] = split;
        }
        for (bit, bucket) in self.buckets[..=first].iter_mut().enumerate() {
            if bit > 0 && self.soon.len() + bucket.len() > MOST_SORTED {
                break;
            }
            self.soon.append(bucket);
            let low_bits = ((1u128 << bit) - 1) as u64;
            self.horizon = Instant((self.origin.0 | low_bits).saturating_add(1));
        }
        self.soon.sort_unstable_by_key(|exit| Reverse(exit.at));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BinaryHeap;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_binary_heap_through_bursts_ties_and_lulls() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut exits, mut heap, mut now) = (Exits::new(), BinaryHeap::new(), Instant(0));
        let attempt = AttemptId { job: JobId(1), task: TaskIndex(0), number: 1 };
        for _ in 0..2000 {
            let spread = 1 << random.random_range(0..40);
            for _ in 0..random.random_range(0..300) {
                let at = Instant(now.0 + random.random_range(0..spread));
                exits.push(Exit::new(at, 0, attempt));
                heap.push(Reverse(at));
            }
            for Reverse(at) in (0..random.random_range(0..320)).map_while(|_| heap.pop()) {
                now = exits.next();
                assert_eq!((now, exits.take_due(now).unwrap().at), (at, at));
            }
        }
    }
}
