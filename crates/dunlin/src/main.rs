//! The `dunlin` command. The server, the worker, its launchers and Slurm's commands are this
//! binary too.

mod cli;
mod client;
mod commands;
mod dashboard;
mod exit;
mod flags;
mod following;
#[cfg(test)]
mod fuzzing;
mod history;
mod interactive;
mod logging;
mod print;
mod runtime;
mod slurm;
mod submission;
mod text_file;
mod wording;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(code) = slurm::answer_to_link() {
        return code;
    }
    commands::dispatch(cli::Cli::parse().command).unwrap_or_else(|error| exit::report(&error))
}
