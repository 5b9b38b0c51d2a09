//! Reading a text file, replacing a file that others may be reading, and removing one that may be gone.

use std::io::{self, Read};
use std::path::Path;
use std::{fs, process};

/// The size limit in bytes for settings and similar files.
pub const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// The size limit in bytes for a file that a CLI or another tracker has written.
pub const MAX_LARGE_FILE_BYTES: u64 = 1 << 30;

/// Strips a byte order mark. A repository or another program may control the path, so pipes, devices and huge
/// files are refused.
pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<String> {
    let found = path.metadata()?;
    if !found.is_file() || found.len() > max_bytes {
        return Err(io::Error::other(format!("it must be a file of at most {} MiB", max_bytes >> 20)));
    }
    let mut text = io::read_to_string(fs::File::open(path)?.take(max_bytes))?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// Replaces the file atomically, so that a reader sees either the old contents or the new.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let temporary = path.with_added_extension(process::id().to_string());
    // A failed clean-up is ignored, because the first error is the one to report.
    fs::write(&temporary, contents)
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| _ = fs::remove_file(&temporary))
}

/// Treats the removal of something that is already gone as a success.
pub fn ignore_not_found(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_loses_its_byte_order_mark_and_only_a_small_file_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a");
        replace(&file, "\u{feff}café\r\n").unwrap();
        assert_eq!(read_text(&file, MAX_SMALL_FILE_BYTES).unwrap(), "café\r\n");
        assert!(read_text(&file, 4).is_err());
        assert!(read_text("/dev/zero".as_ref(), MAX_SMALL_FILE_BYTES).is_err());
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
