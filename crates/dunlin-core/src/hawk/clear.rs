//! Eagle's succinct state sharing: a bit for each general worker that has room beside its long work.

use rand::RngExt;

use super::Random;
use crate::WorkerId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClearWorkers {
    version: u64,
    words: Vec<u64>,
    /// In a snapshot, how many bits are set up to the end of each word.
    totals: Vec<u32>,
}

impl ClearWorkers {
    /// Worker `n` is bit `n % 64` of word `n / 64`.
    pub fn new(version: u64, words: Vec<u64>) -> Self {
        let running_total = |total: &mut u32, word: &u64| {
            *total = total.saturating_add(word.count_ones());
            Some(*total)
        };
        Self { version, totals: words.iter().scan(0, running_total).collect(), words }
    }

    /// Higher is newer.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub(super) fn of(workers: &[WorkerId]) -> Self {
        let len = workers.iter().map(|id| id.0 as usize / 64 + 1).max().unwrap_or(0);
        let mut clear = Self { words: vec![0; len], ..Self::default() };
        workers.iter().for_each(|worker| clear.set(*worker, true));
        clear
    }

    pub(super) fn set(&mut self, worker: WorkerId, is_clear: bool) {
        let (word, bit) = (&mut self.words[worker.0 as usize / 64], worker.0 % 64);
        *word = *word & !(1 << bit) | u64::from(is_clear) << bit;
    }

    pub(super) fn snapshot(&mut self) -> Self {
        self.version += 1;
        Self::new(self.version, self.words.clone())
    }

    pub(super) fn draw(&self, random: &mut Random) -> Option<WorkerId> {
        let nth = random.random_range(0..*self.totals.last().filter(|total| **total > 0)?);
        let index = self.totals.partition_point(|total| *total <= nth);
        let mut word = self.words[index];
        for _ in self.totals[index] - word.count_ones()..nth {
            word &= word - 1;
        }
        Some(WorkerId(index as u32 * 64 + word.trailing_zeros()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;

    use super::*;

    #[test]
    fn draws_reach_every_clear_worker_and_no_other() {
        let mut clear = ClearWorkers::of(&[0, 5, 63, 64, 70, 300].map(WorkerId));
        clear.set(WorkerId(70), false);
        let (snapshot, mut random) = (clear.snapshot(), Random::seed_from_u64(1));
        let drawn: BTreeSet<_> = (0..200).filter_map(|_| snapshot.draw(&mut random)).collect();
        assert_eq!(drawn, [0, 5, 63, 64, 300].map(WorkerId).into());
        assert_eq!(ClearWorkers::new(1, vec![0]).draw(&mut random), None);
    }
}
