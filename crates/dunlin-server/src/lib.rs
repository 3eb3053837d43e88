//! The server: it drives the [`Scheduler`](dunlin_core::Scheduler) with requests from HTTP and
//! reports from workers, and puts the store between each decision and its effect. A standby and a
//! dispatcher are the same process at another post.

mod attempts;
mod backups;
mod caller;
mod cards;
mod connections;
mod credentials;
mod doors;
mod engine;
mod errands;
mod explain;
mod forwarding;
mod housekeeping;
mod links;
mod metrics;
mod net;
mod notify;
mod orders;
mod outlook;
mod outputs;
mod pools;
mod posts;
mod queue;
mod report;
mod requests;
mod restarting;
mod routes;
mod serve;
mod state;
mod status;
mod store;
mod supervisor;
mod tasks;
mod timeline;
mod tunnels;
mod uploads;
mod users;
mod views;
mod watch;

pub use backups::{copy_store, restore_store};
pub use notify::run_envoy;
pub use serve::Server;
