//! When jobs would end if they started in a given order, and no other came.
//!
//! The cluster is taken as one pool of each resource, whose units each come free at some time. A
//! task takes those that come free last before its start, so it holds up only the tasks that need
//! the same things. That is rougher than the plan of promises, and costs far less.

use std::collections::BTreeMap;
use std::time::Duration;

use smallvec::SmallVec;

use crate::{Instant, Resources};

/// How many units come free at each time.
#[derive(Debug, Default)]
struct FreeTimes(BTreeMap<Instant, u64>);

#[derive(Debug)]
pub(crate) struct FinishForecast {
    total: Resources,
    /// In the order of [`Resources::amounts_of`].
    pools: Vec<FreeTimes>,
}

/// A job's waiting tasks.
#[derive(Clone, Copy)]
pub(crate) struct WaitingTasks<'a> {
    pub(crate) request: &'a Resources,
    pub(crate) tasks: u32,
    /// `None` if it is not known.
    pub(crate) task_time: Option<Duration>,
    pub(crate) not_before: Instant,
    pub(crate) max_running: Option<u32>,
    /// When its running tasks end.
    pub(crate) running: &'a [Instant],
}

impl FreeTimes {
    fn add(&mut self, at: Instant, units: u64) {
        if units > 0 {
            *self.0.entry(at).or_default() += units;
        }
    }

    fn when_free(&self, mut units: u64) -> Instant {
        let is_enough = |(_, free): &(&Instant, &u64)| {
            units = units.saturating_sub(**free);
            units == 0
        };
        self.0.iter().find(is_enough).map_or(Instant::NEVER, |(at, _)| *at)
    }

    /// Takes the last units that are free by then.
    fn take(&mut self, by: Instant, mut units: u64) {
        while units > 0
            && let Some((&at, free)) = self.0.range_mut(..=by).next_back()
        {
            let taken = units.min(*free);
            (*free, units) = (*free - taken, units - taken);
            if *free == 0 {
                self.0.remove(&at);
            }
        }
    }

    /// What is held past the `total` is overbooked, and so the first to end frees nothing.
    fn of(now: Instant, total: u64, held: impl Iterator<Item = (Instant, u64)>) -> Self {
        let mut pool = Self::default();
        held.for_each(|(until, units)| pool.add(until, units));
        let all: u64 = pool.0.values().sum();
        pool.take(pool.when_free(all.saturating_sub(total)), all.saturating_sub(total));
        pool.add(now, total.saturating_sub(all));
        pool
    }
}

impl FinishForecast {
    pub(crate) fn new(now: Instant, total: Resources, held: &[(Instant, Resources)]) -> Self {
        let pool = |(place, all)| {
            let units = |it: &Resources| it.amounts_of(&total).nth(place).unwrap_or(0);
            FreeTimes::of(now, all, held.iter().map(|(until, amount)| (*until, units(amount))))
        };
        Self { pools: total.amounts_of(&total).enumerate().map(pool).collect(), total }
    }

    /// How many such tasks could run at once, if nothing else did.
    pub(crate) fn seats_for(&self, request: &Resources) -> u64 {
        request.times(1).times_in(&self.total)
    }

    /// Returns when the last task ends. An array goes in shrinking batches, so that the cost
    /// follows the logarithm of its length.
    pub(crate) fn place(&mut self, demand: WaitingTasks) -> Instant {
        let WaitingTasks { request, mut tasks, task_time, not_before, max_running, running } =
            demand;
        let seats = self.seats_for(request).min(max_running.unwrap_or(u32::MAX).into());
        let mut own = max_running.map(|most| {
            FreeTimes::of(not_before, most.into(), running.iter().map(|end| (*end, 1)))
        });
        let needs = self.pools.iter_mut().zip(request.amounts_of(&self.total));
        let mut needs: SmallVec<[_; 4]> =
            needs.filter(|(_, units)| *units > 0).chain(own.as_mut().map(|it| (it, 1))).collect();

        let mut finish = not_before;
        while tasks > 0 {
            let free = needs.iter().map(|(pool, units)| pool.when_free(*units));
            let start = free.fold(not_before, Instant::max);
            if start == Instant::NEVER || seats == 0 {
                return Instant::NEVER;
            }
            let batch = (u64::from(tasks) / (2 * seats)).max(1) as u32;
            let end = start.after(task_time.map(|time| time.saturating_mul(batch)));
            for (pool, units) in &mut needs {
                pool.take(start, *units);
                pool.add(end, *units);
            }
            (tasks, finish) = (tasks - batch, finish.max(end));
        }
        finish
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_wait_only_for_what_they_need() {
        let gpu = Resources { gpus: 1, ..Resources::cpus(1) };
        let total = Resources { gpus: 1, ..Resources::cpus(3) };
        let mut forecast = FinishForecast::new(Instant(0), total, &[(Instant(100), gpu.clone())]);
        let mut place = |request: &Resources, tasks, max_running| {
            let (task_time, not_before) = (Some(Duration::from_micros(10)), Instant(0));
            let running = &[];
            forecast
                .place(WaitingTasks { request, tasks, task_time, not_before, max_running, running })
                .0
        };
        assert_eq!(place(&gpu, 5, None), 150);
        assert_eq!(place(&Resources::cpus(1), 4, None), 20);
        assert_eq!(place(&Resources::cpus(1), 3, Some(1)), 50);
        assert_eq!(place(&Resources::cpus(3), 1, None), 160);
        assert_eq!(place(&Resources::cpus(1), 3_000_000, None), 10_000_160);
    }
}
