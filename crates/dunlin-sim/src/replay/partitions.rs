//! Tyrex's partitions over time, in a bounded number of points however long the replay runs.

use dunlin_core::{Instant, Partitions};

/// When there are this many, every other one goes.
const MAX_POINTS: usize = 1024;

/// It is empty under other policies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionLog {
    points: Vec<(Instant, Partitions)>,
    latest: Option<Partitions>,
    changes: u64,
    halvings: u32,
}

impl PartitionLog {
    #[inline]
    pub(super) fn extend(&mut self, now: Instant, partitions: Option<Partitions>) {
        let Some(partitions) = partitions.filter(|_| partitions != self.latest) else { return };
        if self.changes.is_multiple_of(1 << self.halvings) {
            self.points.push((now, partitions));
        }
        (self.latest, self.changes) = (Some(partitions), self.changes + 1);
        if self.points.len() == MAX_POINTS {
            self.points = self.points.iter().step_by(2).copied().collect();
            self.halvings += 1;
        }
    }

    pub fn moved(&self) -> Option<u64> {
        self.latest.map(|partitions| partitions.moved)
    }

    /// Each with its seconds from the first.
    pub fn points(&self) -> impl Iterator<Item = (f64, Partitions)> {
        self.points
            .iter()
            .map(|(at, partitions)| ((*at - self.points[0].0).as_secs_f64(), *partitions))
    }
}
