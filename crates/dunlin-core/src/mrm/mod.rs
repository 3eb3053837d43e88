//! MRM, from a poster by Moshref, Sharma, Madhyastha, Golubchik and Govindan (2013): find the earliest
//! finish that breaks no promise, and offer later ones for less.
//!
//! Each waiting task of a promised job has a [`Slot`] in one worker's [`Profile`]. `moves` shifts
//! them, `offers` finds room for a new job, `price` says what that costs the others, and `credits`
//! who can pay. `plan` keeps the slots between events.
//!
//! The poster has one pool of CPUs, and jobs of one task. We plan for each worker and resource.
//! It gives the runtime bound and the price. The moves, the ladder of offers, the unit of slack,
//! padding and credits are ours.

mod credits;
mod moves;
mod offers;
mod plan;
mod price;
mod profile;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::credits::Accounts;
pub use self::credits::{Account, Balance, Credits};
pub(crate) use self::moves::{Slot, repack};
pub(crate) use self::offers::{Prospect, Tender};
pub(crate) use self::plan::Plan;
pub(crate) use self::profile::Profile;
use crate::Instant;

/// A deadline that was bought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Promise {
    pub deadline: Instant,
    pub price: Credits,
    pub state: PromiseState,
    /// What the plan allows each task.
    pub task_time: Duration,
    /// How long before the deadline the plan has it end.
    pub padding: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PromiseState {
    Open,
    /// The job ended in time, whether or not it succeeded.
    Kept,
    /// The price was refunded, as it is for one that is withdrawn before the job starts.
    Missed,
    Withdrawn,
    /// It was cancelled or suspended after it had started.
    Forfeited,
}

impl fmt::Display for PromiseState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    pub deadline: Instant,
    pub price: Credits,
}

/// How a job chooses its offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bid {
    /// This deadline, at the price of the last offer that is no later.
    Deadline { at: Instant, max_price: Option<Credits> },
    /// The cheapest within this long of the earliest.
    Patience(Duration),
}

impl PromiseState {
    pub fn is_refunded(self) -> bool {
        matches!(self, Self::Missed | Self::Withdrawn)
    }
}

impl Promise {
    pub(crate) fn due(&self) -> Instant {
        self.deadline.before(self.padding)
    }
}
