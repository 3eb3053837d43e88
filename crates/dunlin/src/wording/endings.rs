//! How tasks and jobs have ended.

use dunlin_api::{Ending, Job, Reason};
use dunlin_core::{Bytes, JobState, TaskCounts};
use nix::sys::signal::Signal;

use super::shorten;
use super::time::seconds;

/// `4 queued, 2 running, 1 failed`.
pub(crate) fn task_counts(counts: TaskCounts) -> String {
    let TaskCounts { queued, running, succeeded, failed, cancelled, .. } = counts;
    let named = [
        (queued, "queued"),
        (running, "running"),
        (succeeded, "succeeded"),
        (failed, "failed"),
        (cancelled, "cancelled"),
    ];
    let parts: Vec<_> = named
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, name)| format!("{count} {name}"))
        .collect();
    parts.join(", ")
}

/// `2`, or `2 (data.csv)`.
pub(crate) fn task_label(task: u64, line: Option<&str>) -> String {
    line.map_or(task.to_string(), |line| format!("{task} ({})", shorten(line, 60)))
}

pub(crate) fn ending(ending: &Ending, job: &Job) -> String {
    match ending {
        Ending { message: Some(message), .. } => message.clone(),
        Ending { exit_code: Some(0), .. } => "succeeded".into(),
        Ending { exit_code: Some(code), .. } => format!("exited with code {code}"),
        Ending { signal: Some(signal), .. } => {
            format!(
                "killed by {}",
                Signal::try_from(*signal)
                    .map_or(format!("signal {signal}"), |name| name.to_string())
            )
        }
        // Which of its limits this attempt had is not on record.
        Ending { reason: Reason::Timeout, .. } if job.time_limit != job.submission.time_limit => {
            "timeout: it reached its time limit".into()
        }
        Ending { reason: Reason::Timeout, .. } => {
            format!("timeout: it reached its limit of {}", seconds(job.time_limit.unwrap_or(0.0)))
        }
        Ending { reason: Reason::OutOfMemory, .. } => match job.submission.mem {
            Some(limit) => {
                format!("out-of-memory: it needed more than its --mem of {}", Bytes(limit))
            }
            None => "out-of-memory: the worker ran out, and it had booked none with --mem".into(),
        },
        Ending { reason: Reason::WorkerLost, .. } => {
            "worker-lost: its worker died or was stopped".into()
        }
        Ending { reason: Reason::Cancelled, .. } => "cancelled".into(),
        Ending { reason: Reason::Requeued, .. } => {
            "requeued: it or its owner asked for that".into()
        }
        _ => "ended for a reason that this client doesn't know".into(),
    }
}

/// One line on a job that has ended badly.
pub(crate) fn bad_ending(job: &Job) -> Option<String> {
    let id = job.id;
    Some(match (job.state, job.failures.first()) {
        (JobState::Cancelled, _) => format!("job {id} was cancelled"),
        (JobState::Failed, Some(first)) if job.tasks.total == 1 => {
            format!("job {id} failed: {}", ending(&first.ending, job))
        }
        (JobState::Failed, Some(first)) => {
            format!(
                "job {id} failed ({}); task {}: {}",
                task_counts(job.tasks),
                task_label(first.task, first.line.as_deref()),
                ending(&first.ending, job)
            )
        }
        _ => return None,
    })
}
