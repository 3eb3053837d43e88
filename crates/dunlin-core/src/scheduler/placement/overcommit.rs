//! The scheduler's part in [overcommit](crate::overcommit): a task that finds no room in the books
//! may start on what a worker's tasks are predicted to leave unused.
//!
//! Such a task doesn't book what it reclaims. So reservations and promises, which go by the books,
//! never depend on a prediction, and it is the reclaiming task that gives way when one is wrong.

use std::cmp::Reverse;
use std::mem;

use super::backfill::Reservation;
use crate::overcommit::class::runs_needed;
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::{Booking, LiveJob};
use crate::scheduler::workers::Worker;
use crate::{
    Both, Calibration, Expected, JobId, Load, Margin, Multiple, Order, Reclaimed, Record, Resource,
    Score, Terms, Verdict, WorkerId,
};

/// Why a job that lacks CPUs or memory doesn't take them from what is unused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoReclaim {
    MustNotBeEvicted,
    WasEvicted,
    /// `runs_to_go` more would make its class known. Until then it is expected to use its request.
    Room {
        resource: Resource,
        expected: Load,
        room: Load,
        runs_to_go: usize,
    },
    CpuCap,
    Endangers,
    Reserved,
}

/// Times a worker's CPUs. At a tenth of the weight, they then take at most a sixth from a booked task.
const MOST_RECLAIMED_CPUS: u64 = 2;

const MARGINS: Both<Margin> = Both { cpu: Margin::CpuPeak, mem: Margin::MemPeak };

impl Scheduler {
    /// `None` unless a worker is overcommitted, and could hold the job but for CPUs or memory.
    pub fn why_not_reclaiming(&self, id: JobId) -> Option<NoReclaim> {
        let job = self.jobs.get(&id).filter(|job| !job.is_planned)?;
        let (worker, reclaimed) = self.reclaimable(job).max_by_key(|(it, _)| it.room.mem)?;
        let (expected, room) = (self.expected_or_request(job), worker.room);
        let runs_to_go = runs_needed(self.rules.overcommit.risk)
            .saturating_sub(self.predictor.measured_runs(&job.outlook.classes));
        let lacking = reclaimed.resources().find(|it| expected[*it].max(1) > room[*it]);
        let lacking = lacking.or((!worker.spares_evictable(expected)).then_some(Resource::Mem));
        let no_room = |resource| NoReclaim::Room { resource, expected, room, runs_to_go };
        let cause = must_book(job).or(self.harm_to_booked(job, worker, reclaimed));
        Some(cause.or(lacking.map(no_room)).unwrap_or(NoReclaim::Reserved))
    }

    /// Call it at each hello.
    pub(crate) fn send_terms(&mut self, id: WorkerId) {
        if !self.workers[id].is_watched {
            return;
        }
        let mut settings = self.rules.overcommit;
        settings.enabled = self.is_overcommitted(&self.workers[id]);
        let multiples = Both::from_fn(|resource| self.multiple(resource));
        self.send(id, Order::Terms(Terms { settings, multiples }.into()));
    }

    /// The worker's figure leaves out the tasks that are on their way to it.
    pub(crate) fn note_room(&mut self, id: WorkerId, room: Load) {
        let coming = self.workers[id]
            .tasks
            .iter()
            .filter(|(_, held)| held.holder.started.is_none() && held.booking != Booking::Nothing);
        let coming = coming.map(|((job, _), _)| self.expected_or_request(&self.jobs[&job]));
        let room = coming.fold(room, Load::minus);
        let before = mem::replace(&mut self.workers[id].room, room);
        self.needs_dispatch |= room.max(before) != before;
    }

    pub(crate) fn note_verdicts(&mut self, resource: Resource, verdicts: &[Verdict]) {
        let (settings, before) = (self.rules.overcommit, self.multiple(resource));
        let new = || Calibration::new(settings, before);
        let calibration = self.calibrations[resource].get_or_insert_with(new);
        let mut score = Score::default();
        for verdict in verdicts {
            calibration.learn(self.now, verdict);
            score += Score::from(*verdict);
        }
        self.out.records.push(Record::Peaks { at: self.now, resource, score });
        let multiple = calibration.multiple();
        if multiple != before {
            self.predictor.margins.set(MARGINS[resource], multiple.as_f64().ln());
            self.record_history();
            (0..self.workers.next_id().0).for_each(|id| self.send_terms(WorkerId(id)));
        }
    }

    /// `None` until the job's class is known.
    #[inline]
    pub(crate) fn expected(&self, job: &LiveJob) -> Option<Expected> {
        let (limit, risk) = (Load::of(&job.spec.request), self.rules.overcommit.risk);
        self.rules.watches.then(|| self.predictor.expected(&job.outlook.classes, limit, risk))?
    }

    /// Whether a task that books its memory could start there without endangering those that haven't.
    /// That only decides between workers.
    #[inline]
    pub(crate) fn spares_evictable(&self, job: &LiveJob, id: WorkerId) -> bool {
        let worker = &self.workers[id];
        worker.evictable == 0 || worker.spares_evictable(self.expected_or_request(job))
    }

    /// Of the workers where the job's next task could reclaim, the one with the most memory to spare.
    /// But tasks that wait for a link leave much unused, and would draw more of their kind. So the
    /// workers with the quietest links come first.
    pub(crate) fn reclaimed_seat(
        &self,
        job: &LiveJob,
        reservation: Option<&Reservation>,
    ) -> Option<(WorkerId, Reclaimed)> {
        if !self.rules.overcommit.enabled || must_book(job).is_some() {
            return None;
        }
        let expected = self.expected_or_request(job);
        let seats = self.reclaimable(job).filter(|(worker, reclaimed)| {
            let booked = reclaimed.booked(job.spec.request.clone());
            let is_reserved = |it: &Reservation| {
                it.limit(self.now, &job.spec, worker.id).is_some_and(|spare| !booked.fits_in(spare))
                    || reclaimed.mem && self.would_be_crowded_out(it, job, worker)
            };
            reclaimed.fits(expected, worker.room)
                && worker.spares_evictable(expected)
                && worker.has_room_for(&booked)
                && worker.pipeline.len() == 0
                && !reservation.is_some_and(is_reserved)
                && self.room_in_plan_for(job, &booked, worker.id, false) > 0
                && self.harm_to_booked(job, worker, *reclaimed).is_none()
        });
        let rank = |it: &Worker| (Reverse(self.arbiter.users_of_links(it.id)), it.room.mem);
        seats.max_by_key(|(worker, _)| rank(worker)).map(|(worker, it)| (worker.id, it))
    }

    pub(crate) fn expected_or_request(&self, job: &LiveJob) -> Load {
        self.expected(job).map_or(Load::of(&job.spec.request), |expected| expected.peak)
    }

    /// A probed worker's own queue decides what starts there.
    pub(crate) fn is_overcommitted(&self, worker: &Worker) -> bool {
        self.rules.overcommit.enabled && worker.is_watched && !worker.is_probed
    }

    /// The workers where the job lacks only CPUs or memory, with what it would have to reclaim.
    fn reclaimable(&self, job: &LiveJob) -> impl Iterator<Item = (&Worker, Reclaimed)> {
        let request = &job.spec.request;
        let open = self.workers.iter().filter(|it| it.is_open() && self.is_overcommitted(it));
        open.filter_map(|worker| {
            let free = worker.free();
            let cpu = request.cpus > free.cpus;
            // More tasks that book no memory take more of it, so the extra ones must be evictable.
            let reclaimed =
                Reclaimed { cpu, mem: request.mem > free.mem || cpu && request.mem.0 == 0 };
            let fits = request.fits_in(&worker.capacity)
                && reclaimed.booked(request.clone()).fits_in(&free);
            (reclaimed.any() && fits).then_some((worker, reclaimed))
        })
    }

    /// The kernel's scores can't put a task with no limit safely after those on reclaimed memory, since
    /// they must also put it before those that have booked.
    fn harm_to_booked(&self, job: &LiveJob, worker: &Worker, it: Reclaimed) -> Option<NoReclaim> {
        let mut cpus = job.spec.request.cpus.0;
        for ((id, _), held) in worker.tasks.iter() {
            let other = &self.jobs[&id];
            let is_precious = held.tries.was_evicted || is_never_evicted(other);
            if it.mem && is_precious && other.spec.request.mem.0 == 0 {
                return Some(NoReclaim::Endangers);
            }
            cpus += if held.holder.reclaimed.cpu { other.spec.request.cpus.0 } else { 0 };
        }
        (it.cpu && cpus > MOST_RECLAIMED_CPUS * worker.capacity.cpus.0).then_some(NoReclaim::CpuCap)
    }

    /// Whether the task would likely be evicted for the job with the reservation, once that starts.
    fn would_be_crowded_out(
        &self,
        reservation: &Reservation,
        job: &LiveJob,
        worker: &Worker,
    ) -> bool {
        let Some(spare) = reservation.limit(self.now, &job.spec, worker.id) else { return false };
        let holder = &self.jobs[&reservation.job];
        let evictable = worker.tasks.iter().filter(|(_, held)| held.holder.reclaimed.mem);
        let jobs = evictable.map(|((id, _), _)| &*self.jobs[&id]).chain([job, holder]);
        let needed: u64 = jobs.map(|job| self.expected_or_request(job).mem.0).sum();
        reservation.start <= self.now || needed > spare.mem.0 + holder.spec.request.mem.0
    }

    fn multiple(&self, resource: Resource) -> Multiple {
        let stored = || Multiple::from_f64(self.predictor.margins.factor(MARGINS[resource]));
        self.calibrations[resource].as_ref().map_or_else(stored, Calibration::multiple)
    }
}

impl Worker {
    fn spares_evictable(&self, expected: Load) -> bool {
        self.evictable == 0 || expected.mem <= self.room.mem
    }
}

fn is_never_evicted(job: &LiveJob) -> bool {
    !job.spec.requeue || job.spec.interactive || job.spec.gang || job.open_promise().is_some()
}

/// Why the job's next task must not be put where it could be evicted.
fn must_book(job: &LiveJob) -> Option<NoReclaim> {
    if is_never_evicted(job) {
        return Some(NoReclaim::MustNotBeEvicted);
    }
    job.again.values().next().filter(|tries| tries.was_evicted).map(|_| NoReclaim::WasEvicted)
}
