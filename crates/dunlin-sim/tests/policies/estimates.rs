//! What is learned from history, what owners are told, and what the policies do with it.

use dunlin_core::{
    Affinity, Basis, Bid, Card, Dependency, Features, JobId, JobSpec, Named, NoEstimate, Placement,
    Policy, Prediction, Resources,
};
use dunlin_sim::cluster::Cluster;

use crate::scenario::{Scenario, job, limited, running, secs, takes, under, worker};

fn teach(cluster: &mut Cluster, commands: &[&str], seconds: f64) {
    for command in commands {
        cluster.add(running(command, job(1, 1)), takes(seconds));
        cluster.run_until_quiet();
    }
}

/// The likely finish, in seconds from now.
fn left(cluster: &Cluster, job: JobId) -> Result<u64, NoEstimate> {
    let estimate = cluster.scheduler().estimate(cluster.now(), job)?;
    assert!(estimate.finish <= estimate.finish_by);
    Ok((estimate.finish - cluster.now()).as_secs_f64().round() as u64)
}

fn predicted(cluster: &Cluster, spec: JobSpec) -> Option<Prediction> {
    Some(cluster.scheduler().quote(cluster.now(), &spec).ok()?.runtime)
}

#[test]
fn a_queue_of_known_jobs_is_told_its_finishes_and_they_count_down() {
    let mut cluster = worker(Policy::Auto, 2);
    teach(&mut cluster, &["make"; 3], 10.0);
    let jobs = [(); 5].map(|()| cluster.add(running("make", job(1, 1)), takes(10.0)));
    let dependencies = vec![Dependency { on: jobs[4], needs_success: true }];
    let last = cluster.add(JobSpec { dependencies, ..running("make", job(4, 1)) }, takes(10.0));
    assert_eq!(jobs.map(|job| left(&cluster, job).unwrap()), [10, 10, 20, 20, 30]);
    cluster.run_for(secs(14.0));
    assert_eq!([jobs[2], jobs[4], last].map(|job| left(&cluster, job)), [6, 16, 36].map(Ok));
}

#[test]
fn with_no_basis_there_is_no_estimate_until_the_first_task_ends() {
    let mut cluster = worker(Policy::Easy, 1);
    let new = cluster.add(running("new", job(3, 1)), takes(10.0));
    let behind = cluster.add(limited(5.0, job(1, 1)), takes(1.0));
    assert_eq!(
        [new, behind].map(|it| left(&cluster, it)),
        [Err(NoEstimate::NoBasis), Err(NoEstimate::UnknownWait)]
    );
    cluster.run_for(secs(11.0));
    assert_eq!([new, behind].map(|job| left(&cluster, job)), [Ok(19), Ok(24)]);
}

#[test]
fn a_command_knows_better_than_its_class_and_both_survive_a_restart() {
    let mut cluster = worker(Policy::Auto, 1);
    teach(&mut cluster, &["fit 1", "fit 2", "fit 3"], 100.0);
    teach(&mut cluster, &["fit 4"], 7.0);
    cluster.crash_server();
    cluster.run_for(secs(1.0));
    let told = ["fit 4", "fit 5", "plot"].map(|command| {
        predicted(&cluster, running(command, job(1, 1))).map(|it| (it.basis, it.likely.as_secs()))
    });
    assert_eq!(told, [Some((Basis::Command, 7)), Some((Basis::Class, 100)), None]);
}

#[test]
fn a_run_that_is_still_going_or_was_cancelled_raises_the_bound() {
    let mut cluster = worker(Policy::Auto, 2);
    teach(&mut cluster, &["make"; 8], 10.0);
    let bound = |cluster: &Cluster| predicted(cluster, running("make", job(1, 1))).unwrap().bound;
    assert!(bound(&cluster) < secs(13.0));
    let slow = cluster.add(running("make", job(1, 1)), takes(9999.0));
    cluster.run_for(secs(100.0));
    assert!(bound(&cluster) > secs(100.0) && left(&cluster, slow).unwrap() > 0);
    cluster.cancel(slow);
    cluster.run_until_quiet();
    assert!(bound(&cluster) > secs(100.0));
}

#[test]
fn a_new_command_that_outlasts_its_class_is_expected_to_take_at_least_that_long() {
    let mut cluster = worker(Policy::Auto, 2);
    teach(&mut cluster, &["sleep 1"; 5], 1.0);
    cluster.add(running("sleep 99", job(1, 1)), takes(99.0));
    cluster.run_for(secs(30.5));
    let likely = |it| predicted(&cluster, running(it, job(1, 1))).unwrap().likely.as_secs();
    assert_eq!(["sleep 99", "sleep 2"].map(likely), [30, 1]);
}

#[test]
fn features_predict_an_input_that_has_never_been_seen() {
    let mut cluster = worker(Policy::Auto, 1);
    let sort = |gigabytes: u32| JobSpec {
        features: Features::default().with("size", format!("{gigabytes}G")),
        ..running("sort", job(1, 1))
    };
    for gigabytes in [1, 9, 2, 7, 3, 5, 12, 4] {
        cluster.add(sort(gigabytes), takes(f64::from(gigabytes) * 10.0));
        cluster.run_until_quiet();
    }
    let Prediction { likely, bound, basis, .. } = predicted(&cluster, sort(20)).unwrap();
    assert_eq!(basis, Basis::Features);
    let mistyped = JobSpec { features: Features::default().with("szie", "20G"), ..sort(20) };
    assert_eq!(predicted(&cluster, mistyped).unwrap().basis, Basis::Class);
    assert!(
        (180..220).contains(&likely.as_secs()) && (200..300).contains(&bound.as_secs()),
        "{likely:?} {bound:?}"
    );
}

#[test]
fn auto_runs_first_what_history_says_is_shorter() {
    let mut cluster = worker(Policy::Auto, 1);
    teach(&mut cluster, &["slow"], 60.0);
    teach(&mut cluster, &["quick"], 40.0);
    cluster.add(limited(2.0, job(1, 1)), takes(1.0));
    let [slow, quick] =
        ["slow", "quick"].map(|it| cluster.add(running(it, job(1, 1)), takes(50.0)));
    assert!(cluster.starts(quick) < cluster.starts(slow));
}

#[test]
fn a_new_command_tries_the_lane_whatever_its_class_has_taken() {
    for history in [0.1, 20.0] {
        let mut cluster = worker(Policy::Auto, 2);
        teach(&mut cluster, &["sleep 1", "sleep 2", "sleep 3", "sleep 4", "sleep 5"], history);
        cluster.add(running("sleep 20", job(12, 1)), takes(20.0));
        cluster.run_for(secs(0.05));
        let short = cluster.add(running("sleep 0.1", job(1, 1)), takes(0.1));
        cluster.run_for(secs(0.2));
        assert_eq!(left(&cluster, short), Err(NoEstimate::Ended), "after runs of {history} s");
    }
}

#[test]
fn hawk_learns_which_jobs_are_long() {
    let mut cluster = worker(Policy::Hawk, 4);
    let placements = [(); 2].map(|()| {
        let id = cluster.add(running("train", job(1, 1)), takes(500.0));
        cluster.run_for(secs(1.0));
        let placement = cluster.disk.placement(id);
        cluster.run_until_quiet();
        placement
    });
    assert_eq!(placements, [Placement::Probe, Placement::LeastWait].map(Some));
}

#[test]
fn a_promised_job_has_an_estimate_behind_work_that_has_none() {
    let mut cluster = worker(Policy::Auto, 2);
    cluster.add(job(2, 1), takes(9999.0));
    let bid = Bid::Patience(secs(999.0));
    let promised = cluster.buy(limited(3.0, job(4, 1)), takes(2.0), bid).unwrap();
    assert!(left(&cluster, promised).unwrap() <= 12);
}

#[test]
fn a_job_that_needs_a_label_waits_for_the_workers_that_have_it() {
    let in_rack = |rack: &str| {
        let labels = [("rack".into(), rack.into())].into();
        Resources {
            named: Named::new([], Affinity { labels, ..Affinity::default() }),
            ..Resources::cpus(1)
        }
    };
    let mut cluster = Cluster::new(under(Policy::Easy), &[in_rack("a"), in_rack("b")]);
    let jobs =
        [(); 3].map(|()| cluster.add(limited(60.0, JobSpec::new(1, in_rack("a"))), takes(59.0)));
    assert_eq!(jobs.map(|job| left(&cluster, job)), [60, 120, 180].map(Ok));
}

#[test]
fn a_job_that_needs_a_model_of_gpu_waits_for_the_cards_of_that_model() {
    let card = |model: &str| Card { model: model.into(), ..Card::default() };
    let with = |gpus, affinity| Resources {
        gpus,
        named: Named::new([], affinity),
        ..Resources::cpus(gpus)
    };
    let mixed = with(2, Affinity { cards: vec![card("t4"), card("a100")], ..Affinity::default() });
    let request = with(1, Affinity { needs: Some(card("a100")), ..Affinity::default() });
    let mut cluster = Cluster::new(under(Policy::Easy), &[mixed]);
    let jobs =
        [(); 3].map(|()| cluster.add(limited(60.0, JobSpec::new(1, request.clone())), takes(59.0)));
    // The node says which cards are taken.
    cluster.run_for(secs(0.1));
    assert_eq!(jobs.map(|job| left(&cluster, job)), [60, 120, 180].map(Ok));
}
