//! The scheduler's part in [MRM](crate::mrm). A promised job stays out of the queue. It is sold in
//! `selling`, given slots in `replanning`, and started in `starting`, around the `running_tasks`.
//! `owner_changes` refuses what would make it late, and `endings` says whether it was kept.

pub(super) mod endings;
pub(super) mod owner_changes;
pub(super) mod replanning;
pub(super) mod running_tasks;
pub(super) mod selling;
pub(super) mod starting;
