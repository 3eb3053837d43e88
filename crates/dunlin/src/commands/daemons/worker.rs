//! `worker`, and the worker that a server starts.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use dunlin_api::Home;
use dunlin_core::units::parse_duration;
use dunlin_core::{Bytes, Loan, MilliCpus, Settings};
use dunlin_worker::{StartMode, Stay};

use super::{Overrides, ourselves, shaping};
use crate::client::locate;
use crate::client::locate::parse_address;
use crate::exit::BadInput;
use crate::flags::parse_assignment;
use crate::logging;
use crate::runtime::block_on;

#[derive(Debug, Args)]
pub(crate) struct WorkerOptions {
    /// The server and its standbys [default: DUNLIN_SERVER]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = parse_address)]
    server: Vec<String>,
    /// A file that holds a token from `dunlin token create --worker`
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// [default: the host's]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// CPUs to offer [default: all]
    #[arg(long, value_name = "N")]
    cpus: Option<MilliCpus>,
    /// Memory to offer, such as 64G [default: all]
    #[arg(long, value_name = "SIZE")]
    mem: Option<Bytes>,
    /// GPUs to offer [default: all]
    #[arg(long, value_name = "N")]
    gpus: Option<u16>,
    /// How many of them to keep for short jobs [default: worker.gpu_reserve]
    #[arg(long, value_name = "N")]
    gpu_reserve: Option<u16>,
    /// Something that jobs can ask for with --on, such as rack=2
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    label: Vec<(String, String)>,
    /// Be gone within this long, and start no task that is expected to take longer [default: what is
    /// left of a Slurm job]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    time: Option<Duration>,
    /// On SIGTERM, start no more tasks, but let those that run go on for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0")]
    drain_for: Duration,
    /// The id of the pool that started it. It then has no home, and reads no dunlin.toml
    #[arg(long, hide = true, requires = "allocation")]
    pool: Option<String>,
    #[arg(long, hide = true, requires = "pool")]
    allocation: Option<String>,
    #[command(flatten)]
    heir: Heir,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Debug, Args)]
pub(crate) struct OwnWorkerOptions {
    home: PathBuf,
    identity: String,
    settings: String,
    /// The limit from before the server raised its own
    open_files: u64,
    /// Start a server on demand if it dies
    #[arg(long)]
    revive: bool,
    /// The server's, for when a restart reads the settings anew
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    heir: Heir,
}

/// For a worker that restarts in place.
#[derive(Debug, Args)]
struct Heir {
    #[arg(long, hide = true)]
    take_over: Option<PathBuf>,
    #[arg(long, hide = true)]
    rehearse: bool,
}

impl From<Heir> for StartMode {
    fn from(Heir { take_over, rehearse }: Heir) -> Self {
        Self { handover: take_over, is_rehearsal: rehearse }
    }
}

pub(crate) fn worker(options: WorkerOptions) -> anyhow::Result<()> {
    let labels =
        options.label.into_iter().map(|(name, value)| (format!("worker.labels.{name}"), value));
    let loan =
        options.pool.zip(options.allocation).map(|(pool, allocation)| Loan { pool, allocation });
    let mut all = if loan.is_some() { Settings::default() } else { locate::settings(&[])? };
    let overrides: Vec<_> = options.overrides.set.into_iter().chain(labels).collect();
    let apply =
        |all: &mut Settings| overrides.iter().try_for_each(|(key, value)| all.set(key, value));
    apply(&mut all).context(BadInput)?;
    logging::start(all.log);
    let time =
        dunlin_worker::take_from_slurm(&mut all.worker).into_iter().chain(options.time).min();
    // They count for more than what Slurm gave.
    apply(&mut all)?;
    let (shaping, mut settings) = (shaping(&all)?, all.worker);
    settings.cpus = options.cpus.or(settings.cpus);
    settings.mem = options.mem.or(settings.mem);
    settings.gpus = options.gpus.or(settings.gpus);
    settings.gpu_reserve = options.gpu_reserve.unwrap_or(settings.gpu_reserve);
    let addresses =
        if options.server.is_empty() { locate::addresses()? } else { Some(options.server) };
    let addresses = addresses.context("give --server HOST:PORT").context(BadInput)?;
    let token = locate::token(options.token_file.as_deref())?;
    block_on(dunlin_worker::run_remote_worker(
        loan.is_none().then(locate::home).transpose()?,
        Stay::new(loan, time, options.drain_for, settings.grace),
        options.name,
        (addresses, token),
        settings,
        shaping,
        options.heir.into(),
    ))
}

pub(crate) fn own_worker(options: OwnWorkerOptions) -> anyhow::Result<()> {
    dunlin_worker::limit_open_files(options.open_files)?;
    let (settings, shaping, log) = match options.heir.take_over {
        Some(_) => {
            let all = locate::settings(&options.overrides.set)?;
            (all.worker.clone(), shaping(&all)?, all.log)
        }
        None => serde_json::from_str(&options.settings)?,
    };
    let home = Home::new(options.home);
    logging::start(log);
    let mut server = ourselves(&home);
    server.args(["server", "--on-demand"]).stdin(Stdio::null());
    block_on(dunlin_worker::run_own_worker(
        home,
        options.identity,
        settings,
        shaping,
        options.revive.then_some(server),
        options.heir.into(),
    ))
}

/// It also names the worker's directory.
fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.len() <= 64
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    is_plain.then(|| name.into()).ok_or("write up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first")
}
