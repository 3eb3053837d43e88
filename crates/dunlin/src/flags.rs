//! Flags that several commands have. The comments here are the `--help` text.

use std::time::Duration;

use clap::Args;
use dunlin_api::JobRef;
use dunlin_core::units::parse_duration;
use jiff::Timestamp;

use crate::client::selection::Selection;

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct Period {
    /// How far back to go
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse_duration)]
    pub(crate) since: Duration,
}

impl Period {
    pub(crate) fn start(self) -> Timestamp {
        Timestamp::now().checked_sub(self.since).unwrap_or(Timestamp::MIN)
    }
}

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct OneJob {
    /// An id, or `last`
    pub(crate) job: JobRef,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct ManyJobs {
    /// Ids, ranges such as 3-9, or `last`
    #[arg(required = true, value_name = "JOB", value_delimiter = ',')]
    pub(crate) jobs: Vec<Selection>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct LogsOptions {
    /// An id, or `last`
    pub(crate) job: JobRef,
    /// Print only this task of an array
    #[arg(long, value_name = "N")]
    pub(crate) task: Option<u64>,
    /// Print standard error, rather than standard output
    #[arg(long)]
    pub(crate) stderr: bool,
    /// Print each task's earlier attempts too, rather than only its latest
    #[arg(long)]
    pub(crate) all_attempts: bool,
    /// Keep printing until the job ends
    #[arg(short, long)]
    pub(crate) follow: bool,
}

pub(crate) fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
