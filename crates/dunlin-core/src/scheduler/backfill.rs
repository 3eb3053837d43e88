//! Backfill, after Lifka's EASY (1995): the first job that doesn't fit gets a reservation, and
//! later jobs may pass it only if they should be gone in time or take nothing that it needs.
//!
//! EASY relies on every job having a limit. Ours may have none, or only an estimate, so we depart
//! from it twice. A task of unknown length is never counted on to end. And a reservation's time
//! only ever moves earlier: once that has come, nothing passes on a promise to be quick, so
//! neither overruns nor extensions can starve the job.

use super::Scheduler;
use super::live_job::{Booking, LiveJob};
use super::queue::Rank;
use super::workers::Worker;
use crate::{Instant, JobId, JobSpec, Resources, WorkerId};

#[derive(Clone, Copy, Debug)]
pub(super) struct Reservation {
    pub(super) job: JobId,
    pub(super) worker: WorkerId,
    /// [`Instant::NEVER`] while it waits for a task of unknown length.
    pub(super) start: Instant,
}

impl Scheduler {
    /// Keeps or makes the reservation of the first of these jobs that waiting can help.
    pub(super) fn reserve_for_first_of(&mut self, blocked: &[Rank]) {
        self.reservation = blocked.iter().find_map(|rank| {
            let job = &self.jobs[&rank.job];
            let held = self.reservation.filter(|held| held.job == job.id);
            let renewed = held.and_then(|held| {
                let fresh = self.plan(job, &self.workers[held.worker])?;
                Some(Reservation { start: fresh.start.min(held.start), ..fresh })
            });
            renewed.or_else(|| {
                let plans = self.workers.iter().filter_map(|worker| self.plan(job, worker));
                plans.min_by_key(|plan| plan.start)
            })
        });
    }

    /// The reservation that forbids starting a task like this on the worker now, if any.
    pub(super) fn reservation_against(&self, spec: &JobSpec, id: WorkerId) -> Option<Reservation> {
        let reservation = self.reservation.filter(|reservation| reservation.worker == id)?;
        let in_time = |end: Instant| end != Instant::NEVER && end <= reservation.start;
        if in_time(self.now.after(spec.expected_runtime())) {
            return None;
        }
        let worker = &self.workers[id];
        let mut booked = worker.booked.clone();
        self.releases(worker).filter(|(end, _)| in_time(*end)).for_each(|(_, job)| {
            booked -= &job.spec.request;
        });
        booked += &self.jobs.get(&reservation.job)?.spec.request;
        (!spec.request.fits_in(&worker.stored.capacity.minus(&booked))).then_some(reservation)
    }

    /// When the job's next task should fit on the worker. `None` if holding room would not help:
    /// the worker is too small, or is taken up by suspended tasks or by the job's own.
    fn plan(&self, job: &LiveJob, worker: &Worker) -> Option<Reservation> {
        let fits =
            |booked: &Resources| job.spec.request.fits_in(&worker.stored.capacity.minus(booked));
        let mut releases: Vec<_> = self.releases(worker).collect();
        let mut lasting = worker.booked.clone();
        for (_, other) in releases.iter().filter(|(_, other)| other.id != job.id) {
            lasting -= &other.spec.request;
        }
        if !worker.is_open() || !fits(&lasting) {
            return None;
        }

        releases.sort_by_key(|(end, _)| *end);
        let (mut booked, mut start) = (worker.booked.clone(), self.now);
        for (end, other) in releases {
            if fits(&booked) {
                break;
            }
            booked -= &other.spec.request;
            start = end;
        }
        Some(Reservation { job: job.id, worker: worker.id(), start })
    }

    /// When each task that is running on the worker should end, with its job. One that has
    /// overrun is due at any moment.
    fn releases<'a>(&'a self, worker: &'a Worker) -> impl Iterator<Item = (Instant, &'a LiveJob)> {
        worker.tasks.iter().filter_map(|(id, task)| {
            let job = &self.jobs[id];
            let granted = job.granted[task];
            let end = granted.since.after(job.spec.expected_runtime()).max(self.now);
            (granted.booking == Booking::Whole).then_some((end, job))
        })
    }
}
