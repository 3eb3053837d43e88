//! The options that `sbatch` and `srun` share, and the job that they ask for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use dunlin_api::slurm::Batch;
use dunlin_api::{SignalBefore, Submission};
use dunlin_core::{Credits, Recipients};
use jiff::Timestamp;

use super::{environment, mail, placement};
use crate::client::session::Session;
use crate::slurm::units::{Minutes, parse_future, parse_size};
use crate::submission::options::{Gpus, signal_name};
use crate::submission::surroundings;

/// Slurm looks at the clock this often, so no job is signalled sooner, before its handlers are set.
const EARLIEST_SIGNAL_SECONDS: f64 = 30.0;

#[derive(Args)]
pub(super) struct SlurmJobOptions {
    /// Tasks to book CPUs for. They are all on one worker, and a step runs only one
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) ntasks: Option<u32>,
    #[arg(long, alias = "tasks-per-node", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) ntasks_per_node: Option<u32>,
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ntasks_per_gpu: Option<u32>,
    /// It must allow for 1
    #[arg(short = 'N', long, value_name = "MIN[-MAX]")]
    nodes: Option<String>,
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) cpus_per_task: Option<u32>,
    #[arg(long, value_name = "N")]
    cpus_per_gpu: Option<u32>,
    #[arg(long, value_name = "N")]
    mincpus: Option<u32>,
    /// In MiB, unless it has a unit. 0 is no limit, as is leaving it out
    #[arg(long, value_name = "SIZE", value_parser = parse_size, overrides_with_all = ["mem_per_cpu", "mem_per_gpu"])]
    pub(super) mem: Option<u64>,
    #[arg(long, value_name = "SIZE", value_parser = parse_size, overrides_with = "mem_per_gpu")]
    pub(super) mem_per_cpu: Option<u64>,
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    mem_per_gpu: Option<u64>,
    #[arg(short = 'G', long, alias = "gpus-per-node", value_name = "[MODEL:]N")]
    gpus: Option<Gpus>,
    #[arg(long, value_name = "[MODEL:]N")]
    gpus_per_task: Option<Gpus>,
    /// gpu[:MODEL], or counts from the setting worker.resources
    #[arg(long, value_name = "NAME[:N],…", value_parser = parse_counts)]
    gres: Option<Counts>,
    #[arg(short = 'L', long, value_name = "NAME[:N],…", value_parser = parse_counts)]
    licenses: Option<Counts>,
    /// Labels that the worker must have. A bare NAME is NAME=true
    #[arg(short = 'C', long, value_name = "NAME[=VALUE]&…")]
    pub(super) constraint: Option<String>,
    /// Workers with the label partition=NAME, if any worker has that label
    #[arg(short, long, value_name = "NAME")]
    pub(super) partition: Option<String>,
    /// It can only name workers that have left
    #[arg(short = 'x', long, value_name = "NODES")]
    pub(super) exclude: Option<String>,

    /// MINUTES, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS
    #[arg(short, long, value_parser = Minutes::parse)]
    pub(super) time: Option<Minutes>,
    /// Signal the steps, or with B: the script, so long before the limit
    #[arg(long, value_name = "[B:]SIGNAL[@SECONDS]", value_parser = parse_warning)]
    signal: Option<(Recipients, SignalBefore)>,
    /// Buy a promise that it ends by then, such as now+2hours, 17:30 or 2027-01-31T09:00
    #[arg(long, value_name = "TIME", value_parser = parse_future)]
    deadline: Option<Timestamp>,
    /// Submit nothing if the deadline costs more credits than this. Slurm has no such option
    #[arg(long, value_name = "N")]
    max_price: Option<Credits>,
    /// afterok:ID[:ID…], afterany:ID[:ID…] or singleton, with commas between them
    #[arg(short, long, value_name = "LIST")]
    pub(super) dependency: Option<String>,
    /// Start nothing until `scontrol release`
    #[arg(short = 'H', long)]
    hold: bool,
    /// Higher goes after your other jobs
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "100")]
    nice: Option<i32>,

    #[arg(short = 'J', long, value_name = "NAME")]
    pub(super) job_name: Option<String>,
    /// Jobs of one class learn their runtimes from each other. Slurm has no such option
    #[arg(long)]
    class: Option<String>,
    #[arg(short = 'A', long)]
    account: Option<String>,
    #[arg(short, long)]
    qos: Option<String>,
    #[arg(long)]
    comment: Option<String>,
    /// BEGIN, END, FAIL, REQUEUE, TIME_LIMIT or ALL, on which your notify.command runs
    #[arg(long, value_name = "TYPE,…")]
    pub(super) mail_type: Option<String>,
    /// It is passed on to that command
    #[arg(long, value_name = "ADDRESS")]
    pub(super) mail_user: Option<String>,
    #[arg(short = 'D', long, value_name = "DIR")]
    pub(super) chdir: Option<PathBuf>,
    /// ALL, NONE, or NAME and NAME=VALUE with commas between them
    #[arg(long, value_name = "LIST")]
    pub(super) export: Option<String>,
    /// %j, %A, %a, %x, %u and %N are filled in
    #[arg(short, long, value_name = "PATTERN")]
    pub(super) output: Option<String>,
    /// [default: where --output goes]
    #[arg(short, long, value_name = "PATTERN")]
    pub(super) error: Option<String>,
    #[arg(long, value_name = "MODE")]
    pub(super) open_mode: Option<OpenMode>,
    #[arg(short = 'Q', long)]
    pub(super) quiet: bool,
}

#[derive(Clone, Default)]
struct Counts {
    gpus: Option<Gpus>,
    others: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum OpenMode {
    Append,
    Truncate,
}

impl SlurmJobOptions {
    /// It has no script or array yet. `name` is for a job that was given none.
    pub(super) async fn submission(
        &self,
        name: &str,
        session: &mut Session,
    ) -> anyhow::Result<Submission> {
        self.check_nodes()?;
        for pattern in self.output.iter().chain(&self.error) {
            let dir = Path::new(pattern).parent().unwrap_or(Path::new(""));
            let is_unexpanded = dir.starts_with("~") || dir.to_string_lossy().contains('$');
            ensure!(
                !is_unexpanded || dir.exists(),
                "no shell expands the ~ or $ in {pattern}; write the directory out"
            );
        }
        let time_limit = self.time.and_then(Minutes::as_limit);
        let signal = self.signal.clone().zip(time_limit).map(|((_, signal), limit)| SignalBefore {
            before: signal.before.clamp(0.001, limit - EARLIEST_SIGNAL_SECONDS),
            ..signal
        });
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let file = |name: &Option<String>| {
            given(name).map(|it| if it == "none" { "/dev/null".into() } else { it })
        };
        let resources =
            self.gres.iter().chain(&self.licenses).flat_map(|it| it.others.clone()).collect();
        let mut job = Submission {
            cpus: Some(self.cpus() as f64),
            mem: self.memory().filter(|bytes| *bytes > 0),
            gpus: Some(self.gpus()),
            gpu_model: self
                .gpus_of_node()
                .or(self.gpus_per_task.as_ref())
                .and_then(|it| it.model.clone()),
            resources,
            time_limit,
            signal,
            deadline: self.deadline,
            max_price: self.max_price.map(Credits::as_f64),
            hold: self.hold,
            priority: self.nice.unwrap_or(0).saturating_neg(),
            name: Some(given(&self.job_name).unwrap_or(name.into())),
            class: self.class.clone(),
            output: file(&self.output),
            error: file(&self.error).or(file(&self.output)),
            slurm: Some(Batch {
                append: self.open_mode == Some(OpenMode::Append),
                warns: self.signal.as_ref().map(|(to, _)| *to).unwrap_or_default(),
                partition: given(&self.partition),
                account: given(&self.account),
                qos: given(&self.qos),
                comment: given(&self.comment),
                ..Batch::default()
            }),
            ..surroundings::inherit(self.chdir.as_deref())?
        };
        environment::prepare(&mut job, self)?;
        mail::subscribe(&mut job, self)?;
        placement::choose_workers(&mut job, self, session).await?;
        placement::add_dependencies(&mut job, self, session).await?;
        Ok(job)
    }

    pub(super) fn check_nodes(&self) -> anyhow::Result<()> {
        let Some(nodes) = &self.nodes else { return Ok(()) };
        ensure!(
            nodes.split('-').next() == Some("1"),
            "--nodes={nodes} is not supported: a job and its steps have one node; across several, use `dunlin submit --gang`"
        );
        Ok(())
    }

    /// If any option says.
    pub(super) fn tasks(&self) -> Option<u32> {
        let by_gpus =
            || Some(self.ntasks_per_gpu?.saturating_mul(self.gpus_of_node()?.count.max(1)));
        self.ntasks.or(self.ntasks_per_node).or_else(by_gpus)
    }

    pub(super) fn gpus(&self) -> u32 {
        let by_tasks = || {
            self.gpus_per_task
                .as_ref()
                .map_or(0, |it| it.count)
                .saturating_mul(self.tasks().unwrap_or(1))
        };
        self.gpus_of_node().map_or_else(by_tasks, |it| it.count)
    }

    pub(super) fn cpus(&self) -> u64 {
        let times = |a: u32, b: u32| u64::from(a) * u64::from(b);
        let by_tasks = times(self.cpus_per_task.unwrap_or(1), self.tasks().unwrap_or(1));
        by_tasks
            .max(times(self.cpus_per_gpu.unwrap_or(0), self.gpus()))
            .max(self.mincpus.unwrap_or(0).into())
    }

    fn gpus_of_node(&self) -> Option<&Gpus> {
        self.gpus.as_ref().or_else(|| self.gres.as_ref()?.gpus.as_ref())
    }

    fn memory(&self) -> Option<u64> {
        let by_cpus = self.mem_per_cpu.map(|each| each.saturating_mul(self.cpus()));
        self.mem
            .or(by_cpus)
            .or(self.mem_per_gpu.map(|each| each.saturating_mul(self.gpus().into())))
    }
}

fn parse_counts(list: &str) -> anyhow::Result<Counts> {
    let mut counts = Counts::default();
    for entry in list.split(',').filter(|entry| !["", "none"].contains(entry)) {
        match entry.split_once(':').unwrap_or((entry, "1")) {
            ("gpu", gpus) => counts.gpus = Some(gpus.parse().map_err(anyhow::Error::msg)?),
            (name, count) => drop(
                counts
                    .others
                    .insert(name.into(), count.parse().ok().context("write NAME or NAME:COUNT")?),
            ),
        }
    }
    Ok(counts)
}

fn parse_warning(text: &str) -> anyhow::Result<(Recipients, SignalBefore)> {
    let (flags, rest) = text.rsplit_once(':').unwrap_or(("", text));
    let (name, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
    let Ok(seconds) = seconds.parse::<u16>() else {
        bail!("the notice must be from 0 to 65535 seconds")
    };
    let to = if flags.contains(['B', 'b']) { Recipients::Command } else { Recipients::Steps };
    Ok((to, SignalBefore { name: signal_name(name)?, before: seconds.into() }))
}
