//! `server` and `dispatcher`.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use dunlin_core::net::Sharing;
use dunlin_server::Server;
use nix::sys::resource::{Resource, getrlimit};

use super::{Overrides, StoreOption, ourselves, shaping};
use crate::client::locate;
use crate::client::locate::parse_address;
use crate::exit::BadInput;
use crate::logging;
use crate::runtime::block_on;

const TRIM_PERIOD: Duration = Duration::from_secs(30);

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

pub(crate) fn server(options: ServerOptions) -> anyhow::Result<()> {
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
    let pools = options
        .pool
        .iter()
        .map(|path| crate::commands::pool::read_file(path))
        .collect::<Result<_, _>>()?;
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
    // Until an on-demand server is up, its client takes all that it writes for a complaint.
    if !options.on_demand {
        logging::start(log);
    }
    let mut server = Server::open(home.clone(), settings, pools)?;
    if !options.on_demand && nix::unistd::geteuid().is_root() {
        server.share(options.shared || locate::variable("DUNLIN_HOME").is_none())?;
    }
    if options.on_demand {
        // This tells the client that waits on our standard error that we are up.
        nix::unistd::dup2_stderr(File::options().append(true).create(true).open(home.log())?)?;
        logging::start(log);
    }
    keep_heap_trim();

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

pub(crate) fn dispatcher(options: DispatcherOptions) -> anyhow::Result<()> {
    let mut settings = options.store.settings(&options.overrides.set)?;
    settings.server.listen = Some(options.listen);
    let needed = "a dispatcher shares the server's store in PostgreSQL; give --store";
    settings.server.store.as_ref().context(needed).context(BadInput)?;
    if options.rehearse {
        return Ok(dunlin_api::restart::say_ready()?);
    }
    logging::start(settings.log);
    let dispatcher = Server::open_dispatcher(locate::home()?, settings)?;
    keep_heap_trim();
    block_on(dispatcher.run(None::<fn() -> Command>, false))
}

/// Or the process would stay for ever as large as its largest crowd of clients or jobs made it.
fn keep_heap_trim() {
    thread::spawn(|| {
        loop {
            thread::sleep(TRIM_PERIOD);
            dunlin_worker::trim_heap();
        }
    });
}
