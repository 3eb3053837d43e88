//! Pools: workers that are borrowed from an *engine*, such as Slurm, while the queue can use them.
//!
//! An *allocation* is what the engine gives, a batch job or a pod, and it runs one worker. `wanted`
//! works out how many of those the queue can use, and the [`Scaler`] asks for them and hands them
//! back, with a `ledger` for each pool. The scheduler's part is in `scheduler/workers/pools.rs`, and
//! `scheduler/workers/ends.rs` keeps tasks off workers that will be gone too soon.
//!
//! No allocation is stored. The engine knows them all, by their pool's id.

mod ledger;
mod scaler;
mod trouble;
mod wanted;

use std::time::Duration;

pub use self::ledger::{Allocation, Phase};
pub use self::scaler::{PoolStatus, Scaler};
pub use self::trouble::Trouble;
pub(crate) use self::wanted::Want;
use crate::{Instant, Resources, WorkerId};

/// For an allocation's worker to start and join: this long, or a tenth of a short allocation.
const START_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    /// No other pool has ever had it, in any cluster.
    pub id: String,
    pub name: String,
    /// What each worker offers.
    pub shape: Resources,
    /// If so, the shape's memory is whatever the latest worker to join had.
    pub learns_mem: bool,
    /// For how long a new worker can be counted on, if allocations end.
    pub stay: Option<Duration>,
    /// How many allocations it may have, counting those that wait.
    pub max: u32,
    /// How long a worker stays with nothing to do.
    pub idle: Duration,
}

/// Where a pool's worker is from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loan {
    /// Its id.
    pub pool: String,
    pub allocation: String,
}

/// An allocation, as its engine tells of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub id: String,
    pub stage: Stage,
    /// In the engine's words: why it waits, where it runs, or how it ended.
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    Running,
    Ending,
    /// Its processes were seen to go.
    Ended,
    /// It has been given up, but its machine may only be cut off.
    Lost,
}

/// What a pool's engine is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Errand {
    Request(u32),
    Cancel(Vec<String>),
}

/// A pool's worker, as the scheduler has it.
#[derive(Clone, Debug)]
pub(crate) struct Borrowed {
    pub(crate) id: WorkerId,
    pub(crate) loan: Loan,
    pub(crate) is_gone: bool,
    pub(crate) is_leaving: bool,
    pub(crate) has_worked: bool,
    /// If it is linked, and has no task and no slot.
    pub(crate) idle_since: Option<Instant>,
    pub(crate) ends: Option<Instant>,
}

impl Stage {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Ended | Self::Lost)
    }
}

impl Pool {
    pub const DEFAULT_IDLE: Duration = Duration::from_secs(30);

    /// The `stay` of allocations that last this long, if their tasks get this `grace` to end in.
    pub fn stay_in(time: Duration, grace: Duration) -> Duration {
        Self::working_time(time, grace).saturating_sub(START_UP.min(time / 10))
    }

    /// How much of the time that is `left` a worker has before it must start to end its tasks.
    pub fn working_time(left: Duration, grace: Duration) -> Duration {
        left - grace.min(left / 10)
    }

    pub(crate) fn suits(&self, request: &Resources, needs: Option<Duration>) -> bool {
        request.fits_in(&self.shape) && self.stay.is_none_or(|stay| needs <= Some(stay))
    }
}
