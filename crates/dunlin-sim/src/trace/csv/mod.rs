//! Dunlin's own CSV, for people to type or to save from a spreadsheet.
//!
//! A log's odd row is skipped, but here somebody can mend it, so a bad value is an error.

mod row;

use std::io::Read;
use std::str::FromStr;

use csv::{ReaderBuilder, StringRecord, Trim};

use self::row::Row;
use super::builder::{Builder, Unusable};
use super::field::quoted;
use super::text::{MAX_LINE_BYTES, Text};
use super::{TraceError, TraceJob};

const COLUMNS: [&str; 12] = [
    "job",
    "submit",
    "runtime",
    "tasks",
    "cpus",
    "mem",
    "estimate",
    "time_limit",
    "priority",
    "user",
    "class",
    "command",
];
/// How far down the header may be, below a title.
const MAX_TITLE_LINES: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" => Ok(Self::Point),
            "comma" => Ok(Self::Comma),
            _ => Err("choose point or comma"),
        }
    }
}

/// Whichever makes a header of one of the first lines.
pub(super) fn delimiter_of(opening: &str) -> Option<u8> {
    let mut lines = opening.split(['\n', '\r']).filter(|it| !it.is_empty()).take(MAX_TITLE_LINES);
    lines.find_map(|line| b",;\t".iter().copied().find(|it| is_header(line.split(char::from(*it)))))
}

pub(super) fn no_header(first_line: &str) -> String {
    let has_submit = first_line.split([',', ';', '\t']).any(|cell| column_name(cell) == "submit");
    let lacking = if has_submit { "runtime" } else { "submit" };
    let line = quoted(first_line);
    format!("a CSV of jobs needs the columns submit and runtime, but {line} has no {lacking}")
}

fn is_header<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let names: Vec<_> = cells.take(1000).map(column_name).collect();
    ["submit", "runtime"].iter().all(|needed| names.iter().any(|name| name == needed))
}

/// `Time Limit` is `time_limit`, and `Run Time` is `runtime`.
fn column_name(cell: &str) -> String {
    let is_wrapping = |c: char| c.is_whitespace() || matches!(c, '"' | '#' | '\u{feff}');
    let name = cell.trim_matches(is_wrapping).to_lowercase().replace([' ', '-'], "_");
    match name.as_str() {
        "submit_time" => "submit".into(),
        "run_time" => "runtime".into(),
        "timelimit" => "time_limit".into(),
        _ => name,
    }
}

pub(super) fn read(
    text: Text,
    decimal: Option<Decimal>,
    builder: &mut Builder,
) -> Result<(), TraceError> {
    let first_line = || text.opening().lines().next().unwrap_or_default();
    let delimiter =
        delimiter_of(text.opening()).ok_or_else(|| TraceError::File(no_header(first_line())))?;
    // Where fields end at semicolons, numbers may be written either way.
    let decimal = decimal.or((delimiter != b';').then_some(Decimal::Point));
    let mut options = ReaderBuilder::new();
    options.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::Fields);
    let mut reader =
        options.from_reader(text.lines().into_plain_text().take(MAX_LINE_BYTES as u64));

    let (mut header, mut record, mut could_be_days) = (None, StringRecord::new(), true);
    while reader.read_record(&mut record).map_err(std::io::Error::from)? {
        let line = record.position().map_or(0, |position| position.line());
        let at_line = |cause| TraceError::Line { line, cause };
        if reader.get_ref().limit() == 0 {
            return Err(at_line("it is past the limit of 256M".into()));
        }
        reader.get_mut().set_limit(MAX_LINE_BYTES as u64);

        if is_header(record.iter()) {
            header = Some(Header::new(&record, builder).map_err(at_line)?);
        } else if let Some(header) = header.as_ref().filter(|_| !is_blank_or_note(&record)) {
            if record[0].starts_with('#') {
                builder.skip(line, Unusable::Because("the row is commented out with #"));
                continue;
            }
            let row = Row { header, record: &record, decimal };
            could_be_days &= row.could_be_day_number();
            let parsed = row.parse(delimiter, builder.rows() + 1).map_err(at_line)?;
            builder.add(line, |runtimes| {
                let (job, runtime) =
                    parsed.ok_or(Unusable::Because("no submit time or no runtime"))?;
                runtimes.push(runtime.as_micros() as u64);
                Ok(job)
            })?;
        }
    }
    if could_be_days && !builder.trace.jobs.is_empty() {
        let cause = "every submit time could be a spreadsheet's number for a date; format them as \
                     dates, or put an s after one if they are seconds";
        return Err(TraceError::File(cause.into()));
    }
    check_one_clock(&builder.trace.jobs)
}

fn is_blank_or_note(record: &StringRecord) -> bool {
    let mut cells = record.iter();
    cells.next().is_none_or(|it| it.is_empty() || it.starts_with('#')) && cells.all(str::is_empty)
}

/// A date counts from 1970, so beside one, a bare `90` would be decades early.
fn check_one_clock(jobs: &[TraceJob]) -> Result<(), TraceError> {
    let year = |job: &TraceJob| job.submit.0 / (365 * 86_400 * 1_000_000);
    match (jobs.iter().find(|job| year(job) == 0), jobs.iter().find(|job| year(job) >= 20)) {
        (Some(offset), Some(date)) => Err(TraceError::File(format!(
            "job {} is submitted at a date, but job {} at an offset; write them all alike",
            quoted(&date.name),
            quoted(&offset.name)
        ))),
        _ => Ok(()),
    }
}

struct Header {
    /// For each of `COLUMNS`.
    places: [Option<usize>; COLUMNS.len()],
    len: usize,
}

impl Header {
    fn new(record: &StringRecord, builder: &mut Builder) -> Result<Self, String> {
        let (mut places, mut unknown) = ([None; COLUMNS.len()], Vec::new());
        for (place, cell) in record.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            match COLUMNS.iter().position(|known| *known == column_name(cell)) {
                Some(index) if places[index].is_some() => {
                    return Err(format!("there are two columns named {}", COLUMNS[index]));
                }
                Some(index) => places[index] = Some(place),
                None => unknown.push(quoted(cell)),
            }
        }
        let note =
            format!("ignored {}; the columns are {}", unknown.join(", "), COLUMNS.join(", "));
        if !unknown.is_empty() && !builder.trace.notes.contains(&note) {
            builder.trace.notes.push(note);
        }
        Ok(Self { places, len: record.len() })
    }
}
