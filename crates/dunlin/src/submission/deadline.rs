//! Deadlines as people type them.

use std::time::Duration;

use anyhow::Context;
use dunlin_core::units::parse_duration;
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use crate::wording::time::local_zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    In(Duration),
    At(Timestamp),
}

impl Deadline {
    /// `1:30:00` is a duration, as everywhere, and `17:30` is the next time that the clock shows it.
    pub(crate) fn parse(text: &str) -> anyhow::Result<Self> {
        Self::parse_at(text.trim(), Timestamp::now(), &local_zone()).context(
            "write a duration such as 90m, or a time such as 17:30 or \"2027-01-31 09:00\"",
        )
    }

    pub(crate) fn as_time(self) -> Timestamp {
        match self {
            Self::In(span) => Timestamp::now() + span,
            Self::At(time) => time,
        }
    }

    fn parse_at(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Self> {
        if let Ok(span) = parse_duration(text) {
            return Some(Self::In(span));
        }
        // A date alone could mean its start or its end.
        text.find(':')?;
        let local = |time: DateTime| zone.to_timestamp(time).ok();
        let next = || {
            let (time, today) = (Time::strptime("%H:%M", text).ok()?, zone.to_datetime(now).date());
            let days = [today, today.tomorrow().ok()?].into_iter();
            days.filter_map(|day| local(day.to_datetime(time))).find(|at| *at > now)
        };
        text.parse().ok().or_else(|| local(text.parse().ok()?)).or_else(next).map(Self::At)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_duration_or_a_time_in_the_local_zone() {
        let (now, zone) =
            ("2027-01-31T10:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
        let parse = |text| Deadline::parse_at(text, now, &zone);
        assert_eq!(parse("1:30:00"), Some(Deadline::In(Duration::from_secs(5400))));
        for (text, utc) in [
            ("17:30", "2027-01-31T15:30Z"),
            ("9:00", "2027-02-01T07:00Z"),
            ("2027-02-03 09:00", "2027-02-03T07:00Z"),
            ("2027-02-03T09:00:00-05:00", "2027-02-03T14:00Z"),
        ] {
            assert_eq!(parse(text), Some(Deadline::At(utc.parse().unwrap())), "{text}");
        }
        assert_eq!(["2027-02-03", "25:00", "soon"].map(parse), [None; 3]);
    }
}
