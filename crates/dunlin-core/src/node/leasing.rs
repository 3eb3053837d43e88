//! What a node does about its [lease](crate::lease): without one it starts nothing, and its tasks
//! stand still.

use std::time::Duration;

use super::{Action, Node, NodeEffects};
use crate::lease::Lessee;
use crate::{Instant, Outcome, Report};

impl<C: Clone> Node<C> {
    /// For a worker whose death the server can't see. `term` overrides the server's.
    pub fn with_lease(mut self, term: Option<Duration>) -> Self {
        self.cold.lessee = Some(Lessee::new(term).into());
        (self.is_leased, self.room.is_lapsed) = (true, true);
        self
    }

    /// Whether its lease has run out, or is yet to be given.
    pub fn is_lapsed(&self) -> bool {
        self.room.is_lapsed
    }

    pub(super) fn renew(
        &mut self,
        now: Instant,
        sent: Instant,
        term: Duration,
        out: &mut NodeEffects<C>,
    ) {
        let Some(lessee) = &mut self.cold.lessee else { return };
        lessee.renew(now, sent, term);
        out.actions.push(Action::RunUntil(lessee.until()));
        self.mind_lease(now, out);
    }

    #[cold]
    pub(super) fn mind_lease(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        let Some(lessee) = &mut self.cold.lessee else { return };
        let is_lapsed = now >= lessee.until();
        if std::mem::replace(&mut self.room.is_lapsed, is_lapsed) == is_lapsed {
            return;
        }
        self.give_back_all(out);
        for attempt in self.running.keys().collect::<Vec<_>>() {
            self.change(attempt, |run| match run.is_ending() {
                // Its grace would outlast the lease.
                true => run.kill(attempt, now, Outcome::WorkerLost, &mut out.actions),
                false => run.set_frozen(attempt, now, is_lapsed || run.suspended, &mut out.actions),
            });
        }
    }

    #[cold]
    pub(super) fn beat(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        self.mind_lease(now, out);
        let Some(lessee) = &mut self.cold.lessee else { return };
        if lessee.gives_up(now) {
            out.actions.push(Action::Redial);
        } else if lessee.beats(now) {
            out.reports.push(Report::Heartbeat(now));
        }
    }

    #[cold]
    pub(super) fn lease_timeout(&self) -> Option<Instant> {
        let lessee = self.cold.lessee.as_ref()?;
        let end = (!self.room.is_lapsed).then(|| lessee.until());
        end.into_iter().chain(lessee.next_beat()).min()
    }
}
