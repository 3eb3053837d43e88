//! `server`, and the worker that it starts.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use dunlin_api::Home;
use dunlin_server::Server;

use super::block_on;
use crate::cli::ServerOptions;
use crate::locate;

/// A longer log is set aside when a server starts.
const MAX_LOG_BYTES: u64 = 10 << 20;

pub(super) fn server(options: ServerOptions) -> anyhow::Result<()> {
    let (home, settings) = (locate::home()?, locate::settings(&options.overrides)?);
    if options.on_demand {
        dunlin_worker::daemonize()?;
    }
    nix::sys::prctl::set_name(c"dunlin")?;
    let worker_settings = serde_json::to_string(&settings.worker)?;
    let server = Server::open(home.clone(), settings)?;
    if fs::metadata(home.log()).is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::rename(home.log(), home.log().with_extension("log.old")).ok();
    }
    if options.on_demand {
        // This tells the client that waits on our standard error that we are up.
        nix::unistd::dup2_stderr(File::options().append(true).create(true).open(home.log())?)?;
    }
    start_logging();

    let worker = move || {
        let mut command = ourselves(&home);
        command.arg("own-worker").arg(home.dir()).arg(&worker_settings);
        command.args(options.on_demand.then_some("--revive"));
        command
    };
    block_on(server.run((!options.no_worker).then_some(worker), options.on_demand))
}

pub(super) fn own_worker(home: PathBuf, settings: &str, revive: bool) -> anyhow::Result<()> {
    start_logging();
    let home = Home::new(home);
    let mut server = ourselves(&home);
    server.args(["server", "--on-demand"]).stdin(Stdio::null());
    block_on(dunlin_worker::run_worker(
        home,
        serde_json::from_str(settings)?,
        revive.then_some(server),
    ))
}

/// This very binary, even if its file has since been replaced.
fn ourselves(home: &Home) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("dunlin");
    if locate::variable("DUNLIN_HOME").is_some() {
        command.env("DUNLIN_HOME", home.dir());
    }
    command
}

/// A log on a full disk must not take the process down.
fn start_logging() {
    tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false).init();
}
