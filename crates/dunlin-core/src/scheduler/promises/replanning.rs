//! Keeping the plan in step with its jobs: a slot for each task that waits, and none for a job
//! that has left it.

use std::collections::BTreeSet;
use std::mem;

use crate::mrm::{Slot, Tender};
use crate::scheduler::Scheduler;
use crate::{Instant, JobId, WorkerId};

/// A job's part in the plan. It may outlast the promise, or end before it.
#[derive(Debug, Default)]
pub(crate) struct Planned {
    /// How many of its tasks have slots, and every worker that has had one.
    pub(crate) tasks: u32,
    pub(crate) workers: BTreeSet<WorkerId>,
    /// Whether one of its own tasks has taken longer than planned.
    pub(crate) has_overrun: bool,
    /// Whether other workers have been tried, since the workers last changed.
    pub(crate) was_moved: bool,
}

impl Scheduler {
    /// Whether the job has an open promise that the plan, as it stands, would not keep.
    pub fn is_at_risk(&self, now: Instant, id: JobId) -> bool {
        let Some(job) = self.jobs.get(&id) else { return false };
        let Some(promise) = job.open_promise() else { return false };
        let waiting = self.slots_of(id).map(|(_, slot)| slot.end().max(now + slot.length()));
        let tasks = self.workers.tasks_of(id).take(job.granted as usize);
        let running = tasks.map(|(_, granted)| self.planned_end(now, job, &granted));
        self.planned.get(&id).is_none_or(|planned| planned.tasks < job.waiting())
            || waiting.chain(running).any(|end| end > promise.deadline)
    }

    pub(crate) fn slots_of(&self, id: JobId) -> impl Iterator<Item = (WorkerId, &Slot)> {
        let workers = self.planned.get(&id).into_iter().flat_map(|planned| &planned.workers);
        let slots = workers.flat_map(|at| self.plan.slots(*at).iter().map(|slot| (*at, slot)));
        slots.filter(move |(_, slot)| slot.job == id)
    }

    pub(crate) fn is_late(&self, slot: &Slot) -> bool {
        self.jobs[&slot.job].promise.is_some_and(|promise| slot.end() > promise.deadline)
    }

    pub(crate) fn book_slots(&mut self, id: JobId, tender: Tender, due: Instant) {
        let Some(planned) = self.planned.get_mut(&id) else { return };
        planned.tasks += tender.tasks();
        for prospect in tender.into_prospects(due) {
            for task in prospect.passed {
                let held = self.workers[prospect.worker].tasks.get_mut(task);
                held.into_iter().for_each(|held| held.lends_cpus = true);
            }
            planned.workers.insert(prospect.worker);
            self.plan.put(prospect.worker, prospect.slots);
        }
    }

    /// A worker has joined or gone. What was planned on it, and whatever is late, is placed anew.
    pub(crate) fn replan_without(&mut self, worker: WorkerId) {
        for slot in self.plan.take(worker) {
            self.planned.entry(slot.job).and_modify(|planned| planned.tasks -= slot.tasks);
        }
        self.planned.values_mut().for_each(|planned| planned.was_moved = false);
        self.to_replan.extend(self.planned.keys());
    }

    /// Gives slots to the tasks that have none: first to the job that has to start first.
    pub(crate) fn replan_jobs(&mut self) {
        let mut jobs: Vec<_> = mem::take(&mut self.to_replan).into_iter().collect();
        jobs.sort_by_cached_key(|id| {
            let promise = self.jobs.get(id)?.promise?;
            Some(promise.due().before(promise.task_time))
        });
        for id in jobs {
            let Some((planned, job)) = self.planned.get(&id).zip(self.jobs.get(&id)) else {
                continue;
            };
            if job.granted == 0 {
                // It may have become ready.
                planned.workers.iter().for_each(|worker| self.plan.touch(*worker));
            }
            if planned.tasks < job.waiting() {
                self.place_anew(id);
            }
        }
    }

    /// Puts all the job's waiting tasks at their earliest, on whichever workers that is.
    pub(crate) fn place_anew(&mut self, id: JobId) {
        self.drop_slots(id);
        let job = &self.jobs[&id];
        let Some(promise) = job.promise else { return };
        let all = Slot { tasks: job.waiting(), ..self.slot_for(id, &job.spec, promise.task_time) };
        let prospects = self.prospects(self.now, &all);
        if prospects.is_empty() {
            return;
        }
        match Tender::new(prospects, &all, job.spec.max_running) {
            Some(tender) => self.book_slots(id, tender, promise.due()),
            // What it needs is held for ever, so it had better wait for that in the queue.
            None => self.make_ordinary(id),
        }
    }

    /// Takes the job out of the plan. From now on it queues and yields like any other.
    pub(crate) fn make_ordinary(&mut self, id: JobId) {
        self.drop_slots(id);
        let Some((planned, job)) = self.planned.remove(&id).zip(self.jobs.get_mut(&id)) else {
            return;
        };
        job.is_planned = false;
        planned.workers.into_iter().for_each(|worker| self.plan.touch(worker));
        if let Some((auto, member)) = self.auto.as_mut().zip(job.member.as_ref()) {
            auto.make_ordinary(member);
        }
        let tasks = job.grantable();
        self.set_startable(id, tasks);
    }

    /// Some of its tasks no longer wait. The others keep their slots, so none ends later.
    pub(crate) fn shed_slots(&mut self, id: JobId) {
        let Some((planned, job)) = self.planned.get_mut(&id).zip(self.jobs.get(&id)) else {
            return;
        };
        for &worker in &planned.workers {
            let here = self.plan.slots(worker).iter().filter(|slot| slot.job == id);
            let spare = planned.tasks.saturating_sub(job.waiting());
            let shed = spare.min(here.map(|slot| slot.tasks).sum());
            self.plan.drop_tasks(worker, id, shed);
            planned.tasks -= shed;
        }
    }

    fn drop_slots(&mut self, id: JobId) {
        if let Some(planned) = self.planned.get_mut(&id).filter(|planned| planned.tasks > 0) {
            planned.workers.iter().for_each(|worker| self.plan.drop_tasks(*worker, id, u32::MAX));
            planned.tasks = 0;
        }
    }
}
