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
    /// The first is apart from the rest, which there seldom are.
    next_arrival: Instant,
    first: Batch,
    rest: VecDeque<(Instant, Batch)>,
    /// An empty one, which has kept its room.
    spare: Batch,
}

impl<Batch: Default> Wire<Batch> {
    pub(super) fn new(delay_us: u64) -> Self {
        let (first, rest, spare) = Default::default();
        Self { delay_us, next_arrival: Instant::NEVER, first, rest, spare }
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
            self.rest.push_back((arrival, mem::replace(batch, mem::take(&mut self.spare))));
        }
    }

    /// `receive` must empty each batch that it is given.
    pub(super) fn deliver(&mut self, now: Instant, mut receive: impl FnMut(&mut Batch)) {
        while self.next_arrival <= now {
            receive(&mut self.first);
            match self.rest.pop_front() {
                Some((arrival, next)) => {
                    self.next_arrival = arrival;
                    self.spare = mem::replace(&mut self.first, next);
                }
                None => self.next_arrival = Instant::NEVER,
            }
        }
    }
}
