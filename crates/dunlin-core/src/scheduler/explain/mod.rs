//! What the scheduler tells people. Nothing here decides what runs.

pub(super) mod estimating;
pub(super) mod overview;
pub(super) mod refusal;
pub(super) mod why;
