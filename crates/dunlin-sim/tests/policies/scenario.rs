//! A cluster's story in a few lines.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use dunlin_core::{Bytes, JobId, JobSpec, Origin, Policy, Resources, Rules, UserId};
use dunlin_sim::cluster::{Cluster, Program};

pub(crate) fn under(policy: Policy) -> Rules {
    Rules { policy, ..Rules::default() }
}

pub(crate) fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// It has 8G of memory and one GPU.
pub(crate) fn worker(policy: Policy, cpus: u64) -> Cluster {
    Cluster::new(
        under(policy),
        &[Resources { mem: Bytes(8 << 30), gpus: 1, ..Resources::cpus(cpus) }],
    )
}

pub(crate) fn job(tasks: u32, cpus: u64) -> JobSpec {
    JobSpec::new(tasks, Resources::cpus(cpus))
}

pub(crate) fn limited(seconds: f64, spec: JobSpec) -> JobSpec {
    JobSpec { time_limit: Some(secs(seconds)), ..spec }
}

pub(crate) fn takes(seconds: f64) -> Program {
    Program { runtime: secs(seconds), ..Program::default() }
}

pub(crate) fn fails(attempts: u32) -> Program {
    Program { failing_stride: 1, failing_attempts: attempts, ..takes(1.0) }
}

pub(crate) trait Scenario {
    fn add(&mut self, spec: JobSpec, program: Program) -> JobId;
    /// When each of the job's runs starts, to the second, once all is over.
    fn starts(&mut self, job: JobId) -> Vec<u64>;
}

impl Scenario for Cluster {
    fn add(&mut self, spec: JobSpec, program: Program) -> JobId {
        self.submit(spec, program).unwrap()
    }

    fn starts(&mut self, job: JobId) -> Vec<u64> {
        self.run_until_quiet();
        self.history.runs_of(job).map(|run| (run.started.0 + 500_000) / 1_000_000).collect()
    }
}

/// Commands that start with the same word are of one class.
pub(crate) fn running(command: &str, spec: JobSpec) -> JobSpec {
    let digest = |text: &str| Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(text));
    let class = command.split(' ').next().and_then(digest);
    JobSpec { origin: Origin { command: digest(command), class, ..spec.origin }, ..spec }
}

pub(crate) fn by(user: u64, spec: JobSpec) -> JobSpec {
    JobSpec { origin: Origin { user: UserId(user), ..spec.origin }, ..spec }
}

pub(crate) fn most_at_once(cluster: &Cluster) -> usize {
    let runs = &cluster.history.runs;
    let alive_at = |at| runs.iter().filter(|run| (run.started..run.ended).contains(&at)).count();
    runs.iter().map(|run| alive_at(run.started)).max().unwrap_or(0)
}
