//! The options of `sim jobs`, and the sweep that they describe.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, value_parser};
use dunlin_core::units::parse_duration;
use dunlin_core::{Bytes, MilliCpus, Policy};
use dunlin_sim::replay::Size;
use dunlin_sim::sweep::{MAX_RUNS, Sweep};
use dunlin_sim::trace::{Decimal, Format, Mapping, ReadOptions, SwimModel, UsageLayout};

use crate::client::locate;
use crate::exit::warn;
use crate::flags::parse_assignment;

const CLUSTER: &str = "The cluster";
const OUTPUT: &str = "Output";
const READING: &str = "Reading the trace";
const USAGE: &str = "Reading a usage file";

#[derive(Debug, Args)]
pub(crate) struct JobsOptions {
    /// A task trace, SWF, sacct, SWIM, CSV or usage file, plain or gzipped; or - for standard input
    pub(super) trace: PathBuf,
    /// From auto, fifo, easy, fair, priority, sparrow, hawk, eagle, tyrex-static, tyrex-dynamic and
    /// mrm [default: the `policy` setting]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    policy: Vec<Policy>,
    /// A job is long if its tasks take longer than this on average, in the report and for Hawk
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    cutoff: Option<Duration>,
    /// Override a setting of dunlin.toml, such as hawk.reserve=2%,10% or sim.delay=1ms
    #[arg(long = "set", value_name = "KEY=LIST", value_parser = parse_assignment)]
    overrides: Vec<(String, String)>,
    /// Seeds, or ranges such as 1-5. The table shows their mean
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "1")]
    seed: Vec<Seeds>,
    /// How many runs go at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub(super) threads: Option<u16>,

    /// How many workers [default: one, as large as the log's machine]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = CLUSTER)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Size::MAX_WORKERS)))]
    workers: Vec<u32>,
    /// Each worker's CPUs [default: 1, with --workers]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = CLUSTER)]
    cpus: Vec<MilliCpus>,
    /// Each worker's memory [default: unlimited]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = CLUSTER)]
    mem: Vec<Bytes>,
    /// Each worker's GPUs. With any, a CSV's columns gpus and preemptible count [default: none]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = CLUSTER)]
    gpus: Vec<u16>,

    /// Print JSON, with an entry for each run
    #[arg(long, help_heading = OUTPUT)]
    pub(super) json: bool,
    /// Write a report with charts, as one file
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub(super) html: Option<PathBuf>,
    /// Write each job's submit, start and finish as CSV
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub(super) jobs_out: Option<PathBuf>,
    /// The policy that ratios are to [default: the first]
    #[arg(long, value_name = "POLICY", help_heading = OUTPUT)]
    pub(super) baseline: Option<Policy>,

    /// One of tasks, swf, sacct, swim, csv and usage [default: told from the content]
    #[arg(long, help_heading = READING)]
    format: Option<Format>,
    /// A CSV's decimal mark, point or comma, where 1,234 could be read either way
    #[arg(long, value_name = "MARK", help_heading = READING)]
    decimal: Option<Decimal>,
    /// The most bytes in one task of a SWIM job [default: 128M]
    #[arg(long, value_name = "SIZE", help_heading = READING)]
    swim_block: Option<Bytes>,
    /// The bytes that such a task does in a second [default: 8M]
    #[arg(long, value_name = "SIZE", help_heading = READING)]
    swim_rate: Option<Bytes>,
    /// The time that it takes to start [default: 2s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = READING)]
    swim_startup: Option<Duration>,

    #[command(flatten)]
    columns: Columns,
    /// Its figure for one CPU, such as 2600 if it is in MHz [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_cpu_unit, help_heading = USAGE)]
    cpu_unit: Option<f64>,
    /// What a memory of 1 is, such as 1M. Without it, memory is left out
    #[arg(long, value_name = "SIZE", help_heading = USAGE)]
    mem_unit: Option<Bytes>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = USAGE)]
pub(super) struct Columns {
    /// Where it has one of time, machine, task, cpu, cpu_limit, mem and mem_limit: under another name,
    /// or at a number from 1. A machine or task can be several, as in task=job_id+index
    #[arg(long = "column", value_name = "NAME=COLUMN", value_delimiter = ',')]
    mappings: Vec<Mapping>,
    /// The unit of its times, unless they are dates: ns, us, ms, s, m, h or d [default: s]
    #[arg(long, value_name = "UNIT", value_parser = parse_unit)]
    time_unit: Option<Duration>,
}

#[derive(Clone, Debug)]
struct Seeds(RangeInclusive<u64>);

impl FromStr for Seeds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = first.trim().parse().ok().zip(last.trim().parse().ok());
        let range = range.map(|(first, last)| first..=last).filter(|range| !range.is_empty());
        range.map(Self).ok_or("write a whole number, or a rising range such as 1-5")
    }
}

impl JobsOptions {
    pub(super) fn reading(&self) -> ReadOptions {
        let default = SwimModel::default();
        let swim = SwimModel {
            block: self.swim_block.unwrap_or(default.block),
            rate: self.swim_rate.unwrap_or(default.rate),
            startup: self.swim_startup.unwrap_or(default.startup),
        };
        let Self { format, decimal, cpu_unit, mem_unit, .. } = *self;
        let usage = UsageLayout { cpu_unit, mem_unit, ..self.columns.layout() };
        ReadOptions { format, decimal, has_gpus: !self.gpus.is_empty(), swim, usage }
    }

    /// If not, the size is the trace's to give.
    pub(super) fn gives_size(&self) -> bool {
        !(self.workers.is_empty() && self.cpus.is_empty())
    }

    /// All that can be wrong with it is found here, before a long trace is read.
    pub(super) fn sweep(&self) -> anyhow::Result<Sweep> {
        let mut settings = locate::settings(&[])?;
        settings.rules.hawk.cutoff = self.cutoff.unwrap_or(settings.rules.hawk.cutoff);
        let (mut policies, mut overrides) = (vec![settings.rules.policy], lists(&self.overrides));
        for (_, names) in overrides.extract_if(.., |(key, _)| key == "policy") {
            let parsed = names.iter().map(|name| name.parse()).collect::<Result<_, _>>();
            policies = parsed.context("--set")?;
        }
        let sweep = Sweep {
            workers: or(&self.workers, &[1]),
            cpus: or(&self.cpus, &[MilliCpus::ONE]),
            mem: or(&self.mem.iter().copied().map(Some).collect::<Vec<_>>(), &[None]),
            gpus: or(&self.gpus, &[0]),
            settings,
            overrides,
            policies: or(&self.policy, &policies),
            seeds: self.seed.iter().flat_map(|seeds| seeds.0.clone()).take(MAX_RUNS + 1).collect(),
            cutoff: self.cutoff,
            keeps_spans: self.jobs_out.is_some(),
        };
        sweep.variants()?;
        for (key, _) in &sweep.overrides {
            let is_read: fn(&Policy) -> bool = match key.split_once('.') {
                Some(("sim", _) | ("hawk", "cutoff") | ("worker", "grace")) => |_| true,
                Some(("users", rest)) if rest.ends_with(".weight") => {
                    |policy| *policy == Policy::Auto
                }
                Some(("users", rest)) if !rest.ends_with(".jobs") => |_| true,
                Some(("gpu", _) | ("worker", "gpu_reserve")) if self.gpus.is_empty() => {
                    bail!("{key} does nothing without --gpus")
                }
                Some(("gpu", _) | ("worker", "gpu_reserve")) => |_| true,
                Some(("express" | "queue", _)) => |policy| *policy == Policy::Auto,
                Some(("mrm", _)) => |policy| policy.promises(),
                Some(("overcommit", _)) => |policy| !policy.probes() && *policy != Policy::Mrm,
                Some(("credits", _)) => {
                    bail!("{key} does nothing in a replay, whose users never run out")
                }
                Some(("hawk", _)) => |policy| policy.probes(),
                Some(("tyrex", "timer")) => |policy| *policy == Policy::TyrexStatic,
                Some(("tyrex", _)) => |policy| policy.is_tyrex(),
                _ => bail!(
                    "{key} does nothing in a replay, whose workers come from --workers, --cpus and --mem"
                ),
            };
            let deaf: Vec<_> = sweep.policies.iter().filter(|it| !is_read(it)).collect();
            if deaf.len() == sweep.policies.len() {
                warn(&format!("{key} does nothing under these policies"));
            } else if let ("overcommit.enabled", [policy, ..]) = (key.as_str(), &deaf[..]) {
                warn(&format!("nothing is overcommitted under policies such as {policy}"));
            }
        }
        if let Some(baseline) = self.baseline {
            ensure!(
                sweep.policies.contains(&baseline),
                "the baseline {baseline} is not in --policy"
            );
        }
        Ok(sweep)
    }
}

impl Columns {
    pub(super) fn layout(&self) -> UsageLayout {
        let Self { mappings, time_unit } = self.clone();
        UsageLayout { mappings, time_unit, ..UsageLayout::default() }
    }
}

/// Each key's values. Of two lists for one key, the last counts.
pub(crate) fn lists(overrides: &[(String, String)]) -> Vec<(String, Vec<String>)> {
    let mut lists = Vec::new();
    for (key, list) in overrides {
        lists.retain(|(earlier, _)| earlier != key);
        lists.push((key.clone(), list.split(',').map(|value| value.trim().to_owned()).collect()));
    }
    lists
}

fn parse_cpu_unit(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|unit: &f64| *unit > 0.0 && unit.is_finite())
        .ok_or("write a number above zero")
}

fn parse_unit(text: &str) -> Result<Duration, &'static str> {
    match text {
        "ns" => Ok(Duration::from_nanos(1)),
        _ => parse_duration(&format!("1{text}"))
            .ok()
            .filter(|_| text.starts_with(char::is_alphabetic))
            .ok_or("choose ns, us, ms, s, m, h or d"),
    }
}

pub(super) fn or<T: Clone>(given: &[T], default: &[T]) -> Vec<T> {
    if given.is_empty() { default } else { given }.to_vec()
}
