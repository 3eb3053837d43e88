//! Which attempts yield. The scheduler chooses them, but the node ends a yield by itself once the
//! CPUs are no longer overbooked, so that none outlasts its cause while the server is away.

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
        let yielders = if self.room.is_overbooked() { yielders } else { &[] };
        let others = self
            .running
            .iter()
            .filter(|(attempt, run)| run.is_yielding() && !yielders.contains(attempt));
        for attempt in others.map(|(attempt, _)| attempt).collect::<SmallVec<[_; 2]>>() {
            self.change(attempt, |run| run.set_yielding(attempt, now, false, &mut out.actions));
        }
        for &attempt in yielders {
            self.change(attempt, |run| run.set_yielding(attempt, now, true, &mut out.actions));
        }
        self.has_yielders = !yielders.is_empty();
    }

    #[inline]
    pub(super) fn end_needless_yields(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        if self.has_yielders && !self.room.is_overbooked() {
            self.set_yielders(now, &[], out);
        }
    }
}
