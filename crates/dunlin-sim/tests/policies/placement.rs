//! What each policy does, in replays small enough to work out by hand.

use dunlin_core::Policy;
use dunlin_sim::replay::replay;

use crate::replay::{Replay, jobs, mixed, rigid, text};

#[test]
fn fifo_lets_nothing_pass_and_easy_only_what_ends_in_time() {
    let queue = || jobs(&["0,1,3,100,100", "1,1,4,10,10", "2,1,1,5,200", "3,1,1,5,50"]).on(1, 4);
    assert_eq!(queue().with("policy=fifo").starts(), [0.0, 100.0, 110.0, 110.0]);
    assert_eq!(queue().with("policy=easy").starts(), [0.0, 100.0, 110.0, 3.0]);
    // With no estimates, nobody is known to end in time.
    assert_eq!(queue().with("policy=easy sim.estimates=none").starts()[3], 110.0);
}

#[test]
fn fair_gives_a_free_cpu_to_the_job_with_fewest_running() {
    let queue = || jobs(&["0,12,1,10", "5,4,1,10"]).on(4, 1);
    assert_eq!(queue().with("policy=fifo").spans(), [(0.0, 30.0), (30.0, 40.0)]);
    assert_eq!(queue().with("policy=fair").spans(), [(0.0, 40.0), (10.0, 30.0)]);
}

#[test]
fn a_probe_costs_a_round_trip_more_than_a_grant_and_eagle_two() {
    let start = |policy| jobs(&["0,1,1,10"]).with("sim.delay=1s").with(policy).starts()[0];
    assert_eq!(["policy=easy", "policy=sparrow", "policy=eagle"].map(start), [1.0, 3.0, 5.0]);
}

#[test]
fn long_tasks_go_where_they_should_wait_least() {
    // At 100 the workers have 400 s and 200 s left, and are then given 200 s, 200 s and 200 s.
    let queue = jobs(&["0,1,1,500", "0,1,1,300", "100,1,1,200", "101,1,1,200", "102,1,1,200"]);
    assert_eq!(queue.on(2, 1).with("policy=hawk").starts(), [0.0, 0.0, 300.0, 500.0, 500.0]);
}

#[test]
fn a_long_task_stays_behind_one_that_overruns() {
    let queue = jobs(&["0,1,1,1000,100", "0,1,1,200", "1,1,1,200"]).on(2, 1);
    assert_eq!(queue.with("policy=hawk").starts()[2], 1000.0);
}

#[test]
fn the_reserve_on_one_worker_lets_a_short_job_past_a_queue_of_long_ones() {
    for policy in ["policy=hawk", "policy=eagle"] {
        let queue = || jobs(&["0,6,1,100", "1,2,1,5"]).on(1, 4).with(policy);
        assert_eq!(queue().with("hawk.reserve=25%").spans(), [(0.0, 200.0), (1.0, 11.0)]);
        assert_eq!(queue().with("hawk.reserve=0").spans(), [(0.0, 200.0), (100.0, 105.0)]);
    }
}

#[test]
fn a_long_task_that_needs_the_reserve_gets_it_despite_a_stream_of_short_ones() {
    let shorts: Vec<_> = (2..200).map(|second| format!("{second},1,1,3")).collect();
    let rows = ["0,1,1,100", "1,1,4,100"].into_iter().chain(shorts.iter().map(String::as_str));
    let queue = jobs(&rows.collect::<Vec<_>>()).on(1, 4).with("policy=hawk hawk.reserve=50%");
    assert_eq!(queue.starts()[1], 100.0);
}

#[test]
fn a_spent_probe_that_is_too_wide_holds_up_nobody() {
    let queue = jobs(&["0,1,3,50", "1,1,1,5"]).on(1, 4);
    assert_eq!(queue.with("policy=sparrow").starts(), [0.0, 1.0]);
}

#[test]
fn an_idle_worker_steals_what_is_stuck_behind_long_work() {
    // One worker is long busy. The other is free at 100, with only some of the 40 short probes.
    let rows: Vec<_> = ["0,1,1,10000", "0,1,1,100"].into_iter().chain(["1,1,1,1"; 20]).collect();
    let last_start = |steal| {
        let starts = jobs(&rows).on(2, 1).with("policy=hawk hawk.victims=100").with(steal).starts();
        starts.into_iter().fold(0.0, f64::max)
    };
    assert_eq!(last_start("hawk.steal=true"), 119.0);
    assert!(last_start("hawk.steal=false") >= 10_000.0);
}

/// A long job every `gap` seconds for a day, and one other job among them.
fn amid_a_stream(gap: usize, runtime: u32, other: &str) -> Replay {
    let stream: Vec<_> = (0..86_400).step_by(gap).map(|at| format!("{at},1,1,{runtime}")).collect();
    jobs(&stream.iter().map(String::as_str).chain([other]).collect::<Vec<_>>())
}

#[test]
fn a_wide_probe_is_not_stolen_back_and_forth_for_ever() {
    let queue = amid_a_stream(50, 200, "1001,1,4,10").on(2, 4).with("policy=hawk");
    assert!(queue.metrics().wait.max <= Some(500.0));
}

#[test]
fn under_eagle_a_stream_of_long_jobs_passes_a_short_one_only_so_often() {
    let queue = amid_a_stream(100, 100, "1,5,1,60").with("policy=eagle");
    assert!(queue.metrics().completion.short.max <= Some(1000.0));
}

#[test]
fn a_short_job_too_wide_for_the_reserve_does_not_keep_others_from_it() {
    let queue = jobs(&["0,10,1,1000", "1,1,2,5", "2,1,1,5"]).on(1, 10);
    assert_eq!(queue.with("policy=hawk").starts(), [0.0, 1000.0, 2.0]);
}

#[test]
fn a_slow_decline_does_not_drop_the_probes_that_were_sent_after_it() {
    let log = text(b"JobID|Submit|ElapsedRaw|NCPUS\n1_[1-9%1]|0|1|1").on(2, 1);
    let log = log.with("policy=sparrow sim.decision_cost=2s sim.delay=500us");
    assert!(
        (1..=20)
            .all(|seed| replay(&log.trace, &log.size.into(), &log.settings, seed, || ()).is_ok())
    );
}

#[test]
fn eagle_keeps_short_jobs_from_behind_long_ones_and_serves_least_work_first() {
    let queue = jobs(&["0,99,1,1000", "1,10,1,10", "2,1,1,20"]).on(100, 1);
    let spans = queue.with("policy=eagle hawk.reserve=0").spans();
    assert_eq!(spans[1..], [(1.0, 121.0), (11.0, 31.0)]);
}

#[test]
fn an_error_in_the_estimate_can_change_a_jobs_class() {
    // Only a job that is taken to be short can start in the reserve, beside the first.
    let rows: Vec<_> = (0..40).map(|n| format!("{},1,1,100", 1 + n * 200)).collect();
    let rows: Vec<_> =
        ["0,1,1,100000"].into_iter().chain(rows.iter().map(String::as_str)).collect();
    let early = |error| {
        let starts = jobs(&rows).on(1, 2).with("policy=hawk hawk.reserve=50%").with(error).starts();
        starts[1..].iter().filter(|start| **start < 100_000.0).count()
    };
    assert_eq!(early("sim.estimate_error=5%"), 0);
    assert!((10..30).contains(&early("sim.estimate_error=90%")));
}

#[test]
fn decisions_queue_at_one_scheduler_and_spread_over_dispatchers() {
    let burst = || jobs(&["0,1,1,10"; 8]).on(100, 1).with("sim.decision_cost=1s");
    assert_eq!(burst().with("policy=fifo").starts(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    assert!(burst().with("policy=sparrow").starts()[7] > 8.0);
    assert_eq!(burst().with("policy=sparrow hawk.dispatchers=8").starts(), [1.0; 8]);
}

#[test]
fn gangs_on_one_cpu_workers_are_scheduled_as_on_one_pooled_worker() {
    for policy in ["policy=fifo", "policy=easy"] {
        let log = || rigid(400, 32).with(policy);
        assert_eq!(log().on(32, 1).spans(), log().on(1, 32).spans(), "{policy}");
    }
}

#[test]
fn a_job_with_more_tasks_than_can_have_probes_at_once_runs_them_all() {
    for policy in ["policy=sparrow", "policy=hawk", "policy=eagle"] {
        assert_eq!(jobs(&["0,25000,1,100"]).on(1, 2).with(policy).spans(), [(0.0, 1_250_000.0)]);
    }
}

#[test]
fn every_policy_finishes_every_job_at_every_size() {
    let variants =
        ["", "hawk.reserve=100% hawk.central=false", "sim.estimates=none sim.decision_cost=3ms"];
    for policy in Policy::ALL {
        for (workers, cpus) in [(1, 1), (2, 1), (3, 1), (10, 1), (1, 8), (3, 5), (60, 1)] {
            for variant in variants {
                for workload in [mixed(150, 30, (20.0, 1200.0)), rigid(150, 16)] {
                    let workload = workload.on(workers, cpus).with(variant);
                    let workload = workload.with(&format!("policy={policy} sim.delay=500us"));
                    let fits = |job: &&dunlin_sim::trace::TraceJob| {
                        job.cpus.0 <= u64::from(workers) * cpus * 1000
                    };
                    let (metrics, expected) =
                        (workload.metrics(), workload.trace.jobs.iter().filter(fits).count());
                    assert_eq!(
                        metrics.jobs, expected as u64,
                        "{policy} {workers}x{cpus} {variant}"
                    );
                    assert!(metrics.utilization <= 1.0);
                }
            }
        }
    }
}

#[test]
fn slowdown_is_against_the_time_alone_on_the_cluster() {
    // Alone, the first takes 3 rounds of 20 s. The second waits 60 s and runs for 2 s.
    let metrics =
        jobs(&["0,5,1,20", "0,1,2,2"]).on(1, 2).with("policy=fifo hawk.cutoff=10").metrics();
    assert_eq!((metrics.slowdown.p50, metrics.slowdown.max), (Some(1.0), Some(31.0)));
    assert_eq!(metrics.bounded_slowdown.max, Some(6.2));
    assert_eq!(
        (metrics.completion.long.max, metrics.completion.short.max),
        (Some(60.0), Some(62.0))
    );
    assert_eq!(metrics.utilization, 104.0 / 124.0);
}
