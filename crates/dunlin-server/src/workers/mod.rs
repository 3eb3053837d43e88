//! The server's dealings with its workers: the `links`, what goes down them (`orders`, `errands`) and
//! beside them (`uploads`, `tunnels`), and the `supervisor` of its own.

pub(crate) mod errands;
pub(crate) mod links;
pub(crate) mod orders;
pub(crate) mod supervisor;
pub(crate) mod tunnels;
pub(crate) mod uploads;
