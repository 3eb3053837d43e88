//! A job's variables: what `--export` passes on, and those of Slurm's that are known at submit.
//! The worker adds the ids and the node.

use std::collections::BTreeMap;

use anyhow::Context;
use dunlin_api::Submission;
use dunlin_core::{Array, TaskIndex};

use super::options::{OpenMode, SlurmJobOptions};
use crate::slurm::{CLUSTER, MAIN_PARTITION};
use crate::submission::surroundings::working_directory;

/// Slurm would get these from a login. The `PATH` leads to our `srun`.
const ALWAYS: [&str; 9] = [
    "DUNLIN_HOME",
    "DUNLIN_SERVER",
    "DUNLIN_TOKEN_FILE",
    "HOME",
    "LOGNAME",
    "PATH",
    "SHELL",
    "USER",
    "XDG_STATE_HOME",
];
/// Inside a job, any other of Slurm's describes that job, and not the new one.
const SETTINGS: [&str; 2] = ["SLURM_CONF", "SLURM_TIME_FORMAT"];

pub(super) fn prepare(job: &mut Submission, options: &SlurmJobOptions) -> anyhow::Result<()> {
    if job.env.contains_key("SLURM_JOB_ID") {
        job.env.retain(|name, _| !name.starts_with("SLURM_") || SETTINGS.contains(&&**name));
    }
    export(&mut job.env, options.export.as_deref(), |name| name.starts_with("SLURM_"))?;
    job.env.entry("TMPDIR".into()).or_insert("/tmp".into());

    let text = |number: u64| Some(number.to_string());
    let (tasks, gpus) =
        (options.tasks().map(u64::from), Some(options.gpus().into()).filter(|gpus| *gpus > 0));
    let batch = job.slurm.clone().unwrap_or_default();
    let variables: [(&[&str], _); _] = [
        (&["CLUSTER_NAME"], Some(CLUSTER.into())),
        (&["JOB_NAME"], job.name.clone()),
        (&["JOB_PARTITION"], batch.partition.or(Some(MAIN_PARTITION.into()))),
        (&["JOB_ACCOUNT"], batch.account),
        (&["JOB_QOS"], batch.qos),
        (&["SUBMIT_DIR"], working_directory(None).ok()),
        (&["SUBMIT_HOST"], nix::unistd::gethostname()?.into_string().ok()),
        (&["JOB_NUM_NODES", "NNODES"], text(1)),
        (&["NODEID", "PROCID", "LOCALID", "GTIDS"], text(0)),
        (&["NTASKS", "NPROCS"], tasks.and_then(text)),
        (&["NTASKS_PER_NODE"], options.ntasks_per_node.map(|it| it.to_string())),
        (&["TASKS_PER_NODE"], text(tasks.unwrap_or(1))),
        (&["CPUS_PER_TASK"], options.cpus_per_task.map(|it| it.to_string())),
        (&["CPUS_ON_NODE", "JOB_CPUS_PER_NODE"], text(options.cpus())),
        (&["MEM_PER_NODE"], options.mem.and_then(|bytes| text(bytes >> 20))),
        (&["MEM_PER_CPU"], options.mem_per_cpu.and_then(|bytes| text(bytes >> 20))),
        (&["GPUS", "GPUS_ON_NODE"], gpus.and_then(text)),
        (
            &["OPEN_MODE"],
            options.open_mode.map(|it| if it == OpenMode::Append { "a" } else { "t" }.into()),
        ),
    ];
    for (names, value) in variables {
        job.env.extend(
            names.iter().filter_map(|name| Some((format!("SLURM_{name}"), value.clone()?))),
        );
    }
    Ok(())
}

pub(super) fn describe_array(env: &mut BTreeMap<String, String>, array: &Array) {
    let number = |place| array.number(TaskIndex(place));
    let is_even = array.tasks() > 1 && !array.excerpt(0..array.tasks()).contains(',');
    let values = [
        ("COUNT", array.tasks().into()),
        ("MIN", number(0)),
        ("MAX", number(array.tasks() - 1)),
        ("STEP", if is_even { number(1) - number(0) } else { 1 }),
    ];
    env.extend(values.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value.to_string())));
}

/// Leaves what the list names, and what is `needed`.
pub(super) fn export(
    env: &mut BTreeMap<String, String>,
    list: Option<&str>,
    needed: fn(&str) -> bool,
) -> anyhow::Result<()> {
    let entries =
        split_list(list.unwrap_or("ALL")).context("--export has a quote that is never closed")?;
    if !entries.iter().any(|entry| entry.eq_ignore_ascii_case("all")) {
        env.retain(|name, _| needed(name) || ALWAYS.contains(&&**name) || entries.contains(name));
    }
    let assignments = entries.iter().filter_map(|entry| entry.split_once('='));
    env.extend(assignments.map(|(name, value)| (name.into(), value.into())));
    Ok(())
}

/// Commas part the entries, but for those in quotes around a whole entry or value.
fn split_list(list: &str) -> Option<Vec<String>> {
    let (mut entries, mut entry, mut quote) = (Vec::new(), String::new(), None);
    for c in list.chars().chain([',']) {
        match (quote, c) {
            (None, ',') => entries.push(std::mem::take(&mut entry)),
            (None, '"' | '\'') if entry.is_empty() || entry.ends_with('=') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => entry.push(c),
        }
    }
    quote.is_none().then_some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quote_that_opens_an_entry_or_a_value_is_one() {
        assert_eq!(
            split_list(r#"A=5'end,B='1,2',"C=3,4",D"#).unwrap(),
            ["A=5'end", "B=1,2", "C=3,4", "D"]
        );
        assert_eq!(split_list("A='1,B=2"), None);
    }
}
