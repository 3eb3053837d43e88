//! Every decision that Dunlin makes, and the whole life of a job.
//!
//! [`Scheduler`], its dispatchers, [`Node`] and [`Scaler`] are pure state machines: events and the time go in,
//! and messages, records to store and the next timeout come out. Nothing here does I/O, reads a
//! clock or starts a thread, so the server, the worker and the simulator all run the same code.

mod allowance;
mod array;
mod attempt;
mod auto;
pub mod cache;
mod digest;
mod hawk;
mod job;
mod lease;
mod margin;
mod message;
mod mrm;
pub mod net;
mod node;
mod overcommit;
mod policy;
mod pool;
mod predict;
mod probe;
mod queue;
mod record;
mod resources;
mod scheduler;
mod settings;
mod slim_map;
mod time;
mod tyrex;
pub mod units;

pub use allowance::{Allowance, Allowances};
pub use array::{Array, MAX_TASKS};
pub use attempt::{
    AttemptId, Ended, Eviction, GpuUsage, Interruption, Outcome, Placement, Recipients, Started,
    TaskIndex, Usage,
};
pub use auto::{NoLane, WEIGHT_RATIO, Yield};
pub use digest::Digest;
pub use hawk::{ClearWorkers, Decider};
pub use job::{
    Closure, Dependency, JobId, JobSpec, JobState, Origin, Progress, TaskCounts, UserId, Warning,
};
pub use lease::LeaseRequest;
pub use margin::Margin;
pub use message::{
    Admission, DispatcherId, Dispatchers, Displacement, FreeGpus, Grant, Hello, Incarnation,
    LinkId, Mode, Order, Report, WorkerId,
};
pub use mrm::{Account, Balance, Bid, Credits, Offer, Promise, PromiseState};
pub use node::{Action, Handover, Keeper, Memory, Node, NodeEffects, Switchboard};
pub use overcommit::{
    Both, Calibration, Cold, Expected, Forecast, Forecaster, Hindsight, Load, Method, Multiple,
    OvercommitSettings, Reading, Reclaimed, Resource, Score, Terms, Verdict,
};
pub use policy::{CreditSettings, GpuSettings, HawkSettings, Policy, Rules, TyrexSettings};
pub use pool::{
    Allocation, Errand, Loan, Phase, Pool, PoolStatus, Scaler, Sighting, Stage, Trouble,
};
pub use predict::{
    Basis, ClassKey, Classes, Features, FitRequest, Fitted, MAX_FEATURED_RUNS, Prediction,
    Predictor, Run, StoredClass,
};
pub use probe::{Deal, Discipline, Length, Probe, ProbeOrder, ProbeReport, Theft};
pub use record::{Holder, Record, Stored, StoredJob, StoredWorker, TaskState, Tries};
pub use resources::{Affinity, Bytes, Card, MilliCpus, Named, Resources, Shortfall};
pub use scheduler::{
    Effects, Estimate, Footprint, NoEstimate, NoReclaim, Quote, Refusal, Scheduler, Wait,
    WorkerLoad,
};
pub use settings::{
    Estimates, LogFormat, LogLevel, LogSettings, NetSettings, ServerSettings, Settings,
    SettingsError, Shaping, SimPool, SimSettings, WorkerSettings, bears_on_scheduling,
};
pub use time::Instant;
pub use tyrex::Partitions;
pub use units::Share;
