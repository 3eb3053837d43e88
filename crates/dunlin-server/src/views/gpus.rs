//! Each GPU as `status` and `report` show it.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_api::protocol::wire;
use dunlin_api::{CardHolder, CardStatus, CardUse, GpuTime};
use dunlin_core::{GpuUsage, Instant, JobId, WorkerLoad};

use crate::state::{Fault, State};

/// Nothing is dispatched while they are read.
pub(crate) const MAX_ATTEMPTS: usize = 100_000;

#[derive(Default)]
pub(crate) struct GpuReport {
    pub(crate) cards: BTreeMap<(String, usize, String), CardUse>,
    pub(crate) users: BTreeMap<String, GpuTime>,
    pub(crate) is_cut_short: bool,
}

impl State {
    pub(crate) fn cards_of(&self, worker: &WorkerLoad) -> Result<Vec<CardStatus>, Fault> {
        let gauges =
            worker.link.and_then(|link| self.links.get(&link)).map(|link| &link.gauges.gpus);
        let card = |(place, gauge): (usize, &wire::GpuGauge)| {
            let card = worker.stored.capacity.named.affinity().cards.get(place);
            Ok(CardStatus {
                device: gauge.device.clone(),
                model: card.map(|card| card.model.clone()).filter(|model| !model.is_empty()),
                mem: card.map(|card| card.mem.0).filter(|mem| *mem > 0),
                busy: gauge.percent_busy.map(|percent| f64::from(percent) / 100.0),
                mem_used: gauge.mem_used,
                outsider: gauge.has_outsider,
                holder: self.holder_of(gauge)?.map(|(holder, _)| holder),
            })
        };
        gauges.into_iter().flatten().enumerate().map(card).collect()
    }

    pub(crate) fn gpu_report(&self, since: Instant) -> Result<GpuReport, Fault> {
        let ended = self.store.gpu_use(since, MAX_ATTEMPTS)?;
        let mut report =
            GpuReport { is_cut_short: ended.len() == MAX_ATTEMPTS, ..GpuReport::default() };
        for (owner, worker, gpus) in ended {
            gpus.iter().for_each(|usage| report.add(&owner, &worker, usage));
        }
        for worker in self.scheduler.workers() {
            for gauge in worker
                .link
                .and_then(|link| self.links.get(&link))
                .into_iter()
                .flat_map(|it| &it.gauges.gpus)
            {
                if let Some((holder, usage)) = self.holder_of(gauge)? {
                    report.add(&holder.user, &worker.stored.name, &usage);
                }
            }
        }
        Ok(report)
    }

    fn holder_of(&self, gauge: &wire::GpuGauge) -> Result<Option<(CardHolder, GpuUsage)>, Fault> {
        let Some((attempt, usage)) = gauge.attempt.zip(gauge.usage.clone()) else {
            return Ok(None);
        };
        let usage = GpuUsage::from(usage);
        Ok(self.store.job(JobId(attempt.job))?.map(|job| {
            let (time, idle_for) =
                ((&usage).into(), Duration::from_micros(gauge.idle_for).as_secs_f64());
            (
                CardHolder {
                    job: job.id,
                    user: job.owner,
                    preemptible: job.spec.preemptible,
                    time,
                    idle_for,
                },
                usage,
            )
        }))
    }
}

impl GpuReport {
    fn add(&mut self, owner: &str, worker: &str, usage: &GpuUsage) {
        // By length first, so that 10 comes after 9.
        let key = (worker.into(), usage.device.len(), usage.device.clone());
        let add = |card: &mut CardUse| {
            card.time += usage.into();
            card.peak_mem = card.peak_mem.max(usage.peak_mem.0);
        };
        self.cards.entry(key).and_modify(add).or_insert_with(|| CardUse::new(worker, usage));
        *self.users.entry(owner.into()).or_default() += usage.into();
    }
}
