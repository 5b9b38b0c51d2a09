//! A size-limited log of one output stream of a run. The head is written as it arrives, and the tail is
//! written when the run ends.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The number of bytes kept from each end of the output.
const MAX_BYTES_PER_END: usize = 2 << 20;

pub struct Log {
    path: PathBuf,
    file: File,
    length: usize,
    tail: VecDeque<u8>,
}

impl Log {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        Ok(Self { path: path.into(), file, length: 0, tail: VecDeque::new() })
    }

    /// Ignores write errors, so that a full disk loses output but does not stop the run.
    pub fn add(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(MAX_BYTES_PER_END.saturating_sub(self.length).min(bytes.len()));
        let _ = self.file.write_all(head);
        self.length += bytes.len();
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(MAX_BYTES_PER_END));
    }

    /// Writes the tail, and returns the log's contents.
    pub fn finish(&mut self) -> io::Result<String> {
        if self.length > 2 * MAX_BYTES_PER_END {
            write!(self.file, "\n[{} bytes left out]\n", self.length - 2 * MAX_BYTES_PER_END)?;
        }
        self.file.write_all(self.tail.make_contiguous())?;
        Ok(String::from_utf8_lossy(&std::fs::read(&self.path)?).into())
    }
}
