//! Grants fetched ahead, so that a worker of short tasks never waits for the disk.
//!
//! A grant is synced before it is sent, which takes as long as a short task runs. So a worker
//! whose tasks keep ending quickly is given the very next ones in advance, and they are recalled
//! when something else should go first.
//!
//! Tasks that wait on a worker have left the queue, so no reservation protects them. Instead they
//! wait there only while all its CPUs are taken: the node returns them as soon as one is free that
//! they can't use, and until then nothing else is placed on it.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::queue::Rank;
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::{JobId, Order, Placement, Resources, TaskIndex, WorkerId};

/// About how much work a worker holds in advance.
const HORIZON: Duration = Duration::from_millis(100);
const MAX_DEPTH: usize = 256;

/// The tasks that wait on one worker.
#[derive(Debug, Default)]
pub(crate) struct Pipeline {
    waiting: VecDeque<(JobId, TaskIndex)>,
    /// What each of them asks for.
    request: Resources,
    /// How many may wait. It grows by one with each quick result, like TCP's slow start.
    depth: usize,
    /// The latest rank that was sent, until it is recalled or nothing waits.
    furthest: Option<Rank>,
}

impl Pipeline {
    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.waiting.iter().map(|(job, _)| *job)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Prefetch {
    /// Workers that had a quick result since the last pass.
    hungry: BTreeSet<WorkerId>,
    /// Each pipeline's `furthest`.
    furthest: BTreeSet<(Rank, WorkerId)>,
}

impl Prefetch {
    pub(crate) fn is_idle(&self) -> bool {
        self.hungry.is_empty() && self.furthest.is_empty()
    }
}

impl Scheduler {
    pub(crate) fn fetch_ahead(&mut self) {
        while let Some(id) = self.prefetch.hungry.pop_first() {
            while let Some(rank) = self.queue.first().filter(|rank| self.may_wait_on(rank.job, id))
            {
                self.grant(rank.job, id, Placement::Ahead);
                self.set_furthest(id, Some(rank));
            }
        }
    }

    fn may_wait_on(&self, job: JobId, worker: WorkerId) -> bool {
        let (job @ LiveJob { spec, member, .. }, worker) =
            (&*self.jobs[&job], &self.workers[worker]);
        // Behind other work, it would do better to try the express lane.
        let follows_its_like = self
            .auto
            .as_ref()
            .zip(member.as_ref())
            .is_none_or(|(auto, member)| auto.is_churning(self.now, worker.id, member));
        // A lost worker may have started a task unseen, which would fail one that can't be
        // requeued. And tasks that are already on their way would overshoot `max_fails`.
        let may_go_early =
            spec.requeue && spec.max_fails.is_none() && !spec.gang && !spec.interactive;
        may_go_early
            && follows_its_like
            && !self.is_over_quota(job)
            && worker.is_open()
            && self.stays_for(job, worker.id)
            && worker.evictable == 0
            // A short GPU job could not start there meanwhile.
            && worker.capacity.gpu_reserve() == 0
            && self.plan.slots(worker.id).is_empty()
            && worker.booked.cpus >= worker.capacity.cpus
            && !worker.lacks_memory_for(&spec.request)
            && worker.pipeline.len() < worker.pipeline.depth
            && worker.pipeline.request == spec.request
    }

    pub(crate) fn recall_what_is_overtaken(&mut self) {
        while let Some(&(furthest, worker)) = self.prefetch.furthest.last()
            && self.queue.first().is_some_and(|first| self.overtakes(first, furthest))
        {
            self.recall(worker);
        }
    }

    /// Under `auto` a rank falls as the work gets done, but a series can't overtake itself.
    fn overtakes(&self, first: Rank, sent: Rank) -> bool {
        let series = |rank: Rank| Some(self.jobs.get(&rank.job)?.member.as_ref()?.series);
        let is_sequel = first.job >= sent.job
            && first.priority == sent.priority
            && series(first).is_some_and(|first| Some(first) == series(sent));
        !is_sequel && (first.group != sent.group || first < sent)
    }

    /// What waits behind tasks that have turned out long may do better in the express lane.
    pub(crate) fn recall_what_is_stuck(&mut self) {
        while let Some(&(rank, worker)) = self.prefetch.furthest.last()
            && let Some(auto) = self.auto.as_ref().filter(|auto| auto.lane(worker).size.0 > 0)
            && let Some(member) = self.jobs.get(&rank.job).and_then(|job| job.member.as_ref())
            && !auto.is_churning(self.now, worker, member)
        {
            self.recall(worker);
        }
    }

    pub(crate) fn recall_for_idle_workers(&mut self) {
        if let Some(&(_, id)) = self.prefetch.furthest.last() {
            let request = &self.workers[id].pipeline.request;
            if self.workers.with_room_for(request).next().is_some() {
                self.recall(id);
            }
        }
    }

    pub(crate) fn recall(&mut self, worker: WorkerId) {
        self.send(worker, Order::Recall);
        self.stop_fetching(worker);
        self.set_furthest(worker, None);
    }

    pub(crate) fn stop_fetching(&mut self, worker: WorkerId) {
        self.workers[worker].pipeline.depth = 0;
    }

    /// Learns from a result how far ahead to fetch.
    pub(crate) fn pace(&mut self, id: WorkerId, job: JobId, runtime: Duration) {
        if !self.rules.policy.fetches_ahead() || self.workers[id].is_probed {
            return;
        }
        let (worker, request) = (&mut self.workers[id], &self.jobs[&job].spec.request);
        let at_once = worker.running().max(1);
        let pipeline = &mut worker.pipeline;
        if pipeline.request != *request {
            if !pipeline.waiting.is_empty() {
                return;
            }
            (pipeline.request, pipeline.depth) = (request.clone(), 0);
        }
        let per_horizon = (HORIZON.as_micros() / runtime.as_micros().max(1)) as usize;
        pipeline.depth = (pipeline.depth + 1).min(per_horizon * at_once).min(MAX_DEPTH);
        if pipeline.depth > 0 {
            self.prefetch.hungry.insert(id);
        }
    }

    pub(crate) fn enter_pipeline(&mut self, worker: WorkerId, job: JobId, task: TaskIndex) {
        self.workers.change(worker, |worker| worker.pipeline.waiting.push_back((job, task)));
    }

    pub(crate) fn leave_pipeline(&mut self, worker: WorkerId, job: JobId, task: TaskIndex) {
        self.workers.change(worker, |worker| {
            let waiting = &mut worker.pipeline.waiting;
            if let Some(at) = waiting.iter().position(|entry| *entry == (job, task)) {
                waiting.remove(at);
            }
        });
        if self.workers[worker].pipeline.waiting.is_empty() {
            self.set_furthest(worker, None);
        }
    }

    fn set_furthest(&mut self, worker: WorkerId, rank: Option<Rank>) {
        let old = std::mem::replace(&mut self.workers[worker].pipeline.furthest, rank);
        if let Some(old) = old {
            self.prefetch.furthest.remove(&(old, worker));
        }
        self.prefetch.furthest.extend(rank.map(|rank| (rank, worker)));
    }
}
