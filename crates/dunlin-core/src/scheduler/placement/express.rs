//! The pass that fills `auto`'s express lanes, once the free CPUs have been granted.
//!
//! A lane stays open on a worker that is reserved for a waiting job. The tasks that then come by
//! it are that job's *guests*: they take nothing of its but CPUs, and it starts on top of them. So
//! short work gets through, and the reservation is still kept.

use super::backfill::Reservation;
use crate::auto::{Auto, OVERDUE, Search};
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::scheduler::workers::Worker;
use crate::{JobId, MilliCpus, NoLane, Order, Placement, Resources, WorkerId};

impl Scheduler {
    pub(crate) fn open_lane(&mut self, id: WorkerId, takes_express: bool) {
        let Some(auto) = &mut self.auto else { return };
        self.workers[id].can_yield = takes_express;
        let cpus = self.workers[id].capacity.cpus;
        let share = if takes_express { self.rules.express_share.of(cpus.0) } else { 0 };
        let size = MilliCpus(share).rounded_up().min(cpus);
        auto.open_lane(self.now, id, cpus, size, &self.workers.total);
    }

    pub(crate) fn fill_lanes(&mut self) {
        self.tell_yielders();
        if !self.needs_dispatch {
            return;
        }
        self.recall_what_is_stuck();
        self.renew_overdue_reservation();
        let had_reservation = self.reservation.is_some();
        self.start_over_guests();
        self.start_passers();
        if had_reservation && self.reservation.is_none() {
            self.dispatch();
        }
        self.tell_yielders();
    }

    fn tell_yielders(&mut self) {
        while let Some((worker, yielders)) = self.auto.as_mut().and_then(|it| it.settle(self.now)) {
            self.send(worker, Order::Yield(yielders));
        }
        self.rerank_stale();
    }

    /// Dispatch reserves only once a CPU is free, which a busy lane could put off for ever.
    fn renew_overdue_reservation(&mut self) {
        while let Some(id) = self.queue.first_in(OVERDUE).map(|rank| rank.job) {
            let mut held = self.reservation.take_if(|held| held.job == id);
            let job = &self.jobs[&id];
            let current = held.take_if(|held| held.is_current(id, &self.workers));
            if let Some(reservation) = current.or_else(|| self.make_reservation(job, held.as_ref()))
            {
                self.reservation = Some(reservation);
                return;
            } else if self.pools_for(id).next().is_some() && !self.is_over_quota(job) {
                // It is to be the first on the next worker that comes.
                return;
            }
            if let Some((auto, member)) = self.auto.as_mut().zip(job.member.as_ref()) {
                auto.stop_waiting(self.now, member.series);
            }
            self.note_change(id);
        }
    }

    fn start_over_guests(&mut self) {
        if self.room_over_guests().is_none() {
            return;
        }
        // The reservation may since have been outranked, and the guests' CPUs go with it.
        self.order_groups();
        let Some(first) = self.queue.first().map(|rank| &self.jobs[&rank.job]) else { return };
        if let Some(reservation) = self.make_reservation(first, self.reservation.as_ref()) {
            self.reservation = Some(reservation);
        }
        let Some((job, worker, cpus)) = self.room_over_guests() else { return };
        let request = &job.spec.request;
        if job.queued_as.is_some()
            && !job.spec.gang
            && !job.spec.interactive
            && !self.is_over_quota(job)
            && worker.booked.cpus.0 + request.cpus.0 <= cpus
            && fits_but_for_cpus(worker, request)
            && self.room_in_plan(job, worker.id, true) > 0
            && self
                .auto
                .as_ref()
                .is_some_and(|auto| request.mem <= auto.lane(worker.id).memory_free)
        {
            self.grant(job.id, worker.id, Placement::Express);
        }
    }

    /// The job with the reservation, its worker, and the thousandths of a CPU that may be booked
    /// there if it starts. `None` if it has no guests.
    fn room_over_guests(&self) -> Option<(&LiveJob, &Worker, u64)> {
        let reservation = self.reservation.as_ref()?;
        let worker = &self.workers[reservation.only_worker()?];
        let lane = self.auto.as_ref()?.lane(worker.id);
        let guests = lane.guests_since(reservation.made).min(lane.size).0;
        (guests > 0)
            .then(|| (&*self.jobs[&reservation.job], worker, worker.capacity.cpus.0 + guests))
    }

    fn start_passers(&mut self) {
        let mut search = Search::new(self.now);
        // Taken out for the search, so that it can consult the rest of the scheduler.
        while let Some(mut auto) = self.auto.take() {
            let passer = auto.next_passer(&mut search, |auto, hopeful, worker| {
                self.check_lane(auto, &self.jobs[&hopeful.job], worker).is_ok()
            });
            self.auto = Some(auto);
            let Some((job, worker)) = passer else { return };
            if let Some(reservation) = &mut self.reservation {
                let spec = &self.jobs[&job].spec;
                reservation.note_passing(self.now, spec, worker, &spec.request.without_cpus());
            }
            // What waits there would now wait behind this task, too.
            if self.workers[worker].pipeline.len() > 0 {
                self.recall(worker);
            }
            self.grant(job, worker, Placement::Express);
        }
    }

    /// The scheduler's part in whether a job may take a worker's lane.
    pub(crate) fn check_lane(
        &self,
        auto: &Auto,
        job: &LiveJob,
        id: WorkerId,
    ) -> Result<(), NoLane> {
        let (worker, Some(member)) = (&self.workers[id], &job.member) else { return Ok(()) };
        let is_alike = |other: &JobId| {
            self.jobs[other]
                .member
                .as_ref()
                .is_some_and(|it| auto.sweep_of(it) == auto.sweep_of(member))
        };
        let reservation = self.reservation.as_ref().filter(|it| it.job != job.id && it.claims(id));
        let first = self.queue.first_in(auto.group_of(member));
        if !fits_but_for_cpus(worker, &job.spec.request) {
            Err(NoLane::Memory)
        } else if self.is_over_quota(job) {
            Err(NoLane::Shares)
        } else if first.is_some_and(|first| first.priority < job.rank().priority) {
            Err(NoLane::Priority)
        } else if first.zip(job.queued_as).is_some_and(|(first, own)| first.order < own.order)
            && auto.is_on_trial(member)
            && !auto.lane(id).is_open_out_of_turn()
        {
            Err(NoLane::OutOfTurn)
        } else if let Some(earlier) = worker.pipeline.jobs().find(is_alike) {
            Err(NoLane::Follows(earlier))
        } else if reservation.is_some_and(|it| !self.may_be_guest(auto, job, worker, it)) {
            Err(NoLane::Reserved)
        } else if self.room_in_plan(job, id, true) == 0 {
            Err(NoLane::Plan)
        } else {
            Ok(())
        }
    }

    fn may_be_guest(
        &self,
        auto: &Auto,
        job: &LiveJob,
        worker: &Worker,
        reservation: &Reservation,
    ) -> bool {
        let (lane, holder) = (auto.lane(worker.id), &self.jobs[&reservation.job]);
        // To start on top of it, the holder will need its memory to be free in fact.
        let will_be_free = lane.memory_free.0 + worker.booked.mem.0;
        holder.queued_as.is_none()
            || lane.guests_since(reservation.made).0 + job.spec.request.cpus.0 <= lane.size.0
                && holder.spec.request.mem.0 <= will_be_free
                && reservation.admits_guest(self.now, &job.spec, worker.id)
    }
}

pub(crate) fn fits_but_for_cpus(worker: &Worker, request: &Resources) -> bool {
    worker.is_open() && !worker.memory_short && request.without_cpus().fits_in(&worker.free())
}
