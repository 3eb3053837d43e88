//! One pass over the queue: grant in order, and backfill past whoever doesn't fit.

use smallvec::SmallVec;

use super::backfill::Reservation;
use crate::queue::Rank;
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::{Booking, LiveJob};
use crate::scheduler::workers::Worker;
use crate::tyrex::Tyrex;
use crate::{JobId, MilliCpus, Placement, Reclaimed, WorkerId};

/// How many shapes one pass steps over, so that its cost doesn't grow with the queue.
pub(crate) const BACKFILL_DEPTH: usize = 500;

/// A worker for each task that is to start.
pub(crate) type Seats = SmallVec<[WorkerId; 4]>;

/// The jobs that a pass has found no room for.
#[derive(Default)]
struct Passed {
    ranks: SmallVec<[Rank; 8]>,
    /// How many of them have been considered for the reservation.
    considered: usize,
    has_reservation: bool,
}

impl Scheduler {
    pub(crate) fn dispatch(&mut self) {
        self.order_groups();
        self.recall_what_is_overtaken();
        let mut passed = Passed::default();
        while let Some(rank) = self.next_to_try(&mut passed) {
            if !self.start(rank, &mut passed) {
                if self.holds_up_the_queue(rank.job) {
                    break;
                }
                passed.ranks.push(rank);
            } else if self.has_reordered(rank, passed.ranks.last().copied()) {
                passed = Passed::default();
            }
        }
        self.recall_for_idle_workers();
        self.fetch_ahead();
    }

    /// Passes at a glance the jobs that want more CPUs than any worker has free.
    fn next_to_try(&self, passed: &mut Passed) -> Option<Rank> {
        let may_reclaim = self.rules.overcommit.enabled.then_some(MilliCpus(u64::MAX));
        let most_free = may_reclaim.or_else(|| self.workers.most_free_cpus())?;
        let depth = BACKFILL_DEPTH - passed.ranks.len();
        let mut heads = self.queue.heads_after(passed.ranks.last().copied()).take(depth);
        heads.find_map(|(rank, cpus)| {
            let is_worth_a_try = cpus <= most_free || self.rules.policy.is_strict();
            if !is_worth_a_try {
                passed.ranks.push(rank);
            }
            is_worth_a_try.then_some(rank)
        })
    }

    /// Even under `fifo`, a job is passed if no worker could hold it beside its suspended tasks.
    fn holds_up_the_queue(&self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let request = &job.spec.request;
        let could_hold = |worker: &Worker| {
            let mut room = worker.capacity.clone();
            if request.has_more_than_cpus() {
                let suspended =
                    worker.tasks.iter().filter(|(_, it)| it.booking == Booking::AllButCpus);
                suspended
                    .for_each(|((job, _), it)| room -= &it.booked(&self.jobs[&job].spec.request));
            }
            worker.is_open() && request.fits_in(&room) && self.stays_for(job, worker.id)
        };
        self.rules.policy.is_strict()
            && !self.is_over_quota(job)
            && self.workers.iter().any(could_hold)
    }

    /// Grants the job's next task, or its whole gang. Returns whether there was room.
    fn start(&mut self, rank: Rank, passed: &mut Passed) -> bool {
        let id = rank.job;
        if !passed.ranks.is_empty() && !passed.has_reservation {
            // Only once someone could pass is a reservation worth working out.
            if self.place(&self.jobs[&id], None).is_none() {
                return false;
            }
            self.renew_reservation(passed);
        }
        let job = &self.jobs[&id];
        let reservation = self.reservation.as_ref().filter(|_| passed.has_reservation);
        let Some((seats, reclaimed)) = self.place(job, reservation) else { return false };
        if let Some(reservation) = self.reservation.as_mut().filter(|_| passed.has_reservation) {
            let booked = reclaimed.booked(job.spec.request.clone());
            for id in &seats {
                reservation.note_passing(self.now, &job.spec, *id, &booked);
            }
            // A gang could now do better by claiming other workers.
            if reservation.spans_workers() {
                (passed.considered, passed.has_reservation) = (0, false);
            }
        }
        if self.auto.is_some() && !passed.has_reservation {
            // Whoever held one has been outranked, and its time can no longer be kept.
            self.reservation = None;
        }
        let placement = match &self.tyrex {
            Some(_) => Tyrex::placement_in(rank.group),
            None if passed.ranks.is_empty() => Placement::InTurn,
            None => Placement::Backfill,
        };
        seats
            .into_iter()
            .for_each(|worker| self.grant_reclaiming(id, worker, placement, reclaimed));
        true
    }

    /// A task reclaims only if there is no room to book.
    fn place(
        &self,
        job: &LiveJob,
        reservation: Option<&Reservation>,
    ) -> Option<(Seats, Reclaimed)> {
        if self.is_over_quota(job) {
            return None;
        }
        let booked = self.seats_for(job, reservation).map(|seats| (seats, Reclaimed::NOTHING));
        booked.or_else(|| {
            let (worker, reclaimed) = self.reclaimed_seat(job, reservation)?;
            Some((Seats::from_elem(worker, 1), reclaimed))
        })
    }

    fn seats_for(&self, job: &LiveJob, reservation: Option<&Reservation>) -> Option<Seats> {
        let (spec, needed) = (&job.spec, job.tasks_at_once() as usize);
        let workers = self.workers.with_room_for(&spec.request);
        if needed == 1 {
            let is_forbidden = |id| reservation.is_some_and(|it| it.forbids(self.now, spec, id));
            let is_allowed = |id| !is_forbidden(id) && self.room_in_plan(job, id, false) > 0;
            let mut allowed = workers.filter(|id| is_allowed(*id));
            let (first, spares) =
                (allowed.next()?, |id: &WorkerId| self.spares_evictable(job, *id));
            let gentler = if spares(&first) { None } else { allowed.find(spares) };
            return Some(Seats::from_elem(gentler.unwrap_or(first), 1));
        }
        let withheld = reservation.map_or(0, |it| it.withholds(self.now, spec));
        if spec.request.cpus.0 * needed as u64 + withheld > self.workers.vacant_cpus {
            return None;
        }
        let seats = workers.flat_map(|id| {
            let limit = reservation.and_then(|it| it.limit(self.now, spec, id));
            let allowed = limit.map_or(u64::MAX, |limit| spec.request.times_in(limit));
            let allowed = allowed.min(self.room_in_plan(job, id, false));
            std::iter::repeat_n(
                id,
                spec.request.times_in(&self.workers[id].free()).min(allowed) as usize,
            )
        });
        Some(seats.take(needed).collect::<Seats>()).filter(|seats| seats.len() == needed)
    }

    /// Keeps or makes the reservation of the first job that waiting can help.
    fn renew_reservation(&mut self, passed: &mut Passed) {
        let mut held = self.reservation.take();
        self.reservation = passed.ranks[passed.considered..].iter().find_map(|rank| {
            let current = held.take_if(|held| held.is_current(rank.job, &self.workers));
            current.or_else(|| self.make_reservation(&self.jobs[&rank.job], held.as_ref()))
        });
        passed.considered = passed.ranks.len();
        passed.has_reservation = self.reservation.is_some();
    }
}
