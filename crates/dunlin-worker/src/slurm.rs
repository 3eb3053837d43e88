//! What a Slurm job has been given, for a worker that runs in one.

use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dunlin_api::slurm::real_command;
use dunlin_core::{Bytes, MilliCpus, WorkerSettings};

/// Overrides the settings, which may be meant for a login node that shares the home directory.
/// Returns the time that is left, if there is a limit. Outside Slurm it does nothing.
pub fn take_from_slurm(settings: &mut WorkerSettings) -> Option<Duration> {
    let job = std::env::var("SLURM_JOB_ID").ok()?;
    // `salloc` sets the id in a shell that is still on the login node.
    let cpus = number("SLURM_CPUS_ON_NODE")?;
    let megabytes =
        number("SLURM_MEM_PER_NODE").or(number("SLURM_MEM_PER_CPU").map(|each| each * cpus));
    settings.cpus = Some(MilliCpus(cpus * 1000));
    settings.mem = megabytes.filter(|it| *it > 0).map(|it| Bytes(it << 20));
    settings.gpus = match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(_) => None,
        // Otherwise `nvidia-smi` would offer those of other jobs.
        None => Some(number("SLURM_GPUS_ON_NODE").unwrap_or(0) as u16),
    };
    time_left(&job)
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.parse::<u32>().ok().map(u64::from)
}

/// Only since 23.02 does Slurm put the end in a variable.
fn time_left(job: &str) -> Option<Duration> {
    let mut squeue = Command::new(real_command("squeue")?);
    squeue.args(["--noheader", "--format=%e", "--jobs", job]).env("SLURM_TIME_FORMAT", "%s");
    let answer = squeue.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let Some(answer) = answer.ok().filter(|answer| answer.status.success()) else {
        tracing::warn!("squeue does not say when this allocation ends");
        return None;
    };
    let end = String::from_utf8_lossy(&answer.stdout).trim().parse().ok()?;
    Some(
        (UNIX_EPOCH + Duration::from_secs(end))
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    )
}
