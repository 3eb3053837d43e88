//! The pass that fills `auto`'s express lanes, once the free CPUs have been granted.
//!
//! A lane stays open on a worker that is reserved for a waiting job. The tasks that then come by
//! it are that job's *guests*: they take nothing of its but CPUs, and it starts on top of them. So
//! short work gets through, and the reservation is still kept.

use rustc_hash::FxHashMap;

use super::Scheduler;
use super::backfill::Reservation;
use super::live_job::{Booking, LiveJob};
use super::workers::Worker;
use crate::auto::{Hopeful, OVERDUE};
use crate::{JobId, MilliCpus, Order, Placement, Resources, WorkerId};

/// How many jobs one pass finds no lane for, before it gives up.
const MOST_REFUSALS: usize = 32;

impl Scheduler {
    pub(super) fn open_lane(&mut self, id: WorkerId, takes_express: bool) {
        let Some(auto) = &mut self.auto else { return };
        let cpus = self.workers[id].capacity.cpus;
        let share = if takes_express { self.rules.express_share.of(cpus.0) } else { 0 };
        auto.open_lane(id, cpus, MilliCpus(share).rounded_up().min(cpus), &self.workers.total);
    }

    pub(super) fn fill_lanes(&mut self) {
        self.tell_yielders();
        if self.needs_dispatch {
            self.reserve_for_overdue();
            self.start_over_guests();
            self.start_passers();
            self.tell_yielders();
        }
    }

    fn tell_yielders(&mut self) {
        while let Some((worker, yielders)) = self.auto.as_mut().and_then(|it| it.settle(self.now)) {
            self.send(worker, Order::Yield(yielders));
        }
        self.review();
    }

    /// Dispatch reserves only once a CPU is free, which a busy lane could put off for ever.
    fn reserve_for_overdue(&mut self) {
        while let Some(id) = self.queue.first_in(OVERDUE).map(|rank| rank.job) {
            let held = self.reservation.take_if(|held| held.job == id);
            let (job, is_current) =
                (&self.jobs[&id], held.as_ref().is_some_and(|it| it.is_current(id, &self.workers)));
            if let Some(reservation) =
                if is_current { held } else { self.reserve(job, held.as_ref()) }
            {
                self.reservation = Some(reservation);
                return;
            }
            if let Some((auto, member)) = self.auto.as_mut().zip(job.member.as_ref()) {
                auto.relieve(self.now, member);
            }
            self.note_change(id);
        }
    }

    fn start_over_guests(&mut self) {
        let Some((auto, reservation)) = self.auto.as_ref().zip(self.reservation.as_ref()) else {
            return;
        };
        let Some(id) = reservation.only_worker() else { return };
        let (job, worker) = (&self.jobs[&reservation.job], &self.workers[id]);
        let room = worker.capacity.cpus.0
            + guests(&self.jobs, worker, reservation).min(auto.lane(id).size.0);
        if job.queued_as.is_some()
            && !job.spec.gang
            && room > worker.capacity.cpus.0
            && worker.booked.cpus.0 + job.spec.request.cpus.0 <= room
            && fits_but_for_cpus(worker, &job.spec.request)
            && job.spec.request.mem <= auto.lane(id).memory_free
        {
            self.grant(job.id, id, Placement::Express);
        }
    }

    fn start_passers(&mut self) {
        let (mut passed, mut refusals) = (None, 0);
        while refusals < MOST_REFUSALS
            && let Some(hopeful) =
                self.auto.as_ref().and_then(|auto| auto.next_hopeful(self.now, passed))
        {
            let Some(worker) = self.find_lane(hopeful) else {
                (passed, refusals) = (Some(hopeful), refusals + 1);
                continue;
            };
            if let Some(reservation) = &mut self.reservation {
                reservation.note_guest(self.now, &self.jobs[&hopeful.job].spec, worker);
            }
            // What waits there would now wait behind this task, too.
            if self.workers[worker].pipeline.len() > 0 {
                self.recall(worker);
            }
            self.grant(hopeful.job, worker, Placement::Express);
        }
    }

    fn find_lane(&mut self, hopeful: Hopeful) -> Option<WorkerId> {
        if self.queue.first_in(hopeful.group).is_some_and(|first| first.priority < hopeful.priority)
        {
            return None;
        }
        let (now, jobs, workers) = (self.now, &self.jobs, &self.workers);
        let job = &jobs[&hopeful.job];
        let reservation = self
            .reservation
            .as_ref()
            .filter(|it| it.job != job.id && jobs[&it.job].queued_as.is_some());
        self.auto.as_mut()?.find_lane(hopeful, |auto, id| {
            let (worker, sweep) =
                (&workers[id], |job: &LiveJob| job.member.as_ref().map(|it| auto.sweep_of(it)));
            let may_be_guest = |reservation: &Reservation| {
                guests(jobs, worker, reservation) + job.spec.request.cpus.0 <= auto.lane(id).size.0
                    && reservation.admits_guest(now, &job.spec, id)
            };
            fits_but_for_cpus(worker, &job.spec.request)
                && worker.pipeline.jobs().all(|earlier| sweep(&jobs[&earlier]) != sweep(job))
                && reservation.filter(|it| it.claims(id)).is_none_or(may_be_guest)
        })
    }
}

fn fits_but_for_cpus(worker: &Worker, request: &Resources) -> bool {
    worker.is_open() && !worker.memory_short && request.without_cpus().fits_in(&worker.free())
}

/// The thousandths of a CPU that they have.
fn guests(
    jobs: &FxHashMap<JobId, Box<LiveJob>>,
    worker: &Worker,
    reservation: &Reservation,
) -> u64 {
    let guests = worker.tasks.iter().filter(|(_, it)| {
        it.holder.placement == Placement::Express
            && it.booking == Booking::Whole
            && it.since >= reservation.made
    });
    guests.map(|((job, _), _)| jobs[&job].spec.request.cpus.0).sum()
}
