//! A job runs on the terms that its owner gave it.

use dunlin_core::{Interruption, JobState, Outcome};

use crate::cluster::machine::GRACE;
use crate::cluster::{Disk, History, SYNC_TIME};

/// One grant may have been on its way. The job's counts must add up, too.
pub fn cancelled_tasks_stay_so(history: &History, disk: &Disk) -> Result<(), String> {
    for &(at, job, task, with) in &history.interruptions {
        let is_undone =
            history.retries.iter().any(|(then, id)| *id == job && *then + SYNC_TIME >= at);
        let mut later =
            history.runs_of(job).filter(|run| run.attempt.task == task && run.started > at);
        ensure!(
            with != Interruption::Cancel || is_undone || later.nth(1).is_none(),
            "{task:?} of job {job} went on after it was cancelled"
        );
    }
    for (id, it) in disk.progress.iter().filter(|(_, progress)| progress.closed.is_none()) {
        let ended = it.succeeded + it.failed + it.cancelled;
        ensure!(ended == disk.jobs[id].0.tasks, "job {id} ended as {it:?}");
    }
    Ok(())
}

pub fn dependencies_come_first(history: &History, disk: &Disk) -> Result<(), String> {
    for (id, spec) in &history.acknowledged {
        let Some(first) = history.runs_of(*id).next() else { continue };
        for dependency in &spec.dependencies {
            let parent = dependency.on;
            let succeeded = disk.state(parent) == Some(JobState::Succeeded);
            ensure!(succeeded || !dependency.needs_success, "job {id} ran, though {parent} failed");
            // After any end, a parent that is retried may well run beside its dependent.
            let retried = history.was_retried(parent);
            let waited = history.runs_of(parent).all(|run| run.ended <= first.started);
            ensure!(waited || (retried && !dependency.needs_success), "job {id} passed {parent}");
        }
    }
    Ok(())
}

pub fn array_limits_hold(history: &History, _: &Disk) -> Result<(), String> {
    let specs = history.specs();
    history.at_each_start(|new, alive| {
        let job = new.attempt.job;
        let at_once = alive.iter().filter(|run| run.attempt.job == job).count() as u32;
        ensure!(
            specs[&job].max_running.is_none_or(|most| at_once <= most),
            "job {job} ran {at_once}"
        );
        Ok(())
    })
}

/// No run outlives its limit and the grace, and none is called late before its limit.
pub fn time_limits_hold(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    for run in &history.runs {
        let job = run.attempt.job;
        let ran = (run.ended - run.started).saturating_sub(run.frozen_for + run.yielded());
        let limit = specs[&job].time_limit;
        let in_time = limit.is_none_or(|limit| ran <= limit + GRACE);
        ensure!(in_time || history.extended.contains(&job), "{run:?} outlived its limit");
        let timed_out = disk.outcome(run.attempt) == Some(&Outcome::Timeout);
        ensure!(!timed_out || limit.is_some_and(|limit| ran >= limit), "{run:?} timed out early");
    }
    Ok(())
}

/// No round starts before the last has ended, and success is that of a whole round.
pub fn gangs_run_in_rounds(history: &History, disk: &Disk) -> Result<(), String> {
    for (id, spec) in history.acknowledged.iter().filter(|(_, spec)| spec.gang) {
        for (a, b) in history.runs_of(*id).flat_map(|a| history.runs_of(*id).map(move |b| (a, b))) {
            ensure!(
                a.attempt.number >= b.attempt.number || a.ended <= b.started,
                "{b:?} met {a:?}"
            );
        }
        let last = history.runs_of(*id).map(|run| run.attempt.number).max();
        let round = history.runs_of(*id).filter(|run| Some(run.attempt.number) == last);
        let successes = round.filter(|run| run.outcome == Some(Outcome::Exit(0))).count() as u32;
        let has_succeeded = disk.state(*id) == Some(JobState::Succeeded);
        ensure!(!has_succeeded || successes == spec.tasks, "gang {id} succeeded in pieces");
    }
    Ok(())
}
