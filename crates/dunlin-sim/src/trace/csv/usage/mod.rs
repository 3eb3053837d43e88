//! A usage file: rows of what a task used at a time, and its limit, in any order.

pub(super) mod columns;
pub(super) mod jobs;

use std::io::Read;

use csv::StringRecord;
use dunlin_core::{Instant, Resource};
use rustc_hash::FxHashMap;

use self::columns::{Places, UsageLayout, names_of};
use super::Decimal;
use super::records::{Dialect, is_blank_or_note};
use crate::trace::TraceError;
use crate::trace::field::{date_time, instant, number, quoted};
use crate::trace::text::Text;

const MAX_ROWS: usize = 200_000_000;
const MAX_NAME_BYTES: usize = 4096;
/// So that sums, and their squares, stay finite.
const MAX_AMOUNT: f64 = 1e30;
/// What exports write for a sample that is missing.
const MISSING: [&str; 6] = ["", "nan", "na", "n/a", "null", "none"];

#[derive(Debug, Default)]
pub struct UsageFile {
    pub machines: Vec<String>,
    /// Each one's machine and name. A task that moves is another task.
    pub tasks: Vec<(u32, String)>,
    /// Each row's time and task. There is at least one.
    pub rows: Vec<(Instant, u32)>,
    /// For each resource that was asked for, each row's use and limit.
    pub amounts: Vec<Vec<[f64; 2]>>,
    /// What was skipped or assumed.
    pub remarks: Vec<String>,
}

struct Reader<'a> {
    file: UsageFile,
    layout: &'a UsageLayout,
    resources: &'a [Resource],
    dialect: Dialect,
    machines: FxHashMap<String, u32>,
    /// By the machine's name and the task's, with a NUL after each part.
    tasks: FxHashMap<String, u32>,
    key: String,
    /// How many rows lacked a figure, and the first one's line.
    skipped: Option<(u64, u64)>,
}

impl UsageFile {
    pub fn read(
        source: impl Read,
        layout: &UsageLayout,
        resources: &[Resource],
        decimal: Option<Decimal>,
    ) -> Result<Self, TraceError> {
        Self::from_text(Text::open(source)?, layout, resources, decimal)
    }

    /// Each task's place, by its machine's name and then its own, which the order of rows leaves be.
    pub(crate) fn ranks_by_name(&self) -> Vec<u32> {
        let mut by_name: Vec<_> = self.tasks.iter().zip(0..).collect();
        by_name.sort_by_key(|((machine, name), _)| (&self.machines[*machine as usize], name));
        let mut ranks = vec![0; by_name.len()];
        by_name.iter().zip(0..).for_each(|((_, task), rank)| ranks[*task] = rank);
        ranks
    }

    pub(super) fn from_text(
        text: Text,
        layout: &UsageLayout,
        resources: &[Resource],
        decimal: Option<Decimal>,
    ) -> Result<Self, TraceError> {
        let dialect = layout.dialect(text.opening(), resources, decimal)?;
        let file = Self { amounts: vec![Vec::new(); resources.len()], ..Self::default() };
        let (machines, tasks, key, skipped) = Default::default();
        let mut reader = Reader { file, layout, resources, dialect, machines, tasks, key, skipped };
        let mut header: Option<Places> = None;
        dialect.for_each_untrimmed(text, |line, row| {
            let first_try = header.as_ref().map(|places| reader.add(line, row, places));
            let cause = match first_try {
                Some(Ok(())) => return Ok(()),
                failure => failure.and_then(Result::err),
            };
            row.trim();
            match (layout.places(row, resources), cause) {
                _ if is_blank_or_note(row) || row[0].starts_with('#') => {}
                // With no names to go by, the first row is a header only if it is no row of figures.
                (Ok(places), None) if layout.is_by_number() => {
                    let is_figure = row[places.time].starts_with(|c: char| c.is_ascii_digit());
                    let added = if is_figure { reader.add(line, row, &places) } else { Ok(()) };
                    added.map_err(|cause| TraceError::Line { line, cause })?;
                    header = Some(places);
                }
                (Ok(places), _) if !layout.is_by_number() => header = Some(places),
                (_, Some(cause)) => return Err(TraceError::Line { line, cause }),
                (_, None) => {}
            }
            Ok(())
        })?;
        reader.finish(header.is_some_and(|places| places.machine.is_empty()))
    }
}

impl Reader<'_> {
    fn add(&mut self, line: u64, row: &StringRecord, places: &Places) -> Result<(), String> {
        self.dialect.check_shape(row, places.len)?;
        let cell = |place: usize| row.get(place).unwrap_or_default().trim();
        if row[0].starts_with('#') {
            return Err("it is a note".into());
        }
        let at = self.time(cell(places.time))?;
        let mut amounts = [[0.0; 2]; 2];
        for (index, places) in places.amounts.iter().enumerate() {
            for (part, name) in names_of(self.resources[index]).into_iter().enumerate() {
                let Some(amount) = self.amount(name, cell(places[part]))? else {
                    self.skipped.get_or_insert((0, line)).0 += 1;
                    return Ok(());
                };
                amounts[index][part] = amount;
            }
        }
        if self.file.rows.len() >= MAX_ROWS {
            return Err(format!("a usage file can have at most {MAX_ROWS} rows"));
        }
        let task = self.task(places, cell)?;
        self.file.rows.push((at, task));
        self.file.amounts.iter_mut().zip(amounts).for_each(|(column, pair)| column.push(pair));
        Ok(())
    }

    fn time(&self, cell: &str) -> Result<Instant, String> {
        if cell.bytes().filter(|it| b"-/.".contains(it)).count() >= 2 {
            return date_time("time", cell);
        }
        let unit = self.layout.time_unit.map_or(1.0, |unit| unit.as_secs_f64());
        let seconds = number("time", &self.dialect.amount("time", cell)?)? * unit;
        instant("time", seconds).map_err(|cause| format!("{cause}; --time-unit gives another unit"))
    }

    /// `None` if it is missing.
    fn amount(&self, name: &str, cell: &str) -> Result<Option<f64>, String> {
        match number(name, &self.dialect.amount(name, cell)?) {
            Ok(amount) if (0.0..=MAX_AMOUNT).contains(&amount) => Ok(Some(amount)),
            Ok(_) => Err(format!("{name} {} is not from 0 to {MAX_AMOUNT:e}", quoted(cell))),
            Err(_) if MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word)) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    fn task<'a>(
        &mut self,
        places: &Places,
        cell: impl Fn(usize) -> &'a str,
    ) -> Result<u32, String> {
        self.key.clear();
        for place in places.machine.iter().chain(&places.task) {
            self.key.extend([cell(*place), "\0"]);
        }
        if let Some(task) = self.tasks.get(&self.key) {
            return Ok(*task);
        }
        let [machine, name] = [&places.machine, &places.task]
            .map(|parts| parts.iter().map(|place| cell(*place)).collect::<Vec<_>>().join("/"));
        if self.key.len() > MAX_NAME_BYTES {
            return Err(format!("its names are past the limit of {MAX_NAME_BYTES} bytes"));
        } else if self.key.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not UTF-8 text; save the file as UTF-8".into());
        } else if name.is_empty() || machine.is_empty() && !places.machine.is_empty() {
            return Err("it names no task, or no machine".into());
        }
        let UsageFile { machines, tasks, .. } = &mut self.file;
        let machine = *self.machines.entry(machine).or_insert_with_key(|name| {
            machines.push(name.clone());
            machines.len() as u32 - 1
        });
        self.tasks.insert(self.key.clone(), tasks.len() as u32);
        tasks.push((machine, name));
        Ok(tasks.len() as u32 - 1)
    }

    fn finish(mut self, is_one_machine: bool) -> Result<UsageFile, TraceError> {
        if self.file.rows.is_empty() {
            return Err(TraceError::File("it has no row with a use and a limit".into()));
        } else if let Some((skipped, line)) = self.skipped {
            let remark =
                format!("skipped {skipped} of the rows: no use or no limit (first at line {line})");
            self.file.remarks.push(remark);
        }
        if is_one_machine {
            let remark = "there is no machine column, so all the tasks are on one";
            self.file.remarks.push(remark.into());
        }
        Ok(self.file)
    }
}
