//! What there is to say of a worker that is away.

use dunlin_api::AbsentWorker;

use super::counted;
use super::time::seconds;

pub(crate) fn absence(worker: &AbsentWorker) -> String {
    let drained = if worker.drained { " is drained, and" } else { "" };
    let lease = worker.lease_left.map(|left| {
        format!(
            "; it has {}, and its lease ends in {}",
            counted(worker.tasks, "task"),
            seconds(left)
        )
    });
    format!("{}{drained} is not connected{}", worker.name, lease.unwrap_or_default())
}
