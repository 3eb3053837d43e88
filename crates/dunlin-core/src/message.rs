//! What the scheduler and a node say to each other.
//!
//! They talk over a *link*, which delivers in order until it breaks, and then loses whatever was
//! on its way. Nothing is resent: each link opens with a [`Hello`] that says all that the node
//! holds, and the scheduler works out the difference.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use smallvec::SmallVec;

use serde::{Deserialize, Serialize};

use crate::net::{Shares, Traffic};
use crate::{
    AttemptId, Bytes, Ended, Expected, Instant, Interruption, JobId, LeaseRequest, Load, Loan,
    ProbeOrder, ProbeReport, Reclaimed, Resource, Resources, Started, Terms, Verdict, Warning,
};

/// A worker's identity, as the scheduler numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u32);

/// One life of a dispatcher process. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DispatcherId(pub u64);

/// The dispatchers that are alive, each with its address.
pub type Dispatchers = BTreeMap<DispatcherId, String>;

/// One life of a worker process. A new one vouches that its predecessor's processes are gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// Numbered upwards by the server *before* the worker may speak, so that a hello which was
/// delayed on an old link can be told from a current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// From a node to the scheduler.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Hello(Box<Hello>),
    Started(Started),
    Ended(Ended),
    /// These tasks of a grant did not start, and now never will.
    Returned {
        job: JobId,
        tasks: Range<u32>,
    },
    /// Whether measured use leaves too little memory for tasks that book none.
    MemoryShort(bool),
    /// What measured use leaves for the express lane, rounded down. Until told, there is no limit.
    MemoryFree(Bytes),
    /// What the predicted peak leaves, with every task that has started. It is none until told.
    Room(Load),
    /// On predictions whose truth is now known.
    Verdicts(Resource, Vec<Verdict>),
    /// From a worker that shapes its links. The latest is sent again on each link to the server.
    Traffic(Box<Traffic>),
    /// Until told, no outsider uses a GPU.
    Gpus(Box<FreeGpus>),
    /// The worker is stopping, and will start nothing more.
    Leaving,
    /// It has stopped, and none of its processes is left.
    Left,
    /// It was sent at this time on the node's clock.
    Heartbeat(Instant),
    /// It is ignored unless `deal` is the current one.
    Probing {
        deal: u32,
        report: ProbeReport,
    },
}

/// What the books don't say of the GPUs that no task holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FreeGpus {
    /// How many of them outsiders are using.
    pub outside: u64,
    /// The places of the others, if the worker's cards are not all alike.
    pub places: Option<Vec<u16>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hello {
    /// Lasts from one incarnation to the next. The name is only for people, and may change.
    pub identity: String,
    pub name: String,
    /// Where the other members of a gang can reach its tasks.
    pub host: String,
    pub incarnation: Incarnation,
    pub capacity: Resources,
    /// A lone server's own worker has none, since that server can see its death.
    pub lease: Option<LeaseRequest>,
    pub loan: Option<Loan>,
    /// When it will start to end its tasks, and leave.
    pub ends: Option<Instant>,
    /// It leaves out the attempts that these have granted.
    pub dispatchers: Vec<DispatcherId>,
    /// A worker that is too old to queue probes is served as under `easy`.
    pub takes_probes: bool,
    /// One that is too old to make a task yield has no express lane.
    pub takes_express: bool,
    /// Nor is one overcommitted that is too old to predict its peaks.
    pub takes_terms: bool,
    pub running: Vec<Started>,
    /// Results that were not acknowledged.
    pub ended: Vec<Ended>,
}

/// From the scheduler to a node. `C` is the command, which neither of them looks into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order<C = ()> {
    Grant(Grant<C>),
    /// Return every task that has not started.
    Recall,
    /// What should now hold for this job's tasks. Saying it twice does no harm.
    Steer {
        job: JobId,
        mode: Mode,
        time_limit: Option<Duration>,
    },
    /// If the attempt has not started, its task is returned.
    Interrupt(AttemptId, Interruption),
    /// These attempts' results are on disk.
    Acknowledge(SmallVec<[AttemptId; 1]>),
    /// End every task as lost, hand in the results and stop.
    Leave,
    /// This incarnation has been given up, or runs what the store knows nothing of. Kill every
    /// task and stop.
    Dismiss,
    /// The answer to the heartbeat that was `sent` then.
    Renew {
        sent: Instant,
        term: Duration,
    },
    /// Take probes from these too. The jobs of any other are now the server's.
    Dispatchers(Box<Dispatchers>),
    Probing(ProbeOrder),
    /// These attempts, and no others, yield for as long as the CPUs are overbooked.
    Yield(SmallVec<[AttemptId; 1]>),
    /// Predict peaks on these terms.
    Terms(Box<Terms>),
    /// Only for a worker that has reported its traffic. Its `Divider` takes them, and not its node.
    Shares(Box<Shares>),
}

/// A range of one job's tasks, for one incarnation. It is on disk before it is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant<C = ()> {
    pub job: JobId,
    pub tasks: Range<u32>,
    pub attempt: u32,
    pub request: Resources,
    pub time_limit: Option<Duration>,
    pub warning: Option<Warning>,
    pub admission: Admission,
    /// What each task is expected to reach, if its class is known.
    pub expected: Option<Box<Expected>>,
    /// If there is any, its tasks wait on the node while these make room.
    pub displaces: Option<Box<Displacement>>,
    pub command: C,
}

/// The node ends as few of the `candidates` as it must, from the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Displacement {
    pub candidates: Vec<AttemptId>,
    pub grace: Duration,
}

/// What a node does with a grant for which it has no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It returns the tasks.
    Now,
    /// It keeps them while all its CPUs are taken, and starts them in turn.
    Ahead,
    /// It starts them if it lacks only CPUs, and at most these, and the memory is free in fact.
    Express { cpus: u32 },
    /// It starts them if it lacks only these, and its predicted peak leaves room.
    Reclaiming(Reclaimed),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Run,
    Suspend,
    Cancel,
}

impl Admission {
    pub fn reclaimed(self) -> Reclaimed {
        if let Self::Reclaiming(reclaimed) = self { reclaimed } else { Reclaimed::NOTHING }
    }
}

impl Order {
    /// Attaches to a grant the command, which the scheduler doesn't hold.
    pub fn with_command<C>(self, command_of: impl FnOnce(&Grant) -> C) -> Order<C> {
        match self {
            Self::Grant(grant) => {
                let command = command_of(&grant);
                let Grant {
                    job,
                    tasks,
                    attempt,
                    request,
                    time_limit,
                    warning,
                    admission,
                    expected,
                    displaces,
                    ..
                } = grant;
                Order::Grant(Grant {
                    job,
                    tasks,
                    attempt,
                    request,
                    time_limit,
                    warning,
                    admission,
                    expected,
                    displaces,
                    command,
                })
            }
            Self::Recall => Order::Recall,
            Self::Steer { job, mode, time_limit } => Order::Steer { job, mode, time_limit },
            Self::Interrupt(attempt, with) => Order::Interrupt(attempt, with),
            Self::Acknowledge(attempts) => Order::Acknowledge(attempts),
            Self::Leave => Order::Leave,
            Self::Dismiss => Order::Dismiss,
            Self::Renew { sent, term } => Order::Renew { sent, term },
            Self::Dispatchers(dispatchers) => Order::Dispatchers(dispatchers),
            Self::Probing(order) => Order::Probing(order),
            Self::Terms(terms) => Order::Terms(terms),
            Self::Shares(shares) => Order::Shares(shares),
            Self::Yield(attempts) => Order::Yield(attempts),
        }
    }
}
