//! The values in a row, checked. `what` names the field, for the message.

use std::hash::BuildHasher;

use dunlin_core::units::MAX_DURATION;
use dunlin_core::{Instant, MAX_TASKS, MilliCpus, Origin, UserId};
use jiff::civil::DateTime;
use rustc_hash::FxBuildHasher;

/// Seconds since 1970 pass, and milliseconds don't.
const MAX_INSTANT_SECONDS: f64 = 1e11;

/// For a message: in quotes, and no longer than a few words.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub(super) fn digest(text: &str) -> u64 {
    FxBuildHasher.hash_one(text)
}

pub(super) fn origin(user: &str, class: Option<&str>, command: Option<&str>) -> Origin {
    Origin {
        user: UserId::named(user),
        command: command.map(digest),
        class: class.or(command).map(digest),
        name: None,
    }
}

pub(super) fn number(what: &str, text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| format!("{what} {} is not a number", quoted(text)))
}

pub(super) fn micros(what: &str, seconds: f64) -> Result<u64, String> {
    if (0.0..=MAX_DURATION.as_secs_f64()).contains(&seconds) {
        Ok((seconds * 1e6 + 0.5) as u64)
    } else {
        Err(format!("{what} {seconds:?} is not from 0 seconds to 100 years"))
    }
}

pub(super) fn instant(what: &str, seconds: f64) -> Result<Instant, String> {
    if (0.0..=MAX_INSTANT_SECONDS).contains(&seconds) {
        Ok(Instant((seconds * 1e6 + 0.5) as u64))
    } else {
        Err(format!("{what} {seconds:?} is not from 0 to {MAX_INSTANT_SECONDS:e} seconds"))
    }
}

pub(super) fn task_count(what: &str, count: f64) -> Result<u32, String> {
    if count.fract() == 0.0 && (1.0..=f64::from(MAX_TASKS)).contains(&count) {
        Ok(count as u32)
    } else {
        Err(format!("{what} {count} is not a whole number from 1 to {MAX_TASKS}"))
    }
}

pub(super) fn cpus(what: &str, cpus: f64) -> Result<MilliCpus, String> {
    MilliCpus::from_cpus(cpus).ok_or_else(|| format!("{what} {cpus} is not from 0.001 to 1e9"))
}

/// ISO 8601, or the same order as a spreadsheet writes it. One with no offset is in UTC.
pub(super) fn date_time(what: &str, text: &str) -> Result<Instant, String> {
    let loosely = |format| DateTime::strptime(format, text.replace('/', "-"));
    let at = text.parse::<jiff::Timestamp>().or_else(|_| {
        let civil = text.parse().or_else(|_| loosely("%Y-%m-%d %H:%M:%S"));
        jiff::tz::TimeZone::UTC.to_timestamp(civil.or_else(|_| loosely("%Y-%m-%d %H:%M"))?)
    });
    let micros = at.ok().and_then(|at| u64::try_from(at.as_microsecond()).ok());
    micros.map(Instant).ok_or_else(|| {
        format!("{what} {} is not a time since 1970, written as 2026-01-31 09:30:00", quoted(text))
    })
}
