//! One output of a run: its start as it comes, and its end once it is over.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Of the start, and of the end.
const HALF: usize = 2 << 20;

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

    /// With a full disk the start is lost, and the run goes on.
    pub fn add(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(HALF.saturating_sub(self.length).min(bytes.len()));
        let _ = self.file.write_all(head);
        self.length += bytes.len();
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(HALF));
    }

    /// Returns all that is kept.
    pub fn finish(&mut self) -> io::Result<String> {
        if self.length > 2 * HALF {
            write!(self.file, "\n[{} bytes left out]\n", self.length - 2 * HALF)?;
        }
        self.file.write_all(self.tail.make_contiguous())?;
        Ok(String::from_utf8_lossy(&std::fs::read(&self.path)?).into())
    }
}
