//! Whatever fails, no job or result is lost, and no task is harmed or repeated for it without need.

use std::collections::{BTreeMap, BTreeSet};

use dunlin_core::{AttemptId, Closure, Instant, Interruption, JobId, JobState, Outcome, TaskIndex};

use crate::cluster::{Disk, History};

pub fn acknowledged_jobs_are_kept(history: &History, disk: &Disk) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for (id, spec) in &history.acknowledged {
        ensure!(seen.insert(id), "id {id} was given out twice");
        ensure!(disk.jobs.get(id).is_some_and(|(stored, _)| stored == spec), "job {id} was lost");
    }
    Ok(())
}

pub fn results_are_stored_before_they_are_told(history: &History, _: &Disk) -> Result<(), String> {
    for (told, attempt) in &history.results_acknowledged {
        let stored = history.results_stored.get(attempt);
        ensure!(stored.is_some_and(|at| at <= told), "{attempt:?} was acknowledged too soon");
    }
    Ok(())
}

pub fn results_are_true(history: &History, disk: &Disk) -> Result<(), String> {
    let runs: BTreeMap<_, _> = history.runs.iter().map(|run| (run.attempt, run)).collect();
    let mut successes = BTreeMap::<JobId, u32>::new();
    for (attempt, ended) in &disk.attempts {
        if let Outcome::Exit(code) = ended.outcome {
            let truth = runs.get(attempt).and_then(|run| run.outcome.as_ref());
            ensure!(truth == Some(&ended.outcome), "{ended:?} was in fact {truth:?}");
            *successes.entry(attempt.job).or_default() += u32::from(code == 0);
        }
    }
    for attempt in runs.keys() {
        ensure!(disk.attempts.contains_key(attempt), "{attempt:?} has no result");
    }
    for (id, progress) in &disk.progress {
        let truth = successes.get(id).copied().unwrap_or(0);
        let has_rounds = disk.jobs[id].0.gang && progress.succeeded <= truth;
        ensure!(
            progress.succeeded == truth || has_rounds,
            "job {id} had {truth} successes, not {progress:?}"
        );
        ensure!(progress.running == 0, "job {id} still counts a running task");
    }
    Ok(())
}

/// Timeouts, evictions and displacements have checkers of their own.
pub fn tasks_are_ended_only_with_cause(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    for run in &history.runs {
        let (job, spec) = (run.attempt.job, specs[&run.attempt.job]);
        let has_cause = match disk.outcome(run.attempt) {
            Some(Outcome::WorkerLost) => {
                history.may_have_lost(run, history.results_stored[&run.attempt])
            }
            Some(Outcome::Cancelled) => {
                history.cancelled.contains(&job)
                    || history.interrupted.contains(&job)
                    || spec.gang
                    || spec.max_fails.is_some()
            }
            Some(Outcome::Signal(_)) => false,
            _ => true,
        };
        ensure!(has_cause, "{run:?} ended as {:?}", disk.outcome(run.attempt));
    }
    Ok(())
}

/// Or one that was dropped quietly would count as having ended.
pub fn jobs_are_closed_only_with_cause(history: &History, disk: &Disk) -> Result<(), String> {
    for (id, spec) in &history.acknowledged {
        let progress = &disk.progress[id];
        let has_cause = match progress.closed {
            None => progress.cancelled == 0 || history.interrupted.contains(id),
            Some(Closure::Cancelled) => history.cancelled.contains(id),
            Some(Closure::TooManyFailures) => {
                spec.max_fails.is_some_and(|most| progress.failed >= most)
                    || spec.gang && progress.failed > 0
            }
            Some(Closure::Dependency(parent)) => {
                spec.dependencies.iter().any(|it| it.on == parent && it.needs_success)
                    && (disk.state(parent) != Some(JobState::Succeeded)
                        || history.was_retried(parent))
            }
        };
        ensure!(has_cause, "job {id} ended as {progress:?}");
    }
    Ok(())
}

/// Its owner suspended it, or its worker's lease had run out.
pub fn tasks_freeze_only_with_cause(history: &History, _: &Disk) -> Result<(), String> {
    for run in history.runs.iter().filter(|run| !history.suspended.contains(&run.attempt.job)) {
        let mut leases = history.leases.iter().filter(|(_, machine)| *machine == run.machine);
        let has_lapsed = |at| !history.leases.is_empty() && !leases.any(|(it, _)| it.contains(&at));
        ensure!(run.first_frozen.is_none_or(has_lapsed), "{run:?} froze within its lease");
    }
    Ok(())
}

/// A crash of the server or a broken link is never cause, unless it is a gang's.
pub fn tasks_run_again_only_with_cause(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    let mut retries_spent = BTreeMap::<(JobId, TaskIndex), u32>::new();
    history.at_each_rerun(|earlier, later| {
        let (job, task) = (earlier.attempt.job, earlier.attempt.task);
        let between = |at: &Instant| (earlier.started..=later.started).contains(at);
        let owner_asked = history.retries.iter().any(|(at, id)| between(at) && *id == job);
        let spent = retries_spent.entry((job, task)).or_default();
        match disk.outcome(earlier.attempt) {
            None => return Err(format!("{earlier:?} ran again with no result on disk")),
            Some(_) if specs[&job].gang => {}
            Some(Outcome::Exit(0)) => return Err(format!("{earlier:?} succeeded and ran again")),
            Some(Outcome::WorkerLost) if !history.may_have_lost(earlier, later.started) => {
                return Err(format!("{earlier:?} was not lost"));
            }
            Some(Outcome::Requeued) => {
                let mut asked = history.interruptions.iter();
                let was_asked =
                    asked.any(|it| (it.1, it.2, it.3) == (job, task, Interruption::Requeue));
                ensure!(was_asked && specs[&job].requeue, "{earlier:?} was requeued unasked");
                *spent *= u32::from(!owner_asked);
            }
            Some(_) if owner_asked => *spent = 0,
            Some(Outcome::Evicted(_) | Outcome::Preempted { .. } | Outcome::Launch { .. }) => {}
            Some(Outcome::WorkerLost) => ensure!(specs[&job].requeue, "{earlier:?} was requeued"),
            Some(_) => *spent += 1,
        }
        ensure!(*spent <= specs[&job].retries, "{later:?} is one retry too many");
        Ok(())
    })
}

pub fn attempts_never_overlap(history: &History, _: &Disk) -> Result<(), String> {
    history.at_each_rerun(|earlier, later| {
        ensure!(earlier.ended <= later.started, "{later:?} started beside {earlier:?}");
        ensure!(earlier.attempt.number < later.attempt.number, "{later:?} reused a number");
        Ok(())
    })
}

/// Unless it may not be requeued, or was no longer wanted.
pub fn lost_tasks_run_again(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    for (lost, _) in disk.attempts.iter().filter(|(_, it)| it.outcome == Outcome::WorkerLost) {
        let is_wanted =
            disk.progress[&lost.job].closed.is_none() && !history.interrupted.contains(&lost.job);
        let later =
            AttemptId { number: lost.number + 1, ..*lost }..AttemptId { number: u32::MAX, ..*lost };
        let ran_again = disk.attempts.range(later).next().is_some();
        ensure!(ran_again || !is_wanted || !specs[&lost.job].requeue, "{lost:?} was given up");
    }
    Ok(())
}

/// And no process outlives it.
pub fn every_job_ends(history: &History, disk: &Disk) -> Result<(), String> {
    for (id, _) in &history.acknowledged {
        ensure!(disk.state(*id).is_some_and(JobState::has_ended), "job {id} never ended");
        let end = disk.progress[id].ended;
        ensure!(history.runs_of(*id).all(|run| Some(run.ended) <= end), "job {id} left a process");
    }
    Ok(())
}
