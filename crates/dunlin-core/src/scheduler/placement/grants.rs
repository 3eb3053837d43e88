//! Granting a task, whichever policy chose it, and entering it in the books.

use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::{Booking, Granted};
use crate::{
    Admission, AttemptId, Grant, Holder, Incarnation, JobId, Load, Order, Placement, Reclaimed,
    TaskIndex, TaskState, WorkerId,
};

impl Scheduler {
    /// Gives the job's next task to the worker.
    pub(crate) fn grant(&mut self, id: JobId, worker: WorkerId, placement: Placement) {
        self.grant_reclaiming(id, worker, placement, Reclaimed::NOTHING);
    }

    pub(crate) fn grant_reclaiming(
        &mut self,
        id: JobId,
        worker: WorkerId,
        placement: Placement,
        reclaimed: Reclaimed,
    ) {
        let expected = self.rules.watches.then(|| self.expected(self.jobs.get(&id)?)).flatten();
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let (task, tries) = job.take_next_task();
        // A replay is spared the cache miss.
        let incarnation = if self.has_no_store {
            Incarnation(0)
        } else {
            self.workers[worker].stored.incarnation
        };
        let holder = Holder {
            worker,
            incarnation,
            placement,
            reclaimed,
            started: None,
            is_cancelled: false,
        };
        let is_on_top = placement == Placement::Express
            || placement == Placement::Promised
                && !job.spec.request.fits_in(&self.workers[worker].free());
        let (admission, booking) = match placement {
            Placement::Ahead => (Admission::Ahead, Booking::Nothing),
            _ if reclaimed.any() => (Admission::Reclaiming(reclaimed), Booking::Whole),
            _ if is_on_top => {
                let lane = self
                    .auto
                    .as_ref()
                    .map_or(0, |auto| auto.lane(worker).allowance(job.spec.request.cpus).0);
                (Admission::Express { cpus: lane.div_ceil(1000) as u32 }, Booking::Whole)
            }
            _ => (Admission::Now, Booking::Whole),
        };
        if self.rules.overcommit.enabled && booking == Booking::Whole {
            let room = &mut self.workers[worker].room;
            *room = room.minus(expected.map_or(Load::of(&job.spec.request), |it| it.peak));
        }

        match self.out.orders.last_mut() {
            Some((link, Order::Grant(last)))
                if Some(*link) == self.workers[worker].link
                    && (last.job, last.tasks.end) == (id, task.0)
                    && (last.attempt, last.admission) == (tries.attempt, admission)
                    && last.expected.as_deref() == expected.as_ref()
                    && last.displaces.is_none() =>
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
                    admission,
                    expected: expected.map(Box::new),
                    displaces: None,
                    command: (),
                };
                self.send(worker, Order::Grant(grant));
            }
        }

        self.set_task(id, task, Some(TaskState::Granted(tries, holder)));
        let granted = Granted { tries, holder, booking, since: self.now, lends_cpus: false };
        self.book(id, task, granted);
        self.workers[worker].last_start = placement;
        self.enter_in_plan(id, &granted);
        self.reservation.take_if(|reservation| reservation.job == id);
        if let Some(auto) = &mut self.auto
            && let Some(member) = &self.jobs[&id].member
        {
            auto.note_start(self.now, member, holder);
        }
        self.note_change(id);
    }

    /// Enters a granted task in its job's and its worker's books.
    pub(crate) fn book(&mut self, id: JobId, task: TaskIndex, granted: Granted) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.granted += 1;
        if let Some(quotas) = &mut self.quotas {
            quotas.book(&job.spec);
        }
        if let Some(hawk) = &mut self.hawk {
            hawk.book(granted.holder.worker, (id, task), &job.spec, granted.since);
        }
        if let Some(tyrex) = &mut self.tyrex {
            tyrex.book(granted.holder.placement, granted.booked(&job.spec.request).cpus);
        }
        if let (Some(auto), Some(member), Booking::Whole) =
            (&mut self.auto, &job.member, granted.booking)
        {
            let resumes = granted.holder.started.is_some_and(|at| at < granted.since);
            let attempt = AttemptId { job: id, task, number: granted.tries.attempt };
            auto.seat(self.now, member, attempt, granted.holder, resumes);
        }
        self.workers.change(granted.holder.worker, |worker| {
            worker.tasks.insert((id, task), granted);
            worker.booked += &granted.booked(&job.spec.request);
            worker.evictable += u32::from(granted.holder.reclaimed.mem);
        });
        if granted.booking == Booking::Nothing {
            self.enter_pipeline(granted.holder.worker, id, task);
        }
        self.set_going(id, task, &granted, true);
    }

    /// Undoes [`book`](Self::book).
    #[inline]
    pub(crate) fn unbook(
        &mut self,
        worker: WorkerId,
        id: JobId,
        task: TaskIndex,
    ) -> Option<Granted> {
        let job = self.jobs.get_mut(&id)?;
        let granted = self.workers[worker].tasks.remove((id, task))?;
        job.granted -= 1;
        self.needs_dispatch = true;
        if let Some(quotas) = &mut self.quotas {
            quotas.release(&job.spec);
        }
        if let Some(hawk) = &mut self.hawk {
            hawk.release(self.now, worker, (id, task));
        }
        if let Some(tyrex) = &mut self.tyrex {
            tyrex.release(granted.holder.placement, granted.booked(&job.spec.request).cpus);
        }
        if let (Some(auto), Booking::Whole) = (&mut self.auto, granted.booking) {
            auto.unseat(self.now, worker, (id, task));
        }
        self.workers.change(worker, |worker| {
            worker.booked -= &granted.booked(&job.spec.request);
            worker.evictable -= u32::from(granted.holder.reclaimed.mem);
            (worker.last_needed, worker.has_worked) = (self.now, true);
        });
        if granted.booking == Booking::Nothing {
            self.leave_pipeline(worker, id, task);
        }
        self.set_going(id, task, &granted, false);
        self.plan.touch(worker);
        Some(granted)
    }

    pub(crate) fn rebook(&mut self, id: JobId, task: TaskIndex, granted: Granted) {
        self.unbook(granted.holder.worker, id, task);
        self.book(id, task, granted);
    }
}
