//! `submit` and `run`.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use dunlin_api::{Stream, Submission};

use crate::client::session::Session;
use crate::flags::Format;
use crate::following::attend::{attend, send};
use crate::interactive::{Forward, Forwards, our_terminal};
use crate::print::{print_json, print_line};
use crate::submission::options::JobOptions;
use crate::wording::outlook::tell;

const INTERACTIVE: &str = "Working in it";
const NOT_INTERACTIVE: [&str; 4] = ["array", "each_line", "gang", "preemptible"];

#[derive(Debug, Args)]
pub(crate) struct RunOptions {
    #[command(flatten)]
    job: JobOptions,
    /// Run it on a terminal, which is joined to this one. It ends if the connection is dropped
    #[arg(long, help_heading = INTERACTIVE, conflicts_with_all = NOT_INTERACTIVE)]
    #[arg(conflicts_with_all = ["output", "error", "retries"])]
    pty: bool,
    /// Once it listens on this port, reach that from here: on LOCAL, or else the same port if it is free
    #[arg(long, value_name = "[LOCAL:]PORT", help_heading = INTERACTIVE, conflicts_with_all = NOT_INTERACTIVE)]
    forward: Vec<Forward>,
}

pub(super) async fn submit(options: JobOptions, format: Format) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let submission = options.into_submission(&mut session).await?;
    let job = send(&mut session, &submission, Duration::ZERO).await?;
    if format.json {
        return print_json(&job);
    }
    tell(&job, &["finish", "promise"]);
    print_line(&job.id.to_string())
}

pub(super) async fn run(RunOptions { job, pty, forward }: RunOptions) -> anyhow::Result<ExitCode> {
    let mut session = Session::new()?;
    let submission = Submission {
        interactive: pty || !forward.is_empty(),
        terminal: pty.then(our_terminal),
        ..job.into_submission(&mut session).await?
    };
    attend(session, &submission, &[Stream::Stdout, Stream::Stderr], Forwards::bind(&forward).await?)
        .await
}
