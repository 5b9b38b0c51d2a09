//! The folders that the supervisor watches: the spool, the configuration's, live sessions and git's.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::{Message, Sender, Supervisor};
use crate::{Home, spool};

/// An editor may empty the file before it writes it, and that must not cut the scrollback.
const SAVE_SETTLES: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(500);

pub struct Files {
    watcher: notify::Result<RecommendedWatcher>,
    /// While there is no watcher.
    pub poll_at: Option<Instant>,
    spool: PathBuf,
    watched: HashSet<PathBuf>,
    /// The configuration, and its target if it is a link.
    configs: Vec<PathBuf>,
}

impl Files {
    pub fn new(home: &Home, sender: Sender) -> Result<Self> {
        let spool = home.spool().canonicalize()?;
        let watcher = Self::watch_spool(home, &spool, sender);
        let poll_at = watcher.is_err().then(Instant::now);
        Ok(Self { watcher, poll_at, spool, watched: HashSet::new(), configs: Vec::new() })
    }

    fn watch_spool(home: &Home, spool: &Path, sender: Sender) -> notify::Result<RecommendedWatcher> {
        // The configuration may lie beside the database, whose every write would wake us again.
        let database = home.database().file_name().unwrap_or_default().to_owned();
        let is_noise = move |name: &OsStr| {
            spool::is_draft(name) || name.as_encoded_bytes().starts_with(database.as_encoded_bytes())
        };
        let relay = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if !event.need_rescan() => {
                // Our own reads raise events too.
                let is_change = !matches!(event.kind, EventKind::Access(_));
                let paths = event
                    .paths
                    .into_iter()
                    .filter(|path| is_change && !path.file_name().is_some_and(&is_noise));
                paths.for_each(|path| drop(sender.send(Message::FileChanged(path))));
            }
            _ => drop(sender.send(Message::Rescan)),
        };
        let mut watcher = notify::recommended_watcher(relay)?;
        watcher.watch(spool, RecursiveMode::NonRecursive).map(|()| watcher)
    }

    /// Returns whether the watch is new. A folder that is not there yet is tried again next time.
    pub fn watch(&mut self, folder: &Path) -> bool {
        !self.watched.contains(folder) && self.add(folder) && self.watched.insert(folder.into())
    }

    fn add(&mut self, folder: &Path) -> bool {
        self.watcher.as_mut().is_ok_and(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive).is_ok())
    }

    pub fn watch_config(&mut self, config: &Path) {
        let folder = config
            .parent()
            .and_then(|folder| std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).ok());
        let link = folder.zip(config.file_name()).map(|(folder, name)| folder.join(name));
        for path in link.into_iter().chain(config.canonicalize()) {
            if !self.configs.contains(&path) {
                path.parent().map(|folder| self.add(folder));
                self.configs.push(path);
            }
        }
    }

    pub fn unwatch_all(&mut self) {
        for folder in self.watched.drain() {
            let _ = self.watcher.as_mut().map(|watcher| watcher.unwatch(&folder));
        }
    }
}

impl Supervisor {
    /// In place of a watcher, until one can be had.
    pub(super) fn poll_files(&mut self) -> Result<()> {
        let is_first = !std::mem::replace(&mut self.has_polled, true);
        self.files = Files::new(&self.home, self.sender.clone())?;
        match &self.files.watcher {
            Ok(_) => self.changed_agents.extend(self.live.keys().cloned()),
            Err(error) => {
                self.files.poll_at = Some(Instant::now() + POLL);
                if is_first {
                    self.report(format!(
                        "Files cannot be watched, so they are read twice a second: {error}. On Linux, raise fs.inotify.max_user_instances and max_user_watches"
                    ));
                }
            }
        }
        self.drain_spool()?;
        self.reload_config()?;
        self.read_live_sessions()
    }

    pub(super) fn file_changed(&mut self, path: &Path) -> Result<()> {
        if path.starts_with(&self.files.spool) {
            // One file raises several events, and the first takes it away.
            if path.symlink_metadata().is_ok() {
                self.drain_spool()?;
            }
        } else if self.files.configs.iter().any(|config| config == path) {
            self.config_at = Some(Instant::now() + SAVE_SETTLES);
        } else if path.ends_with("HEAD") {
            self.changed_agents.extend(self.live.keys().cloned());
        } else if path.extension().is_some_and(|extension| extension == "json") {
            self.drain_spool()?;
            self.read_live_sessions()?;
        }
        Ok(())
    }
}
