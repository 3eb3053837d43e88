//! Quoting deadlines, and selling one.

use std::time::Duration;

use super::running_tasks::LAUNCH;
use crate::mrm::{Slot, Tender};
use crate::scheduler::{Refusal, Scheduler};
use crate::units::{MAX_DURATION, scaled};
use crate::{
    Balance, Bid, Credits, Instant, JobId, JobSpec, Margin, Offer, Prediction, Promise,
    PromiseState, Record, Resources, StoredJob, UserId,
};

/// Under `auto`, tasks that yield to a promised one still take up to a sixth of its CPU time.
const SLOWDOWN_ON_TOP: f64 = 1.2;
/// The share of its bound by which a promise is padded, unless misses have shown better.
const PADDING: f64 = 0.5;
/// In every promise, for timers and a busy server.
const LEAST_PADDING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quote {
    /// By rising deadline and falling price. There is at least one.
    pub offers: Vec<Offer>,
    /// The earliest deadline moves with the clock, so add this to any that a person is shown.
    pub grace: Duration,
    /// For one task.
    pub runtime: Prediction,
}

/// What a promise for a job would be built from.
struct Draft {
    tender: Tender,
    runtime: Prediction,
    task_time: Duration,
    padding: Duration,
}

impl Scheduler {
    pub fn quote(&self, now: Instant, spec: &JobSpec) -> Result<Quote, Refusal> {
        Ok(self.quote_for(&self.terms(now, JobId(0), spec)?, Instant::NEVER))
    }

    /// As [`submit`](Self::submit), with a promise. The charge is among this step's records.
    /// Returns what it bought and the quote, which for a deadline leaves out the later offers.
    pub fn buy(
        &mut self,
        now: Instant,
        id: JobId,
        spec: JobSpec,
        bid: Bid,
    ) -> Result<(Offer, Quote), Refusal> {
        self.now = now;
        let terms = self.terms(now, id, &spec)?;
        let until = if let Bid::Deadline { at, .. } = bid { at } else { Instant::NEVER };
        let quote = self.quote_for(&terms, until);
        let offer = choose(now, &quote, bid)?;
        let balance = self.balance(now, spec.origin.user);
        if offer.price > balance.credits() {
            return Err(Refusal::NoCredits { price: offer.price, balance, now });
        }
        self.charge(spec.origin.user, offer.price.0.cast_signed());
        self.accept(id, spec, terms, offer);
        Ok((offer, quote))
    }

    pub fn balance(&self, now: Instant, user: UserId) -> Balance {
        self.accounts.balance(now, user, self.rules.credits, self.workers.total.cpus)
    }

    /// Under `mrm` a job that asks for no deadline gets the last on offer, for nothing. One that
    /// can't be promised any is handed back, as is one that a reserve of GPUs serves sooner.
    pub(crate) fn promise_unasked(&mut self, id: JobId, spec: JobSpec) -> Option<JobSpec> {
        if self.has_gpu_reserve() && self.is_short_gpu_job(&spec) {
            return Some(spec);
        }
        let Ok(terms) = self.terms(self.now, id, &spec) else { return Some(spec) };
        let due = if self.rules.pricing { terms.tender.last_due() } else { terms.tender.end };
        let offer = Offer { deadline: due + terms.padding, price: Credits(0) };
        self.accept(id, spec, terms, offer);
        None
    }

    /// All of the job's tasks that wait, as one slot that has no place yet.
    pub(crate) fn slot_for(&self, job: JobId, spec: &JobSpec, task_time: Duration) -> Slot {
        let parents = spec.dependencies.iter().filter_map(|it| self.jobs.get(&it.on));
        let ends = parents.filter_map(|parent| Some(parent.promise?.deadline));
        Slot {
            job,
            request: self.request_of(spec),
            tasks: spec.tasks,
            task_time,
            not_before: ends.max().unwrap_or_default(),
            due: Instant::NEVER,
            start: Instant::NEVER,
        }
    }

    /// What the plan allows a task with this bound.
    pub(crate) fn task_time(&self, bound: Duration) -> Duration {
        scaled(bound, if self.auto.is_some() { SLOWDOWN_ON_TOP } else { 1.0 }) + LAUNCH
    }

    /// A refund is negative.
    pub(crate) fn charge(&mut self, user: UserId, by: i64) {
        if by != 0 {
            let balance = self.balance(self.now, user);
            self.out.records.push(self.accounts.charge(self.now, user, balance, by));
        }
    }

    fn terms(&self, now: Instant, id: JobId, spec: &JobSpec) -> Result<Draft, Refusal> {
        self.check_promisable(now, spec)?;
        let runtime = self.outlook(now, spec).firm.ok_or(Refusal::NoBasis)?;
        let task_time = self.task_time(runtime.bound);
        let all = self.slot_for(id, spec, task_time);
        let prospects = self.prospects(now, &all);
        if prospects.is_empty() {
            let mixed =
                self.workers.iter().find(|it| it.is_open() && all.request.fits_in(&it.capacity));
            return Err(
                mixed.map_or(Refusal::NoWorker, |it| Refusal::MixedGpus(it.stored.name.clone()))
            );
        }
        let all_end = prospects.iter().all(|it| self.workers[it.worker].stored.closes().is_some());
        let why = || if all_end { Refusal::WorkersEnd } else { self.why_never(now, &spec.request) };
        let tender = Tender::new(prospects, &all, spec.max_running).ok_or_else(why)?;
        if tender.end - now > MAX_DURATION {
            return Err(Refusal::TooLong);
        }
        Ok(Draft { tender, runtime, task_time, padding: self.padding(runtime, spec.time_limit) })
    }

    fn check_promisable(&self, now: Instant, spec: &JobSpec) -> Result<(), Refusal> {
        if !self.rules.policy.promises() {
            return Err(Refusal::NoPromises(self.rules.policy));
        } else if spec.gang {
            return Err(Refusal::Gang);
        } else if spec.preemptible {
            return Err(Refusal::Preemptible);
        }
        self.check_size(spec)?;
        self.check_promised_quota(spec)?;
        if let Some(parent) = spec.dependencies.iter().find(|it| self.awaited.contains_key(&it.on))
        {
            return Err(Refusal::UnpromisedDependency(parent.on));
        }
        let mut parents = spec.dependencies.iter().filter_map(|it| self.jobs.get(&it.on));
        let unsure = parents.find(|it| it.open_promise().is_none() || self.is_at_risk(now, it.id));
        unsure.map_or(Ok(()), |parent| Err(Refusal::UnpromisedDependency(parent.id)))
    }

    /// Names the job that holds most of what is lacking for ever.
    fn why_never(&self, now: Instant, request: &Resources) -> Refusal {
        let tasks = self.workers.iter().flat_map(|worker| worker.tasks.iter());
        let lasting = tasks.map(|((id, _), granted)| (&self.jobs[&id], granted));
        let lasting = lasting.filter(|(job, it)| self.planned_end(now, job, it) == Instant::NEVER);
        let total = &self.workers.total;
        let overlap = |held: &Resources| {
            let amounts = held.amounts_of(total).zip(request.amounts_of(total));
            amounts.filter(|(held, wanted)| *held > 0 && *wanted > 0).count()
        };
        let holder =
            lasting.map(|(job, _)| job).max_by_key(|job| (overlap(&job.spec.request), job.id));
        holder
            .map(|job| job.id)
            .or(self.claim().map(|it| it.job))
            .map_or(Refusal::TooLong, Refusal::HeldForEver)
    }

    /// An owner's estimate has a margin of its own, so only what was learned gets the learned one.
    fn padding(&self, runtime: Prediction, limit: Option<Duration>) -> Duration {
        let margins = &self.predictor.margins;
        let share = if runtime.is_learned() { margins.factor(Margin::Promise) } else { PADDING };
        let left = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(runtime.bound));
        scaled(runtime.bound, share).min(left) + LEAST_PADDING
    }

    /// With the earliest offer, and the others up to `until`.
    fn quote_for(&self, Draft { tender, runtime, padding, .. }: &Draft, until: Instant) -> Quote {
        let mut offers = vec![Offer { deadline: tender.end + *padding, price: Credits(0) }];
        if self.rules.pricing && offers[0].deadline <= until {
            let priced = tender.offers(*padding, &self.workers.total);
            offers = priced.take_while(|offer| offer.deadline <= until).collect();
        }
        Quote { offers, grace: tender.grace(), runtime: *runtime }
    }

    fn accept(&mut self, id: JobId, spec: JobSpec, terms: Draft, Offer { deadline, price }: Offer) {
        let Draft { tender, task_time, padding, .. } = terms;
        let promise = Promise { deadline, price, state: PromiseState::Open, task_time, padding };
        self.out.records.push(Record::Promise { job: id, promise });
        self.admit(StoredJob { promise: Some(promise), ..StoredJob::new(id, spec) });
        self.book_slots(id, tender, promise.due());
        self.settle(id);
        self.unannounced.extend(self.rules.announces.then_some(id));
    }
}

fn choose(now: Instant, Quote { offers, grace, .. }: &Quote, bid: Bid) -> Result<Offer, Refusal> {
    let (first, last) = (offers[0], offers[offers.len() - 1]);
    match bid {
        Bid::Deadline { at, .. } if at < first.deadline => {
            Err(Refusal::Infeasible { earliest: first.deadline + *grace, now })
        }
        Bid::Deadline { max_price: Some(most), .. } if last.price > most => {
            Err(Refusal::TooDear { price: last.price, most })
        }
        Bid::Deadline { at, .. } => Ok(Offer { deadline: at, ..last }),
        Bid::Patience(patience) => {
            let bearable = offers.iter().filter(|it| it.deadline <= first.deadline + patience);
            Ok(bearable.min_by_key(|offer| offer.price).copied().unwrap_or(first))
        }
    }
}
