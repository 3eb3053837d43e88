//! Who goes next under `auto`, with no express lane.

use dunlin_core::{Bytes, JobId, JobSpec, Resources, Rules, Share, Wait};
use dunlin_sim::cluster::Cluster;

use crate::scenario::{Scenario, by, job, limited, running, secs, takes};

fn worker(cpus: u64) -> Cluster {
    let rules = Rules { express_share: Share::default(), ..Rules::default() };
    Cluster::new(rules, &[Resources { mem: Bytes(8 << 30), gpus: 1, ..Resources::cpus(cpus) }])
}

/// The seconds that the jobs' tasks ran for, up to that time.
fn served(cluster: &Cluster, jobs: &[JobId], until: f64) -> f64 {
    let runs = jobs.iter().flat_map(|job| cluster.history.runs_of(*job));
    runs.map(|run| ((run.ended.0 as f64 / 1e6).min(until) - run.started.0 as f64 / 1e6).max(0.0))
        .sum()
}

#[test]
fn least_work_left_goes_first_unless_priority_says_otherwise() {
    let mut cluster = worker(1);
    cluster.add(job(1, 1), takes(1.0));
    let [many, limited, few] =
        [job(6, 1), limited(40.0, job(1, 1)), job(2, 1)].map(|it| cluster.add(it, takes(1.0)));
    let urgent = cluster.add(JobSpec { priority: 1, ..job(9, 1) }, takes(1.0));
    assert!(matches!(cluster.why(many), Some(Wait::Resources { before: 3, .. })));
    assert_eq!([urgent, few, limited, many].map(|id| cluster.starts(id)[0]), [1, 10, 12, 13]);
}

#[test]
fn without_sizes_a_users_jobs_go_in_order_of_arrival() {
    let rules = Rules { express_share: Share::default(), by_size: false, ..Rules::default() };
    let mut cluster = Cluster::new(rules, &[Resources::cpus(1)]);
    let jobs = [1, 6, 2].map(|tasks| cluster.add(job(tasks, 1), takes(1.0)));
    assert_eq!(jobs.map(|id| cluster.starts(id)[0]), [0, 1, 7]);
}

#[test]
fn a_job_whose_running_tasks_prove_long_loses_its_place() {
    let mut cluster = worker(2);
    cluster.add(job(1, 1), takes(100.0));
    let slow = cluster.add(job(2, 1), takes(1000.0));
    let later = cluster.add(job(5, 1), takes(1.0));
    assert_eq!((cluster.starts(later)[0], cluster.starts(slow)), (100, vec![0, 105]));
}

#[test]
fn a_false_estimate_holds_only_until_it_is_overrun() {
    let mut cluster = worker(1);
    cluster.add(JobSpec { estimate: Some(secs(0.01)), ..job(3, 1) }, takes(100.0));
    let honest = cluster.add(JobSpec { estimate: Some(secs(20.0)), ..job(1, 1) }, takes(20.0));
    assert_eq!(cluster.starts(honest), [100]);
}

#[test]
fn jobs_of_one_command_go_in_order_whatever_their_sizes() {
    let mut cluster = worker(1);
    let jobs = [3, 9, 1].map(|tasks| cluster.add(running("make", job(tasks, 1)), takes(1.0)));
    assert_eq!(jobs.map(|id| cluster.starts(id)[0]), [0, 3, 12]);
}

#[test]
fn ten_thousand_queued_tasks_delay_another_users_ten_only_until_cpus_are_free() {
    for jobs in [1, 10_000] {
        let mut cluster = worker(10);
        for _ in 0..jobs {
            cluster.add(by(1, job(10_000 / jobs, 1)), takes(5.0));
        }
        cluster.run_for(secs(2.0));
        let second = cluster.add(by(2, limited(9999.0, job(10, 1))), takes(1000.0));
        assert_eq!(cluster.starts(second), [5; 10]);
    }
}

#[test]
fn splitting_a_job_gains_no_share_with_the_lane_or_without() {
    for mut cluster in [worker(8), Cluster::new(Rules::default(), &[Resources::cpus(8)])] {
        let whole = cluster.add(by(1, job(1000, 1)), takes(10.0));
        let parts: Vec<_> = (0..1000).map(|_| cluster.add(by(2, job(1, 1)), takes(10.0))).collect();
        cluster.run_until_quiet();
        // These tasks aren't slowed by yielding, so the time that they did so is taken off.
        let used = |jobs: &[JobId]| {
            let runs = jobs.iter().flat_map(|job| cluster.history.runs_of(*job));
            let early = runs.filter(|run| run.ended.0 < 1_000_000_000);
            served(&cluster, jobs, 1000.0)
                - early.map(|run| run.yielded().as_secs_f64()).sum::<f64>()
        };
        let ratio = used(&parts) / used(&[whole]);
        assert!((0.95..1.05).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_share_is_of_whatever_a_user_takes_most_of() {
    let mut cluster = worker(4);
    let hungry = Resources { mem: Bytes(4 << 30), ..Resources::cpus(1) };
    let [light, heavy] = [by(1, job(999, 1)), by(2, JobSpec::new(999, hungry))]
        .map(|it| cluster.add(it, takes(10.0)));
    cluster.run_until_quiet();
    // A task of one has a quarter of the CPUs, and a task of the other half of the memory.
    let ratio = served(&cluster, &[light], 2000.0) / served(&cluster, &[heavy], 2000.0);
    assert!((1.9..2.1).contains(&ratio), "{ratio}");
}

#[test]
fn past_use_halves_in_a_week() {
    let first_after = |earlier_hours: f64| {
        let mut cluster = worker(1);
        cluster.add(by(1, job(1, 1)), takes(earlier_hours * 3600.0));
        cluster.run_for(secs(7.0 * 86_400.0));
        cluster.add(by(2, job(1, 1)), takes(3600.0));
        let jobs = [1, 2].map(|user| cluster.add(by(user, job(1, 1)), takes(10.0)));
        1 + usize::from(cluster.starts(jobs[0]) > cluster.starts(jobs[1]))
    };
    assert_eq!([1.9, 2.1].map(first_after), [1, 2]);
}

#[test]
fn a_whole_machine_job_starts_despite_an_endless_stream_of_small_ones() {
    let lying = JobSpec { estimate: Some(secs(0.5)), ..job(1, 1) };
    for small in [job(1, 1), limited(8.0, job(1, 1)), lying, by(2, job(1, 1))] {
        for mut cluster in [worker(4), Cluster::new(Rules::default(), &[Resources::cpus(4)])] {
            let mut wide = JobId(0);
            for second in 0..600 {
                cluster.add(small.clone(), takes(7.0));
                if second == 2 {
                    wide = cluster.add(limited(3600.0, job(1, 4)), takes(1.0));
                }
                cluster.run_for(secs(1.0));
            }
            // Thirty-two pass it, four at a time, and then the last of those have to end.
            assert!(cluster.starts(wide)[0] <= 2 + 8 * 7 + 2 * 7, "{small:?}");
        }
    }
}

#[test]
fn two_days_bring_a_job_its_turn_even_behind_higher_priorities() {
    let mut cluster = worker(1);
    cluster.add(JobSpec { priority: 1, ..job(100, 1) }, takes(7000.0));
    let low = cluster.add(job(1, 1), takes(1.0));
    assert_eq!(cluster.starts(low), [25 * 7000]);
}
