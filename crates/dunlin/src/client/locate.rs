//! Which server is meant, where this user's own keeps its state, and the settings.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, anyhow, ensure};
use dunlin_api::{Home, Token, check_address};
use dunlin_core::{Bytes, Settings};

use crate::exit::{BadInput, warn};
use crate::text_file;

const MAX_SETTINGS: Bytes = Bytes(1 << 20);
const MAX_TOKEN_FILE: Bytes = Bytes(4096);
const RESTART_PATIENCE: Duration = Duration::from_secs(2);

/// The server that a command is for.
#[derive(Clone)]
pub(crate) enum Target {
    /// It is started on demand.
    Personal(Home),
    /// The machine's, which root runs.
    Shared,
    /// Any of these can serve.
    Remote(Vec<String>, Token),
}

pub(crate) fn target() -> anyhow::Result<Target> {
    if let Some(addresses) = addresses()? {
        return Ok(Target::Remote(addresses, token(None)?));
    }
    if variable("DUNLIN_HOME").is_none() {
        match knock_on_shared() {
            Ok(()) => return Ok(Target::Shared),
            Err(io::ErrorKind::ConnectionRefused) => {
                warn("this machine's shared server is down, so this goes to your personal one");
            }
            Err(_) => {}
        }
    }
    home().map(Target::Personal)
}

/// A socket that refuses may be that of a server which is restarting.
fn knock_on_shared() -> Result<(), io::ErrorKind> {
    let knock = || {
        Home::shared()
            .socket()
            .and_then(|it| UnixStream::connect(&it.path))
            .map(drop)
            .map_err(|it| it.kind())
    };
    let (since, first) = (Instant::now(), knock());
    while first == Err(io::ErrorKind::ConnectionRefused) && since.elapsed() < RESTART_PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
        if knock().is_ok() {
            return Ok(());
        }
    }
    first
}

pub(crate) fn addresses() -> anyhow::Result<Option<Vec<String>>> {
    let parse = |list: PathBuf| {
        list.to_string_lossy().split(',').map(|it| parse_address(it.trim())).collect()
    };
    let addresses: anyhow::Result<_> = variable("DUNLIN_SERVER").map(parse).transpose();
    addresses.context("DUNLIN_SERVER").context(BadInput)
}

/// From the file if there is one, and otherwise from `DUNLIN_TOKEN` or `DUNLIN_TOKEN_FILE`.
pub(crate) fn token(file: Option<&Path>) -> anyhow::Result<Token> {
    let read = |path| anyhow::Ok(text_file::read(path, MAX_TOKEN_FILE)?.parse()?);
    let (token, named) = (variable("DUNLIN_TOKEN"), variable("DUNLIN_TOKEN_FILE"));
    let token = match (file.or(named.as_deref().filter(|_| token.is_none())), token) {
        (Some(path), _) => read(path).with_context(|| path.display().to_string()),
        (None, Some(token)) => token.to_string_lossy().parse().context("DUNLIN_TOKEN"),
        (None, None) => Err(anyhow!(
            "a remote server needs a token; set DUNLIN_TOKEN to one from `dunlin token create`"
        )),
    };
    token.context(BadInput)
}

pub(crate) fn parse_address(text: &str) -> anyhow::Result<String> {
    check_address(text).map_err(anyhow::Error::msg)?;
    Ok(text.into())
}

/// No error repeats the URL, which may hold a password.
pub(crate) fn parse_store(url: String) -> anyhow::Result<String> {
    let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
    let complaint =
        "a store is a URL such as postgres://USER@HOST/DATABASE; leave it out for SQLite";
    is_url.then_some(url).context(complaint).context(BadInput)
}

/// Home directories are often shared between login nodes, so by default each host has its own.
pub(crate) fn home() -> anyhow::Result<Home> {
    let locate = || {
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
        let path = settings_file()?;
        let mut settings = read_settings(&path).with_context(|| path.display().to_string())?;
        overrides.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        anyhow::Ok(settings)
    };
    read().context(BadInput)
}

pub(crate) fn settings_file() -> anyhow::Result<PathBuf> {
    let dir = variable("DUNLIN_HOME").map_or_else(|| xdg("XDG_CONFIG_HOME", ".config"), Ok)?;
    Ok(dir.join("dunlin.toml"))
}

fn read_settings(path: &Path) -> anyhow::Result<Settings> {
    if !path.try_exists()? {
        return Ok(Settings::default());
    }
    Ok(Settings::from_toml(&text_file::read(path, MAX_SETTINGS)?)?)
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
