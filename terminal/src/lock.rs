//! A file lock that stands for a process's life, whatever a pid says.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Lock(PathBuf);

impl Lock {
    pub fn at(file: PathBuf) -> Self {
        Self(file)
    }

    pub fn within(folder: impl AsRef<Path>) -> Self {
        Self(folder.as_ref().join("lock"))
    }

    pub fn is_held(&self) -> bool {
        File::open(&self.0).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub fn wait_until_free(&self) {
        if let Ok(lock) = File::open(&self.0) {
            while lock.lock_shared().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        }
    }

    /// Holds it for the life of the returned file.
    pub fn take(&self) -> io::Result<File> {
        self.0.parent().map(fs::create_dir_all).transpose()?;
        if self.is_held() {
            return Err(io::Error::other("it is already running"));
        }
        let lock = File::create(&self.0)?;
        // Blocking, because `is_held` elsewhere holds the lock for an instant.
        lock.lock()?;
        Ok(lock)
    }
}
