//! What the simulations share: reading their input, and writing their tables and files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use comfy_table::CellAlignment;
use dunlin_sim::report::Table;
use dunlin_sim::trace::TraceError;

use crate::print::{plain_table, print_line};

/// `-` is standard input. `verb` is what can't be done with it, if it is no good.
pub(super) fn read<T>(
    path: &Path,
    verb: &str,
    parse: impl FnOnce(&mut dyn Read) -> Result<T, TraceError>,
) -> anyhow::Result<T> {
    let parsed = if path == Path::new("-") {
        parse(&mut io::stdin().lock())
    } else {
        File::open(path).map_err(TraceError::from).and_then(|mut file| parse(&mut file))
    };
    let name = name_of(path);
    parsed.map_err(|error| match error {
        TraceError::Line { line, cause } => anyhow::anyhow!("line {line} of {name}: {cause}"),
        other => anyhow::Error::new(other).context(format!("cannot {verb} {name}")),
    })
}

/// Before a long run rather than after it, and without emptying any file.
pub(crate) fn check_outputs<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let identity = |file: fs::Metadata| file.is_file().then(|| (file.dev(), file.ino()));
    let file_of =
        |path: &'a PathBuf| if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let mut taken: Vec<_> =
        inputs.into_iter().filter_map(|path| identity(fs::metadata(file_of(path)).ok()?)).collect();
    for path in outputs {
        ensure!(path != Path::new("-"), "the results go to standard output, so name a file, not -");
        // Opening and closing a named pipe would send its reader away.
        if fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            continue;
        }
        let file =
            File::options().append(true).create(true).open(path).and_then(|it| it.metadata());
        let file = identity(file.with_context(|| cannot_write(path))?);
        ensure!(
            file.is_none_or(|file| !taken.contains(&file)),
            "{}: it is the trace, or the other output",
            cannot_write(path)
        );
        taken.extend(file);
    }
    Ok(())
}

pub(crate) fn print_tables(tables: Vec<Table>) -> anyhow::Result<()> {
    for Table { caption, headings, rows } in tables {
        let mut table = plain_table(rows);
        for column in table.column_iter_mut().skip(headings) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        print_line(&format!("\n{caption}\n{}", table.trim_fmt()))?;
    }
    Ok(())
}

pub(super) fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// For a page, which may be passed on.
pub(super) fn short_name_of(path: &Path) -> String {
    name_of(path.file_name().map_or(path, Path::new))
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
