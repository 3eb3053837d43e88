//! Which attempts yield. The scheduler chooses them, but the node ends a yield by itself once the
//! CPUs are no longer overbooked, so that none outlasts its cause while the server is away.

use std::mem;

use smallvec::SmallVec;

use super::{Node, NodeEffects};
use crate::{AttemptId, Instant};

impl<C: Clone> Node<C> {
    pub(super) fn set_yielders(
        &mut self,
        now: Instant,
        yielders: &[AttemptId],
        out: &mut NodeEffects<C>,
    ) {
        let mut wanted = SmallVec::from(if self.room.is_overbooked() { yielders } else { &[] });
        wanted.sort_unstable();
        for attempt in mem::take(&mut self.cold.yielders) {
            if wanted.binary_search(&attempt).is_err() {
                self.change(attempt, |run| run.set_yielding(attempt, now, false, &mut out.actions));
            }
        }
        for &attempt in &wanted {
            if self.running.get(attempt).is_some_and(|run| !run.is_yielding()) {
                self.change(attempt, |run| run.set_yielding(attempt, now, true, &mut out.actions));
            }
        }
        (self.has_yielders, self.cold.yielders) = (!wanted.is_empty(), wanted);
    }

    #[inline]
    pub(super) fn end_needless_yields(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        if self.has_yielders && !self.room.is_overbooked() {
            self.set_yielders(now, &[], out);
        }
    }
}
