//! Sharing the workers between the server's scheduler and those of dispatcher processes.
//!
//! A dispatcher is a whole scheduler, which keeps only the short jobs that it has accepted. It
//! learns who the workers are from the store, and leaves their leases to the server. To adopt a
//! dead one's jobs, the server is restored with them.

use super::Scheduler;
use crate::{
    Allowances, Dispatchers, Instant, JobId, JobSpec, Length, Order, Prediction, Rules, Stored,
    StoredWorker,
};

impl Scheduler {
    /// `stored` has only this dispatcher's jobs.
    pub fn restore_dispatcher(now: Instant, rules: Rules, stored: Stored) -> Self {
        let rules = Rules { watches: false, ..rules };
        let mut scheduler =
            Self { is_dispatcher: true, ..Self::new(rules, &Allowances::default()) };
        scheduler.load(now, stored);
        scheduler
    }

    /// Whether a dispatcher may keep the job, which takes no view of the whole cluster.
    pub fn suits_dispatcher(&self, now: Instant, spec: &JobSpec) -> bool {
        let learned = self.outlook(now, spec).predicted.filter(Prediction::is_learned);
        let runtime = learned.map(|it| it.likely).or(spec.expected_runtime());
        self.rules.policy.probes()
            && self.pools.is_empty()
            && spec.dependencies.is_empty()
            && !spec.interactive
            && (spec.request.gpus == 0 || !self.has_gpu_reserve())
            && self.rules.length_of(spec.gang, runtime) == Length::Short
    }

    /// For a dispatcher: every worker as the server has last recorded it, in order of id.
    pub fn follow_workers(&mut self, now: Instant, workers: Vec<StoredWorker>) {
        self.now = now;
        workers.into_iter().for_each(|stored| self.note_worker(stored));
    }

    pub fn dispatchers(&self) -> &Dispatchers {
        &self.dispatchers
    }

    /// For the server: tells the workers of any that is new.
    pub fn add_dispatchers(&mut self, alive: Dispatchers) {
        let known = self.dispatchers.len();
        self.dispatchers.extend(alive);
        if self.dispatchers.len() > known {
            let order = Order::Dispatchers(self.dispatchers.clone().into());
            let probed = self.workers.iter().filter(|worker| worker.stored.ends.is_none());
            let links = probed.filter_map(|worker| worker.link);
            self.out.orders.extend(links.map(|link| (link, order.clone())));
        }
    }

    /// For the server: a dispatcher keeps this job, and one of ours may be made to wait for it.
    pub fn expect_end_of(&mut self, job: JobId) {
        self.awaited.entry(job).or_default();
    }

    /// For the server: a job that a dispatcher kept has ended.
    pub fn handle_end_of(&mut self, now: Instant, job: JobId, has_succeeded: bool) {
        self.now = now;
        let dependents = self.awaited.remove(&job).unwrap_or_default();
        self.release_dependents(job, has_succeeded, &dependents);
        dependents.into_iter().for_each(|id| self.settle(id));
    }
}
