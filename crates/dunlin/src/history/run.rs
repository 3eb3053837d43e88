//! What a task needs when nothing is in its way, worked out from how its attempts went.
//!
//! A replay slows tasks and evicts them by itself, so what the live scheduler did to them is taken
//! out. What it can't know of, such as a failure or a busy machine, stays in.

use dunlin_api::{Attempt, Job, Reason};
use jiff::Timestamp;

pub(super) struct Run<'a> {
    pub(super) last: &'a Attempt,
    pub(super) start: Timestamp,
    pub(super) runtime: f64,
    /// CPUs and memory in equal steps, from the last attempt. Empty if it was not measured.
    pub(super) curve: Vec<(f64, u64)>,
}

impl<'a> Run<'a> {
    /// `None` if none is known to have started.
    pub(super) fn of(job: &Job, attempts: &'a [Attempt]) -> Option<Self> {
        let (last, earlier) = attempts.split_last()?;
        let (cpus, start) =
            (job.submission.cpus.unwrap_or(1.0), attempts.iter().find_map(|it| it.started)?);
        let is_evicted =
            |it: &Attempt| it.result.as_ref().is_some_and(|it| it.reason == Reason::Evicted);
        let counted = earlier.iter().filter(|it| !is_evicted(it)).chain([last]);
        let runtime: f64 = counted.map(|attempt| undisturbed(attempt, cpus)).sum();
        Some(Self {
            last,
            start,
            runtime: runtime.max(1e-6),
            curve: curve(last, undisturbed(last, cpus)),
        })
    }
}

fn elapsed(attempt: &Attempt) -> f64 {
    let end = attempt.ended.unwrap_or_else(Timestamp::now);
    attempt.started.map_or(0.0, |start| end.duration_since(start).as_secs_f64().max(0.0))
}

/// Its threads waited side by side, so the wait is spread over as many as were busy.
fn undisturbed(attempt: &Attempt, cpus: f64) -> f64 {
    let elapsed = elapsed(attempt);
    let Some(usage) = &attempt.usage else { return elapsed };
    let threads = ((usage.totals.cpu_time + usage.cpu_wait) / elapsed).min(cpus.ceil()).max(1.0);
    let lost = (usage.cpu_wait / threads).min(most_lost_to_overbooking(attempt));
    (elapsed - lost).max(usage.totals.cpu_time / threads).min(elapsed)
}

/// Any more of its wait was for its own processes, or for strangers.
fn most_lost_to_overbooking(attempt: &Attempt) -> f64 {
    if !attempt.reclaimed.is_empty() {
        return elapsed(attempt);
    }
    // At worst, the lane shares a CPU evenly.
    let in_lane = if attempt.placement == "express" { elapsed(attempt) / 2.0 } else { 0.0 };
    in_lane + attempt.yielded.unwrap_or(0.0)
}

/// A measured curve counts waiting as use. If the wait is taken out of the runtime, it goes here too.
fn curve(attempt: &Attempt, runtime: f64) -> Vec<(f64, u64)> {
    let Some(usage) = &attempt.usage else { return Vec::new() };
    let mean = usage.totals.cpu_time / runtime.max(1e-6);
    let measured = usage.curve.iter().map(|(cpus, _)| cpus).sum::<f64>() / usage.curve.len() as f64;
    let scale = if runtime < elapsed(attempt) && measured > 0.0 { mean / measured } else { 1.0 };
    match usage.curve[..] {
        [] => vec![(mean, usage.totals.peak_mem)],
        _ => usage.curve.iter().map(|(cpus, mem)| (cpus * scale, *mem)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// It ran for 11 s: 1 s on a CPU, 9 s waiting for one, and 1 s asleep.
    fn slowed(yielded: f64) -> Attempt {
        let usage =
            json!({"cpu_time": 1, "cpu_wait": 9, "peak_mem": 5, "output": 0, "curve": [[0.9, 5]]});
        let attempt = json!({
            "task": 0, "index": 0, "attempt": 1, "worker": "w", "placement": "in-turn", "is_last": true,
            "started": "2027-01-01T00:00:00Z", "ended": "2027-01-01T00:00:11Z", "yielded": yielded, "usage": usage,
        });
        serde_json::from_value(attempt).unwrap()
    }

    #[test]
    fn a_wait_for_cpus_is_taken_out_only_if_the_scheduler_caused_it() {
        let alone =
            |attempt| (undisturbed(&attempt, 1.0), curve(&attempt, undisturbed(&attempt, 1.0)));
        assert_eq!(alone(slowed(10.0)), (2.0, vec![(0.5, 5)]));
        assert_eq!(alone(slowed(3.0)), (8.0, vec![(0.125, 5)]));
        assert_eq!(alone(slowed(0.0)), (11.0, vec![(0.9, 5)]));
    }
}
