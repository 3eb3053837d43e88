//! The real [`Scheduler`](dunlin_core::Scheduler) and [`Node`](dunlin_core::Node)s under a
//! virtual clock. [`cluster`] has a network and a disk that fail, for tests of the guarantees.

pub mod cluster;
