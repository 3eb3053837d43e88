//! Exit statuses, and what is said on standard error.

use std::io::{self, Write};
use std::process::ExitCode;

use dunlin_api::{ApiError, Ending, ErrorKind, Job, Reason};
use dunlin_core::JobState;

use crate::print::printable;

pub(crate) const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const NO_SERVER: u8 = 3;
/// As `timeout` exits.
const TIMED_OUT: u8 = 124;

/// Context for an error that is the user's to mend.
#[derive(Debug, thiserror::Error)]
#[error("")]
pub(crate) struct BadInput;

/// Context for an error that leaves us with no server.
#[derive(Debug, thiserror::Error)]
#[error("")]
pub(crate) struct NoServer;

pub(crate) fn warn(message: &str) {
    writeln!(io::stderr(), "dunlin: {}", printable(message)).ok();
}

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    report_as("dunlin", error)
}

pub(crate) fn report_as(speaker: &str, error: &anyhow::Error) -> ExitCode {
    // Whoever read our output has had enough, as `head` does.
    if is_broken_pipe(error) {
        return by_signal(nix::libc::SIGPIPE);
    }
    writeln!(io::stderr(), "{speaker}: {}", in_words(error)).ok();
    ExitCode::from(match error.downcast_ref::<ApiError>().map(|error| error.kind) {
        Some(ErrorKind::Invalid | ErrorKind::NotFound) => BAD_INPUT,
        Some(ErrorKind::Stopping | ErrorKind::Elsewhere) => NO_SERVER,
        _ if error.is::<BadInput>() => BAD_INPUT,
        _ if error.is::<NoServer>() => NO_SERVER,
        _ => FAILED,
    })
}

pub(crate) fn in_words(error: &anyhow::Error) -> String {
    let causes: Vec<_> =
        error.chain().map(ToString::to_string).filter(|cause| !cause.is_empty()).collect();
    causes.join(": ").trim_end().lines().map(printable).collect::<Vec<_>>().join("\n")
}

pub(crate) fn is_broken_pipe(error: &anyhow::Error) -> bool {
    !error.is::<NoServer>()
        && error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn by_signal(signal: i32) -> ExitCode {
    ExitCode::from(128u8.saturating_add(signal as u8))
}

/// As a shell would have exited after the job's first failed task.
pub(crate) fn as_command_did(job: &Job) -> ExitCode {
    match job.failures.first().map(|failure| &failure.ending) {
        _ if job.state == JobState::Succeeded => ExitCode::SUCCESS,
        Some(Ending { exit_code: Some(code), .. }) => ExitCode::from(*code as u8),
        Some(Ending { signal: Some(signal), .. }) => by_signal(*signal),
        Some(Ending { reason: Reason::OutOfMemory, .. }) => by_signal(nix::libc::SIGKILL),
        Some(Ending { reason: Reason::Timeout, .. }) => TIMED_OUT.into(),
        _ => FAILED.into(),
    }
}
