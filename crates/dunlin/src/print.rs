//! Writing lines, tables and JSON. Users' text never reaches a terminal as anything but text.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

/// Escapes what could move the cursor, recolour the screen or reorder a line.
pub(crate) fn printable(text: &str) -> String {
    let is_risky =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_risky(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print_line(&serde_json::to_string_pretty(value)?)
}

/// Unlike `println!`, this doesn't panic when the reader has gone.
pub(crate) fn print_line(line: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Columns with no lines between them. A header is just the first row.
pub(crate) fn print_table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    print_line(&plain_table(rows).trim_fmt())
}

/// Leaves out the columns that are marked as `idle`.
pub(crate) fn columns<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    idle: &[(&str, bool)],
) -> String {
    let shown = |row: [String; N]| {
        row.into_iter()
            .zip(header)
            .filter(|(_, name)| !idle.contains(&(name, true)))
            .map(|(cell, _)| cell)
    };
    plain_table([header.map(String::from)].into_iter().chain(rows).map(shown)).trim_fmt()
}

pub(crate) fn plain_table(rows: impl IntoIterator<Item: IntoIterator<Item = String>>) -> Table {
    let mut table = Table::new();
    let shown = rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell)));
    table.load_style(presets::NOTHING).add_rows(shown);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_shown_and_not_obeyed() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
