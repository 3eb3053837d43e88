//! Reading the file of `--each-line`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use dunlin_api::Submission;

const MAX_FILE_BYTES: u64 = 128 << 20;

/// `-` is standard input.
pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<String>> {
    let read = || {
        let source: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut bytes = Vec::new();
        source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is past the limit of 128M; split it");
        split(&bytes)
    };
    read().with_context(|| format!("cannot take lines from {}", path.display()))
}

/// Keeps every line that isn't blank exactly as it is, but for its end.
fn split(bytes: &[u8]) -> anyhow::Result<Vec<String>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let mut lines = Vec::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let is_text =
            !(line.contains('\0') || malformed && line.contains(char::REPLACEMENT_CHARACTER));
        ensure!(is_text, "line {number} is not UTF-8 text; save the file as UTF-8");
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
    fn every_way_of_saving_gives_the_same_lines() {
        let utf16: Vec<u8> =
            "\u{feff} a é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            " a é\nb\n".as_bytes(),
            "\u{feff} a é\r\n\r\n \t\r\nb".as_bytes(),
            " a é\rb\r".as_bytes(),
            &utf16,
        ] {
            assert_eq!(split(bytes).unwrap(), [" a é", "b"]);
        }
    }

    #[test]
    fn what_is_not_text_is_refused_by_its_line() {
        for bytes in [b"a\n\ncaf\xe9\n".as_slice(), b"a\n\nb\0c"] {
            assert!(split(bytes).unwrap_err().to_string().starts_with("line 3 is not UTF-8"));
        }
    }
}
