//! Keeps the git objects of an agent's turns and viewed files in its own folder.
//!
//! In the repository they would need refs to survive `git gc`, and `git push --mirror` would publish those.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::review::Revision;

use crate::agent_checkout::Work;
use crate::repo::Repo;
use crate::tree::parse_raw;
use crate::{AgentCheckout, Env, files};

/// This file in the folder lists the objects that its packs have.
const LIST_FILE: &str = "kept";

impl AgentCheckout {
    fn kept_objects(&self) -> PathBuf {
        self.state.join("objects")
    }

    /// The agent's work, whose repository also reads the kept objects and is not written to.
    pub(crate) fn work_with_kept_objects(&self, env: &Env) -> Result<Work> {
        self.work_in(self.with_kept_objects(&self.repo(env)?).with_scratch_objects()?)
    }

    pub(crate) fn with_kept_objects(&self, repo: &Repo) -> Repo {
        repo.also_reading([self.kept_objects()])
    }

    pub(crate) fn keep(&self, repo: &Repo, ids: impl IntoIterator<Item = String>) -> Result<()> {
        let folder = self.kept_objects();
        let kept = String::from_utf8(files::read_or_empty(&folder.join(LIST_FILE))?)?;
        let kept = BTreeSet::from_iter(kept.lines());
        let new = BTreeSet::from_iter(ids.into_iter().filter(|id| !kept.contains(id.as_str())));
        if new.is_empty() {
            return Ok(());
        }
        let list = String::from_iter(new.iter().map(|id| format!("{id}\n")));
        files::create_private_folder(&folder.join("pack"))?;
        // Git renames the pack from its object folder, which must therefore be on the same file system.
        let mut writer = repo.also_reading([repo.git_path("objects")?]);
        writer.set_variable("GIT_OBJECT_DIRECTORY", &folder);
        writer
            .git(&["pack-objects", "--quiet", "--window=0", "--compression=1"])
            .arg(folder.join("pack/pack"))
            .input(list.as_str())
            .run()?;
        Ok(File::options()
            .create(true)
            .append(true)
            .open(folder.join(LIST_FILE))?
            .write_all(list.as_bytes())?)
    }

    /// Keeps both sides of all that differs, so that the change can be read after its base is rewritten.
    pub(crate) fn keep_revision(&self, repo: &Repo, Revision { fork, tree }: &Revision) -> Result<()> {
        let changes = parse_raw(&repo.git(&["diff-tree", "-r", "-t", "-z", fork, tree]).bytes()?);
        let ids = changes.iter().flat_map(|change| [change.old.object(), change.new.object()]).flatten();
        self.keep(repo, ids.chain([fork.clone(), tree.clone()]))
    }

    /// Saves the agent's own changes as they are now.
    pub fn save_revision(&self, env: &Env) -> Result<Revision> {
        let work = self.work_with_kept_objects(env)?;
        let revision = work.revision()?;
        self.keep_revision(work.repo(), &revision).map(|()| revision)
    }

    /// Call this once nothing refers to them.
    pub(crate) fn delete_kept_objects(&self) -> Result<()> {
        Ok([self.kept_objects(), self.live_objects()].iter().try_for_each(|folder| files::remove(folder))?)
    }
}
