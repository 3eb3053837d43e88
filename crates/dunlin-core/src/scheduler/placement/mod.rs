//! Which task goes to which worker. A policy gives each job its place in the queue (`ranking`), and
//! `queue_pass` goes down it, with `backfill` and `overcommit` for what doesn't fit. `express` then
//! fills the lanes, and `prefetch` the workers' own queues. Short GPU jobs go before all that, in
//! `gpu_reserve`, and the probing policies go by `probing` instead. All of them end in `grants`.

pub(super) mod backfill;
pub(super) mod express;
pub(super) mod gpu_reserve;
pub(super) mod grants;
pub(super) mod overcommit;
pub(super) mod prefetch;
pub(super) mod probing;
pub(super) mod queue_pass;
pub(super) mod ranking;
