//! `sim`, which needs no server. The comments on the options here are the `--help` text.

mod files;
mod generate;
mod huge_pages;
mod jobs;
mod net;
mod options;
mod peaks;
mod runtimes;

use clap::Subcommand;

pub(super) use self::files::{cannot_write, check_outputs, print_tables};
pub(super) use self::jobs::replay_bar;
pub(super) use self::options::lists;

#[derive(Debug, Subcommand)]
pub(crate) enum Simulation {
    /// Replay a trace of jobs under one policy or several, and compare them
    ///
    /// Every option that says LIST takes values with commas between them, and so does --set. Each
    /// combination is run.
    Jobs(Box<options::JobsOptions>),
    /// Score runtime predictors on a trace, or on a table of runs with features
    Runtimes(runtimes::RuntimesOptions),
    /// Score predictors of machines' peak use, on a file of what their tasks used
    ///
    /// --predictor and each --set take values with commas between them. Each combination is run.
    Peaks(peaks::PeaksOptions),
    /// Replay a trace of coflows under ways to share the network, and compare them
    Net(net::NetOptions),
    /// Write a synthetic trace to standard output
    #[command(subcommand)]
    Gen(generate::Workload),
}

pub(super) fn run(simulation: Simulation) -> anyhow::Result<()> {
    match simulation {
        Simulation::Jobs(options) => {
            huge_pages::restart_with_them();
            jobs::run(*options)
        }
        Simulation::Runtimes(options) => runtimes::run(options),
        Simulation::Peaks(options) => peaks::run(options),
        Simulation::Net(options) => net::run(options),
        Simulation::Gen(workload) => generate::run(workload),
    }
}
