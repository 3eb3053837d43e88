//! One run of one task: what names it, and how it went.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Bytes, Instant, JobId, Load, MilliCpus};

/// A task's place in its job, from zero.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TaskIndex(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub job: JobId,
    pub task: TaskIndex,
    /// From one. A number is used again only if its attempt is known never to have started.
    pub number: u32,
}

/// The scheduler's reason for a grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// It was the first that could run, and there was room.
    InTurn,
    /// It passed a waiting job, within the terms of that job's reservation.
    Backfill,
    /// It was next, and went to wait on the worker for a short task to end.
    Ahead,
    /// One of its job's random probes had its turn on this worker.
    Probe,
    /// It was long, and was queued on the worker where it should wait least.
    LeastWait,
    /// It started on CPUs that were taken, in the express lane.
    Express,
    /// It was next in one of Tyrex's partitions.
    FirstPartition,
    SecondPartition,
    /// It had a promise, and started as the plan allowed.
    Promised,
    /// It was short, and took GPUs that are kept for such.
    Reserve,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exit(i32),
    Signal(i32),
    Timeout,
    /// Its worker ended, and none stays for longer. Only the scheduler says this.
    Outlasted,
    OutOfMemory,
    /// The command never ran. `exit_code` is what a shell would have given.
    Launch {
        message: String,
        exit_code: i32,
    },
    /// Its output could not be written.
    Output {
        message: String,
    },
    /// Its worker died or was stopped, which is not the task's fault.
    WorkerLost,
    Cancelled,
    /// Overcommit cost it its run, which is not its fault either.
    Evicted(Eviction),
    /// It or its owner asked that it start again.
    Requeued,
    /// It had borrowed GPUs that this job needed.
    Preempted {
        by: JobId,
    },
}

/// What an owner can do to one attempt, and not to the rest of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    Cancel,
    Requeue,
    Signal(i32, Recipients),
}

/// Which of an attempt's processes get a signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Recipients {
    /// The command itself, but not its children.
    #[default]
    Command,
    /// What a batch script has started with `srun`. With no script, that is all.
    Steps,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Eviction {
    /// The node killed it, since the worker's memory was running out.
    Pressure,
    /// The kernel did, and it is not known to have been over its own limit.
    OutOfMemory,
    /// It reached its time limit on reclaimed CPUs, for which it had had to wait.
    Slowed,
}

/// What an attempt consumed, over all its processes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_time: Duration,
    /// For how long its threads were ready to run, and had no CPU.
    pub cpu_wait: Duration,
    /// The most that it used or waited for, over a few seconds.
    pub peak_cpus: MilliCpus,
    pub peak_mem: Bytes,
    /// What it wrote, unless that went straight to a device.
    pub stdout: Bytes,
    pub stderr: Bytes,
    /// Its use in a few equal steps of its run. Empty if it was too short to sample.
    pub curve: Vec<Load>,
    pub gpus: Vec<GpuUsage>,
}

/// What an attempt made of one of its GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuUsage {
    /// As `CUDA_VISIBLE_DEVICES` names it.
    pub device: String,
    pub model: String,
    pub held: Duration,
    /// The part of that in which it was measured, and of this, for how long kernels ran on it.
    pub measured: Duration,
    pub busy: Duration,
    /// The spells between samples in which none did.
    pub idle: Duration,
    pub peak_mem: Bytes,
}

impl Usage {
    pub(crate) fn peak(&self) -> Load {
        Load { cpus: self.peak_cpus, mem: self.peak_mem }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Started {
    pub attempt: AttemptId,
    pub at: Instant,
}

/// An attempt's result. None of its processes is left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub attempt: AttemptId,
    /// Unknown if the worker was lost before it said.
    pub started: Option<Instant>,
    pub at: Instant,
    /// For how much of that time it was yielding.
    pub yielded: Duration,
    pub outcome: Outcome,
    /// Unknown if the attempt was lost with its worker or launcher.
    pub usage: Option<Box<Usage>>,
}
