//! `sacct`. A script has one step, `batch`, which has all that the job used.

mod columns;

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use clap::Parser;
use dunlin_core::{Bytes, JobId};
use jiff::Timestamp;

use self::columns::{FIELDS, Field, job_value, step_value};
use super::record::Record;
use super::{Filter, State};
use crate::print::{print_line, printable};
use crate::slurm::ids::Id;
use crate::slurm::parsing::Foreign;
use crate::slurm::units::parse_past;
use crate::slurm::{hostlist, session, variable};
use crate::wording::time::local_now;

const FOREIGN: Foreign = Foreign {
    harmless: &["L/allclusters M/clusters= D/duplicates federation local noconvert v/verbose"],
    refused: &[
        ("json yaml", "use `dunlin list --all --json`"),
        ("l/long", "name the columns with --format; --helpformat lists them"),
        (
            "B/batch-script g/gid= I/ncpus= i/nnodes= T/truncate W/wckeys=",
            "Dunlin has nothing like it",
        ),
    ],
};
const PLAIN: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";

/// List Dunlin's jobs, with those that have ended
#[derive(Parser)]
#[command(name = "sacct")]
struct Options {
    #[arg(short, long, alias = "job", value_name = "IDS")]
    jobs: Vec<String>,
    /// [default: you, unless you are root or give --jobs]
    #[arg(short, long, aliases = ["uid", "users"], value_delimiter = ',')]
    user: Vec<String>,
    #[arg(short, long)]
    allusers: bool,
    #[arg(long, value_delimiter = ',')]
    name: Vec<String>,
    #[arg(short = 'r', long, value_delimiter = ',')]
    partition: Vec<String>,
    #[arg(short = 'A', long, value_delimiter = ',')]
    accounts: Vec<String>,
    #[arg(short, long, value_delimiter = ',')]
    qos: Vec<String>,
    #[arg(short = 'N', long)]
    nodelist: Option<String>,
    #[arg(short, long, value_delimiter = ',', value_parser = State::parse)]
    state: Vec<State>,
    /// [default: midnight, or the beginning with --jobs]
    #[arg(short = 'S', long, value_name = "TIME", value_parser = parse_past)]
    starttime: Option<Timestamp>,
    #[arg(short = 'E', long, value_name = "TIME", value_parser = parse_past)]
    endtime: Option<Timestamp>,
    /// Leave out the steps
    #[arg(short = 'X', long)]
    allocations: bool,
    /// Columns, each with an optional %WIDTH
    #[arg(short = 'o', long, alias = "fields")]
    format: Vec<String>,
    /// For MaxRSS and ReqMem
    #[arg(long, value_name = "K|M|G|T", value_parser = ["K", "M", "G", "T"], ignore_case = true)]
    units: Option<String>,
    /// List the columns
    #[arg(short = 'e', long)]
    helpformat: bool,
    #[arg(short, long)]
    brief: bool,
    #[arg(short, long)]
    noheader: bool,
    /// End each value with |
    #[arg(short, long)]
    parsable: bool,
    /// Put | between the values
    #[arg(short = 'P', long)]
    parsable2: bool,
    #[arg(long, default_value = "|")]
    delimiter: String,
}

pub(in crate::slurm) async fn sacct(words: Vec<String>) -> anyhow::Result<()> {
    let options: Options = FOREIGN.parse(&words)?;
    if options.helpformat {
        return print_line(&FIELDS.map(|field| field.0).join("\n"));
    }
    let (columns, filter, mut session) = (options.columns()?, options.filter()?, session()?);
    let mut out = BufWriter::new(io::stdout().lock());
    let mut header = !options.noheader;
    let print = |records: Vec<Record>| {
        if std::mem::take(&mut header) {
            options.write_line(&mut out, &columns, |field| field.0.into(), "")?;
            if !options.parsable && !options.parsable2 {
                options.write_line(
                    &mut out,
                    &columns,
                    |field| "-".repeat(field.1.unsigned_abs() as usize),
                    "",
                )?;
            }
        }
        for record in
            records.iter().filter(|it| options.endtime.is_none_or(|end| it.job.submitted <= end))
        {
            let has_script = record.label(|batch| &batch.digest).is_some();
            options.write_line(
                &mut out,
                &columns,
                |field| job_value(field, record, has_script),
                "+",
            )?;
            if has_script && record.attempt.is_some() && !options.allocations {
                options.write_line(&mut out, &columns, |field| step_value(field, record), "+")?;
            }
        }
        Ok(out.flush()?)
    };
    filter.for_each_page(&mut session, print).await
}

impl Options {
    fn columns(&self) -> anyhow::Result<Vec<Field>> {
        let format = match &self.format[..] {
            [] if self.brief => BRIEF.into(),
            [all] if all.eq_ignore_ascii_case("all") => return Ok(FIELDS.into()),
            [] => variable("SACCT_FORMAT").unwrap_or(PLAIN.into()),
            lists => lists.join(","),
        };
        let column = |entry: &str| {
            let (name, width) =
                entry.split_once('%').map_or((entry, None), |(name, width)| (name, Some(width)));
            let field = FIELDS
                .iter()
                .find(|field| field.0.to_lowercase().starts_with(&name.to_lowercase()));
            let mut field = *field.with_context(|| {
                format!("Invalid field requested: {name:?}; --helpformat lists them")
            })?;
            let width = width
                .map(str::parse::<i16>)
                .transpose()
                .ok()
                .context("a width is a number from -32767 to 32767")?;
            field.1 = width.filter(|width| *width != 0).map_or(field.1, i32::from);
            Ok(field)
        };
        format.split([',', ' ']).filter(|entry| !entry.is_empty()).map(column).collect()
    }

    fn filter(&self) -> anyhow::Result<Filter> {
        let mut ids = Id::parse_all(&self.jobs)?;
        // A job stands in for its first step. The others are not on record, and no job has the id 0.
        let is_unknown =
            |id: &&mut Id| id.step.as_ref().is_some_and(|it| it != "batch" && it != "0");
        ids.iter_mut().filter(is_unknown).for_each(|id| id.job = JobId(0));
        let is_only_mine =
            self.user.is_empty() && ids.is_empty() && !nix::unistd::geteuid().is_root();
        let by_default = if ids.is_empty() {
            local_now().start_of_day()?.timestamp()
        } else {
            Timestamp::UNIX_EPOCH
        };
        Ok(Filter {
            ids,
            users: self
                .user
                .iter()
                .cloned()
                .chain(is_only_mine.then(Filter::me))
                .filter(|_| !self.allusers)
                .collect(),
            names: self.name.clone(),
            partitions: self.partition.clone(),
            accounts: self.accounts.clone(),
            qos: self.qos.clone(),
            nodes: hostlist::expand(self.nodelist.as_deref().unwrap_or_default())?,
            states: self.state.clone(),
            since: Some(self.starttime.unwrap_or(by_default)),
        })
    }

    fn cell(&self, field: &Field, text: String) -> String {
        let convert = || {
            let unit = self
                .units
                .as_ref()
                .filter(|_| ["MaxRSS", "ReqMem"].contains(&field.0))?
                .to_uppercase();
            let amount = text.parse::<Bytes>().ok()?.0 as f64
                / format!("1{unit}").parse::<Bytes>().ok()?.0 as f64;
            Some(format!("{amount:.*}{unit}", if amount.fract() == 0.0 { 0 } else { 2 }))
        };
        convert().unwrap_or_else(|| printable(&text))
    }

    /// A value that is too long for its column ends in the `mark`.
    fn write_line(
        &self,
        out: &mut impl Write,
        columns: &[Field],
        value: impl Fn(&Field) -> String,
        mark: &str,
    ) -> io::Result<()> {
        if self.parsable || self.parsable2 {
            let values: Vec<_> =
                columns.iter().map(|field| self.cell(field, value(field))).collect();
            return writeln!(
                out,
                "{}{}",
                values.join(&self.delimiter),
                if self.parsable2 { "" } else { &self.delimiter }
            );
        }
        for field in columns {
            let (mut text, width) =
                (self.cell(field, value(field)), field.1.unsigned_abs() as usize);
            if text.chars().count() > width {
                text = text.chars().take(width - mark.len()).chain(mark.chars()).collect();
            }
            if field.1 < 0 {
                write!(out, "{text:width$} ")
            } else {
                write!(out, "{text:>width$} ")
            }?;
        }
        writeln!(out)
    }
}
