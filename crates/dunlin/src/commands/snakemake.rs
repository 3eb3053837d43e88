//! `snakemake`: a profile for Snakemake's cluster-generic executor, and the hooks that it calls.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::Subcommand;
use dunlin_api::{ApiError, ErrorKind, JobRef, Submission};
use dunlin_core::{Bytes, JobState};
use serde::Deserialize;

use crate::client::session::Session;
use crate::exit::{BadInput, warn};
use crate::print::print_line;
use crate::submission::surroundings;
use crate::text_file;

/// The properties list every input file.
const MAX_JOBSCRIPT: Bytes = Bytes(256 << 20);

#[derive(Debug, Subcommand)]
pub(crate) enum SnakemakeCommand {
    /// Write a profile into a directory, for `snakemake --profile DIR`
    Profile { dir: PathBuf },
    /// Submit a job script with its rule's threads and resources, and print the job's id
    Submit { jobscript: PathBuf },
    /// Print `running`, `success` or `failed`
    Status { job: JobRef },
}

/// What Snakemake says of a job in its script.
#[derive(Deserialize)]
struct Properties {
    #[serde(alias = "groupid")]
    rule: String,
    threads: f64,
    resources: Resources,
}

/// An amount that Snakemake has yet to work out is the text `<TBD>`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    mem_mb: serde_json::Value,
    runtime: serde_json::Value,
    gpu: serde_json::Value,
}

pub(super) async fn run(command: SnakemakeCommand) -> anyhow::Result<()> {
    match command {
        SnakemakeCommand::Profile { dir } => write_profile(&dir)
            .with_context(|| format!("cannot write a profile into {}", dir.display()))
            .context(BadInput),
        SnakemakeCommand::Submit { jobscript } => {
            let submission = submission(&jobscript)
                .with_context(|| jobscript.display().to_string())
                .context(BadInput)?;
            let submit = async |client: &mut dunlin_api::Client| {
                client.submit(&submission, Duration::ZERO).await
            };
            print_line(&Session::new()?.call(submit).await?.id.to_string())
        }
        SnakemakeCommand::Status { job } => print_line(status(job).await?),
    }
}

/// The executor takes a single file for its cancel command, so that gets a script.
fn write_profile(dir: &Path) -> anyhow::Result<()> {
    let (dir, binary) = (std::path::absolute(dir)?, std::env::current_exe()?);
    let binary = shlex::try_quote(binary.to_str().context("Dunlin's path is not UTF-8")?)?;
    let text = |text: String| serde_json::Value::String(text);
    let config = format!(
        "executor: cluster-generic\n\
         cluster-generic-submit-cmd: {}\n\
         cluster-generic-status-cmd: {}\n\
         cluster-generic-cancel-cmd: {}\n\
         jobs: 1000\n\
         max-status-checks-per-second: 100\n\
         seconds-between-status-checks: 1\n",
        text(format!("{} snakemake submit", binary.replace('{', "{{").replace('}', "}}"))),
        text(format!("{binary} snakemake status")),
        text(dir.join("cancel").display().to_string()),
    );
    let cancel = format!("#!/bin/sh\nexec {binary} cancel \"$@\"\n");
    fs::create_dir_all(&dir)?;
    for (name, content, mode) in [("config.yaml", config, 0o666), ("cancel", cancel, 0o777)] {
        let file = File::options().write(true).create_new(true).mode(mode).open(dir.join(name));
        file.and_then(|mut file| file.write_all(content.as_bytes())).context(name)?;
    }
    warn(&format!("now run: snakemake --profile {}", dir.display()));
    Ok(())
}

fn submission(jobscript: &Path) -> anyhow::Result<Submission> {
    let text = text_file::read(jobscript, MAX_JOBSCRIPT)?;
    let json = text.lines().find_map(|line| line.strip_prefix("# properties = "));
    let Properties { rule, threads, resources } =
        serde_json::from_str(json.context("it has no line that starts with `# properties = `")?)?;
    let amount = |value: serde_json::Value| value.as_f64().filter(|amount| *amount > 0.0);
    Ok(Submission {
        command: vec![std::path::absolute(jobscript)?.display().to_string()],
        cpus: Some(threads.max(1.0)),
        mem: amount(resources.mem_mb)
            .map(|megabytes| (megabytes.ceil() as u64).saturating_mul(1 << 20)),
        gpus: amount(resources.gpu).map(|count| count as u32),
        time_limit: amount(resources.runtime).map(|minutes| minutes * 60.0),
        class: Some(format!("snakemake {rule}")),
        name: Some(rule),
        ..surroundings::inherit(None)?
    })
}

async fn status(job: JobRef) -> anyhow::Result<&'static str> {
    let is_forgotten = |error: &ApiError| error.kind == ErrorKind::NotFound;
    match Session::new()?.job(job, Duration::ZERO).await.map(|job| job.state) {
        Ok(JobState::Succeeded) => Ok("success"),
        Ok(state) => Ok(if state.has_ended() { "failed" } else { "running" }),
        Err(error) if error.downcast_ref().is_some_and(is_forgotten) => Ok("failed"),
        Err(error) => Err(error),
    }
}
