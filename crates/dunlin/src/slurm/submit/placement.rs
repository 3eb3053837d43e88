//! Where and when a job may run: partitions, constraints and dependencies, in Dunlin's terms.

use anyhow::{Context, bail, ensure};
use dunlin_api::Submission;

use super::options::SlurmJobOptions;
use crate::client::session::Session;
use crate::slurm::ids::{Id, Members};
use crate::slurm::query::{Filter, partitions};
use crate::slurm::{MAIN_PARTITION, PARTITION_LABEL, hostlist};

pub(super) async fn choose_workers(
    job: &mut Submission,
    options: &SlurmJobOptions,
    session: &mut Session,
) -> anyhow::Result<()> {
    let constraint = options.constraint.as_deref().unwrap_or_default();
    ensure!(
        !constraint.contains(['|', '[', '(', '*']),
        "--constraint={constraint} is not supported: it can only be labels, joined by &"
    );
    for label in constraint.split(['&', ',']).filter(|label| !label.is_empty()) {
        let (name, value) = label.split_once('=').unwrap_or((label, "true"));
        job.on.insert(name.into(), value.into());
    }

    let asked: Vec<_> = options.partition.iter().flat_map(|list| hostlist::entries(list)).collect();
    let is_anywhere = asked.is_empty() || asked.contains(&MAIN_PARTITION);
    let excluded = hostlist::expand(options.exclude.as_deref().unwrap_or_default())?;
    if is_anywhere && excluded.is_empty() {
        return Ok(());
    }
    let status = session.call(async |client| client.status().await).await?;
    let mut present =
        status.workers.iter().map(|it| &it.name).chain(status.absent.iter().map(|it| &it.name));
    if let Some(name) = present.find(|name| excluded.contains(name)) {
        bail!(
            "--exclude is not supported for a worker that has not left, as {name} has not; use --constraint"
        );
    }
    let known = partitions(&status);
    if !is_anywhere && known.len() > 1 {
        let name = asked.iter().find(|name| known.contains_key(**name));
        let name = name.with_context(|| {
            format!("invalid partition specified: {}; sinfo lists them", asked.join(","))
        })?;
        job.on.insert(PARTITION_LABEL.into(), (*name).into());
    }
    Ok(())
}

pub(super) async fn add_dependencies(
    job: &mut Submission,
    options: &SlurmJobOptions,
    session: &mut Session,
) -> anyhow::Result<()> {
    for entry in options.dependency.iter().flat_map(|list| hostlist::entries(list)) {
        let unsupported = |why| format!("--dependency={entry} is not supported: {why}");
        ensure!(!entry.contains('?'), unsupported("all of a job's dependencies must be met"));
        if entry == "singleton" {
            let filter = Filter {
                users: vec![Filter::me()],
                names: job.name.clone().into_iter().collect(),
                ..Filter::default()
            };
            job.after_any.extend(filter.records(session).await?.iter().map(|record| record.job.id));
            continue;
        }
        let (jobs, ids) = match entry.split_once(':').unwrap_or(("afterany", entry)) {
            ("afterok", ids) => (&mut job.after, ids),
            ("afterany", ids) => (&mut job.after_any, ids),
            _ => bail!(unsupported("Dunlin has afterok, afterany and singleton")),
        };
        for id in ids.split(':') {
            let id: Id = id.parse().context("--dependency")?;
            ensure!(
                matches!(id.members, Members::All),
                unsupported("a job can only wait for a whole array")
            );
            jobs.push(id.job);
        }
    }
    Ok(())
}
