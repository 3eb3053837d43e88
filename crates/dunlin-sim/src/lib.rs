//! The real [`Scheduler`](dunlin_core::Scheduler) and [`Node`](dunlin_core::Node)s under a
//! virtual clock, network and disk.
//!
//! A [`Cluster`] plays a scenario and writes down what truly happened as a [`History`].
//! [`faults`] makes up scenarios from a seed, and [`checkers`] judges them by the guarantees.

mod agenda;
pub mod checkers;
mod cluster;
mod disk;
pub mod faults;
mod history;
mod machine;
mod network;
mod server;

pub use cluster::Cluster;
pub use disk::Disk;
pub use history::{History, Run};
pub use machine::Program;
