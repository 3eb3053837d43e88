//! Dynamic Tyrex's timer: the size that splits the jobs into two equally variable parts.
//!
//! The paper leaves small samples open. We count jobs that have completed nothing, since without
//! them almost no job would ever move, and we forget each cutoff once it has been applied.

/// Jobs move only while the squared coefficient of variation of their sizes is above this.
const MOST_VARIABLE: f64 = 2.0;

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn with(self, value: f64, times: f64) -> Self {
        let Self { count, sum, squares } = self;
        Self {
            count: count + times,
            sum: sum + times * value,
            squares: squares + times * value * value,
        }
    }

    /// Every value less `amount`.
    fn lowered(self, amount: f64) -> Self {
        let Self { count, sum, squares } = self;
        Self {
            count,
            sum: sum - count * amount,
            squares: squares - 2.0 * amount * sum + count * amount * amount,
        }
    }

    /// Of the population. It is zero if every value is.
    fn cv_squared(self) -> f64 {
        if self.sum > 0.0 { self.count * self.squares / (self.sum * self.sum) - 1.0 } else { 0.0 }
    }
}

/// The size above which jobs move, if any should. `sizes` leaves out the `zeros`.
pub(super) fn cutoff(zeros: usize, sizes: impl Iterator<Item = u64> + Clone) -> Option<u64> {
    let none_yet = Moments::default().with(0.0, zeros as f64);
    let all = sizes.clone().fold(none_yet, |all, size| all.with(size as f64, 1.0));
    if all.cv_squared() <= MOST_VARIABLE {
        return None;
    }
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();

    let (mut below, mut above) = (Moments::default(), all);
    let distinct = sizes.chunk_by(u64::eq).map(|same| (same[0], same.len()));
    let distinct = (zeros > 0).then_some((0, zeros)).into_iter().chain(distinct);
    let imbalances = distinct.filter_map(|(size_us, times)| {
        let (size, times) = (size_us as f64, times as f64);
        (below, above) = (below.with(size, times), above.with(size, -times));
        let (stay, leave) = (below.with(size, above.count), above.lowered(size));
        (above.count > 0.0).then(|| ((stay.cv_squared() - leave.cv_squared()).abs(), size_us))
    });
    imbalances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, size)| size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_moves_until_the_sizes_vary_enough() {
        // One job among n has a CV² of n - 1.
        assert_eq!(cutoff(2, [50].into_iter()), None);
        assert_eq!(cutoff(3, [50].into_iter()), Some(0));
        assert_eq!(cutoff(9, [].into_iter()), None);
    }

    #[test]
    fn the_cutoff_leaves_both_parts_about_as_variable() {
        // The CV²s are 0 and 2.32 at 0, 0.25 and 1.64 at 1, 0.33 and 0.83 at 2, and 0.71 and 0 at 6.
        assert_eq!(cutoff(1, [1, 2, 6, 90].into_iter()), Some(2));
    }
}
