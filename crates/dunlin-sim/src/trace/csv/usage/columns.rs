//! Where a usage file has each of its figures, by Dunlin's names or by those that the user maps.

use std::str::FromStr;
use std::time::Duration;

use csv::StringRecord;
use dunlin_core::{Bytes, Resource};

use crate::trace::TraceError;
use crate::trace::csv::Decimal;
use crate::trace::csv::records::{Dialect, column_name};
use crate::trace::field::quoted;

const NAMES: [&str; 7] = ["time", "machine", "task", "cpu", "cpu_limit", "mem", "mem_limit"];

/// `task=job+index`: one of our names, and the file's names or numbers for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    ours: &'static str,
    theirs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsageLayout {
    pub mappings: Vec<Mapping>,
    /// What a time of 1 is, if not a second.
    pub time_unit: Option<Duration>,
    /// For a replay: the file's figure for one CPU, and what a memory of 1 is.
    pub cpu_unit: Option<f64>,
    pub mem_unit: Option<Bytes>,
}

/// Each figure's places in a row.
#[derive(Debug)]
pub(crate) struct Places {
    pub(crate) time: usize,
    pub(crate) machine: Vec<usize>,
    pub(crate) task: Vec<usize>,
    /// For each resource that is read, its use and its limit.
    pub(crate) amounts: Vec<[usize; 2]>,
    pub(crate) len: usize,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || format!("write NAME=COLUMN, where NAME is one of {}", NAMES.join(", "));
        let (ours, theirs) = text.split_once('=').ok_or_else(form)?;
        let ours = NAMES.into_iter().find(|name| *name == column_name(ours)).ok_or_else(form)?;
        let theirs: Vec<_> = match ours {
            "machine" | "task" => theirs.split('+').map(column_name).collect(),
            _ => vec![column_name(theirs)],
        };
        if theirs.iter().any(String::is_empty) { Err(form()) } else { Ok(Self { ours, theirs }) }
    }
}

pub(crate) fn names_of(resource: Resource) -> [&'static str; 2] {
    if resource == Resource::Cpu { ["cpu", "cpu_limit"] } else { ["mem", "mem_limit"] }
}

impl UsageLayout {
    /// Whether a trace that opens so is a usage file. It is, if the user has said how to read one.
    pub(in crate::trace) fn describes(&self, opening: &str) -> bool {
        *self != Self::default() || Dialect::of(opening, &["time", "task"], None).is_some()
    }

    pub(super) fn dialect(
        &self,
        opening: &str,
        resources: &[Resource],
        decimal: Option<Decimal>,
    ) -> Result<Dialect, TraceError> {
        let is_header = |cells: std::str::Split<char>| self.find(cells, resources).is_ok();
        Dialect::such_that(opening, decimal, is_header).ok_or_else(|| {
            let line = opening.lines().find(|line| line.contains([',', ';', '\t']));
            let line = line.or(opening.lines().next()).unwrap_or_default();
            let lack = self.find(line.split([',', ';', '\t']), resources).err().unwrap_or_default();
            TraceError::File(format!("it begins {}: {lack}", quoted(line)))
        })
    }

    /// `Ok` for a header. If every column is mapped by its number, any long enough row will do.
    pub(crate) fn places(
        &self,
        row: &StringRecord,
        resources: &[Resource],
    ) -> Result<Places, String> {
        self.find(row.iter(), resources)
    }

    pub(crate) fn is_by_number(&self) -> bool {
        self.columns_of("time").iter().all(|column| column.parse::<usize>().is_ok())
    }

    fn columns_of(&self, ours: &str) -> Vec<String> {
        let mapping = self.mappings.iter().rfind(|mapping| mapping.ours == ours);
        mapping.map_or_else(|| vec![ours.into()], |mapping| mapping.theirs.clone())
    }

    fn find<'a>(
        &self,
        cells: impl Iterator<Item = &'a str>,
        resources: &[Resource],
    ) -> Result<Places, String> {
        let names: Vec<_> = cells.take(1000).map(column_name).collect();
        let place = |ours: &str, column: &String| {
            let numbered = column.parse::<usize>().ok().filter(|it| (1..=names.len()).contains(it));
            let mut named = (0..names.len()).filter(|place| names[*place] == *column);
            match (numbered, named.next(), named.next()) {
                (Some(number), ..) => Ok(number - 1),
                (None, Some(place), None) => Ok(place),
                (None, Some(_), Some(_)) => {
                    Err(format!("two columns are named {}", quoted(column)))
                }
                (None, None, _) if column.parse::<usize>().is_ok() => {
                    Err(format!("there is no column {column}; they are 1 to {}", names.len()))
                }
                (None, None, _) if names.iter().any(|name| name == "submit") => {
                    Err("it is a CSV of jobs and not a usage file; sim jobs replays those".into())
                }
                (None, None, _) => Err(format!(
                    "there is no column {}; say where it is with --column {ours}=NAME, or a number from 1",
                    quoted(column)
                )),
            }
        };
        let all = |ours: &str| -> Result<Vec<_>, String> {
            self.columns_of(ours).iter().map(|column| place(ours, column)).collect()
        };
        let pair = |resource: &Resource| {
            let [used, limit] = names_of(*resource).map(all);
            Ok([used?[0], limit?[0]])
        };
        let has_machines =
            self.columns_of("machine") != ["machine"] || names.iter().any(|name| name == "machine");
        Ok(Places {
            time: all("time")?[0],
            task: all("task")?,
            amounts: resources.iter().map(pair).collect::<Result<_, String>>()?,
            machine: if has_machines { all("machine")? } else { Vec::new() },
            len: names.len(),
        })
    }
}
