//! Which field of a record is which, even when its free text holds separators.

use std::ops::Range;

use super::values;

const XDMOD: &str = "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|\
    Eligible|Start|End|Elapsed|ExitCode|State|NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|\
    Timelimit|NodeList|JobName";

/// Columns that people write, and that can so hold a separator.
const FREE_TEXT: [&str; 12] = [
    "AdminComment",
    "Comment",
    "Constraints",
    "Container",
    "Extra",
    "JobName",
    "Licenses",
    "StdErr",
    "StdOut",
    "SubmitLine",
    "SystemComment",
    "WorkDir",
];

type Check = fn(&str) -> bool;

/// The columns that are read, each with a test of whether a field could belong to it.
const READ: [(&str, Check); 15] = [
    ("JobID", starts_with_digit),
    ("JobIDRaw", starts_with_digit),
    ("Submit", is_time),
    ("Start", is_time),
    ("End", is_time),
    ("Elapsed", |field| values::clock("", field).is_ok()),
    ("ElapsedRaw", is_count),
    ("NCPUS", is_count),
    ("AllocCPUS", is_count),
    ("ReqCPUS", is_count),
    ("NNodes", is_count),
    ("State", is_word),
    ("Timelimit", |field| is_word(field) || values::clock("", field).is_ok()),
    ("TimelimitRaw", |field| is_word(field) || is_count(field)),
    ("ReqMem", |field| field.is_empty() || starts_with_digit(field)),
];

fn starts_with_digit(field: &str) -> bool {
    field.starts_with(|c: char| c.is_ascii_digit())
}

fn is_word(field: &str) -> bool {
    field.starts_with(|c: char| c.is_ascii_uppercase())
}

fn is_count(field: &str) -> bool {
    starts_with_digit(field) && values::count("", field).is_ok()
}

fn is_time(field: &str) -> bool {
    !field.is_empty() && values::time("", field).is_ok()
}

pub(super) struct Columns {
    len: usize,
    /// For each of `READ`.
    places: [Option<usize>; READ.len()],
    /// Apart from those, since anything could be a name.
    user: Option<usize>,
    /// The runs of columns between free text. Within one, extra separators shift all alike.
    runs: Vec<Range<usize>>,
}

pub(super) struct Fields<'a> {
    read: [&'a str; READ.len()],
    /// Empty if it can't be found.
    pub(super) user: &'a str,
}

impl<'a> Fields<'a> {
    /// Empty if the export lacks the column.
    pub(super) fn get(&self, name: &str) -> &'a str {
        READ.iter().position(|(read, _)| *read == name).map_or("", |index| self.read[index])
    }

    pub(super) fn is_step(&self) -> bool {
        self.id().contains('.')
    }

    pub(super) fn id(&self) -> &'a str {
        Some(self.get("JobID")).filter(|id| !id.is_empty()).unwrap_or(self.get("JobIDRaw"))
    }
}

impl Columns {
    /// Where a job's CPUs are, best first.
    pub(super) const WIDTHS: [&str; 3] = ["NCPUS", "AllocCPUS", "ReqCPUS"];

    pub(super) fn of_header(line: &str) -> Option<Self> {
        let is_header = !line.split('|').any(|field| starts_with_digit(field.trim_start()));
        is_header.then(|| Self::named(line)).filter(|it| it.places.iter().flatten().count() >= 2)
    }

    pub(super) fn of_xdmod_row(line: &str) -> Option<Self> {
        let columns = Self::named(XDMOD);
        let fields: Vec<_> = line.split('|').collect();
        (fields.len() >= columns.len && columns.fits(&fields, &(0..columns.len), 0))
            .then_some(columns)
    }

    fn named(header: &str) -> Self {
        let mut names: Vec<_> = header.split('|').map(str::trim).collect();
        // They say the same, and under `--format ALL` this one has too few neighbours to be found by.
        if names.contains(&"NCPUS") {
            names.iter_mut().filter(|name| **name == "AllocCPUS").for_each(|name| *name = "");
        }
        let is_free = |name: &&str| FREE_TEXT.iter().any(|free| free.eq_ignore_ascii_case(name));
        let mut next = 0;
        let to_range = |run: &[&str]| {
            let start = next;
            next += run.len() + 1;
            start..start + run.len()
        };
        Self {
            len: names.len(),
            places: READ.map(|(read, _)| names.iter().position(|it| it.eq_ignore_ascii_case(read))),
            user: names.iter().position(|it| it.eq_ignore_ascii_case("User")),
            runs: names.split(is_free).map(to_range).collect(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let has = |name: &str| {
            READ.iter().zip(self.places).any(|((read, _), place)| *read == name && place.is_some())
        };
        let lack = if !(has("Elapsed") || has("ElapsedRaw") || has("Start") && has("End")) {
            "no Start and End, nor Elapsed, so it doesn't say how long jobs ran"
        } else if !has("Submit") {
            "no Submit column"
        } else if !Self::WIDTHS.into_iter().any(has) {
            "no NCPUS, AllocCPUS or ReqCPUS column"
        } else if !has("JobID") && !has("JobIDRaw") {
            "no JobID column, so jobs can't be told from their steps"
        } else {
            return Ok(());
        };
        Err(format!(
            "this sacct export has {lack}; export it again with \
             --format JobID,User,Submit,Start,End,Elapsed,State,NCPUS,NNodes,ReqMem,Timelimit"
        ))
    }

    /// The record has at least [`len`](Self::len) fields. If it has more, each run is moved right
    /// by the one amount that makes sense of it. Of a step, only the id is sure to be found.
    pub(super) fn split<'a>(&self, record: &'a str) -> Result<Fields<'a>, String> {
        let fields: Vec<_> = record.split('|').collect();
        let (extra, mut shift) = (fields.len() - self.len, 0);
        let user = self.user.filter(|_| extra == 0).map_or("", |place| fields[place].trim());
        let mut found = Fields { read: [""; READ.len()], user };
        for run in &self.runs {
            if found.is_step() || !self.places.iter().flatten().any(|place| run.contains(place)) {
                continue;
            }
            if extra > 0 {
                let least = if run.end == self.len { extra } else { shift };
                let most = if run.start == 0 { 0 } else { extra };
                let mut shifts = (least..=most).filter(|by| self.fits(&fields, run, *by));
                let (Some(only), None) = (shifts.next(), shifts.next()) else {
                    return Err(format!("it has {extra} separators too many, in unclear places"));
                };
                shift = only;
                if let Some(place) = self.user.filter(|place| run.contains(place)) {
                    found.user = fields[place + shift].trim();
                }
            }
            for (field, place) in found.read.iter_mut().zip(self.places) {
                if let Some(place) = place.filter(|place| run.contains(place)) {
                    *field = fields[place + shift].trim();
                }
            }
        }
        Ok(found)
    }

    /// Whether a line is a whole record, rather than the rest of one.
    pub(super) fn is_record(&self, line: &str) -> bool {
        self.split(line).is_ok_and(|fields| starts_with_digit(fields.id()))
    }

    fn fits(&self, fields: &[&str], run: &Range<usize>, shift: usize) -> bool {
        READ.iter().zip(self.places).all(|((_, could_be), place)| {
            place.filter(|it| run.contains(it)).is_none_or(|it| could_be(fields[it + shift].trim()))
        })
    }
}
