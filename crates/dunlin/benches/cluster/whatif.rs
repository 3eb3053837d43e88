//! Whether `whatif`'s unchanged replay gives back what a live cluster did with mixed work.

use std::time::{Duration, Instant};

use dunlin_api::{Client, ClientError, Home, Submission};
use dunlin_core::JobId;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::rig::{Rig, runtime};
use crate::verdict::at_most;

const JOBS: u64 = 600;
const WORKER_CPUS: [u32; 3] = [2, 4, 4];
const LOAD: f64 = 0.85;
const RUNS: [(&str, u64); 5] = [("auto", 1), ("auto", 2), ("auto", 3), ("easy", 4), ("hawk", 5)];

pub(crate) fn recorded_and_replayed() -> bool {
    let are_close = RUNS.map(|(policy, seed)| {
        let answer = record(policy, seed);
        let chance = answer["match"]["chance"].as_f64().unwrap() * 100.0;
        println!("{policy}: chance alone moves the replay by up to {chance:.0}%");
        ["p50", "p90"].map(|at| {
            let [real, replayed] = ["real", "unchanged"]
                .map(|it| answer[it]["completion"]["all"][at].as_f64().unwrap());
            let what = format!(
                "{policy}, {} jobs: {at} is {real:.3} s live and {replayed:.3} s replayed; % off",
                answer["real"]["jobs"]
            );
            at_most(&what, (replayed / real - 1.0).abs() * 100.0, 10.0)
        })
    });
    !are_close.as_flattened().contains(&false)
}

fn record(policy: &str, seed: u64) -> Value {
    let mut rig = Rig::new(&format!("policy = '{policy}'\nhawk.cutoff = '2s'"));
    let address = rig.listen("server --no-worker");
    std::fs::write(rig.dir.path().join("token"), rig.output("token create --worker")).unwrap();
    for (number, cpus) in WORKER_CPUS.iter().enumerate() {
        rig.start(&format!(
            "worker --server {address} --token-file token --name w{number} --cpus {cpus} --mem 4G"
        ));
    }
    rig.until_joined(WORKER_CPUS.len());

    let mut dice = ChaCha8Rng::seed_from_u64(seed);
    let jobs: Vec<_> = (0..JOBS).map(|place| draw(&mut dice, place)).collect();
    let work: f64 = jobs.iter().map(|(_, cpu_seconds)| cpu_seconds).sum();
    let mean_gap = work / JOBS as f64 / f64::from(WORKER_CPUS.iter().sum::<u32>()) / LOAD;
    let last = runtime().block_on(async {
        let mut client = Client::connect(&Home::new(rig.dir.path().into())).await.unwrap();
        let (mut due, mut last) = (Instant::now(), JobId(0));
        for (mut job, _) in jobs {
            due += Duration::from_secs_f64(-mean_gap * (1.0 - dice.random::<f64>()).ln());
            tokio::time::sleep_until(due.into()).await;
            if job.time_limit.is_some() && dice.random_bool(0.1) {
                job.deadline = Some(Timestamp::now() + Duration::from_secs(20));
            }
            let mut answer = client.submit(&job, Duration::ZERO).await;
            if matches!(answer, Err(ClientError::Api(_))) && job.deadline.take().is_some() {
                answer = client.submit(&job, Duration::ZERO).await;
            }
            last = answer.unwrap().id;
        }
        last
    });
    rig.command(&format!("wait 1-{last}")).output().unwrap();
    rig.json(&format!("whatif --policy {policy}"))
}

/// A job, and about how many CPU-seconds it books.
fn draw(dice: &mut ChaCha8Rng, place: u64) -> (Submission, f64) {
    let (class, seconds, tasks, cpus) = match dice.random_range(0..100) {
        0..45 => ("query", 0.05..0.6, 1, 1),
        45..65 => ("hash", 0.1..0.5, 1, 1),
        65..80 => ("sweep", 0.2..0.8, dice.random_range(2..12), 1),
        80..88 => ("build", 0.5..2.0, 1, dice.random_range(2..=4)),
        88..93 => ("flaky", 0.1..0.5, 1, 1),
        _ => ("train", 3.0..8.0, dice.random_range(1..4), 1),
    };
    let seconds: f64 = dice.random_range(seconds);
    let script = match class {
        "hash" => format!("head -c {:.0} /dev/urandom | sha256sum", seconds * 1e8),
        "flaky" => format!("sleep {seconds:.3}; [ $DUNLIN_ATTEMPT = 2 ]"),
        _ => format!("sleep {seconds:.3}"),
    };
    let job = Submission {
        command: ["sh", "-c", &script].map(String::from).into(),
        cwd: "/".into(),
        class: Some(class.into()),
        array: (tasks > 1).then(|| format!("1-{tasks}")),
        cpus: Some(cpus.into()),
        mem: dice.random_bool(0.5).then_some(512 << 20),
        estimate: dice.random_bool(0.5).then(|| seconds * dice.random_range(0.7..1.5)),
        time_limit: dice.random_bool(0.5).then_some(seconds * 3.0 + 2.0),
        after_any: Vec::from_iter((place > 0 && dice.random_bool(0.08)).then_some(JobId(place))),
        retries: u32::from(class == "flaky"),
        ..Submission::default()
    };
    (job, seconds * f64::from(tasks * cpus))
}
