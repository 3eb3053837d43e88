//! Crossings of messages that are too rare for the seeded fault test to count on.

use dunlin_core::{
    Allowances, AttemptId, Effects, Ended, Hello, Incarnation, Instant, JobId, JobSpec, LinkId,
    Order, Outcome, Record, Report, Resources, Rules, Scheduler, Started, Stored, TaskIndex,
};

const NOW: Instant = Instant(0);

fn attempt(number: u32) -> AttemptId {
    AttemptId { job: JobId(1), task: TaskIndex(0), number }
}

fn hello(incarnation: u64, running: &[u32], failed: &[u32]) -> Report {
    Report::Hello(Box::new(Hello {
        identity: "own".into(),
        name: format!("host-{incarnation}"),
        incarnation: Incarnation(incarnation),
        capacity: Resources::cpus(1),
        takes_probes: true,
        takes_express: true,
        takes_terms: false,
        running: running.iter().map(|n| Started { attempt: attempt(*n), at: NOW }).collect(),
        ended: failed.iter().map(|n| failure(*n)).collect(),
        ..Hello::default()
    }))
}

fn failure(number: u32) -> Ended {
    Ended {
        yielded: std::time::Duration::ZERO,
        attempt: attempt(number),
        started: Some(NOW),
        at: NOW,
        outcome: Outcome::Exit(1),
        usage: None,
    }
}

fn tell(scheduler: &mut Scheduler, link: u64, report: Report) -> Effects {
    let mut effects = Effects::default();
    scheduler.handle_report(NOW, LinkId(link), &report);
    scheduler.poll(NOW, &mut effects);
    effects
}

/// Incarnation 7 holds the first attempt of the only task, on link 5.
fn with_one_grant() -> Scheduler {
    let mut scheduler =
        Scheduler::restore(Instant(0), Rules::default(), &Allowances::default(), Stored::default());
    let spec = JobSpec { retries: 5, ..JobSpec::new(1, Resources::cpus(1)) };
    scheduler.submit(NOW, JobId(1), spec, None).unwrap();
    assert!(matches!(
        tell(&mut scheduler, 5, hello(7, &[], &[])).orders[..],
        [(_, Order::Grant(_))]
    ));
    scheduler
}

#[test]
fn a_hello_that_was_delayed_on_an_old_link_takes_no_task_back() {
    for incarnation in [6, 7] {
        let mut scheduler = with_one_grant();
        scheduler.handle_disconnect(LinkId(5));
        let effects = tell(&mut scheduler, 4, hello(incarnation, &[], &[]));
        assert_eq!((effects.records, effects.orders), (vec![], vec![]));
    }
}

#[test]
fn a_result_that_comes_twice_is_not_taken_for_the_next_attempts() {
    let mut scheduler = with_one_grant();
    tell(&mut scheduler, 5, Report::Ended(failure(1)));
    let effects = tell(&mut scheduler, 6, hello(7, &[], &[1]));
    assert!(!effects.records.iter().any(|record| matches!(record, Record::Attempt { .. })));
    let [(_, Order::Acknowledge(acknowledged)), (_, Order::Grant(grant))] = &effects.orders[..]
    else {
        panic!("{effects:?}");
    };
    assert_eq!((&acknowledged[..], grant.attempt), (&[attempt(1)][..], 2));
}

#[test]
fn a_worker_that_runs_what_the_store_never_granted_is_dismissed() {
    for (incarnation, number) in [(8, 1), (7, 2)] {
        let effects = tell(&mut with_one_grant(), 6, hello(incarnation, &[number], &[]));
        assert_eq!((effects.records, effects.orders), (vec![], vec![(LinkId(6), Order::Dismiss)]));
    }
}

#[test]
fn a_worker_on_a_renamed_host_still_succeeds_its_predecessor() {
    let effects = tell(&mut with_one_grant(), 6, hello(8, &[], &[]));
    assert!(
        matches!(&effects.orders[..], [(LinkId(6), Order::Grant(grant))] if grant.attempt == 2)
    );
}

#[test]
fn a_worker_that_connects_during_a_stop_is_sent_away_with_no_work() {
    let mut scheduler = with_one_grant();
    scheduler.handle_disconnect(LinkId(5));
    scheduler.stop("own");
    assert_eq!(tell(&mut scheduler, 6, hello(7, &[], &[])).orders, [(LinkId(6), Order::Leave)]);
}
