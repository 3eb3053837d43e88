//! What the API shows. Each module adds the queries for one kind of answer, and changes nothing.

pub(crate) mod attempts;
pub(crate) mod gpus;
pub(crate) mod jobs;
pub(crate) mod queue;
pub(crate) mod report;
pub(crate) mod status;
pub(crate) mod tasks;
pub(crate) mod timeline;
pub(crate) mod users;
pub(crate) mod why;
