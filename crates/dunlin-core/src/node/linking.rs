//! A link's opening and its end.

use super::{Node, NodeEffects};
use crate::{FreeGpus, Hello, Instant, JobId, Report, Started};

impl<C: Clone> Node<C> {
    /// A new link is open, and nothing more will be read from an old one.
    pub fn handle_connect(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        self.handle_disconnect();
        out.reports.clear();
        let hello = self.hello(|_| true);
        self.open_link(now, hello, &mut out.reports);
    }

    /// Running tasks carry on. Waiting ones are dropped, since a cancel could no longer reach
    /// them; the next hello returns them by not naming them. Probes are dropped too.
    pub fn handle_disconnect(&mut self) {
        self.close_link();
        self.probes.forget(&mut self.room);
    }

    /// With the attempts of these jobs only.
    pub(super) fn hello(&self, of: impl Fn(JobId) -> bool) -> Hello {
        let running = self.running.iter().filter(|(attempt, _)| of(attempt.job));
        let ended = self.cold.unacknowledged.values().filter(|ended| of(ended.attempt.job));
        Hello {
            identity: self.cold.identity.clone(),
            name: self.cold.name.clone(),
            incarnation: self.cold.incarnation,
            capacity: self.cold.gpus.whole.clone(),
            loan: self.cold.loan.as_deref().cloned(),
            ends: self.end_to_come(),
            takes_probes: true,
            takes_express: true,
            takes_terms: true,
            running: running.map(|(attempt, run)| Started { attempt, at: run.started }).collect(),
            ended: ended.cloned().collect(),
            ..Hello::default()
        }
    }

    /// The server's, as against a dispatcher's.
    pub(super) fn open_link(&mut self, now: Instant, hello: Hello, out: &mut Vec<Report>) {
        let lease = self.cold.lessee.as_mut().map(|lessee| lessee.connect(now));
        out.push(Report::Hello(Box::new(Hello { lease, ..hello })));
        out.extend(self.room.memory_short.then_some(Report::MemoryShort(true)));
        out.extend(self.cold.memory_free.map(Report::MemoryFree));
        let gpus = Some(self.cold.gpus.told.clone()).filter(|it| *it != FreeGpus::default());
        out.extend(gpus.map(Box::new).map(Report::Gpus));
        out.extend(self.room.leaving.then_some(Report::Leaving));
    }

    pub(super) fn close_link(&mut self) {
        self.queue.clear();
        self.take_claims();
        self.cold.lessee.iter_mut().for_each(|lessee| lessee.disconnect());
    }
}
