//! A file lock that shows whether a process is alive, without relying on its pid.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;

const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Whether the call failed for lack of descriptors or memory, which says nothing about its file.
pub fn is_resource_exhaustion(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS))
}

#[derive(Clone, Debug)]
pub struct Lock(PathBuf);

impl Lock {
    pub fn at(file: PathBuf) -> Self {
        Self(file)
    }

    pub fn within(folder: impl AsRef<Path>) -> Self {
        Self(folder.as_ref().join("lock"))
    }

    /// A lock that cannot be opened just now, as when descriptors run out, counts as held.
    pub fn is_held(&self) -> bool {
        self.open().map_or(true, |lock| lock.is_some_and(|lock| lock.try_lock_shared().is_err()))
    }

    pub fn wait_until_free(&self) {
        loop {
            match self.open().and_then(|lock| lock.map_or(Ok(()), |lock| lock.lock_shared())) {
                Ok(()) => return,
                Err(_) => std::thread::sleep(RETRY_DELAY),
            }
        }
    }

    /// Returns None if the file cannot be opened, so that nobody can hold the lock.
    fn open(&self) -> io::Result<Option<File>> {
        match File::open(&self.0) {
            Ok(lock) => Ok(Some(lock)),
            Err(error) if is_resource_exhaustion(&error) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Holds the lock until the returned file is dropped.
    pub fn take(&self) -> io::Result<File> {
        self.0.parent().map(fs::create_dir_all).transpose()?;
        if self.is_held() {
            return Err(io::Error::other("it is already running"));
        }
        let lock = File::create(&self.0)?;
        // This call blocks, because `is_held` in another process holds the lock for an instant.
        lock.lock()?;
        Ok(lock)
    }
}
