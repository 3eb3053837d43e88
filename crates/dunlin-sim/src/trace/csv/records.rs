//! A CSV's rows and cells, as people and spreadsheets write them.

use std::borrow::Cow;
use std::io::Read;
use std::str::Split;
use std::time::Duration;

use csv::{ReaderBuilder, StringRecord};
use dunlin_core::units::parse_duration;

use super::Decimal;
use crate::trace::TraceError;
use crate::trace::field::{micros, number, quoted};
use crate::trace::text::{MAX_ROW_BYTES, ROW_IS_TOO_LONG, Text};

/// How far down the header may be, below a title.
const MAX_TITLE_LINES: usize = 50;
/// Of a column that we know. A line of another format is one long cell, and slow to make a name of.
const MAX_NAME_BYTES: usize = 100;

/// How a file writes its rows and its numbers.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    delimiter: u8,
    decimal: Option<Decimal>,
}

/// `Time Limit` is `time_limit`, and `Run Time` is `runtime`.
pub(super) fn column_name(cell: &str) -> String {
    let is_wrapping = |c: char| c.is_whitespace() || matches!(c, '"' | '#' | '\u{feff}');
    let name = cell.trim_matches(is_wrapping).to_lowercase().replace([' ', '-'], "_");
    match name.as_str() {
        "submit_time" => "submit".into(),
        "run_time" => "runtime".into(),
        "timelimit" => "time_limit".into(),
        _ => name,
    }
}

pub(super) fn is_header<'a>(cells: impl Iterator<Item = &'a str>, needed: &[&str]) -> bool {
    let could_be_name = |cell: &&str| cell.trim().len() <= MAX_NAME_BYTES;
    let names: Vec<_> = cells.take(1000).filter(could_be_name).map(column_name).collect();
    needed.iter().all(|needed| names.iter().any(|name| name == needed))
}

pub(super) fn is_blank_or_note(record: &StringRecord) -> bool {
    let mut cells = record.iter();
    cells.next().is_none_or(|it| it.is_empty() || it.starts_with('#')) && cells.all(str::is_empty)
}

impl Dialect {
    /// Whichever makes a header with the `needed` columns of one of the first lines.
    pub(super) fn of(opening: &str, needed: &[&str], decimal: Option<Decimal>) -> Option<Self> {
        Self::such_that(opening, decimal, |cells| is_header(cells, needed))
    }

    /// Whichever splits one of the first lines into cells that pass the test.
    pub(super) fn such_that(
        opening: &str,
        decimal: Option<Decimal>,
        test: impl Fn(Split<char>) -> bool,
    ) -> Option<Self> {
        let lines = opening.split(['\n', '\r']).filter(|it| !it.is_empty());
        let delimiter = lines.take(MAX_TITLE_LINES).find_map(|line| {
            b",;\t".iter().copied().find(|it| test(line.split(char::from(*it))))
        })?;
        // Where fields end at semicolons, numbers may be written either way.
        Some(Self { delimiter, decimal: decimal.or((delimiter != b';').then_some(Decimal::Point)) })
    }

    /// Calls `take` with each row and the number of its line.
    pub(super) fn for_each(
        self,
        text: Text,
        mut take: impl FnMut(u64, &StringRecord) -> Result<(), TraceError>,
    ) -> Result<(), TraceError> {
        self.for_each_untrimmed(text, |line, record| {
            record.trim();
            take(line, record)
        })
    }

    /// Trimming a whole row takes longer than reading it.
    pub(super) fn for_each_untrimmed(
        self,
        text: Text,
        mut take: impl FnMut(u64, &mut StringRecord) -> Result<(), TraceError>,
    ) -> Result<(), TraceError> {
        let mut options = ReaderBuilder::new();
        options.delimiter(self.delimiter).has_headers(false).flexible(true);
        let mut reader =
            options.from_reader(text.lines().into_plain_text().take(MAX_ROW_BYTES as u64));
        let mut record = StringRecord::new();
        while reader.read_record(&mut record).map_err(std::io::Error::from)? {
            let line = record.position().map_or(0, |position| position.line());
            if reader.get_ref().limit() == 0 {
                return Err(TraceError::Line { line, cause: ROW_IS_TOO_LONG.into() });
            }
            reader.get_mut().set_limit(MAX_ROW_BYTES as u64);
            take(line, &mut record)?;
        }
        Ok(())
    }

    pub(super) fn check_shape(self, record: &StringRecord, columns: usize) -> Result<(), String> {
        let delimiter = char::from(self.delimiter);
        let holds_a_row = |line: &str| line.matches(delimiter).count() + 1 >= columns;
        let has_rows = |cell: &str| cell.split('\n').skip(1).any(holds_a_row);
        if record.as_slice().contains('\n') && record.iter().any(has_rows) {
            return Err("a quote opens here, and takes in the rows below; close it".into());
        }
        if record.iter().skip(columns).any(|cell| !cell.trim().is_empty()) {
            let has = record.len();
            return Err(format!(
                "it has {has} fields and the header {columns}; quote any value with {delimiter:?} in it"
            ));
        }
        Ok(())
    }

    /// A cell that holds an amount, with a point for its decimal mark.
    pub(super) fn amount<'a>(self, column: &str, cell: &'a str) -> Result<Cow<'a, str>, String> {
        if self.decimal == Some(Decimal::Point) {
            return Ok(cell.into());
        }
        let could_be_thousands = cell.split_once(['.', ',']).is_some_and(|(whole, part)| {
            let digits = part.bytes().take_while(u8::is_ascii_digit).count();
            (1..=3).contains(&whole.len()) && !whole.starts_with('0') && digits == 3
        });
        match self.decimal {
            None if could_be_thousands => Err(format!(
                "{column} {} could be thousands or a fraction; pass --decimal point or comma",
                quoted(cell)
            )),
            Some(Decimal::Comma) if cell.contains('.') => {
                Err(format!("{column} {} has a point, under --decimal comma", quoted(cell)))
            }
            _ => Ok(cell.replace(',', ".").into()),
        }
    }

    pub(super) fn duration(self, column: &str, cell: &str) -> Result<Duration, String> {
        let text = self.amount(column, cell)?;
        match number(column, &text) {
            Ok(seconds) => Ok(Duration::from_micros(micros(column, seconds)?)),
            Err(_) => parse_duration(&text).map_err(|error| format!("{column} {error}")),
        }
    }
}
