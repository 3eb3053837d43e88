//! The format strings of `squeue` and `sinfo`: `%.10i %j` by letter, and `JobID:.10,Name` by name.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, ensure};

use crate::print::{print_line, printable};
use crate::wording::time::local_now;

/// Of a column that is named.
const DEFAULT_WIDTH: u16 = 20;

/// Its letter, its names in lower case, its title, and its value.
pub(super) type Field<R> = (char, &'static str, &'static str, fn(&R) -> String);

pub(super) struct Layout<R: 'static> {
    prefix: String,
    columns: Vec<Column<R>>,
}

struct Column<R: 'static> {
    field: &'static Field<R>,
    /// Zero leaves each value as it is, and `None` fits the longest.
    width: Option<u16>,
    is_flush_right: bool,
    suffix: String,
}

impl<R> Layout<R> {
    pub(super) fn by_letter(format: &str, fields: &'static [Field<R>]) -> anyhow::Result<Self> {
        ensure!(format != "%all", "%all is not supported; name the columns");
        let mut pieces = format.split('%');
        let mut layout =
            Self { prefix: pieces.next().unwrap_or_default().into(), columns: Vec::new() };
        while let Some(piece) = pieces.next() {
            if piece.is_empty() {
                let text =
                    layout.columns.last_mut().map_or(&mut layout.prefix, |it| &mut it.suffix);
                text.extend(["%", pieces.next().unwrap_or_default()]);
                continue;
            }
            let (is_flush_right, width, rest) = read_width(piece)?;
            let mut rest = rest.chars();
            let letter = rest.next();
            let field = fields.iter().find(|field| Some(field.0) == letter);
            let field = field.with_context(|| {
                format!("Invalid or unsupported format specification: %{piece}")
            })?;
            layout.columns.push(Column { field, width, is_flush_right, suffix: rest.collect() });
        }
        Ok(layout)
    }

    pub(super) fn by_name(format: &str, fields: &'static [Field<R>]) -> anyhow::Result<Self> {
        let column = |entry: &str| {
            let (name, (is_flush_right, width, suffix)) = match entry.split_once(':') {
                Some((name, rest)) => (name, read_width(rest)?),
                None => (entry, (false, Some(DEFAULT_WIDTH), "")),
            };
            let field = fields
                .iter()
                .find(|field| field.1.split(' ').any(|it| it.eq_ignore_ascii_case(name)));
            let field = field
                .with_context(|| format!("Invalid or unsupported format specification: {name}"))?;
            anyhow::Ok(Column { field, width, is_flush_right, suffix: suffix.into() })
        };
        Ok(Self {
            prefix: String::new(),
            columns: format.split(',').map(column).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &'static Field<R>> {
        self.columns.iter().map(|column| column.field)
    }

    pub(super) fn print(&self, rows: &[R], with_header: bool) -> anyhow::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        self.write(&mut out, rows, with_header)?;
        Ok(out.flush()?)
    }

    fn write(&self, out: &mut impl Write, rows: &[R], with_header: bool) -> io::Result<()> {
        let longest = |field: &Field<R>| {
            rows.iter().map(|row| field.3(row).chars().count()).fold(field.2.len(), usize::max)
        };
        let widths: Vec<_> = self
            .columns
            .iter()
            .map(|it| {
                usize::from(
                    it.width.unwrap_or_else(|| longest(it.field).try_into().unwrap_or(u16::MAX)),
                )
            })
            .collect();
        for row in with_header.then_some(None).into_iter().chain(rows.iter().map(Some)) {
            write!(out, "{}", self.prefix)?;
            for (Column { field, is_flush_right, suffix, .. }, &width) in
                self.columns.iter().zip(&widths)
            {
                let text = row.map_or(field.2.into(), |row| printable(&field.3(row)));
                match (width, is_flush_right) {
                    (0, _) => write!(out, "{text}{suffix}"),
                    (_, true) => write!(out, "{text:>width$.width$}{suffix}"),
                    (_, false) => write!(out, "{text:width$.width$}{suffix}"),
                }?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

/// From the front of `[.][DIGITS|#]…`: whether it is flush right, the width, and the rest.
fn read_width(text: &str) -> anyhow::Result<(bool, Option<u16>, &str)> {
    let (is_flush_right, text) = text.strip_prefix('.').map_or((false, text), |rest| (true, rest));
    if let Some(rest) = text.strip_prefix('#') {
        return Ok((is_flush_right, None, rest));
    }
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let width = format!("0{}", &text[..text.len() - rest.len()]).parse().ok();
    Ok((is_flush_right, Some(width.context("a column can be at most 65535 wide")?), rest))
}

/// The line above a long listing.
pub(super) fn print_date() -> anyhow::Result<()> {
    print_line(&local_now().strftime("%a %b %d %T %Y").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_format_upsets_the_parsers_and_no_value_is_too_long() {
        static FIELDS: [Field<usize>; 2] = [
            ('i', "jobid", "JOBID", |_| "é".into()),
            ('o', "command", "COMMAND", |it| "x".repeat(*it)),
        ];
        crate::fuzzing::fuzz(2000, &["%.18i|%#o %%%5o", "JobID:.10,Command:#|,jobid"], |format| {
            let layout =
                Layout::by_letter(format, &FIELDS).ok().filter(|it| !it.columns.is_empty());
            let Some(layout) = layout.or(Layout::by_name(format, &FIELDS).ok()) else {
                return false;
            };
            layout.columns.len() > 20 || layout.write(&mut io::sink(), &[3, 70_000], true).is_ok()
        });
    }
}
