//! Prometheus's metrics, as `docs/monitoring.md` lists them: counts of what has happened in this
//! process, and a snapshot of how things stand.

mod events;
mod snapshot;

use prometheus::proto::MetricFamily;

pub(crate) use self::events::Events;
use crate::state::{Fault, State};

/// Only a malformed or repeated name fails, and those are all ours.
const WELL_NAMED: &str = "the metric is well named";

impl State {
    pub(crate) fn metrics(&self) -> Result<Vec<MetricFamily>, Fault> {
        Ok([self.events.gather(), snapshot::take(self)?].concat())
    }
}
