//! Who goes next, and what becomes of a job, on a cluster with no faults but those named.

use dunlin_core::Policy::Easy;
use dunlin_core::{
    Bytes, Closure, Dependency, JobId, JobSpec, JobState, MilliCpus, Policy, Refusal, Resources,
    Shortfall, Wait, Warning,
};
use dunlin_sim::cluster::{Cluster, Program};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::scenario::{Scenario, fails, job, limited, secs, takes, under, worker};

#[test]
fn the_first_to_come_is_served_first_unless_priority_says_otherwise() {
    let mut cluster = worker(Easy, 2);
    let first = cluster.add(job(3, 1), takes(10.0));
    let second = cluster.add(job(2, 1), takes(10.0));
    let urgent = cluster.add(JobSpec { priority: 1, ..job(1, 1) }, takes(10.0));
    assert_eq!(cluster.starts(first), [0, 0, 10]);
    assert_eq!(cluster.starts(urgent), [10]);
    assert_eq!(cluster.starts(second), [20, 20]);
}

#[test]
fn only_a_job_that_ends_in_time_passes_a_wide_one() {
    let mut cluster = worker(Easy, 4);
    cluster.add(limited(101.0, job(1, 2)), takes(100.0));
    let wide = cluster.add(job(1, 4), takes(10.0));
    let long = cluster.add(limited(200.0, job(1, 1)), takes(5.0));
    let unknown = cluster.add(job(1, 1), takes(5.0));
    let short = cluster.add(limited(50.0, job(1, 1)), takes(5.0));
    assert!(matches!(cluster.why(unknown), Some(Wait::Reserved { job, .. }) if job == wide));
    assert_eq!([short, wide, long, unknown].map(|id| cluster.starts(id)[0]), [0, 100, 110, 110]);
}

#[test]
fn a_stream_of_small_jobs_never_starves_a_wide_one() {
    let honest = limited(8.0, job(1, 1));
    let lying = JobSpec { estimate: Some(secs(0.5)), ..job(1, 1) };
    for small in [job(1, 1), honest, lying] {
        let mut cluster = worker(Easy, 4);
        let mut wide = JobId(0);
        for second in 0..300 {
            cluster.add(small.clone(), takes(7.0));
            if second == 2 {
                wide = cluster.add(job(1, 4), takes(1.0));
            }
            cluster.run_for(secs(1.0));
        }
        // Those before it end at 9, and the last that could pass it 7 s later.
        assert!(cluster.starts(wide)[0] <= 16, "{small:?}");
    }
}

#[test]
fn a_task_that_never_ends_does_not_make_a_job_wait_that_fits_beside_it() {
    let mut cluster = worker(Easy, 4);
    cluster.add(job(1, 1), takes(1e6));
    cluster.add(job(3, 1), takes(10.0));
    let wide = cluster.add(job(1, 3), takes(1.0));
    cluster.add(job(1000, 1), takes(7.0));
    assert_eq!(cluster.starts(wide), [10]);
}

#[test]
fn jobs_use_what_a_waiting_job_does_not_need() {
    let mut cluster = worker(Easy, 4);
    let on_gpu = JobSpec::new(1, Resources { gpus: 1, ..Resources::cpus(1) });
    let holder = cluster.add(on_gpu.clone(), takes(100.0));
    let waiter = cluster.add(on_gpu, takes(100.0));
    let plain = cluster.add(job(2, 1), takes(1000.0));
    let Some(Wait::Resources { shortfall, holder: named, .. }) = cluster.why(waiter) else {
        panic!()
    };
    assert_eq!((shortfall, named), (Shortfall::Gpus { wanted: 1, available: 0 }, Some(holder)));
    assert_eq!((cluster.starts(plain), cluster.starts(waiter)), (vec![0, 0], vec![100]));
}

#[test]
fn the_cpus_that_an_array_can_never_use_go_to_later_jobs() {
    let mut cluster = worker(Easy, 8);
    let array = cluster.add(job(6, 3), takes(10.0));
    let later = cluster.add(job(2, 1), takes(100.0));
    assert_eq!(cluster.starts(later), [0, 0]);
    assert_eq!(cluster.starts(array), [0, 0, 10, 10, 20, 20]);
}

#[test]
fn fractions_of_a_cpu_add_up() {
    let mut cluster = worker(Easy, 1);
    let quarter = Resources { cpus: MilliCpus(250), ..Resources::default() };
    let id = cluster.add(JobSpec::new(5, quarter), takes(10.0));
    assert_eq!(cluster.starts(id), [0, 0, 0, 0, 10]);
}

#[test]
fn short_tasks_start_in_order_without_waiting_for_the_disk() {
    let mut cluster = worker(Easy, 2);
    let id = cluster.add(job(10_000, 1), takes(0.001));
    // A sync takes twice as long as a task, so one for each would make it 15 s.
    assert_eq!(cluster.starts(id).last(), Some(&5));
    assert!(cluster.history.runs.is_sorted_by_key(|run| run.attempt.task));
}

#[test]
fn fetching_ahead_lets_nothing_pass_that_could_not_have_otherwise() {
    for seed in 0..200 {
        let (mut random, mut cluster) = (ChaCha8Rng::seed_from_u64(seed), worker(Easy, 3));
        // With no limits and one resource there is no gap that is safe to fill.
        for _ in 0..100 {
            let runtime = [0.001, 0.001, 0.02, 5.0][random.random_range(0..4)];
            cluster.add(job(1, random.random_range(1..=3)), takes(runtime));
        }
        cluster.run_until_quiet();
        assert!(cluster.history.runs.is_sorted_by_key(|run| run.attempt.job), "seed {seed}");
    }
}

#[test]
fn tasks_that_were_fetched_ahead_make_way_for_an_urgent_job() {
    let mut cluster = worker(Easy, 1);
    cluster.add(job(200, 1), takes(0.001));
    cluster.add(job(50, 1), takes(10.0));
    cluster.run_for(secs(5.0));
    let urgent = cluster.add(JobSpec { priority: 1, ..job(1, 1) }, takes(1.0));
    assert_eq!(cluster.starts(urgent), [10]);
}

#[test]
fn tasks_that_were_fetched_ahead_move_to_a_worker_that_falls_idle() {
    let mut cluster = Cluster::new(under(Easy), &[Resources::cpus(1), Resources::cpus(1)]);
    cluster.add(job(1, 1), takes(5.0));
    cluster.add(job(200, 1), takes(0.001));
    let long = cluster.add(job(2, 1), takes(100.0));
    assert_eq!(cluster.starts(long), [0, 5]);
}

#[test]
fn a_request_that_no_worker_can_hold_is_refused_naming_the_largest() {
    let mut cluster = Cluster::new(under(Easy), &[2, 8, 4].map(Resources::cpus));
    let refusal = cluster.submit(job(1, 9), takes(1.0)).unwrap_err().to_string();
    assert!(refusal.contains("9 CPUs, but the largest worker, worker-1, has 8"), "{refusal}");
}

#[test]
fn a_task_that_books_no_memory_waits_while_memory_is_short() {
    let mut cluster = worker(Easy, 4);
    cluster.set_memory_free(0, Bytes(0));
    cluster.run_for(secs(0.01));
    let unbooked = cluster.add(job(1, 1), takes(1.0));
    let booked =
        cluster.add(JobSpec::new(1, Resources { mem: Bytes(1), ..Resources::cpus(1) }), takes(1.0));
    cluster.run_for(secs(20.0));
    assert!(matches!(cluster.why(unbooked), Some(Wait::MemoryShort { .. })));
    cluster.set_memory_free(0, Bytes::MAX);
    assert_eq!((cluster.starts(booked), cluster.starts(unbooked)), (vec![0], vec![20]));
}

#[test]
fn a_failure_runs_down_a_long_chain_and_retries_mend_it() {
    let after =
        |on| JobSpec { dependencies: vec![Dependency { on, needs_success: true }], ..job(1, 1) };
    let mut cluster = worker(Easy, 1);
    let root = cluster.add(job(1, 1), fails(1));
    let child = cluster.add(after(root), takes(1.0));
    let leaf = (0..20_000).fold(child, |parent, _| cluster.add(after(parent), takes(1.0)));
    cluster.run_until_quiet();
    assert_eq!(cluster.disk.progress[&leaf].closed, Some(Closure::Dependency(JobId(leaf.0 - 1))));

    assert_eq!(cluster.retry(child), Err(Refusal::FailedDependency { job: child, parent: root }));
    cluster.retry(root).and_then(|()| cluster.retry(child)).unwrap();
    assert_eq!(cluster.starts(child), [2]);
}

#[test]
fn retries_are_spent_on_failures_but_not_on_lost_workers() {
    let mut cluster = worker(Easy, 1);
    let id = cluster.add(JobSpec { retries: 2, ..job(1, 1) }, fails(99));
    cluster.run_for(secs(0.5));
    cluster.kill_worker(0);
    assert_eq!(cluster.starts(id).len(), 4);
    assert_eq!(cluster.disk.state(id), Some(JobState::Failed));
}

#[test]
fn a_job_gives_up_at_its_most_failures() {
    let mut cluster = worker(Easy, 1);
    let id = cluster.add(JobSpec { max_fails: Some(3), ..job(100, 1) }, fails(1));
    assert_eq!(cluster.starts(id).len(), 3);
    let counts = cluster.disk.progress[&id].counts(100);
    assert_eq!((counts.failed, counts.cancelled), (3, 97));
    assert_eq!(cluster.disk.state(id), Some(JobState::Failed));
}

#[test]
fn a_limit_brings_a_warning_then_sigterm_then_sigkill_and_moves_when_extended() {
    let mut cluster = worker(Easy, 1);
    let spec = JobSpec { warning: Some(Warning { signal: 10, before: secs(5.0) }), ..job(1, 1) };
    let id = cluster.add(limited(20.0, spec), Program { ignores_sigterm: true, ..takes(1000.0) });
    cluster.run_for(secs(17.0));
    cluster.extend(id, secs(50.0)).unwrap();
    cluster.run_until_quiet();
    let signals =
        cluster.history.runs[0].signals.iter().map(|(at, signal)| (at.0 / 1_000_000, *signal));
    assert_eq!(signals.collect::<Vec<_>>(), [(15, 10), (45, 10), (50, 15), (60, 9)]);
}

#[test]
fn a_suspended_job_lends_its_cpus_but_keeps_its_memory_and_its_time() {
    let mut cluster = worker(Easy, 1);
    let hungry = JobSpec::new(1, Resources { mem: Bytes(6 << 30), ..Resources::cpus(1) });
    let suspended = cluster.add(limited(11.0, hungry.clone()), takes(10.0));
    let rival = cluster.add(hungry, takes(1.0));
    let light = cluster.add(job(1, 1), takes(1.0));
    cluster.run_for(secs(4.0));
    cluster.set_suspended(suspended, true).unwrap();
    cluster.run_for(secs(100.0));
    cluster.set_suspended(suspended, false).unwrap();
    assert_eq!((cluster.starts(light), cluster.starts(rival)), (vec![4], vec![110]));
    assert_eq!(cluster.disk.state(suspended), Some(JobState::Succeeded));
}

#[test]
fn under_every_policy_a_job_that_waits_for_a_suspended_one_holds_up_nobody() {
    for policy in Policy::ALL {
        let mut cluster = worker(policy, 4);
        let on_gpu = JobSpec::new(1, Resources { gpus: 1, ..Resources::cpus(1) });
        let holder = cluster.add(on_gpu.clone(), takes(100.0));
        cluster.run_for(secs(1.0));
        cluster.add(on_gpu, takes(1.0));
        let plain = cluster.add(job(1, 4), takes(1.0));
        cluster.set_suspended(holder, true).unwrap();
        assert_eq!(cluster.starts(plain), [1], "{policy}");
    }
}

#[test]
fn under_every_policy_a_suspended_job_lends_all_its_cpus() {
    for policy in Policy::ALL {
        let mut cluster = worker(policy, 4);
        let suspended = cluster.add(job(4, 1), takes(100.0));
        cluster.run_for(secs(1.0));
        cluster.set_suspended(suspended, true).unwrap();
        let next = cluster.add(job(1, 1), takes(1.0));
        assert_eq!(cluster.starts(next), [1], "{policy}");
    }
}

#[test]
fn under_every_policy_an_extension_costs_a_job_no_place() {
    for policy in Policy::ALL {
        let mut cluster = worker(policy, 4);
        cluster.add(job(1, 3), takes(10.0));
        cluster.run_for(secs(1.0));
        let [first, second] = [1, 2].map(|_| cluster.add(limited(20.0, job(1, 4)), takes(10.0)));
        cluster.run_for(secs(1.0));
        cluster.extend(first, secs(30.0)).unwrap();
        assert_eq!([first, second].map(|id| cluster.starts(id)[0]), [10, 20], "{policy}");
    }
}

#[test]
fn why_names_the_job_at_the_head_of_a_workers_queue() {
    let mut cluster = worker(Policy::Sparrow, 4);
    let [_, wide, narrow] = [3, 4, 1].map(|cpus| cluster.add(job(1, cpus), takes(10.0)));
    cluster.run_for(secs(1.0));
    assert_eq!(cluster.why(narrow), Some(Wait::Probes { is_long: false, behind: Some(wide) }));
}
