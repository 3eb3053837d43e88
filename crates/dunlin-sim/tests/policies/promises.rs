//! Deadlines that are bought: how they are kept beside other work, and what happens when they aren't.

use dunlin_core::{
    Bid, CreditSettings, Credits, Dependency, JobId, JobSpec, Policy, PromiseState, Refusal,
    Resources, Rules, Share, UserId, Wait,
};
use dunlin_sim::cluster::Cluster;

use crate::scenario::{Scenario, job, limited, running, secs, takes, under, worker};

fn within(
    cluster: &mut Cluster,
    seconds: f64,
    spec: JobSpec,
    runtime: f64,
) -> Result<JobId, Refusal> {
    let at = cluster.now() + secs(seconds);
    cluster.buy(spec, takes(runtime), Bid::Deadline { at, max_price: None })
}

fn soonest(cluster: &mut Cluster, spec: JobSpec, runtime: f64) -> JobId {
    cluster.buy(spec, takes(runtime), Bid::Patience(secs(0.0))).unwrap()
}

fn verdict(cluster: &mut Cluster, job: JobId) -> PromiseState {
    cluster.run_until_quiet();
    cluster.disk.promises[&job].state
}

fn guessed(seconds: f64, spec: JobSpec) -> JobSpec {
    JobSpec { estimate: Some(secs(seconds)), ..spec }
}

fn with_gpu(spec: JobSpec) -> JobSpec {
    JobSpec { request: Resources { gpus: 1, ..spec.request }, ..spec }
}

fn with_credits(rate: u64, cap: u64) -> Cluster {
    let [rate, cap] = [rate, cap].map(|credits| Some(Credits(credits * 1000)));
    let rules = Rules { credits: CreditSettings { rate, cap }, ..under(Policy::Mrm) };
    Cluster::new(rules, &[Resources::cpus(1)])
}

fn balance(cluster: &Cluster) -> u64 {
    cluster.scheduler().balance(cluster.now(), UserId(0)).credits().as_f64().round() as u64
}

#[test]
fn a_patient_job_makes_way_for_an_urgent_one_as_far_as_its_own_deadline_allows() {
    let mut cluster = worker(Policy::Mrm, 1);
    soonest(&mut cluster, limited(100.0, job(1, 1)), 99.9);
    let patient = within(&mut cluster, 350.0, limited(100.0, job(1, 1)), 99.9).unwrap();
    let [first, second] = [(); 2].map(|()| soonest(&mut cluster, limited(100.0, job(1, 1)), 99.9));
    assert_eq!([first, patient, second].map(|job| cluster.starts(job)[0]), [100, 200, 300]);
}

#[test]
fn an_infeasible_deadline_is_refused_with_one_that_can_still_be_bought_a_moment_later() {
    let mut cluster = worker(Policy::Mrm, 1);
    cluster.add(limited(100.0, job(1, 1)), takes(99.0));
    let spec = limited(10.0, job(1, 1));
    let Err(Refusal::Infeasible { earliest, .. }) = within(&mut cluster, 60.0, spec.clone(), 9.0)
    else {
        panic!("it was not refused");
    };
    assert!((110.0..130.0).contains(&(earliest - cluster.now()).as_secs_f64()));
    cluster.run_for(secs(1.0));
    let id =
        cluster.buy(spec, takes(9.0), Bid::Deadline { at: earliest, max_price: None }).unwrap();
    assert_eq!((id, verdict(&mut cluster, id)), (JobId(2), PromiseState::Kept));
}

#[test]
fn a_promise_takes_the_cpus_of_unbounded_work_even_with_no_lane_and_never_yields() {
    let rules = Rules { express_share: Share::default(), ..Rules::default() };
    let mut cluster = Cluster::new(rules, &[Resources::cpus(2)]);
    let queue = cluster.add(job(12, 1), takes(1000.0));
    let promised = within(&mut cluster, 60.0, limited(10.0, job(1, 2)), 9.0).unwrap();
    assert!(matches!(cluster.why(promised), Some(Wait::Planned { start_by: Some(_) })));
    // As late as it can: 60 s, less 12 for the task and 1 to spare.
    assert_eq!(cluster.starts(promised), [47]);
    let yielded = |job| cluster.history.runs_of(job).filter(|run| !run.yields.is_empty()).count();
    assert_eq!([yielded(queue), yielded(promised)], [2, 0]);
}

#[test]
fn short_work_passes_an_ordinary_task_but_not_a_promised_one() {
    let mut cluster = worker(Policy::Auto, 1);
    soonest(&mut cluster, limited(100.0, job(1, 1)), 90.0);
    let short = cluster.add(job(1, 1), takes(0.1));
    assert_eq!(cluster.starts(short), [90]);
}

#[test]
fn an_unbounded_task_neither_gives_up_its_gpu_nor_takes_one_that_is_promised() {
    let mut cluster = worker(Policy::Auto, 2);
    let holder = cluster.add(with_gpu(job(1, 1)), takes(5.0));
    let wanted = limited(10.0, with_gpu(job(1, 2)));
    assert_eq!(
        within(&mut cluster, 9999.0, wanted.clone(), 9.0),
        Err(Refusal::HeldForEver(holder))
    );
    cluster.starts(holder);

    soonest(&mut cluster, limited(100.0, job(1, 1)), 99.0);
    let promised = soonest(&mut cluster, wanted, 9.0);
    let unbounded = cluster.add(with_gpu(job(1, 1)), takes(500.0));
    let brief = cluster.add(limited(50.0, with_gpu(job(1, 1))), takes(40.0));
    cluster.run_for(secs(50.0));
    assert_eq!(
        cluster.why(unbounded),
        Some(Wait::Promise { worker: "worker-0".into(), job: promised })
    );
    assert_eq!([brief, promised, unbounded].map(|job| cluster.starts(job)[0]), [5, 104, 113]);
}

#[test]
fn an_extension_that_would_break_a_promise_is_refused() {
    let mut cluster = worker(Policy::Auto, 2);
    let holder = cluster.add(limited(100.0, with_gpu(job(1, 1))), takes(95.0));
    let promised = within(&mut cluster, 200.0, limited(10.0, with_gpu(job(1, 1))), 9.0).unwrap();
    assert_eq!(
        cluster.extend(holder, secs(300.0)),
        Err(Refusal::BreaksPromise { job: holder, promised })
    );
    assert_eq!(cluster.extend(holder, secs(150.0)), Ok(()));
}

#[test]
fn an_endless_stream_of_promises_does_not_starve_an_ordinary_job() {
    for policy in [Policy::Auto, Policy::Mrm] {
        let mut cluster = worker(policy, 2);
        let narrow = || limited(11.0, job(1, 1));
        soonest(&mut cluster, narrow(), 10.0);
        let wide = cluster.add(job(1, 2), takes(5.0));
        for _ in 0..200 {
            cluster.buy(narrow(), takes(10.0), Bid::Patience(secs(0.0))).ok();
            cluster.run_for(secs(5.0));
        }
        assert!(cluster.starts(wide)[0] < 300, "under {policy}");
    }
}

#[test]
fn an_array_is_promised_over_all_the_workers_and_within_its_own_limit() {
    for (max_running, seconds) in [(None, 100.0), (Some(2), 300.0)] {
        let mut cluster =
            Cluster::new(under(Policy::Mrm), &[Resources::cpus(2), Resources::cpus(4)]);
        let array =
            soonest(&mut cluster, JobSpec { max_running, ..limited(10.0, job(60, 1)) }, 9.9);
        assert_eq!(verdict(&mut cluster, array), PromiseState::Kept);
        let deadline = cluster.disk.promises[&array].deadline.0 as f64 / 1e6;
        assert!((seconds..seconds + 2.0).contains(&deadline), "{deadline}");
    }
}

#[test]
fn a_promise_can_follow_only_a_job_that_has_one() {
    let mut cluster = worker(Policy::Auto, 4);
    let after = |on| JobSpec {
        dependencies: vec![Dependency { on, needs_success: true }],
        ..limited(10.0, job(1, 1))
    };
    let ordinary = cluster.add(job(1, 1), takes(5.0));
    let refusal = within(&mut cluster, 999.0, after(ordinary), 9.0);
    assert_eq!(refusal, Err(Refusal::UnpromisedDependency(ordinary)));

    let parent = within(&mut cluster, 100.0, limited(50.0, job(1, 1)), 20.0).unwrap();
    assert!(matches!(
        within(&mut cluster, 90.0, after(parent), 9.0),
        Err(Refusal::Infeasible { .. })
    ));
    let child = within(&mut cluster, 120.0, after(parent), 9.0).unwrap();
    assert_eq!(cluster.starts(child), [20]);
}

#[test]
fn when_a_worker_is_lost_its_promises_are_planned_again() {
    let mut cluster = Cluster::new(under(Policy::Mrm), &[Resources::cpus(1), Resources::cpus(1)]);
    let [tight, loose] =
        [102.0, 400.0].map(|it| within(&mut cluster, it, limited(100.0, job(1, 1)), 99.0).unwrap());
    cluster.run_for(secs(50.0));
    (0..2).for_each(|machine| cluster.kill_worker(machine));
    cluster.run_for(secs(1.0));
    let is_at_risk = |job| cluster.scheduler().is_at_risk(cluster.now(), job);
    assert_eq!([tight, loose].map(is_at_risk), [true, false]);
    assert_eq!(
        [tight, loose].map(|it| verdict(&mut cluster, it)),
        [PromiseState::Missed, PromiseState::Kept]
    );
}

#[test]
fn a_kept_promise_is_paid_for_and_a_missed_or_withdrawn_one_is_not() {
    let mut cluster = with_credits(0, 100);
    let kept = soonest(&mut cluster, limited(600.0, job(1, 1)), 5.0);
    let missed = soonest(&mut cluster, guessed(60.0, job(1, 1)), 9999.0);
    let withdrawn = soonest(&mut cluster, limited(1200.0, job(1, 1)), 5.0);
    cluster.run_for(secs(1.0));
    cluster.crash_server();
    assert_eq!(balance(&cluster), 100 - 10 - 1 - 20);
    cluster.cancel(withdrawn);
    let verdicts = [kept, missed, withdrawn].map(|job| verdict(&mut cluster, job));
    assert_eq!(verdicts, [PromiseState::Kept, PromiseState::Missed, PromiseState::Withdrawn]);
    assert_eq!(balance(&cluster), 90);
}

#[test]
fn without_the_credits_a_user_is_told_when_there_will_be_enough() {
    let mut cluster = with_credits(60, 15);
    let mut buy = || cluster.buy(limited(600.0, job(1, 1)), takes(1.0), Bid::Patience(secs(0.0)));
    buy().unwrap();
    let enough = buy().unwrap_err().time().unwrap();
    // It lacks 5 credits, and earns one a minute.
    assert!((300..303).contains(&(enough - cluster.now()).as_secs()));
    cluster.run_for(enough - cluster.now());
    soonest(&mut cluster, limited(600.0, job(1, 1)), 1.0);
}

#[test]
fn a_miss_pads_later_promises() {
    let mut cluster = worker(Policy::Auto, 1);
    let padding = |cluster: &mut Cluster, command, runtime| {
        let learned = cluster.add(running(command, job(1, 1)), takes(10.0));
        cluster.starts(learned);
        let promised = soonest(cluster, running(command, job(1, 1)), runtime);
        verdict(cluster, promised);
        let promise = cluster.disk.promises[&promised];
        (promise.padding - secs(1.0)).div_duration_f64(promise.task_time)
    };
    let [before, after] =
        [("a", 999.0), ("b", 10.0)].map(|(it, runs)| padding(&mut cluster, it, runs));
    assert!(after > 1.2 * before, "{before} then {after}");
}

#[test]
fn a_job_that_overruns_its_promise_becomes_ordinary() {
    let mut cluster = worker(Policy::Auto, 1);
    let liar = soonest(&mut cluster, guessed(0.1, job(10, 1)), 100.0);
    cluster.run_for(secs(10.0));
    let honest = cluster.add(guessed(1.0, job(1, 1)), takes(1.0));
    assert_eq!(
        (cluster.starts(honest)[0], verdict(&mut cluster, liar)),
        (10, PromiseState::Missed)
    );
}

#[test]
fn a_job_that_ended_in_time_while_the_server_was_away_has_kept_its_promise() {
    let mut cluster = worker(Policy::Auto, 1);
    let promised = soonest(&mut cluster, limited(10.0, job(1, 1)), 9.0);
    cluster.run_for(secs(1.0));
    cluster.stop_server_for(secs(100.0));
    assert_eq!(verdict(&mut cluster, promised), PromiseState::Kept);
}

#[test]
fn a_short_job_can_buy_what_the_lane_would_give_it_and_a_long_one_cannot() {
    let mut cluster = worker(Policy::Auto, 2);
    cluster.add(limited(3600.0, job(2, 1)), takes(3000.0));
    let long = within(&mut cluster, 3000.0, limited(2000.0, job(1, 1)), 9.0);
    assert!(matches!(long, Err(Refusal::Infeasible { .. })));
    let short = within(&mut cluster, 60.0, limited(3.0, job(1, 1)), 2.0).unwrap();
    assert_eq!(cluster.starts(short), [0]);
}

#[test]
fn loose_promises_start_by_their_deadlines_and_take_turns_with_ordinary_jobs() {
    let mut cluster = worker(Policy::Auto, 2);
    let [first, second] = [9000.0, 9001.0]
        .map(|deadline| within(&mut cluster, deadline, limited(11.0, job(10, 2)), 10.0).unwrap());
    let ordinary = cluster.add(limited(60.0, job(1, 2)), takes(5.0));
    assert_eq!([first, ordinary, second].map(|job| cluster.starts(job)[0]), [0, 10, 105]);
}

#[test]
fn a_promised_job_is_planned_at_its_new_limit_once_it_is_extended() {
    let mut cluster = worker(Policy::Mrm, 1);
    let spec = || limited(10.0, job(1, 1));
    let [_, job, promised] = [(); 3].map(|()| soonest(&mut cluster, spec(), 9.0));
    assert_eq!(cluster.extend(job, secs(100.0)), Err(Refusal::BreaksPromise { job, promised }));
    cluster.extend(promised, secs(100.0)).unwrap();
    assert!(matches!(within(&mut cluster, 60.0, spec(), 9.0), Err(Refusal::Infeasible { .. })));
}

#[test]
fn neither_a_suspend_nor_a_resume_may_break_a_promise() {
    let mut cluster = worker(Policy::Mrm, 1);
    let holder = cluster.add(limited(10.0, with_gpu(job(1, 1))), takes(9.0));
    let promised = soonest(&mut cluster, limited(10.0, with_gpu(job(1, 1))), 9.0);
    assert_eq!(
        cluster.set_suspended(holder, true),
        Err(Refusal::BreaksPromise { job: holder, promised })
    );
    cluster.run_until_quiet();

    let paused = cluster.add(job(1, 1), takes(500.0));
    cluster.run_for(secs(1.0));
    cluster.set_suspended(paused, true).unwrap();
    let [_, promised] = [(); 2].map(|()| soonest(&mut cluster, limited(10.0, job(1, 1)), 9.0));
    assert_eq!(
        cluster.set_suspended(paused, false),
        Err(Refusal::BreaksPromise { job: paused, promised })
    );
    cluster.run_until_quiet();
    assert_eq!(cluster.set_suspended(paused, false), Ok(()));
}

#[test]
fn promises_that_an_outage_broke_are_refunded_and_spoil_no_later_quote() {
    let mut cluster = worker(Policy::Auto, 1);
    let spec = || running("make", job(1, 1));
    let earliest = |cluster: &Cluster| {
        cluster.scheduler().quote(cluster.now(), &spec()).unwrap().offers[0].deadline
            - cluster.now()
    };
    let learned = cluster.add(spec(), takes(10.0));
    cluster.starts(learned);
    let before = earliest(&cluster);
    let jobs = [(); 25].map(|()| soonest(&mut cluster, spec(), 10.0));
    cluster.run_for(secs(1.0));
    cluster.stop_server_for(secs(2000.0));
    cluster.run_for(secs(1.0));
    let estimate = cluster.scheduler().estimate(cluster.now(), jobs[24]).unwrap();
    assert!(estimate.finish > cluster.now() + secs(200.0));
    assert_eq!(verdict(&mut cluster, jobs[24]), PromiseState::Missed);
    assert!(earliest(&cluster) <= before);
}

#[test]
fn a_deadline_that_passed_while_the_server_was_away_is_judged_at_the_next_hello() {
    let mut cluster = worker(Policy::Auto, 1);
    let promised = soonest(&mut cluster, guessed(1.0, job(1, 1)), 9999.0);
    cluster.run_for(secs(1.0));
    cluster.stop_server_for(secs(100.0));
    cluster.run_for(secs(1.0));
    assert_eq!(cluster.disk.promises[&promised].state, PromiseState::Missed);
}

#[test]
fn a_job_of_centuries_gets_no_promise() {
    let mut cluster = worker(Policy::Mrm, 1);
    let endless = guessed(1e7, job(1_000_000, 1));
    assert_eq!(cluster.scheduler().quote(cluster.now(), &endless), Err(Refusal::TooLong));
    cluster.add(endless, takes(1e7));
    cluster.run_for(secs(1.0));
    assert_eq!((cluster.history.runs.len(), cluster.disk.promises.len()), (1, 0));
}

/// Two CPUs, both taken for an hour by tasks that have an owner, as all do on a live server.
fn full_for_an_hour() -> Cluster {
    let mut cluster = worker(Policy::Auto, 2);
    cluster.add(owned(limited(3600.0, job(2, 1))), takes(3599.0));
    cluster.run_for(secs(2.0));
    cluster
}

fn owned(spec: JobSpec) -> JobSpec {
    JobSpec { request: spec.request.for_user(spec.origin.user), ..spec }
}

#[track_caller]
fn assert_a_short_promise_passes(mut cluster: Cluster) {
    let short = within(&mut cluster, 15.0, owned(limited(5.0, job(1, 1))), 4.0).unwrap();
    assert_eq!(verdict(&mut cluster, short), PromiseState::Kept);
}

#[test]
fn a_promise_that_waits_only_for_cpus_does_not_close_the_lane_to_another() {
    let mut cluster = full_for_an_hour();
    within(&mut cluster, 30_000.0, owned(limited(3600.0, job(1, 2))), 3599.0).unwrap();
    assert_a_short_promise_passes(cluster);
}

#[test]
fn nor_does_a_suspended_task() {
    let mut cluster = worker(Policy::Auto, 2);
    let sleeper = cluster.add(limited(3600.0, job(1, 1)), takes(3599.0));
    cluster.run_for(secs(1.0));
    cluster.set_suspended(sleeper, true).unwrap();
    cluster.add(limited(3600.0, job(2, 1)), takes(3599.0));
    cluster.run_for(secs(2.0));
    assert_a_short_promise_passes(cluster);
}

#[test]
fn nor_does_a_task_in_a_lane_that_has_room_for_two() {
    let mut cluster = worker(Policy::Auto, 4);
    cluster.add(limited(3600.0, job(4, 1)), takes(3599.0));
    cluster.run_for(secs(2.0));
    let passer = cluster.add(limited(60.0, job(1, 1)), takes(59.0));
    cluster.run_for(secs(0.5));
    assert_eq!(cluster.history.runs_of(passer).count(), 1);
    assert_a_short_promise_passes(cluster);
}
