//! Backfill, after Lifka's EASY (1995): the first job that doesn't fit gets a reservation, and
//! later jobs may pass it only if they should be gone in time or take nothing that it needs.
//!
//! EASY relies on every job having a limit. Ours may have none, or only an estimate, so we depart
//! from it twice. A task of unknown length is never counted on to end. And a reservation's time
//! only ever moves earlier: once that has come, nothing passes on a promise to be quick, so
//! neither overruns nor extensions can starve the job.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::queue_pass::Seats;
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::{Booking, LiveJob};
use crate::scheduler::workers::{Worker, Workers};
use crate::{Instant, JobId, JobSpec, Resources, WorkerId};

#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(crate) job: JobId,
    /// [`Instant::NEVER`] while it waits for a task of unknown length.
    pub(crate) start: Instant,
    /// Since when there has been one, for this job or for those that it was taken from.
    pub(crate) made: Instant,
    /// The workers that it needs, each with what tasks that outlast `start` may still take there.
    spare: FxHashMap<WorkerId, Resources>,
    /// The thousandths of a CPU that were free, but not spare, at this `version` of the workers.
    withheld_cpus: u64,
    version: u64,
}

/// When a job should fit, and on which workers: one, or one for each member of a gang.
struct Opening {
    start: Instant,
    seats: Seats,
    /// For one worker, what should still be booked there at the start.
    booked: Option<Resources>,
}

impl Reservation {
    /// Whether a task like this could delay the job, if it started on the worker now.
    pub(crate) fn forbids(&self, now: Instant, spec: &JobSpec, worker: WorkerId) -> bool {
        self.limit(now, spec, worker).is_some_and(|spare| !spec.request.fits_in(spare))
    }

    /// What a task like this has to fit in, apart from the room that the worker has now.
    pub(crate) fn limit(&self, now: Instant, spec: &JobSpec, id: WorkerId) -> Option<&Resources> {
        self.spare.get(&id).filter(|_| !self.is_over_by_start(now.after(spec.expected_runtime())))
    }

    /// `taken` is the task's request, less what it reclaims, and for a guest less the CPUs.
    pub(crate) fn note_passing(
        &mut self,
        now: Instant,
        spec: &JobSpec,
        id: WorkerId,
        taken: &Resources,
    ) {
        if !self.is_over_by_start(now.after(spec.expected_runtime())) {
            self.spare.entry(id).and_modify(|spare| *spare -= taken);
        }
    }

    /// As backfill, but for its CPUs. See [`express`](super::express).
    pub(crate) fn admits_guest(&self, now: Instant, spec: &JobSpec, worker: WorkerId) -> bool {
        let fits = |spare| spec.request.without_cpus().fits_in(spare);
        !self.spans_workers() && self.limit(now, spec, worker).is_none_or(fits)
    }

    /// At least this many of the free thousandths of a CPU are out of such a task's reach.
    pub(crate) fn withholds(&self, now: Instant, spec: &JobSpec) -> u64 {
        let outlasts = !self.is_over_by_start(now.after(spec.expected_runtime()));
        if outlasts && self.spans_workers() { self.withheld_cpus } else { 0 }
    }

    pub(crate) fn is_current(&self, job: JobId, workers: &Workers) -> bool {
        (self.job, self.version) == (job, workers.version)
    }

    pub(crate) fn only_worker(&self) -> Option<WorkerId> {
        self.spare.keys().next().copied().filter(|_| !self.spans_workers())
    }

    pub(crate) fn claims(&self, worker: WorkerId) -> bool {
        self.spare.contains_key(&worker)
    }

    pub(crate) fn spans_workers(&self) -> bool {
        self.spare.len() > 1
    }

    fn is_over_by_start(&self, end: Instant) -> bool {
        end != Instant::NEVER && end <= self.start
    }
}

/// Where a worker's cards differ, only the node knows which task has which.
impl Worker {
    fn lacks_cards_for(&self, request: &Resources) -> bool {
        self.free_cards.is_some()
            && request.is_picky_on(&self.capacity)
            && request.named.affinity().usable_cards(self.free().named.affinity()) < request.gpus
    }

    /// Others may have the free cards that are given out before any that the request could use.
    fn spare_other_cards(&self, request: &Resources, spare: &mut Resources) {
        let needs =
            request.named.affinity().needs.as_ref().filter(|_| self.lacks_cards_for(request));
        if let Some((needs, free)) = needs.zip(self.free_cards.as_ref()) {
            let others = free.0.iter().take_while(|card| !card.serves(needs)).count();
            *spare =
                Resources { gpus: others as u64, ..spare.clone() }.with_cards(&free.0[..others]);
        }
    }
}

impl Scheduler {
    /// The job's reservation, which follows on from the one that it `held`. `None` if holding room
    /// would not help: the workers are too small, end too soon, or are taken up by suspended tasks or its own,
    /// or it is over its quota.
    pub(crate) fn make_reservation(
        &self,
        job: &LiveJob,
        held: Option<&Reservation>,
    ) -> Option<Reservation> {
        if self.is_over_quota(job) {
            return None;
        }
        let made = held.map_or(self.now, |held| held.made);
        let held = held.filter(|held| held.job == job.id);
        let (opening, bound) = if job.spec.gang {
            (self.opening(job, self.workers.iter())?, held.map(|held| held.start))
        } else {
            let on = |worker: &Worker| {
                let opening = self.opening(job, [worker].into_iter())?;
                if worker.lacks_cards_for(&job.spec.request) {
                    return Some(Opening { start: Instant::NEVER, booked: None, ..opening });
                }
                Some(match self.opening_in_plan(job, worker.id, opening.start) {
                    Some(start) => Opening { start, booked: None, ..opening },
                    None => opening,
                })
            };
            let renewed = held.and_then(|held| {
                Some((on(&self.workers[*held.spare.keys().next()?])?, Some(held.start)))
            });
            let fresh = || self.workers.iter().filter_map(on).min_by_key(|it| it.start);
            renewed.or_else(|| Some((fresh()?, None)))?
        };

        let start = opening.start.min(bound.unwrap_or(Instant::NEVER));
        let (spare, version) = (FxHashMap::default(), self.workers.version);
        let mut reservation =
            Reservation { job: job.id, start, made, spare, withheld_cpus: 0, version };
        let mut known = opening.booked.filter(|_| start == opening.start);
        for id in opening.seats {
            if !reservation.spare.contains_key(&id) {
                let worker = &self.workers[id];
                let booked = known.take().unwrap_or_else(|| self.booked_past(worker, &reservation));
                reservation.spare.insert(id, worker.capacity.minus(&booked));
            }
            reservation.spare.entry(id).and_modify(|spare| {
                let reserved = self.workers[id].reserve_out_of_reach(&job.spec.request, spare);
                *spare -= &job.spec.request;
                spare.gpus = spare.gpus.max(reserved);
                self.workers[id].spare_other_cards(&job.spec.request, spare);
            });
        }
        let spare =
            reservation.spare.iter().filter(|(id, _)| self.workers[**id].pipeline.len() == 0);
        let withheld = spare.map(|(id, spare)| self.workers[*id].free().minus(spare).cpus.0);
        reservation.withheld_cpus = withheld.sum();
        Some(reservation)
    }

    fn booked_past(&self, worker: &Worker, reservation: &Reservation) -> Resources {
        let mut booked = worker.booked.clone();
        let over = self.releases(worker).filter(|(end, ..)| reservation.is_over_by_start(*end));
        over.for_each(|(.., released)| booked -= &released);
        booked
    }

    /// Lets the tasks on these workers end in turn, until there is room for the job.
    fn opening<'a>(
        &self,
        job: &LiveJob,
        workers: impl Iterator<Item = &'a Worker>,
    ) -> Option<Opening> {
        let (request, needed) = (&job.spec.request, job.tasks_at_once() as usize);
        let room = |worker: &Worker, booked: &Resources| match needed {
            1 => usize::from(request.fits_beside(booked, &worker.capacity)),
            _ => (request.times_in(&worker.capacity.minus(booked)) as usize).min(needed),
        };
        let (mut seats, mut books) = (Seats::new(), SmallVec::<[_; 1]>::new());
        let mut releases = Vec::new();
        let mut seats_at_last = 0;
        for worker in workers.filter(|it| it.is_open() && self.stays_for(job, it.id)) {
            let mut lasting = worker.booked.clone();
            releases.reserve(worker.tasks.len());
            self.releases(worker).for_each(|(end, other, released)| {
                if other != job.id {
                    lasting -= &released;
                }
                releases.push((end, books.len(), released));
            });
            seats_at_last += room(worker, &lasting);
            seats.extend(std::iter::repeat_n(worker.id, room(worker, &worker.booked)));
            books.push((worker, worker.booked.clone()));
        }
        if seats_at_last < needed {
            return None;
        }

        releases.sort_unstable_by_key(|(end, ..)| *end);
        let mut start = self.now;
        for (end, index, released) in releases {
            if seats.len() >= needed && (end > start || end == Instant::NEVER) {
                break;
            }
            let (worker, booked) = &mut books[index];
            let before = room(worker, booked);
            *booked -= &released;
            (before..room(worker, booked)).for_each(|_| seats.push(worker.id));
            start = end;
        }
        // Of more seats than it needs, it claims those that come free last, which leaves what is
        // free now to others.
        seats.drain(..seats.len().saturating_sub(needed));
        let booked = books.pop().filter(|_| books.is_empty() && start != Instant::NEVER);
        Some(Opening { start, seats, booked: booked.map(|(_, booked)| booked) })
    }

    /// When each task that is running on the worker should end, with its job and what it has
    /// booked. One that has overrun is due at any moment.
    fn releases(&self, worker: &Worker) -> impl Iterator<Item = (Instant, JobId, Resources)> {
        worker.tasks.iter().filter_map(|((id, _), granted)| {
            let job = &self.jobs[&id];
            let end = granted.since.after(job.expected_runtime()).max(self.now);
            (granted.booking == Booking::Whole)
                .then(|| (end, id, granted.booked(&job.spec.request)))
        })
    }
}
