//! The node's part in overcommit: the room that it offers, and taking that back.
//!
//! Tasks that booked their memory never have more between them than the worker. So when memory runs
//! out, it is enough to kill those on reclaimed memory, and no other is ever chosen.

use std::cmp::Reverse;

use super::watch::Watch;
use super::{Node, NodeEffects};
use crate::{
    AttemptId, Bytes, Eviction, Grant, Instant, Load, Outcome, Report, Share, Terms, Usage,
};

/// Of the memory. Nothing is admitted past the first, and past the second tasks are evicted until
/// use is down to the first.
const FULL: Share = Share::percent(90);
const CRITICAL: Share = Share::percent(95);
/// A task that has waited for a CPU for less of its run than this would have timed out anyway.
const SLOWED: Share = Share::percent(2);

/// A worker's memory, as it is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// By all its tasks, without what the kernel can reclaim.
    pub used: Bytes,
    /// The most that they could have: the capacity, or less if the machine is short.
    pub ceiling: Bytes,
}

impl<C: Clone> Node<C> {
    /// What an attempt uses now. Its CPUs include those that it waits for.
    pub fn handle_sample(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        used: Load,
        out: &mut NodeEffects<C>,
    ) {
        let Some(watch) = &mut self.cold.watch else { return };
        watch.pass_time(now, &mut out.reports);
        watch.sample(attempt, used);
        self.offer_room(false, out);
    }

    /// Call it often while [`has_evictable`](Self::has_evictable), and with fresh samples if it is
    /// [critical](Memory::is_critical). A node that is never told overcommits no memory.
    pub fn handle_pressure(&mut self, now: Instant, memory: Memory, out: &mut NodeEffects<C>) {
        self.cold.memory = Some(memory);
        if memory.is_critical() {
            self.evict(now, memory.used.0 - FULL.of(memory.ceiling.0), out);
        }
        self.offer_room(false, out);
    }

    /// Whether any task is on reclaimed memory.
    pub fn has_evictable(&self) -> bool {
        self.cold.evictable > 0
    }

    /// What those tasks were last seen to use. To any other it is as good as free.
    pub fn evictable_memory(&self) -> Bytes {
        let Some(watch) = self.cold.watch.as_ref().filter(|_| self.has_evictable()) else {
            return Bytes(0);
        };
        let evictable = self.running.iter().filter(|(_, run)| run.reclaimed.mem);
        Bytes(evictable.map(|(id, _)| watch.used_by(id).mem.0).sum())
    }

    /// By the tasks that run. It is past the capacity only if a restart in place has lowered that.
    pub fn booked_memory(&self) -> Bytes {
        Bytes(self.running.values().map(|run| run.booking().mem.0).sum())
    }

    /// The requests of the tasks that have been evicted, and are not yet gone.
    pub fn memory_in_eviction(&self) -> Bytes {
        Bytes(self.running.values().filter(|run| run.is_evicted).map(|run| run.limit().mem.0).sum())
    }

    #[cold]
    pub(super) fn accept_terms(&mut self, now: Instant, terms: Terms, out: &mut NodeEffects<C>) {
        match &mut self.cold.watch {
            Some(watch) if watch.terms.settings == terms.settings => watch.terms = terms,
            slot => {
                let mut watch = Watch::new(now, terms);
                self.running.iter().for_each(|(id, run)| watch.add(now, id, run.limit(), None));
                slot.take().into_iter().for_each(|old| watch.succeed(*old));
                *slot = Some(watch.into());
            }
        }
        // Some may have been inherited.
        self.cold.evictable = self.running.values().filter(|run| run.reclaimed.mem).count() as u32;
        self.is_watching = true;
        self.offer_room(true, out);
    }

    pub(super) fn watch_start(
        &mut self,
        now: Instant,
        id: AttemptId,
        grant: &Grant<C>,
        out: &mut NodeEffects<C>,
    ) {
        let Some(watch) = &mut self.cold.watch else { return };
        watch.pass_time(now, &mut out.reports);
        watch.add(now, id, Load::of(&grant.request), grant.expected.as_deref().copied());
        self.cold.evictable += u32::from(grant.admission.reclaimed().mem);
    }

    /// Returns the outcome, cleared of any blame that is overcommit's. Call it while the attempt is
    /// still among those that run.
    pub(super) fn watch_exit(
        &mut self,
        now: Instant,
        id: AttemptId,
        outcome: Outcome,
        usage: Option<&Usage>,
        out: &mut NodeEffects<C>,
    ) -> Outcome {
        let Some((watch, run)) = self.cold.watch.as_mut().zip(self.running.get(id)) else {
            return outcome;
        };
        watch.pass_time(now, &mut out.reports);
        watch.remove(id, usage.map(Usage::peak).unwrap_or_default(), &mut out.reports);
        // The kernel may take a task that booked nothing before one on reclaimed memory.
        let had_company = self.cold.evictable > 0 || self.cold.last_evictable > Some(run.started);
        let was_exposed = run.reclaimed.mem || run.limit().mem.0 == 0 && had_company;
        if run.reclaimed.mem {
            (self.cold.evictable, self.cold.last_evictable) = (self.cold.evictable - 1, Some(now));
        }
        let waited = usage.map_or(0, |usage| usage.cpu_wait.as_micros() as u64);
        match outcome {
            Outcome::OutOfMemory if was_exposed => Outcome::Evicted(Eviction::OutOfMemory),
            Outcome::Timeout if run.reclaimed.cpu && waited > SLOWED.of(now.0 - run.started.0) => {
                Outcome::Evicted(Eviction::Slowed)
            }
            _ => outcome,
        }
    }

    /// `None` until the scheduler has set the terms.
    pub fn predicted_peak(&self) -> Option<Load> {
        self.cold.watch.as_ref().map(|watch| watch.predicted_peak())
    }

    /// `None` unless overcommit is on.
    pub(super) fn predicted_room(&self) -> Option<Load> {
        let watch = self.cold.watch.as_ref().filter(|watch| watch.terms.settings.enabled)?;
        let (used, ceiling) = self.cold.memory.map(|it| (it.used, it.ceiling)).unwrap_or_default();
        let whole = Load { cpus: self.room.capacity.cpus, mem: Bytes(FULL.of(ceiling.0)) };
        Some(whole.minus(watch.predicted_peak().max(Load { mem: used, ..Load::default() })))
    }

    /// After a start or a refusal the scheduler `must_hear`, since it has only guessed at the room.
    pub(super) fn offer_room(&mut self, must_hear: bool, out: &mut NodeEffects<C>) {
        let Some(room) = self.predicted_room() else { return };
        let rough = Load::from_fn(|resource| super::first_bits(room[resource], 6));
        if self.cold.offered.replace(rough) != Some(rough) || must_hear {
            out.reports.push(Report::Room(room));
        }
    }

    /// Those that are ending anyway go first, and then those that have done the least work.
    #[cold]
    fn evict(&mut self, now: Instant, mut excess: u64, out: &mut NodeEffects<C>) {
        let Some(watch) = &self.cold.watch else { return };
        let evictable = self.running.iter().filter(|(_, run)| run.reclaimed.mem);
        let mut order: Vec<_> = evictable
            .map(|(id, run)| {
                (!run.is_evicted, run.work_at_stake(now), Reverse(id), watch.used_by(id).mem)
            })
            .collect();
        order.sort_unstable();
        for (is_alive, _, Reverse(id), used) in order {
            if is_alive && excess > 0 {
                self.change(id, |run| run.evict(id, now, &mut out.actions));
            }
            excess = excess.saturating_sub(used.0);
        }
    }
}

impl Memory {
    pub fn is_critical(self) -> bool {
        self.used.0 > CRITICAL.of(self.ceiling.0)
    }
}
