//! `dashboard`: starting one that stays behind, finding it again, and stopping it.
//!
//! A dashboard holds a lock on a file in the home, which has its address, and leaves once that is removed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use dunlin_api::Home;
use dunlin_core::Digest;
use serde_json::json;

use super::daemons::ourselves;
use crate::client::locate;
use crate::client::locate::{Target, parse_address};
use crate::client::session::Session;
use crate::dashboard::Dashboard;
use crate::exit::{BadInput, warn};
use crate::flags::Format;
use crate::print::{print_json, print_line};
use crate::runtime::block_on;

/// How long one that is detached stays with nobody looking.
const MOST_IDLE: Duration = Duration::from_secs(8 * 3600);

#[derive(Debug, Args)]
pub(crate) struct DashboardOptions {
    /// Where to serve it, such as 127.0.0.1:8440 [default: a free port of loopback]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    listen: Option<String>,
    /// Serve it until Ctrl-C, rather than in the background
    #[arg(long)]
    foreground: bool,
    /// Stop the one in the background. Its key is then worthless
    #[arg(long, conflicts_with_all = ["listen", "foreground"])]
    stop: bool,
    #[command(flatten)]
    format: Format,
    /// Detach, print the address, and then serve
    #[arg(long, hide = true)]
    detach: bool,
}

pub(super) fn dashboard(options: DashboardOptions) -> anyhow::Result<()> {
    let (target, listen) = (locate::target()?, options.listen.as_deref());
    if options.stop {
        return stop(&target);
    } else if options.detach {
        return serve_detached(target, listen);
    }
    // It starts a personal server, and shows a wrong token here rather than in the browser.
    block_on(Session::to(target.clone()).call(async |client| client.identity().await))?;
    let print = |address: &str| {
        if options.format.json {
            print_json(&json!({ "url": address }))
        } else {
            print_line(address)
        }
    };
    if options.foreground {
        let dashboard = Dashboard::open(listen, target)?;
        print(&dashboard.address)?;
        return block_on(dashboard.serve(|_| false));
    }
    print(&find_or_start(&target, listen)?)
}

fn find_or_start(target: &Target, listen: Option<&str>) -> anyhow::Result<String> {
    let home = locate::home()?;
    home.create().with_context(|| format!("cannot create {}", home.dir().display()))?;
    let turn = home.start_lock()?;
    turn.lock()?;
    if let Some(file) = running(&home, target) {
        let text = io::read_to_string(file)?;
        let (asked, address) = text.split_once(' ').unwrap_or_default();
        let complaint = "a dashboard already listens elsewhere; `dunlin dashboard --stop` stops it";
        ensure!(listen.is_none_or(|listen| listen == asked), anyhow!(complaint).context(BadInput));
        return Ok(address.into());
    }
    let mut command = ourselves(&home);
    command.args(["dashboard", "--detach"]).args(listen.map(|it| format!("--listen={it}")));
    let output =
        command.env_remove(dunlin_worker::MARKER_VARIABLE).stdin(Stdio::null()).output()?;
    let [address, said] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).trim().to_owned());
    ensure!(!address.is_empty(), "{}", said.trim_start_matches("dunlin: "));
    said.lines().for_each(|line| warn(line.trim_start_matches("dunlin: ")));
    Ok(address)
}

fn serve_detached(target: Target, listen: Option<&str>) -> anyhow::Result<()> {
    let path = path_for(&locate::home()?, &target);
    dunlin_worker::daemonize()?;
    nix::sys::prctl::set_name(c"dunlin")?;
    // A server that stops takes its socket away. One that crashes leaves it, and is waited for.
    let socket =
        if let Target::Personal(home) = &target { Some(home.dir().join("socket")) } else { None };
    let dashboard = Dashboard::open(listen, target)?;
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
    let mut file = file.with_context(|| format!("cannot write {}", path.display()))?;
    file.lock()?;
    write!(file, "{} {}", listen.unwrap_or_default(), dashboard.address)?;
    print_line(&dashboard.address)?;
    // Whoever started us waits for these to close.
    let nowhere = File::options().write(true).open("/dev/null")?;
    nix::unistd::dup2_stdout(&nowhere).and_then(|()| nix::unistd::dup2_stderr(&nowhere))?;

    block_on(dashboard.serve(|idle| {
        let is_removed = !file.metadata().is_ok_and(|file| file.nlink() > 0);
        is_removed || idle > MOST_IDLE || socket.as_ref().is_some_and(|socket| !socket.exists())
    }))
}

fn stop(target: &Target) -> anyhow::Result<()> {
    let home = locate::home()?;
    let Some(file) = running(&home, target) else {
        warn("no dashboard is running in the background");
        return Ok(());
    };
    fs::remove_file(path_for(&home, target))?;
    Ok(file.lock_shared()?)
}

fn running(home: &Home, target: &Target) -> Option<File> {
    File::open(path_for(home, target)).ok().filter(|file| file.try_lock_shared().is_err())
}

/// Each server has its own, and so has each token.
fn path_for(home: &Home, target: &Target) -> PathBuf {
    home.dir().join(match target {
        Target::Personal(_) => "dashboard".into(),
        Target::Shared => "dashboard-shared".into(),
        Target::Remote(addresses, token) => {
            format!(
                "dashboard-{:016x}",
                Digest::default().texts(addresses).text(&token.hash()).finish()
            )
        }
    })
}
