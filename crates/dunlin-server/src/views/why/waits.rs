//! Each kind of [`Wait`], in words.

use std::time::Duration;

use dunlin_api::{Why, wall_clock};
use dunlin_core::units::show_duration;
use dunlin_core::{Instant, JobId, MilliCpus, NoLane, Shortfall, Wait};

use super::shortcuts::{explain_lane, explain_reclaim};
use super::{Explanation, because};
use crate::state::State;
use crate::store::JobRow;

pub(super) struct Waiter<'a> {
    state: &'a State,
    row: &'a JobRow,
    /// The job, or its next task.
    it: String,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(state: &'a State, row: &'a JobRow) -> Self {
        let (id, counts) = (row.id, row.progress.counts(row.spec.tasks));
        let it = match counts.total {
            1 => format!("job {id}"),
            total => {
                format!("job {id} has {} of {total} tasks queued, and the next", counts.queued)
            }
        };
        Self { state, row, it }
    }

    pub(super) fn explain(&self, wait: Wait) -> Explanation {
        let (id, it) = (self.row.id, &self.it);
        match wait {
            Wait::Nothing => {
                because(Why::RUNNING, format!("job {id} is running, and waits for nothing"))
            }
            Wait::Ending => {
                because("ending", format!("job {id} is waiting for its last processes to exit"))
            }
            Wait::Suspended => because("suspended", format!("job {id} is suspended"))
                .remedy(format!("dunlin resume {id}")),
            Wait::OwnLimit(most) => because(
                "own-limit",
                format!("{it} waits because the job allows only {most} at a time"),
            ),
            Wait::TooLarge(refusal) => {
                because("too-large", format!("job {id} no longer fits: {refusal}"))
            }
            Wait::Dependencies(jobs) => self.dependencies(jobs),
            Wait::Quota(lack) => self.quota(&lack),
            Wait::Gang { seats } => self.gang(seats),
            Wait::SilentWorker { worker, left } => self.silent_worker(&worker, left),
            Wait::NoWorker => self.no_worker(),
            Wait::Outlasts { worker, left, needs } => self.worker_ends(&worker, left, needs),
            Wait::Drain { worker, left, needs } => self.drain(&worker, left, needs),
            Wait::Outsiders { worker } => self.outsiders(&worker),
            Wait::MinimumRun { worker, job, left } => self.minimum_run(&worker, job, left),
            Wait::Displacing { worker } => self.displacing(&worker),
            Wait::MemoryShort { worker } => self.memory_short(&worker),
            Wait::Resources { worker, shortfall, holder, before, lane } => self.resources(
                &worker,
                &shortfall,
                holder.filter(|holder| *holder != id),
                before,
                lane,
            ),
            Wait::Reserved { worker, job, start } => self.reservation(&worker, job, start),
            Wait::Planned { start_by } => self.planned(start_by),
            Wait::Promise { worker, job } => self.promise(&worker, job),
            Wait::Probes { behind, is_long } => self.probes(behind, is_long),
            Wait::Partition { is_first, cpus } => self.partition(is_first, cpus),
            Wait::Queue { before } => {
                because("queue", format!("{it} waits its turn: {}", count_earlier(before)))
                    .remedy("submit it again with a higher --priority")
            }
        }
    }

    fn dependencies(&self, jobs: Vec<JobId>) -> Explanation {
        let message = format!("job {} waits for {} to end", self.row.id, name_jobs(&jobs));
        let remedy = jobs.first().map(|first| format!("dunlin why {first}"));
        Explanation { cause: "dependency", message, remedy, blocked_by: jobs }
    }

    fn quota(&self, lack: &Shortfall) -> Explanation {
        let (it, owner, left) = (&self.it, &self.row.owner, lack.available());
        let message =
            format!("{it} needs {lack}, and {owner}'s other tasks leave {left} of the quota");
        because("quota", message).remedy("wait for one of those to end, or cancel it")
    }

    fn gang(&self, seats: u64) -> Explanation {
        let (id, tasks) = (self.row.id, self.row.spec.tasks);
        let message =
            format!("job {id} is a gang of {tasks} tasks, and there is room for {seats} of them");
        because("gang", message).remedy("wait, or submit it again with fewer or smaller tasks")
    }

    fn silent_worker(&self, worker: &str, left: Duration) -> Explanation {
        let (id, left) = (self.row.id, show_duration(left));
        let message = format!(
            "job {id} has a task on {worker}, which has gone silent, and is given up in {left}"
        );
        because("silent-worker", message).remedy("wait, or start that worker again")
    }

    fn no_worker(&self) -> Explanation {
        let remedy = if !self.state.scheduler.pools().is_empty() {
            "no pool has workers that suit it either; see `dunlin pool list` for their sizes, and \
             `dunlin status` for workers that are away or drained"
                .into()
        } else if self.state.address.is_some() {
            "see `dunlin status` for workers that are away, drained, in quarantine or for one user only".into()
        } else {
            let log = self.state.home.log();
            format!("see `dunlin status`, and {} for why a worker can't start", log.display())
        };
        let message =
            format!("{} waits for a worker: none that could run it is connected and open", self.it);
        because("no-worker", message).remedy(remedy)
    }

    fn worker_ends(&self, worker: &str, left: Duration, needs: Duration) -> Explanation {
        let (it, [left, needs]) = (&self.it, [left, needs].map(show_duration));
        let message =
            format!("{it} may take {needs}, and {worker}, which stays longest, has {left} left");
        because("worker-ends", message)
            .remedy("wait for a new worker, or submit it again with a shorter --time")
    }

    fn drain(&self, worker: &str, left: Duration, needs: Option<Duration>) -> Explanation {
        let length = needs
            .map_or("is of unknown length".into(), |it| format!("may take {}", show_duration(it)));
        let drained = match left {
            Duration::ZERO => "is drained".into(),
            _ => format!("is to be drained in {}", show_duration(left)),
        };
        because(
            "drain",
            format!("{} {length}, and {worker}, which could run it, {drained}", self.it),
        )
        .remedy("wait for `dunlin undrain`, or submit it again with a --time that ends before then")
    }

    fn outsiders(&self, worker: &str) -> Explanation {
        let message =
            format!("{} needs GPUs on {worker} that processes outside Dunlin are using", self.it);
        because("outsiders", message).remedy("see `dunlin status`, and `nvidia-smi` there")
    }

    fn minimum_run(&self, worker: &str, job: JobId, left: Duration) -> Explanation {
        let (it, left) = (&self.it, show_duration(left));
        let message = format!(
            "{it} can displace job {job} on {worker} in {left}, when that has run for gpu.min_run"
        );
        because("minimum-run", message).blocked_by(job)
    }

    fn displacing(&self, worker: &str) -> Explanation {
        let (id, grace) = (self.row.id, show_duration(self.state.scheduler.rules().gpu.grace));
        let message = format!(
            "job {id} starts on {worker} within {grace}, once the jobs that it displaces have saved their work"
        );
        because("displacing", message)
    }

    fn memory_short(&self, worker: &str) -> Explanation {
        let message = format!("{} books no memory, and {worker} has little free", self.it);
        because("memory-short", message).remedy("wait for a task to end, or submit it with --mem")
    }

    /// `holder` has the most of what is lacking, unless the job itself has.
    fn resources(
        &self,
        worker: &str,
        shortfall: &Shortfall,
        holder: Option<JobId>,
        before: usize,
        lane: Option<NoLane>,
    ) -> Explanation {
        let (scheduler, free) = (&self.state.scheduler, shortfall.available());
        let held =
            holder.map_or("its own tasks hold".into(), |holder| format!("job {holder} holds"));
        let mut message =
            format!("{} needs {shortfall}, and {worker} has {free} free; {held} the most", self.it);
        let is_ranked = !scheduler.rules().policy.probes();
        message.extend(is_ranked.then(|| format!(", and {}", count_earlier(before))));
        let (cause, way_in) = lane.map(explain_lane).unzip();
        message.extend(cause.map(|cause| format!(". It can't take the express lane: {cause}")));
        let unused = scheduler.why_not_reclaiming(self.row.id).map(explain_reclaim);
        message.extend(unused.map(|cause| format!(". It can't take what is unused: {cause}")));

        let Some(holder) = holder else { return because("resources", message) };
        let remedy = way_in.flatten().unwrap_or_else(|| {
            if let Shortfall::LongGpus { .. } = shortfall {
                let short = show_duration(scheduler.rules().gpu.short);
                return format!("wait for job {holder}, or submit again with --preemptible or a --time of at most {short}");
            }
            let is_least = matches!(shortfall, Shortfall::Gpus { wanted: 1, .. });
            let lower = (!is_least).then(|| format!("a lower {}", shortfall.option_and_setting().0));
            let higher = (is_ranked && before > 0).then(|| "a higher --priority".into());
            match Vec::from_iter(lower.into_iter().chain(higher)).join(" or ").as_str() {
                "" => format!("wait for job {holder} or cancel it"),
                change => format!("wait for job {holder} or cancel it, or submit again with {change}"),
            }
        });
        because("resources", message).remedy(remedy).blocked_by(holder)
    }

    fn reservation(&self, worker: &str, job: JobId, start: Option<Instant>) -> Explanation {
        let (when, or) = match start.map(|start| start - wall_clock()) {
            Some(Duration::ZERO) => ("at any moment".into(), String::new()),
            Some(left) => {
                let left = show_duration(left);
                (format!("in {left}"), format!("a --time under {left}, or "))
            }
            None => ("when tasks with no time limit end".into(), "a --time, or ".into()),
        };
        let message = format!(
            "{} would fit on {worker}, but the room is reserved for job {job}, which starts {when}",
            self.it
        );
        because("reservation", message)
            .remedy(format!("submit it again with {or}a higher --priority"))
            .blocked_by(job)
    }

    fn planned(&self, start_by: Option<Instant>) -> Explanation {
        let when = match start_by.map(|start| start - wall_clock()) {
            Some(Duration::ZERO) => "it is due, and starts as soon as there is room".into(),
            Some(left) => {
                format!("it starts when there is room, and within {}", show_duration(left))
            }
            None => "no worker will have room for it, as things stand".into(),
        };
        because("planned", format!("{} has a promise: {when}", self.it))
    }

    fn promise(&self, worker: &str, job: JobId) -> Explanation {
        let message = format!(
            "{} would fit on {worker}, but may not be gone when job {job}'s promise needs the room",
            self.it
        );
        because("promise", message)
            .remedy("submit it again with a shorter --time, or with a --deadline")
            .blocked_by(job)
    }

    fn probes(&self, behind: Option<JobId>, is_long: bool) -> Explanation {
        let it = &self.it;
        if let Some(job) = behind {
            let message = format!("{it} would fit, but waits in a worker's queue behind job {job}");
            because("probes", message).remedy(format!("dunlin why {job}")).blocked_by(job)
        } else if is_long {
            let cutoff = show_duration(self.state.scheduler.rules().hawk.cutoff);
            let message = format!(
                "{it} is long, so it waits its turn on a worker and leaves hawk.reserve free"
            );
            because("probes", message).remedy(format!(
                "if its tasks take at most {cutoff}, submit it again with that --estimate"
            ))
        } else {
            because("probes", format!("{it} waits its turn in a worker's queue"))
        }
    }

    fn partition(&self, is_first: bool, cpus: MilliCpus) -> Explanation {
        let (which, change) = if is_first { ("first", "raise") } else { ("second", "lower") };
        let message = format!(
            "{} would fit, but Tyrex's {which} partition, with {cpus} of the CPUs, is full",
            self.it
        );
        because("partition", message).remedy(format!("wait, or {change} tyrex.capacity"))
    }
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
