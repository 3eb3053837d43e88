//! Slurm's `sacct --parsable2` or `--parsable`, with a header or with XDMoD's columns.
//!
//! sacct escapes nothing, so a job's name or command line can hold separators and line breaks.
//! This module puts records back together, and `columns` finds the fields in them.

mod columns;
mod values;

use std::time::Duration;

use dunlin_core::{Bytes, Instant};
use rustc_hash::FxHashSet;

use self::columns::{Columns, Fields};
use super::builder::{Builder, Unusable};
use super::field::{cpus, origin};
use super::text::{Lines, MAX_ROW_BYTES, ROW_IS_TOO_LONG};
use super::{TraceError, TraceJob};

pub(super) fn recognises(line: &str) -> bool {
    Columns::of_header(line).is_some() || Columns::of_xdmod_row(line).is_some()
}

pub(super) fn read(lines: Lines, builder: &mut Builder) -> Result<(), TraceError> {
    let mut reader = Reader { builder, columns: None, partial: None, seen: FxHashSet::default() };
    lines.for_each(|number, line| reader.take_line(number, line))?;
    reader.abandon_partial();
    match reader.columns {
        Some(_) => Ok(()),
        None => Err(TraceError::File(
            "it has no sacct header, nor XDMoD's 26 columns; export it with --parsable2".into(),
        )),
    }
}

/// A record that is still short of fields.
struct Partial {
    line: u64,
    text: String,
    fields: usize,
}

struct Reader<'a> {
    builder: &'a mut Builder,
    columns: Option<Columns>,
    partial: Option<Partial>,
    /// Exports of overlapping periods repeat their jobs.
    seen: FxHashSet<(String, Instant, Option<Instant>)>,
}

impl Reader<'_> {
    fn take_line(&mut self, number: u64, line: &str) -> Result<(), TraceError> {
        let (first, so_far) =
            self.partial.as_ref().map_or((number, 0), |it| (it.line, it.text.len()));
        if so_far + line.len() > MAX_ROW_BYTES {
            return Err(TraceError::Line { line: first, cause: ROW_IS_TOO_LONG.into() });
        }
        if self.partial.is_none() && line.bytes().all(|byte| byte == b'|') {
            return Ok(());
        }
        // Exports that were joined each bring a header.
        if let Some(columns) = Columns::of_header(line) {
            self.abandon_partial();
            columns.check().map_err(TraceError::File)?;
            self.columns = Some(columns);
            return Ok(());
        }
        self.columns = self.columns.take().or_else(|| Columns::of_xdmod_row(line));
        let fields = line.split('|').count();
        let wanted = match &self.columns {
            Some(columns) => columns.len(),
            // A title, or the command that made the file.
            None if fields == 1 => return Ok(()),
            None => {
                self.builder.skip(number, Unusable::Damaged("there is no header above it".into()));
                return Ok(());
            }
        };
        let is_record = |columns: &Columns| self.partial.is_none() || columns.is_record(line);
        if fields >= wanted && self.columns.as_ref().is_some_and(is_record) {
            self.abandon_partial();
            return self.take_record(number, line);
        }

        let empty = || Partial { line: number, text: String::new(), fields: 1 };
        let partial = self.partial.get_or_insert_with(empty);
        partial.text.push_str(line);
        partial.fields += fields - 1;

        match self.partial.take_if(|partial| partial.fields >= wanted) {
            Some(whole) => self.take_record(whole.line, &whole.text),
            None => Ok(()),
        }
    }

    fn abandon_partial(&mut self) {
        if let (Some(Partial { line, fields, .. }), Some(columns)) =
            (self.partial.take(), &self.columns)
        {
            let detail = format!("it has {fields} of {} fields", columns.len());
            self.builder.skip(line, Unusable::Damaged(detail));
        }
    }

    fn take_record(&mut self, line: u64, record: &str) -> Result<(), TraceError> {
        let Some(columns) = &self.columns else { return Ok(()) };
        let fields = columns.split(record);
        // A step's time and CPUs are within its job's.
        if fields.as_ref().is_ok_and(Fields::is_step) {
            return Ok(());
        }
        if let Ok(fields) = &fields
            && matches!(fields.get("State"), "PENDING" | "RUNNING" | "SUSPENDED")
        {
            let mut so_far = Vec::new();
            if let Ok(job) = parse(fields, &mut so_far) {
                self.builder.check_room(line, self.builder.trace.unfinished.len())?;
                self.builder.trace.unfinished.push((job, so_far[0]));
            }
            self.builder.skip(line, Unusable::Because("not ended at the time of the export"));
            return Ok(());
        }
        let (seen, mut mem_is_unknown) = (&mut self.seen, false);
        self.builder.add(line, |runtimes| {
            let fields = fields?;
            let job = parse(&fields, runtimes)?;
            if !seen.insert((job.name.clone(), job.submit, job.logged_start)) {
                return Err(Unusable::Because("a repeat of an earlier row"));
            }
            let mem = memory(&fields, &job);
            mem_is_unknown = mem.is_none();
            Ok(TraceJob { mem: mem.unwrap_or_default(), ..job })
        })?;
        if mem_is_unknown {
            self.builder.note_adjustment(line, "ReqMem can't be read, so no memory is booked");
        }
        Ok(())
    }
}

fn parse(fields: &Fields, runtimes: &mut Vec<u64>) -> Result<TraceJob, Unusable> {
    let time = |name| values::time(name, fields.get(name));
    let (submit, start, end) = (time("Submit")?, time("Start")?, time("End")?);
    let runtime = match (fields.get("ElapsedRaw"), fields.get("Elapsed")) {
        ("", "") => start.zip(end).map(|(start, end)| end - start),
        ("", clock) => Some(values::clock("Elapsed", clock)?),
        (seconds, _) => Some(values::raw_time("ElapsedRaw", seconds, 1)?),
    };
    let runtime = runtime.filter(|runtime| !runtime.is_zero());
    runtimes.push(runtime.ok_or(Unusable::Because("no runtime"))?.as_micros() as u64);

    let mut width = 0.0;
    for name in Columns::WIDTHS {
        if width == 0.0 {
            width = values::count(name, fields.get(name))?;
        }
    }
    if width == 0.0 {
        return Err(Unusable::Because("no processors"));
    }
    let (tasks, max_running) = values::array(fields.id())?;
    Ok(TraceJob {
        origin: origin(fields.user, Some(""), None),
        tasks,
        max_running,
        cpus: cpus("the CPU count", width)?,
        logged_start: start,
        time_limit: time_limit(fields)?.filter(|limit| !limit.is_zero()),
        ..TraceJob::new(fields.id(), submit.ok_or(Unusable::Because("no submit time"))?)
    })
}

fn time_limit(fields: &Fields) -> Result<Option<Duration>, String> {
    match (fields.get("Timelimit"), fields.get("TimelimitRaw")) {
        (clock, minutes) if values::is_no_limit(clock) && values::is_no_limit(minutes) => Ok(None),
        ("", minutes) => values::raw_time("TimelimitRaw", minutes, 60).map(Some),
        (clock, _) if values::is_no_limit(clock) => Ok(None),
        (clock, _) => values::clock("Timelimit", clock).map(Some),
    }
}

fn memory(fields: &Fields, job: &TraceJob) -> Option<Bytes> {
    let nodes = values::count("NNodes", fields.get("NNodes")).ok()?.max(1.0);
    values::memory(fields.get("ReqMem"), job.cpus.as_cpus(), nodes)
}
