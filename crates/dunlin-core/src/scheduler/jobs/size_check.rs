//! Whether a job could ever start: on the workers that are known, connected or not, or on a pool's.

use std::collections::BTreeMap;

use crate::scheduler::{Refusal, Scheduler};
use crate::{Card, JobSpec, Resources, Shortfall};

/// A worker, or all that a pool can have.
struct Place<'a> {
    name: &'a str,
    capacity: &'a Resources,
    pool_size: Option<u32>,
}

impl Scheduler {
    /// Until a worker serves the job's owner there is nothing to judge by, and any request passes.
    pub(crate) fn check_size(&self, spec: &JobSpec) -> Result<(), Refusal> {
        self.check_quota(spec)?;
        self.check_length(spec)?;
        let (request, wanted) = (&self.request_of(spec), spec.request.named.affinity());
        let needed = if spec.gang { spec.tasks.into() } else { 1 };
        let (mut seats, mut is_served) = (0u64, false);
        let mut largest: Option<(Place, Shortfall)> = None;
        for place in self.places().filter(|it| wanted.is_served_by(it.capacity.named.affinity())) {
            let (capacity, workers) = (place.capacity, place.pool_size.unwrap_or(1));
            is_served = true;
            seats = seats.saturating_add(request.times_in(capacity).saturating_mul(workers.into()));
            if seats >= needed {
                return Ok(());
            }
            let is_larger = |(most, lack): &(Place, Shortfall)| {
                matches!(lack, Shortfall::Cards { .. })
                    || lack.amount_in(capacity) > lack.amount_in(most.capacity)
            };
            if let Some(lack) =
                request.shortfall(capacity).filter(|_| capacity.has_labels_for(request))
                && largest
                    .as_ref()
                    .is_none_or(|it| is_larger(it) && !matches!(lack, Shortfall::Cards { .. }))
            {
                largest = Some((place, lack));
            }
        }
        match largest {
            _ if !is_served => Ok(()),
            _ if seats > 0 => Err(Refusal::GangTooLarge { tasks: spec.tasks, seats }),
            Some((_, shortfall @ Shortfall::Cards { .. })) => {
                Err(Refusal::NoSuchCards { shortfall, known: self.cards() })
            }
            Some((Place { name, .. }, Shortfall::LongGpus { available, .. })) => {
                Err(Refusal::NeedsReserve {
                    worker: name.into(),
                    available,
                    short: self.rules.gpu.short,
                })
            }
            Some((Place { name, pool_size: None, .. }, shortfall)) => {
                Err(Refusal::TooLarge { worker: name.into(), shortfall })
            }
            Some((Place { name, .. }, shortfall)) => {
                Err(Refusal::TooLargeForPool { pool: name.into(), shortfall })
            }
            None => {
                let labels = wanted.labels.iter().map(|(name, value)| format!("{name}={value}"));
                Err(Refusal::NoSuchLabels(labels.collect::<Vec<_>>().join(" and ")))
            }
        }
    }

    /// Each kind that there is, with the most that one worker has, in words.
    fn cards(&self) -> String {
        let mut most = BTreeMap::<_, usize>::new();
        for cards in self.places().map(|place| &place.capacity.named.affinity().cards) {
            for card in cards.iter().filter(|card| **card != Card::default()) {
                let known = most.entry(card.to_string()).or_default();
                *known = cards.iter().filter(|it| *it == card).count().max(*known);
            }
        }
        let kinds = Vec::from_iter(most.iter().map(|(card, count)| format!("{count} × {card}")));
        if kinds.is_empty() { "no GPU of a known model".into() } else { kinds.join(", ") }
    }

    /// Each label that a job could ask for, with its value.
    pub fn labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.places().flat_map(|place| &place.capacity.named.affinity().labels)
    }

    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        let own = self.workers.iter().filter(|worker| worker.stored.loan.is_none());
        let own = own.map(|it| Place {
            name: &it.stored.name,
            capacity: &it.stored.capacity,
            pool_size: None,
        });
        let pools = self.pools.iter();
        own.chain(pools.map(|it| Place {
            name: &it.name,
            capacity: &it.shape,
            pool_size: Some(it.max),
        }))
    }
}
