//! Hints for a driver that knows what comes next. See [`cache`].

use super::Node;
use crate::{JobId, cache};

impl<C> Node<C> {
    /// A probe will soon come.
    pub fn warm_for_probe(&self) {
        cache::warm(&self.probes);
        cache::warm(&self.room);
        cache::warm(&self.is_leased);
    }

    /// A probe will soon leave its queue. This is for once the node itself is warm.
    pub fn warm_queue_head(&self) {
        self.probes.warm_head();
    }

    /// The same, for one that will soon join it.
    pub fn warm_queue_tail(&self) {
        self.probes.warm_tail();
    }

    /// A task will soon end or start. This too is for once the node itself is warm.
    pub fn warm_tasks(&self) {
        self.running.warm_second();
        if self.has_yielders {
            cache::warm(&self.cold.yielders);
        }
    }

    /// The job that it will probably ask for next.
    pub fn next_job(&self) -> Option<JobId> {
        self.probes.next_job()
    }
}
