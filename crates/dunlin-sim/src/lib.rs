//! The real [`Scheduler`](dunlin_core::Scheduler) and [`Node`](dunlin_core::Node)s under a
//! virtual clock. There are two drivers, and neither holds a policy or a job's lifecycle.
//!
//! - [`replay`] is built for speed. It plays a [`trace`], read from a file or made by
//!   [`generate`]. A [`sweep`] is many replays, and [`report`] shows their [`metrics`].
//!   [`whatif`] sets replays of a cluster's own history beside what really happened.
//! - [`cluster`] is built for trouble. Its network and disk fail, to test the guarantees.
//!   [`lab`] is one scenario for it with every method at work.
//!
//! [`runtimes`] and [`peaks`] need no cluster: they score the predictors alone. Nor does [`net`],
//! which plays flows over links. [`charts`] draws for the reports, and for the dashboard too.

pub mod charts;
pub mod cluster;
pub mod generate;
pub mod lab;
pub mod metrics;
pub mod net;
pub mod peaks;
pub mod replay;
pub mod report;
pub mod runtimes;
pub mod sweep;
pub mod trace;
pub mod whatif;
