//! One row of the CSV as a job, with its values as people and spreadsheets write them.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use csv::StringRecord;
use dunlin_core::Instant;
use dunlin_core::units::parse_duration;

use super::{COLUMNS, Decimal, Header};
use crate::trace::TraceJob;
use crate::trace::field::{cpus, date_time, instant, micros, number, origin, quoted, task_count};

/// From 2000 to 2050.
const SPREADSHEET_DAYS: Range<f64> = 36_526.0..54_789.0;

pub(super) struct Row<'a> {
    pub(super) header: &'a Header,
    pub(super) record: &'a StringRecord,
    pub(super) decimal: Option<Decimal>,
}

impl Row<'_> {
    /// `None` if it has no submit time or runtime. `place` names a job that has no name.
    pub(super) fn parse(
        &self,
        delimiter: u8,
        place: u64,
    ) -> Result<Option<(TraceJob, Duration)>, String> {
        self.check_shape(char::from(delimiter))?;
        let (Some(submit), Some(runtime)) = (self.submit()?, self.duration("runtime")?) else {
            return Ok(None);
        };
        let name = self.cell("job").map_or(place.to_string(), String::from);
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not UTF-8 text; save the file as UTF-8".into());
        }
        let priority = self.number("priority")?.unwrap_or(0.0);
        if f64::from(priority as i32) != priority {
            return Err(format!("priority {priority} is not a whole number, or is too large"));
        }
        let mem = self.value("mem")?.map(|mem| mem.parse().map_err(|error| format!("mem {error}")));
        let job = TraceJob {
            origin: origin(
                self.cell("user").unwrap_or_default(),
                self.cell("class"),
                self.cell("command"),
            ),
            tasks: task_count("tasks", self.number("tasks")?.unwrap_or(1.0))?,
            cpus: cpus("cpus", self.number("cpus")?.unwrap_or(1.0))?,
            mem: mem.transpose()?.unwrap_or_default(),
            estimate: self.duration("estimate")?,
            time_limit: self.duration("time_limit")?.filter(|limit| !limit.is_zero()),
            priority: priority as i32,
            ..TraceJob::new(name, submit)
        };
        Ok(Some((job, runtime)))
    }

    fn check_shape(&self, delimiter: char) -> Result<(), String> {
        let holds_a_row = |line: &str| line.matches(delimiter).count() + 1 >= self.header.len;
        if self.record.iter().any(|cell| cell.split(['\n', '\r']).skip(1).any(holds_a_row)) {
            return Err("a quote opens here, and takes in the rows below; close it".into());
        }
        if self.record.iter().skip(self.header.len).any(|cell| !cell.is_empty()) {
            let (has, wants) = (self.record.len(), self.header.len);
            return Err(format!(
                "it has {has} fields and the header {wants}; quote any value with {delimiter:?} in it"
            ));
        }
        Ok(())
    }

    fn cell(&self, column: &str) -> Option<&str> {
        let place = self.header.places[COLUMNS.iter().position(|known| *known == column)?]?;
        self.record.get(place).filter(|cell| !cell.is_empty())
    }

    /// A cell that holds an amount, with a point for its decimal mark.
    fn value(&self, column: &str) -> Result<Option<Cow<'_, str>>, String> {
        let Some(cell) = self.cell(column) else { return Ok(None) };
        let could_be_thousands = cell.split_once(['.', ',']).is_some_and(|(whole, part)| {
            let digits = part.bytes().take_while(u8::is_ascii_digit).count();
            (1..=3).contains(&whole.len()) && !whole.starts_with('0') && digits == 3
        });
        Ok(Some(match self.decimal {
            None if could_be_thousands => {
                return Err(format!(
                    "{column} {} could be thousands or a fraction; pass --decimal point or comma",
                    quoted(cell)
                ));
            }
            Some(Decimal::Comma) if cell.contains('.') => {
                return Err(format!(
                    "{column} {} has a point, under --decimal comma",
                    quoted(cell)
                ));
            }
            Some(Decimal::Point) => cell.into(),
            Some(Decimal::Comma) | None => cell.replace(',', ".").into(),
        }))
    }

    fn number(&self, column: &str) -> Result<Option<f64>, String> {
        self.value(column)?.map(|text| number(column, &text)).transpose()
    }

    fn duration(&self, column: &str) -> Result<Option<Duration>, String> {
        let Some(text) = self.value(column)? else { return Ok(None) };
        Ok(Some(match number(column, &text) {
            Ok(seconds) => Duration::from_micros(micros(column, seconds)?),
            Err(_) => parse_duration(&text).map_err(|error| format!("{column} {error}"))?,
        }))
    }

    pub(super) fn could_be_day_number(&self) -> bool {
        self.number("submit").is_ok_and(|it| it.is_none_or(|day| SPREADSHEET_DAYS.contains(&day)))
    }

    fn submit(&self) -> Result<Option<Instant>, String> {
        let is_date = |cell: &&str| cell.matches(['-', '/', '.']).count() >= 2;
        if let Some(date) = self.cell("submit").filter(is_date) {
            return date_time("submit", date).map(Some);
        }
        match self.number("submit") {
            Ok(seconds) => seconds.map(|seconds| instant("submit", seconds)).transpose(),
            Err(_) => Ok(self.duration("submit")?.map(|offset| Instant(0) + offset)),
        }
    }
}
