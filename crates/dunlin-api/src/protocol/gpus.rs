//! The messages about GPUs.

use std::time::Duration;

use dunlin_core::{Bytes, Card, Displacement, FreeGpus, GpuUsage};

use super::{micros, wire};

impl From<Card> for wire::Card {
    fn from(Card { model, mem }: Card) -> Self {
        Self { model, mem: mem.0 }
    }
}

impl From<wire::Card> for Card {
    fn from(wire::Card { model, mem }: wire::Card) -> Self {
        Self { model, mem: Bytes(mem).min(Bytes::MAX) }
    }
}

impl From<FreeGpus> for wire::FreeGpus {
    fn from(FreeGpus { outside, places }: FreeGpus) -> Self {
        Self {
            outside,
            is_mixed: places.is_some(),
            places: places.into_iter().flatten().map(Into::into).collect(),
        }
    }
}

impl From<wire::FreeGpus> for FreeGpus {
    fn from(wire::FreeGpus { outside, is_mixed, places }: wire::FreeGpus) -> Self {
        let places = places.into_iter().filter_map(|place| place.try_into().ok());
        Self { outside, places: is_mixed.then(|| places.collect()) }
    }
}

impl From<Displacement> for wire::Displacement {
    fn from(Displacement { candidates, grace }: Displacement) -> Self {
        Self { candidates: candidates.into_iter().map(Into::into).collect(), grace: micros(grace) }
    }
}

impl From<wire::Displacement> for Displacement {
    fn from(wire::Displacement { candidates, grace }: wire::Displacement) -> Self {
        Self {
            candidates: candidates.into_iter().map(Into::into).collect(),
            grace: Duration::from_micros(grace),
        }
    }
}

impl From<GpuUsage> for wire::GpuUsage {
    fn from(GpuUsage { device, model, held, measured, busy, idle, peak_mem }: GpuUsage) -> Self {
        let [held, measured, busy, idle] = [held, measured, busy, idle].map(micros);
        Self { device, model, held, measured, busy, idle, peak_mem: peak_mem.0 }
    }
}

impl From<wire::GpuUsage> for GpuUsage {
    fn from(
        wire::GpuUsage { device, model, held, measured, busy, idle, peak_mem }: wire::GpuUsage,
    ) -> Self {
        let [held, measured, busy, idle] = [held, measured, busy, idle].map(Duration::from_micros);
        Self { device, model, held, measured, busy, idle, peak_mem: Bytes(peak_mem) }
    }
}
