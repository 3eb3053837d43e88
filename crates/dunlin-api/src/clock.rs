//! The clocks, and between the core's instants and those in JSON.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dunlin_core::Instant;
use jiff::Timestamp;
use nix::time::ClockId;

/// The clock of leases, which never steps, and goes on while the machine sleeps.
pub fn boot_clock() -> Duration {
    ClockId::CLOCK_BOOTTIME.now().expect("Linux has had this clock since 2.6.39").into()
}

/// The time on the clock that the store and the protocol use.
pub fn wall_clock() -> Instant {
    Instant(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub fn timestamp(at: Instant) -> Timestamp {
    let micros = i64::try_from(at.0).ok();
    micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
}

/// Zero for one before 1970.
pub fn instant(at: Timestamp) -> Instant {
    Instant(at.as_microsecond().try_into().unwrap_or(0))
}

/// Rounds up, for a time that a person may type back.
pub fn whole_second(at: Instant) -> Timestamp {
    timestamp(Instant(at.0.div_ceil(1_000_000).saturating_mul(1_000_000)))
}
