//! Where this user's server keeps its state, and its settings.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, ensure};
use dunlin_api::Home;
use dunlin_core::Settings;

use crate::exit::BadInput;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Home directories are often shared between login nodes, so by default each host has its own.
pub(crate) fn home() -> anyhow::Result<Home> {
    let locate = || {
        ensure!(
            variable("DUNLIN_SERVER").is_none(),
            "DUNLIN_SERVER is set, but this Dunlin has no remote servers; unset it"
        );
        let dir = match variable("DUNLIN_HOME") {
            Some(dir) => std::path::absolute(dir)?,
            None => xdg("XDG_STATE_HOME", ".local/state")?.join(nix::unistd::gethostname()?),
        };
        ensure!(dir.to_str().is_some(), "the name of Dunlin's directory {dir:?} is not UTF-8");
        Ok(Home::new(dir))
    };
    locate().context(BadInput)
}

pub(crate) fn settings(overrides: &[(String, String)]) -> anyhow::Result<Settings> {
    let read = || {
        let dir = variable("DUNLIN_HOME").map_or_else(|| xdg("XDG_CONFIG_HOME", ".config"), Ok)?;
        let path = dir.join("dunlin.toml");
        let mut settings = read_settings(&path).with_context(|| path.display().to_string())?;
        overrides.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        anyhow::Ok(settings)
    };
    read().context(BadInput)
}

fn read_settings(path: &Path) -> anyhow::Result<Settings> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Settings::default()),
        file => ensure!(file?.len() <= MAX_SETTINGS_BYTES, "it is past the limit of 1M"),
    }
    Ok(Settings::from_toml(&fs::read_to_string(path)?)?)
}

/// The XDG specification says to ignore a relative path.
fn xdg(name: &str, default: &str) -> anyhow::Result<PathBuf> {
    let base = variable(name)
        .filter(|dir| dir.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(default)));
    Ok(base.context("you have no home directory; set DUNLIN_HOME")?.join("dunlin"))
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
