//! The simulated users of MRM: which of them are in a hurry, what they buy, and what they are told.

use std::time::Duration;

use dunlin_core::{
    Bid, Credits, Instant, JobId, JobSpec, Offer, Policy, Scheduler, Settings, Share, SimSettings,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::trace::{Details, Trace};

/// What passed between one job's owner and the scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dealings {
    pub is_urgent: bool,
    pub promise: Option<Offer>,
    /// The 95% estimate at submit, and the one that time limits alone give.
    pub finish_by: Option<Instant>,
    pub finish_by_limits: Option<Instant>,
}

/// For each step of the ladder of offers, the sums over all quotes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceCurve(Vec<Step>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Step {
    quotes: f64,
    delay: f64,
    price: f64,
}

pub(super) struct Users {
    policy: Policy,
    settings: SimSettings,
    /// Apart from other draws, so that the same jobs are urgent under every policy.
    draws: ChaCha8Rng,
    /// By job. Empty if there is nothing to tell.
    pub(super) dealings: Vec<Dealings>,
    pub(super) prices: PriceCurve,
    untold: Vec<JobId>,
}

impl PriceCurve {
    /// The mean seconds after the earliest offer, and the mean price as a share of that one's.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().map(|step| (step.delay / step.quotes, step.price / step.quotes))
    }

    fn add(&mut self, offers: &[Offer]) {
        let Some(first) = offers.first().filter(|first| first.price > Credits(0)) else { return };
        self.0.resize(self.0.len().max(offers.len()), Step::default());
        for (step, offer) in self.0.iter_mut().zip(offers) {
            step.quotes += 1.0;
            step.delay += (offer.deadline - first.deadline).as_secs_f64();
            step.price += offer.price.as_f64() / first.price.as_f64();
        }
    }
}

impl Users {
    pub(super) fn new(trace: &Trace, settings: &Settings, seed: u64) -> Self {
        let (policy, settings) = (settings.rules.policy, settings.sim);
        let mut draws = ChaCha8Rng::seed_from_u64(seed);
        draws.set_stream(1);
        let has_dealings = policy == Policy::Mrm
            || settings.quote_all
            || settings.urgent != Share::default()
            || trace.has_deadlines();
        let dealings = vec![Dealings::default(); if has_dealings { trace.jobs.len() } else { 0 }];
        Self {
            policy,
            settings,
            draws,
            dealings,
            prices: PriceCurve::default(),
            untold: Vec::new(),
        }
    }

    /// A job buys the deadline that the trace gives it. Otherwise the urgent buy one under `auto`,
    /// and under `mrm` so do all whose wishes are not on record. Returns whether the job was taken,
    /// with a promise or without.
    pub(super) fn submit(
        &mut self,
        now: Instant,
        id: JobId,
        mut spec: JobSpec,
        details: &Details,
        to: &mut Scheduler,
    ) -> bool {
        let Some(dealings) = self.dealings.get_mut(id.0 as usize) else {
            return to.submit(now, id, spec, None).is_ok();
        };
        dealings.is_urgent = self.draws.random_bool(self.settings.urgent.as_fraction());
        let tolerance = self.settings.patience.mul_f64(self.draws.random());
        let patience = if dealings.is_urgent { Duration::ZERO } else { tolerance };
        self.untold.extend(self.settings.quote_all.then_some(id));
        if self.policy == Policy::Priority && dealings.is_urgent {
            spec.priority = spec.priority.saturating_add(1);
        }
        let shops = dealings.is_urgent || self.policy == Policy::Mrm && !details.is_recorded();
        let bid = details.deadline.map(|at| Bid::Deadline { at, max_price: None });
        if let Some(bid) = bid.or(shops.then_some(Bid::Patience(patience)))
            && let Ok((bought, quote)) = to.buy(now, id, spec.clone(), bid)
        {
            dealings.promise = Some(bought);
            self.prices.add(&quote.offers);
            return true;
        }
        to.submit(now, id, spec, None).is_ok()
    }

    /// Call it after the poll that follows a submit, which is when a live user gets the answer.
    #[inline]
    pub(super) fn hear_estimates(&mut self, now: Instant, from: &Scheduler) {
        while let Some(id) = self.untold.pop() {
            let dealings = &mut self.dealings[id.0 as usize];
            dealings.finish_by = from.estimate(now, id).ok().map(|estimate| estimate.finish_by);
            dealings.finish_by_limits = from.finish_by_limits(now, id);
        }
    }
}
