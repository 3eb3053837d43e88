//! What each command does.

mod attach;
mod cluster;
mod control;
mod daemons;
mod dashboard;
mod demo;
mod export;
mod list;
mod logs;
mod manual;
mod net;
mod pool;
mod quote;
mod report;
mod restart;
mod run;
mod show;
mod sim;
mod snakemake;
mod store;
mod tokens;
mod wait;
mod whatif;

use std::process::ExitCode;

pub(crate) use self::attach::{AttachOptions, Inside};
pub(crate) use self::daemons::server::{DispatcherOptions, ServerOptions};
pub(crate) use self::daemons::worker::{OwnWorkerOptions, WorkerOptions};
pub(crate) use self::dashboard::DashboardOptions;
pub(crate) use self::demo::DemoOptions;
pub(crate) use self::net::NetCommand;
pub(crate) use self::pool::PoolCommand;
pub(crate) use self::restart::RestartOptions;
pub(crate) use self::run::RunOptions;
pub(crate) use self::sim::Simulation;
pub(crate) use self::snakemake::SnakemakeCommand;
pub(crate) use self::store::StoreCommand;
pub(crate) use self::tokens::TokenCommand;
pub(crate) use self::whatif::WhatIfOptions;
use crate::cli::Command;
use crate::runtime::block_on;

pub(crate) fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    if let Command::Server(_)
    | Command::Worker(_)
    | Command::Dispatcher(_)
    | Command::OwnWorker(_) = command
    {
        dunlin_api::restart::invocation();
    }
    match command {
        Command::Run(options) => return block_on(run::run(options)),
        Command::Attach(options) => return block_on(attach::attach(options)),
        Command::Wait(jobs) => return block_on(wait::wait(jobs)),
        Command::Submit { options, format } => block_on(run::submit(options, format)),
        Command::Quote { options, format } => block_on(quote::quote(options, format)),
        Command::Credits(format) => block_on(quote::credits(format)),
        Command::List { watch: true, format, .. } => block_on(list::watch(format)),
        Command::List { all, format, .. } => block_on(list::list(all, format)),
        Command::Show { target, task } => block_on(show::show(target, task)),
        Command::Why(target) => block_on(show::why(target)),
        Command::Logs(options) => block_on(logs::logs(options)),
        Command::Cancel { jobs, task: None } => block_on(control::cancel(jobs)),
        Command::Cancel { jobs, task } => block_on(control::cancel_tasks(jobs, task)),
        Command::Retry { jobs, time } => block_on(control::retry(jobs, time)),
        Command::Suspend(jobs) => block_on(control::set_suspended(jobs, true)),
        Command::Resume(jobs) => block_on(control::set_suspended(jobs, false)),
        Command::Extend { target, duration } => block_on(control::extend(target, duration)),
        Command::Forward { inside, ports } => block_on(attach::forward(inside, ports)),
        Command::Restart(options) => block_on(restart::restart(options)),
        Command::Status(format) => block_on(cluster::status(format)),
        Command::Report { period, all, format } => block_on(report::report(period, all, format)),
        Command::Export { period, anonymise } => block_on(export::export(period, anonymise)),
        Command::Whatif(options) => block_on(whatif::whatif(options)),
        Command::Dashboard(options) => dashboard::dashboard(options),
        Command::Demo(options) => block_on(demo::demo(options)),
        Command::Net(command) => block_on(net::run(command)),
        Command::Stop { now } => block_on(cluster::stop(now)),
        Command::Server(options) => daemons::server::server(options),
        Command::Worker(options) => daemons::worker::worker(options),
        Command::Dispatcher(options) => daemons::server::dispatcher(options),
        Command::Drain { worker, by } => block_on(cluster::drain(worker, true, by)),
        Command::Undrain { worker } => block_on(cluster::drain(worker, false, None)),
        Command::Pool(command) => block_on(pool::run(command)),
        Command::Token(command) => block_on(tokens::run(command)),
        Command::Store(command) => store::run(command),
        Command::Sim(simulation) => sim::run(simulation),
        Command::SlurmLinks { dir } => crate::slurm::make_links(&dir),
        Command::Snakemake(command) => block_on(snakemake::run(command)),
        Command::OwnWorker(options) => daemons::worker::own_worker(options),
        Command::Launcher => dunlin_worker::run_launcher(),
        Command::Envoy => dunlin_server::run_envoy(),
        Command::Shaper { settings } => {
            dunlin_worker::run_shaper(&serde_json::from_str(&settings)?)
        }
        Command::Completions { shell } => manual::completions(shell),
        Command::ManPages { dir } => manual::man_pages(&dir),
    }?;
    Ok(ExitCode::SUCCESS)
}
