//! Slurm's commands, as a layer over the HTTP API. The binary is one of them when it is called by
//! that name, through a link.
//!
//! `submit/` makes jobs, `query/` shows them, and `scancel` and `scontrol` change them. What they
//! print follows Slurm 22.05, against which `tests/live/slurm` holds it.

mod hostlist;
mod ids;
mod parsing;
mod query;
mod scancel;
mod scontrol;
mod submit;
mod units;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::{Context, ensure};
use dunlin_api::slurm::is_our_link;

use crate::client::session::Session;
use crate::exit::{self, BadInput, warn};
use crate::print::print_line;
use crate::runtime::block_on;

const CLUSTER: &str = "dunlin";
/// It has every worker. Any other has those with its name in this label.
const MAIN_PARTITION: &str = "main";
const PARTITION_LABEL: &str = "partition";
/// For how long `squeue` can show a job that has ended. Slurm calls it `MinJobAge`.
const RECENT_SECONDS: i64 = 300;

const COMMANDS: [&str; 9] =
    ["sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare"];

/// `None` unless this process was called by the name of one of Slurm's commands.
pub(crate) fn answer_to_link() -> Option<ExitCode> {
    let called = env::args_os().next()?;
    let name = COMMANDS.into_iter().find(|name| Path::new(&called).ends_with(name))?;
    Some(run(name).unwrap_or_else(|error| match error.downcast_ref::<clap::Error>() {
        Some(usage) if !usage.use_stderr() => usage.exit(),
        _ => {
            let code = exit::report_as(&format!("{name}: error"), &error);
            if exit::is_broken_pipe(&error) { code } else { ExitCode::FAILURE }
        }
    }))
}

fn run(name: &str) -> anyhow::Result<ExitCode> {
    let text =
        |word: OsString| word.into_string().map_err(|it| anyhow::anyhow!("{it:?} is not UTF-8"));
    let words: Vec<String> = env::args_os().skip(1).map(text).collect::<Result<_, _>>()?;
    match name {
        // Tools compare the number, to tell which options they may use.
        _ if words == ["--version"] || words == ["-V"] => print_line("slurm 22.05.0"),
        "sbatch" => return block_on(submit::sbatch(words)),
        "srun" => return submit::srun(words),
        "sacct" => block_on(query::sacct(words)),
        "sinfo" => block_on(query::sinfo(words)),
        "squeue" => block_on(query::squeue(words)),
        "scancel" => block_on(scancel::scancel(words)),
        "scontrol" => block_on(scontrol::scontrol(words)),
        _ => list_no_accounts(name, &words),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// There are none, which Snakemake takes to mean that any will do.
fn list_no_accounts(name: &str, words: &[String]) -> anyhow::Result<()> {
    let lists = name == "sshare" || words.iter().any(|word| word == "list" || word == "show");
    ensure!(lists, "Dunlin has no accounts to manage; weights and quotas are in its settings");
    Ok(())
}

/// A job on another machine must not start a personal server there, which would know no jobs.
fn session() -> anyhow::Result<Session> {
    let session = Session::new()?;
    Ok(if is_in_a_job() { session.without_starting() } else { session })
}

fn is_in_a_job() -> bool {
    variable("DUNLIN_JOB_ID").is_some()
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn make_links(dir: &Path) -> anyhow::Result<()> {
    let make = || {
        let (binary, paths) = (env::current_exe()?, COMMANDS.map(|name| dir.join(name)));
        for path in &paths {
            let is_free = path.symlink_metadata().is_err() || is_our_link(path);
            ensure!(
                is_free,
                "{} is there, and is not Dunlin's; choose another directory",
                path.display()
            );
        }
        fs::create_dir_all(dir)?;
        paths.iter().try_for_each(|path| -> io::Result<()> {
            fs::remove_file(path).ok();
            std::os::unix::fs::symlink(&binary, path)
        })?;
        Ok(std::path::absolute(dir)?)
    };
    let dir = make()
        .with_context(|| format!("cannot put links into {}", dir.display()))
        .context(BadInput)?;
    warn(&format!("now run: export PATH={}:$PATH", shlex::try_quote(&dir.to_string_lossy())?));
    Ok(())
}
