//! The whole at a glance: the order of the queue, what runs where, and who has what. Each of these
//! goes through every job, so none is for dispatch.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::scheduler::placement::ranking::Place;
use crate::{AttemptId, Holder, Instant, JobId, LinkId, Resources, UserId, WorkerId};

/// What one user has in the scheduler.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub running_jobs: u64,
    pub waiting_jobs: u64,
    pub waiting_tasks: u64,
    /// By the tasks that run.
    pub requested: Resources,
    /// That, as a dominant share of the workers.
    pub share: f64,
}

impl Scheduler {
    /// The jobs that have a task running, or those that have none: how many there are, and those at
    /// these places in their order.
    pub fn line_up(
        &self,
        running: bool,
        user: Option<UserId>,
        places: Range<usize>,
    ) -> (usize, Vec<JobId>) {
        let is_wanted = |job: &&LiveJob| {
            job.is_running() == running && user.is_none_or(|it| it == job.spec.origin.user)
        };
        let turn = self.likely_turns();
        let jobs = self.jobs.values().map(|job| &**job).filter(is_wanted);
        let hindrances = |job: &LiveJob| {
            (job.progress.suspended, job.startable + job.granted == 0 && !job.is_planned)
        };
        let mut line: Vec<_> =
            jobs.map(|job| ((!running).then(|| (hindrances(job), turn(job))), job.id)).collect();
        let total = line.len();
        if places.end < total {
            line.select_nth_unstable(places.end);
            line.truncate(places.end);
        }
        line.sort_unstable();
        (total, line.into_iter().skip(places.start).map(|(_, id)| id).collect())
    }

    pub fn footprints(&self) -> FxHashMap<UserId, Footprint> {
        let mut users = FxHashMap::<_, Footprint>::default();
        for job in self.jobs.values() {
            let user = users.entry(job.spec.origin.user).or_default();
            user.waiting_tasks += u64::from(job.progress.counts(job.spec.tasks).queued);
            if job.is_running() {
                user.running_jobs += 1;
                user.requested += &job.spec.request.times(job.progress.running.into());
            } else {
                user.waiting_jobs += 1;
            }
        }
        users
            .values_mut()
            .for_each(|it| it.share = it.requested.dominant_share(&self.workers.total));
        users
    }

    /// Under `auto`: the moving mean of the user's dominant share.
    pub fn recent_use(&self, now: Instant, user: UserId) -> Option<f64> {
        self.auto.as_ref().map(|auto| auto.recent_use(now, user))
    }

    /// Those that have started.
    pub fn attempts_on(&self, worker: WorkerId) -> impl Iterator<Item = (AttemptId, Holder)> {
        let tasks = self.workers[worker].tasks.iter().filter(|(_, it)| it.holder.started.is_some());
        tasks
            .map(|((job, task), it)| (AttemptId { job, task, number: it.tries.attempt }, it.holder))
    }

    pub fn link_of(&self, identity: &str) -> Option<LinkId> {
        self.workers[self.workers.identified_as(identity)?].link
    }

    /// Promised jobs, those that only their own limit holds back, the queue, and then dependents.
    pub(crate) fn likely_turns(
        &self,
    ) -> impl Fn(&LiveJob) -> (bool, Instant, Option<Place>, JobId) {
        let place = self.places_in_queue();
        move |job| match job.planned_promise() {
            _ if !job.waits_for.is_empty() => (true, Instant::NEVER, None, job.id),
            Some(promise) => (false, promise.deadline, None, job.id),
            None => (false, Instant::NEVER, place(job), job.id),
        }
    }
}

impl LiveJob {
    fn is_running(&self) -> bool {
        self.progress.running > 0 && !self.progress.suspended
    }
}
