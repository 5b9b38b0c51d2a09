//! Watches files and folders, including ones that do not exist yet.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

type Callback = Arc<dyn Fn(Option<&Path>) + Send + Sync>;

#[derive(Default)]
struct Targets {
    paths: BTreeSet<PathBuf>,
    /// Folders that were created or removed. An existing watch on one of them refers to a stale inode.
    replaced: BTreeSet<PathBuf>,
}

pub struct PathWatcher {
    watcher: Option<RecommendedWatcher>,
    watched: HashMap<PathBuf, RecursiveMode>,
    targets: Arc<Mutex<Targets>>,
    on_change: Callback,
}

fn lock(targets: &Mutex<Targets>) -> MutexGuard<'_, Targets> {
    targets.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PathWatcher {
    /// Whether writes to an open file are reported. FSEvents reports a write only once the file is closed.
    pub const SEES_OPEN_FILES: bool = !cfg!(target_os = "macos");

    /// `on_change` receives the changed path, or `None` if events were lost. A target's folder may have just
    /// been created, so the owner should call `follow` again before it reads.
    pub fn new(on_change: impl Fn(Option<&Path>) + Send + Sync + 'static) -> Self {
        Self {
            watcher: None,
            watched: HashMap::new(),
            targets: Arc::default(),
            on_change: Arc::new(on_change),
        }
    }

    /// Whether a change to `changed` affects `target`. A SQLite database changes through its `-wal` file.
    pub fn concerns(target: &Path, changed: &Path) -> bool {
        let rest = changed.as_os_str().as_encoded_bytes().strip_prefix(target.as_os_str().as_encoded_bytes());
        matches!(rest, Some(b"-wal" | [b'/', ..])) || target.starts_with(changed)
    }

    /// Replaces the targets. Folders are watched recursively. After an error, some changes may go unreported.
    pub fn follow(&mut self, paths: BTreeSet<PathBuf>) -> notify::Result<()> {
        let mut wanted = HashMap::new();
        for path in &paths {
            let Some(folder) = path.ancestors().find(|folder| folder.is_dir()) else { continue };
            let mode = wanted.entry(folder.to_owned()).or_insert(RecursiveMode::NonRecursive);
            if folder == path {
                *mode = RecursiveMode::Recursive;
            }
        }
        let replaced =
            std::mem::replace(&mut *lock(&self.targets), Targets { paths, replaced: BTreeSet::new() })
                .replaced;
        if wanted.is_empty() {
            self.watcher = None;
            self.watched.clear();
            return Ok(());
        }
        let watcher = match self.watcher.take() {
            Some(watcher) => watcher,
            None => self.start()?,
        };
        let watcher = self.watcher.insert(watcher);
        let is_outdated = |folder: &PathBuf, mode: &mut RecursiveMode| {
            wanted.get(folder) != Some(mode) || replaced.iter().any(|path| folder.starts_with(path))
        };
        for (folder, _) in self.watched.extract_if(is_outdated) {
            // This fails for a deleted folder, whose watch has already ended.
            let _ = watcher.unwatch(&folder);
        }
        let mut result = Ok(());
        for (folder, mode) in wanted {
            if !self.watched.contains_key(&folder) {
                let added = watcher.watch(&folder, mode);
                self.watched.extend(added.is_ok().then_some((folder, mode)));
                result = result.and(added);
            }
        }
        result
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let targets = self.targets.clone();
        let on_change = self.on_change.clone();
        notify::recommended_watcher(move |event: notify::Result<Event>| match event {
            // Ignore these events, because this process's own reads cause them.
            Ok(Event { kind: EventKind::Access(_) | EventKind::Modify(ModifyKind::Metadata(_)), .. }) => {}
            Ok(event) if !event.need_rescan() => {
                for path in &event.paths {
                    let mut targets = lock(&targets);
                    let is_wanted = targets.paths.iter().any(|target| Self::concerns(target, path));
                    let is_write = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
                    if !is_write && targets.paths.iter().any(|target| target.starts_with(path)) {
                        targets.replaced.insert(path.clone());
                    }
                    drop(targets);
                    if is_wanted {
                        on_change(Some(path));
                    }
                }
            }
            _ => {
                lock(&targets).replaced.insert("/".into());
                on_change(None);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_followed_into_a_folder_that_appears_later() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().canonicalize().unwrap().join("later");
        let (sender, changes) = std::sync::mpsc::channel();
        let mut watcher = PathWatcher::new(move |path| drop(sender.send(path.map(Path::to_owned))));
        let wait_for = |path: &Path| {
            while changes.recv_timeout(std::time::Duration::from_secs(60)).unwrap().as_deref() != Some(path) {
            }
        };
        watcher.follow([folder.join("file")].into()).unwrap();
        std::fs::create_dir(&folder).unwrap();
        wait_for(&folder);

        watcher.follow([folder.join("file")].into()).unwrap();
        std::fs::write(folder.join("file"), "text").unwrap();
        wait_for(&folder.join("file"));
        assert!(!PathWatcher::concerns(&folder.join("file"), &folder.join("file-shm")));
    }
}
