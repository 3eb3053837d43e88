//! Keeping text from being taken for a formula by a spreadsheet, in a way that can be undone.

use std::borrow::Cow;

/// For a cell. Text that already looks guarded gets one more mark, so that [`from_text`] is exact.
pub fn as_text(text: &str) -> Cow<'_, str> {
    if needs_mark(text) { format!("'{text}").into() } else { text.into() }
}

pub(super) fn from_text(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_mark(text)).unwrap_or(cell)
}

fn needs_mark(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(|c: char| "=+-@".contains(c) || c.is_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_would_run_is_marked_and_all_text_reads_back() {
        let texts = ["=1+1", "@SUM(A1)", " -2", "'=1", "'tis", "a=b", "'"];
        let cells = texts.map(as_text);
        assert_eq!(cells, ["'=1+1", "'@SUM(A1)", "' -2", "''=1", "'tis", "a=b", "'"]);
        assert_eq!(cells.each_ref().map(|cell| from_text(cell)), texts);
    }
}
