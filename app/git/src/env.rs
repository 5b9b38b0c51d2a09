//! What all git calls for one agent share: variables, time-outs and cancellation.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

/// The time-out for a call that runs no hook. It must allow checking out a large repository through LFS.
pub(crate) const GIT_TIMEOUT: Duration = Duration::from_mins(15);
pub(crate) const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A client that was started by a git hook inherits these variables. They would point git at another
/// repository or change how it reads paths.
const REPOSITORY_VARIABLES: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIFF_OPTS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_WORK_TREE",
];

/// Ends the call that is running, and fails all later ones.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone)]
pub struct Env {
    pub(crate) variables: Arc<BTreeMap<OsString, OsString>>,
    /// The time-out for hooks, the set-up command and the check.
    pub(crate) hook_timeout: Duration,
    pub(crate) cancel: Cancel,
    /// This lock is held for as long as a process that was started with this environment may run.
    pub(crate) lock: Option<Arc<File>>,
    /// Nobody waits for these processes, and they must make way at once when they are cancelled.
    pub(crate) is_low_priority: bool,
    pub(crate) overrides: Overrides,
}

/// Settings for one checkout, which do not carry over to another.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub config: Vec<String>,
    pub variables: Vec<(&'static str, OsString)>,
    /// The temporary folders that the variables name.
    pub folders: Vec<Arc<TempDir>>,
}

impl Env {
    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut variables = BTreeMap::from_iter(variables);
        variables.retain(|name, _| !REPOSITORY_VARIABLES.iter().any(|removed| name == removed));
        Self {
            variables: Arc::new(variables),
            hook_timeout: GIT_TIMEOUT,
            cancel: Cancel::default(),
            lock: None,
            is_low_priority: false,
            overrides: Overrides::default(),
        }
    }

    pub fn with_hook_timeout(self, hook_timeout: Duration) -> Self {
        Self { hook_timeout, ..self }
    }

    /// Sets a variable for hooks and commands, or removes it.
    pub fn with_variable(mut self, name: &str, value: Option<impl ToString>) -> Self {
        let variables = Arc::make_mut(&mut self.variables);
        match value {
            Some(value) => variables.insert(name.into(), value.to_string().into()),
            None => variables.remove(std::ffi::OsStr::new(name)),
        };
        self
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    pub(crate) fn fail_if_cancelled(&self) -> Result<()> {
        ensure!(!self.is_cancelled(), "it was cancelled");
        Ok(())
    }

    pub fn with_low_priority(self) -> Self {
        Self { is_low_priority: true, ..self }
    }

    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Waits for the processes that an earlier supervisor started under the same lock file.
    pub fn locked(self, path: &Path) -> Result<Self> {
        let file = File::create(path)?;
        let deadline = Instant::now() + GIT_TIMEOUT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { lock: Some(Arc::new(file)), ..self }),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => {
                    self.fail_if_cancelled()?;
                    ensure!(Instant::now() < deadline, "another process still holds {}", path.display());
                    std::thread::sleep(CANCEL_POLL_INTERVAL);
                }
            }
        }
    }
}
