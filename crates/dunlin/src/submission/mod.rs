//! From what a person types to a [`Submission`](dunlin_api::Submission).

pub(crate) mod deadline;
pub(crate) mod each_line;
pub(crate) mod options;
pub(crate) mod surroundings;
