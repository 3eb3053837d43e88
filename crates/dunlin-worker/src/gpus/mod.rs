//! The worker's books on each GPU: who holds it, what they make of it, and whether an outsider is on it.

mod driver;

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_api::protocol::wire;
use dunlin_core::units::micros;
use dunlin_core::{AttemptId, GpuUsage, Instant};
use serde::{Deserialize, Serialize};

pub(crate) use self::driver::{Inventory, Reading};

pub(crate) struct Gpus<'a> {
    inventory: &'a Inventory,
    slots: Vec<Slot>,
    /// Whether anything has changed since the last gauges.
    pub(crate) has_news: bool,
}

#[derive(Default)]
struct Slot {
    holding: Option<Holding>,
    /// A reading that began before then may show the last holder's processes.
    released: Option<std::time::Instant>,
    reading: Reading,
    has_outsider: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Holding {
    attempt: AttemptId,
    since: Instant,
    last_read: Instant,
    idle_for: Duration,
    usage: GpuUsage,
}

/// What a restart in place carries over.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    pub(crate) devices: Vec<String>,
    holdings: Vec<Option<Holding>>,
}

impl<'a> Gpus<'a> {
    pub(crate) fn new(inventory: &'a Inventory) -> Self {
        Self {
            inventory,
            slots: inventory.devices.iter().map(|_| Slot::default()).collect(),
            has_news: false,
        }
    }

    pub(crate) fn hand_over(&self) -> Handover {
        let holdings = self.slots.iter().map(|slot| slot.holding.clone()).collect();
        Handover { devices: self.inventory.devices.clone(), holdings }
    }

    pub(crate) fn inherit(&mut self, handed: Handover) {
        self.slots
            .iter_mut()
            .zip(handed.holdings)
            .for_each(|(slot, holding)| slot.holding = holding);
    }

    pub(crate) fn note_start(&mut self, now: Instant, attempt: AttemptId, places: &[u16]) {
        for place in places.iter().copied().map(usize::from) {
            let (device, model) =
                (self.inventory.devices[place].clone(), self.inventory.cards[place].model.clone());
            let usage = GpuUsage { device, model, ..GpuUsage::default() };
            self.slots[place].holding = Some(Holding {
                attempt,
                since: now,
                last_read: now,
                idle_for: Duration::ZERO,
                usage,
            });
            self.has_news = true;
        }
    }

    pub(crate) fn note_exit(&mut self, now: Instant, attempt: AttemptId) -> Vec<GpuUsage> {
        let release = |slot: &mut Slot| {
            let holding = slot.holding.take_if(|holding| holding.attempt == attempt)?;
            slot.released = Some(std::time::Instant::now());
            Some(holding.usage_at(now))
        };
        let usages: Vec<_> = self.slots.iter_mut().filter_map(release).collect();
        self.has_news |= !usages.is_empty();
        usages
    }

    /// Returns the places of those that outsiders are using.
    pub(crate) fn note_readings(
        &mut self,
        now: Instant,
        began: std::time::Instant,
        readings: Vec<Reading>,
    ) -> BTreeSet<u16> {
        for (slot, reading) in self.slots.iter_mut().zip(readings) {
            // Whatever uses a card that no task holds is an outsider, even if its pid means nothing here.
            let was_unheld = slot.holding.is_none() && slot.released.is_none_or(|at| at < began);
            let has_outsider = reading.has_stranger || was_unheld && reading.is_in_use;
            self.has_news |= (reading, has_outsider) != (slot.reading, slot.has_outsider);
            (slot.reading, slot.has_outsider) = (reading, has_outsider);
            slot.holding.iter_mut().for_each(|holding| holding.add(now, reading));
        }
        self.slots
            .iter()
            .zip(0..)
            .filter(|(slot, _)| slot.has_outsider)
            .map(|(_, place)| place)
            .collect()
    }

    pub(crate) fn gauges(&mut self, now: Instant) -> Vec<wire::GpuGauge> {
        self.has_news = false;
        let gauge = |(Slot { holding, reading, has_outsider, .. }, device): (&Slot, &String)| {
            wire::GpuGauge {
                device: device.clone(),
                percent_busy: reading.percent_busy,
                mem_used: reading.mem_used.map(|mem| mem.0),
                has_outsider: *has_outsider,
                attempt: holding.as_ref().map(|it| it.attempt.into()),
                usage: holding.as_ref().map(|it| it.usage_at(now).into()),
                idle_for: holding.as_ref().map_or(0, |it| micros(it.idle_for)),
            }
        };
        self.slots.iter().zip(&self.inventory.devices).map(gauge).collect()
    }
}

impl Holding {
    fn add(&mut self, now: Instant, reading: Reading) {
        let span = now - std::mem::replace(&mut self.last_read, now);
        self.usage.peak_mem = self.usage.peak_mem.max(reading.mem_used.unwrap_or_default());
        let Some(percent) = reading.percent_busy else { return };
        let idle = if percent == 0 { span } else { Duration::ZERO };
        self.usage.measured += span;
        self.usage.busy += span * percent.min(100) / 100;
        self.usage.idle += idle;
        self.idle_for = if percent == 0 { self.idle_for + idle } else { idle };
    }

    fn usage_at(&self, now: Instant) -> GpuUsage {
        GpuUsage { held: now - self.since, ..self.usage.clone() }
    }
}
