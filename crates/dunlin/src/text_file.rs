//! The small files that people write: settings, scripts, lists and the like.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{bail, ensure};
use dunlin_core::Bytes;

pub(crate) fn read(path: &Path, limit: Bytes) -> anyhow::Result<String> {
    decode(File::open(path)?, limit)
}

/// `-` is standard input.
pub(crate) fn read_or_stdin(path: &Path, limit: Bytes) -> anyhow::Result<String> {
    if path == Path::new("-") { decode(io::stdin(), limit) } else { read(path, limit) }
}

/// It is UTF-8, unless a BOM says otherwise.
pub(crate) fn decode(source: impl Read, limit: Bytes) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source.take(limit.0 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit.0, "it is past the limit of {limit}");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        let line = text[..at].replace("\r\n", "\n").split(['\n', '\r']).count();
        bail!("line {line} is not UTF-8 text; save the file as UTF-8");
    }
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bom_says_how_to_read_and_is_dropped() {
        let utf16: Vec<u8> = "\u{feff}é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["\u{feff}é\r\n".as_bytes(), &utf16] {
            assert_eq!(decode(bytes, Bytes(8)).unwrap(), "é\r\n");
        }
    }

    #[test]
    fn what_is_not_text_is_refused_by_its_line_and_what_never_ends_by_its_limit() {
        let error = |source: &mut dyn Read| decode(source, Bytes(1024)).unwrap_err().to_string();
        for mut bytes in [b"a\n\ncaf\xe9\n".as_slice(), b"a\r\n\rb\0c"] {
            assert!(error(&mut bytes).starts_with("line 3 is not UTF-8"));
        }
        assert_eq!(error(&mut io::repeat(b'a')), "it is past the limit of 1K");
    }
}
