//! `attach` and `forward`.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueHint};
use dunlin_api::JobRef;

use crate::client::session::Session;
use crate::exit::warn;
use crate::interactive::{self, Forward, Forwards};

#[derive(Debug, Args)]
pub(crate) struct Inside {
    /// An id, or `last`
    job: JobRef,
    /// Which task of an array, if several are running
    #[arg(long, value_name = "N")]
    task: Option<u64>,
}

#[derive(Debug, Args)]
pub(crate) struct AttachOptions {
    #[command(flatten)]
    inside: Inside,
    /// What to run there [default: the job's SHELL]
    #[arg(last = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<String>,
}

pub(super) async fn attach(
    AttachOptions { inside, command }: AttachOptions,
) -> anyhow::Result<ExitCode> {
    interactive::attach(Session::new()?, inside.job, inside.task, command).await
}

pub(super) async fn forward(
    Inside { job, task }: Inside,
    ports: Vec<Forward>,
) -> anyhow::Result<()> {
    let (forwards, mut session) = (Forwards::bind(&ports).await?, Session::new()?);
    let (job, target) = (session.job(job, Duration::ZERO).await?, session.target().clone());
    let id = job.id;
    anyhow::ensure!(!job.state.has_ended(), "job {id} has already ended");

    session.begin_following();
    let until_end = async {
        session.until_ended(job).await?;
        warn(&format!("job {id} has ended"));
        Ok(())
    };
    tokio::select! { ended = until_end => ended, failure = forwards.serve(target, id, task) => Err(failure) }
}
