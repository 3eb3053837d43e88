//! The seeded fault test. `DUNLIN_SEEDS=17..18` replays one seed, and a wider range searches more.

use std::ops::Range;
use std::time::Duration;

use dunlin_core::{
    Bytes, Dependency, Eviction, Instant, Interruption, JobId, Outcome, PromiseState,
};
use dunlin_sim::cluster::checkers::{self, Checker};
use dunlin_sim::cluster::{Disk, History, Run, faults};

/// They reach what the usual ones don't: a gang in a series of plain jobs, a gang behind a probe
/// that is stranded, and a job that a retry makes short.
const RARE_SEEDS: [u64; 3] = [3033, 6171, 9045];

fn seeds() -> Range<u64> {
    let text = std::env::var("DUNLIN_SEEDS").unwrap_or("0..2000".into());
    let (first, end) = text.split_once("..").expect("DUNLIN_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_guarantees_hold_under_faults() {
    let complain = |seed| {
        let verdict = std::panic::catch_unwind(|| {
            let cluster = faults::play(seed);
            checkers::ALL.iter().try_for_each(|check| check(&cluster.history, &cluster.disk))
        });
        let complaint = verdict.unwrap_or(Err("it panicked".into())).err()?;
        Some(format!("seed {seed}: {complaint}"))
    };
    let complaints: Vec<_> = seeds().chain(RARE_SEEDS).filter_map(complain).take(10).collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
}

#[test]
fn a_seed_always_plays_out_the_same() {
    assert_eq!(faults::play(7).history, faults::play(7).history);
    assert_ne!(faults::play(7).history, faults::play(8).history);
}

#[test]
fn the_scenarios_reach_every_kind_of_trouble() {
    let clusters: Vec<_> = (0..60).map(faults::play).collect();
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
    let outlived_its_lease = |run: &Run| run.was_frozen && run.outcome == Some(Outcome::Signal(9));
    assert!(
        histories().any(|it| !it.silences.is_empty() && it.runs.iter().any(outlived_its_lease))
    );
}

#[test]
fn each_checker_notices_its_own_violation() {
    type Forgery = fn(&mut History, &mut Disk);
    let run_twice: Forgery = |history, _| history.runs.insert(0, history.runs[0].clone());
    let forgeries: [(Checker, Forgery); 17] = [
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
        let noticed = (0..60).map(faults::play).any(|mut cluster| {
            forge(&mut cluster.history, &mut cluster.disk);
            check(&cluster.history, &cluster.disk).is_err()
        });
        assert!(noticed, "checker {index} missed its forgery");
    }
}
