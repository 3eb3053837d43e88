//! A file as a stream of text, however it was compressed, encoded or broken into lines.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::TraceError;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How much the format is told from.
const OPENING_BYTES: u64 = 256 << 10;
/// Room for a job with the most tasks that there can be.
const MAX_LINE_BYTES: usize = 256 << 20;
/// Of a CSV or of sacct. Each of its fields takes several times its length in memory.
pub(super) const MAX_ROW_BYTES: usize = 16 << 20;
pub(super) const ROW_IS_TOO_LONG: &str = "the row is past the limit of 16M";
const MAX_TEXT_BYTES: u64 = 16 << 30;

/// Reads as UTF-8. Bytes that were not text have become U+FFFD.
pub(super) struct Text<'a> {
    opening: Cursor<Vec<u8>>,
    rest: io::Take<Box<dyn Read + 'a>>,
}

impl<'a> Text<'a> {
    pub(super) fn open(mut source: impl Read + 'a) -> io::Result<Self> {
        let mut magic = Vec::new();
        source.by_ref().take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        let whole = Cursor::new(magic).chain(source);
        let bytes: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true);
        let rest = (Box::new(decoder.build(bytes)) as Box<dyn Read>).take(MAX_TEXT_BYTES);

        let mut text = Self { opening: Cursor::default(), rest };
        let mut opening = Vec::new();
        text.by_ref().take(OPENING_BYTES).read_to_end(&mut opening)?;
        text.opening = Cursor::new(opening);
        Ok(text)
    }

    /// The first lines. The last of them may be cut short.
    pub(super) fn opening(&self) -> &str {
        let bytes = self.opening.get_ref();
        str::from_utf8(&bytes[..encoding_rs::Encoding::utf8_valid_up_to(bytes)]).unwrap_or_default()
    }

    pub(super) fn lines(self) -> Lines<'a> {
        let source = BufReader::with_capacity(64 << 10, self);
        Lines { source, line: Vec::new(), number: 0, after_return: false }
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.opening.read(buffer)? {
            0 if self.rest.limit() == 0 => {
                Err(io::Error::other("it is past the limit of 16G of text"))
            }
            0 => self.rest.read(buffer).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => io::Error::other("its gzip data is cut short"),
                _ => error,
            }),
            read => Ok(read),
        }
    }
}

pub(super) struct Lines<'a> {
    source: BufReader<Text<'a>>,
    line: Vec<u8>,
    number: u64,
    after_return: bool,
}

impl Lines<'_> {
    /// The text again, with LF at each line's end and a space on empty ones. A parser that passes over empty
    /// lines, or counts only LFs, then still numbers them rightly.
    pub(super) fn into_plain_text(self) -> impl Read {
        PlainText { lines: self, given: 0 }
    }

    /// Calls `take` with each line that isn't blank, trimmed, and its number.
    pub(super) fn for_each(
        mut self,
        mut take: impl FnMut(u64, &str) -> Result<(), TraceError>,
    ) -> Result<(), TraceError> {
        while self.advance()? {
            let line = str::from_utf8(&self.line).map_err(io::Error::other)?;
            // Files that were joined with `cat` have a BOM at each seam.
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                take(self.number, line)?;
            }
        }
        Ok(())
    }

    /// A line ends with LF, CRLF or CR.
    fn advance(&mut self) -> Result<bool, TraceError> {
        self.line.clear();
        self.number += 1;
        if std::mem::take(&mut self.after_return) && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        while self.line.len() <= MAX_LINE_BYTES {
            let chunk = self.source.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            self.line.extend(&chunk[..end.unwrap_or(chunk.len())]);
            match (end, chunk.len()) {
                (None, 0) => return Ok(!self.line.is_empty()),
                (None, all) => self.source.consume(all),
                (Some(end), _) => {
                    self.after_return = chunk[end] == b'\r';
                    self.source.consume(end + 1);
                    return Ok(true);
                }
            }
        }
        Err(TraceError::Line { line: self.number, cause: "it is past the limit of 256M".into() })
    }
}

struct PlainText<'a> {
    lines: Lines<'a>,
    /// How much of the current line has been read.
    given: usize,
}

impl Read for PlainText<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given >= self.lines.line.len() {
            self.given = 0;
            if self.lines.advance().map_err(io::Error::other)? {
                let end: &[u8] = if self.lines.line.is_empty() { b" \n" } else { b"\n" };
                self.lines.line.extend(end);
            }
        }
        let read = (&self.lines.line[self.given..]).read(buffer)?;
        self.given += read;
        Ok(read)
    }
}
