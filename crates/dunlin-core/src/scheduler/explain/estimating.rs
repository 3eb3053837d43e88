//! When each job should end: its running tasks by their age, and the rest by a [`FinishForecast`].
//!
//! What overtakes a job later can't be foreseen. A margin stands for that, and learns from the
//! finishes that were announced at submit.

use std::mem;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::predict::{FinishForecast, WaitingTasks};
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::{Booking, LiveJob};
use crate::scheduler::workers::Worker;
use crate::units::scaled;
use crate::{Affinity, Basis, Instant, JobId, Margin, Prediction, Resources, WEIGHT_RATIO};

/// A forecast serves for this long for each job in it, so that a long queue is not worked through
/// at every submit. Jobs that come meanwhile are put at its end.
const SHELF_LIFE_PER_JOB: Duration = Duration::from_micros(100);
/// For starting a process, and for a busy machine.
const SLACK: Duration = Duration::from_millis(500);
/// Each costs a pass over the workers. Jobs with yet other needs are taken to suit any worker.
const MOST_AFFINITIES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub finish: Instant,
    /// 95% of jobs end by this.
    pub finish_by: Instant,
    /// For one task.
    pub runtime: Prediction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoEstimate {
    Ended,
    Suspended,
    /// It has no history, no estimate and no time limit.
    NoBasis,
    /// It waits for work that has none of those, or for a worker.
    UnknownWait,
}

/// How long every task is taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lengths {
    Likely,
    Bound,
    Limit,
}

#[derive(Debug)]
struct Projection {
    good_until: Instant,
    forecast: FinishForecast,
    /// For promised jobs under `auto`, which can take the CPUs of tasks of unknown length.
    on_top: Option<FinishForecast>,
    /// For short GPU jobs: the reserves alone, which no other job can keep from them.
    in_reserve: Option<FinishForecast>,
    /// For jobs that need labels or a kind of GPU: the workers that have those, alone.
    among_suitable: FxHashMap<Affinity, FinishForecast>,
    finishes: FxHashMap<JobId, Instant>,
}

/// Some workers' capacity, until when each part of it is held, and when each job's tasks there end.
#[derive(Default)]
struct Occupancy {
    total: Resources,
    held: Vec<(Instant, Resources)>,
    ends: FxHashMap<JobId, Vec<Instant>>,
}

/// The latest for each of the [`Lengths`].
#[derive(Debug, Default)]
pub(crate) struct Forecasts([Option<Projection>; 3]);

/// A task that has its CPUs, or is about to.
#[derive(Clone, Copy)]
struct Going {
    job: JobId,
    served: Duration,
    yielding_for: Duration,
}

impl Scheduler {
    pub fn estimate(&self, now: Instant, id: JobId) -> Result<Estimate, NoEstimate> {
        let job = self.jobs.get(&id).filter(|job| job.progress.closed.is_none());
        let job = job.ok_or(NoEstimate::Ended)?;
        if job.progress.suspended {
            return Err(NoEstimate::Suspended);
        }
        let runtime = self.prediction(now, job).ok_or(NoEstimate::NoBasis)?;
        let [likely, bound] = [Lengths::Likely, Lengths::Bound].map(|it| self.finish(now, job, it));
        let margin = self.predictor.margins.factor(margin_of(job));
        let mut finish_by = now + scaled(bound - now, margin) + SLACK;
        if likely == Instant::NEVER {
            return Err(NoEstimate::UnknownWait);
        } else if let Some(promise) = job.open_promise().filter(|_| !self.is_at_risk(now, id)) {
            finish_by = finish_by.min(promise.deadline);
        }
        Ok(Estimate { finish: likely.min(finish_by), finish_by, runtime })
    }

    /// What other schedulers can say: the finish if every task ran to its time limit.
    pub fn finish_by_limits(&self, now: Instant, id: JobId) -> Option<Instant> {
        let finish = self.finish(now, self.jobs.get(&id)?, Lengths::Limit);
        (finish != Instant::NEVER).then_some(finish + SLACK)
    }

    /// Notes what the owners of new jobs are about to be told, to be judged at the end.
    pub(crate) fn announce(&mut self) {
        for id in mem::take(&mut self.unannounced) {
            if let Ok(estimate) = self.estimate(self.now, id)
                && let Some(job) = self.jobs.get_mut(&id)
            {
                job.outlook.announced = Some((estimate.finish_by, margin_of(job)));
            }
        }
    }

    /// As of now. A model is too slow to ask again for every job in the queue.
    pub(crate) fn prediction(&self, now: Instant, job: &LiveJob) -> Option<Prediction> {
        let (outlook, limit) = (&job.outlook, job.spec.time_limit);
        match outlook.predicted {
            Some(modelled) if modelled.basis == Basis::Features => Some(modelled),
            _ if self.rules.learns => self.predictor.predict(now, &outlook.classes, limit),
            _ => Prediction::stated(job.spec.estimate, limit),
        }
    }

    fn finish(&self, now: Instant, job: &LiveJob, lengths: Lengths) -> Instant {
        let ends = self.running_ends(now, job, lengths);
        let running = ends.iter().copied().fold(now, Instant::max);
        if job.waiting() == 0 && ends.len() == job.granted as usize {
            return running;
        }
        let cached = &mut self.forecasts.borrow_mut().0[lengths as usize];
        let lacks_promises =
            |it: &Projection| job.is_planned && self.auto.is_some() && it.on_top.is_none();
        cached.take_if(|projection| projection.good_until < now || lacks_promises(projection));
        let projection = cached.get_or_insert_with(|| self.work_out(now, lengths));
        let known = projection.finishes.get(&job.id).copied();
        known.unwrap_or_else(|| self.append(now, projection, job, &ends, lengths)).max(running)
    }

    /// Of the open workers, and their cards, that would do for a task with this affinity.
    fn occupancy(&self, now: Instant, lengths: Lengths, affinity: &Affinity) -> Occupancy {
        let Occupancy { mut total, mut held, mut ends } = Occupancy::default();
        let suits = |it: &Worker| affinity.could_use(it.capacity.named.affinity());
        for worker in self.workers.iter().filter(|worker| worker.is_open() && suits(worker)) {
            let mut capacity = worker.capacity.clone();
            if self.has_gpu_reserve() {
                capacity.named.set_long_gpus(Some(capacity.gpus - capacity.gpu_reserve()));
            }
            capacity.gpus = capacity.gpus.min(affinity.usable_cards(capacity.named.affinity()));
            total += &capacity;
            for going in self.going_on(now, worker) {
                let end = self.end_of(now, going, lengths);
                held.push((end, self.jobs[&going.job].spec.request.clone()));
                ends.entry(going.job).or_default().push(end);
            }
            let suspended = worker.tasks.iter().filter(|(_, it)| it.booking == Booking::AllButCpus);
            let kept = |job: JobId| self.jobs[&job].spec.request.without_cpus();
            held.extend(suspended.map(|((job, _), _)| (Instant::NEVER, kept(job))));
        }
        Occupancy { total, held, ends }
    }

    fn work_out(&self, now: Instant, lengths: Lengths) -> Projection {
        let Occupancy { total, held, ends } = self.occupancy(now, lengths, &Affinity::default());
        let mut projection = Projection {
            good_until: now + SHELF_LIFE_PER_JOB * (self.jobs.len() + held.len()) as u32,
            on_top: (self.auto.is_some() && !self.planned.is_empty()).then(|| {
                FinishForecast::new(
                    now,
                    total.clone(),
                    &held.iter().map(without_endless_cpus).collect::<Vec<_>>(),
                )
            }),
            in_reserve: self.has_gpu_reserve().then(|| self.forecast_reserves(now, lengths)),
            forecast: FinishForecast::new(now, total, &held),
            among_suitable: FxHashMap::default(),
            finishes: FxHashMap::default(),
        };
        let (mut jobs, turn) = (Vec::from_iter(self.jobs.values()), self.likely_turns());
        jobs.sort_by_cached_key(|job| turn(job));
        for job in jobs {
            let ends = ends.get(&job.id).map_or(&[][..], Vec::as_slice);
            self.append(now, &mut projection, job, ends, lengths);
        }
        projection
    }

    fn forecast_reserves(&self, now: Instant, lengths: Lengths) -> FinishForecast {
        let (mut total, mut held) = (0, Vec::new());
        for worker in
            self.workers.reserving.keys().map(|id| &self.workers[*id]).filter(|it| it.is_open())
        {
            total += worker.capacity.gpu_reserve();
            for going in self.going_on(now, worker) {
                let spec = &self.jobs[&going.job].spec;
                held.extend(
                    self.is_short_gpu_job(spec)
                        .then(|| (self.end_of(now, going, lengths), gpus(spec.request.gpus))),
                );
            }
            held.extend(self.lent_gpus_on(now, worker).into_iter().map(|back| (back, gpus(1))));
        }
        FinishForecast::new(now, gpus(total), &held)
    }

    /// `running` is when the job's running tasks end.
    fn append(
        &self,
        now: Instant,
        Projection { forecast, on_top, in_reserve, among_suitable, finishes, .. }: &mut Projection,
        job: &LiveJob,
        running: &[Instant],
        lengths: Lengths,
    ) -> Instant {
        let end_of = |parent: &JobId| match (finishes.get(parent), self.jobs.get(parent)) {
            (Some(finish), _) => *finish,
            (None, Some(parent)) if parent.waiting() == 0 => {
                self.running_ends(now, parent, lengths).into_iter().fold(now, Ord::max)
            }
            // It has tasks queued, or a dispatcher keeps it.
            _ => Instant::NEVER,
        };
        let ready = if job.progress.suspended { Instant::NEVER } else { now };
        let tasks = (job.waiting() + job.granted).saturating_sub(running.len() as u32);
        let tasks = if job.progress.closed.is_none() { tasks } else { 0 };
        let demand = WaitingTasks {
            request: &job.spec.request,
            tasks,
            task_time: (tasks > 0)
                .then(|| self.length(now, job, Duration::ZERO, lengths))
                .flatten(),
            not_before: job.waits_for.iter().map(end_of).fold(ready, Instant::max),
            max_running: job.spec.max_running,
            running,
        };
        let suitable = self.forecast_among_suitable(now, among_suitable, demand.request, lengths);

        let sooner = on_top.as_mut().filter(|_| job.is_planned).map(|it| it.place(demand));
        let reserved = in_reserve
            .as_mut()
            .filter(|_| self.has_reserve_for(job))
            .map(|it| it.place(WaitingTasks { request: &gpus(demand.request.gpus), ..demand }));
        // A job that no worker suits holds up no other.
        let in_turn = match suitable {
            Some(suitable) if suitable.seats_for(demand.request) == 0 => Instant::NEVER,
            Some(suitable) => suitable.place(demand).max(forecast.place(demand)),
            None => forecast.place(demand),
        };
        let finish = sooner.into_iter().chain(reserved).fold(in_turn, Instant::min);
        *finishes.entry(job.id).or_insert(running.iter().copied().fold(finish, Instant::max))
    }

    fn forecast_among_suitable<'a>(
        &self,
        now: Instant,
        known: &'a mut FxHashMap<Affinity, FinishForecast>,
        request: &Resources,
        lengths: Lengths,
    ) -> Option<&'a mut FinishForecast> {
        let affinity = Some(request.named.affinity()).filter(|it| it.is_choosy())?;
        let affinity = Affinity { user: None, ..affinity.clone() };
        if !known.contains_key(&affinity) && known.len() < MOST_AFFINITIES {
            let Occupancy { total, held, .. } = self.occupancy(now, lengths, &affinity);
            known.insert(affinity.clone(), FinishForecast::new(now, total, &held));
        }
        known.get_mut(&affinity)
    }

    fn running_ends(&self, now: Instant, job: &LiveJob, lengths: Lengths) -> Vec<Instant> {
        let going = self.workers.iter().flat_map(|worker| self.going_on(now, worker));
        let own = going.filter(|going| going.job == job.id).take(job.granted as usize);
        own.map(|going| self.end_of(now, going, lengths)).collect()
    }

    /// Under `auto` the lanes know how much of a task's age it has spent yielding.
    fn going_on(&self, now: Instant, worker: &Worker) -> impl Iterator<Item = Going> {
        let seated = self.auto.iter().flat_map(move |auto| auto.service_on(now, worker.id));
        let booked = self.auto.is_none().then(|| worker.tasks.iter()).into_iter().flatten();
        let booked = booked.filter(|(_, held)| held.booking == Booking::Whole);
        seated
            .chain(booked.map(move |((job, _), held)| (job, now - held.since, Duration::ZERO)))
            .map(|(job, served, yielding_for)| Going { job, served, yielding_for })
    }

    /// A yield is expected to go on for as long as it has, and at worst for ten times that.
    fn end_of(&self, now: Instant, going: Going, lengths: Lengths) -> Instant {
        let Going { job, served, yielding_for } = going;
        let length = self.length(now, &self.jobs[&job], served, lengths);
        now.after(length.map(|length| {
            let (left, ratio) = (length.saturating_sub(served), WEIGHT_RATIO as u32);
            let pause =
                if lengths == Lengths::Likely { yielding_for } else { yielding_for * ratio };
            left + pause.min(left * ratio)
        }))
    }

    /// Of a task that has run for this long.
    fn length(&self, now: Instant, job: &LiveJob, age: Duration, of: Lengths) -> Option<Duration> {
        let limit = job.spec.time_limit;
        if of == Lengths::Limit {
            return limit;
        }
        let Prediction { likely, bound, .. } = self.prediction(now, job)?;
        let bound = if age < bound { bound } else { age * 2 }.min(limit.unwrap_or(Duration::MAX));
        Some(match of {
            Lengths::Likely if age < likely => likely,
            Lengths::Likely => (age + bound) / 2,
            _ => bound,
        })
    }
}

fn gpus(gpus: u64) -> Resources {
    Resources { gpus, ..Resources::default() }
}

fn without_endless_cpus((until, amount): &(Instant, Resources)) -> (Instant, Resources) {
    (*until, if *until == Instant::NEVER { amount.without_cpus() } else { amount.clone() })
}

fn margin_of(job: &LiveJob) -> Margin {
    if job.waiting() == 0 { Margin::Started } else { Margin::Waiting }
}
