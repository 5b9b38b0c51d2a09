//! The folders that the supervisor watches: the spool, the configuration's, live sessions and git's.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::{Message, Sender, Supervisor};
use crate::{Home, spool};

/// An editor may empty the file before it writes it, and that must not cut the scrollback.
const SAVE_SETTLES: SignedDuration = SignedDuration::from_millis(100);

pub struct Files {
    watcher: RecommendedWatcher,
    spool: PathBuf,
    watched: HashSet<PathBuf>,
    /// The configuration, and its target if it is a link.
    configs: Vec<PathBuf>,
}

impl Files {
    pub fn new(home: &Home, sender: Sender) -> Result<Self> {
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
        let cannot = "cannot watch the spool; on Linux, raise fs.inotify.max_user_instances";
        let mut watcher = notify::recommended_watcher(relay).context(cannot)?;
        let spool = home.spool().canonicalize()?;
        watcher.watch(&spool, RecursiveMode::NonRecursive).context(cannot)?;
        Ok(Self { watcher, spool, watched: HashSet::new(), configs: Vec::new() })
    }

    /// Returns whether the watch is new. A folder that is not there yet is tried again next time.
    pub fn watch(&mut self, folder: &Path) -> bool {
        !self.watched.contains(folder)
            && self.watcher.watch(folder, RecursiveMode::NonRecursive).is_ok()
            && self.watched.insert(folder.into())
    }

    pub fn watch_config(&mut self, config: &Path) {
        let folder = config
            .parent()
            .and_then(|folder| std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).ok());
        let link = folder.zip(config.file_name()).map(|(folder, name)| folder.join(name));
        for path in link.into_iter().chain(config.canonicalize()) {
            if !self.configs.contains(&path) {
                path.parent().map(|folder| self.watcher.watch(folder, RecursiveMode::NonRecursive));
                self.configs.push(path);
            }
        }
    }

    pub fn unwatch_all(&mut self) {
        for folder in self.watched.drain() {
            let _ = self.watcher.unwatch(&folder);
        }
    }
}

impl Supervisor {
    pub(super) fn file_changed(&mut self, path: &Path) -> Result<()> {
        if path.starts_with(&self.files.spool) {
            // One file raises several events, and the first takes it away.
            if path.symlink_metadata().is_ok() {
                self.drain_spool()?;
            }
        } else if self.files.configs.iter().any(|config| config == path) {
            self.config_at = Some(Timestamp::now() + SAVE_SETTLES);
        } else if path.ends_with("HEAD") {
            self.changed_agents.extend(self.live.keys().cloned());
        } else if path.extension().is_some_and(|extension| extension == "json") {
            self.drain_spool()?;
            self.read_live_sessions()?;
        }
        Ok(())
    }
}
