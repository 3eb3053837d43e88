//! How the jobs that need GPUs fared, in a replay whose workers have any.

use dunlin_core::GpuSettings;
use serde::Serialize;

use super::{Distribution, between};
use crate::replay::{Fleet, Replayed};
use crate::trace::{Trace, TraceJob};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gpus {
    /// By work that counted, so not by a task while it checkpoints.
    pub utilization: f64,
    /// Attempts.
    pub displaced: u64,
    /// From submit to start, for the jobs that a reserve is kept for.
    pub short_wait: Distribution,
    /// From submit to finish, for the other two kinds.
    pub long_completion: Distribution,
    pub preemptible_completion: Distribution,
}

impl Gpus {
    pub(super) fn of(
        trace: &Trace,
        fleet: &Fleet,
        replayed: &Replayed,
        settings: GpuSettings,
        makespan: f64,
    ) -> Option<Self> {
        let total = Some(fleet.total_gpus()).filter(|gpus| *gpus > 0)?;
        let ([mut short, mut long, mut preemptible], mut work) = ([const { Vec::new() }; 3], 0.0);
        for (job, span) in trace.jobs.iter().zip(&replayed.spans) {
            let (details, Some(span)) = (job.details(), span) else { continue };
            work +=
                details.gpus as f64 * trace.runtimes_us(job).map(|it| it as f64 / 1e6).sum::<f64>();
            if is_for_reserve(job, settings) {
                short.push(between(job.submit, span.start));
            } else if details.gpus > 0 {
                let kind = if details.is_preemptible { &mut preemptible } else { &mut long };
                kind.push(between(job.submit, span.finish));
            }
        }
        Some(Self {
            utilization: work / (total as f64 * makespan).max(f64::MIN_POSITIVE),
            displaced: replayed.displaced,
            short_wait: Distribution::of(short),
            long_completion: Distribution::of(long),
            preemptible_completion: Distribution::of(preemptible),
        })
    }
}

pub(crate) fn is_for_reserve(job: &TraceJob, settings: GpuSettings) -> bool {
    settings.is_short(job.details().gpus, job.details().is_preemptible, job.time_limit)
}
