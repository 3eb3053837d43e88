//! `scontrol show job` and `scontrol show partition`: the keys that Dunlin has a value for.

use anyhow::{bail, ensure};
use dunlin_api::slurm::Names;
use jiff::{SignedDuration, Timestamp};

use super::record::Record;
use super::{Filter, partitions, sinfo};
use crate::print::{print_line, printable};
use crate::slurm::ids::Id;
use crate::slurm::units::{long_clock, show_size, show_time};
use crate::slurm::{MAIN_PARTITION, RECENT_SECONDS, session};

pub(in crate::slurm) async fn show_jobs(ids: Vec<Id>, on_one_line: bool) -> anyhow::Result<()> {
    let recently = Timestamp::now() - SignedDuration::from_secs(RECENT_SECONDS);
    let is_any = ids.is_empty();
    let filter = Filter {
        ids,
        since: Some(if is_any { recently } else { Timestamp::UNIX_EPOCH }),
        ..Filter::default()
    };
    match &filter.records(&mut session()?).await?[..] {
        [] if is_any => print_line("No jobs in the system"),
        [] => bail!("Invalid job id specified"),
        records => {
            records.iter().try_for_each(|record| print_block(&describe(record), on_one_line))
        }
    }
}

pub(in crate::slurm) async fn show_partitions(
    only: Option<&String>,
    on_one_line: bool,
) -> anyhow::Result<()> {
    let status = session()?.call(async |client| client.status().await).await?;
    let mut all = partitions(&status);
    all.retain(|name, _| only.is_none_or(|only| only == name));
    ensure!(!all.is_empty(), "there is no such partition; sinfo lists them");
    for (name, workers) in all {
        let names: Vec<_> = workers.iter().map(|worker| &*worker.name).collect();
        let cpus: u64 = workers.iter().map(|worker| sinfo::cpus(worker)[3]).sum();
        let mem = show_size(workers.iter().map(|worker| worker.capacity.mem).sum());
        let lines = [
            format!("PartitionName={name}"),
            format!(
                "Default={} MaxNodes=1 MaxTime=UNLIMITED",
                if name == MAIN_PARTITION { "YES" } else { "NO" }
            ),
            format!("Nodes={}", names.join(",")),
            format!("State=UP TotalCPUs={cpus} TotalNodes={}", names.len()),
            format!("TRES=cpu={cpus},mem={mem},node={}", names.len()),
        ];
        print_block(&lines, on_one_line)?;
    }
    Ok(())
}

fn describe(record: &Record) -> Vec<String> {
    let (job, state) = (&*record.job, record.state.name);
    let member = record.task_id().map(|task| format!(" ArrayJobId={} ArrayTaskId={task}", job.id));
    let or_null = |text: Option<&str>| text.unwrap_or("(null)").to_owned();
    let restarts = record.attempt.as_ref().map_or(0, |attempt| attempt.attempt - 1);
    let limit = record.limit().map_or("UNLIMITED".into(), long_clock);
    let [start, end] =
        [record.expected_start(), record.latest_end()].map(|at| show_time(at, "Unknown"));
    let mut lines = vec![
        format!("JobId={}{} JobName={}", record.raw_id(), member.unwrap_or_default(), job.name),
        format!("UserId={}", job.user),
        format!("Account={} QOS={}", or_null(record.label(|batch| &batch.account)), record.qos()),
        format!(
            "JobState={state} Reason={} Dependency={}",
            record.reason(),
            or_null(record.dependencies().as_deref())
        ),
        format!(
            "Requeue={} Restarts={restarts} ExitCode={}",
            u8::from(!job.submission.no_requeue),
            record.exit_code()
        ),
        format!("RunTime={} TimeLimit={limit}", long_clock(record.elapsed())),
        format!("SubmitTime={}", show_time(Some(job.submitted), "")),
        format!(
            "StartTime={start} EndTime={end} Deadline={}",
            show_time(job.submission.deadline, "N/A")
        ),
        format!("Partition={}", record.partition()),
        format!("NodeList={}", or_null(record.node())),
        format!(
            "NumNodes=1 NumCPUs={} MinMemoryNode={}",
            record.cpus(),
            show_size(job.submission.mem.unwrap_or(0))
        ),
        format!("Command={}", job.submission.command.join(" ")),
        format!("WorkDir={}", job.submission.cwd),
    ];
    lines.extend(record.label(|batch| &batch.comment).map(|comment| format!("Comment={comment}")));
    let task = record.numbers().parse().ok().filter(|_| record.is_member());
    let node = record.node().unwrap_or("%N");
    let names = Names {
        id: record.raw_id(),
        job: job.id,
        task,
        step: None,
        name: &job.name,
        user: &job.user,
        node,
    };
    for (key, pattern) in [("StdErr", &job.submission.error), ("StdOut", &job.submission.output)] {
        let path =
            |pattern: &String| std::path::Path::new(&job.submission.cwd).join(names.fill(pattern));
        lines.extend(pattern.as_ref().map(|pattern| format!("{key}={}", path(pattern).display())));
    }
    lines
}

fn print_block(lines: &[String], on_one_line: bool) -> anyhow::Result<()> {
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    print_line(&if on_one_line { lines.join(" ") } else { lines.join("\n   ") + "\n" })
}
