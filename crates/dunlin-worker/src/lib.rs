//! The worker: it drives a [`Node`](dunlin_core::Node) with orders from the server, and runs
//! each attempt under a launcher, which is a small process of its own.

mod cgroup;
mod clock;
mod frames;
mod gauges;
mod gpus;
mod handover;
mod joining;
mod launcher;
mod launchers;
mod links;
mod machine;
mod memory;
mod processes;
mod shaper;
mod slurm;
mod sockets;
#[allow(unsafe_code)]
mod sys;
mod tenure;
mod terminals;
mod undelivered;
mod uploads;
mod worker;

pub use self::handover::StartMode;
pub use self::joining::{Stay, run_own_worker, run_remote_worker};
pub use self::launcher::run_launcher;
pub use self::launchers::limit_open_files;
pub use self::shaper::{check_shaping, run_shaper};
pub use self::slurm::take_from_slurm;
pub use self::sockets::user_of_connection;
pub use self::sys::{daemonize, die_of, trim_heap};
pub use self::tenure::MARKER_VARIABLE;
