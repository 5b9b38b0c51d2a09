//! Files of JSON lines, of any size, read on from where the last reading ended.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::history::{Reading, Record};
use bridgeview_store::json::leniently;

use super::archive::Reader;
use crate::text::digest;

/// A longer line is skipped, and is never in memory whole.
const LONGEST_LINE: u64 = 16 << 20;
const SEALED: u64 = 512;

/// Reads each CR as LF. JSON has none within a text, and offsets stay as they are.
struct AnyLineEnd<R>(R);

impl<R: Read> Read for AnyLineEnd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        if buffer[..length].contains(&b'\r') {
            buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(length)
    }
}

/// Gives each line of the whole file, with the offset that `read` has at that line.
pub(crate) fn scan(path: &Path, mut take: impl FnMut(&str, u64) -> serde_json::Result<()>) -> Result<()> {
    let mut reading = Reading::default();
    let mut sink = |_: Record| {};
    read(path, &mut Reader { reading: &mut reading, sink: &mut sink }, |line, reader| {
        take(line, reader.reading.offset)
    })
}

/// `take` fails on a line that it cannot read.
pub(crate) fn read(
    path: &Path,
    reader: &mut Reader<'_>,
    mut take: impl FnMut(&str, &mut Reader<'_>) -> serde_json::Result<()>,
) -> Result<()> {
    let (mut file, is_compressed) = (File::open(path)?, path.extension().is_some_and(|end| end == "zst"));
    file.seek(SeekFrom::Start(reader.reading.offset))?;
    let source: Box<dyn Read> =
        if is_compressed { Box::new(zstd::Decoder::new(&file)?) } else { Box::new(&file) };
    let (mut source, mut line) = (BufReader::with_capacity(1 << 16, AnyLineEnd(source)), Vec::new());
    loop {
        line.clear();
        let mut length = (&mut source).take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        let is_whole = line.ends_with(b"\n");
        if !is_whole && length as u64 == LONGEST_LINE {
            length += source.skip_until(b'\n')?;
            reader.about().skipped += 1;
        } else {
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim();
            match text.is_empty()
                || (text.starts_with('{') && leniently(text, |text| take(text, reader)).is_ok())
            {
                _ if length == 0 => break,
                true => {}
                false if is_whole => reader.about().skipped += 1,
                // Its writer may not be done with it.
                false => break,
            }
        }
        reader.reading.offset += length as u64;
    }
    // A compressed file cannot be read on from the middle.
    if is_compressed {
        reader.reading.offset = 0;
    }
    reader.reading.seal = seal(&file, reader.reading.offset)?;
    Ok(())
}

fn seal(file: &File, offset: u64) -> std::io::Result<String> {
    let length = SEALED.min(offset);
    let mut bytes = vec![0; 2 * length as usize];
    let (head, tail) = bytes.split_at_mut(length as usize);
    file.read_exact_at(head, 0).and_then(|()| file.read_exact_at(tail, offset - length))?;
    Ok(digest(&bytes))
}

/// Whether what has been read of the file is still at its start.
pub(super) fn has_only_grown(path: &Path, reading: &Reading) -> bool {
    reading.offset > 0
        && File::open(path).and_then(|file| seal(&file, reading.offset)).is_ok_and(|now| now == reading.seal)
}

/// The lines within this many bytes of the file's start or, with a negative number, of its end.
pub(crate) fn at_edge(
    path: &Path,
    bytes: i64,
) -> Result<impl DoubleEndedIterator<Item = serde_json::Value> + use<>> {
    let (mut file, mut edge) = (File::open(path)?, Vec::new());
    let start = if bytes < 0 { file.metadata()?.len().saturating_add_signed(bytes) } else { 0 };
    file.seek(SeekFrom::Start(start))?;
    AnyLineEnd(file).take(bytes.unsigned_abs()).read_to_end(&mut edge)?;
    let lines = Vec::from_iter(String::from_utf8_lossy(&edge).lines().map(str::to_owned));
    Ok(lines.into_iter().filter_map(|line| serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()))
}
