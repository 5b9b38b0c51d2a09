//! Reads JSON Lines files of any size, continuing from where the previous read ended.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::history::{Reading, Record};
use bridgeview_store::json::parse_lossy;
use bridgeview_store::text::digest;

use super::archive::Reader;

/// A longer line is skipped, and is never in memory whole.
const MAX_LINE_BYTES: u64 = 16 << 20;
const HASHED_BYTES: u64 = 512;

/// Calls `on_line` with each line of the whole file, and the offset that `read` has at that line.
pub fn scan(path: &Path, on_line: impl FnMut(&str, u64) -> serde_json::Result<()>) -> Result<()> {
    scan_from(path, 0, on_line).map(drop)
}

/// The same from `offset` on. Returns the offset for the next call.
pub fn scan_from(
    path: &Path,
    offset: u64,
    mut on_line: impl FnMut(&str, u64) -> serde_json::Result<()>,
) -> Result<u64> {
    let mut reading = Reading { offset, ..Reading::default() };
    let mut sink = |_: Record| {};
    read(path, &mut Reader { reading: &mut reading, sink: &mut sink }, |line, reader| {
        on_line(line, reader.reading.offset)
    })?;
    Ok(reading.offset)
}

/// `on_line` returns an error for a line that it cannot parse.
pub fn read(
    path: &Path,
    reader: &mut Reader<'_>,
    mut on_line: impl FnMut(&str, &mut Reader<'_>) -> serde_json::Result<()>,
) -> Result<()> {
    let mut file = File::open(path)?;
    let is_compressed = path.extension().is_some_and(|end| end == "zst");
    file.seek(SeekFrom::Start(reader.reading.offset))?;
    let source: Box<dyn Read> =
        if is_compressed { Box::new(zstd::Decoder::new(&file)?) } else { Box::new(&file) };
    let mut source = BufReader::with_capacity(1 << 16, source);
    let mut line = Vec::new();
    loop {
        line.clear();
        let mut length = (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        let is_complete = line.ends_with(b"\n");
        if !is_complete && length as u64 == MAX_LINE_BYTES {
            length += source.skip_until(b'\n')?;
            reader.about().skipped += 1;
        } else {
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim();
            match text.is_empty()
                || (text.starts_with('{') && parse_lossy(text, |text| on_line(text, reader)).is_ok())
            {
                _ if length == 0 => break,
                true => {}
                false if is_complete => reader.about().skipped += 1,
                // The last line may still be being written.
                false => break,
            }
        }
        reader.reading.offset += length as u64;
    }
    // Reading cannot resume in the middle of a compressed file.
    if is_compressed {
        reader.reading.offset = 0;
    }
    reader.reading.seal = prefix_hash(&file, reader.reading.offset)?;
    Ok(())
}

fn prefix_hash(file: &File, offset: u64) -> std::io::Result<String> {
    let length = HASHED_BYTES.min(offset);
    let mut bytes = vec![0; 2 * length as usize];
    let (head, tail) = bytes.split_at_mut(length as usize);
    file.read_exact_at(head, 0).and_then(|()| file.read_exact_at(tail, offset - length))?;
    Ok(digest(&bytes))
}

/// Whether the file still starts with the bytes that were read.
pub fn has_only_grown(path: &Path, reading: &Reading) -> bool {
    reading.offset > 0
        && File::open(path)
            .and_then(|file| prefix_hash(&file, reading.offset))
            .is_ok_and(|now| now == reading.seal)
}

/// The lines within this many bytes of the file's start or, with a negative number, of its end.
pub fn head_or_tail(
    path: &Path,
    bytes: i64,
) -> Result<impl DoubleEndedIterator<Item = serde_json::Value> + use<>> {
    let mut file = File::open(path)?;
    let mut edge = Vec::new();
    let start = if bytes < 0 { file.metadata()?.len().saturating_add_signed(bytes) } else { 0 };
    file.seek(SeekFrom::Start(start))?;
    file.take(bytes.unsigned_abs()).read_to_end(&mut edge)?;
    let lines = Vec::from_iter(String::from_utf8_lossy(&edge).lines().map(str::to_owned));
    Ok(lines.into_iter().filter_map(|line| serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()))
}
