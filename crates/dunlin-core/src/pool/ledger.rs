//! One pool's allocations: what the engine says of them, set against the workers that have joined.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::wanted::Supply;
use super::{Borrowed, Errand, Sighting, Stage, Trouble};
use crate::units::show_duration;
use crate::{Instant, Scheduler};

/// For an allocation that runs and has no worker.
const JOIN_PATIENCE: Duration = Duration::from_secs(300);
/// In one errand, so that a queue which shrinks meanwhile is noticed.
const MOST_REQUESTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub phase: Phase,
    pub note: String,
    /// When it entered the phase.
    since: Instant,
    stage: Stage,
    has_joined: bool,
    /// Whether the engine has been told to end it, or need not be.
    is_released: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Queued,
    /// It runs, and has no worker that is known.
    Starting,
    Working,
    Leaving,
    Ended,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Those that have ended stay for as long as the engine tells of them.
    pub(super) allocations: BTreeMap<String, Allocation>,
    pub(super) trouble: Option<Trouble>,
    /// Why the engine can't be asked, while that is so.
    pub(super) silence: Option<String>,
    is_surveyed: bool,
    is_on_errand: bool,
    /// Whether those that are on their way were requested on terms that have since changed.
    pub(super) is_outdated: bool,
    /// Since when more have been on their way than are wanted.
    surplus_since: Option<Instant>,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Allocation {
    fn enter(&mut self, now: Instant, phase: Phase) {
        if self.phase != phase {
            (self.phase, self.since) = (phase, now);
        }
    }

    fn is_coming(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Starting)
    }
}

impl Ledger {
    pub(super) fn note_survey(&mut self, now: Instant, survey: Result<Vec<Sighting>, String>) {
        let sightings = match survey {
            Ok(sightings) => sightings,
            Err(message) => return self.silence = Some(message),
        };
        let mut unseen = std::mem::take(&mut self.allocations);
        for Sighting { id, stage, note } in sightings {
            let is_old = !self.is_surveyed && stage.is_over();
            let phase = if is_old { Phase::Ended } else { Phase::Queued };
            let (since, has_joined, is_released) = (now, false, false);
            let new =
                Allocation { phase, note: String::new(), since, stage, has_joined, is_released };
            let known = unseen.remove(&id).unwrap_or(new);
            self.allocations.insert(id, Allocation { stage, note, ..known });
        }
        for (id, mut gone) in unseen.into_iter().filter(|(_, it)| it.phase != Phase::Ended) {
            if !gone.stage.is_over() {
                (gone.stage, gone.note) = (Stage::Lost, format!("it was last seen {}", gone.note));
            }
            self.allocations.insert(id, gone);
        }
        (self.is_surveyed, self.silence) = (true, None);
    }

    pub(super) fn note_done(&mut self, now: Instant, errand: Errand, result: Result<(), String>) {
        self.is_on_errand = false;
        match (errand, result) {
            (Errand::Request(_), Ok(())) => drop(self.trouble.take_if(|it| it.is_refusal)),
            (Errand::Cancel(ids), Ok(())) => {
                for id in ids {
                    self.allocations.entry(id).and_modify(|it| it.is_released = true);
                }
            }
            (_, Err(message)) => self.fail(now, message, true),
        }
    }

    /// Brings each allocation's phase up to date.
    pub(super) fn review(&mut self, now: Instant, workers: &[Borrowed], scheduler: &mut Scheduler) {
        let by_allocation: BTreeMap<_, _> =
            workers.iter().map(|it| (&it.loan.allocation, it)).collect();
        let mut failure = None;
        for (id, it) in self.allocations.iter_mut() {
            let worker = by_allocation.get(id);
            let living = worker.filter(|worker| !worker.is_gone);
            if worker.is_some_and(|worker| worker.has_worked) {
                self.trouble.take_if(|trouble| !trouble.is_refusal && trouble.since < it.since);
            }
            it.has_joined |= worker.is_some();
            let phase = match it.stage {
                Stage::Ended | Stage::Lost => Phase::Ended,
                Stage::Ending => Phase::Leaving,
                _ if it.is_released || living.is_some_and(|it| it.is_leaving) => Phase::Leaving,
                _ if living.is_some() => Phase::Working,
                _ if it.has_joined => Phase::Leaving,
                Stage::Running => Phase::Starting,
                Stage::Queued => Phase::Queued,
            };
            if phase == Phase::Ended && it.phase != phase && !it.has_joined && !it.is_released {
                failure = Some(format!("{id} ended before its worker joined: {}", it.note));
            }
            living.filter(|_| it.stage == Stage::Ended).inspect(|it| scheduler.write_off(it.id));
            it.enter(now, phase);
        }
        failure.into_iter().for_each(|message| self.fail(now, message, false));
    }

    /// How many workers it could add, counting those on their way.
    pub(super) fn could_add(&self, now: Instant, max: u32) -> usize {
        let (coming, room) = (self.coming(), (max as usize).saturating_sub(self.live()));
        match &self.trouble {
            _ if !self.may_ask(now) => coming,
            Some(trouble) if !trouble.is_refusal => coming.max(room.min(1)),
            _ => coming + room,
        }
    }

    /// Sends away those that have been idle for long, and those that stand in the way of a worker
    /// which would stay for longer. Returns when the next is due.
    pub(super) fn retire(
        &mut self,
        now: Instant,
        order: &Supply,
        workers: &[Borrowed],
        scheduler: &mut Scheduler,
    ) -> Option<Instant> {
        let is_full = self.live() >= order.pool.max as usize;
        let needed_until = order.longest_unmet.filter(|_| is_full).map(|needs| now + needs);
        let mut next = None::<Instant>;
        for worker in workers.iter().filter(|it| !it.is_leaving) {
            let Some(due) = worker.idle_since.map(|since| since + order.pool.idle) else {
                continue;
            };
            let is_in_the_way = worker.ends.is_some_and(|ends| Some(ends) < needed_until);
            if now < due && !is_in_the_way {
                next = Some(next.map_or(due, |next| next.min(due)));
                continue;
            }
            scheduler.send_away(worker.id);
            if !worker.has_worked && (is_in_the_way || order.workers() > 0) {
                let id = &worker.loan.allocation;
                self.fail(now, format!("{id} could take none of the tasks that wait"), false);
            }
        }
        next
    }

    /// The next errand, if one is called for. Without an order, the pool is being removed.
    pub(super) fn errand(&mut self, now: Instant, order: Option<&Supply>) -> Option<Errand> {
        let (coming, wanted) = (self.coming(), order.map_or(0, Supply::workers));
        let since = self.surplus_since.unwrap_or(now);
        self.surplus_since = (coming > wanted).then_some(since);
        if self.is_on_errand || !self.may_cancel(now) {
            return None;
        }
        let is_outdated = std::mem::take(&mut self.is_outdated);
        let held =
            self.allocations.iter().filter(|(_, it)| it.phase != Phase::Ended && !it.is_released);
        let is_stuck = |it: &Allocation| {
            matches!(it.phase, Phase::Starting | Phase::Leaving) && now >= it.since + JOIN_PATIENCE
        };
        let (mut unwanted, mut rest): (Vec<_>, Vec<_>) = held
            .partition(|(_, it)| order.is_none() || is_stuck(it) || is_outdated && it.is_coming());
        let barren =
            unwanted.iter().find(|(_, it)| order.is_some() && is_stuck(it) && !it.has_joined);
        let failure = barren.map(|(id, it)| {
            format!("no worker joined from {id} in {}: {}", show_duration(JOIN_PATIENCE), it.note)
        });
        if !is_outdated
            && order.is_some_and(|order| coming > wanted && now >= since + order.pool.idle)
        {
            // The latest have the least standing in the engine's queue to lose.
            rest.retain(|(_, it)| it.phase == Phase::Queued);
            rest.sort_by_key(|(id, it)| (it.since, id.len(), *id));
            unwanted.extend(rest.into_iter().rev().take(coming - wanted));
        }
        let unwanted: Vec<_> = unwanted.into_iter().map(|(id, _)| id.clone()).collect();
        failure.into_iter().for_each(|message| self.fail(now, message, false));

        let errand = if !unwanted.is_empty() {
            Some(Errand::Cancel(unwanted))
        } else {
            let more = wanted.saturating_sub(coming).min(MOST_REQUESTED);
            (more > 0 && self.may_ask(now)).then_some(Errand::Request(more as u32))
        };
        self.is_on_errand = errand.is_some();
        errand
    }

    /// The times at which it may want something, though nothing else has happened.
    pub(super) fn timeouts(&self, idle: Duration) -> impl Iterator<Item = Instant> {
        let unserved = self.allocations.values();
        let unserved = unserved.filter(|it| matches!(it.phase, Phase::Starting | Phase::Leaving));
        let stuck = unserved.map(|it| it.since + JOIN_PATIENCE);
        let surplus = self.surplus_since.map(|since| since + idle);
        stuck.chain(surplus).chain(self.trouble.as_ref().map(|it| it.retry_at))
    }

    /// Whether the engine is known to hold nothing for it.
    pub(super) fn is_clear(&self) -> bool {
        self.is_surveyed && self.silence.is_none() && !self.is_on_errand && self.live() == 0
    }

    fn may_cancel(&self, now: Instant) -> bool {
        let is_refused = self.trouble.as_ref().is_some_and(|it| it.is_refusal && now < it.retry_at);
        self.is_surveyed && self.silence.is_none() && !is_refused
    }

    fn may_ask(&self, now: Instant) -> bool {
        self.may_cancel(now) && self.trouble.as_ref().is_none_or(|it| now >= it.retry_at)
    }

    fn live(&self) -> usize {
        self.allocations.values().filter(|it| it.phase != Phase::Ended).count()
    }

    fn coming(&self) -> usize {
        self.allocations.values().filter(|it| it.is_coming()).count()
    }

    fn fail(&mut self, now: Instant, message: String, is_refusal: bool) {
        self.trouble = Some(Trouble::after(self.trouble.take(), now, message, is_refusal));
    }
}
