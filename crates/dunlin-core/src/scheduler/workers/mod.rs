//! The scheduler's picture of the workers, and the search for one with room.
//!
//! A link opens with a `hello` and goes on with `reports`. `membership` and `quarantine` take workers
//! in and out, `ends` is for those that will leave, and `pools` for those that are borrowed.

pub(super) mod ends;
pub(super) mod hello;
pub(super) mod membership;
pub(super) mod pools;
pub(super) mod quarantine;
pub(super) mod reports;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::jobs::live_job::Granted;
use super::placement::prefetch::Pipeline;
use crate::node::FreeCards;
use crate::slim_map::SlimMap;
use crate::{
    Bytes, FreeGpus, Instant, JobId, LinkId, Load, MilliCpus, Placement, Resources, StoredWorker,
    TaskIndex, WorkerId,
};

#[derive(Debug)]
pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    /// Boxed, out of the way of what dispatch touches.
    pub(crate) stored: Box<StoredWorker>,
    /// Less the GPUs that outsiders use.
    pub(crate) capacity: Resources,
    pub(crate) free_cards: Option<Box<FreeCards>>,
    /// Whether it is drained or in quarantine.
    pub(crate) is_closed: bool,
    /// Whether it gets its tasks by probes, rather than from the queue.
    pub(crate) is_probed: bool,
    /// Whether a task can start on top of others there.
    pub(crate) can_yield: bool,
    pub(crate) link: Option<LinkId>,
    /// Stays when the link breaks, to tell a late hello from a new one.
    pub(crate) newest_link: Option<LinkId>,
    pub(crate) leaving: bool,
    /// Whether its link was closed from its end, rather than given up for its silence.
    pub(crate) has_hung_up: bool,
    /// Whether a task has left it since it was last greeted, and when either last happened.
    pub(crate) has_worked: bool,
    pub(crate) last_needed: Instant,
    pub(crate) memory_short: bool,
    pub(crate) last_start: Placement,
    /// Its CPUs pass the capacity when tasks start on top of others, and the rest when they displace.
    pub(crate) booked: Resources,
    pub(crate) tasks: SlimMap<(JobId, TaskIndex), Granted>,
    pub(crate) pipeline: Pipeline,
    /// Whether it predicts its peak, and what that leaves once the tasks on their way have started.
    pub(crate) is_watched: bool,
    pub(crate) room: Load,
    /// How many of its tasks are on reclaimed memory.
    pub(crate) evictable: u32,
}

/// A worker as `status` shows it.
#[derive(Clone, Copy, Debug)]
pub struct WorkerLoad<'a> {
    pub stored: &'a StoredWorker,
    pub link: Option<LinkId>,
    pub is_leaving: bool,
    /// For how much longer its tasks are waited for, if it stays silent.
    pub lease_left: Option<Duration>,
    /// The launch failure for which it is in quarantine.
    pub quarantine: Option<&'a str>,
    pub booked: &'a Resources,
    /// The parts of its tasks' requests that are not booked.
    pub reclaimed: Load,
    /// What its predicted peak leaves, if it is overcommitted.
    pub room: Option<Load>,
    /// Those that run or are about to.
    pub tasks: usize,
}

impl Worker {
    pub(crate) fn is_open(&self) -> bool {
        self.link.is_some() && !self.leaving && !self.is_closed
    }

    pub(crate) fn free(&self) -> Resources {
        let free = self.capacity.minus(&self.booked);
        if let Some(cards) = &self.free_cards { free.with_cards(&cards.0) } else { free }
    }

    pub(crate) fn lacks_memory_for(&self, request: &Resources) -> bool {
        self.memory_short && request.mem == Bytes(0)
    }

    pub(crate) fn has_room_for(&self, request: &Resources) -> bool {
        let cards = self.free_cards.as_ref().map(|cards| &cards.0[..]);
        !self.lacks_memory_for(request)
            && request.fits_on_worker(&self.booked, &self.capacity, cards)
    }

    /// How many tasks run or are about to.
    pub(crate) fn running(&self) -> usize {
        self.tasks.len() - self.pipeline.len()
    }

    fn vacancy(&self) -> Option<(MilliCpus, WorkerId)> {
        if self.is_probed || !self.is_open() || self.pipeline.len() > 0 {
            return None;
        }
        let free = self.capacity.cpus.0.saturating_sub(self.booked.cpus.0);
        (free > 0).then_some((MilliCpus(free), self.id))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Workers {
    all: Vec<Worker>,
    by_identity: FxHashMap<String, WorkerId>,
    by_link: FxHashMap<LinkId, WorkerId>,
    /// For each worker, whether its link has its own number, as all do until one breaks. This is
    /// small enough to stay in the cache, which `by_link` is not.
    has_own_link: Vec<bool>,
    /// Open workers by their free CPUs, if they have any and no task waits on them.
    vacancies: BTreeSet<(MilliCpus, WorkerId)>,
    /// The thousandths of a CPU in all of those.
    pub(crate) vacant_cpus: u64,
    /// The capacity of all that are not gone.
    pub(crate) total: Resources,
    /// Rises with every [`change`](Self::change).
    pub(crate) version: u64,
    /// Whether any has ever had an end, or a time to be drained by.
    pub(crate) do_any_end: bool,
    /// Those that keep a reserve of GPUs and are not gone, each with when it may next be tried.
    pub(crate) reserving: BTreeMap<WorkerId, Instant>,
}

impl Workers {
    pub(crate) fn reserve(&mut self, more: usize) {
        self.all.reserve_exact(more);
    }

    /// Ids are dense, so `stored.id` must be [`next_id`](Self::next_id).
    pub(crate) fn register(&mut self, stored: StoredWorker) {
        debug_assert_eq!(stored.id, self.next_id());
        self.by_identity.insert(stored.identity.clone(), stored.id);
        self.count(&stored);
        self.has_own_link.push(false);
        self.all.push(Worker {
            id: stored.id,
            capacity: stored.capacity.clone(),
            free_cards: None,
            is_closed: stored.is_shut(),
            stored: stored.into(),
            is_probed: false,
            can_yield: false,
            link: None,
            newest_link: None,
            leaving: false,
            has_hung_up: false,
            has_worked: false,
            last_needed: Instant(0),
            memory_short: false,
            last_start: Placement::InTurn,
            booked: Resources::default(),
            tasks: SlimMap::default(),
            pipeline: Pipeline::default(),
            is_watched: false,
            room: Load::default(),
            evictable: 0,
        });
    }

    pub(crate) fn replace(&mut self, stored: StoredWorker) {
        let old = &self.all[stored.id.0 as usize].stored;
        if old.identity != stored.identity {
            self.by_identity.remove(&old.identity);
            self.by_identity.insert(stored.identity.clone(), stored.id);
        }
        if !old.is_gone {
            self.total -= &old.capacity;
        }
        self.reserving.remove(&stored.id);
        self.count(&stored);
        self.change(stored.id, |it| {
            it.capacity = stored.capacity.less_gpus(it.stored.capacity.gpus - it.capacity.gpus);
            *it.stored = stored;
        });
    }

    fn count(&mut self, stored: &StoredWorker) {
        self.do_any_end |= stored.closes().is_some();
        if !stored.is_gone {
            self.total += &stored.capacity;
            self.reserving
                .extend((stored.capacity.gpu_reserve() > 0).then_some((stored.id, Instant(0))));
        }
    }

    /// Returns whether that has changed its capacity.
    pub(crate) fn set_free_gpus(&mut self, id: WorkerId, free: &FreeGpus) -> bool {
        let before = self[id].capacity.gpus;
        self.change(id, |worker| {
            worker.capacity = worker.stored.capacity.less_gpus(free.outside);
            worker.free_cards = free.cards_of(&worker.capacity).map(Box::new);
        });
        self[id].capacity.gpus != before
    }

    pub(crate) fn are_any_linked(&self) -> bool {
        !self.by_link.is_empty()
    }

    pub(crate) fn next_id(&self) -> WorkerId {
        WorkerId(self.all.len() as u32)
    }

    pub(crate) fn identified_as(&self, identity: &str) -> Option<WorkerId> {
        self.by_identity.get(identity).copied()
    }

    pub(crate) fn on_link(&self, link: LinkId) -> Option<WorkerId> {
        match self.has_own_link.get(link.0 as usize) {
            Some(true) => Some(WorkerId(link.0 as u32)),
            _ => self.by_link.get(&link).copied(),
        }
    }

    /// Until a link breaks, links and workers are numbered alike. It is only for the cache.
    pub(crate) fn guess_on_link(&self, link: LinkId) -> Option<&Worker> {
        self.all.get(link.0 as usize)
    }

    /// Every task of the job that is with a worker. It looks at them all, so it is not for dispatch.
    pub(crate) fn tasks_of(&self, job: JobId) -> impl Iterator<Item = (TaskIndex, Granted)> {
        let tasks = self.all.iter().flat_map(|worker| worker.tasks.iter());
        tasks.filter(move |((id, _), _)| *id == job).map(|((_, task), held)| (task, *held))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Worker> {
        self.all.iter()
    }

    pub(crate) fn set_link(&mut self, id: WorkerId, link: Option<LinkId>) {
        if let Some(old) = self[id].link {
            self.by_link.remove(&old);
        }
        self.by_link.extend(link.map(|link| (link, id)));
        self.has_own_link[id.0 as usize] = link == Some(LinkId(id.0.into()));
        self.set_free_gpus(id, &FreeGpus::default());
        self.change(id, |worker| {
            worker.link = link;
            worker.newest_link = worker.newest_link.max(link);
            (worker.leaving, worker.has_hung_up) = (false, false);
            worker.memory_short = false;
            worker.room = Load::default();
        });
    }

    /// Use this for whatever changes a worker's free CPUs or pipeline, or opens or closes it.
    pub(crate) fn change(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        self.version += 1;
        let worker = &mut self.all[id.0 as usize];
        let before = worker.vacancy();
        change(worker);
        let after = worker.vacancy();
        if before != after {
            let cpus = |vacancy: Option<(MilliCpus, _)>| vacancy.map_or(0, |(cpus, _)| cpus.0);
            self.vacant_cpus = self.vacant_cpus - cpus(before) + cpus(after);
            if let Some(entry) = before {
                self.vacancies.remove(&entry);
            }
            self.vacancies.extend(after);
        }
    }

    pub(crate) fn are_full(&self) -> bool {
        self.vacancies.is_empty()
    }

    pub(crate) fn most_free_cpus(&self) -> Option<MilliCpus> {
        self.vacancies.last().map(|(cpus, _)| *cpus)
    }

    /// The tightest fit first, which keeps whole workers free for wide tasks.
    pub(crate) fn with_room_for<'a>(
        &'a self,
        request: &'a Resources,
    ) -> impl Iterator<Item = WorkerId> + 'a {
        let enough_cpus = self.vacancies.range((request.cpus, WorkerId(0))..);
        enough_cpus.map(|(_, id)| *id).filter(|id| self[*id].has_room_for(request))
    }
}

impl Index<WorkerId> for Workers {
    type Output = Worker;

    fn index(&self, id: WorkerId) -> &Worker {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<WorkerId> for Workers {
    fn index_mut(&mut self, id: WorkerId) -> &mut Worker {
        &mut self.all[id.0 as usize]
    }
}
