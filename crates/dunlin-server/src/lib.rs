//! The server: it drives the [`Scheduler`](dunlin_core::Scheduler) with requests from HTTP and
//! reports from workers, and puts the store between each decision and its effect. A standby and a
//! dispatcher are the same process at another post.

mod backups;
mod dependencies;
mod engine;
mod housekeeping;
mod listening;
mod metrics;
mod net;
mod notify;
mod outlook;
mod pools;
mod posts;
mod rejection;
mod requests;
mod restarting;
mod routes;
mod serve;
mod stale_output;
mod state;
mod store;
mod tokens;
mod views;
mod workers;

pub use backups::{copy_store, restore_store};
pub use notify::run_envoy;
pub use serve::Server;
