//! Watches files and folders that may not be there yet.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

#[derive(Default)]
struct Targets {
    paths: HashSet<PathBuf>,
    /// One of them, or a folder above one, has come or gone.
    have_moved: bool,
}

pub(crate) struct Lookout {
    watcher: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
    targets: Arc<Mutex<Targets>>,
    on_change: Arc<dyn Fn() + Send + Sync>,
}

/// A database's changes come through its log. Its readers, we among them, touch only the shared memory.
fn concerns(target: &Path, changed: &Path) -> bool {
    let rest = changed.as_os_str().as_encoded_bytes().strip_prefix(target.as_os_str().as_encoded_bytes());
    matches!(rest, Some(b"" | b"-wal" | [b'/', ..]))
}

impl Lookout {
    /// FSEvents tells of a write only once the file is closed.
    pub const SEES_OPEN_FILES: bool = !cfg!(target_os = "macos");

    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            watcher: None,
            watched: HashSet::new(),
            targets: Arc::default(),
            on_change: Arc::new(on_change),
        }
    }

    /// Replaces the paths. Returns whether every change to them will be told from now on.
    pub fn follow(&mut self, paths: HashSet<PathBuf>) -> bool {
        let mut targets = self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        let has_lost_some = !targets.paths.is_subset(&paths);
        let is_outdated =
            std::mem::replace(&mut *targets, Targets { paths: paths.clone(), have_moved: false }).have_moved;
        drop(targets);
        if paths.is_empty() {
            self.watcher = None;
            return true;
        }
        if is_outdated || has_lost_some || self.watcher.is_none() {
            (self.watcher, self.watched) = (self.start().ok(), HashSet::new());
        }
        let Some(watcher) = &mut self.watcher else { return false };
        let mut is_complete = true;
        for path in &paths {
            let Some(folder) = path.ancestors().find(|folder| folder.is_dir()) else { continue };
            let mode = if folder == path { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
            is_complete &= self.watched.contains(folder)
                || (watcher.watch(folder, mode).is_ok() && self.watched.insert(folder.into()));
        }
        is_complete
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let (targets, on_change) = (self.targets.clone(), self.on_change.clone());
        notify::recommended_watcher(move |event: notify::Result<Event>| {
            let mut targets = targets.lock().unwrap_or_else(PoisonError::into_inner);
            let (has_moved, has_changed) = match event {
                Ok(Event {
                    kind: EventKind::Access(_) | EventKind::Modify(ModifyKind::Metadata(_)), ..
                }) => return,
                Ok(event) if !event.need_rescan() => {
                    let any = |relation: fn(&Path, &Path) -> bool| {
                        event
                            .paths
                            .iter()
                            .any(|path| targets.paths.iter().any(|target| relation(target, path)))
                    };
                    let is_write = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
                    (!is_write && any(|target, path| target.starts_with(path)), any(concerns))
                }
                _ => (true, true),
            };
            targets.have_moved |= has_moved;
            drop(targets);
            if has_moved || has_changed {
                on_change();
            }
        })
    }
}
