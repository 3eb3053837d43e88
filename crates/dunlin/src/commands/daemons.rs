//! `server`, `worker` and `dispatcher`, and the worker that a server starts.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use dunlin_api::Home;
use dunlin_api::restart::invocation;
use dunlin_core::net::Sharing;
use dunlin_core::units::parse_duration;
use dunlin_core::{Bytes, Loan, MilliCpus, Settings, Shaping};
use dunlin_server::Server;
use dunlin_worker::{Stay, Succession};
use nix::sys::resource::{Resource, getrlimit};

use super::block_on;
use crate::cli::parse_assignment;
use crate::exit::BadInput;
use crate::locate::{self, parse_address, parse_store};
use crate::logging;

/// A longer log is set aside when a server starts.
const MAX_LOG_BYTES: u64 = 10 << 20;

#[derive(Debug, Args)]
pub(crate) struct ServerOptions {
    /// Also serve workers and clients on the network, over TLS, such as 0.0.0.0:7440
    /// [default: server.listen]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    listen: Option<String>,
    /// Start no worker on this machine
    #[arg(long)]
    no_worker: bool,
    /// As root, serve this machine's users at /run/dunlin/socket even though DUNLIN_HOME is set
    #[arg(long)]
    shared: bool,
    /// Have the pool whose terms are in this YAML or JSON file
    #[arg(long, value_name = "FILE")]
    pool: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreOption,
    #[command(flatten)]
    overrides: Overrides,
    /// Detach, say on standard error if the start fails, and leave when idle
    #[arg(long, hide = true)]
    on_demand: bool,
    /// Only check what a start would read, and exit
    #[arg(long, hide = true)]
    rehearse: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DispatcherOptions {
    /// Where clients, workers and the server reach it
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    listen: String,
    #[command(flatten)]
    store: StoreOption,
    #[command(flatten)]
    overrides: Overrides,
    /// Only check what a start would read, and exit
    #[arg(long, hide = true)]
    rehearse: bool,
}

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

#[derive(Debug, Args)]
pub(crate) struct StoreOption {
    /// Keep the store in PostgreSQL, at postgres://USER@HOST/DATABASE [default: server.store]
    #[arg(long = "store", value_name = "URL")]
    url: Option<String>,
}

#[derive(Debug, Args)]
struct Overrides {
    /// Override a setting of dunlin.toml
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
}

/// For a worker that restarts in place.
#[derive(Debug, Args)]
struct Heir {
    #[arg(long, hide = true)]
    take_over: Option<PathBuf>,
    #[arg(long, hide = true)]
    rehearse: bool,
}

impl From<Heir> for Succession {
    fn from(Heir { take_over, rehearse }: Heir) -> Self {
        Self { handover: take_over, is_rehearsal: rehearse }
    }
}

impl StoreOption {
    pub(super) fn settings(self, overrides: &[(String, String)]) -> anyhow::Result<Settings> {
        let mut settings = locate::settings(overrides)?;
        settings.server.store = self.url.or(settings.server.store).map(parse_store).transpose()?;
        Ok(settings)
    }
}

pub(super) fn server(options: ServerOptions) -> anyhow::Result<()> {
    let (home, mut settings) = (locate::home()?, options.store.settings(&options.overrides.set)?);
    let listen = settings.server.listen.as_deref().map(parse_address).transpose();
    settings.server.listen =
        options.listen.or(listen.context("server.listen").context(BadInput)?);
    settings
        .server
        .metrics
        .as_deref()
        .map(parse_address)
        .transpose()
        .context("server.metrics")
        .context(BadInput)?;
    let pools =
        options.pool.iter().map(|path| super::pool::read_file(path)).collect::<Result<_, _>>()?;
    let shaping = if options.no_worker { None } else { shaping(&settings)? };
    if settings.net.policy == Sharing::Varys {
        let reason =
            "net.policy varys needs every flow's size in advance, so only `sim net` has it";
        return Err(anyhow!(reason).context(BadInput));
    }
    if options.shared && !nix::unistd::geteuid().is_root() {
        return Err(anyhow!("only root can run a --shared server").context(BadInput));
    }
    if options.rehearse {
        return Ok(dunlin_api::restart::say_ready()?);
    }
    if options.on_demand {
        dunlin_worker::daemonize()?;
    }
    nix::sys::prctl::set_name(c"dunlin")?;
    let (worker_settings, open_files) = (
        serde_json::to_string(&(&settings.worker, shaping, settings.log))?,
        getrlimit(Resource::RLIMIT_NOFILE)?.0,
    );
    let log = settings.log;
    let mut server = Server::open(home.clone(), settings, pools)?;
    if !options.on_demand && nix::unistd::geteuid().is_root() {
        server.share(options.shared || locate::variable("DUNLIN_HOME").is_none())?;
    }
    if fs::metadata(home.log()).is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::rename(home.log(), home.log().with_extension("log.old")).ok();
    }
    if options.on_demand {
        // This tells the client that waits on our standard error that we are up.
        nix::unistd::dup2_stderr(File::options().append(true).create(true).open(home.log())?)?;
    }
    logging::start(log);

    let identity = server.own_worker().to_owned();
    let worker = move || {
        let mut command = ourselves(&home);
        command.arg("own-worker").arg(home.dir()).args([
            &identity,
            &worker_settings,
            &open_files.to_string(),
        ]);
        command.args(options.on_demand.then_some("--revive"));
        command.args(
            options
                .overrides
                .set
                .iter()
                .filter(|(key, _)| !key.starts_with("server."))
                .map(|(key, value)| format!("--set={key}={value}")),
        );
        command
    };
    block_on(server.run((!options.no_worker).then_some(worker), options.on_demand))
}

pub(super) fn dispatcher(options: DispatcherOptions) -> anyhow::Result<()> {
    let mut settings = options.store.settings(&options.overrides.set)?;
    settings.server.listen = Some(options.listen);
    let needed = "a dispatcher shares the server's store in PostgreSQL; give --store";
    settings.server.store.as_ref().context(needed).context(BadInput)?;
    if options.rehearse {
        return Ok(dunlin_api::restart::say_ready()?);
    }
    let log = settings.log;
    let dispatcher = Server::open_dispatcher(locate::home()?, settings)?;
    logging::start(log);
    block_on(dispatcher.run(None::<fn() -> Command>, false))
}

pub(super) fn worker(options: WorkerOptions) -> anyhow::Result<()> {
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

pub(super) fn own_worker(options: OwnWorkerOptions) -> anyhow::Result<()> {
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

/// What would go wrong is said here, since a server's own worker has only the log to say it in.
fn shaping(settings: &Settings) -> anyhow::Result<Option<Shaping>> {
    let shaping = settings.net.shaping().map_err(anyhow::Error::msg).context(BadInput)?;
    shaping.iter().try_for_each(dunlin_worker::check_shaping)?;
    Ok(shaping)
}

/// It also names the worker's directory.
fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.len() <= 64
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    is_plain.then(|| name.into()).ok_or("write up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first")
}

/// This very binary, even if its file has since been replaced.
pub(super) fn ourselves(home: &Home) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(&invocation().program);
    if locate::variable("DUNLIN_HOME").is_some() {
        command.env("DUNLIN_HOME", home.dir());
    }
    command
}
