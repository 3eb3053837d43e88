//! Dunlin's own CSV, for people to type or to save from a spreadsheet.
//!
//! A log's odd row is skipped, but here somebody can mend it, so a bad value is an error.

mod arrays;
mod formulas;
mod records;
mod row;
mod runtime_table;
mod usage;

use std::str::FromStr;

use csv::StringRecord;

use self::arrays::Arrays;
pub use self::formulas::as_text;
use self::records::{Dialect, column_name, is_blank_or_note, is_header};
use self::row::Row;
pub use self::runtime_table::RuntimeTable;
pub use self::usage::UsageFile;
pub use self::usage::columns::{Mapping, UsageLayout};
pub(super) use self::usage::jobs::read as read_usage;
use super::builder::{Builder, Unusable};
use super::field::quoted;
use super::text::Text;
use super::{ReadOptions, TraceError, TraceJob};

const COLUMNS: [&str; 33] = [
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
    "cpu_use",
    "mem_use",
    "gpus",
    "preemptible",
    "name",
    "array",
    "subclass",
    "gpu_model",
    "gpu_mem",
    "interactive",
    "resources",
    "on",
    "max_running",
    "gang",
    "after",
    "after_any",
    "deadline",
    "start",
    "finish",
    "state",
    "worker",
];
/// How many of those any file may have. The rest count only in an export, since other people's
/// files have columns such as `name` and `start` too, with other meanings.
const PLAIN_COLUMNS: usize = 14;
/// The next count too, if the workers have GPUs.
const GPU_COLUMNS: usize = 2;
/// On columns that are ignored. Files that were joined each bring a header.
const MOST_NOTES: usize = 10;
const NEEDED: [&str; 2] = ["submit", "runtime"];
const OF_AN_EXPORT: [&str; 3] = ["submit", "runtime", "subclass"];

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

pub(super) fn recognises(opening: &str) -> bool {
    Dialect::of(opening, &NEEDED, None).is_some()
}

pub(super) fn is_export(opening: &str) -> bool {
    Dialect::of(opening, &OF_AN_EXPORT, None).is_some()
}

pub(super) fn no_header(first_line: &str) -> String {
    let has_submit = first_line.split([',', ';', '\t']).any(|cell| column_name(cell) == "submit");
    let lacking = if has_submit { "runtime" } else { "submit" };
    let line = quoted(first_line);
    format!("a CSV of jobs needs the columns submit and runtime, but {line} has no {lacking}")
}

pub(super) fn read(
    text: Text,
    &ReadOptions { decimal, has_gpus, .. }: &ReadOptions,
    builder: &mut Builder,
) -> Result<(), TraceError> {
    let first_line = || text.opening().lines().next().unwrap_or_default();
    let dialect = Dialect::of(text.opening(), &NEEDED, decimal)
        .ok_or_else(|| TraceError::File(no_header(first_line())))?;
    let (mut header, mut could_be_days, mut arrays) = (None, true, Arrays::default());
    dialect.for_each(text, |line, record| {
        let at_line = |cause| TraceError::Line { line, cause };
        // A job can be named "submit", and its class "runtime".
        let has_figure = || record.iter().any(|cell| cell.starts_with(char::is_numeric));
        if (header.is_none() || !has_figure()) && is_header(record.iter(), &NEEDED) {
            header = Some(Header::new(record, has_gpus, builder).map_err(at_line)?);
        } else if let Some(header) = header.as_ref().filter(|_| !is_blank_or_note(record)) {
            if record[0].starts_with('#') {
                builder.skip(line, Unusable::Because("the row is commented out with #"));
                return Ok(());
            }
            let row = Row { header, record, dialect };
            could_be_days &= row.could_be_day_number();
            match row.parse(builder.rows() + arrays.waiting() + 1).map_err(at_line)? {
                Some(parsed) => arrays.add(line, row.text("array"), parsed, builder)?,
                None => builder.skip(line, Unusable::Because("no submit time or no runtime")),
            }
        }
        Ok(())
    })?;
    arrays.flush(builder)?;
    if could_be_days && !builder.trace.jobs.is_empty() {
        let cause = "every submit time could be a spreadsheet's number for a date; format them as \
                     dates, or put an s after one if they are seconds";
        return Err(TraceError::File(cause.into()));
    }
    check_one_clock(&builder.trace.jobs)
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
    fn new(record: &StringRecord, has_gpus: bool, builder: &mut Builder) -> Result<Self, String> {
        let (mut places, mut unknown) = ([None; COLUMNS.len()], Vec::new());
        let is_export = is_header(record.iter(), &OF_AN_EXPORT);
        let known = if is_export {
            &COLUMNS[..]
        } else {
            &COLUMNS[..PLAIN_COLUMNS + GPU_COLUMNS * usize::from(has_gpus)]
        };
        for (place, cell) in record.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            match known.iter().position(|known| *known == column_name(cell)) {
                Some(index) if places[index].is_some() => {
                    return Err(format!("there are two columns named {}", COLUMNS[index]));
                }
                Some(index) => places[index] = Some(place),
                None => unknown.push(quoted(cell)),
            }
        }
        let note = format!("ignored {}; the columns are {}", unknown.join(", "), known.join(", "));
        let notes = &mut builder.trace.notes;
        if !unknown.is_empty() && notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
        Ok(Self { places, len: record.len() })
    }
}
