//! The life of a job: what its owner asks (`requests`, `single_tasks`), what it may ask (`size_check`,
//! `quotas`), and what follows from that or from a result (`lifecycle`, `gangs`).

pub(super) mod gangs;
pub(super) mod lifecycle;
pub(super) mod live_job;
pub(super) mod quotas;
pub(super) mod requests;
pub(super) mod single_tasks;
pub(super) mod size_check;
