//! The scheduler's reason for a job's wait, in words and with a remedy.

use dunlin_api::{JobRef, Why, wall_clock};
use dunlin_core::units::show_duration;
use dunlin_core::{Closure, JobId, JobState, Wait};

use crate::state::{Fault, State};
use crate::store::JobRow;

/// A cause, a message, a remedy if there is one, and the jobs in the way.
type Explanation = (&'static str, String, Option<String>, Vec<JobId>);

impl State {
    pub(crate) fn why(&self, job: JobRef) -> Result<Why, Fault> {
        let row = self.find(job)?;
        let (cause, message, remedy, blocked_by) = match (self.scheduler.why(row.id), &self.trouble)
        {
            (None, _) => {
                explain_end(&row, || self.failed_dependency(&row.spec).unwrap_or_default())
            }
            (Some(_), Some(trouble)) => ("storage", trouble.clone(), None, Vec::new()),
            (Some(wait), None) => self.explain_wait(&row, wait),
        };
        Ok(Why { job: row.id, cause: cause.into(), message, remedy, blocked_by })
    }

    fn explain_wait(&self, row: &JobRow, wait: Wait) -> Explanation {
        let id = row.id;
        let counts = row.progress.counts(row.spec.tasks);
        let it = match counts.total {
            1 => format!("job {id}"),
            total => {
                format!("job {id} has {} of {total} tasks queued, and the next", counts.queued)
            }
        };
        let plain = |cause, message, remedy| (cause, message, remedy, Vec::new());
        match wait {
            Wait::Nothing => {
                plain("running", format!("job {id} is running, and waits for nothing"), None)
            }
            Wait::Ending => {
                plain("ending", format!("job {id} is waiting for its last processes to exit"), None)
            }
            Wait::Suspended => plain(
                "suspended",
                format!("job {id} is suspended"),
                Some(format!("dunlin resume {id}")),
            ),
            Wait::Dependencies(jobs) => {
                let message = format!("job {id} waits for {} to end", name_jobs(&jobs));
                (
                    "dependency",
                    message,
                    jobs.first().map(|first| format!("dunlin why {first}")),
                    jobs,
                )
            }
            Wait::OwnLimit(limit) => plain(
                "own-limit",
                format!("{it} waits because the job allows only {limit} at a time"),
                None,
            ),
            Wait::NoWorker => plain(
                "no-worker",
                format!("{it} waits for a worker: none that could run it is connected"),
                Some(format!(
                    "see `dunlin status`, and {} for why a worker can't start",
                    self.home.log().display()
                )),
            ),
            Wait::TooLarge(refusal) => {
                plain("too-large", format!("job {id} no longer fits: {refusal}"), None)
            }
            Wait::MemoryShort { worker } => plain(
                "memory-short",
                format!("{it} books no memory, and {worker} has little free"),
                Some("wait for a task to end, or submit it with --mem".into()),
            ),
            Wait::Resources { worker, shortfall, holder, before } => {
                let other = holder.filter(|holder| *holder != id);
                let held = match other {
                    Some(holder) => format!("job {holder} holds the most"),
                    None => "its own tasks hold the most".into(),
                };
                let is_ranked = !self.scheduler.rules().policy.probes();
                let place = is_ranked.then(|| format!(", and {}", count_earlier(before)));
                let (free, place) = (shortfall.available(), place.unwrap_or_default());
                let message =
                    format!("{it} needs {shortfall}, and {worker} has {free} free; {held}{place}");
                let option = shortfall.option_and_setting().0;
                let remedy = other.map(|holder| {
                    let pass = if is_ranked && before > 0 { " or a higher --priority" } else { "" };
                    format!("wait for job {holder} or cancel it, or submit again with a lower {option}{pass}")
                });
                ("resources", message, remedy, other.into_iter().collect())
            }
            Wait::Reserved { worker, job, start } => {
                let left = start.map(|start| start - wall_clock()).filter(|left| !left.is_zero());
                let (when, remedy) = match (start, left.map(show_duration)) {
                    (_, Some(left)) => (
                        format!("in {left}"),
                        format!("a --time under {left}, or a higher --priority"),
                    ),
                    (Some(_), None) => ("at any moment".into(), "a higher --priority".into()),
                    (None, None) => (
                        "when tasks with no time limit end".into(),
                        "a --time, or a higher --priority".into(),
                    ),
                };
                let message = format!(
                    "{it} would fit on {worker}, but the room is reserved for job {job}, which starts {when}"
                );
                ("reservation", message, Some(format!("submit it again with {remedy}")), vec![job])
            }
            Wait::Probes { behind: Some(job), .. } => (
                "probes",
                format!("{it} would fit, but waits in a worker's queue behind job {job}"),
                Some(format!("dunlin why {job}")),
                vec![job],
            ),
            Wait::Probes { is_long: false, .. } => {
                plain("probes", format!("{it} waits its turn in a worker's queue"), None)
            }
            Wait::Probes { is_long: true, .. } => plain(
                "probes",
                format!(
                    "{it} is long, so it waits its turn on a worker and leaves hawk.reserve free"
                ),
                Some(format!(
                    "if its tasks take at most {}, submit it again with that --estimate",
                    show_duration(self.scheduler.rules().hawk.cutoff)
                )),
            ),
            Wait::Queue { before } => plain(
                "queue",
                format!("{it} waits its turn: {}", count_earlier(before)),
                Some("submit it again with a higher --priority".into()),
            ),
        }
    }
}

fn explain_end(row: &JobRow, still_failed: impl FnOnce() -> Option<JobId>) -> Explanation {
    let (id, counts) = (row.id, row.progress.counts(row.spec.tasks));
    let (message, remedy, blocked_by) = match (row.state(), row.progress.closed) {
        (JobState::Succeeded, _) => (format!("job {id} has succeeded"), None, None),
        (JobState::Cancelled, _) => {
            (format!("job {id} was cancelled"), Some(format!("dunlin retry {id}")), None)
        }
        (_, Some(Closure::Dependency(parent))) => (
            format!("job {id} failed because job {parent} did not succeed"),
            Some(still_failed().map_or(format!("dunlin retry {id}"), |first| {
                format!("dunlin retry {first} {id}")
            })),
            Some(parent),
        ),
        _ => (
            format!(
                "job {id} has ended, and {} of its {} tasks failed",
                counts.failed, counts.total
            ),
            Some(format!("see `dunlin show {id}`, then dunlin retry {id}")),
            None,
        ),
    };
    ("ended", message, remedy, blocked_by.into_iter().collect())
}

fn name_jobs(jobs: &[JobId]) -> String {
    match jobs {
        [job] => format!("job {job}"),
        [first, second] => format!("jobs {first} and {second}"),
        _ => format!("{} jobs", jobs.len()),
    }
}

fn count_earlier(jobs: usize) -> String {
    match jobs {
        0 => "it is first in the queue".into(),
        1 => "1 job is queued before it".into(),
        _ => format!("{jobs} jobs are queued before it"),
    }
}
