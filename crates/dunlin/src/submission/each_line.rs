//! Reading the file of `--each-line`.

use std::path::Path;

use anyhow::{Context, ensure};
use dunlin_api::Submission;
use dunlin_core::Bytes;

use crate::exit::warn;
use crate::text_file;

const MAX_FILE: Bytes = Bytes(128 << 20);

/// `-` is standard input.
pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<String>> {
    let lines = text_file::read_or_stdin(path, MAX_FILE).and_then(|text| split(&text));
    let lines = lines.with_context(|| format!("cannot take lines from {}", path.display()))?;
    if let Some(place) = lines.iter().position(|line| line.ends_with(char::is_whitespace)) {
        warn(&format!("the line of task {} ends in white space, which is kept", place + 1));
    }
    Ok(lines)
}

/// Keeps every line that isn't blank exactly as it is, but for its end.
fn split(text: &str) -> anyhow::Result<Vec<String>> {
    let mut lines = Vec::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        // Files that were joined with `cat` have a BOM at each seam.
        let line = line.trim_start_matches('\u{feff}');
        if !line.trim().is_empty() {
            ensure!(
                line.len() <= Submission::MAX_ARGUMENT_BYTES,
                "line {number} is past 128K, the most that a command can be given"
            );
            ensure!(
                lines.len() < Submission::MAX_LINES,
                "it has more than {} lines; split it",
                Submission::MAX_LINES
            );
            lines.push(line.to_owned());
        }
    }
    ensure!(!lines.is_empty(), "it has no line that isn't blank");
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_ending_lines_gives_the_same_ones() {
        for text in [" a é\nb\n", " a é\r\n\r\n \t\r\n\u{feff}b", " a é\rb\r"] {
            assert_eq!(split(text).unwrap(), [" a é", "b"]);
        }
    }
}
