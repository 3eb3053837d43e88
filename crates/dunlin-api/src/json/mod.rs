//! The bodies and queries of the HTTP API. Their comments are its OpenAPI text.

pub(crate) mod cluster;
pub(crate) mod gpu;
pub(crate) mod job;
pub(crate) mod net;
pub(crate) mod notification;
pub(crate) mod pool;
pub(crate) mod promise;
pub(crate) mod queue;
pub(crate) mod report;
pub(crate) mod tasks;
pub(crate) mod timeline;
pub(crate) mod users;
