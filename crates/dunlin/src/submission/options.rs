//! The options of `run`, `submit` and `quote`, and the submission that they make.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::{Args, ValueHint};
use dunlin_api::{Occasion, SignalBefore, Submission};
use dunlin_core::net::Rate;
use dunlin_core::units::{ParseError, parse_duration, parse_named_count};
use dunlin_core::{Array, Bytes, Credits, MilliCpus};
use nix::sys::signal::Signal;

use super::deadline::Deadline;
use super::{each_line, surroundings};
use crate::client::selection::{Selection, resolve};
use crate::client::session::Session;
use crate::exit::{BadInput, warn};
use crate::flags::parse_assignment;

const RESOURCES: &str = "What each task needs";
const ARRAYS: &str = "Many tasks";
const ORDER: &str = "Order and failure";
const FINISH: &str = "Estimates and deadlines";
const CONTEXT: &str = "Names and surroundings";

#[derive(Debug, Args)]
pub(crate) struct JobOptions {
    /// CPUs, such as 4 or 0.5 [default: 1]
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    cpus: Option<MilliCpus>,
    /// Memory to book, and the limit on it, such as 512M or 4G [default: none of either]
    #[arg(long, value_name = "SIZE", help_heading = RESOURCES)]
    mem: Option<Bytes>,
    /// GPUs, of any model or of one, such as 2 or a100:2. Without this the task sees none
    #[arg(long, value_name = "[MODEL:]N", help_heading = RESOURCES)]
    gpus: Option<Gpus>,
    /// The memory that each GPU must have, such as 40G. It implies --gpus 1
    #[arg(long, value_name = "SIZE", help_heading = RESOURCES)]
    gpu_mem: Option<Bytes>,
    /// It may borrow the GPUs that are kept for short jobs, and costs half the share. When one needs
    /// them it gets SIGTERM, and time to checkpoint, and then runs again
    #[arg(long, conflicts_with_all = ["no_requeue", "deadline"], help_heading = RESOURCES)]
    preemptible: bool,
    /// A count from the setting worker.resources
    #[arg(long, value_name = "NAME=N", value_parser = parse_named_count, help_heading = RESOURCES)]
    resource: Vec<(String, u32)>,
    /// What it sends at full speed, such as 200mbit. Only its proportion to --receive and to your other
    /// tasks' needs counts, and if you give just one of the two, the other is taken for none
    #[arg(long, value_name = "RATE", help_heading = RESOURCES)]
    send: Option<Rate>,
    /// The same for what it receives
    #[arg(long, value_name = "RATE", help_heading = RESOURCES)]
    receive: Option<Rate>,
    /// Run only on workers that have this label
    #[arg(long, value_name = "LABEL=VALUE", value_parser = parse_assignment, help_heading = RESOURCES)]
    on: Vec<(String, String)>,
    /// A time limit, such as 90s, 2h5m or 1:30:00
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = RESOURCES)]
    time: Option<Duration>,
    /// How long it should take, until history knows better. It is not a limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = RESOURCES)]
    estimate: Option<Duration>,
    /// Signal the command this long before its time limit, such as USR1@60s
    #[arg(long, value_name = "SIGNAL@DURATION", value_parser = parse_signal, requires = "time", help_heading = RESOURCES)]
    signal: Option<SignalBefore>,

    /// One task for each index, which replaces {} in the command
    #[arg(long, value_name = "FIRST-LAST[:STEP][%LIMIT]", value_parser = check_array, help_heading = ARRAYS)]
    array: Option<String>,
    /// One task for each line, which replaces {} in the command. `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "array", help_heading = ARRAYS)]
    each_line: Option<PathBuf>,
    /// Start all tasks together or not at all, each with its rank and its peers' hosts
    #[arg(long, help_heading = ARRAYS)]
    gang: bool,
    /// Run at most this many of its tasks at once
    #[arg(long, value_name = "N", help_heading = ARRAYS)]
    max_running: Option<u32>,
    /// Cancel the rest once this many tasks have failed
    #[arg(long, value_name = "N", help_heading = ARRAYS)]
    max_fails: Option<u32>,

    /// Start after these jobs succeed, and fail if one doesn't
    #[arg(long, value_name = "JOB", value_delimiter = ',', help_heading = ORDER)]
    after: Vec<Selection>,
    /// Start after these jobs end, however they do
    #[arg(long, value_name = "JOB", value_delimiter = ',', help_heading = ORDER)]
    after_any: Vec<Selection>,
    /// Higher goes before your other jobs
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true, help_heading = ORDER)]
    priority: i32,
    /// Run a failed task again, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = ORDER)]
    retries: u32,
    /// Fail a task whose worker is lost, rather than run it again
    #[arg(long, help_heading = ORDER)]
    no_requeue: bool,
    /// Start nothing until `resume`
    #[arg(long, conflicts_with = "deadline", help_heading = ORDER)]
    hold: bool,

    /// Jobs of one class learn their runtimes from each other [default: the command's shape]
    #[arg(long, help_heading = FINISH)]
    class: Option<String>,
    /// Something that the runtime depends on, such as size=4G or mode=full
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment, help_heading = FINISH)]
    feature: Vec<(String, String)>,
    /// Buy a promise that it ends by then, such as 90m, 17:30 or "2027-01-31 09:00"
    #[arg(long, value_name = "TIME|DURATION", value_parser = Deadline::parse, help_heading = FINISH)]
    deadline: Option<Deadline>,
    /// Submit nothing if the deadline costs more credits than this
    #[arg(long, value_name = "N", requires = "deadline", help_heading = FINISH)]
    max_price: Option<Credits>,

    /// Run your notify.command on these: start, end, fail, limit, at-risk and requeue
    #[arg(long, value_name = "EVENTS", value_delimiter = ',', value_parser = parse_occasion, help_heading = CONTEXT)]
    notify: Vec<Occasion>,
    /// A name to list it by [default: the program's]
    #[arg(long, help_heading = CONTEXT)]
    name: Option<String>,
    /// If one of your jobs has this key, use that job and submit nothing
    #[arg(long, help_heading = CONTEXT)]
    key: Option<String>,
    /// The directory to run in [default: this one]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = CONTEXT)]
    cwd: Option<PathBuf>,
    /// Set a variable, on top of this environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment, help_heading = CONTEXT)]
    env: Vec<(String, String)>,
    /// Write standard output to this file. {job}, {task} and {} are filled in
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = CONTEXT)]
    output: Option<String>,
    /// The same for standard error
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = CONTEXT)]
    error: Option<String>,

    /// The program and its arguments. They never meet a shell
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<String>,
}

/// A count, or as in Slurm a model with or without one.
#[derive(Clone, Debug)]
pub(crate) struct Gpus {
    pub(crate) model: Option<String>,
    pub(crate) count: u32,
}

impl FromStr for Gpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // As Slurm's `--gres` has it.
        let text = text.strip_prefix("gpu:").unwrap_or(text);
        let (model, count) = match text.rsplit_once(':') {
            Some((model, count)) => (Some(model), count),
            None if text.starts_with(char::is_alphabetic) => (Some(text), "1"),
            None => (None, text),
        };
        let count = count.parse().map_err(|_| "write a count, or MODEL:COUNT such as a100:2")?;
        Ok(Self { model: model.filter(|_| count > 0).map(Into::into), count })
    }
}

impl JobOptions {
    pub(crate) async fn into_submission(self, session: &mut Session) -> anyhow::Result<Submission> {
        if matches!(self.command[0].parse(), Ok(Selection::Ids(..)))
            && self.command.contains(&"--".into())
        {
            let complaint = anyhow!(
                "{:?} would be the command; join several jobs with commas",
                self.command[0]
            );
            return Err(complaint.context(BadInput));
        }
        let lines = self.each_line.as_deref().map(each_line::read).transpose().context(BadInput)?;
        if lines.is_some()
            && !self.command.iter().any(|word| word.contains("{}") || word.contains("DUNLIN_LINE"))
        {
            warn("the command has no {}, so it gets each line only in $DUNLIN_LINE");
        }
        let mut base = surroundings::inherit(self.cwd.as_deref()).context(BadInput)?;
        base.env.extend(self.env);
        if !self.notify.is_empty() && !surroundings::add_notify_command(&mut base)? {
            let file = crate::client::locate::settings_file()?;
            return Err(anyhow::anyhow!(
                "there is no command to notify you with; set notify.command in {}",
                file.display()
            )
            .context(BadInput));
        }
        Ok(Submission {
            command: self.command,
            output: self.output,
            error: self.error,
            cpus: self.cpus.map(MilliCpus::as_cpus),
            mem: self.mem.map(|mem| mem.0),
            gpus: self.gpus.as_ref().map(|gpus| gpus.count).or(self.gpu_mem.map(|_| 1)),
            gpu_model: self.gpus.and_then(|gpus| gpus.model),
            gpu_mem: self.gpu_mem.map(|mem| mem.0),
            preemptible: self.preemptible,
            notify: self.notify.into_iter().collect(),
            resources: self.resource.into_iter().collect(),
            send: self.send,
            receive: self.receive,
            time_limit: self.time.map(|time| time.as_secs_f64()),
            estimate: self.estimate.map(|time| time.as_secs_f64()),
            signal: self.signal,
            features: once_each("--feature", self.feature)?,
            deadline: self.deadline.map(Deadline::as_time),
            max_price: self.max_price.map(Credits::as_f64),
            array: self.array,
            lines,
            gang: self.gang,
            on: once_each("--on", self.on)?,
            max_running: self.max_running,
            after: resolve(&self.after, session).await?,
            after_any: resolve(&self.after_any, session).await?,
            priority: self.priority,
            retries: self.retries,
            max_fails: self.max_fails,
            no_requeue: self.no_requeue,
            hold: self.hold,
            name: self.name,
            class: self.class,
            key: self.key.or(base.key),
            ..base
        })
    }
}

fn once_each<V: From<String>>(
    flag: &str,
    pairs: Vec<(String, String)>,
) -> anyhow::Result<BTreeMap<String, V>> {
    let mut map = BTreeMap::new();
    for (name, value) in pairs {
        if map.insert(name.clone(), value.into()).is_some() {
            return Err(anyhow!("{flag} {name:?} is given twice").context(BadInput));
        }
    }
    Ok(map)
}

pub(crate) fn check_array(text: &str) -> Result<String, ParseError> {
    text.parse::<Array>().map(|_| text.into())
}

fn parse_occasion(text: &str) -> Result<Occasion, &'static str> {
    serde_json::from_value(text.into())
        .map_err(|_| "choose from start, end, fail, limit, at-risk and requeue")
}

fn parse_signal(text: &str) -> anyhow::Result<SignalBefore> {
    let (name, before) = text.split_once('@').context("write SIGNAL@DURATION, such as USR1@60s")?;
    Ok(SignalBefore { name: signal_name(name)?, before: parse_duration(before)?.as_secs_f64() })
}

/// `SIGUSR1`, from that, `usr1` or `10`.
pub(crate) fn signal_name(text: &str) -> anyhow::Result<String> {
    let by_name = || format!("SIG{}", text.to_uppercase().trim_start_matches("SIG")).parse();
    let signal = text.parse::<i32>().map_or_else(|_| by_name(), Signal::try_from).ok();
    let signal =
        signal.with_context(|| format!("{text:?} is not a signal, such as USR1 or INT"))?;
    Ok(signal.as_str().into())
}
