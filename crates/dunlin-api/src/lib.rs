//! What Dunlin's processes agree on: the HTTP API and its client, the worker protocol, and the
//! files in which they find each other.

pub mod account;
mod client;
mod clock;
pub mod disk;
mod error;
mod home;
mod json;
pub mod protocol;
pub mod restart;
pub mod slurm;
mod submission;
pub mod template;
pub mod tls;
mod token;
pub mod tunnel;

pub use self::client::connection::{HttpSender, dial_http};
pub use self::client::{Client, ClientError, Download};
pub use self::clock::{boot_clock, instant, timestamp, wall_clock, whole_second};
pub use self::error::{ApiError, ErrorKind};
pub use self::home::{Home, Socket};
pub use self::json::cluster::{
    AbsentWorker, Amounts, DispatcherStatus, Drain, Restart, ServerStatus, Status, Stop,
    WorkerStatus,
};
pub use self::json::gpu::{CardHolder, CardStatus, CardUse, GpuTime};
pub use self::json::job::{
    Attempt, AttemptUsage, AttemptsQuery, Consumption, Ending, Failure, Job, JobQuery, JobRef,
    ListQuery, OutputQuery, Reason, Retry, Stream, TimeLimit, Why, Yielding,
};
pub use self::json::net::{Declared, LinkShare, NetUser, Network, ShapedWorker, UserOnWorker};
pub use self::json::notification::{Delivery, NOTIFY_VARIABLE, Notification, Occasion};
pub use self::json::pool::{
    AddPoolQuery, AllocationInfo, EngineTerms, KubernetesTerms, PoolInfo, PoolRemoval, PoolTerms,
    SlurmTerms,
};
pub use self::json::promise::{Credits, Estimate, Offer, Outlook, Promise, Quote, Runtime};
pub use self::json::queue::{Part, QueuePage, QueueQuery, QueuedJob};
pub use self::json::report::{
    ClassUse, Overcommit, Predictions, Report, ReportQuery, Size, Totals,
};
pub use self::json::tasks::{Action, Interrupt, JobTasks, Tasks, TasksPage, TasksQuery};
pub use self::json::timeline::{Stint, Timeline, TimelineQuery, WorkerTimeline};
pub use self::json::users::{Identity, PromiseCounts, Quota, UserInfo};
pub use self::submission::origin::shape;
pub use self::submission::{
    MAX_BODY_BYTES, SignalBefore, Submission, checked_duration, checked_signal,
};
pub use self::token::{NewToken, Revocation, Role, Token, TokenInfo};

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
