//! `srun`. Alone it is a job of one task. Inside a job it is a step, and becomes the command.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use dunlin_api::Stream;
use dunlin_api::slurm::{NOTES_VARIABLE, Names, Note, split_id};

use dunlin_core::TaskIndex;

use super::options::{OpenMode, SlurmJobOptions};
use super::{environment, foreign};
use crate::exit::{report_as, warn};
use crate::following::attend::attend;
use crate::interactive::{Forwards, attach, our_terminal};
use crate::runtime::block_on;
use crate::slurm::{is_in_a_job, session, variable};

/// Run a command as a job of Dunlin's, or as a step of the job that this is in
#[derive(Parser)]
#[command(name = "srun")]
struct Options {
    #[command(flatten)]
    job: SlurmJobOptions,
    /// Run it on a terminal, which is joined to this one
    #[arg(long)]
    pty: bool,
    /// With --pty, a running job of yours to run it in. Otherwise it can only be the job that this is in
    #[arg(long, value_name = "ID")]
    jobid: Option<String>,
    /// Only for a step, where it is ignored
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "")]
    exclusive: Option<String>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub(in crate::slurm) fn srun(words: Vec<String>) -> anyhow::Result<ExitCode> {
    let options: Options = foreign::OF_SRUN.parse(&words)?;
    let own = variable("SLURM_JOB_ID").filter(|_| is_in_a_job());
    if let Some(id) = options.jobid.as_ref().filter(|_| options.jobid != own) {
        ensure!(
            options.pty,
            "--jobid is not supported without --pty, but for the job that srun is in"
        );
        return block_on(join_job(id.parse().context("--jobid")?, options.command));
    }
    let inherited = || own.as_ref().and(variable("SLURM_NTASKS"))?.parse().ok();
    let tasks = options.job.tasks().or_else(inherited).unwrap_or(1);
    ensure!(
        tasks == 1,
        "--ntasks={tasks} is not supported: a step has one task; give srun -n1, or use `dunlin submit --gang`"
    );
    match own {
        Some(id) => become_step(options, id.parse().context("SLURM_JOB_ID")?),
        None => block_on(run_as_job(options)),
    }
}

async fn join_job(id: u64, command: Vec<String>) -> anyhow::Result<ExitCode> {
    let ((job, member), mut session) = (split_id(id), session()?);
    let numbers = session.job(job, Duration::ZERO).await?.submission.task_numbers()?;
    // The last member of an array has the array's own id.
    let place =
        member.filter(|it| it.0 < numbers.tasks()).unwrap_or(TaskIndex(numbers.tasks() - 1));
    attach(session, job.into(), Some(numbers.number(place)), command).await
}

async fn run_as_job(
    Options { job: options, command, exclusive, pty, .. }: Options,
) -> anyhow::Result<ExitCode> {
    ensure!(
        exclusive.is_none(),
        "--exclusive is not supported: ask for the CPUs and memory that the job needs"
    );
    let mut session = session()?;
    let name = command[0].rsplit('/').next().unwrap_or_default();
    let mut job = options.submission(name, &mut session).await?;
    job.env.extend(step_variables(0));
    (job.command, job.no_requeue) = (command, true);

    job.terminal = pty.then(our_terminal);
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?).metadata()?;
    if (input.is_file() || input.file_type().is_fifo()) && !options.quiet && !pty {
        warn("outside a job, srun passes its standard input on only with --pty");
    }
    let unnamed = [(Stream::Stdout, &job.output), (Stream::Stderr, &job.error)];
    let streams: Vec<_> =
        unnamed.into_iter().filter(|(_, file)| file.is_none()).map(|it| it.0).collect();
    attend(session, &job, &streams, Forwards::default()).await
}

fn become_step(
    Options { job: options, command, .. }: Options,
    id: u64,
) -> anyhow::Result<ExitCode> {
    options.check_nodes()?;
    ensure!(options.time.is_none(), "--time is not supported for a step; use timeout(1)");
    ensure!(options.dependency.is_none(), "--dependency is not supported for a step");
    let cpus = variable("DUNLIN_CPUS").and_then(|cpus| cpus.parse().ok()).unwrap_or(u64::MAX);
    ensure!(
        options.cpus() <= cpus,
        "the step asks for {} CPUs, and its job has {cpus}",
        options.cpus()
    );
    let gpus = variable("CUDA_VISIBLE_DEVICES").map_or(0, |list| list.split(',').count() as u32);
    ensure!(
        [0, gpus].contains(&options.gpus()),
        "--gpus={} is not supported: a step has all {gpus} of its job's",
        options.gpus()
    );

    // A job that `srun` made has no notes, and is one step already.
    let number = leave_note(Note::Step(std::process::id().cast_signed())).unwrap_or(0);
    let mut step = Command::new(&command[0]);
    step.args(&command[1..]);
    if options.export.is_some() {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let mut env: BTreeMap<_, _> = std::env::vars_os().filter_map(text).collect();
        let is_the_jobs = |name: &str| {
            ["SLURM", "DUNLIN_", "CUDA_VISIBLE_DEVICES"].iter().any(|it| name.starts_with(it))
        };
        environment::export(&mut env, options.export.as_deref(), is_the_jobs)?;
        step.env_clear().envs(env);
    }
    step.envs(step_variables(number));
    step.envs(options.cpus_per_task.map(|cpus| ("SLURM_CPUS_PER_TASK", cpus.to_string())));
    options.chdir.iter().for_each(|dir| _ = step.current_dir(dir));
    redirect(&mut step, &options, id, number)?;

    // Slurm exits with the number of the error.
    let error = step.exec();
    let code = error.raw_os_error().unwrap_or(1) as u8;
    report_as(
        "srun: error",
        &anyhow::Error::new(error).context(format!("cannot run {:?}", command[0])),
    );
    Ok(code.into())
}

fn redirect(
    step: &mut Command,
    options: &SlurmJobOptions,
    id: u64,
    number: u64,
) -> anyhow::Result<()> {
    let [name, user, node] = ["SLURM_JOB_NAME", "SLURM_JOB_USER", "SLURMD_NODENAME"]
        .map(|it| variable(it).unwrap_or_default());
    let task = variable("SLURM_ARRAY_TASK_ID").and_then(|task| task.parse().ok());
    let names = Names {
        id,
        job: split_id(id).0,
        task,
        step: Some(number),
        name: &name,
        user: &user,
        node: &node,
    };
    let by_default = variable("SLURM_OPEN_MODE").is_some_and(|mode| mode == "a");
    let appends = options.open_mode.map_or(by_default, |mode| mode == OpenMode::Append);
    let open = |pattern: &String| {
        let file = if pattern == "none" { "/dev/null".into() } else { names.fill(pattern) };
        let path = options.chdir.as_deref().unwrap_or(Path::new("")).join(file);
        let opened =
            File::options().write(true).create(true).append(appends).truncate(!appends).open(&path);
        opened.with_context(|| format!("cannot open {}", path.display()))
    };
    if let Some(file) = options.output.as_ref().map(open).transpose()? {
        step.stderr(file.try_clone()?).stdout(file);
    }
    if let Some(pattern) = options.error.as_ref().filter(|_| options.error != options.output) {
        step.stderr(open(pattern)?);
    }
    Ok(())
}

fn step_variables(number: u64) -> impl Iterator<Item = (String, String)> {
    let values: [(&[&str], _); _] = [
        (&["STEP_ID", "STEPID"], number),
        (
            &[
                "NTASKS",
                "NPROCS",
                "NNODES",
                "JOB_NUM_NODES",
                "TASKS_PER_NODE",
                "STEP_NUM_NODES",
                "STEP_NUM_TASKS",
            ],
            1,
        ),
        (&["NODEID", "PROCID", "LOCALID"], 0),
    ];
    values.into_iter().flat_map(|(names, value)| {
        names.iter().map(move |name| (format!("SLURM_{name}"), value.to_string()))
    })
}

/// For the launcher of the script that this process is part of. Returns how many came before.
pub(in crate::slurm) fn leave_note(note: Note) -> io::Result<u64> {
    let mut notes =
        File::options().append(true).open(variable(NOTES_VARIABLE).unwrap_or_default())?;
    notes.write_all(&note.to_bytes())?;
    Ok(notes.stream_position()? / Note::BYTES as u64 - 1)
}
