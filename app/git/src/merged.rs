//! Keeps the diff of merged work in a file, because a branch can be rewritten and its commits pruned.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::Candidate;

use crate::diff::Diff;
use crate::{Changes, MergeJob, file_kinds, files};

fn file_of(folder: &Path, commit: &str) -> Result<PathBuf> {
    ensure!(commit.bytes().all(|byte| byte.is_ascii_hexdigit()), "{commit:?} is not the id of a commit");
    Ok(folder.join(format!("{commit}.json")))
}

pub fn read_merged(folder: &Path, commit: &str) -> Result<Changes> {
    let bytes =
        std::fs::read(file_of(folder, commit)?).with_context(|| format!("no diff of {commit:.7} is kept"))?;
    Ok(serde_json::from_slice(&bytes)?)
}

impl MergeJob {
    pub(crate) fn keep_merged(&self, Candidate { commit, onto, .. }: &Candidate) -> Result<()> {
        let repo = self.checkout.user_repo(&self.env).uncancellable();
        self.keep_diff(
            commit,
            &repo.tree_or_empty(Some(onto.as_str()).filter(|onto| !onto.is_empty()))?,
            commit,
        )
    }

    /// Keeps the change from `before` to `after` under the id of the commit that merged it.
    pub(crate) fn keep_diff(&self, commit: &str, before: &str, after: &str) -> Result<()> {
        let repo = self.checkout.user_repo(&self.env).uncancellable();
        let mut files = Diff::between(&repo, before, after, Path::new(""), true)?.files;
        let generated = file_kinds::generated_paths(&repo, &files)?;
        files.iter_mut().for_each(|file| file.generated = generated.contains(&file.path));
        let base = self.checkout.worktree.as_ref().map(|worktree| worktree.base.clone());
        let changes = Changes { fingerprint: commit.into(), files, base, ..Changes::default() };
        files::create_private_folder(&self.merged_folder)?;
        Ok(bridgeview_store::file::replace(
            &file_of(&self.merged_folder, commit)?,
            serde_json::to_vec(&changes)?,
        )?)
    }
}
