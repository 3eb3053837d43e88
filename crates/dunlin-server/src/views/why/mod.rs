//! The scheduler's reason for a job's wait, in words and with a remedy.

mod shortcuts;
mod waits;

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_api::{Why, Yielding};
use dunlin_core::units::show_duration;
use dunlin_core::{Closure, JobId, JobState, Wait};

use self::waits::Waiter;
use crate::state::{Fault, State};
use crate::store::JobRow;

struct Explanation {
    cause: &'static str,
    message: String,
    remedy: Option<String>,
    blocked_by: Vec<JobId>,
}

fn because(cause: &'static str, message: String) -> Explanation {
    Explanation { cause, message, remedy: None, blocked_by: Vec::new() }
}

impl Explanation {
    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    fn blocked_by(self, job: JobId) -> Self {
        Self { blocked_by: vec![job], ..self }
    }
}

impl State {
    pub(crate) fn why(&self, row: JobRow) -> Result<Why, Fault> {
        self.must_keep(&row)?;
        Ok(self.explain(&row, self.scheduler.why(row.id)))
    }

    /// A job that has ended has no `wait`.
    pub(crate) fn explain(&self, row: &JobRow, wait: Option<Wait>) -> Why {
        let Explanation { mut cause, mut message, mut remedy, mut blocked_by } =
            match (wait, &self.trouble) {
                (None, _) => {
                    explain_end(row, || self.failed_dependency(&row.spec).unwrap_or_default())
                }
                (Some(_), Some(trouble)) => because("storage", trouble.clone()),
                (Some(wait), None) => Waiter::new(self, row).explain(wait),
            };
        if ["no-worker", "worker-ends", "gang", "resources"].contains(&cause) {
            for pool in self.pools_at_work_for(row.id) {
                message = format!("{message}. {pool}");
                remedy = remedy
                    .filter(|_| cause == "resources")
                    .or(Some("wait, or see `dunlin pool list`".into()));
            }
        }
        let yielding = self.yielding(row);
        if let Some(told) = tell_yields(&yielding, row.submission.array.is_some()) {
            if cause == Why::RUNNING {
                (cause, message) = ("yielding", format!("job {} is running", row.id));
                blocked_by = Vec::from_iter(BTreeSet::from_iter(yielding.iter().map(|it| it.to)));
            }
            message = format!("{message}. {told}");
        }
        Why {
            job: row.id,
            cause: cause.into(),
            message,
            remedy,
            blocked_by,
            yielding,
            outlook: self.outlook(row),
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
    let remedy = remedy.filter(|_| row.submission.terminal.is_none());
    Explanation { cause: "ended", message, remedy, blocked_by: blocked_by.into_iter().collect() }
}

fn tell_yields(yielding: &[Yielding], is_array: bool) -> Option<String> {
    let longest = yielding.iter().min_by_key(|it| it.since)?;
    let who = if is_array { format!("Task {}", longest.task) } else { "It".into() };
    let span = show_duration(Duration::from_secs_f64(longest.duration));
    let more = match yielding.len() {
        1 => String::new(),
        tasks => format!(", and {tasks} tasks are yielding in all"),
    };
    Some(format!("{who} has been yielding to job {} for {span}{more}", longest.to))
}
