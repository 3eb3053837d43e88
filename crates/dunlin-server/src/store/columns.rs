//! How the core's values lie in columns.

use std::time::Duration;

pub(super) use dunlin_core::units::micros;
use dunlin_core::{Bytes, Closure, GpuUsage, Instant, JobId, Load, MilliCpus, Progress, Reclaimed};

use super::values::{Json, Row};
use super::{Error, Result};

pub(super) fn instant(row: &Row, column: usize) -> Result<Option<Instant>> {
    Ok(row.get::<Option<u64>>(column)?.map(Instant))
}

pub(super) fn reclaimed_column(reclaimed: Reclaimed) -> u8 {
    u8::from(reclaimed.cpu) + 2 * u8::from(reclaimed.mem)
}

pub(super) fn reclaimed(row: &Row, column: usize) -> Result<Reclaimed> {
    row.get(column).map(|bits: u8| Reclaimed { cpu: bits & 1 != 0, mem: bits & 2 != 0 })
}

pub(super) fn load_pair(load: Load) -> (u64, u64) {
    (load.cpus.0, load.mem.0)
}

pub(super) fn load((cpus, mem): (u64, u64)) -> Load {
    Load { cpus: MilliCpus(cpus), mem: Bytes(mem) }
}

/// A device and its model, four durations, and a peak.
pub(super) type GpuColumn = (String, String, u64, u64, u64, u64, Bytes);

pub(super) fn gpu_column(usage: &GpuUsage) -> GpuColumn {
    let GpuUsage { device, model, held, measured, busy, idle, peak_mem } = usage.clone();
    (device, model, micros(held), micros(measured), micros(busy), micros(idle), peak_mem)
}

pub(super) fn gpus(row: &Row, column: usize) -> Result<Vec<GpuUsage>> {
    let read = |(device, model, held, measured, busy, idle, peak_mem): GpuColumn| {
        let [held, measured, busy, idle] = [held, measured, busy, idle].map(Duration::from_micros);
        GpuUsage { device, model, held, measured, busy, idle, peak_mem }
    };
    let all: Option<Json<Vec<_>>> = row.get(column)?;
    Ok(all.into_iter().flat_map(|all| all.0).map(read).collect())
}

pub(super) fn unknown_word(word: &str) -> Error {
    Error::Damaged(format!("unknown word {word:?}"))
}

pub(super) fn closure_columns(closure: Option<Closure>) -> (Option<&'static str>, Option<u64>) {
    match closure {
        None => (None, None),
        Some(Closure::Cancelled) => (Some("cancelled"), None),
        Some(Closure::TooManyFailures) => (Some("too-many-failures"), None),
        Some(Closure::Dependency(job)) => (Some("dependency"), Some(job.0)),
    }
}

/// Reads the columns of `progress` from `fresh` to `ended`, which must open the row, and one more.
pub(super) fn progress(row: &Row, cancelled: usize) -> Result<Progress> {
    Ok(Progress {
        fresh: row.get(0)?,
        running: row.get(1)?,
        succeeded: row.get(2)?,
        failed: row.get(3)?,
        cancelled: row.get(cancelled)?,
        time_limit: row.get::<Option<u64>>(4)?.map(Duration::from_micros),
        suspended: row.get(5)?,
        closed: match row.get::<Option<String>>(6)?.as_deref() {
            None => None,
            Some("cancelled") => Some(Closure::Cancelled),
            Some("too-many-failures") => Some(Closure::TooManyFailures),
            Some("dependency") => Some(Closure::Dependency(JobId(row.get(7)?))),
            Some(word) => return Err(unknown_word(word)),
        },
        started: instant(row, 8)?,
        ended: instant(row, 9)?,
    })
}
