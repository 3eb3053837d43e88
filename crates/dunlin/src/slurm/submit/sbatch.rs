//! `sbatch`. Options come from the script, then the environment, then the command line, and the
//! last to speak counts.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use dunlin_api::{Job, Reason, Submission};
use dunlin_core::{Array, JobState};

use super::options::SlurmJobOptions;
use super::{class, environment, foreign, script};
use crate::client::session::Session;
use crate::exit::warn;
use crate::print::print_line;
use crate::slurm::{session, variable};
use crate::wording::endings::bad_ending;

/// The options that a variable can give: `--job-name` is `SBATCH_JOB_NAME`, unless another follows
/// the colon. Those without `=` take no value.
const VARIABLES: &str = "account= array=:ARRAY_INX constraint= cpus-per-gpu= error= exclusive export= gpus= \
    gpus-per-node= gpus-per-task= gres= ignore-pbs input= job-name= mem=:MEM_PER_NODE mem-per-cpu= mem-per-gpu= \
    no-requeue open-mode= output= overcommit partition= qos= requeue reservation= signal= time=:TIMELIMIT wait";

/// Submit a batch script to Dunlin
#[derive(Parser)]
#[command(name = "sbatch")]
struct Options {
    /// One task for each index, which is in SLURM_ARRAY_TASK_ID
    #[arg(short, long, value_name = "FIRST-LAST[:STEP][%LIMIT]", value_parser = parse_array)]
    array: Option<Array>,
    /// Run this with sh, in place of a script
    #[arg(long, value_name = "COMMAND")]
    wrap: Option<String>,
    /// Print only the job's id
    #[arg(long)]
    parsable: bool,
    /// Wait for the job, and exit as it did
    #[arg(short = 'W', long)]
    wait: bool,
    /// Never run it again, even if its worker is lost
    #[arg(long, overrides_with = "requeue")]
    no_requeue: bool,
    #[arg(long)]
    requeue: bool,
    /// Pass over #PBS and #BSUB lines
    #[arg(long)]
    ignore_pbs: bool,
    #[command(flatten)]
    job: SlurmJobOptions,
    /// The script and its arguments [default: standard input]
    #[arg(trailing_var_arg = true)]
    script: Vec<String>,
}

pub(in crate::slurm) async fn sbatch(words: Vec<String>) -> anyhow::Result<ExitCode> {
    let (options, script) = read_options(words)?;
    let mut session = session()?;
    let submission = submission(&options, script, &mut session).await?;
    let job = session.call(async |client| client.submit(&submission, Duration::ZERO).await).await;
    let mut job = job.context("Batch job submission failed")?;
    if options.parsable {
        print_line(&job.id.to_string())?;
    } else if !options.job.quiet {
        print_line(&format!("Submitted batch job {}", job.id))?;
    }
    session.begin_following();
    while options.wait && !job.state.has_ended() {
        job = session.job(job.id, Duration::from_secs(2)).await?;
    }
    // It has left no output that could say why.
    let never_ran = job.failures.iter().any(|failure| failure.ending.reason == Reason::Launch);
    bad_ending(&job).filter(|_| options.wait && never_ran).inspect(|line| warn(line));
    Ok(if options.wait { exit_code(&job) } else { ExitCode::SUCCESS })
}

fn read_options(words: Vec<String>) -> anyhow::Result<(Options, String)> {
    let typed: Options = foreign::OF_SBATCH.parse(&words)?;
    ensure!(
        typed.wrap.is_none() || typed.script.is_empty(),
        "Script arguments not permitted with --wrap option"
    );
    let script = match &typed.wrap {
        Some(command) => format!("#!/bin/sh\n{command}\n"),
        None => script::read(typed.script.first().map(String::as_str))?,
    };
    let directives = if typed.wrap.is_none() { script::directives(&script)? } else { Vec::new() };
    let written: Options =
        foreign::OF_SBATCH.parse(&directives).context("in the script's #SBATCH lines")?;
    if let Some(word) = written.script.first() {
        anyhow::bail!("Invalid directive found in batch script: {word}");
    }
    let inherited = VARIABLES.split_whitespace().filter_map(from_variable).collect();
    let options: Options = foreign::OF_SBATCH
        .parse(&[directives, inherited, words].concat())
        .context("in an SBATCH_ variable")?;
    ensure!(
        options.ignore_pbs || !script::is_for_another_scheduler(&script),
        "#PBS and #BSUB lines are not supported; write them as #SBATCH lines, or give --ignore-pbs"
    );
    Ok((Options { wrap: typed.wrap, ..options }, script))
}

fn from_variable(entry: &str) -> Option<String> {
    let (option, name) = entry.split_once(':').unwrap_or((entry, entry.trim_end_matches('=')));
    let value = variable(&format!("SBATCH_{}", name.replace('-', "_").to_uppercase()))?;
    match option.ends_with('=') {
        true => Some(format!("--{option}{value}")),
        false => (!["0", "no"].contains(&&*value)).then(|| format!("--{option}")),
    }
}

async fn submission(
    options: &Options,
    script: String,
    session: &mut Session,
) -> anyhow::Result<Submission> {
    let path = options.script.first();
    let name = path.and_then(|path| Path::new(path).file_name()?.to_str());
    let name = name.unwrap_or(if options.wrap.is_some() { "wrap" } else { "sbatch" });
    let mut job = options.job.submission(name, session).await?;
    job.command = if path.is_some() { options.script.clone() } else { vec![name.into()] };
    job.slurm.get_or_insert_default().script = Some(script::keep_links_on_path(script));
    job.env.insert("ENVIRONMENT".into(), "BATCH".into());

    if let Some(array) = &options.array {
        environment::describe_array(&mut job.env, array);
        let limit = array.max_running.map(|most| format!("%{most}")).unwrap_or_default();
        job.array = Some(array.excerpt(0..array.tasks()) + &limit);
    }
    let default = if job.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
    job.error.get_or_insert(job.output.get_or_insert(default.into()).clone());
    job.no_requeue = options.no_requeue;
    job.env.extend(options.no_requeue.then(|| ("SLURM_NO_REQUEUE".into(), "1".into())));
    if job.class.is_none() {
        job.class = Some(class::of(&job, path.is_some_and(|path| !path.starts_with("/dev/"))));
    }
    Ok(job)
}

/// Slurm takes the ranges in any order, and a limit of 0 for none.
fn parse_array(text: &str) -> anyhow::Result<Array> {
    let text = text.strip_suffix("%0").unwrap_or(text);
    let (list, limit) = text.split_at(text.find('%').unwrap_or(text.len()));
    let mut ranges: Vec<_> = list.trim_matches(['[', ']']).split(',').collect();
    ranges.sort_by_key(|range| range.split('-').next().and_then(|first| first.parse::<u32>().ok()));
    ranges.dedup();
    Ok((ranges.join(",") + limit).parse()?)
}

/// The highest of its tasks', or 1 for any other bad end.
fn exit_code(job: &Job) -> ExitCode {
    let codes = job.failures.iter().filter_map(|failure| failure.ending.exit_code);
    ExitCode::from(
        codes.max().map_or(u8::from(job.state != JobState::Succeeded), |code| code as u8),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzzing::fuzz;

    #[test]
    fn no_directive_upsets_the_parser() {
        const SAMPLES: &[&str] = &[
            "#SBATCH -J 'a b' -c2 -n 4 --mem-per-cpu=500M -t 1-2:03:04 # why\n#SBATCH --array=1-9:2,20%3 --nice=5\nls",
            "#SBATCH --gres=gpu:a100:2,licence:1 --cpus-per-gpu 3 --mem 4G --signal=B:USR1@90 --ntasks-per-gpu=2",
            "#SBATCH --deadline=now+2hours -L a:2 --export=ALL,A='b,c' -N1 -G 2\n#SBATCH --deadline 2027-01-31T09:00",
        ];
        fuzz(1000, SAMPLES, |script| {
            let options = script::directives(script).and_then(|it| foreign::OF_SBATCH.parse(&it));
            options.is_ok_and(|Options { job, .. }| job.cpus() + u64::from(job.gpus()) > 0)
        });
    }
}
