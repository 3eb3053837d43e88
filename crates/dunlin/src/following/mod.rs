//! Staying with a job: its output, its progress, and Ctrl-C.

pub(crate) mod attend;
pub(crate) mod output;
pub(crate) mod progress;
