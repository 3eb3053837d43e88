//! Reaching a server: which one is meant, a session with it, and the jobs that a command names.

pub(crate) mod locate;
pub(crate) mod selection;
pub(crate) mod session;
