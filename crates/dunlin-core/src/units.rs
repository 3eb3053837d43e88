//! Durations, sizes, shares and CPU counts as people type and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bytes, MilliCpus};

/// The longest duration that is accepted anywhere: a hundred years.
pub const MAX_DURATION: Duration = Duration::from_secs(36_500 * 86_400);

const TIME_UNITS: [(&[&str], f64); 7] = [
    (&["us"], 1e-6),
    (&["ms"], 0.001),
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86_400.0),
    (&["w", "week", "weeks"], 604_800.0),
];
const SIZE_PREFIXES: [&str; 6] = ["", "K", "M", "G", "T", "P"];

/// Text that is not the kind of value that was wanted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {kind}; {remedy}")]
pub struct ParseError {
    text: String,
    kind: &'static str,
    remedy: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, kind: &'static str, remedy: &'static str) -> Self {
        Self { text: text.to_owned(), kind, remedy }
    }
}

/// Reads `90`, `90s`, `1.5h`, `2h5m`, `1:30:00` or Slurm's `2-12:00:00`.
pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    let error = |remedy| ParseError::new(text, "a duration", remedy);
    let trimmed = text.trim();
    let seconds = match trimmed.matches(':').count() {
        0 => decimal(trimmed).or_else(|| seconds_with_units(trimmed)),
        1 => return Err(error("it could be minutes or hours, so write 1:30:00, 1h30m or 1m30s")),
        _ => seconds_on_clock(trimmed),
    };
    let seconds = seconds.ok_or_else(|| error("write 90s, 15m, 2h5m, 3d or 1:30:00"))?;
    duration_from_seconds(seconds).ok_or_else(|| error("the most is 100 years"))
}

/// As durations are stored and sent.
pub fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}

/// In whole microseconds, and no longer than [`MAX_DURATION`].
pub(crate) fn scaled(duration: Duration, factor: f64) -> Duration {
    Duration::from_micros((duration.as_micros() as f64 * factor).round() as u64).min(MAX_DURATION)
}

/// `None` unless the number is between zero and [`MAX_DURATION`].
pub fn duration_from_seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|duration| *duration <= MAX_DURATION)
}

fn seconds_with_units(mut rest: &str) -> Option<f64> {
    let mut total = None;
    while !rest.is_empty() {
        let (number, tail) = split_number(rest)?;
        let end = tail.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(tail.len());
        let unit = tail[..end].to_ascii_lowercase();
        let (_, scale) = TIME_UNITS.iter().find(|(names, _)| names.contains(&unit.as_str()))?;
        *total.get_or_insert(0.0) += number * scale;
        rest = tail[end..].trim_start();
    }
    total
}

fn seconds_on_clock(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let fields = clock.split(':').map(decimal).collect::<Option<Vec<_>>>()?;
    let [hours, minutes, seconds] = fields[..] else { return None };
    let days = decimal(days)?;
    (minutes < 60.0 && seconds < 60.0)
        .then_some(((days * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
}

/// Digits and a point only: `f64` alone would also take `inf`, `-1` and `1e9`.
pub(crate) fn decimal(text: &str) -> Option<f64> {
    text.bytes().all(|b| b.is_ascii_digit() || b == b'.').then(|| text.parse().ok())?
}

pub(crate) fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((decimal(&text[..end])?, text[end..].trim_start()))
}

/// Shows a duration to the precision that a person cares about: `12ms`, `4.5s`, `2h5m`.
pub fn show_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large: u64, large_unit, small: u64, small_unit| match seconds % large / small {
        0 => format!("{}{large_unit}", seconds / large),
        rest => format!("{}{large_unit}{rest}{small_unit}", seconds / large),
    };
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{}s", (duration.as_millis() / 100) as f64 / 10.0),
        60..3600 => pair(60, "m", 1, "s"),
        3600..86_400 => pair(3600, "h", 60, "m"),
        _ => pair(86_400, "d", 3600, "h"),
    }
}

/// Reads `512M`, `4G`, `4GB` or `4GiB`. All are binary, as in Slurm.
impl FromStr for Bytes {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let error = |remedy| ParseError::new(text, "a size", remedy);
        let bad_unit = || error("write a number with a unit (K, M, G or T), such as 512M or 4G");
        let (number, unit) = split_number(text.trim()).ok_or_else(bad_unit)?;
        let power = SIZE_PREFIXES.iter().position(|prefix| {
            let suffixes: &[_] = if prefix.is_empty() { &["B"] } else { &["", "B", "i", "iB"] };
            suffixes.iter().any(|suffix| unit.eq_ignore_ascii_case(&format!("{prefix}{suffix}")))
        });
        let bytes = number * 1024f64.powi(power.ok_or_else(bad_unit)? as i32);
        if bytes > Self::MAX.0 as f64 {
            return Err(error("the most is 1024P"));
        }
        Ok(Self(bytes.ceil() as u64))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog(1024) as usize).min(SIZE_PREFIXES.len() - 1);
        let tenths = (self.0 as f64 * 10.0 / 1024f64.powi(power as i32)).round();
        write!(f, "{}{}", tenths / 10.0, if power == 0 { "B" } else { SIZE_PREFIXES[power] })
    }
}

impl FromStr for MilliCpus {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        decimal(text.trim()).and_then(Self::from_cpus).ok_or_else(|| {
            ParseError::new(text, "a number of CPUs", "write 4 or 0.5, from 0.001 to 1000000000")
        })
    }
}

impl fmt::Display for MilliCpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_cpus().fmt(f)
    }
}

/// A part of a whole, in millionths, so that 17% of 11,000 is exactly 1,870.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share(u32);

impl Share {
    const WHOLE: u32 = 1_000_000;

    pub const fn percent(percent: u32) -> Self {
        Self(percent * (Self::WHOLE / 100))
    }

    /// Past the whole, it is the whole.
    pub fn from_millionths(millionths: u32) -> Self {
        Self(millionths.min(Self::WHOLE))
    }

    pub(crate) fn from_fraction(fraction: f64) -> Self {
        Self::from_millionths((fraction * f64::from(Self::WHOLE)).round() as u32)
    }

    pub fn millionths(self) -> u32 {
        self.0
    }

    pub fn as_fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::WHOLE)
    }

    /// Rounds down.
    pub(crate) fn of(self, whole: u64) -> u64 {
        (u128::from(whole) * u128::from(self.0) / u128::from(Self::WHOLE)) as u64
    }
}

/// Reads `5%` or `0.05`.
impl FromStr for Share {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let fraction = match text.trim().strip_suffix('%') {
            Some(percent) => decimal(percent.trim_end()).map(|percent| percent / 100.0),
            None => decimal(text.trim()),
        };
        (fraction.filter(|fraction| *fraction <= 1.0))
            .map(Self::from_fraction)
            .ok_or_else(|| ParseError::new(text, "a share", "write 5% or 0.05, up to 100%"))
    }
}

/// Reads the `NAME=N` of a named resource.
pub fn parse_named_count(text: &str) -> Result<(String, u32), ParseError> {
    text.split_once('=')
        .and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)))
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| ParseError::new(text, "a named count", "write NAME=N, such as licence=1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        let cases = [
            ("90", 90.0),
            ("90s", 90.0),
            ("0.25", 0.25),
            ("250ms", 0.25),
            ("1.5h", 5400.0),
            ("2h5m", 7500.0),
            ("2h 5min", 7500.0),
            ("1:30:00", 5400.0),
            ("2-12:00:00", 216_000.0),
        ];
        for (text, seconds) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs_f64(seconds)), "{text}");
        }
    }

    #[test]
    fn doubtful_durations_are_refused() {
        for text in ["", "h", "-5", "1,5h", "5x", "2h5", "1:30", "1:99:00", "inf", "1e9", "9999w"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary_and_need_a_unit() {
        for text in ["4G", "4g", "4GB", "4GiB", "4 Gi", "4096M"] {
            assert_eq!(text.parse(), Ok(Bytes(4 << 30)), "{text}");
        }
        assert_eq!("1.5K".parse(), Ok(Bytes(1536)));
        for text in ["4096", "4X", "G", "-1G", "4iB", "99999P"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn cpus_are_positive_thousandths() {
        assert_eq!("0.5".parse(), Ok(MilliCpus(500)));
        for text in ["0", "0.0001", "-1", "NaN", "two"] {
            assert!(text.parse::<MilliCpus>().is_err(), "{text}");
        }
    }

    #[test]
    fn shares_are_percentages_or_fractions() {
        assert_eq!(
            ["17%", "0.17", "17 %"].map(|text| text.parse()),
            [17; 3].map(|n| Ok(Share::percent(n)))
        );
        for text in ["17", "101%", "-1%", "%"] {
            assert!(text.parse::<Share>().is_err(), "{text}");
        }
    }

    #[test]
    fn values_show_briefly() {
        let shown = [0.012, 4.56, 60.0, 7530.0, 90_000.0]
            .map(|seconds| show_duration(Duration::from_secs_f64(seconds)));
        assert_eq!(shown, ["12ms", "4.5s", "1m", "2h5m", "1d1h"]);
        assert_eq!([0, 1536, 2 << 50].map(|n| Bytes(n).to_string()), ["0B", "1.5K", "2P"]);
    }
}
