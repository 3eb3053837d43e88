//! The commands that stay, and the options that they share.

pub(super) mod server;
pub(super) mod worker;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use clap::Args;
use dunlin_api::Home;
use dunlin_api::restart::invocation;
use dunlin_core::{Settings, Shaping};

use crate::client::locate;
use crate::client::locate::parse_store;
use crate::exit::BadInput;
use crate::flags::parse_assignment;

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

impl StoreOption {
    pub(super) fn settings(self, overrides: &[(String, String)]) -> anyhow::Result<Settings> {
        let mut settings = locate::settings(overrides)?;
        settings.server.store = self.url.or(settings.server.store).map(parse_store).transpose()?;
        Ok(settings)
    }
}

/// What would go wrong is said here, since a server's own worker has only the log to say it in.
fn shaping(settings: &Settings) -> anyhow::Result<Option<Shaping>> {
    let shaping = settings.net.shaping().map_err(anyhow::Error::msg).context(BadInput)?;
    shaping.iter().try_for_each(dunlin_worker::check_shaping)?;
    Ok(shaping)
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
