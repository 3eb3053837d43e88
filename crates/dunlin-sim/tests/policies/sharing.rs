//! Users' weights and quotas, and where their tasks may go.

use dunlin_core::{Affinity, JobSpec, Named, Origin, Policy, Refusal, Resources, UserId, Wait};
use dunlin_sim::cluster::{Cluster, Setup};

use crate::scenario::{Scenario, job, most_at_once, secs, takes, under};

fn with_users(policy: Policy, cpus: u64, settings: &[(&str, &str)]) -> Cluster {
    let mut setup = Setup::default();
    settings.iter().for_each(|(key, value)| assert!(setup.users.set(key, value).unwrap()));
    Cluster::with(under(policy), &[Resources::cpus(cpus)], setup)
}

fn of(name: &str, spec: JobSpec) -> JobSpec {
    let user = UserId::named(name);
    JobSpec { origin: Origin { user, ..spec.origin }, request: spec.request.for_user(user), ..spec }
}

fn in_rack(rack: &str, cpus: u64) -> Resources {
    let labels = [("rack".into(), rack.into())].into();
    Resources {
        named: Named::new([], Affinity { labels, ..Affinity::default() }),
        ..Resources::cpus(cpus)
    }
}

#[test]
fn a_user_of_three_times_the_weight_gets_three_times_the_cpus() {
    let mut cluster = with_users(Policy::Auto, 4, &[("ada.weight", "3")]);
    let jobs = ["ada", "bob"].map(|user| cluster.add(of(user, job(1000, 1)), takes(100.0)));
    cluster.run_for(secs(20_000.0));
    let [ada, bob] = jobs.map(|job| cluster.history.runs_of(job).count() as f64);
    assert!((2.8..3.2).contains(&(ada / bob)), "{ada} to {bob}");
}

#[test]
fn under_every_policy_a_quota_is_filled_but_not_passed_and_holds_up_nobody_else() {
    for policy in Policy::ALL.into_iter().filter(|policy| !policy.is_tyrex()) {
        let mut cluster = with_users(policy, 8, &[("*.cpus", "3"), ("bob.cpus", "8")]);
        let limited = [5, 4].map(|tasks| cluster.add(of("ada", job(tasks, 1)), takes(10.0)));
        cluster.run_for(secs(1.0));
        assert!(matches!(cluster.why(limited[1]), Some(Wait::Quota(_))), "{policy}");
        let other = cluster.add(of("bob", job(4, 1)), takes(1.0));
        assert_eq!(cluster.starts(other), [1; 4], "{policy}");
        let mut starts = limited.map(|job| cluster.starts(job)).concat();
        starts.sort_unstable();
        assert_eq!(starts, [0, 0, 0, 10, 10, 10, 20, 20, 20], "{policy}");
        assert_eq!(most_at_once(&cluster), 7, "{policy}");
    }
}

#[test]
fn a_job_that_no_quota_or_worker_could_hold_is_refused() {
    let mut cluster = with_users(Policy::Auto, 8, &[("ada.cpus", "3")]);
    let mut refusal = |spec| cluster.submit(spec, takes(1.0)).unwrap_err();
    assert!(matches!(refusal(of("ada", job(1, 4))), Refusal::OverQuota(_)));
    assert!(matches!(refusal(JobSpec::new(1, in_rack("a", 1))), Refusal::NoSuchLabels(_)));
    let gang = JobSpec { gang: true, ..job(3, 3) };
    assert_eq!(refusal(gang), Refusal::GangTooLarge { tasks: 3, seats: 2 });
}

#[test]
fn under_every_policy_a_task_goes_only_where_its_label_and_owner_are_welcome() {
    for policy in Policy::ALL {
        let only_ada = in_rack("b", 4).for_user(UserId::named("ada"));
        let mut cluster = Cluster::new(under(policy), &[in_rack("a", 4), only_ada]);
        let labelled = cluster.add(of("ada", JobSpec::new(9, in_rack("b", 1))), takes(1.0));
        let stranger = cluster.add(of("bob", job(9, 1)), takes(1.0));
        cluster.run_until_quiet();
        let machines =
            |job| cluster.history.runs_of(job).map(|run| run.machine).collect::<Vec<_>>();
        assert_eq!([labelled, stranger].map(machines), [[1; 9], [0; 9]], "{policy}");
    }
}
