//! The folders that the supervisor watches: the spool, live sessions and git's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::{Message, Sender, Supervisor};
use crate::{Home, spool};

pub struct Files {
    watcher: RecommendedWatcher,
    spool: PathBuf,
    watched: HashSet<PathBuf>,
}

impl Files {
    pub fn new(home: &Home, sender: Sender) -> Result<Self> {
        let relay = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if !event.need_rescan() => {
                // Our own reads and removals raise events too.
                let is_change = !matches!(event.kind, EventKind::Access(_) | EventKind::Remove(_));
                let paths = event
                    .paths
                    .into_iter()
                    .filter(|path| is_change && !path.file_name().is_some_and(spool::is_draft));
                paths.for_each(|path| drop(sender.send(Message::FileChanged(path))));
            }
            _ => drop(sender.send(Message::Rescan)),
        };
        let cannot = "cannot watch the spool; on Linux, raise fs.inotify.max_user_instances";
        let mut watcher = notify::recommended_watcher(relay).context(cannot)?;
        let spool = home.spool().canonicalize()?;
        watcher.watch(&spool, RecursiveMode::NonRecursive).context(cannot)?;
        Ok(Self { watcher, spool, watched: HashSet::new() })
    }

    /// Returns whether the watch is new. A folder that is not there yet is tried again next time.
    pub fn watch(&mut self, folder: &Path) -> bool {
        !self.watched.contains(folder)
            && self.watcher.watch(folder, RecursiveMode::NonRecursive).is_ok()
            && self.watched.insert(folder.into())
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
        } else if path.ends_with("HEAD") {
            self.changed_agents.extend(self.live.keys().cloned());
        } else if path.extension().is_some_and(|extension| extension == "json") {
            self.drain_spool()?;
            self.read_live_sessions()?;
        }
        Ok(())
    }
}
