//! Eagle's order on a worker: the job with least work left goes first, within what the probes
//! ahead of it will put up with.
//!
//! The authors' simulator reads a job's work left for free. A node has to ask for it, which costs
//! a round trip before each choice. And there only short tasks use up a probe's patience, so a
//! stream of long ones can starve it. Here all do.

use std::collections::VecDeque;

use super::Entry;
use crate::{JobId, Length, Probe};

/// How many entries a choice looks at, so that its cost doesn't grow with the queue.
pub(super) const DEPTH: usize = 100;
/// A short probe may be passed by this many times its own task's estimate.
const PATIENCE: u64 = 5;
/// And by this many tasks, however quick they claim to be.
const MOST_PASSERS: u64 = 500;

pub(super) fn contenders(queue: &VecDeque<Entry>) -> Vec<JobId> {
    queue.iter().take(DEPTH).map(|entry| entry.probe.job).collect()
}

/// Takes in the answer about the [`contenders`], and drops the short probes that are spent.
/// Returns how many entries that was.
#[inline(never)]
pub(super) fn update(queue: &mut VecDeque<Entry>, mut tasks_left: Vec<(JobId, u32)>) -> u32 {
    let before = queue.len();
    tasks_left.sort_unstable();
    for at in (0..queue.len().min(DEPTH)).rev() {
        let probe = &mut queue[at].probe;
        if let Ok(found) = tasks_left.binary_search_by_key(&probe.job, |(job, _)| *job) {
            probe.tasks_left = tasks_left[found].1;
            if probe.tasks_left == 0 && probe.is_short() {
                queue.remove(at);
            }
        }
    }
    (before - queue.len()) as u32
}

pub(super) fn choose(
    queue: &VecDeque<Entry>,
    is_stranded: impl Fn(&Probe) -> bool,
) -> Option<usize> {
    let (mut best, mut allowance_us) = (None, u64::MAX);
    for (at, Entry { probe, passed_us }) in queue.iter().take(DEPTH).enumerate() {
        if probe.length == Length::Gang && at > 0 {
            break;
        }
        let work = u128::from(probe.estimate_us) * u128::from(probe.tasks_left);
        if probe.is_short() && probe.tasks_left == 0 || is_stranded(probe) {
            continue;
        }
        if probe.estimate_us.max(1) <= allowance_us && best.is_none_or(|(_, least)| work < least) {
            best = Some((at, work));
            if !probe.is_short() {
                break;
            }
        }
        if probe.is_short() {
            let patience_us = probe.estimate_us.saturating_mul(PATIENCE);
            allowance_us = allowance_us.min(patience_us.saturating_sub(*passed_us));
        }
    }
    best.map(|(at, _)| at)
}

/// The probe at `at` asks for a task.
#[inline(never)]
pub(super) fn serve(queue: &mut VecDeque<Entry>, at: usize) {
    let probe = &mut queue[at].probe;
    probe.tasks_left = probe.tasks_left.saturating_sub(1);
    let estimate_us = probe.estimate_us;
    for passed in queue.range_mut(..at) {
        let least_us = (passed.probe.estimate_us / (MOST_PASSERS / PATIENCE)).max(1);
        passed.passed_us = passed.passed_us.saturating_add(estimate_us.max(least_us));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resources;

    fn queue(entries: &[(Length, u64, u32)]) -> VecDeque<Entry> {
        let entry = |&(length, estimate_us, tasks_left)| {
            let (job, request) = (JobId(estimate_us), Resources::cpus(1));
            let probe =
                Probe { job, count: 1, request, length, estimate_us, tasks_left, refusals: 0 };
            Entry { probe, passed_us: 0 }
        };
        entries.iter().map(entry).collect()
    }

    #[test]
    fn least_work_goes_first_until_a_probe_has_waited_five_times_its_estimate() {
        let mut queue = queue(&[(Length::Short, 10, 100), (Length::Short, 20, 9)]);
        let mut served = Vec::new();
        for _ in 0..3 {
            served.push(choose(&queue, |_| false).unwrap());
            serve(&mut queue, *served.last().unwrap());
        }
        assert_eq!(served, [1, 1, 0]);
    }

    #[test]
    fn the_scan_stops_at_a_long_entry_that_is_the_best_so_far() {
        let (big, long, tiny) =
            ((Length::Short, 50, 99), (Length::Long, 200, 1), (Length::Short, 1, 1));
        assert_eq!(choose(&queue(&[long, tiny]), |_| false), Some(0));
        assert_eq!(choose(&queue(&[big, long, tiny]), |_| false), Some(1));
        assert_eq!(choose(&queue(&[big, (Length::Long, 200, 99), tiny]), |_| false), Some(2));
    }
}
