//! The worker: it drives a [`Node`](dunlin_core::Node) with orders from the server, and runs
//! each attempt under a launcher, which is a small process of its own.

mod allocation;
mod cgroup;
mod dialing;
mod frames;
mod gauges;
mod gpus;
mod handover;
mod joining;
mod launch;
mod launcher;
mod launchers;
mod lease;
mod links;
mod machine;
mod memory;
mod processes;
mod shaper;
mod shaping;
mod sockets;
mod succession;
#[allow(unsafe_code)]
mod sys;
mod terminals;
mod uploads;
mod worker;

pub use allocation::take_from_slurm;
pub use handover::Succession;
pub use joining::{Stay, run_own_worker, run_remote_worker};
pub use launcher::run_launcher;
pub use launchers::limit_open_files;
pub use shaper::{check_shaping, run_shaper};
pub use sockets::user_of_connection;
pub use succession::MARKER_VARIABLE;
pub use sys::{daemonize, die_of};
