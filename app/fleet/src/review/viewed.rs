//! Marks files as viewed, in the version that a person was shown.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::requests::MarkViewed;
use bridgeview_api::review::FileVersion;
use bridgeview_store::review::ShownFile;

use super::record::update_review;
use crate::runtime::{Caller, Context, Handler};

fn select<'a>(shown: &'a [ShownFile], wanted: &[FileVersion]) -> Result<Vec<&'a ShownFile>> {
    let by_path: HashMap<_, _> = shown.iter().map(|file| (file.path.as_str(), file)).collect();
    let find = |FileVersion { path, version }: &FileVersion| {
        let file = by_path.get(path.trim_start_matches("./"));
        let file = file
            .with_context(|| format!("the last diff had no file {path}; give its path as the diff does"))?;
        ensure!(
            version.as_ref().is_none_or(|version| *version == file.version),
            "{path} has changed meanwhile; look again"
        );
        Ok(*file)
    };
    wanted.iter().map(find).collect()
}

impl Handler for MarkViewed {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<String>> {
        let agent = cx.store.find_agent(&self.agent)?;
        update_review(cx, &agent.id, |record| {
            let shown = record.shown.as_deref().with_context(|| {
                format!("no diff of {0} has been shown yet; read it with `bridgeview diff {0}`", agent.name)
            })?;
            let files = match self.files.is_empty() {
                true => shown
                    .iter()
                    .filter(|file| (file.is_in_scope && !file.has_hidden_changes) || !self.is_viewed)
                    .collect(),
                false => select(shown, &self.files)?,
            };
            if let Some(file) = files.iter().find(|file| file.has_hidden_changes && self.is_viewed) {
                bail!(
                    "{} has changes from before the last turn that you have not viewed; `bridgeview diff {} --since review` has them",
                    file.path,
                    agent.name
                );
            }
            let changes = files.iter().flat_map(|file| &file.changes);
            let paths: HashSet<_> = changes.clone().map(|change| &change.path).collect();
            record.viewed.retain(|mark| !paths.contains(&mark.path));
            record
                .viewed
                .extend(changes.filter(|change| self.is_viewed && change.old != change.new).cloned());
            Ok(files.iter().map(|file| file.path.clone()).collect())
        })
    }
}
