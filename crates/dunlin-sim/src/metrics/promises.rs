//! How what users were told compares with what then happened.

use dunlin_core::Instant;
use serde::Serialize;

use super::{Distribution, between};
use crate::replay::{Dealings, Span};

const CHART_POINTS: usize = 300;

/// A job that ran: when it came, what it was told, and how it went.
pub(super) type Story = (Instant, Dealings, Span);

/// The urgent jobs, or the tolerant ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct JobGroup {
    pub wait: Distribution,
    pub promised: u64,
    pub kept: u64,
    /// From submit to the deadline.
    pub quote: Distribution,
    /// The share of the quote that was left at the finish. A loose promise is easy to keep.
    pub earliness: Distribution,
    pub price: Distribution,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Estimates {
    #[serde(flatten)]
    pub at_95: Accuracy,
    pub from_limits: Accuracy,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Accuracy {
    pub given: u64,
    pub held: u64,
    /// The median of the time told over the time taken, both from submit.
    pub tightness: Option<f64>,
}

impl JobGroup {
    pub(super) fn of<'a>(stories: impl Iterator<Item = &'a Story> + Clone) -> Self {
        let waits = stories.clone().map(|(submit, _, span)| between(*submit, span.start));
        let promised =
            stories.filter_map(|(at, told, span)| Some((*at, told.promise?, span.finish)));
        let quotes = promised.clone().map(|(submit, offer, _)| between(submit, offer.deadline));
        let taken = promised.clone().map(|(submit, _, finish)| between(submit, finish));
        let earliness = quotes.clone().zip(taken).map(|(quote, taken)| 1.0 - taken / quote);
        Self {
            wait: Distribution::of(waits.collect()),
            promised: promised.clone().count() as u64,
            kept: promised.clone().filter(|(_, it, finish)| *finish <= it.deadline).count() as u64,
            earliness: Distribution::of(earliness.collect()),
            quote: Distribution::of(quotes.collect()),
            price: Distribution::of(promised.map(|(_, offer, _)| offer.price.as_f64()).collect()),
        }
    }

    pub fn share_kept(&self) -> Option<f64> {
        (self.promised > 0).then(|| self.kept as f64 / self.promised as f64)
    }
}

pub(super) fn kept_over_time(stories: &[Story]) -> Vec<(f64, f64)> {
    let first = stories.first().map_or(Instant(0), |(submit, ..)| *submit);
    let promised = stories
        .iter()
        .filter_map(|(at, told, span)| Some((*at, span.finish <= told.promise?.deadline)));
    let shares = promised.zip(1..).scan(0, |kept, ((at, is_kept), promises)| {
        *kept += u32::from(is_kept);
        Some((between(first, at), f64::from(*kept) / f64::from(promises)))
    });
    shares.step_by(stories.len() / CHART_POINTS + 1).collect()
}

impl Estimates {
    pub(super) fn of(stories: &[Story]) -> Self {
        Self {
            at_95: Accuracy::of(stories, |told| told.finish_by),
            from_limits: Accuracy::of(stories, |told| told.finish_by_limits),
        }
    }
}

impl Accuracy {
    fn of(stories: &[Story], estimate: fn(&Dealings) -> Option<Instant>) -> Self {
        let ratio = |(submit, told, span): &Story| {
            Some(between(*submit, estimate(told)?) / between(*submit, span.finish).max(1e-6))
        };
        let ratios: Vec<_> = stories.iter().filter_map(ratio).collect();
        let held = ratios.iter().filter(|ratio| **ratio >= 1.0).count() as u64;
        Self { given: ratios.len() as u64, held, tightness: Distribution::of(ratios).p50 }
    }
}
