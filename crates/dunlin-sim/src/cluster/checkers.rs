//! The guarantees, each as a check of a finished scenario.
//!
//! They see only the history and the disk, and share no logic with what they judge.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dunlin_core::{
    Instant, Interruption, JobId, JobSpec, JobState, Outcome, PromiseState, TaskIndex, UserId,
};

use super::SYNC_TIME;
use super::machine::GRACE;
use super::{Disk, History, Run};

pub type Checker = fn(&History, &Disk) -> Result<(), String>;

pub const ALL: [Checker; 17] = [
    acknowledged_jobs_are_kept,
    attempts_never_overlap,
    tasks_run_again_only_with_cause,
    cancelled_tasks_stay_so,
    nothing_is_double_booked,
    every_job_ends,
    results_are_true,
    dependencies_come_first,
    array_limits_hold,
    time_limits_hold,
    promises_are_settled,
    only_reclaiming_tasks_are_evicted,
    gangs_run_in_rounds,
    tasks_run_where_they_may,
    quotas_hold,
    only_borrowers_are_displaced,
    interactive_jobs_are_left_alone,
];

macro_rules! ensure {
    ($condition:expr, $($complaint:tt)*) => {
        if !$condition {
            return Err(format!($($complaint)*));
        }
    };
}

pub fn acknowledged_jobs_are_kept(history: &History, disk: &Disk) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for (id, spec) in &history.acknowledged {
        ensure!(seen.insert(id), "id {id} was given out twice");
        ensure!(disk.jobs.get(id).is_some_and(|(stored, _)| stored == spec), "job {id} was lost");
    }
    Ok(())
}

pub fn attempts_never_overlap(history: &History, _: &Disk) -> Result<(), String> {
    for_each_rerun(history, |earlier, later| {
        ensure!(earlier.ended <= later.started, "{later:?} started beside {earlier:?}");
        ensure!(earlier.attempt.number < later.attempt.number, "{later:?} reused a number");
        Ok(())
    })
}

/// A crash of the server or a broken link is never cause, unless it is a gang's.
pub fn tasks_run_again_only_with_cause(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = specs(history);
    let mut retries_spent = BTreeMap::<(JobId, TaskIndex), u32>::new();
    for_each_rerun(history, |earlier, later| {
        let (job, task) = (earlier.attempt.job, earlier.attempt.task);
        let between = |at: &Instant| (earlier.started..=later.started).contains(at);
        let killed =
            history.worker_kills.iter().any(|(at, m)| between(at) && *m == earlier.machine);
        let was_silent = history.silences.iter().any(|(spell, machine)| {
            *machine == earlier.machine
                && spell.start <= later.started
                && earlier.started <= spell.end
        });
        let owner_asked = history.retries.iter().any(|(at, id)| between(at) && *id == job);
        let spent = retries_spent.entry((job, task)).or_default();
        match disk.attempts.get(&earlier.attempt).map(|ended| &ended.outcome) {
            None => return Err(format!("{earlier:?} ran again with no result on disk")),
            Some(_) if specs[&job].gang => {}
            Some(Outcome::Exit(0)) => return Err(format!("{earlier:?} succeeded and ran again")),
            Some(Outcome::WorkerLost) if !killed && !was_silent => {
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

pub fn nothing_is_double_booked(history: &History, disk: &Disk) -> Result<(), String> {
    history.at_each_start(|new, alive| {
        let here: Vec<_> = alive.iter().filter(|run| run.machine == new.machine).collect();
        let sum = |amount: &dyn Fn(&Run) -> u64| here.iter().map(|run| amount(run)).sum::<u64>();
        let capacity = &history.capacities[new.machine];

        // A task that has been suspended or is being ended may have lent out its CPUs, and a
        // promised one may start on top of any lane.
        let is_promised = |run: &Run| disk.promises.contains_key(&run.attempt.job);
        let keeps_cpus = |run: &Run| {
            !run.was_frozen && run.signals.is_empty() && !is_promised(run) && !run.reclaimed.cpu
        };
        let cpus = sum(&|run| if keeps_cpus(run) { run.request.cpus.0 } else { 0 });
        let lane = (capacity.cpus.as_cpus() * history.express_share).ceil() as u64 * 1000;
        // After a stall, the lane opens once more.
        let may_have_stalled =
            here.iter().any(|run| new.started - run.started >= Duration::from_secs(9));
        let lanes = if may_have_stalled { 2 * lane } else { lane };
        ensure!(cpus <= capacity.cpus.0 + lanes, "{new:?} overbooked the CPUs");
        let mem = sum(&|run| if run.reclaimed.mem { 0 } else { run.request.mem.0 });
        ensure!(mem <= capacity.mem.0, "{new:?} overbooked memory");
        for (name, _) in new.request.named.iter() {
            let used = sum(&|run| run.request.named.count(name));
            ensure!(used <= capacity.named.count(name), "{new:?} overbooked {name}");
        }
        let gpus: BTreeSet<_> = here.iter().flat_map(|run| &run.gpus).collect();
        ensure!(gpus.len() as u64 == sum(&|run| run.request.gpus), "{new:?} shares a GPU");
        ensure!(gpus.iter().all(|gpu| u64::from(**gpu) < capacity.gpus), "{new:?} invented a GPU");
        Ok(())
    })
}

pub fn every_job_ends(history: &History, disk: &Disk) -> Result<(), String> {
    for (id, _) in &history.acknowledged {
        ensure!(disk.state(*id).is_some_and(JobState::has_ended), "job {id} never ended");
        let end = disk.progress[id].ended;
        ensure!(history.runs_of(*id).all(|run| Some(run.ended) <= end), "job {id} left a process");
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

pub fn dependencies_come_first(history: &History, disk: &Disk) -> Result<(), String> {
    for (id, spec) in &history.acknowledged {
        let Some(first) = history.runs_of(*id).next() else { continue };
        for dependency in &spec.dependencies {
            let parent = dependency.on;
            let succeeded = disk.state(parent) == Some(JobState::Succeeded);
            ensure!(succeeded || !dependency.needs_success, "job {id} ran, though {parent} failed");
            // After any end, a parent that is retried may well run beside its dependent.
            let retried = history.retries.iter().any(|(_, job)| *job == parent);
            let waited = history.runs_of(parent).all(|run| run.ended <= first.started);
            ensure!(waited || (retried && !dependency.needs_success), "job {id} passed {parent}");
        }
    }
    Ok(())
}

pub fn array_limits_hold(history: &History, _: &Disk) -> Result<(), String> {
    let specs = specs(history);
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
    let specs = specs(history);
    for run in &history.runs {
        let job = run.attempt.job;
        let ran = (run.ended - run.started).saturating_sub(run.frozen_for + run.yielded());
        let limit = specs[&job].time_limit;
        let in_time = limit.is_none_or(|limit| ran <= limit + GRACE);
        ensure!(in_time || history.extended.contains(&job), "{run:?} outlived its limit");
        let timed_out =
            disk.attempts.get(&run.attempt).is_some_and(|e| e.outcome == Outcome::Timeout);
        ensure!(!timed_out || limit.is_some_and(|limit| ran >= limit), "{run:?} timed out early");
    }
    Ok(())
}

/// Each has a true verdict, and its owner has paid for it unless it was missed or withdrawn. The
/// balances must not refill.
pub fn promises_are_settled(history: &History, disk: &Disk) -> Result<(), String> {
    let (specs, mut owed) = (specs(history), BTreeMap::<UserId, u64>::new());
    for (id, promise) in &disk.promises {
        let was_retried = history.retries.iter().any(|(_, job)| job == id);
        let was_late = history.runs_of(*id).any(|run| run.ended > promise.deadline);
        let is_paid = match promise.state {
            PromiseState::Open => return Err(format!("job {id}'s promise was never settled")),
            PromiseState::Kept if was_late && !was_retried => {
                return Err(format!("job {id} was late, and its promise counts as kept"));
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
    let specs = specs(history);
    let was_evicted = |run: &Run| {
        disk.attempts.get(&run.attempt).is_some_and(|it| matches!(it.outcome, Outcome::Evicted(_)))
    };
    for run in &history.runs {
        let job = run.attempt.job;
        let was_retried = history.retries.iter().any(|(_, retried)| *retried == job);
        let is_promised = disk.promises.get(&job).is_some_and(|it| it.state == PromiseState::Kept);
        let must_book = !specs[&job].requeue || is_promised && !was_retried;
        ensure!(!(must_book && run.reclaimed.any()), "{run:?} had to book its request");
        ensure!(!was_evicted(run) || run.reclaimed.any(), "{run:?} was evicted from its booking");
    }
    for_each_rerun(history, |earlier, later| {
        let was_retried = history.retries.iter().any(|(_, job)| *job == later.attempt.job);
        let is_exposed_again = was_evicted(earlier) && later.reclaimed.any() && !was_retried;
        ensure!(!is_exposed_again, "{later:?} reclaims, after an eviction");
        Ok(())
    })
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

pub fn tasks_run_where_they_may(history: &History, _: &Disk) -> Result<(), String> {
    let specs = specs(history);
    for run in &history.runs {
        let (spec, worker) =
            (specs[&run.attempt.job], history.capacities[run.machine].named.affinity());
        for (name, value) in &spec.request.named.affinity().labels {
            ensure!(worker.labels.get(name) == Some(value), "{run:?} needed {name}={value}");
        }
        ensure!(worker.user.is_none_or(|only| only == spec.origin.user), "{run:?} is a stranger's");
        let serves = |gpu: &u16| {
            let (needs, card) =
                (spec.request.named.affinity().needs.as_ref(), worker.cards.get(usize::from(*gpu)));
            needs.is_none_or(|needs| Some(needs) == card)
        };
        ensure!(run.gpus.iter().all(serves) && !run.met_outsider, "{run:?} had the wrong GPU");
    }
    Ok(())
}

/// By the tasks that have no promise.
pub fn quotas_hold(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = specs(history);
    let owner = |run: &Run| specs[&run.attempt.job].origin.user;
    history.at_each_start(|new, alive| {
        let theirs = alive.iter().filter(|run| owner(run) == owner(new));
        let ordinary = theirs.filter(|run| !disk.promises.contains_key(&run.attempt.job));
        let cpus: u64 = ordinary.map(|run| run.request.cpus.0).sum();
        ensure!(
            history.quotas.get(&owner(new)).is_none_or(|most| cpus <= most.0),
            "{new:?} broke a quota"
        );
        Ok(())
    })
}

/// For a job that has a time limit, on a worker that keeps a reserve.
pub fn only_borrowers_are_displaced(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = specs(history);
    for run in &history.runs {
        let Some(Outcome::Preempted { by }) = disk.attempts.get(&run.attempt).map(|it| &it.outcome)
        else {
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
    let specs = specs(history);
    for run in history.runs.iter().filter(|run| specs[&run.attempt.job].interactive) {
        ensure!(run.yields.is_empty() && !run.reclaimed.any(), "{run:?} was interactive");
    }
    Ok(())
}

fn specs(history: &History) -> BTreeMap<JobId, &JobSpec> {
    history.acknowledged.iter().map(|(id, spec)| (*id, spec)).collect()
}

fn for_each_rerun(
    history: &History,
    mut check: impl FnMut(&Run, &Run) -> Result<(), String>,
) -> Result<(), String> {
    let tasks = history.runs_by_task();
    tasks.values().flat_map(|runs| runs.windows(2)).try_for_each(|pair| check(pair[0], pair[1]))
}
