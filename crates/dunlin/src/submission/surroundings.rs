//! What a job takes over from the process that submits it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use dunlin_api::{NOTIFY_VARIABLE, Submission};
use nix::sys::stat::{Mode, umask};

use crate::client::locate;
use crate::exit::warn;

/// A submission with only a directory, an environment, a umask and a key.
pub(crate) fn inherit(chosen_dir: Option<&Path>) -> anyhow::Result<Submission> {
    let (cwd, mut env) = (working_directory(chosen_dir)?, environment());
    env.extend(chosen_dir.map(|_| ("PWD".into(), cwd.clone())));
    // A relative one would point elsewhere from another directory.
    for name in ["DUNLIN_HOME", "DUNLIN_TOKEN_FILE"] {
        if let Some(path) = locate::variable(name) {
            env.insert(name.into(), std::path::absolute(path)?.display().to_string());
        }
    }
    // The store keeps only hashes of tokens.
    env.remove("DUNLIN_TOKEN");
    // With a key, a submit whose answer was lost can safely be sent again.
    let key = Some(uuid::Uuid::new_v4().to_string());
    Ok(Submission { cwd, env, umask: Some(current_umask()), key, ..Submission::default() })
}

/// From the user's settings, unless the environment has one. Returns whether there is any.
pub(crate) fn add_notify_command(job: &mut Submission) -> anyhow::Result<bool> {
    let has_one =
        |job: &Submission| job.env.get(NOTIFY_VARIABLE).is_some_and(|it| !it.trim().is_empty());
    if !has_one(job) {
        job.env
            .extend(locate::settings(&[])?.notify_command.map(|it| (NOTIFY_VARIABLE.into(), it)));
    }
    Ok(has_one(job))
}

pub(crate) fn working_directory(chosen: Option<&Path>) -> anyhow::Result<String> {
    let dir = chosen.map_or_else(std::env::current_dir, std::path::absolute);
    let dir = dir.context("cannot tell which directory to run in; give --cwd an absolute path")?;
    dir.to_str()
        .map(Into::into)
        .with_context(|| format!("the directory's name {dir:?} is not UTF-8"))
}

fn environment() -> BTreeMap<String, String> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let text = name.to_str().zip(value.to_str()).filter(|(name, _)| !name.contains('='));
        if text.is_none() {
            warn(&format!("the variable {name:?} is not UTF-8 text, so the job won't get it"));
        }
        text.map(|(name, value)| (name.into(), value.into()))
    });
    variables.collect()
}

/// The only way to read it is to set it.
fn current_umask() -> u32 {
    let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
    umask(mask);
    mask.bits()
}
