//! One pass over the queue: grant in order, and backfill past whoever doesn't fit.

use super::Scheduler;
use super::live_job::{Booking, Granted};
use super::queue::Rank;
use crate::{Grant, Holder, JobId, Order, Placement, Record, TaskState, WorkerId};

/// How many shapes one pass steps over, so that its cost doesn't grow with the queue.
const BACKFILL_DEPTH: usize = 500;

impl Scheduler {
    pub(super) fn dispatch(&mut self) {
        self.recall_what_is_overtaken();
        let mut passed: Vec<Rank> = Vec::new();
        while !self.workers.are_full()
            && passed.len() < BACKFILL_DEPTH
            && let Some(rank) = self.queue.next_head(passed.last().copied())
        {
            match self.place(rank.job, &passed) {
                Some((worker, placement)) => self.grant(rank.job, worker, placement),
                None => passed.push(rank),
            }
        }
        self.recall_for_idle_workers();
        self.fetch_ahead();
    }

    /// Finds room for the job's next task, given the jobs before it that found none.
    fn place(&mut self, id: JobId, passed: &[Rank]) -> Option<(WorkerId, Placement)> {
        let tightest = self.workers.with_room_for(&self.jobs[&id].spec.request).next()?;
        if passed.is_empty() {
            return Some((tightest, Placement::InTurn));
        }
        // Only now that someone could pass is a reservation worth working out.
        self.reserve_for_first_of(passed);
        let spec = &self.jobs[&id].spec;
        let mut candidates = self.workers.with_room_for(&spec.request);
        let worker = candidates.find(|worker| self.reservation_against(spec, *worker).is_none())?;
        Some((worker, Placement::Backfill))
    }

    /// Gives the job's next task to the worker.
    pub(super) fn grant(&mut self, id: JobId, worker: WorkerId, placement: Placement) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let (task, tries) = job.take_next_task();
        let holder = Holder { worker, placement, started: None };
        let ahead = placement == Placement::Ahead;
        let state = Some(TaskState::Granted(tries, holder));
        self.out.records.push(Record::Task { job: id, task, state });

        match self.out.orders.last_mut() {
            Some((link, Order::Grant(last)))
                if Some(*link) == self.workers[worker].link
                    && (last.job, last.tasks.end) == (id, task.0)
                    && (last.attempt, last.ahead) == (tries.attempt, ahead) =>
            {
                last.tasks.end += 1;
            }
            _ => {
                let grant = Grant {
                    job: id,
                    tasks: task.0..task.0 + 1,
                    attempt: tries.attempt,
                    request: job.spec.request.clone(),
                    time_limit: job.spec.time_limit,
                    warning: job.spec.warning,
                    ahead,
                    command: (),
                };
                self.send(worker, Order::Grant(grant));
            }
        }

        let booking = if ahead { Booking::Nothing } else { Booking::Whole };
        self.hold(id, task, Granted { tries, holder, booking, since: self.now });
        self.reservation.take_if(|reservation| reservation.job == id);
        self.note_change(id);
    }
}
