//! The scheduler's reason for a job's wait, in words and with a remedy.

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_api::{Why, Yielding, wall_clock};
use dunlin_core::units::show_duration;
use dunlin_core::{Closure, JobId, JobState, NoLane, NoReclaim, Resource, Shortfall, Wait};

use crate::state::{Fault, State};
use crate::store::JobRow;

/// A cause, a message, a remedy if there is one, and the jobs in the way.
type Explanation = (&'static str, String, Option<String>, Vec<JobId>);

impl State {
    pub(crate) fn why(&self, row: JobRow) -> Result<Why, Fault> {
        self.must_keep(&row)?;
        Ok(self.explain(&row, self.scheduler.why(row.id)))
    }

    /// A job that has ended has no `wait`.
    pub(crate) fn explain(&self, row: &JobRow, wait: Option<Wait>) -> Why {
        let (mut cause, mut message, mut remedy, mut blocked_by) = match (wait, &self.trouble) {
            (None, _) => explain_end(row, || self.failed_dependency(&row.spec).unwrap_or_default()),
            (Some(_), Some(trouble)) => ("storage", trouble.clone(), None, Vec::new()),
            (Some(wait), None) => self.explain_wait(row, wait),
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
            if cause == "running" {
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
            Wait::Quota(lack) => plain(
                "quota",
                format!("{it} needs {lack}, and {}'s other tasks leave {} of the quota", row.owner, lack.available()),
                Some("wait for one of those to end, or cancel it".into()),
            ),
            Wait::Gang { seats } => plain(
                "gang",
                format!("job {id} is a gang of {} tasks, and there is room for {seats} of them", counts.total),
                Some("wait, or submit it again with fewer or smaller tasks".into()),
            ),
            Wait::SilentWorker { worker, left } => plain(
                "silent-worker",
                format!("job {id} has a task on {worker}, which has gone silent, and is given up in {}", show_duration(left)),
                Some("wait, or start that worker again".into()),
            ),
            Wait::NoWorker => plain(
                "no-worker",
                format!("{it} waits for a worker: none that could run it is connected and open"),
                Some(match self.address {
                    _ if !self.scheduler.pools().is_empty() => "no pool has workers that suit it either; see `dunlin pool list` for their sizes, and `dunlin status` for workers that are away or drained".into(),
                    Some(_) => "see `dunlin status` for workers that are away, drained, in quarantine or for one user only".into(),
                    None => format!(
                        "see `dunlin status`, and {} for why a worker can't start",
                        self.home.log().display()
                    ),
                }),
            ),
            Wait::Outlasts { worker, left, needs } => plain(
                "worker-ends",
                format!("{it} may take {}, and {worker}, which stays longest, has {} left", show_duration(needs), show_duration(left)),
                Some("wait for a new worker, or submit it again with a shorter --time".into()),
            ),
            Wait::Drain { worker, left, needs } => {
                let length = needs.map_or("is of unknown length".into(), |it| format!("may take {}", show_duration(it)));
                let drained = if left.is_zero() { "is drained".into() } else { format!("is to be drained in {}", show_duration(left)) };
                plain("drain", format!("{it} {length}, and {worker}, which could run it, {drained}"), Some("wait for `dunlin undrain`, or submit it again with a --time that ends before then".into()))
            }
            Wait::Outsiders { worker } => plain(
                "outsiders",
                format!("{it} needs GPUs on {worker} that processes outside Dunlin are using"),
                Some("see `dunlin status`, and `nvidia-smi` there".into()),
            ),
            Wait::MinimumRun { worker, job, left } => (
                "minimum-run",
                format!("{it} can displace job {job} on {worker} in {}, when that has run for gpu.min_run", show_duration(left)),
                None,
                vec![job],
            ),
            Wait::Displacing { worker } => plain(
                "displacing",
                format!("job {id} starts on {worker} within {}, once the jobs that it displaces have saved their work", show_duration(self.scheduler.rules().gpu.grace)),
                None,
            ),
            Wait::TooLarge(refusal) => {
                plain("too-large", format!("job {id} no longer fits: {refusal}"), None)
            }
            Wait::MemoryShort { worker } => plain(
                "memory-short",
                format!("{it} books no memory, and {worker} has little free"),
                Some("wait for a task to end, or submit it with --mem".into()),
            ),
            Wait::Resources { worker, shortfall, holder, before, lane } => {
                let other = holder.filter(|holder| *holder != id);
                let held = match other {
                    Some(holder) => format!("job {holder} holds the most"),
                    None => "its own tasks hold the most".into(),
                };
                let is_ranked = !self.scheduler.rules().policy.probes();
                let free = shortfall.available();
                let mut message =
                    format!("{it} needs {shortfall}, and {worker} has {free} free; {held}");
                if is_ranked {
                    message += &format!(", and {}", count_earlier(before));
                }
                let (cause, way_in) = lane.map(explain_lane).unzip();
                message.extend(
                    cause.map(|cause| format!(". It can't take the express lane: {cause}")),
                );
                let unused = self.scheduler.why_not_reclaiming(id).map(explain_reclaim);
                message
                    .extend(unused.map(|cause| format!(". It can't take what is unused: {cause}")));

                let option = shortfall.option_and_setting().0;
                let remedy = other.map(|holder| {
                    let pass = if is_ranked && before > 0 { " or a higher --priority" } else { "" };
                    let plain = || format!("wait for job {holder} or cancel it, or submit again with a lower {option}{pass}");
                    let by_reserve = || format!("wait for job {holder}, or submit again with --preemptible or a --time of at most {}", show_duration(self.scheduler.rules().gpu.short));
                    let is_reserved = matches!(shortfall, Shortfall::LongGpus { .. });
                    way_in.flatten().or(is_reserved.then(by_reserve)).unwrap_or_else(plain)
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
            Wait::Planned { start_by } => {
                let when = match start_by.map(|start| start - wall_clock()) {
                    Some(Duration::ZERO) => "it is due, and starts as soon as there is room".into(),
                    Some(left) => {
                        format!("it starts when there is room, and within {}", show_duration(left))
                    }
                    None => "no worker will have room for it, as things stand".into(),
                };
                plain("planned", format!("{it} has a promise: {when}"), None)
            }
            Wait::Promise { worker, job } => (
                "promise",
                format!(
                    "{it} would fit on {worker}, but may not be gone when job {job}'s promise needs the room"
                ),
                Some("submit it again with a shorter --time, or with a --deadline".into()),
                vec![job],
            ),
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
            Wait::Partition { is_first, cpus } => {
                let (which, change) =
                    if is_first { ("first", "raise") } else { ("second", "lower") };
                let message = format!(
                    "{it} would fit, but Tyrex's {which} partition, with {cpus} of the CPUs, is full"
                );
                let remedy = format!("wait, or {change} tyrex.capacity");
                plain("partition", message, Some(remedy))
            }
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
    let remedy = remedy.filter(|_| row.submission.terminal.is_none());
    ("ended", message, remedy, blocked_by.into_iter().collect())
}

/// The cause, and what would open the lane.
fn explain_lane(lane: NoLane) -> (String, Option<String>) {
    let submit_with = |option: &str| Some(format!("submit it again with {option}"));
    let estimate = submit_with("an --estimate, if it is short");
    match lane {
        NoLane::Follows(job) => {
            (format!("it goes after job {job}, which has the same command"), None)
        }
        NoLane::TooWide(cpus) => ("it is too wide".into(), submit_with(&format!("--cpus {cpus}"))),
        NoLane::NotSmaller => ("nothing that runs has twice its work left".into(), estimate),
        NoLane::Interactive => ("it is interactive, and must never have to yield".into(), None),
        NoLane::ProvedLong => ("several jobs like it have proved long there".into(), estimate),
        NoLane::Sibling(job) => {
            (format!("job {job}, which is like it, is still on trial there"), estimate)
        }
        NoLane::Full(job) => {
            (format!("it is full, with job {job}"), Some(format!("wait for job {job}")))
        }
        NoLane::Memory => ("too little memory is unused".into(), submit_with("a lower --mem")),
        NoLane::Priority => {
            ("you have jobs of a higher priority".into(), submit_with("their --priority"))
        }
        NoLane::OutOfTurn => ("other jobs go before it".into(), estimate),
        NoLane::Shares => ("that would take from another user's share".into(), None),
        NoLane::Plan => (
            "it might outlast the worker, or hold what a promise needs".into(),
            submit_with("a shorter --time"),
        ),
        NoLane::Reserved => ("that would delay a job with a reservation".into(), None),
    }
}

fn explain_reclaim(cause: NoReclaim) -> String {
    match cause {
        NoReclaim::MustNotBeEvicted => {
            "it is interactive, promised, a gang or --no-requeue, and must not be evicted".into()
        }
        NoReclaim::WasEvicted => "it was evicted once, and now waits for its whole request".into(),
        NoReclaim::CpuCap => "tasks have already reclaimed twice the worker's CPUs".into(),
        NoReclaim::Endangers => {
            "a task that has no --mem, and must not be evicted, is running there".into()
        }
        NoReclaim::Reserved => "that would delay a job that goes before it".into(),
        NoReclaim::Room { resource, expected, room, runs_to_go } => {
            let (expected, room) = match resource {
                Resource::Cpu => {
                    (format!("{} CPU", expected.cpus), format!("{} short of the CPUs", room.cpus))
                }
                Resource::Mem => (
                    format!("{} of memory", expected.mem),
                    format!("{} short of 90% of the memory", room.mem),
                ),
            };
            let basis = match runs_to_go {
                0 => "going by its class".into(),
                1 => "until its class has had 1 more run".into(),
                runs => format!("until its class has had {runs} more runs"),
            };
            format!("{basis} it may use {expected}, and the predicted peak is {room}")
        }
    }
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

fn name_jobs(jobs: &[JobId]) -> String {
    match jobs {
        [job] => format!("job {job}"),
        [first, second] => format!("jobs {first} and {second}"),
        _ => format!("{} jobs", jobs.len()),
    }
}

fn count_earlier(jobs: usize) -> String {
    match jobs {
        0 => "no job is queued before it".into(),
        1 => "1 job is queued before it".into(),
        _ => format!("{jobs} jobs are queued before it"),
    }
}
