//! Messages on their way.
//!
//! Every message takes the same time, so a direction is a plain queue and needs no sorting. What
//! is sent at one instant travels in the buffer that it was written to, and is never copied.

use std::collections::VecDeque;
use std::mem;

use dunlin_core::Instant;

#[derive(Debug)]
pub(super) struct Wire<Batch> {
    delay_us: u64,
    /// The first is apart from the rest, which there nearly never are.
    next_arrival: Instant,
    first: Batch,
    rest: VecDeque<(Instant, Batch)>,
}

impl<Batch: Default> Wire<Batch> {
    pub(super) fn new(delay_us: u64) -> Self {
        let (first, rest) = Default::default();
        Self { delay_us, next_arrival: Instant::NEVER, first, rest }
    }

    pub(super) fn next_arrival(&self) -> Instant {
        self.next_arrival
    }

    /// Leaves an empty batch in its place.
    pub(super) fn send(&mut self, now: Instant, batch: &mut Batch) {
        let arrival = Instant(now.0.saturating_add(self.delay_us));
        if self.next_arrival == Instant::NEVER {
            self.next_arrival = arrival;
            mem::swap(&mut self.first, batch);
        } else {
            self.rest.push_back((arrival, mem::take(batch)));
        }
    }

    /// `receive` must empty each batch that it is given.
    pub(super) fn deliver(&mut self, now: Instant, mut receive: impl FnMut(&mut Batch)) {
        while self.next_arrival <= now {
            receive(&mut self.first);
            match self.rest.pop_front() {
                Some(next) => (self.next_arrival, self.first) = next,
                None => self.next_arrival = Instant::NEVER,
            }
        }
    }
}
