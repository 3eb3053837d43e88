//! Workers that end, such as those in Slurm allocations: no task starts on one that it is expected
//! to outlast. Nor does any on a worker that is being drained by a time, unless it is expected not to.

use std::time::Duration;

use super::Worker;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::scheduler::{Refusal, Scheduler};
use crate::{Basis, Ended, JobId, JobSpec, Outcome, Pool, Prediction, WorkerId};

/// A worker's end and its tasks' are put on the server's clock at different times.
const CLOCK_NOISE: Duration = Duration::from_secs(1);

impl Scheduler {
    #[inline]
    pub(crate) fn stays_for(&self, job: &LiveJob, id: WorkerId) -> bool {
        !self.workers.do_any_end
            || self
                .time_left(id)
                .is_none_or(|left| !left.is_zero() && self.needs_to_stay(job) <= Some(left))
                && self.ends_before_drain(job, id)
    }

    pub(crate) fn ends_before_drain(&self, job: &LiveJob, id: WorkerId) -> bool {
        let by = self.workers[id].stored.drain_by;
        by.is_none_or(|by| self.now.after(self.likely_bound(job)) <= by)
    }

    /// The longest that a task should take, if anything says.
    pub(crate) fn likely_bound(&self, job: &LiveJob) -> Option<Duration> {
        let (stated, learned) = self.stated_and_learned(job);
        stated.or(learned)
    }

    fn stated_and_learned(&self, job: &LiveJob) -> (Option<Duration>, Option<Duration>) {
        let firm = self.prediction(self.now, job).filter(|it| it.basis != Basis::User);
        stated_and_learned(&job.spec, firm.or(job.outlook.firm))
    }

    pub(crate) fn time_left(&self, id: WorkerId) -> Option<Duration> {
        self.workers[id].stored.ends.map(|ends| ends - self.now)
    }

    /// For how long a worker must stay, to be given the job's next task. A guess never keeps it from
    /// the longest stay that there is.
    pub(crate) fn needs_to_stay(&self, job: &LiveJob) -> Option<Duration> {
        let (stated, learned) = self.stated_and_learned(job);
        let cut_off = job.outlook.cut_off_after.filter(|_| !job.again.is_empty());
        let guess = learned.max(cut_off.map(|ran| 2 * ran));
        stated.max(guess.map(|guess| self.all_the_time(&job.spec, guess).unwrap_or(guess)))
    }

    /// Call it when there may be a first pool, or a first worker that ends. From then on, jobs that
    /// need stays of different orders wait in different lines, so that neither hides the other.
    pub(crate) fn mind_stays(&mut self) {
        if !self.minds_stays && (self.workers.do_any_end || !self.pools.is_empty()) {
            self.minds_stays = true;
            let queued = self.jobs.values().filter_map(|job| job.queued_as);
            for rank in queued.collect::<Vec<_>>() {
                [None, Some(rank)].into_iter().for_each(|place| self.set_rank(rank.job, place));
            }
        }
    }

    #[cold]
    pub(crate) fn order_of_stay(&self, id: JobId) -> u8 {
        let needs = self.jobs.get(&id).and_then(|job| self.needs_to_stay(job));
        needs.map_or(0, |needs| (needs.as_secs() + 2).ilog2() as u8)
    }

    pub(crate) fn check_length(&self, spec: &JobSpec) -> Result<(), Refusal> {
        if self.pools.is_empty() {
            return Ok(());
        }
        let (Some(needs), _) = stated_and_learned(spec, self.outlook(self.now, spec).firm) else {
            return Ok(());
        };
        match self.longest_pool(spec) {
            Some(Pool { name, stay: Some(stay), .. })
                if *stay < needs && !self.fits_for_good(spec) =>
            {
                Err(Refusal::OutlastsPool { needs, pool: name.clone(), stay: *stay })
            }
            _ => Ok(()),
        }
    }

    /// For a result that a worker reports. A task that the worker's end has cut off runs again, on one
    /// that stays for twice as long as it ran. Returns a failure if it has had all the time that there is.
    #[cold]
    pub(crate) fn judge_cut_off(&mut self, worker: WorkerId, ended: &Ended) -> Option<Ended> {
        let job = self.jobs.get_mut(&ended.attempt.job)?;
        job.outlook.cut_off_after.take_if(|_| job.again.is_empty());
        let ends =
            self.workers[worker].stored.ends.filter(|ends| *ends <= ended.at + CLOCK_NOISE)?;
        let ran = ends - ended.started.filter(|_| ended.outcome == Outcome::WorkerLost)?;
        job.outlook.cut_off_after = job.outlook.cut_off_after.max(Some(ran));
        self.all_the_time(&self.jobs[&ended.attempt.job].spec, ran + CLOCK_NOISE)?;
        Some(Ended { outcome: Outcome::Outlasted, ..ended.clone() })
    }

    /// The longest stay that the job can count on, if that is under `length`. A gang's workers don't
    /// all come at once, so it gets half. Workers of no pool are taken to be followed by their like.
    fn all_the_time(&self, spec: &JobSpec, length: Duration) -> Option<Duration> {
        let of_pools = self.longest_pool(spec).map(|pool| pool.stay.unwrap_or(Duration::MAX));
        let longest = of_pools.max(self.longest_unpooled_stay)? / if spec.gang { 2 } else { 1 };
        (longest < length && !self.fits_for_good(spec)).then_some(longest)
    }

    fn longest_pool(&self, spec: &JobSpec) -> Option<&Pool> {
        let pools = self.pools.iter().filter(|pool| spec.request.fits_in(&pool.shape));
        pools.max_by_key(|pool| pool.stay.unwrap_or(Duration::MAX))
    }

    /// Whether the workers that have no end could hold it.
    fn fits_for_good(&self, spec: &JobSpec) -> bool {
        let stays =
            |it: &&Worker| it.stored.ends.is_none() && !it.stored.is_gone && !it.stored.is_drained;
        let seats = self.workers.iter().filter(stays).map(|it| spec.request.times_in(&it.capacity));
        seats.fold(0, u64::saturating_add) >= if spec.gang { spec.tasks.into() } else { 1 }
    }
}

/// What has been learned overrules what a job says, unless it can't be run again.
fn stated_and_learned(
    spec: &JobSpec,
    firm: Option<Prediction>,
) -> (Option<Duration>, Option<Duration>) {
    match firm.filter(Prediction::is_learned) {
        _ if !spec.requeue && spec.time_limit.is_some() => (spec.time_limit, None),
        Some(learned) => (None, Some(learned.bound)),
        None => (spec.expected_runtime(), None),
    }
}
