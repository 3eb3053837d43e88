//! Workers that are drained, broken or cut off, and gangs and dispatchers among them.

use dunlin_core::{
    DispatcherId, Incarnation, JobSpec, JobState, Keeper, Node, Outcome, Policy, Resources, Rules,
    Switchboard, Wait,
};
use dunlin_sim::cluster::{Cluster, Program, Setup};

use crate::scenario::{Scenario, fails, job, limited, secs, takes, under, worker};

/// Of one CPU each, with a lease of 10 s.
fn workers(policy: Policy, count: usize) -> Cluster {
    let (rules, setup) = (
        Rules { lease: secs(10.0), ..under(policy) },
        Setup { has_leases: true, ..Setup::default() },
    );
    Cluster::with(rules, &vec![Resources::cpus(1); count], setup)
}

fn gang(tasks: u32) -> JobSpec {
    JobSpec { gang: true, ..job(tasks, 1) }
}

#[test]
fn a_worker_that_is_cut_off_freezes_its_task_before_it_runs_elsewhere() {
    let mut cluster = workers(Policy::Auto, 2);
    let id = cluster.add(job(1, 1), takes(60.0));
    cluster.run_for(secs(1.0));
    cluster.cut_off(0, secs(30.0));
    cluster.run_until_quiet();
    let [first, second] = &cluster.history.runs[..] else { panic!("{:?}", cluster.history.runs) };
    assert!(
        first.first_frozen.is_some() && first.ended.0 <= 11_000_000 && first.ended < second.started
    );
    assert_eq!((first.outcome.clone(), second.machine), (Some(Outcome::Signal(9)), 1));
    assert!(second.started.0 < 14_000_000);
    assert_eq!(cluster.disk.state(id), Some(JobState::Succeeded));
}

#[test]
fn a_server_that_is_away_past_the_lease_costs_a_task_only_time_and_not_its_limit() {
    let mut cluster = workers(Policy::Auto, 2);
    let id = cluster.add(limited(40.0, job(1, 1)), takes(30.0));
    cluster.run_for(secs(1.0));
    cluster.stop_server_for(secs(100.0));
    assert_eq!(cluster.starts(id), [0]);
    assert!(cluster.history.runs[0].frozen_for > secs(90.0));
    assert_eq!(cluster.disk.state(id), Some(JobState::Succeeded));
}

#[test]
fn a_worker_refuses_a_deposed_server_and_another_dispatcher_than_it_dialed() {
    let node = Node::<()>::new("".into(), "".into(), Incarnation(0), Resources::cpus(1), secs(1.0));
    let mut board = Switchboard::new(node);
    let dispatcher = Keeper::Dispatcher(DispatcherId(9));
    assert_eq!([9, 10].map(|epoch| board.accepts_epoch(dispatcher, epoch)), [true, false]);
    let servers = [7, 8, 7, 8].map(|epoch| board.accepts_epoch(Keeper::Server, epoch));
    assert_eq!(servers, [true, true, false, true]);
}

#[test]
fn a_drain_lets_a_task_finish_and_outlasts_the_server_and_the_worker() {
    let mut cluster = Cluster::new(under(Policy::Auto), &[Resources::cpus(1)]);
    let id = cluster.add(job(2, 1), takes(10.0));
    cluster.run_for(secs(1.0));
    cluster.set_drained(0, true);
    cluster.run_for(secs(19.0));
    cluster.crash_server();
    cluster.kill_worker(0);
    cluster.run_for(secs(30.0));
    cluster.set_drained(0, false);
    assert_eq!(cluster.starts(id), [0, 50]);
}

#[test]
fn a_worker_that_fails_every_launch_costs_two_tasks() {
    for policy in [Policy::Auto, Policy::Fifo, Policy::Hawk] {
        let mut cluster = workers(policy, 2);
        cluster.set_broken(0, true);
        let id = cluster.add(job(100, 1), takes(5.0));
        cluster.run_until_quiet();
        let progress = cluster.disk.progress[&id];
        assert_eq!((progress.succeeded, progress.failed), (98, 2), "{policy}");
    }
}

#[test]
fn a_job_that_launches_nowhere_leaves_no_worker_in_quarantine() {
    let mut cluster = workers(Policy::Auto, 2);
    let typo = Program { cannot_launch: true, ..takes(1.0) };
    let ids: Vec<_> = [100, 1, 1, 1, 1, 1].map(|tasks| cluster.add(job(tasks, 1), typo)).into();
    cluster.run_for(secs(2.0));
    assert!(ids.iter().all(|id| cluster.disk.state(*id) == Some(JobState::Failed)));
    assert!(cluster.scheduler().workers().all(|worker| worker.quarantine.is_none()));
}

#[test]
fn under_every_policy_a_gang_waits_for_room_for_all_and_starts_again_as_one() {
    for policy in Policy::ALL {
        let mut cluster = workers(policy, 3);
        cluster.add(job(1, 1), takes(5.0));
        cluster.run_for(secs(1.0));
        let id = cluster.add(gang(3), takes(20.0));
        cluster.run_for(secs(9.0));
        cluster.kill_worker(1);
        assert_eq!(cluster.starts(id), [5, 5, 5, 10, 10, 10], "{policy}");
        assert_eq!(cluster.disk.state(id), Some(JobState::Succeeded), "{policy}");
    }
}

#[test]
fn a_member_that_fails_ends_its_gang_and_a_retry_runs_them_all() {
    let mut cluster = workers(Policy::Auto, 3);
    let id = cluster.add(gang(3), Program { failing_stride: 3, ..fails(1) });
    cluster.run_for(secs(10.0));
    assert_eq!(cluster.disk.state(id), Some(JobState::Failed));
    cluster.retry(id).unwrap();
    assert_eq!(cluster.starts(id), [0, 0, 0, 10, 10, 10]);
    assert_eq!(cluster.disk.progress[&id].succeeded, 3);
}

#[test]
fn a_dispatcher_places_short_jobs_with_no_server_and_is_outlived_by_them() {
    let mut cluster = workers(Policy::Hawk, 1);
    let dispatcher = cluster.add_dispatcher();
    cluster.run_for(secs(1.0));
    cluster.freeze_server(secs(5.0), secs(1.0));
    let id = cluster.dispatch(dispatcher, job(3, 1), takes(4.0)).unwrap();
    cluster.run_for(secs(6.0));
    cluster.kill_dispatcher(dispatcher);
    assert_eq!(cluster.starts(id), [1, 5, 9]);
    assert_eq!(cluster.history.adopted, [id]);
}

#[test]
fn an_idle_worker_steals_a_dispatchers_probes_from_behind_the_servers_long_task() {
    let last_start = |steal| {
        let mut rules = under(Policy::Hawk);
        rules.hawk.steal = steal;
        let setup = Setup { has_leases: true, ..Setup::default() };
        let mut cluster = Cluster::with(rules, &vec![Resources::cpus(1); 2], setup);
        let dispatcher = cluster.add_dispatcher();
        cluster.add(JobSpec { estimate: Some(secs(500.0)), ..job(1, 1) }, takes(500.0));
        cluster.run_for(secs(1.0));
        let ids = [(); 20].map(|()| cluster.dispatch(dispatcher, job(1, 1), takes(1.0)).unwrap());
        ids.map(|id| cluster.starts(id)[0]).into_iter().max().unwrap()
    };
    assert!(last_start(true) < 30 && last_start(false) >= 500);
}

#[test]
fn a_thief_that_gets_only_a_dispatchers_spent_probes_tries_again() {
    let mut rules = under(Policy::Hawk);
    (rules.hawk.victims, rules.hawk.reserve) = (1000, Default::default());
    let setup = Setup { has_leases: true, ..Setup::default() };
    let mut cluster = Cluster::with(rules, &vec![Resources::cpus(1); 40], setup);
    let dispatcher = cluster.add_dispatcher();
    for (tasks, runtime) in [(39, 500.0), (1, 5.0)] {
        cluster.add(JobSpec { estimate: Some(secs(500.0)), ..job(tasks, 1) }, takes(runtime));
    }
    cluster.run_for(secs(1.0));
    // So few that most victims have one probe, whose twin may have been stolen before it.
    let ids = [(); 12].map(|()| cluster.dispatch(dispatcher, job(1, 1), takes(1.0)).unwrap());
    assert!(ids.into_iter().all(|id| cluster.starts(id)[0] < 30));
}

#[test]
fn under_every_policy_a_drain_by_a_time_admits_only_what_should_end_by_then() {
    for policy in Policy::ALL {
        let mut cluster = worker(policy, 12);
        cluster.drain_by(0, cluster.now() + secs(1000.0));
        let unknown = cluster.add(job(1, 1), takes(10.0));
        let too_long = cluster.add(limited(2000.0, job(1, 1)), takes(10.0));
        let fits = cluster.add(limited(500.0, job(1, 1)), takes(10.0));
        cluster.run_for(secs(300.0));
        cluster.crash_server();
        cluster.run_for(secs(300.0));
        let too_late = cluster.add(limited(500.0, job(1, 1)), takes(10.0));
        cluster.run_for(secs(600.0));
        assert!(matches!(cluster.why(unknown), Some(Wait::Drain { needs: None, .. })), "{policy}");
        cluster.set_drained(0, false);
        let starts = [fits, unknown, too_long, too_late].map(|job| cluster.starts(job)[0]);
        assert_eq!(starts, [0, 1200, 1200, 1200], "{policy}");
    }
}

#[test]
fn a_worker_that_restarts_in_place_keeps_its_tasks_and_their_clocks() {
    let mut cluster = worker(Policy::Easy, 2);
    let (ends, overruns) =
        (cluster.add(job(1, 1), takes(100.0)), cluster.add(limited(60.0, job(1, 1)), takes(100.0)));
    let waits = cluster.add(job(1, 2), takes(1.0));
    cluster.run_for(secs(30.0));
    cluster.restart_worker(0);
    assert_eq!([ends, overruns, waits].map(|job| cluster.starts(job)), [[0], [0], [100]]);
    assert_eq!(cluster.history.runs_of(overruns).next().unwrap().ended.0 / 1_000_000, 60);
}
