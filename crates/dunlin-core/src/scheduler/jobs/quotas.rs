//! Holding each user to a quota, under every policy.
//!
//! A job over its quota keeps its place, and is passed like one that doesn't fit, but nothing is
//! reserved for it. Under the probing policies it has probes only for what the quota leaves.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::live_job::LiveJob;
use crate::queue::Rank;
use crate::scheduler::{Refusal, Scheduler};
use crate::{Allowances, JobSpec, Resources, Shortfall, UserId};

#[derive(Debug, Default)]
pub(crate) struct Quotas {
    allowances: Allowances,
    users: FxHashMap<UserId, Use>,
    /// Those who may have room again.
    eased: BTreeSet<UserId>,
}

#[derive(Debug, Default)]
struct Use {
    /// By every task that is granted, even if it is suspended or reclaims.
    held: Resources,
    jobs: u32,
    /// Jobs that have fewer probes than tasks to start.
    rationed: BTreeSet<Rank>,
}

impl Quotas {
    pub(crate) fn new(allowances: &Allowances) -> Option<Box<Self>> {
        let quotas = || Self { allowances: allowances.clone(), ..Self::default() };
        (!allowances.is_empty()).then(|| quotas().into())
    }

    pub(crate) fn admit(&mut self, spec: &JobSpec) {
        self.of(spec).jobs += 1;
    }

    pub(crate) fn forget(&mut self, job: &LiveJob) {
        self.of(&job.spec).jobs -= 1;
        self.of(&job.spec).rationed.remove(&job.rank());
        self.eased.insert(job.spec.origin.user);
    }

    pub(crate) fn book(&mut self, spec: &JobSpec) {
        self.of(spec).held += &spec.request;
    }

    pub(crate) fn release(&mut self, spec: &JobSpec) {
        self.of(spec).held -= &spec.request;
        self.eased.insert(spec.origin.user);
    }

    /// How many of the tasks that the job offers are to have probes.
    pub(crate) fn ration(&mut self, job: &LiveJob) -> u32 {
        let ration = match self.tasks_allowed(&job.spec) {
            allowed if allowed >= job.startable.into() => job.startable,
            allowed => {
                if job.spec.gang {
                    0
                } else {
                    allowed as u32
                }
            }
        };
        if ration < job.startable {
            self.of(&job.spec).rationed.insert(job.rank());
        } else {
            self.of(&job.spec).rationed.remove(&job.rank());
        }
        if job.startable == 0 {
            self.eased.insert(job.spec.origin.user);
        }
        ration
    }

    fn tasks_allowed(&self, spec: &JobSpec) -> u64 {
        self.room_for(spec).map_or(u64::MAX, |room| spec.request.times_in(&room))
    }

    fn room_for(&self, spec: &JobSpec) -> Option<Resources> {
        let held = &self.users.get(&spec.origin.user)?.held;
        self.allowances.of(spec.origin.user).room_for(&spec.request, held)
    }

    fn of(&mut self, spec: &JobSpec) -> &mut Use {
        self.users.entry(spec.origin.user).or_default()
    }
}

impl Scheduler {
    /// For a job that is new, or is to run again.
    pub fn check_job_limit(&self, user: UserId) -> Result<(), Refusal> {
        let Some(quotas) = &self.quotas else { return Ok(()) };
        let jobs = quotas.users.get(&user).map_or(0, |used| used.jobs);
        let reached = quotas.allowances.of(user).jobs.filter(|most| jobs >= *most);
        reached.map_or(Ok(()), |most| Err(Refusal::TooManyJobs(most)))
    }

    #[inline]
    pub(crate) fn is_over_quota(&self, job: &LiveJob) -> bool {
        self.quotas
            .as_ref()
            .is_some_and(|it| it.tasks_allowed(&job.spec) < job.tasks_at_once().into())
    }

    /// How many more its owner could start, beside those that run and these others.
    pub(crate) fn tasks_within_quota(&self, spec: &JobSpec, beside: &Resources) -> u64 {
        let room = self.quotas.as_ref().and_then(|quotas| quotas.room_for(spec));
        room.map_or(u64::MAX, |room| spec.request.times_in(&room.minus(beside)))
    }

    pub(crate) fn quota_shortfall(&self, job: &LiveJob) -> Option<Shortfall> {
        let room = self.quotas.as_ref()?.room_for(&job.spec)?;
        job.spec.request.times(job.tasks_at_once().into()).shortfall(&room)
    }

    /// Whether it could start if its owner had nothing else.
    pub(crate) fn check_quota(&self, spec: &JobSpec) -> Result<(), Refusal> {
        let at_once = if spec.gang { spec.tasks } else { 1 };
        let lack = self.lack(spec, at_once, &Resources::default());
        lack.map_or(Ok(()), |lack| Err(Refusal::OverQuota(lack)))
    }

    /// No quota delays a promised task, so a user's promises must fit in it all at once.
    pub(crate) fn check_promised_quota(&self, spec: &JobSpec) -> Result<(), Refusal> {
        let widest = |spec: &JobSpec| spec.tasks.min(spec.max_running.unwrap_or(u32::MAX));
        let mut promised = Resources::default();
        let planned = self.planned.keys().filter(|_| self.quotas.is_some());
        for other in
            planned.map(|id| &self.jobs[id].spec).filter(|it| it.origin.user == spec.origin.user)
        {
            promised += &other.request.times(widest(other).into());
        }
        let lack = self.lack(spec, widest(spec), &promised);
        lack.map_or(Ok(()), |lack| Err(Refusal::PromisedOverQuota(lack)))
    }

    /// Sends more probes for the first jobs of each user who has room again.
    pub(crate) fn ease_rations(&mut self) {
        while let Some(quotas) = &mut self.quotas
            && let Some(user) = quotas.eased.pop_first()
        {
            let (mut left, mut next) = (None, Vec::new());
            for rank in &quotas.users[&user].rationed {
                let job = &self.jobs[&rank.job];
                let left = left.get_or_insert_with(|| quotas.users[&user].held.clone());
                let room = quotas.allowances.of(user).room_for(&job.spec.request, left);
                let fit = room.map_or(0, |room| job.spec.request.times_in(&room));
                if fit == 0 && left.cpus.0 > 0 {
                    break;
                }
                *left += &job.spec.request.times(fit.min(job.startable.into()));
                next.push(job.id);
            }
            next.into_iter().for_each(|id| self.tell_hawk(id));
        }
    }

    fn lack(&self, spec: &JobSpec, tasks: u32, beside: &Resources) -> Option<Shortfall> {
        let allowance = self.quotas.as_ref()?.allowances.of(spec.origin.user);
        spec.request.times(tasks.into()).shortfall(&allowance.room_for(&spec.request, beside)?)
    }
}
