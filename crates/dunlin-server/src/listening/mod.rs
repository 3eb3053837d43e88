//! From a socket to a request whose caller is known, and on to the process that can serve it.

pub(crate) mod caller;
pub(crate) mod connections;
pub(crate) mod credentials;
pub(crate) mod forwarding;
pub(crate) mod listeners;
