//! Promises, overcommit, the GPU reserve and network shares each keep their own word.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::{Outcome, PromiseState, UserId};

use crate::cluster::{Disk, History, Run};

/// Longer than a report and its answer can both stall, and a new server waits.
const LONGEST_OUT_OF_STEP: Duration = Duration::from_secs(8);

/// Each has a true verdict, and its owner has paid for it unless it was missed or withdrawn. The
/// balances must not refill.
pub fn promises_are_settled(history: &History, disk: &Disk) -> Result<(), String> {
    let (specs, mut owed) = (history.specs(), BTreeMap::<UserId, u64>::new());
    for (id, promise) in &disk.promises {
        let was_retried = history.was_retried(*id);
        let was_late = history.runs_of(*id).any(|run| run.ended > promise.deadline);
        let is_paid = match promise.state {
            PromiseState::Open => return Err(format!("job {id}'s promise was never settled")),
            PromiseState::Kept if was_late && !was_retried => {
                return Err(format!("job {id} was late, and its promise counts as kept"));
            }
            PromiseState::Missed if disk.progress[id].ended < Some(promise.deadline) => {
                return Err(format!("job {id} ended in time, and its promise counts as missed"));
            }
            PromiseState::Kept | PromiseState::Forfeited => true,
            PromiseState::Missed | PromiseState::Withdrawn => false,
        };
        *owed.entry(specs[id].origin.user).or_default() +=
            if is_paid { promise.price.0 } else { 0 };
    }
    for (user, owed) in owed {
        let spent = disk.accounts.get(&user).map_or(0, |account| account.spent.0);
        ensure!(spent == owed, "{user:?} has paid {spent} for promises worth {owed}");
    }
    Ok(())
}

/// And each only once, unless its owner tries again. A job that can't be requeued reclaims nothing.
pub fn only_reclaiming_tasks_are_evicted(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    let was_evicted = |run: &Run| matches!(disk.outcome(run.attempt), Some(Outcome::Evicted(_)));
    for run in &history.runs {
        let job = run.attempt.job;
        let was_retried = history.was_retried(job);
        let is_promised = disk.promises.get(&job).is_some_and(|it| it.state == PromiseState::Kept);
        let must_book = !specs[&job].requeue || is_promised && !was_retried;
        ensure!(!(must_book && run.reclaimed.any()), "{run:?} had to book its request");
        ensure!(!was_evicted(run) || run.reclaimed.any(), "{run:?} was evicted from its booking");
    }
    history.at_each_rerun(|earlier, later| {
        let was_retried = history.was_retried(later.attempt.job);
        let is_exposed_again = was_evicted(earlier) && later.reclaimed.any() && !was_retried;
        ensure!(!is_exposed_again, "{later:?} reclaims, after an eviction");
        Ok(())
    })
}

/// For a job that has a time limit, on a worker that keeps a reserve.
pub fn only_borrowers_are_displaced(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    for run in &history.runs {
        let Some(Outcome::Preempted { by }) = disk.outcome(run.attempt) else {
            continue;
        };
        ensure!(specs[&run.attempt.job].preemptible, "{run:?} was not preemptible");
        ensure!(
            specs[by].time_limit.is_some() && !specs[by].preemptible,
            "job {by} displaced {run:?}"
        );
        ensure!(history.capacities[run.machine].gpu_reserve() > 0, "{run:?} had borrowed nothing");
    }
    Ok(())
}

pub fn interactive_jobs_are_left_alone(history: &History, _: &Disk) -> Result<(), String> {
    let specs = history.specs();
    for run in history.runs.iter().filter(|run| specs[&run.attempt.job].interactive) {
        ensure!(run.yields.is_empty() && !run.reclaimed.any(), "{run:?} was interactive");
    }
    Ok(())
}

/// A tenth is kept for other traffic. The slack is for rounding.
pub fn no_link_is_promised_twice(history: &History, _: &Disk) -> Result<(), String> {
    for it in &history.divisions {
        ensure!(it.guaranteed <= 1.0001 && it.assured <= 0.9001, "{it:?} is overfull");
    }
    Ok(())
}

pub fn shares_reach_their_workers(history: &History, _: &Disk) -> Result<(), String> {
    let mut spells = BTreeMap::new();
    for it in &history.divisions {
        let (link, since) = spells.entry(it.machine).or_insert((None, it.at));
        if link.is_none() || *link != it.out_of_step_on {
            (*link, *since) = (it.out_of_step_on, it.at);
        }
        ensure!(it.at - *since <= LONGEST_OUT_OF_STEP, "{it:?} has been so since {since:?}");
    }
    Ok(())
}
