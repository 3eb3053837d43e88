//! The scheduler's part in [pools](crate::pool): what the queue lacks, and who has been borrowed.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Worker;
use crate::pool::{Borrowed, Want};
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::{Affinity, Instant, JobId, Pool, Resources, StoredWorker, UserId, WorkerId};

#[derive(Debug, Default)]
pub(crate) struct Demand {
    /// By priority, and then oldest first.
    pub(crate) wants: Vec<Want>,
    /// Workers whose room a gang counts on, while it waits for the rest.
    pub(crate) kept: BTreeSet<WorkerId>,
}

impl Scheduler {
    /// Those that may be asked for workers.
    pub fn set_pools(&mut self, pools: Vec<Pool>) {
        self.pools = pools;
        self.needs_dispatch = true;
        self.mind_stays();
    }

    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    /// Those whose workers could run the job.
    pub fn pools_for(&self, id: JobId) -> impl Iterator<Item = &Pool> {
        let job = self.jobs.get(&id).map(|job| (&job.spec.request, self.needs_to_stay(job)));
        self.pools
            .iter()
            .filter(move |it| job.is_some_and(|(request, needs)| it.suits(request, needs)))
    }

    pub(crate) fn demand(&mut self, now: Instant) -> Demand {
        self.now = now;
        let mut jobs: Vec<_> = self.jobs.values().filter(|job| job.grantable() > 0).collect();
        jobs.sort_unstable_by_key(|job| job.rank());
        let (mut demand, mut counted) =
            (Demand::default(), FxHashMap::<UserId, Resources>::default());
        for job in jobs {
            let (request, counted) =
                (&job.spec.request, counted.entry(job.spec.origin.user).or_default());
            let allowed = self.tasks_within_quota(&job.spec, counted).min(job.grantable().into());
            if allowed < job.tasks_at_once().into() {
                continue;
            }
            *counted += &request.times(allowed);
            let (tasks, likely) = match job.spec.gang {
                true => (self.seats_lacking(job, &mut demand.kept), None),
                false => (allowed, self.prediction(now, job).map(|it| it.likely)),
            };
            let needs = self.needs_to_stay(job);
            demand.wants.push(Want { request: request.clone(), tasks, likely, needs });
        }
        demand
    }

    pub(crate) fn borrowed(&self, kept: &BTreeSet<WorkerId>) -> Vec<Borrowed> {
        let view = |worker: &Worker| {
            let is_idle = worker.link.is_some()
                && worker.tasks.is_empty()
                && self.plan.slots(worker.id).is_empty()
                && !kept.contains(&worker.id);
            Some(Borrowed {
                id: worker.id,
                loan: worker.stored.loan.clone()?,
                is_gone: worker.stored.is_gone,
                is_leaving: worker.leaving,
                has_worked: worker.has_worked || !worker.tasks.is_empty(),
                idle_since: is_idle.then_some(worker.last_needed),
                ends: worker.stored.ends,
            })
        };
        self.workers.iter().filter_map(view).collect()
    }

    /// The engine says that the worker's processes are gone. It could be wrong about a machine that
    /// is cut off, so that spares the wait for the lease only if the worker's end closed the link.
    pub(crate) fn write_off(&mut self, id: WorkerId) {
        if self.workers[id].has_hung_up {
            self.give_up_on(id);
        }
    }

    /// A new borrowed worker takes the number of one that is gone, so that they don't pile up.
    pub(crate) fn id_for_borrowed(&self) -> WorkerId {
        let is_spare = |worker: &&Worker| worker.stored.is_gone && worker.stored.loan.is_some();
        let spare = self.workers.iter().filter(is_spare).min_by_key(|worker| worker.last_needed);
        spare.map_or(self.workers.next_id(), |worker| worker.id)
    }

    /// What the pool's terms leave open is known once one of its workers has joined.
    pub(crate) fn learn_shape(&mut self, StoredWorker { loan, capacity, ends, .. }: &StoredWorker) {
        let stay = ends
            .filter(|_| loan.is_none())
            .map(|ends| Pool::stay_in(ends - self.now, Duration::ZERO));
        self.longest_unpooled_stay = self.longest_unpooled_stay.max(stay);
        let is_own = |pool: &&mut Pool| loan.as_ref().is_some_and(|loan| loan.pool == pool.id);
        let Some(Pool { shape, learns_mem, .. }) = self.pools.iter_mut().find(is_own) else {
            return;
        };
        shape.mem = if *learns_mem { capacity.mem } else { shape.mem };
        let Affinity { user, cards, .. } = capacity.named.affinity().clone();
        shape.named.set_affinity(Affinity { user, cards, ..shape.named.affinity().clone() });
    }

    /// A gang that has its seats already waits only for its turn, and keeps no worker.
    fn seats_lacking(&self, gang: &LiveJob, kept: &mut BTreeSet<WorkerId>) -> u64 {
        // It goes wholly on workers that are probed, or wholly on others.
        let pool = self.pools_for(gang.id).next();
        let is_probed = self.rules.policy.probes() && pool.is_some_and(|pool| pool.stay.is_none());
        let open = self.workers.iter().filter(|it| it.is_open() && it.is_probed == is_probed);
        let open = open.filter(|worker| self.stays_for(gang, worker.id));
        let seats = open.map(|worker| (worker.id, gang.spec.request.times_in(&worker.free())));
        let seats: Vec<_> = seats.filter(|(_, seats)| *seats > 0).collect();
        let lacking = u64::from(gang.grantable()).saturating_sub(seats.iter().map(|it| it.1).sum());
        if lacking > 0 && self.could_seat(gang) {
            kept.extend(seats.into_iter().map(|(worker, _)| worker));
            return lacking;
        }
        0
    }

    /// Whether the pools at their largest could, with those of our own workers that are open.
    fn could_seat(&self, gang: &LiveJob) -> bool {
        let request = &gang.spec.request;
        let own = self.workers.iter().filter(|it| it.is_open() && it.stored.loan.is_none());
        let pools = self
            .pools_for(gang.id)
            .map(|it| request.times_in(&it.shape).saturating_mul(it.max.into()));
        let seats = own.map(|worker| request.times_in(&worker.capacity)).chain(pools);
        seats.fold(0, u64::saturating_add) >= gang.spec.tasks.into()
            && self.check_size(&gang.spec).is_ok()
    }
}
