//! `auto`'s express lane.

use dunlin_core::Policy::Auto;
use dunlin_core::{Bytes, JobId, JobSpec, JobState, NoLane, Resources, Wait};
use dunlin_sim::cluster::Cluster;

use crate::replay::jobs;
use crate::scenario::{Scenario, by, job, limited, most_at_once, running, secs, takes, worker};

/// Its CPUs have been busy for two seconds, with the first tasks of job 1.
fn busy(cpus: u64) -> Cluster {
    let mut cluster = worker(Auto, cpus);
    cluster.add(running("long", job(3 * cpus as u32, 1)), takes(100.0));
    cluster.run_for(secs(2.0));
    cluster
}

fn why_no_lane(cluster: &Cluster, job: JobId) -> Option<NoLane> {
    let Some(Wait::Resources { lane, .. }) = cluster.why(job) else {
        panic!("{:?}", cluster.why(job))
    };
    lane
}

#[test]
fn a_short_job_starts_at_once_and_one_long_task_yields_until_it_ends() {
    let mut cluster = busy(4);
    let short = cluster.add(job(1, 1), takes(0.5));
    cluster.run_for(secs(0.1));
    assert_eq!(cluster.yields(JobId(1)).iter().map(|it| it.to).collect::<Vec<_>>(), [short]);
    assert_eq!(cluster.starts(short), [2]);
    let yielded = cluster.disk.attempts.values().map(|ended| ended.yielded.as_secs_f64());
    assert!((yielded.sum::<f64>() - 0.5).abs() < 0.01);
}

#[test]
fn the_cpu_is_split_ten_to_one_and_no_work_is_lost() {
    let spans = jobs(&["0,1,1,100", "10,1,1,10"]).spans();
    assert_eq!(spans, [(0.0, 110.0), (10.0, 21.0)]);
    assert_eq!(jobs(&["0,1,1,100", "10,1,1,10"]).with("express.share=0").starts(), [0.0, 100.0]);
}

#[test]
fn a_new_command_passes_one_of_its_class_whether_that_is_an_array_or_many_jobs() {
    for tasks in [12, 1] {
        let mut cluster = worker(Auto, 4);
        for _ in 0..12 / tasks {
            cluster.add(running("sleep 20", job(tasks, 1)), takes(20.0));
        }
        let short = cluster.add(running("sleep 0.1", job(1, 1)), takes(0.1));
        assert_eq!(cluster.starts(short), [0]);
    }
}

#[test]
fn a_generous_time_limit_does_not_keep_a_new_command_from_the_lane() {
    let mut cluster = busy(2);
    let short = cluster.add(limited(86_400.0, job(1, 1)), takes(0.5));
    assert_eq!(cluster.starts(short), [2]);
}

#[test]
fn an_array_or_a_series_runs_in_order_and_never_on_more_cpus_than_there_are() {
    for (tasks, runtime) in [(100, 30.0), (1, 30.0), (100, 0.001), (1, 0.001)] {
        let mut cluster = worker(Auto, 4);
        for _ in 0..100 / tasks {
            cluster.add(running("work", job(tasks, 1)), takes(runtime));
            cluster.run_for(secs(runtime / 10.0));
        }
        cluster.run_until_quiet();
        assert!(cluster.history.runs.is_sorted_by_key(|run| run.attempt));
        assert_eq!(most_at_once(&cluster), 4);
    }
}

#[test]
fn quick_tasks_keep_their_order_and_their_pace_beside_long_ones() {
    for long_tasks in [1, 2] {
        let mut cluster = worker(Auto, 2);
        cluster.add(limited(1e6, job(long_tasks, 1)), takes(1e5));
        let quick = cluster.add(job(1000, 1), takes(0.001));
        assert!(cluster.starts(quick)[999] <= 5);
        assert!(cluster.history.runs_of(quick).is_sorted_by_key(|run| run.attempt));
    }
}

#[test]
fn the_lane_is_half_the_cpus_rounded_up() {
    let mut cluster = busy(3);
    let [.., third] = [(); 3].map(|()| cluster.add(job(1, 1), takes(5.0)));
    let wide = cluster.add(job(1, 3), takes(5.0));
    assert_eq!(why_no_lane(&cluster, third), Some(NoLane::Full(JobId(third.0 - 1))));
    assert!(matches!(why_no_lane(&cluster, wide), Some(NoLane::TooWide(_))));
    assert_eq!((cluster.starts(third), most_at_once(&cluster)), (vec![7], 5));
}

#[test]
fn the_lane_shares_no_memory_or_gpu() {
    let holding = |gigabytes: u64, gpus| {
        JobSpec::new(1, Resources { mem: Bytes(gigabytes << 30), gpus, ..Resources::cpus(1) })
    };
    let start = |spec, gigabytes_free: u64| {
        let mut cluster = worker(Auto, 1);
        cluster.add(holding(5, 1), takes(100.0));
        cluster.set_memory_free(0, Bytes(gigabytes_free << 30));
        cluster.run_for(secs(1.0));
        let newcomer = cluster.add(spec, takes(1.0));
        cluster.starts(newcomer)[0]
    };
    assert_eq!([holding(3, 0), holding(4, 0), holding(0, 1)].map(|it| start(it, 8)), [1, 100, 100]);
    assert_eq!([holding(2, 0), holding(3, 0)].map(|it| start(it, 2)), [1, 100]);
}

#[test]
fn a_sweep_leaves_half_the_lane_and_stops_trying_once_three_have_proved_long() {
    let mut cluster = busy(4);
    let sweep: Vec<_> = (0..9)
        .map(|n| cluster.add(running(&format!("train {n}"), job(1, 1)), takes(25.0)))
        .collect();
    let other = cluster.add(running("ls", job(1, 1)), takes(0.1));
    cluster.run_for(secs(80.0));
    assert_eq!(why_no_lane(&cluster, sweep[3]), Some(NoLane::ProvedLong));
    assert_eq!(cluster.starts(other), [2]);
    assert_eq!([0, 1, 2, 3].map(|n| cluster.starts(sweep[n])[0]), [2, 27, 52, 100]);
}

#[test]
fn a_long_job_that_took_the_lane_blocks_it_for_ten_seconds_and_its_sweep_no_longer() {
    for class in ["ls", "sleep"] {
        let mut cluster = worker(Auto, 2);
        for n in 0..9 {
            cluster.add(running(&format!("sleep 10{n}"), job(1, 1)), takes(100.0));
        }
        cluster.run_for(secs(3.0));
        let short = cluster.add(running(class, job(1, 1)), takes(1.0));
        assert_eq!((cluster.starts(short), most_at_once(&cluster)), (vec![10], 4));
    }
}

#[test]
fn a_command_that_is_typed_after_a_sweep_of_its_class_has_the_other_half_of_the_lane() {
    let mut cluster = worker(Auto, 4);
    for n in 0..12 {
        cluster.add(running(&format!("sleep 20.{n}"), job(1, 1)), takes(20.0));
    }
    cluster.run_for(secs(2.0));
    let short = cluster.add(running("sleep 0.1", job(1, 1)), takes(0.1));
    assert_eq!(cluster.starts(short), [2]);
}

#[test]
fn quick_tasks_in_the_lane_are_not_sent_ahead_to_wait_behind_long_ones_of_their_class() {
    for gap in [0.0, 2.0] {
        let mut cluster = worker(Auto, 4);
        cluster.add(running("sleep 20", job(12, 1)), takes(20.0));
        cluster.run_for(secs(gap));
        let quick = cluster.add(running("sleep 0.01", job(5, 1)), takes(0.01));
        assert_eq!(cluster.starts(quick), [gap as u64; 5]);
    }
}

#[test]
fn jobs_that_can_not_use_the_lane_do_not_close_it() {
    let mut cluster = worker(Auto, 1);
    let on_gpu = JobSpec::new(1, Resources { gpus: 1, ..Resources::cpus(1) });
    for _ in 0..200 {
        cluster.add(on_gpu.clone(), takes(100.0));
    }
    let short = cluster.add(job(1, 1), takes(0.1));
    assert_eq!(cluster.starts(short), [0]);
}

#[test]
fn one_users_stream_through_the_lane_does_not_keep_a_freed_cpu_from_another() {
    let mut cluster = worker(Auto, 4);
    cluster.add(by(1, limited(9999.0, job(1, 1))), takes(50.0));
    cluster.add(by(1, limited(9999.0, job(3, 1))), takes(5000.0));
    cluster.add(by(1, JobSpec { estimate: Some(secs(20.0)), ..job(25, 1) }), takes(20.0));
    let other = cluster.add(by(2, JobSpec { estimate: Some(secs(1e5)), ..job(1, 1) }), takes(1.0));
    assert_eq!(cluster.starts(other), [60]);
}

#[test]
fn a_guests_cpus_go_to_whoever_has_come_to_be_first() {
    let mut cluster = worker(Auto, 4);
    cluster.add(by(1, limited(101.0, job(1, 3))), takes(100.0));
    cluster.run_for(secs(1.0));
    let wide = cluster.add(by(2, job(1, 4)), takes(10.0));
    cluster.add(by(1, job(1, 1)), takes(1000.0));
    let urgent = cluster.add(by(2, JobSpec { priority: 1, ..job(1, 4) }), takes(10.0));
    assert!(cluster.starts(urgent) == [100] && cluster.starts(wide)[0] > 100);
}

#[test]
fn jobs_that_come_one_by_one_keep_the_lane_even_if_those_before_were_long() {
    let mut cluster = worker(Auto, 1);
    cluster.add(running("sleep 1e6", job(99, 1)), takes(1e6));
    for round in 0..9 {
        let job = cluster.add(running("sleep 70", job(1, 1)), takes(70.0));
        cluster.run_for(secs(100.0));
        assert_eq!(cluster.disk.state(job), Some(JobState::Succeeded), "round {round}");
    }
}

#[test]
fn a_passer_that_proves_long_becomes_the_one_that_yields() {
    let mut cluster = worker(Auto, 1);
    let first = cluster.add(limited(100.0, job(1, 1)), takes(99.0));
    let passer = cluster.add(job(1, 1), takes(1000.0));
    cluster.run_for(secs(40.0));
    assert_eq!(cluster.yields(first)[0].to, passer);
    cluster.run_for(secs(50.0));
    assert_eq!(cluster.yields(passer)[0].to, first);
}

#[test]
fn a_waiting_job_gets_the_lane_once_what_runs_has_proved_long_enough() {
    let mut cluster = worker(Auto, 1);
    cluster.add(job(1, 1), takes(1000.0));
    let second = cluster.add(JobSpec { estimate: Some(secs(30.0)), ..job(1, 1) }, takes(30.0));
    assert_eq!(why_no_lane(&cluster, second), Some(NoLane::NotSmaller));
    assert!((50..=70).contains(&cluster.starts(second)[0]));
}

#[test]
fn time_spent_yielding_does_not_count_against_a_limit() {
    let ends_as = |runtime| {
        let mut cluster = worker(Auto, 1);
        let long = cluster.add(limited(100.0, job(1, 1)), takes(runtime));
        cluster.add(job(1, 1), takes(20.0));
        cluster.run_until_quiet();
        cluster.disk.state(long).unwrap()
    };
    assert_eq!([119.0, 121.0].map(ends_as), [JobState::Succeeded, JobState::Failed]);
}

#[test]
fn a_yield_outlasts_a_crash_of_the_server_and_ends_without_it() {
    let mut cluster = busy(1);
    let short = cluster.add(job(1, 1), takes(3.0));
    cluster.run_for(secs(1.0));
    cluster.crash_server();
    cluster.run_for(secs(1.0));
    assert_eq!(cluster.yields(JobId(1))[0].to, short);
    cluster.run_for(secs(0.995));
    cluster.cut_link(0);
    cluster.run_until_quiet();
    assert_eq!(cluster.history.runs[0].yields[0].end, cluster.history.runs[1].ended);
}

#[test]
fn nobody_passes_their_own_higher_priority_or_a_user_who_holds_no_more() {
    let mut cluster = worker(Auto, 2);
    cluster.add(by(1, JobSpec { priority: 1, ..limited(999.0, job(1, 1)) }), takes(100.0));
    cluster.add(by(2, limited(999.0, job(1, 1))), takes(100.0));
    let [first, third] = [1, 3].map(|user| cluster.add(by(user, job(1, 1)), takes(1.0)));
    assert_eq!([first, third].map(|id| cluster.starts(id)[0]), [100, 0]);
}

#[test]
fn the_lane_stays_open_on_a_reserved_worker_and_does_not_move_the_reservation() {
    let mut cluster = worker(Auto, 4);
    cluster.add(by(1, limited(101.0, job(1, 3))), takes(100.0));
    cluster.run_for(secs(1.0));
    let wide = cluster.add(by(2, job(1, 4)), takes(10.0));
    let guest = cluster.add(by(1, job(1, 1)), takes(1000.0));
    assert_eq!([guest, wide].map(|id| cluster.starts(id)[0]), [1, 100]);
}

#[test]
fn a_job_that_needs_all_the_memory_is_given_no_guests() {
    let mut cluster = worker(Auto, 4);
    cluster.add(by(1, limited(101.0, job(1, 3))), takes(100.0));
    cluster.set_memory_free(0, Bytes(7 << 30));
    cluster.run_for(secs(1.0));
    let whole = JobSpec::new(1, Resources { mem: Bytes(8 << 30), ..Resources::cpus(4) });
    let whole = cluster.add(by(2, whole), takes(10.0));
    cluster.add(by(1, job(1, 1)), takes(1000.0));
    assert_eq!(cluster.starts(whole), [100]);
}

#[test]
fn an_interactive_job_is_never_passed() {
    let mut cluster = worker(Auto, 1);
    cluster.add(JobSpec { interactive: true, ..job(1, 1) }, takes(1000.0));
    cluster.run_for(secs(500.0));
    let quick = cluster.add(limited(5.0, job(1, 1)), takes(1.0));
    assert_eq!(cluster.starts(quick), [1000]);
}
