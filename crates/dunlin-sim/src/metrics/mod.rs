//! What is measured of a replay. Times are in seconds.

mod gpus;
mod overcommit;
mod pool;
mod promises;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use dunlin_core::{Instant, Settings, SimSettings};
use serde::Serialize;

pub use self::gpus::Gpus;
pub(crate) use self::gpus::is_for_reserve;
pub use self::overcommit::Overcommit;
pub use self::pool::Borrowed;
use self::promises::kept_over_time;
pub use self::promises::{Accuracy, Estimates, JobGroup};
use crate::replay::{Fit, Fleet, PartitionLog, PriceCurve, Replayed};
use crate::trace::{Trace, TraceJob};

/// Bounded slowdown treats a quicker job as if it took this long.
const SLOWDOWN_BOUND: f64 = 10.0;
/// Plain slowdown does too, only so that it is finite.
const LEAST_RUNTIME: f64 = 0.001;

/// Percentiles are nearest-rank. All but the count are `None` if there is no value.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Distribution {
    pub count: usize,
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
    /// From the 0th to the 100th, for charts.
    #[serde(skip)]
    pub percentiles: Vec<f64>,
}

impl Distribution {
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let count = values.len();
        let at = |percent: usize| values.get((count * percent).div_ceil(100).max(1) - 1).copied();
        Self {
            count,
            mean: (count > 0).then(|| values.iter().sum::<f64>() / count as f64),
            p50: at(50),
            p90: at(90),
            p95: at(95),
            p99: at(99),
            max: at(100),
            percentiles: (0..=100).filter_map(at).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Completion {
    pub all: Distribution,
    pub short: Distribution,
    pub long: Distribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct JobsByPartition {
    pub first: u64,
    pub second: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Metrics {
    pub jobs: u64,
    /// Those that the reader left out, and those that are `too_large` for this cluster.
    pub skipped: u64,
    pub too_large: u64,
    /// The jobs that had to be spread over several workers.
    pub gangs: u64,
    pub tasks: u64,
    /// From the first submit to the last finish.
    pub makespan: f64,
    /// The share of the CPUs in use, over the makespan.
    pub utilization: f64,
    /// From submit to finish.
    pub completion: Completion,
    /// From submit to the start of the first task.
    pub wait: Distribution,
    /// Completion over the job's time alone on the cluster.
    pub slowdown: Distribution,
    /// Slowdown's p95 over its median. It also falls if every job is made slow.
    pub variability: Option<f64>,
    pub bounded_slowdown: Distribution,
    /// Under `sim.quote_all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimates: Option<Estimates>,
    /// If the trace says what its tasks use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overcommit: Option<Overcommit>,
    /// Under `sim.pool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Borrowed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Gpus>,
    pub urgent: JobGroup,
    pub tolerant: JobGroup,
    #[serde(skip)]
    pub prices: PriceCurve,
    /// Seconds from the first submit, and the share kept of the promises made until then.
    #[serde(skip)]
    pub kept_over_time: Vec<(f64, f64)>,
    /// Under Tyrex, how many jobs ended in each partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<JobsByPartition>,
    #[serde(skip)]
    pub partitions_over_time: PartitionLog,
    /// Seconds from the first submit, and the share of the CPUs then in use.
    #[serde(skip)]
    pub utilization_over_time: Vec<(f64, f64)>,
}

impl Metrics {
    pub fn of(
        trace: &Trace,
        fleet: &Fleet,
        replayed: &Replayed,
        cutoff: Duration,
        settings: &Settings,
    ) -> Self {
        let SimSettings { job_overhead, quote_all, .. } = settings.sim;
        let [mut short, mut long, mut wait, mut slowdown, mut bounded] = [const { Vec::new() }; 5];
        let (mut gangs, mut tasks, mut first, mut last) = (0, 0, Instant::NEVER, Instant(0));
        for (job, span) in trace.jobs.iter().zip(&replayed.spans) {
            let Some((span, fit)) = span.zip(fleet.fit(job)) else { continue };
            let (completion, alone) = (
                between(job.submit, span.finish),
                time_alone(trace, job, fleet, &fit) + job_overhead.as_secs_f64(),
            );
            (if trace.is_long(job, cutoff) { &mut long } else { &mut short }).push(completion);
            wait.push(between(job.submit, span.start));
            slowdown.push((completion / alone.max(LEAST_RUNTIME)).max(1.0));
            bounded.push((completion / alone.max(SLOWDOWN_BOUND)).max(1.0));
            gangs += u64::from(fit.is_gang && !job.details().is_gang);
            tasks += u64::from(job.tasks);
            (first, last) = (first.min(job.submit), last.max(span.finish));
        }

        let (jobs, makespan, cpus) = (wait.len() as u64, between(first, last), fleet.total_cpus());
        let too_large = trace.jobs.len() as u64 - jobs;
        let (busy, slowdown) = (&replayed.busy_cpus, Distribution::of(slowdown));
        let told = trace.jobs.iter().zip(&replayed.dealings).zip(&replayed.spans);
        let stories: Vec<_> =
            told.filter_map(|((job, told), span)| Some((job.submit, *told, (*span)?))).collect();
        let [urgent, mut tolerant] = [true, false]
            .map(|urgent| JobGroup::of(stories.iter().filter(|it| it.1.is_urgent == urgent)));
        let wait = Distribution::of(wait);
        if stories.is_empty() {
            tolerant.wait = wait.clone();
        }
        Self {
            jobs,
            skipped: too_large + trace.skipped.iter().map(|remark| remark.jobs).sum::<u64>(),
            too_large,
            gangs,
            tasks,
            makespan,
            utilization: busy.cpu_seconds() / (cpus * makespan).max(f64::MIN_POSITIVE),
            completion: Completion {
                all: Distribution::of([&short[..], &long[..]].concat()),
                short: Distribution::of(short),
                long: Distribution::of(long),
            },
            wait,
            urgent,
            tolerant,
            estimates: quote_all.then(|| Estimates::of(&stories)),
            overcommit: replayed
                .usage
                .map(|it| Overcommit::of(it, settings.rules.overcommit, makespan)),
            pool: replayed.pool.map(Borrowed::of),
            gpus: Gpus::of(trace, fleet, replayed, settings.rules.gpu, makespan),
            prices: replayed.prices.clone(),
            kept_over_time: kept_over_time(&stories),
            variability: slowdown.p95.zip(slowdown.p50).map(|(p95, median)| p95 / median),
            slowdown,
            partitions: replayed
                .partitions
                .moved()
                .map(|second| JobsByPartition { first: jobs - second, second }),
            partitions_over_time: replayed.partitions.clone(),
            bounded_slowdown: Distribution::of(bounded),
            utilization_over_time: busy.points().map(|(at, used)| (at, used / cpus)).collect(),
        }
    }
}

pub(crate) fn between(earlier: Instant, later: Instant) -> f64 {
    later.0.saturating_sub(earlier.0) as f64 / 1e6
}

/// With the cluster to itself, its tasks starting in order and no message taking any time.
fn time_alone(trace: &Trace, job: &TraceJob, fleet: &Fleet, fit: &Fit) -> f64 {
    let slots = fleet.slots(&fit.request).min(job.max_running.map_or(u64::MAX, u64::from));
    let mut runtimes = trace.runtimes_us(job);
    if u64::from(job.tasks) <= slots {
        return runtimes.max().unwrap_or(0) as f64 / 1e6;
    }
    let mut ends: BinaryHeap<_> = runtimes.by_ref().take(slots as usize).map(Reverse).collect();
    for runtime in runtimes {
        if let Some(mut first_free) = ends.peek_mut() {
            first_free.0 += runtime;
        }
    }
    ends.iter().map(|end| end.0).max().unwrap_or(0) as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_rank() {
        let five = Distribution::of(vec![50.0, 15.0, 40.0, 20.0, 35.0]);
        assert_eq!([five.mean, five.p50, five.p90], [32.0, 35.0, 50.0].map(Some));
        assert_eq!(
            [five.percentiles[0], five.percentiles[40], five.percentiles[41]],
            [15.0, 20.0, 35.0]
        );
        assert_eq!(Distribution::of(Vec::new()), Distribution::default());
    }
}
