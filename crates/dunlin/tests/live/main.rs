//! The real binary, with real processes, as a user meets it.
//!
//! Tests that are ignored need root, a particular kernel or other programs, and `.ci/run` runs them.

mod api;
mod cgroup_v2;
mod cluster;
mod control;
mod crashes;
mod dashboard;
mod demo;
mod errors;
mod express;
mod gpus;
mod history;
mod http;
mod interactive;
mod isolation;
mod jobs;
mod manual;
mod monitoring;
mod notifications;
mod old_stores;
mod output;
mod overcommit;
mod overview;
mod policies;
mod promises;
mod restarts;
mod sandbox;
mod server;
mod sim;
mod slurm;
