//! Lists a folder for the window's picker, which must also work on a host.

use anyhow::{Context as _, Result};
use bridgeview_api::expand_home;
use bridgeview_api::payloads::{Folder, FolderEntry};
use bridgeview_api::requests::ListFolder;

use crate::runtime::{Caller, Context, Handler, JobKind};

const MAX_ENTRIES: usize = 20_000;

impl Handler for ListFolder {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Folder> {
        cx.run(JobKind::Files, move |_| {
            let failure = || format!("cannot open {}", self.path);
            let path = expand_home(&self.path).canonicalize().with_context(failure)?;
            let describe = |entry: std::fs::DirEntry| {
                Some(FolderEntry {
                    name: entry.file_name().into_string().ok()?,
                    is_folder: entry.path().is_dir(),
                    is_repository: entry.path().join(".git").exists(),
                })
            };
            let listed = path.read_dir().with_context(failure)?.flatten().take(MAX_ENTRIES);
            let mut entries = Vec::from_iter(listed.filter_map(describe));
            entries.sort_by_cached_key(|entry| (!entry.is_folder, entry.name.to_lowercase()));
            Ok(Folder { path: path.display().to_string(), entries })
        })
        .await
    }
}
