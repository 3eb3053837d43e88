//! What Dunlin's processes agree on: the HTTP API and its client, the worker protocol, and the
//! files in which they find each other.

pub mod account;
mod client;
mod cluster;
mod connection;
pub mod disk;
mod error;
mod gpu;
mod home;
mod job;
mod net;
mod notification;
mod origin;
mod pool;
mod promise;
pub mod protocol;
mod queue;
mod report;
pub mod restart;
pub mod slurm;
mod submission;
mod tasks;
pub mod template;
mod timeline;
pub mod tls;
mod token;
pub mod tunnel;
mod users;

pub use client::{Client, ClientError, Download};
pub use cluster::{
    AbsentWorker, Amounts, DispatcherStatus, Drain, Restart, ServerStatus, Status, Stop,
    WorkerStatus,
};
pub use connection::{HttpSender, dial_http};
pub use error::{ApiError, ErrorKind};
pub use gpu::{CardHolder, CardStatus, CardUse, GpuTime};
pub use home::{Home, Socket};
pub use job::{
    Attempt, AttemptUsage, AttemptsQuery, Consumption, Ending, Failure, Job, JobQuery, JobRef,
    ListQuery, OutputQuery, Reason, Retry, Stream, TimeLimit, Why, Yielding,
};
pub use net::{Declared, LinkShare, NetUser, Network, ShapedWorker, UserOnWorker};
pub use notification::{Delivery, NOTIFY_VARIABLE, Notification, Occasion};
pub use origin::shape;
pub use pool::{
    AddPoolQuery, AllocationInfo, EngineTerms, KubernetesTerms, PoolInfo, PoolRemoval, PoolTerms,
    SlurmTerms,
};
pub use promise::{Credits, Estimate, Offer, Outlook, Promise, Quote, Runtime};
pub use queue::{Part, QueuePage, QueueQuery, QueuedJob};
pub use report::{ClassUse, Overcommit, Predictions, Report, ReportQuery, Size, Totals};
pub use submission::{MAX_BODY_BYTES, SignalBefore, Submission, checked_duration, checked_signal};
pub use tasks::{Action, Interrupt, JobTasks, Tasks, TasksPage, TasksQuery};
pub use timeline::{Stint, Timeline, TimelineQuery, WorkerTimeline};
pub use token::{NewToken, Revocation, Role, Token, TokenInfo};
pub use users::{Identity, PromiseCounts, Quota, UserInfo};

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dunlin_core::Instant;
use jiff::Timestamp;
use nix::time::ClockId;
use nix::unistd::{Uid, User};

/// How our clients and workers introduce themselves.
pub const AGENT: &str = concat!("dunlin/", env!("CARGO_PKG_VERSION"));

pub fn check_address(text: &str) -> Result<(), String> {
    let is_address = text.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok()
    });
    if is_address { Ok(()) } else { Err(format!("{text:?} is not an address; write HOST:PORT")) }
}

/// The number, if it has no account.
pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

/// The clock of leases, which never steps, and goes on while the machine sleeps.
pub fn boot_clock() -> Duration {
    ClockId::CLOCK_BOOTTIME.now().expect("Linux has had this clock since 2.6.39").into()
}

/// The time on the clock that the store and the protocol use.
pub fn wall_clock() -> Instant {
    Instant(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub fn timestamp(at: Instant) -> Timestamp {
    let micros = i64::try_from(at.0).ok();
    micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
}

/// Zero for one before 1970.
pub fn instant(at: Timestamp) -> Instant {
    Instant(at.as_microsecond().try_into().unwrap_or(0))
}

/// Rounds up, for a time that a person may type back.
pub fn whole_second(at: Instant) -> Timestamp {
    timestamp(Instant(at.0.div_ceil(1_000_000).saturating_mul(1_000_000)))
}
