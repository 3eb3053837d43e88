//! Kinds of GPU, outsiders, and the reserve for short jobs.

use dunlin_core::{
    Affinity, Bytes, Card, JobId, JobSpec, JobState, Named, Outcome, Policy, Refusal, Resources,
    Settings, Wait,
};
use dunlin_sim::cluster::{Cluster, Program};
use dunlin_sim::metrics::Metrics;
use dunlin_sim::replay::{Fleet, Size, replay};
use dunlin_sim::trace::{ReadOptions, Trace};

use crate::scenario::{Scenario, by, limited, secs, takes, under};

const WEEK: f64 = 7.0 * 86_400.0;

/// The defaults hold: short is up to 30m, and a borrower has 5m to run and then 30s of grace.
fn lab(policy: Policy, gpus: u64, reserve: u64) -> Cluster {
    Cluster::new(
        under(policy),
        &[Resources { gpus, ..Resources::cpus(16) }.with_gpu_reserve(reserve)],
    )
}

fn card(model: &str, gigabytes: u64) -> Card {
    Card { model: model.into(), mem: Bytes(gigabytes << 30) }
}

fn machine(cards: &[Card]) -> Resources {
    let named = Named::new([], Affinity { cards: cards.into(), ..Affinity::default() });
    Resources { gpus: cards.len() as u64, named, ..Resources::cpus(16) }
}

fn long(tasks: u32, gpus: u64) -> JobSpec {
    JobSpec::new(tasks, Resources { gpus, ..Resources::cpus(1) })
}

fn short(tasks: u32, gpus: u64) -> JobSpec {
    limited(600.0, long(tasks, gpus))
}

fn preemptible(tasks: u32, gpus: u64) -> JobSpec {
    JobSpec { preemptible: true, ..long(tasks, gpus) }
}

fn needing(needs: Card, mut spec: JobSpec) -> JobSpec {
    spec.request.named = Named::new([], Affinity { needs: Some(needs), ..Affinity::default() });
    spec
}

fn stubborn(seconds: f64) -> Program {
    Program { ignores_sigterm: true, ..takes(seconds) }
}

fn displacers(cluster: &Cluster) -> Vec<(JobId, JobId)> {
    let pair = |ended: &dunlin_core::Ended| match ended.outcome {
        Outcome::Preempted { by } => Some((ended.attempt.job, by)),
        _ => None,
    };
    cluster.disk.attempts.values().filter_map(pair).collect()
}

#[test]
fn under_every_policy_long_jobs_leave_the_reserve_to_short_ones() {
    for policy in Policy::ALL {
        let mut cluster = lab(policy, 3, 1);
        let training = cluster.add(limited(WEEK, long(3, 1)), takes(5000.0));
        cluster.run_for(secs(100.0));
        let test = cluster.add(short(1, 1), takes(60.0));
        assert_eq!(cluster.starts(test), [100], "{policy}");
        assert_eq!(cluster.starts(training), [0, 0, 5000], "{policy}");
    }
}

#[test]
fn under_every_policy_a_short_job_displaces_one_borrower_which_then_runs_again() {
    for policy in Policy::ALL {
        let mut cluster = lab(policy, 2, 1);
        let sweep = cluster.add(preemptible(2, 1), stubborn(5000.0));
        cluster.run_for(secs(1000.0));
        let test = cluster.add(short(1, 1), takes(60.0));
        assert_eq!(cluster.starts(test), [1030], "{policy}");
        assert_eq!(cluster.starts(sweep), [0, 0, 1090], "{policy}");
        assert_eq!(displacers(&cluster), [(sweep, test)], "{policy}");
        assert_eq!(cluster.disk.state(sweep), Some(JobState::Succeeded), "{policy}");
    }
}

#[test]
fn a_borrower_has_its_minimum_run_and_only_the_reserve_is_taken_back() {
    let mut cluster = lab(Policy::Auto, 4, 1);
    let sweep = cluster.add(preemptible(4, 1), takes(5000.0));
    cluster.run_for(secs(100.0));
    let tests = cluster.add(short(3, 1), takes(60.0));
    cluster.run_for(secs(1.0));
    assert!(matches!(cluster.why(tests), Some(Wait::MinimumRun { job, .. }) if job == sweep));
    assert_eq!(cluster.starts(tests), [300, 360, 420]);
    assert_eq!(displacers(&cluster), [(sweep, tests)]);
}

#[test]
fn nothing_takes_the_first_gpu_while_a_short_job_waits_for_its_second() {
    let mut cluster = lab(Policy::Auto, 2, 2);
    let quick = cluster.add(preemptible(1, 1), takes(5000.0));
    cluster.add(preemptible(1, 1), stubborn(5000.0));
    cluster.run_for(secs(1000.0));
    let test = cluster.add(short(1, 2), takes(60.0));
    assert_eq!(cluster.starts(test), [1030]);
    assert_eq!(cluster.starts(quick), [0, 1090]);
}

#[test]
fn a_displacement_outlasts_a_crash_of_the_server_and_a_restart_of_the_worker() {
    let mut cluster = lab(Policy::Auto, 1, 1);
    let sweep = cluster.add(preemptible(1, 1), stubborn(5000.0));
    cluster.run_for(secs(1000.0));
    let test = cluster.add(short(1, 1), takes(60.0));
    cluster.run_for(secs(10.0));
    cluster.crash_server();
    cluster.restart_worker(0);
    assert_eq!(cluster.starts(test), [1030]);
    assert_eq!(displacers(&cluster), [(sweep, test)]);
}

#[test]
fn a_stream_of_short_jobs_does_not_starve_one_that_needs_the_whole_worker() {
    let mut cluster = lab(Policy::Easy, 2, 2);
    cluster.add(short(1, 1), takes(150.0));
    let wide = cluster.add(JobSpec::new(1, Resources::cpus(16)), takes(10.0));
    cluster.add(short(50, 1), takes(100.0));
    assert!(cluster.starts(wide)[0] <= 600);
}

#[test]
fn what_could_never_leave_the_reserve_alone_is_refused() {
    let mut cluster = lab(Policy::Auto, 2, 1);
    assert!(matches!(
        cluster.submit(long(1, 2), takes(1.0)),
        Err(Refusal::NeedsReserve { available: 1, .. })
    ));
    let test = cluster.add(short(1, 2), takes(500.0));
    assert_eq!(cluster.extend(test, secs(1800.0)), Ok(()));
    assert!(matches!(cluster.extend(test, secs(1801.0)), Err(Refusal::OutgrowsReserve(_))));
}

#[test]
fn a_borrower_is_charged_half() {
    let mut cluster = lab(Policy::Auto, 3, 1);
    cluster.add(by(1, long(1, 1)), takes(1000.0));
    cluster.add(by(2, preemptible(1, 1)), takes(1000.0));
    cluster.run_for(secs(500.0));
    let [whole, half] = [1, 2].map(|user| {
        cluster.scheduler().recent_use(cluster.now(), dunlin_core::UserId(user)).unwrap()
    });
    assert!((half / whole - 0.5).abs() < 0.001, "{half} of {whole}");
}

#[test]
fn under_every_policy_a_job_gets_the_kind_that_it_needs_and_others_the_smallest() {
    for policy in Policy::ALL {
        let mut cluster = Cluster::new(
            under(policy),
            &[machine(&[card("NVIDIA A100-SXM4-80GB", 80), card("Tesla T4", 15)])],
        );
        let any = cluster.add(long(1, 1), takes(10.0));
        cluster.run_for(secs(1.0));
        let large = cluster.add(needing(card("", 40), long(2, 1)), takes(100.0));
        assert_eq!(cluster.starts(large), [1, 101], "{policy}");
        let gpus =
            |job| Vec::from_iter(cluster.history.runs_of(job).flat_map(|run| run.gpus.clone()));
        assert_eq!((gpus(any), gpus(large)), (vec![1], vec![0, 0]), "{policy}");
        let refusal = cluster.submit(needing(card("a100", 0), long(1, 2)), takes(1.0)).unwrap_err();
        assert!(
            refusal
                .to_string()
                .ends_with("they have 1 × NVIDIA A100-SXM4-80GB with 80G, 1 × Tesla T4 with 15G"),
            "{refusal}"
        );
    }
}

#[test]
fn a_job_that_waits_for_one_kind_leaves_the_other_in_use() {
    let mut cluster =
        Cluster::new(under(Policy::Easy), &[machine(&[card("a100", 80), card("t4", 15)])]);
    cluster.add(needing(card("a100", 0), long(2, 1)), takes(1000.0));
    let any = cluster.add(long(2, 1), takes(10.0));
    assert_eq!(cluster.starts(any), [0, 10]);
}

#[test]
fn under_every_policy_a_card_with_an_outsider_is_skipped_until_it_is_free() {
    for policy in Policy::ALL {
        let mut cluster = lab(policy, 2, 0);
        cluster.set_outsiders(0, [0].into());
        cluster.run_for(secs(1.0));
        let (one, both) =
            (cluster.add(long(1, 1), takes(10.0)), cluster.add(long(1, 2), takes(10.0)));
        cluster.run_for(secs(99.0));
        assert!(matches!(cluster.why(both), Some(Wait::Outsiders { .. })), "{policy}");
        cluster.set_outsiders(0, [].into());
        assert_eq!(cluster.starts(both), [100], "{policy}");
        assert_eq!(cluster.history.runs_of(one).next().unwrap().gpus, [1], "{policy}");
    }
}

#[test]
fn in_a_replay_a_displaced_task_goes_on_from_its_checkpoint_if_it_had_the_time() {
    let text = "submit,runtime,gpus,preemptible,time_limit\n0,5000,1,yes,\n1000,60,1,,600\n";
    let trace =
        Trace::read(text.as_bytes(), ReadOptions { has_gpus: true, ..ReadOptions::default() })
            .unwrap();
    let mut fleet =
        Fleet::from(Size { workers: 1, cpus: "4".parse().unwrap(), mem: None, gpus: 1 });
    fleet.set_gpu_reserve(1);
    for (checkpoint, wait, completion) in [("10s", 10.0, 5070.0), ("45s", 30.0, 6090.0)] {
        let mut settings = Settings::default();
        settings.set("sim.checkpoint", checkpoint).unwrap();
        let replayed = replay(&trace, &fleet, &settings, 1, || ()).unwrap();
        let gpus = Metrics::of(&trace, &fleet, &replayed, secs(90.0), &settings).gpus.unwrap();
        let figures =
            [gpus.short_wait.max, gpus.preemptible_completion.max].map(|it| it.unwrap().round());
        assert_eq!((gpus.displaced, figures), (1, [wait, completion]));
    }
}

#[test]
fn the_reserve_is_lent_past_a_long_job_that_waits_for_work_of_unknown_length() {
    for policy in [Policy::Auto, Policy::Easy, Policy::Fair] {
        let mut cluster = lab(policy, 4, 1);
        cluster.add(long(1, 3), takes(1000.0));
        let waiter = cluster.add(long(1, 3), takes(10.0));
        let borrowers = cluster.add(preemptible(2, 1), takes(5000.0));
        assert_eq!(cluster.starts(waiter), [1000], "{policy}");
        assert_eq!(cluster.starts(borrowers), [0, 1010], "{policy}");
    }
}

#[test]
fn short_jobs_are_expected_to_have_the_reserve_in_turn() {
    let mut cluster = lab(Policy::Auto, 2, 1);
    cluster.add(limited(WEEK, long(1, 1)), takes(5000.0));
    cluster.add(preemptible(1, 1), takes(5000.0));
    cluster.run_for(secs(100.0));
    let tests = [(); 2].map(|()| cluster.add(short(1, 1), takes(60.0)));
    let finishes = tests
        .map(|job| cluster.scheduler().estimate(cluster.now(), job).unwrap().finish.0 / 1_000_000);
    assert_eq!(finishes, [300 + 30 + 600, 300 + 30 + 1200]);
}

#[test]
fn under_every_policy_a_stream_of_tiny_tasks_does_not_shut_the_reserve() {
    for policy in Policy::ALL {
        let worker = Resources { gpus: 1, ..Resources::cpus(2) }.with_gpu_reserve(1);
        let mut cluster = Cluster::new(under(policy), &[worker]);
        cluster.add(preemptible(1, 1), takes(5000.0));
        cluster.run_for(secs(400.0));
        cluster.add(long(1000, 0), takes(0.02));
        cluster.run_for(secs(2.0));
        let test = cluster.add(short(1, 1), takes(1.0));
        assert_eq!(cluster.starts(test), [402], "{policy}");
    }
}

#[test]
fn a_deadline_for_one_of_a_workers_unlike_gpus_is_refused_by_that_cause() {
    let cluster =
        Cluster::new(under(Policy::Auto), &[machine(&[card("t4", 16), card("a100", 40)])]);
    let quote = cluster.scheduler().quote(cluster.now(), &needing(card("a100", 0), short(1, 1)));
    assert_eq!(quote, Err(Refusal::MixedGpus("worker-0".into())));
}
