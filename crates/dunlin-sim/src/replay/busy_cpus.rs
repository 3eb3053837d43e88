//! The CPUs in use over time, in a bounded number of buckets however long the replay runs.

use dunlin_core::Instant;

/// When these are full, each two become one.
const MAX_BUCKETS: usize = 256;

#[derive(Clone, Debug)]
pub struct BusyCpus {
    origin: Instant,
    bucket_us: u64,
    /// Thousandths of a CPU, times microseconds.
    buckets: Vec<u128>,
    level: u64,
    /// How far from the origin the buckets are filled, and where the last one ends.
    filled_us: u64,
    edge_us: u64,
}

impl BusyCpus {
    pub(super) fn new(origin: Instant) -> Self {
        Self { origin, bucket_us: 1000, buckets: vec![0], level: 0, filled_us: 0, edge_us: 1000 }
    }

    pub(super) fn rise(&mut self, now: Instant, milli_cpus: u64) {
        self.fill(now);
        self.level += milli_cpus;
    }

    pub(super) fn fall(&mut self, now: Instant, milli_cpus: u64) {
        self.fill(now);
        self.level -= milli_cpus;
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.buckets.iter().sum::<u128>() as f64 / 1e9
    }

    /// The middle of each bucket, in seconds from the origin, and the mean CPUs in use there.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        (0..).zip(&self.buckets).filter_map(|(index, area)| {
            let start_us = index * self.bucket_us;
            let width_us = self.bucket_us.min(self.filled_us - start_us) as f64;
            let middle = (start_us as f64 + width_us / 2.0) / 1e6;
            (width_us > 0.0).then(|| (middle, *area as f64 / width_us / 1000.0))
        })
    }

    fn fill(&mut self, now: Instant) {
        let until_us = now.0 - self.origin.0;
        while until_us > self.edge_us {
            self.open_bucket();
        }
        self.fill_last(until_us);
    }

    #[cold]
    fn open_bucket(&mut self) {
        self.fill_last(self.edge_us);
        if self.buckets.len() == MAX_BUCKETS {
            self.buckets = self.buckets.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.bucket_us *= 2;
        }
        self.buckets.push(0);
        self.edge_us = self.edge_us.saturating_add(self.bucket_us);
    }

    fn fill_last(&mut self, until_us: u64) {
        if let Some(area) = self.buckets.last_mut() {
            *area += u128::from(self.level) * u128::from(until_us - self.filled_us);
        }
        self.filled_us = until_us;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_area_is_lost_as_the_buckets_widen() {
        let second = |seconds: u64| Instant(seconds * 1_000_000);
        let mut timeline = BusyCpus::new(second(5));
        timeline.rise(second(5), 2000);
        timeline.fall(second(105), 1500);
        timeline.fall(second(1005), 500);
        assert_eq!(timeline.cpu_seconds(), 2.0 * 100.0 + 0.5 * 900.0);
        let points: Vec<_> = timeline.points().collect();
        assert!((128..=256).contains(&points.len()));
        assert_eq!((points[0].1, points[points.len() - 1].1), (2.0, 0.5));
    }
}
