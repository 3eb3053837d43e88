//! What a job waits for. The answer comes from the same tests that dispatch applies.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::live_job::LiveJob;
use super::workers::Worker;
use super::{Refusal, Scheduler};
use crate::{Instant, JobId, Length, Shortfall};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Every task that is left is with a worker.
    Nothing,
    /// It starts nothing more, and its last processes are being ended.
    Ending,
    Suspended,
    Dependencies(Vec<JobId>),
    /// As many of its tasks run as it allows.
    OwnLimit(u32),
    /// No worker that could hold it is connected.
    NoWorker,
    /// The workers have shrunk since it was accepted.
    TooLarge(Refusal),
    /// It books no memory, and the worker has little left.
    MemoryShort {
        worker: String,
    },
    /// `holder` is the job that holds most of what is lacking, and `before` counts earlier jobs.
    Resources {
        worker: String,
        shortfall: Shortfall,
        holder: Option<JobId>,
        before: usize,
    },
    /// There is room, but it is kept for an earlier job, due at `start` if that is known.
    Reserved {
        worker: String,
        job: JobId,
        start: Option<Instant>,
    },
    /// There is room, but its probes wait `behind` an earlier job that doesn't fit or, if it
    /// `is_long`, stay out of the reserve.
    Probes {
        is_long: bool,
        behind: Option<JobId>,
    },
    /// There is room, but the policy is `fifo`, or it is further down than backfill looks.
    Queue {
        before: usize,
    },
}

impl Scheduler {
    /// `None` if the job has ended.
    pub fn why(&self, id: JobId) -> Option<Wait> {
        let job = self.jobs.get(&id)?;
        Some(if job.progress.closed.is_some() {
            Wait::Ending
        } else if job.progress.suspended {
            Wait::Suspended
        } else if !job.waits_for.is_empty() {
            Wait::Dependencies(job.waits_for.clone())
        } else if !job.has_waiting_tasks() && job.progress.running == job.granted {
            Wait::Nothing
        } else if job.has_waiting_tasks() && job.is_at_its_limit() {
            Wait::OwnLimit(job.granted)
        } else if let Err(refusal) = self.check_size(&job.spec.request) {
            Wait::TooLarge(refusal)
        } else {
            self.why_no_room(job)
        })
    }

    fn why_no_room(&self, job: &LiveJob) -> Wait {
        let request = &job.spec.request;
        let could_hold = |worker: &&Worker| worker.is_open() && request.fits_in(&worker.capacity);
        let nearest = self.workers.iter().filter(could_hold).max_by_key(|worker| {
            (request.fits_in(&worker.free()), worker.free().cpus, Reverse(worker.id))
        });
        let Some(nearest) = nearest else { return Wait::NoWorker };
        let rank = job.queued_as.unwrap_or(job.rank());
        let (worker, before) = (nearest.name.clone(), self.queue.count_before(rank));

        if !job.has_waiting_tasks() && nearest.pipeline.len() == 0 {
            Wait::Nothing
        } else if let Some(shortfall) = request.shortfall(&nearest.free()) {
            let holder = self.largest_holder(nearest, &shortfall);
            Wait::Resources { worker, shortfall, holder, before }
        } else if nearest.lacks_memory_for(request) {
            Wait::MemoryShort { worker }
        } else if let Some(hawk) = self.hawk.as_ref().filter(|_| nearest.is_probed) {
            let is_stuck = |other: &JobId| {
                *other < job.id && !nearest.has_room_for(&self.jobs[other].spec.request)
            };
            let behind =
                self.queue.heads_after(None).map(|(rank, _)| rank.job).filter(is_stuck).min();
            Wait::Probes { is_long: hawk.length_of(&job.spec) != Length::Short, behind }
        } else if let Some(held) = &self.reservation
            && held.forbids(self.now, &job.spec, nearest.id)
        {
            let start = Some(held.start).filter(|start| *start != Instant::NEVER);
            Wait::Reserved { worker, job: held.job, start }
        } else {
            Wait::Queue { before }
        }
    }

    fn largest_holder(&self, worker: &Worker, of: &Shortfall) -> Option<JobId> {
        let mut held = BTreeMap::<JobId, u64>::new();
        for ((id, _), granted) in worker.tasks.iter() {
            let booked = granted.booking.of(&self.jobs[&id].spec.request);
            *held.entry(id).or_default() += of.amount_in(&booked);
        }
        held.into_iter().max_by_key(|(id, amount)| (*amount, Reverse(*id))).map(|(id, _)| id)
    }
}
