//! What the policies do. `scenario` plays a cluster whose tasks only count down, and `replay` one
//! whose tasks need their CPUs.

mod auto;
mod estimates;
mod express;
mod gpus;
mod overcommit;
mod placement;
mod pools;
mod promises;
mod promises_at_random;
mod replay;
mod scenario;
mod scheduling;
mod sharing;
mod together;
mod tyrex;
mod whatif;
mod workers;
