//! One row of the CSV as a job, with its values as people and spreadsheets write them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::str::SplitWhitespace;
use std::time::Duration;

use csv::StringRecord;
use dunlin_core::{Bytes, Card, Instant, Origin};

use super::formulas::from_text;
use super::records::Dialect;
use super::{COLUMNS, Header};
use crate::trace::field::{cpus, date_time, digest, instant, number, origin, quoted, task_count};
use crate::trace::{Curves, Details, TraceJob};

/// From 2000 to 2050.
const SPREADSHEET_DAYS: Range<f64> = 36_526.0..54_789.0;

pub(super) struct Row<'a> {
    pub(super) header: &'a Header,
    pub(super) record: &'a StringRecord,
    pub(super) dialect: Dialect,
}

impl Row<'_> {
    /// `None` if it has no submit time or runtime. `place` names a job that has no name.
    pub(super) fn parse(&self, place: u64) -> Result<Option<(TraceJob, Duration)>, String> {
        self.dialect.check_shape(self.record, self.header.len)?;
        let (Some(submit), Some(runtime)) = (self.instant("submit")?, self.duration("runtime")?)
        else {
            return Ok(None);
        };
        let name = self.text("job").map_or(place.to_string(), String::from);
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not UTF-8 text; save the file as UTF-8".into());
        }
        let priority = self.number("priority")?.unwrap_or(0.0);
        if f64::from(priority as i32) != priority {
            return Err(format!("priority {priority} is not a whole number, or is too large"));
        }

        let details = self.details()?;
        let job = TraceJob {
            origin: Origin {
                name: self.text("subclass").map(digest),
                ..origin(
                    self.text("user").unwrap_or_default(),
                    self.text("class"),
                    self.text("command"),
                )
            },
            tasks: task_count("tasks", self.number("tasks")?.unwrap_or(1.0))?,
            cpus: cpus("cpus", self.number("cpus")?.unwrap_or(1.0))?,
            mem: self.size("mem")?,
            estimate: self.duration("estimate")?,
            time_limit: self.duration("time_limit")?.filter(|limit| !limit.is_zero()),
            priority: priority as i32,
            max_running: self
                .number("max_running")?
                .map(|it| task_count("max_running", it))
                .transpose()?
                .filter(|_| !details.is_gang),
            uses: [self.curves()?].into(),
            details: (details != Details::default()).then(|| details.into()),
            ..TraceJob::new(name, submit)
        };
        Ok(Some((job, runtime)))
    }

    fn details(&self) -> Result<Details, String> {
        let count = |column: &str, text: &str| {
            let count = text.parse::<u32>().map(u64::from);
            count.map_err(|_| format!("{column} {} is not a whole number", quoted(text)))
        };
        let parents = |column, needs_success| {
            self.words(column).map(move |name| (name.to_owned(), needs_success))
        };
        Ok(Details {
            title: self.text("name").map(String::from),
            gpus: self.cell("gpus").map_or(Ok(0), |gpus| count("gpus", gpus))?,
            resources: self.pairs("resources", |text| count("resources", text))?,
            labels: self.pairs("on", |text| Ok(text.into()))?,
            card: Some(Card {
                model: self.text("gpu_model").unwrap_or_default().into(),
                mem: self.size("gpu_mem")?,
            })
            .filter(|card| *card != Card::default()),
            is_gang: self.flag("gang")?,
            is_preemptible: self.flag("preemptible")?,
            is_interactive: self.flag("interactive")?,
            deadline: self.instant("deadline")?,
            parents: parents("after", true).chain(parents("after_any", false)).collect(),
            dependencies: Vec::new(),
            start: self.instant("start")?,
            finish: self.instant("finish")?,
        })
    }

    fn flag(&self, column: &str) -> Result<bool, String> {
        match self.cell(column).map(str::to_lowercase).as_deref() {
            None | Some("no" | "false" | "0") => Ok(false),
            Some("yes" | "true" | "1") => Ok(true),
            Some(other) => Err(format!("{column} {} is not yes or no", quoted(other))),
        }
    }

    /// Zero if the cell is empty.
    fn size(&self, column: &str) -> Result<Bytes, String> {
        self.value(column)?
            .map_or(Ok(Bytes(0)), |size| size.parse().map_err(|error| format!("{column} {error}")))
    }

    fn pairs<T>(
        &self,
        column: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<BTreeMap<String, T>, String> {
        let pair = |word: &str| match serde_urlencoded::from_str::<Vec<(String, String)>>(word)
            .as_deref()
        {
            Ok([(name, value)]) if word.contains('=') => Ok((name.clone(), parse(value)?)),
            _ => Err(format!("{column} {} is not NAME=VALUE", quoted(word))),
        };
        self.words(column).map(pair).collect()
    }

    fn curves(&self) -> Result<Curves, String> {
        let cpu = self.steps("cpu_use", |step| match number("cpu_use", step)? {
            cpus if cpus >= 0.0 => Ok((cpus * 1000.0).round() as u64),
            cpus => Err(format!("cpu_use {cpus} is below zero")),
        })?;
        let mem = self.steps("mem_use", |step| {
            step.parse().map(|Bytes(bytes)| bytes).map_err(|error| format!("mem_use {error}"))
        })?;
        Ok(Curves { cpu, mem })
    }

    fn steps(
        &self,
        column: &str,
        parse: impl Fn(&str) -> Result<u64, String>,
    ) -> Result<Vec<u64>, String> {
        self.words(column).map(|step| parse(&self.dialect.amount(column, step)?)).collect()
    }

    fn words(&self, column: &str) -> SplitWhitespace<'_> {
        self.text(column).unwrap_or_default().split_whitespace()
    }

    pub(super) fn text(&self, column: &str) -> Option<&str> {
        self.cell(column).map(from_text)
    }

    fn cell(&self, column: &str) -> Option<&str> {
        let place = self.header.places[COLUMNS.iter().position(|known| *known == column)?]?;
        self.record.get(place).filter(|cell| !cell.is_empty())
    }

    fn value(&self, column: &str) -> Result<Option<Cow<'_, str>>, String> {
        self.cell(column).map(|cell| self.dialect.amount(column, cell)).transpose()
    }

    fn number(&self, column: &str) -> Result<Option<f64>, String> {
        self.value(column)?.map(|text| number(column, &text)).transpose()
    }

    fn duration(&self, column: &str) -> Result<Option<Duration>, String> {
        self.cell(column).map(|cell| self.dialect.duration(column, cell)).transpose()
    }

    pub(super) fn could_be_day_number(&self) -> bool {
        self.number("submit").is_ok_and(|it| it.is_none_or(|day| SPREADSHEET_DAYS.contains(&day)))
    }

    fn instant(&self, column: &str) -> Result<Option<Instant>, String> {
        let is_date = |cell: &&str| {
            cell.matches(['-', '/', '.']).count() >= 2 || cell.contains(' ') && cell.contains(':')
        };
        if let Some(date) = self.cell(column).filter(is_date) {
            return date_time(column, date).map(Some);
        }
        match self.number(column) {
            Ok(seconds) => seconds.map(|seconds| instant(column, seconds)).transpose(),
            Err(_) => Ok(self.duration(column)?.map(|offset| Instant(0) + offset)),
        }
    }
}
