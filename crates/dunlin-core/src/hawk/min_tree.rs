//! A row of numbers that finds the first at or below a bound, in logarithmic time.

/// A complete binary tree in an array, with each node the least of its two children.
#[derive(Debug)]
pub(super) struct MinTree {
    nodes: Vec<u64>,
}

impl MinTree {
    pub(super) fn new(values: impl ExactSizeIterator<Item = u64>) -> Self {
        let leaves = values.len().next_power_of_two();
        let mut nodes = vec![u64::MAX; leaves];
        nodes.extend(values);
        nodes.resize(2 * leaves, u64::MAX);
        for node in (1..leaves).rev() {
            nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]);
        }
        Self { nodes }
    }

    pub(super) fn min(&self) -> u64 {
        self.nodes[1]
    }

    pub(super) fn set(&mut self, index: usize, mut value: u64) {
        let mut node = self.leaves() + index;
        while node > 0 && self.nodes[node] != value {
            self.nodes[node] = value;
            value = value.min(self.nodes[node ^ 1]);
            node /= 2;
        }
    }

    /// `bound` must be at least the [`min`](Self::min).
    pub(super) fn first_at_most(&self, bound: u64) -> usize {
        let mut node = 1;
        while node < self.leaves() {
            node = 2 * node + usize::from(self.nodes[2 * node] > bound);
        }
        node - self.leaves()
    }

    fn leaves(&self) -> usize {
        self.nodes.len() / 2
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_scan() {
        let mut random = crate::hawk::Random::seed_from_u64(1);
        for len in [1, 2, 5, 64, 100] {
            let mut values = vec![25; len];
            let mut tree = MinTree::new(values.iter().copied());
            for _ in 0..500 {
                let (index, value) = (random.random_range(0..len), random.random_range(0..50));
                values[index] = value;
                tree.set(index, value);
                assert_eq!(Some(&tree.min()), values.iter().min());
                let bound = tree.min() + random.random_range(0..10);
                let first = values.iter().position(|value| *value <= bound);
                assert_eq!(Some(tree.first_at_most(bound)), first);
            }
        }
    }
}
