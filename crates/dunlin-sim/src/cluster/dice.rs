//! The draws that a seed decides.

use std::ops::Range;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(crate) struct Dice {
    pub(crate) random: ChaCha8Rng,
}

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed) }
    }

    pub(crate) fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }

    pub(crate) fn below(&mut self, count: usize) -> usize {
        self.up_to(count as u64) as usize - 1
    }

    pub(crate) fn within(&mut self, range: Range<f64>) -> f64 {
        self.random.random_range(range)
    }

    /// From 100 µs to 3 s, evenly in the exponent, to land inside every window that there is.
    pub(crate) fn span(&mut self) -> Duration {
        let most = 100 << self.up_to(15);
        Duration::from_micros(most / 2 + self.up_to(most / 2))
    }

    pub(crate) fn sometimes<T>(&mut self, value: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(0.2).then(|| value(self))
    }

    pub(crate) fn up_to(&mut self, most: u64) -> u64 {
        self.random.random_range(1..=most)
    }

    pub(crate) fn chance(&mut self, chance: f64) -> bool {
        self.random.random_bool(chance)
    }
}
