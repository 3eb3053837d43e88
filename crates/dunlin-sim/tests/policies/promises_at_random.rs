//! What holds of promises on any cluster, for any jobs whose bounds are true.

use dunlin_core::{
    Bid, Bytes, CreditSettings, Credits, Dependency, JobId, JobSpec, MilliCpus, Policy,
    PromiseState, Resources, Rules, Share,
};
use dunlin_sim::cluster::{Cluster, checkers};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::replay::rigid;
use crate::scenario::{limited, secs, takes, under};

const SEEDS: u64 = 150;
const JOBS: u64 = 40;

fn resources(dice: &mut ChaCha8Rng, scale: u64) -> Resources {
    let mut up_to = |most: u64| dice.random_range(0..=most * scale);
    Resources {
        cpus: MilliCpus(500 * (scale + up_to(3))),
        mem: Bytes(up_to(2) << 30),
        gpus: up_to(3) / 3,
        named: [("licence".into(), up_to(3) / 3)].into_iter().collect(),
    }
}

/// With how long it truly takes.
fn any_job(dice: &mut ChaCha8Rng, earlier: &[JobId]) -> (JobSpec, f64) {
    let limit = 10f64.powf(dice.random_range(0.0..3.0));
    let tasks = if dice.random_bool(0.2) { dice.random_range(2..40) } else { 1 };
    let parent = earlier.last().filter(|_| dice.random_bool(0.1));
    let spec = JobSpec {
        max_running: dice.random_bool(0.2).then(|| dice.random_range(1..5)),
        dependencies: Vec::from_iter(parent.map(|&on| Dependency { on, needs_success: true })),
        ..JobSpec::new(tasks, resources(dice, 1))
    };
    (limited(limit, spec), limit * dice.random_range(0.1..1.5f64).min(0.9999))
}

/// Returns how many promises were made. A yield stops a task's clock, so that its time limit is no
/// true bound, and `auto` has no lane here.
fn play(policy: Policy, seed: u64) -> usize {
    let mut dice = ChaCha8Rng::seed_from_u64(seed);
    let credits = CreditSettings { rate: Some(Credits(0)), cap: Some(Credits::MAX) };
    let rules = Rules { credits, express_share: Share::default(), seed, ..under(policy) };
    let capacities: Vec<_> =
        (0..dice.random_range(1..4)).map(|_| resources(&mut dice, 3)).collect();
    let (mut cluster, mut promised) = (Cluster::new(rules, &capacities), Vec::new());

    for _ in 0..JOBS {
        let (spec, runtime) = any_job(&mut dice, &promised);
        let before = format!("{:?}", cluster.scheduler());
        let quote = cluster.scheduler().quote(cluster.now(), &spec);
        assert_eq!(format!("{:?}", cluster.scheduler()), before, "a quote changed the state");
        match quote.ok().filter(|_| dice.random_bool(0.7)) {
            Some(quote) => {
                let offers = quote.offers;
                assert!(offers.is_sorted_by(|a, b| a.deadline < b.deadline && a.price >= b.price));
                let offer =
                    offers[dice.random_range(0..2 * offers.len()).saturating_sub(offers.len())];
                let bid = Bid::Deadline { at: offer.deadline, max_price: Some(offer.price) };
                promised.push(cluster.buy(spec, takes(runtime), bid).unwrap());
            }
            None => drop(cluster.submit(spec, takes(runtime))),
        }
        let at_risk =
            promised.iter().find(|it| cluster.scheduler().is_at_risk(cluster.now(), **it));
        assert_eq!(at_risk, None, "under {policy}, with seed {seed}");
        cluster.run_for(secs(10f64.powf(dice.random_range(-3.0..2.5))));
    }

    cluster.run_until_quiet();
    for (job, promise) in &cluster.disk.promises {
        assert_eq!(promise.state, PromiseState::Kept, "job {job} under {policy}, with seed {seed}");
    }
    checkers::check(&cluster).unwrap();
    promised.len()
}

#[test]
fn with_true_bounds_and_no_faults_every_promise_is_kept() {
    for policy in [Policy::Mrm, Policy::Auto] {
        let promises: usize = (0..SEEDS).map(|seed| play(policy, seed)).sum();
        assert!(promises as u64 > SEEDS * JOBS / 3);
    }
}

#[test]
fn promises_are_kept_when_tasks_share_their_cpus_with_the_lane() {
    for policy in ["auto", "mrm"] {
        let settings = format!("policy={policy} sim.urgent=30% sim.estimates=trace sim.delay=1ms");
        let metrics = rigid(3000, 32).on(1, 32).with(&settings).metrics();
        assert!(metrics.urgent.promised > 800);
        for customers in [metrics.urgent, metrics.tolerant] {
            assert_eq!(customers.kept, customers.promised, "under {policy}");
        }
    }
}

#[test]
fn the_same_jobs_are_urgent_under_every_policy_and_priority_serves_them_first() {
    let [easy, priority] = ["easy", "priority"]
        .map(|it| rigid(2000, 32).on(1, 32).with(&format!("policy={it} sim.urgent=20%")).metrics());
    assert_eq!(easy.urgent.wait.count, priority.urgent.wait.count);
    assert!(priority.urgent.wait.mean.unwrap() < 0.6 * easy.urgent.wait.mean.unwrap());
    assert!(priority.tolerant.wait.mean > easy.tolerant.wait.mean);
}
