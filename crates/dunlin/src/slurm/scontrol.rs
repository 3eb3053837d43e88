//! `scontrol`: the parts that scripts and workflow tools call.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Parser;
use dunlin_api::slurm::Note;
use dunlin_api::{Action, Retry};
use dunlin_core::MAX_TASKS;

use super::ids::{Id, Members};
use super::parsing::Foreign;
use super::submit::leave_note;
use super::units::Minutes;
use super::{CLUSTER, RECENT_SECONDS, hostlist, query, session, variable};
use crate::print::{print_line, printable};

const FOREIGN: Foreign = Foreign::harmless(&["a/all M/clusters= d/details Q/quiet v/verbose"]);
const KNOWN: &str = "show config, show hostnames, show job, show partition, requeue, hold, release, suspend, resume, ping, and update JobId=ID TimeLimit=[+]TIME";

/// Show and change Dunlin's jobs
#[derive(Parser)]
#[command(name = "scontrol", after_help = KNOWN)]
struct Options {
    /// Put each record on one line
    #[arg(short, long)]
    oneliner: bool,
    command: Vec<String>,
}

pub(super) async fn scontrol(words: Vec<String>) -> anyhow::Result<()> {
    let Options { oneliner, command } = FOREIGN.parse(&words)?;
    let lower: Vec<_> = command.iter().map(|word| word.to_lowercase()).collect();
    match &lower.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["show", "config" | "conf"] => print_line(&configuration()),
        ["show", "hostname" | "hostnames", ..] => {
            let list = command
                .get(2)
                .cloned()
                .or(variable("SLURM_JOB_NODELIST"))
                .context("host list is empty")?;
            hostlist::expand(&list)?.iter().try_for_each(|host| print_line(&printable(host)))
        }
        ["show", "job" | "jobs" | "jobid", ..] => {
            query::show_jobs(Id::parse_all(&command[2..])?, oneliner).await
        }
        ["show", "partition" | "partitions", ..] => {
            query::show_partitions(command.get(2), oneliner).await
        }
        ["ping"] => {
            session()?.call(async |client| client.credits().await).await?;
            print_line(&format!("Slurmctld(primary) at {CLUSTER} is UP"))
        }
        ["requeue", id] if is_this_task(id) => {
            ensure!(
                variable("SLURM_NO_REQUEUE").is_none(),
                "this job was submitted with --no-requeue"
            );
            leave_note(Note::Requeue).map(drop).context("cannot reach this job's launcher")
        }
        [verb @ ("requeue" | "hold" | "uhold" | "release" | "suspend" | "resume"), _, ..] => {
            for id in Id::parse_all(&command[1..])? {
                if *verb == "requeue" {
                    requeue(&id).await?
                } else {
                    freeze_or_thaw(verb, &id).await?
                }
            }
            Ok(())
        }
        ["update", a, b] if [a, b].iter().any(|it| it.starts_with("timelimit=")) => {
            let value = |key| [a, b].into_iter().find_map(|it| it.strip_prefix(key));
            let id = value("jobid=").or(value("job=")).context("update needs a JobId")?;
            set_time_limit(&id.parse()?, value("timelimit=").unwrap_or_default()).await
        }
        _ => bail!("{:?} is not supported; Dunlin's scontrol has {KNOWN}", command.join(" ")),
    }
}

fn configuration() -> String {
    let settings = [
        ("ClusterName", CLUSTER.into()),
        ("MaxArraySize", MAX_TASKS.to_string()),
        ("MinJobAge", format!("{RECENT_SECONDS} sec")),
    ];
    settings.map(|(name, value)| format!("{name:23} = {value}")).join("\n")
}

fn is_this_task(id: &str) -> bool {
    let member = variable("SLURM_ARRAY_JOB_ID").zip(variable("SLURM_ARRAY_TASK_ID"));
    let own = [variable("SLURM_JOB_ID"), member.map(|(job, task)| format!("{job}_{task}"))];
    variable(dunlin_api::slurm::NOTES_VARIABLE).is_some() && own.contains(&Some(id.into()))
}

async fn requeue(id: &Id) -> anyhow::Result<()> {
    let mut session = session()?;
    if session.job(id.job, Duration::ZERO).await?.state.has_ended() {
        let (job, retry) = (whole(id)?, Retry { time_limit: None });
        session.call(async |client| client.retry(job.into(), retry).await).await.map(drop)
    } else {
        id.interrupt(&mut session, Action::Requeue).await.map(drop)
    }
}

async fn freeze_or_thaw(verb: &str, id: &Id) -> anyhow::Result<()> {
    let (mut session, job) = (session()?, whole(id)?);
    if verb.ends_with("hold") {
        let is_idle = session.job(job, Duration::ZERO).await?.tasks.running == 0;
        ensure!(
            is_idle,
            "job {job} has running tasks, which a hold would freeze; for that, use scontrol suspend"
        );
    }
    let freezes = !["release", "resume"].contains(&verb);
    session.call(async |client| client.set_suspended(job.into(), freezes).await).await.map(drop)
}

async fn set_time_limit(id: &Id, text: &str) -> anyhow::Result<()> {
    let (mut session, job) = (session()?, whole(id)?);
    let (base, time) = match text.strip_prefix('+') {
        Some(more) => (session.job(job, Duration::ZERO).await?.time_limit.unwrap_or(0.0), more),
        None => (0.0, text),
    };
    let limit = base + Minutes::parse(time)?.as_limit().context("a limit can't be taken away")?;
    session.call(async |client| client.set_time_limit(job, limit).await).await.map(drop)
}

fn whole(id: &Id) -> anyhow::Result<dunlin_core::JobId> {
    ensure!(
        matches!(id.members, Members::All),
        "that can only be done to the whole of job {}",
        id.job
    );
    Ok(id.job)
}
