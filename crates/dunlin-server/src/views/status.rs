//! The server, its workers and its dispatchers as the API shows them.

use std::collections::{BTreeMap, BTreeSet};

use dunlin_api::{AbsentWorker, ServerStatus, Status, WorkerStatus, timestamp, wall_clock};
use dunlin_core::{Instant, Load, WorkerLoad};

use crate::state::{Fault, State};

impl State {
    pub(crate) fn status(&self) -> Result<Status, Fault> {
        let (mut workers, mut absent) = (Vec::new(), Vec::new());
        for worker in self.scheduler.workers() {
            match self.connected(&worker) {
                Some(status) => {
                    workers.push(WorkerStatus { cards: self.cards_of(&worker)?, ..status })
                }
                None if worker.lease_left.is_some() || worker.stored.is_drained => {
                    absent.push(AbsentWorker {
                        name: worker.stored.name.clone(),
                        tasks: worker.tasks,
                        lease_left: worker.lease_left.map(|left| left.as_secs_f64()),
                        drained: worker.stored.is_drained,
                    });
                }
                None => {}
            }
        }
        // A drain goes by name, and so also marks the earlier workers that had it.
        absent.retain(|gone| {
            gone.lease_left.is_some() || workers.iter().all(|it| it.name != gone.name)
        });
        let dispatchers = self.store.dispatcher_statuses()?;
        let dispatched: u64 = dispatchers.iter().map(|dispatcher| dispatcher.jobs).sum();
        let server = ServerStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            home: self.home.dir().into(),
            started: self.started,
            unfinished_jobs: self.scheduler.unfinished_jobs() + dispatched as usize,
            policy: Some(self.scheduler.rules().policy.to_string()),
            trouble: self.trouble.clone(),
            address: self.address.clone(),
            epoch: self.store.seat(),
        };
        let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, value) in self.scheduler.labels() {
            labels.entry(name.clone()).or_default().insert(value.clone());
        }
        Ok(Status {
            labels,
            server,
            workers,
            absent,
            dispatchers,
            standbys: self.standing.standbys.clone(),
            pools: self.pool_infos(false),
        })
    }

    fn connected(&self, worker: &WorkerLoad) -> Option<WorkerStatus> {
        let link = self.links.get(&worker.link?)?;
        let (profile, stored) = (link.profile.clone(), worker.stored);
        let drain_by = stored.drain_by.filter(|by| *by > wall_clock());
        let state = match (stored.is_drained, worker.quarantine) {
            _ if worker.is_leaving => "draining",
            (true, _) if worker.tasks > 0 || drain_by.is_some() => "draining",
            (true, _) => "drained",
            (false, Some(_)) => "quarantined",
            (false, None) => "open",
        };
        Some(WorkerStatus {
            name: stored.name.clone(),
            pid: profile.pid,
            version: profile.version,
            capacity: (&stored.capacity).into(),
            booked: worker.booked.into(),
            reclaimed: Some(worker.reclaimed.into()),
            room: worker.room.map(Into::into),
            used: link.gauges.used.map(|used| Load::from(used).into()),
            predicted_peak: link.gauges.predicted_peak.map(|peak| Load::from(peak).into()),
            tasks: worker.tasks,
            isolation: profile.isolation,
            caveats: profile.caveats,
            state: Some(state.into()),
            quarantine: worker.quarantine.map(Into::into),
            host: Some(stored.host.clone()),
            labels: stored.capacity.named.affinity().labels.clone(),
            only_user: profile.only_user,
            allocation: stored.loan.as_ref().map(|loan| loan.allocation.clone()),
            ends: stored.ends.map(timestamp),
            drain_by: drain_by.map(timestamp),
            started: profile.takes_errands.then(|| timestamp(Instant(profile.started))),
            cards: Vec::new(),
            gpu_reserve: stored.capacity.gpu_reserve(),
        })
    }
}
