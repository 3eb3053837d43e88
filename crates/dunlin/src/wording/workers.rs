//! What there is to say of a worker that is away.

use dunlin_api::AbsentWorker;

use super::time::seconds;

pub(crate) fn absence(worker: &AbsentWorker) -> String {
    let drained = if worker.drained { " is drained, and" } else { "" };
    let lease = worker.lease_left.map(|left| {
        format!("; its lease ends in {}, and tasks on it: {}", seconds(left), worker.tasks)
    });
    format!("{}{drained} is not connected{}", worker.name, lease.unwrap_or_default())
}
