//! What the policies do. `scenario` plays a cluster whose tasks only count down, and `replay` one
//! whose tasks need their CPUs.

mod auto;
mod express;
mod placement;
mod replay;
mod scenario;
mod scheduling;
mod tyrex;
