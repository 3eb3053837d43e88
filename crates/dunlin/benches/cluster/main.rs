//! A cluster's fidelity to the simulator, and its scale. See `docs/benchmarks.md`.
//!
//! `cargo bench --bench cluster -- crowd` runs only those named. It fails if a target is missed.

mod crowd;
mod dashboard;
mod idle_worker;
mod rig;
mod shares;
#[path = "../speed/verdict.rs"]
mod verdict;
mod whatif;
mod yahoo;

use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    if is_chosen("shares") {
        shares::reach_every_worker();
    }
    let is_met = (!is_chosen("crowd") || crowd::two_thousand_workers())
        & (!is_chosen("dashboard")
            || dashboard::of_a_large_cluster(chosen.iter().any(|word| word == "stay")))
        & (!is_chosen("whatif") || whatif::recorded_and_replayed())
        & (!is_chosen("yahoo") || yahoo::live_and_simulated());
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
