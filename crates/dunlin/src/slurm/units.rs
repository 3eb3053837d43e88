//! Slurm's ways of writing times and sizes. A bare time is minutes, and a bare size is MiB.

use anyhow::Context;
use dunlin_core::Bytes;
use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::wording::time::{local_now, local_zone};

const MEBIBYTE: u64 = 1 << 20;

/// In whole minutes. Zero is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Minutes(pub(super) u64);

impl Minutes {
    pub(super) fn parse(text: &str) -> anyhow::Result<Self> {
        if ["unlimited", "infinite", "-1"].contains(&&*text.to_lowercase()) {
            return Ok(Self(0));
        }
        let seconds = || {
            let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
            let (days, clock) =
                text.split_once('-').map_or((None, text), |(days, rest)| (Some(days), rest));
            let parts: Vec<_> = clock.split(':').map(number).collect::<Option<_>>()?;
            let units: &[u64] = match (days, parts.len()) {
                (None, 1 | 2) => &[60, 1],
                (_, 1..=3) => &[3600, 60, 1],
                _ => return None,
            };
            let within_day: u64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
            Some(days.map_or(Some(0), number)? * 86_400 + within_day)
        };
        let seconds =
            seconds().context("write MINUTES, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS")?;
        Ok(Self(seconds.div_ceil(60)))
    }

    pub(super) fn as_limit(self) -> Option<f64> {
        (self.0 > 0).then_some(self.0 as f64 * 60.0)
    }
}

/// Rounded up to a whole MiB.
pub(super) fn parse_size(text: &str) -> anyhow::Result<u64> {
    let size =
        if text.ends_with(|c: char| c.is_ascii_digit()) { format!("{text}M") } else { text.into() };
    let size = size.parse::<Bytes>().ok().context("write a size such as 500, 500M or 4G")?;
    Ok(size.0.next_multiple_of(MEBIBYTE))
}

/// In the largest unit that divides it.
pub(super) fn show_size(bytes: u64) -> String {
    let mebibytes = bytes.div_ceil(MEBIBYTE);
    match [(20, 'T'), (10, 'G')].into_iter().find(|(shift, _)| mebibytes.trailing_zeros() >= *shift)
    {
        _ if bytes == 0 => "0".into(),
        Some((shift, unit)) => format!("{}{unit}", mebibytes >> shift),
        None => format!("{mebibytes}M"),
    }
}

/// As `sacct` does: `[D-]HH:MM:SS`.
pub(super) fn long_clock(seconds: u64) -> String {
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds < 86_400 { clock } else { format!("{}-{clock}", seconds / 86_400) }
}

/// As `squeue` does: `[[D-]H:]M:SS`.
pub(super) fn short_clock(seconds: u64) -> String {
    match seconds {
        0..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        _ => long_clock(seconds),
    }
}

pub(super) fn show_time(at: Option<Timestamp>, otherwise: &str) -> String {
    let Some(at) = at else { return otherwise.into() };
    let format = super::variable("SLURM_TIME_FORMAT").filter(|format| format.contains('%'));
    at.to_zoned_datetime(local_zone()).strftime(format.as_deref().unwrap_or("%FT%T")).to_string()
}

/// A time of day is the next one.
pub(super) fn parse_future(text: &str) -> anyhow::Result<Timestamp> {
    parse_time(text, &local_now(), true)
}

/// A time of day is today's.
pub(super) fn parse_past(text: &str) -> anyhow::Result<Timestamp> {
    parse_time(text, &local_now(), false)
}

fn parse_time(text: &str, now: &ZonedDateTime, is_ahead: bool) -> anyhow::Result<Timestamp> {
    let local = |time: DateTime| now.time_zone().to_timestamp(time).ok();
    let on_the_clock = |time: Time| {
        let has_passed = is_ahead && time <= now.time();
        local(if has_passed { now.date().tomorrow().ok()? } else { now.date() }.to_datetime(time))
    };
    let lower = text.to_lowercase();
    let read = || match &*lower {
        "today" => local(now.date().into()),
        "tomorrow" => local(now.date().tomorrow().ok()?.into()),
        "midnight" => on_the_clock(Time::midnight()),
        "noon" => on_the_clock(Time::constant(12, 0, 0, 0)),
        _ if lower.starts_with("now") => now.timestamp().checked_add(offset(&lower[3..])?).ok(),
        _ if text.contains('-') => local(text.parse().ok()?),
        _ if text.contains(':') => on_the_clock(text.parse().ok()?),
        _ => {
            let digits = text.replace('/', "");
            let year =
                if digits.len() == 4 { now.strftime("%y").to_string() } else { String::new() };
            local(Date::strptime("%m%d%y", digits + &year).ok()?.into())
        }
    };
    read().context("write YYYY-MM-DD[THH:MM[:SS]], HH:MM[:SS], MM/DD[/YY], or now with an offset such as now+2hours")
}

/// What follows `now`.
fn offset(text: &str) -> Option<SignedDuration> {
    const UNITS: [(&str, i64); 5] =
        [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];
    if text.is_empty() {
        return Some(SignedDuration::ZERO);
    }
    let count = text.trim_end_matches(char::is_alphabetic);
    let (_, seconds) =
        UNITS.into_iter().find(|(unit, _)| unit.starts_with(&text[count.len()..]))?;
    Some(SignedDuration::from_secs(i64::from(count.parse::<i32>().ok()?) * seconds))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn each_form_of_a_limit_is_read_and_rounded_up_to_minutes() {
        let forms = ["90", "1:01", "2:00:00", "1-2", "1-2:03", "1-0:0:1", "UNLIMITED", "0"];
        assert_eq!(
            forms.map(|it| Minutes::parse(it).unwrap().0),
            [90, 2, 120, 1560, 1563, 1441, 0, 0]
        );
        assert!(
            ["", "1h", "1:2:3:4", "-5", "1-", "99999999999"]
                .iter()
                .all(|it| Minutes::parse(it).is_err())
        );
    }

    #[test]
    fn nothing_upsets_the_parsers() {
        const SAMPLES: &[&str] = &[
            "1-2:03:04",
            "90",
            "1500m",
            "now+2hours",
            "2027-03-01T09:30",
            "03/01/27",
            "09:30",
            "noon",
        ];
        crate::fuzzing::fuzz(20_000, SAMPLES, |text| {
            Minutes::parse(text).map(|it| short_clock(it.0 * 60)).is_ok()
                | parse_size(text).map(show_size).is_ok()
                | parse_future(text).map(|at| show_time(Some(at), "")).is_ok()
                | parse_past(text).is_ok()
        });
    }

    #[test]
    fn sizes_come_back_in_their_largest_whole_unit() {
        let shown =
            ["200", "4GB", "1024", "1500m", "1K", "0"].map(|it| show_size(parse_size(it).unwrap()));
        assert_eq!(shown, ["200M", "4G", "1G", "1500M", "1M", "0"]);
    }

    #[test]
    fn a_time_of_day_looks_ahead_only_for_a_deadline() {
        let now =
            DateTime::constant(2027, 1, 31, 15, 0, 0, 0).to_zoned_datetime(TimeZone::UTC).unwrap();
        let read = |text, is_ahead| parse_time(text, &now, is_ahead).unwrap().to_string();
        assert_eq!(
            [read("09:30", true), read("09:30", false)],
            ["2027-02-01T09:30:00Z", "2027-01-31T09:30:00Z"]
        );
        assert_eq!(
            [read("now-2days", false), read("now+90", true)],
            ["2027-01-29T15:00:00Z", "2027-01-31T15:01:30Z"]
        );
        assert_eq!([read("2027-03-01", true), read("03/01", true)], ["2027-03-01T00:00:00Z"; 2]);
    }
}
