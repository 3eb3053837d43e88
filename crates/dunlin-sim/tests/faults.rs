//! The seeded fault test. `DUNLIN_SEEDS=17..18` replays one seed, and a wider range searches more.

use std::ops::Range;
use std::time::Duration;

use dunlin_core::{
    Bytes, Dependency, Eviction, Instant, Interruption, JobId, LinkId, Outcome, PromiseState,
    Settings,
};
use dunlin_sim::cluster::checkers::{self, Checker};
use dunlin_sim::cluster::{Cluster, Disk, History, Run, chaos};
use dunlin_sim::lab;
use rayon::prelude::*;

/// They reach what the usual ones don't: a gang in a series of plain jobs, a gang behind a probe
/// that is stranded, and a job that a retry makes short.
const RARE_SEEDS: [u64; 3] = [3033, 6171, 9045];

/// Every so many are played twice, to see that they play out the same.
const REPEATED: u64 = 50;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("DUNLIN_SEEDS") else { return usual };
    let (first, end) = text.split_once("..").expect("DUNLIN_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[track_caller]
fn assert_sound(seeds: impl ParallelIterator<Item = u64>, play: fn(u64) -> Cluster) {
    let judge = |seed: u64| -> Result<(), String> {
        let cluster = play(seed);
        checkers::check(&cluster)?;
        let is_same = !seed.is_multiple_of(REPEATED) || play(seed).history == cluster.history;
        if is_same { Ok(()) } else { Err("it played out in two ways".into()) }
    };
    let complain = |seed| {
        let verdict = std::panic::catch_unwind(|| judge(seed)).unwrap_or(Err("it panicked".into()));
        Some(format!("seed {seed}: {}", verdict.err()?))
    };
    let complaints: Vec<_> = seeds.filter_map(complain).take_any(10).collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
}

/// Two minutes of it, with a fault every 2, 6 or 20 seconds.
fn troubled_lab(seed: u64) -> Cluster {
    let settings = Settings::from_toml(lab::SETTINGS).unwrap();
    let gap = Duration::from_secs([2, 6, 20][seed as usize % 3]);
    let cluster = lab::play(seed, Duration::from_secs(120), &settings, Some(gap)).cluster;
    // Only a machine on which launches fail can make one of the lab's jobs fail.
    for (id, _) in cluster.disk.progress.iter().filter(|(_, it)| it.failed > 0) {
        let mut results = cluster.disk.attempts.values().filter(|it| it.attempt.job == *id);
        assert!(results.any(|it| matches!(it.outcome, Outcome::Launch { .. })), "job {id} failed");
    }
    cluster
}

#[test]
fn the_guarantees_hold_in_chaos() {
    assert_sound(seeds(0..1500).into_par_iter().chain(RARE_SEEDS), chaos::play);
}

#[test]
fn the_guarantees_hold_in_the_lab() {
    assert_sound(seeds(0..200).into_par_iter(), troubled_lab);
}

#[test]
fn every_method_has_work_in_the_lab() {
    let clusters: Vec<_> = (0..12).map(troubled_lab).collect();
    let runs = || clusters.iter().flat_map(|cluster| &cluster.history.runs);
    assert!(runs().any(|run| !run.yields.is_empty()));
    assert!(runs().any(|run| run.reclaimed.cpu) && runs().any(|run| run.reclaimed.mem));
    assert!(
        runs().any(|run| run.outcome.is_none()) && runs().any(|run| run.first_frozen.is_some())
    );
    let mut results = clusters.iter().flat_map(|cluster| cluster.disk.attempts.values());
    assert!(results.any(|it| matches!(it.outcome, Outcome::Evicted(_))));
    assert!(clusters.iter().all(|cluster| !cluster.disk.promises.is_empty()));
    let mut divisions = clusters.iter().flat_map(|cluster| &cluster.history.divisions);
    assert!(divisions.any(|it| it.guaranteed > 0.99));
    assert_ne!(clusters[0].history.runs, clusters[3].history.runs);
}

#[test]
fn chaos_reaches_every_kind_of_trouble() {
    let clusters: Vec<_> = (0..60).map(chaos::play).collect();
    let outcomes = || clusters.iter().flat_map(|cluster| cluster.disk.attempts.values());
    for outcome in [
        Outcome::Exit(1),
        Outcome::Timeout,
        Outcome::WorkerLost,
        Outcome::Cancelled,
        Outcome::Requeued,
    ] {
        assert!(outcomes().any(|ended| ended.outcome == outcome), "no {outcome:?}");
    }
    assert!(outcomes().any(|ended| ended.outcome == Outcome::Evicted(Eviction::Pressure)));
    assert!(clusters.iter().map(|cluster| cluster.history.server_crashes).sum::<u32>() > 100);
    let promises = || clusters.iter().flat_map(|cluster| cluster.disk.promises.values());
    for state in [PromiseState::Kept, PromiseState::Missed, PromiseState::Forfeited] {
        assert!(promises().any(|promise| promise.state == state), "no promise was {state:?}");
    }
    let runs = || clusters.iter().flat_map(|cluster| &cluster.history.runs);
    assert!(runs().any(|run| !run.frozen_for.is_zero()));
    assert!(runs().any(|run| !run.yields.is_empty()));
    assert!(runs().any(|run| run.reclaimed.cpu) && runs().any(|run| run.reclaimed.mem));
    assert!(outcomes().any(|ended| matches!(ended.outcome, Outcome::Preempted { .. })));
    let histories = || clusters.iter().map(|cluster| &cluster.history);
    assert!(
        histories().any(|it| it.dispatched.len() > 20)
            && histories().any(|it| it.adopted.len() > 2)
    );
    let outlived_its_lease =
        |run: &Run| run.first_frozen.is_some() && run.outcome == Some(Outcome::Signal(9));
    assert!(
        histories().any(|it| !it.silences.is_empty() && it.runs.iter().any(outlived_its_lease))
    );
}

#[test]
fn each_checker_notices_its_own_violation() {
    type Forgery = fn(&mut History, &mut Disk);
    let run_twice: Forgery = |history, _| history.runs.insert(0, history.runs[0].clone());
    let forgeries: [(Checker, Forgery); checkers::ALL.len()] = [
        (checkers::results_are_stored_before_they_are_told, |history, _| {
            history.results_stored.values_mut().for_each(|at| at.0 += 1);
        }),
        (checkers::tasks_are_ended_only_with_cause, |history, _| history.cancelled.clear()),
        (checkers::jobs_are_closed_only_with_cause, |history, _| history.cancelled.clear()),
        (checkers::tasks_freeze_only_with_cause, |history, _| history.suspended.clear()),
        (checkers::lost_tasks_run_again, |_, disk| disk.attempts.retain(|it, _| it.number == 1)),
        (checkers::no_link_is_promised_twice, |history, _| {
            history.divisions.iter_mut().for_each(|it| it.assured *= 1.01)
        }),
        (checkers::shares_reach_their_workers, |history, _| {
            history.divisions.iter_mut().for_each(|it| it.out_of_step_on = Some(LinkId(0)))
        }),
        (checkers::only_borrowers_are_displaced, |history, _| {
            history.acknowledged.iter_mut().for_each(|(_, spec)| spec.preemptible = false);
        }),
        (checkers::interactive_jobs_are_left_alone, |history, _| {
            history.acknowledged.iter_mut().for_each(|(_, spec)| spec.interactive = true);
        }),
        (checkers::cancelled_tasks_stay_so, |history, _| {
            let cancel =
                |run: &Run| (Instant(0), run.attempt.job, run.attempt.task, Interruption::Cancel);
            history.interruptions.extend(history.runs.iter().map(cancel));
        }),
        (checkers::gangs_run_in_rounds, |history, _| {
            history.acknowledged.iter_mut().for_each(|(_, spec)| spec.gang = true);
        }),
        (checkers::tasks_run_where_they_may, |history, _| history.capacities.reverse()),
        (checkers::quotas_hold, |history, _| history.quotas.values_mut().for_each(|it| it.0 /= 2)),
        (checkers::only_reclaiming_tasks_are_evicted, |history, _| {
            history.runs.iter_mut().for_each(|run| run.reclaimed.mem = true);
        }),
        (checkers::promises_are_settled, |_, disk| disk.accounts.clear()),
        (checkers::acknowledged_jobs_are_kept, |history, _| history.acknowledged[1].0 = JobId(1)),
        (checkers::attempts_never_overlap, run_twice),
        (checkers::tasks_run_again_only_with_cause, |history, _| history.worker_kills.clear()),
        (checkers::nothing_is_double_booked, |history, _| history.runs[0].request.mem = Bytes::MAX),
        (checkers::every_job_ends, |history, _| history.runs[0].ended = Instant::NEVER),
        (checkers::results_are_true, |_, disk| drop(disk.attempts.pop_first())),
        (checkers::dependencies_come_first, |history, _| {
            for (id, spec) in &mut history.acknowledged {
                spec.dependencies.push(Dependency { on: *id, needs_success: false });
            }
        }),
        (checkers::array_limits_hold, |history, _| {
            history.acknowledged.iter_mut().for_each(|(_, spec)| spec.max_running = Some(1));
        }),
        (checkers::time_limits_hold, |history, _| {
            let limit = Some(Duration::from_secs(3600));
            history.acknowledged.iter_mut().for_each(|(_, spec)| spec.time_limit = limit);
        }),
    ];
    for (index, (check, forge)) in forgeries.into_iter().enumerate() {
        let noticed = (0..60).map(chaos::play).any(|mut cluster| {
            forge(&mut cluster.history, &mut cluster.disk);
            check(&cluster.history, &cluster.disk).is_err()
        });
        assert!(noticed, "checker {index} missed its forgery");
    }
}
