//! Values as sacct writes them. `what` names the column, for a message.

use std::time::Duration;

use dunlin_core::units::parse_duration;
use dunlin_core::{Array, Bytes, Instant};

use crate::trace::field::{date_time, instant, micros, number, quoted};

/// Old versions show a per-CPU request as this many megabytes more.
const PER_CPU_FLAG_MB: f64 = (1u64 << 31) as f64;

/// The default format, or seconds as under `SLURM_TIME_FORMAT=%s`.
pub(super) fn time(what: &str, text: &str) -> Result<Option<Instant>, String> {
    match text {
        "" | "Unknown" | "None" => Ok(None),
        _ => text
            .parse::<u32>()
            .map_or_else(|_| date_time(what, text), |at| instant(what, at.into()))
            .map(Some),
    }
}

/// `[[DD-]HH:]MM:SS`.
pub(super) fn clock(what: &str, text: &str) -> Result<Duration, String> {
    let duration = match text.matches(':').count() {
        1 => parse_duration(&format!("0:{text}")).ok(),
        2 => parse_duration(text).ok(),
        _ => None,
    };
    duration.ok_or_else(|| format!("{what} {} is not [DD-]HH:MM:SS", quoted(text)))
}

pub(super) fn raw_time(what: &str, text: &str, unit_seconds: u32) -> Result<Duration, String> {
    micros(what, number(what, text)? * f64::from(unit_seconds)).map(Duration::from_micros)
}

pub(super) fn is_no_limit(text: &str) -> bool {
    matches!(text, "" | "UNLIMITED" | "Partition_Limit" | "INVALID")
}

/// Large counts are shortened, to `1.50K`. Empty is zero.
pub(super) fn count(what: &str, text: &str) -> Result<f64, String> {
    match text.strip_suffix('K') {
        _ if text.is_empty() => Ok(0.0),
        Some(kibi) => Ok((number(what, kibi)? * 1024.0).round()),
        None => number(what, text),
    }
}

/// The whole job's, from `4G`, `4Gn` (for each node) or `100Mc` (for each CPU).
pub(super) fn memory(text: &str, cpus: f64, nodes: f64) -> Option<Bytes> {
    let size = text.trim_end_matches(['c', 'n', '?']);
    if matches!(size, "" | "0") {
        return Some(Bytes(0));
    }
    let megabytes = size.parse::<Bytes>().ok()?.0 as f64 / f64::from(1 << 20);
    let total = match text.chars().last() {
        _ if megabytes >= PER_CPU_FLAG_MB => (megabytes - PER_CPU_FLAG_MB) * cpus,
        Some('c') => megabytes * cpus,
        Some('n') => megabytes * nodes,
        _ => megabytes,
    };
    Some(Bytes((total * f64::from(1 << 20)) as u64).min(Bytes::MAX))
}

/// How many tasks an id such as `17_[1-9:2,20%4]` stands for, and how many may run at once.
pub(super) fn array(id: &str) -> Result<(u32, Option<u32>), String> {
    let Some((_, ranges)) = id.split_once("_[") else { return Ok((1, None)) };
    let array = ranges.strip_suffix(']').and_then(|ranges| ranges.parse::<Array>().ok());
    let array = array.ok_or_else(|| format!("the array {} can't be read", quoted(id)))?;
    Ok((array.tasks(), array.max_running))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_for_the_job_the_node_or_the_cpu() {
        let megabytes = |text| memory(text, 8.0, 2.0).map(|bytes| bytes.0 >> 20);
        let sizes =
            ["4G", "4Gn", "100Mc", "2147486648Mn", "0.00K", "0n", "", "lots"].map(megabytes);
        assert_eq!(sizes[..7], [4096, 8192, 800, 24_000, 0, 0, 0].map(Some));
        assert_eq!(sizes[7], None);
    }

    #[test]
    fn an_array_counts_every_range() {
        assert_eq!(array("17_4"), Ok((1, None)));
        assert_eq!(array("17_[1-9:2,20%4]"), Ok((6, Some(4))));
        assert!(array("17_[1-9,2...").is_err());
    }
}
