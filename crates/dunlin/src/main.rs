//! The `dunlin` command. The server, the worker, its launchers and Slurm's commands are this
//! binary too.

mod cards;
mod cli;
mod commands;
mod dashboard;
mod each_line;
mod exit;
mod facts;
mod follow;
#[cfg(test)]
mod fuzzing;
mod history;
mod interactive;
mod job_options;
mod locate;
mod logging;
mod outlook;
mod progress;
mod selection;
mod session;
mod slurm;
mod surroundings;
mod text;
mod text_file;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(code) = slurm::answer_to_link() {
        return code;
    }
    commands::dispatch(cli::Cli::parse().command).unwrap_or_else(|error| exit::report(&error))
}
