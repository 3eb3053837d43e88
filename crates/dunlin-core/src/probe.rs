//! What is said about probes, under the `sparrow`, `hawk` and `eagle` policies.
//!
//! A probe is a job's place in a worker's queue. It names no task: when its turn comes the worker
//! holds the room and asks, and the answer is an ordinary [`Grant`](crate::Grant) or a refusal.
//! So probes are never stored, and losing them loses nothing but places.

use std::sync::Arc;

use crate::{ClearWorkers, JobId, MilliCpus, Resources, WorkerId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub job: JobId,
    /// How many probes alike this stands for, one behind the other.
    pub count: u32,
    pub request: Resources,
    pub length: Length,
    /// How long one task should take.
    pub estimate_us: u64,
    /// The job's tasks that no worker had yet, when this was last heard.
    pub tasks_left: u32,
    /// How many workers have turned it away.
    pub refusals: u8,
}

impl Probe {
    /// After this many refusals, a worker has to take it.
    pub(crate) const MAX_REFUSALS: u8 = 2;

    pub(crate) fn is_short(&self) -> bool {
        self.length == Length::Short
    }

    /// Whether the two could be one, with their counts added.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.job, self.length, self.refusals, self.estimate_us)
            == (other.job, other.length, other.refusals, other.estimate_us)
    }

    /// The thousandths of a CPU that it asks for in all, if it is long work.
    pub(crate) fn long_cpus(&self) -> u64 {
        if self.is_short() { 0 } else { self.request.cpus.0 * u64::from(self.count) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Short,
    Long,
    /// Long work that nothing passes. Gangs then have one order in every queue, and can't deadlock.
    Gang,
}

/// The terms on which a worker queues probes. A new deal voids every probe of the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deal {
    pub number: u32,
    pub discipline: Discipline,
    /// The CPUs of this worker that long jobs must leave to short ones.
    pub reserved: MilliCpus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Discipline {
    #[default]
    InOrder,
    /// In order, and the worker says when it could steal or be stolen from.
    Stealing,
    /// Eagle's: refuse probes behind long work, keep short ones, and take least work left first.
    LeastWork,
}

/// From a dispatcher, or the scheduler, to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeOrder {
    Deal(Deal),
    /// Under Eagle, a long job's probe brings news for the short ones that it will displace.
    Enqueue(Probe, Option<Arc<ClearWorkers>>),
    /// The job has no task to give.
    Decline(JobId),
    /// Hand over the first short probes that wait behind long work.
    Surrender(Theft),
    /// The answer to a [`ProbeReport::Query`].
    TasksLeft(Vec<(JobId, u32)>),
}

/// From a node, about the probes of one deal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeReport {
    /// It is this probe's turn, and room is held for a task until the answer comes.
    Ask(Probe),
    /// The job's probe is next but doesn't fit, and holds up free CPUs. Decline it once it is spent.
    Watch(JobId),
    /// These long probes were declined before their turn.
    Dropped(Probe),
    Refused(Probe, Option<Arc<ClearWorkers>>),
    /// How many tasks have these jobs left?
    Query(Vec<JobId>),
    /// A CPU has come free, and nothing waits. This is all that is free.
    Idle(Resources),
    /// Whether short probes and long work are both here.
    Blocked(bool),
    /// `is_blocked` saves a [`Blocked`](Self::Blocked).
    Surrendered {
        theft: Theft,
        probes: Vec<Probe>,
        is_blocked: bool,
    },
}

/// An idle worker's search for probes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Theft {
    pub thief: WorkerId,
    /// What it has free. A probe that needs more stays, or it could be moved for ever and never run.
    pub room: Resources,
    /// How many more workers it may try.
    pub tries: u16,
}
