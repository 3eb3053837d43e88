//! Starting promised tasks: when their slots are due, and before then wherever that moves no other.
//!
//! Promises can't starve ordinary work. Past half of a worker, their early starts take turns with
//! the queue's, and they never get in the way of a [claim](super::running_tasks::Claim).

use std::collections::BTreeSet;

use super::running_tasks::Claim;
use crate::mrm::{Profile, Slot, repack};
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::scheduler::placement::express::fits_but_for_cpus;
use crate::scheduler::workers::Worker;
use crate::{Instant, JobId, Placement, WorkerId};

/// How many jobs with slots elsewhere are tried on a worker that has room.
const PULL_DEPTH: usize = 100;

/// One worker's turn.
struct Turn {
    id: WorkerId,
    slots: Vec<Slot>,
    profile: Profile,
    /// The same with the claim in it, if there is one here.
    with_claim: Option<Profile>,
    review: Instant,
    /// The thousandths of a CPU that promised tasks have.
    promised_cpus: u64,
    is_after_queue: bool,
    held_back: bool,
}

impl Turn {
    fn profiles(&mut self) -> impl Iterator<Item = &mut Profile> {
        [&mut self.profile].into_iter().chain(&mut self.with_claim)
    }

    /// Takes room from now on for the slot's first task, if it has that room.
    fn try_now(&mut self, now: Instant, slot: &Slot) -> bool {
        let end = now + slot.task_time;
        let profile = self.with_claim.as_ref().unwrap_or(&self.profile);
        let fits = profile.fits_until(now, &slot.request) >= end;
        if fits {
            self.profiles().for_each(|profile| profile.take(now..end, &slot.request));
            self.review = self.review.min(end);
            self.promised_cpus += slot.request.cpus.0;
        }
        fits
    }
}

impl Scheduler {
    /// Call it before the queue is served and after. The first call hands the second some workers.
    pub(crate) fn keep_promises(&mut self, is_after_queue: bool) {
        let mut held_back = BTreeSet::new();
        loop {
            self.replan_jobs();
            let workers = self.plan.take_touched(self.now);
            if workers.is_empty() {
                break;
            }
            let claim = self.claim();
            for id in workers {
                held_back.extend(self.serve(id, claim, is_after_queue).then_some(id));
            }
            self.needs_dispatch = true;
        }
        held_back.into_iter().for_each(|worker| self.plan.touch(worker));
    }

    /// Returns whether a task was held back for the queue's sake.
    fn serve(&mut self, id: WorkerId, claim: Option<Claim>, is_after_queue: bool) -> bool {
        if !self.plan.slots(id).is_empty() && self.workers[id].pipeline.len() > 0 {
            self.recall(id);
        }
        let mut turn = self.open_turn(id, claim, is_after_queue);
        // One task of each slot at a time, so that an array's slots shrink together.
        let mut places: Vec<_> = (0..turn.slots.len()).collect();
        while !places.is_empty() {
            places.retain(|at| self.start_from_slot(&mut turn, *at) && turn.slots[*at].tasks > 0);
        }
        self.pull_from_others(&mut turn);

        let Turn { mut slots, profile, review, held_back, .. } = turn;
        slots.retain(|slot| slot.tasks > 0);
        let due = slots.iter().map(|slot| slot.start).filter(|start| *start > self.now);
        let review = due.fold(review, Instant::min);
        let late: Vec<_> = slots.iter().filter(|it| self.is_late(it)).map(|it| it.job).collect();
        self.plan.put_repacked(id, slots, profile, review);
        late.into_iter().for_each(|job| self.try_other_workers(job));
        held_back
    }

    fn open_turn(&mut self, id: WorkerId, claim: Option<Claim>, is_after_queue: bool) -> Turn {
        let (mut slots, worker) = (self.plan.take(id), &self.workers[id]);
        for slot in &mut slots {
            if self.jobs[&slot.job].waits_for.is_empty() {
                slot.not_before = slot.not_before.min(self.now);
            } else if slot.not_before <= self.now {
                // What it depends on is late, and may need this very room.
                slot.not_before = Instant::NEVER;
            }
        }
        let (running, review) = self.running_on(self.now, worker, &[]);
        let profile = repack(&running, &mut slots);
        // What is due goes first, and then the nearest deadline.
        slots.sort_by_key(|slot| (slot.start > self.now, slot.due, slot.job));
        let with_claim = claim.filter(|it| it.worker == id && self.jobs.contains_key(&it.job));
        let with_claim = with_claim.map(|claim| {
            let mut profile = profile.clone();
            self.make_way(claim, &mut profile);
            profile
        });
        let jobs = worker.tasks.keys().map(|(job, _)| &self.jobs[&job]);
        let promised = jobs.filter(|job| job.is_planned);
        let promised_cpus = promised.map(|job| job.spec.request.cpus.0).sum();
        let held_back = false;
        Turn { id, slots, profile, with_claim, review, promised_cpus, is_after_queue, held_back }
    }

    fn start_from_slot(&mut self, turn: &mut Turn, place: usize) -> bool {
        let slot = turn.slots[place].clone();
        let (job, is_due) = (&self.jobs[&slot.job], slot.start <= self.now);
        // Under a limit of its own, each slot is one of the tasks that it may run at once.
        let has_free_chain = || {
            let running = self.workers[turn.id].tasks.keys().filter(|it| it.0 == job.id).count();
            running < turn.slots.iter().filter(|it| it.job == job.id && it.tasks > 0).count()
        };
        if !is_due && job.spec.max_running.is_some() && !has_free_chain()
            || !self.may_start(turn, job, is_due)
        {
            return false;
        }
        turn.profiles().for_each(|profile| profile.give_back(slot.first_task(), &slot.request));
        if !turn.try_now(self.now, &slot) {
            turn.profiles().for_each(|profile| profile.take(slot.first_task(), &slot.request));
            return false;
        }
        turn.slots[place] = Slot { tasks: slot.tasks - 1, start: slot.first_task().end, ..slot };
        self.start_promised(turn.slots[place].job, turn.id);
        true
    }

    /// The jobs with the nearest deadlines go first.
    fn pull_from_others(&mut self, turn: &mut Turn) {
        if self.workers[turn.id].free().cpus.0 == 0 || self.workers.iter().nth(1).is_none() {
            return;
        }
        let jobs = self.deadlines.iter().map(|(_, id)| &self.jobs[id]);
        let waiting = jobs.filter(|job| job.waiting() > 0 && job.spec.max_running.is_none());
        for id in waiting.take(PULL_DEPTH).map(|job| job.id).collect::<Vec<_>>() {
            while self.workers[turn.id].has_room_for(&self.jobs[&id].spec.request)
                && self.may_start(turn, &self.jobs[&id], false)
                && let Some((from, slot)) = self.slot_elsewhere(id)
                && turn.try_now(self.now, &slot)
            {
                self.plan.drop_tasks(from, id, 1);
                self.start_promised(id, turn.id);
            }
        }
    }

    /// The worker whose turn it is has no slots in the plan just now.
    fn slot_elsewhere(&self, id: JobId) -> Option<(WorkerId, Slot)> {
        self.slots_of(id).next().map(|(worker, slot)| (worker, slot.clone()))
    }

    /// Whether the worker would take it in fact, whatever the plan says.
    fn may_start(&self, turn: &mut Turn, job: &LiveJob, is_due: bool) -> bool {
        let worker = &self.workers[turn.id];
        let has_room = worker.is_open() && worker.has_room_for(&job.spec.request);
        let may_go_on_top =
            || (is_due || !turn.is_after_queue) && self.fits_on_top(worker, job, is_due);
        if job.grantable() == 0 || worker.pipeline.len() > 0 || !(has_room || may_go_on_top()) {
            return false;
        }
        let cpus = turn.promised_cpus + job.spec.request.cpus.0;
        let is_greedy =
            2 * cpus > worker.capacity.cpus.0 && worker.last_start == Placement::Promised;
        let is_wanted = !has_room || !self.queue.is_empty();
        let waits = !is_due && !turn.is_after_queue && is_greedy && is_wanted;
        turn.held_back |= waits;
        !waits
    }

    /// One that is due takes as large a lane as it needs.
    fn fits_on_top(&self, worker: &Worker, job: &LiveJob, is_due: bool) -> bool {
        let request = &job.spec.request;
        let auto = self.auto.as_ref().filter(|_| worker.can_yield);
        auto.map(|auto| auto.lane(worker.id)).is_some_and(|lane| {
            fits_but_for_cpus(worker, request)
                && request.mem <= lane.memory_free
                && (is_due || lane.allowance(request.cpus) == lane.size)
        })
    }

    fn start_promised(&mut self, id: JobId, worker: WorkerId) {
        if let Some(planned) = self.planned.get_mut(&id) {
            planned.tasks -= 1;
            planned.workers.insert(worker);
        }
        self.grant(id, worker, Placement::Promised);
    }

    /// Once only, or two late jobs would keep changing places.
    fn try_other_workers(&mut self, id: JobId) {
        if let Some(planned) = self.planned.get_mut(&id).filter(|it| !it.was_moved && it.tasks > 0)
            && self.workers.iter().filter(|worker| worker.is_open()).nth(1).is_some()
        {
            planned.was_moved = true;
            self.place_anew(id);
        }
    }
}
