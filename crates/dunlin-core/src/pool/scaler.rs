//! The one decision for every kind of pool: what to ask its engine for, and what to hand back.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::Ledger;
use super::wanted::{self, Supply};
use super::{Allocation, Errand, Phase, Sighting, Trouble};
use crate::{Instant, Scheduler};

/// A round looks at every job and worker, so the more there are, the longer it rests.
const REST_PER_ITEM: Duration = Duration::from_millis(1);
const LEAST_REST: Duration = Duration::from_millis(100);
const MOST_REST: Duration = Duration::from_secs(10);

/// A pure machine, which works on a [`Scheduler`].
///
/// [`poll`](Self::poll) it after the scheduler, and again at [`next_timeout`](Self::next_timeout).
/// Answer each errand with [`handle_done`](Self::handle_done), and before that with a survey which
/// shows what came of it. Give each pool a survey to begin with, and more as things change.
#[derive(Debug, Default)]
pub struct Scaler {
    ledgers: BTreeMap<String, Ledger>,
    rests_until: Instant,
    next_timeout: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub struct PoolStatus<'a> {
    /// Those that have not ended, by id.
    pub allocations: Vec<(&'a str, &'a Allocation)>,
    pub trouble: Option<&'a Trouble>,
    /// Why the engine can't be asked, while that is so.
    pub silence: Option<&'a str>,
    /// Whether the engine is known to hold nothing for it.
    pub is_clear: bool,
}

impl Scaler {
    /// Every pool that may have allocations. Those of any that the scheduler lacks are handed back.
    pub fn follow<'a>(&mut self, ids: impl IntoIterator<Item = &'a str>) {
        let kept = |id: &str| (id.into(), self.ledgers.remove(id).unwrap_or_default());
        self.ledgers = ids.into_iter().map(kept).collect();
        (self.rests_until, self.next_timeout) = (Instant(0), None);
    }

    /// It forgets the pool's errand and trouble, and waits for a survey. If the allocations on their
    /// way `are_outdated`, it then cancels those.
    pub fn start_afresh(&mut self, pool: &str, are_outdated: bool) {
        let ledger = self.ledgers.entry(pool.into()).or_default();
        let was_outdated = std::mem::take(ledger).is_outdated;
        ledger.is_outdated = are_outdated || was_outdated;
    }

    /// All of the pool's allocations that the engine knows of, or why it doesn't say.
    pub fn handle_survey(
        &mut self,
        now: Instant,
        pool: &str,
        survey: Result<Vec<Sighting>, String>,
    ) {
        if let Some(ledger) = self.ledgers.get_mut(pool) {
            ledger.note_survey(now, survey);
        }
    }

    pub fn handle_done(
        &mut self,
        now: Instant,
        pool: &str,
        errand: Errand,
        result: Result<(), String>,
    ) {
        if let Some(ledger) = self.ledgers.get_mut(pool) {
            ledger.note_done(now, errand, result);
        }
    }

    /// Returns whether there was a round, after which the scheduler is to be polled again.
    pub fn poll(
        &mut self,
        now: Instant,
        scheduler: &mut Scheduler,
        out: &mut Vec<(String, Errand)>,
    ) -> bool {
        if self.ledgers.is_empty() {
            return false;
        } else if now < self.rests_until && self.rests_until - now <= MOST_REST {
            self.next_timeout = Some(self.rests_until);
            return false;
        }
        let (pools, demand) = (scheduler.pools().to_vec(), scheduler.demand(now));
        let mut workers = BTreeMap::<_, Vec<_>>::new();
        for worker in scheduler.borrowed(&demand.kept) {
            workers.entry(worker.loan.pool.clone()).or_default().push(worker);
        }
        let workers_of = |id: &str| workers.get(id).map_or(&[][..], Vec::as_slice);
        self.ledgers.iter_mut().for_each(|(id, it)| it.review(now, workers_of(id), scheduler));

        let could_add = |id, max| self.ledgers.get(id).map_or(0, |it| it.could_add(now, max));
        let mut orders: Vec<_> =
            pools.iter().map(|pool| Supply::new(pool, could_add(&pool.id, pool.max))).collect();
        wanted::fill(&mut orders, &demand.wants);

        let mut timeouts = Vec::new();
        for (id, ledger) in &mut self.ledgers {
            let (order, workers) = (orders.iter().find(|it| it.pool.id == *id), workers_of(id));
            if let Some(order) = order {
                timeouts.extend(ledger.retire(now, order, workers, scheduler));
            } else {
                let staying = workers.iter().filter(|it| !it.is_gone && !it.is_leaving);
                staying.for_each(|worker| scheduler.send_away(worker.id));
            }
            out.extend(ledger.errand(now, order).map(|errand| (id.clone(), errand)));
            timeouts.extend(ledger.timeouts(order.map_or(Duration::ZERO, |it| it.pool.idle)));
        }
        let items = scheduler.unfinished_jobs() + workers.values().map(Vec::len).sum::<usize>();
        self.rests_until = now + (REST_PER_ITEM * items as u32).clamp(LEAST_REST, MOST_REST);
        self.next_timeout = timeouts.into_iter().filter(|at| *at > now).min();
        true
    }

    pub fn next_timeout(&self) -> Option<Instant> {
        self.next_timeout
    }

    /// As of the last round.
    pub fn status(&self, pool: &str) -> Option<PoolStatus<'_>> {
        let ledger = self.ledgers.get(pool)?;
        let allocations = ledger.allocations.iter().filter(|(_, it)| it.phase != Phase::Ended);
        Some(PoolStatus {
            allocations: allocations.map(|(id, it)| (id.as_str(), it)).collect(),
            trouble: ledger.trouble.as_ref(),
            silence: ledger.silence.as_deref(),
            is_clear: ledger.is_clear(),
        })
    }
}
