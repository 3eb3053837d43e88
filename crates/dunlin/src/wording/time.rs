//! Durations, and times on the local clock.

use std::sync::LazyLock;
use std::time::Duration;

use dunlin_core::units::show_duration;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

pub(crate) fn seconds(seconds: f64) -> String {
    show_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// From `start` to `end`, or to now.
pub(crate) fn span(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    start.map_or("-".into(), |start| {
        seconds(end.unwrap_or_else(Timestamp::now).duration_since(start).as_secs_f64())
    })
}

/// Asked for the system's zone, jiff first lists every zone there is, which would double what a poll
/// by `sacct` costs. Only `TZ` can need that.
pub(crate) fn local_zone() -> TimeZone {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
        let file =
            std::fs::read("/etc/localtime").ok().filter(|_| std::env::var_os("TZ").is_none());
        file.and_then(|file| TimeZone::tzif("local", &file).ok()).unwrap_or_else(TimeZone::system)
    });
    ZONE.clone()
}

pub(crate) fn local_now() -> ZonedDateTime {
    Timestamp::now().to_zoned_datetime(local_zone())
}

pub(crate) fn local_time(at: Timestamp) -> String {
    at.to_zoned_datetime(local_zone()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
