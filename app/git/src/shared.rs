//! Separates an agent's changes from those of the user and other agents in a shared checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::files::PathPattern;

use crate::agent_checkout::Work;
use crate::base::Fork;
use crate::files::{self, display};
use crate::repo::Repo;
use crate::scan::{CheckoutOwner, Scan};
use crate::snapshot::{Part, Snapshot};
use crate::{AgentCheckout, Env};

const BASELINE_FILE: &str = "baseline.json";
const BASELINE_COMMIT_FILE: &str = "baseline-commit";

/// For each file that was changed before the agent began, its change time. None if it was deleted.
type Baseline = BTreeMap<String, Option<(i64, i64)>>;

fn change_time(file: &Path) -> Option<(i64, i64)> {
    file.symlink_metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()))
}

#[derive(Default)]
struct Attribution {
    own: BTreeSet<PathBuf>,
    doubtful: Vec<PathBuf>,
    changed_by_others: Vec<PathBuf>,
}

impl AgentCheckout {
    /// Records what is uncommitted now, so that it is not mistaken for the agent's work later.
    pub fn record_baseline(&self, env: &Env) -> Result<()> {
        let repo = self.repo(env)?;
        let head = repo.resolve("HEAD")?;
        std::fs::write(self.state.join(BASELINE_COMMIT_FILE), head.as_deref().unwrap_or_default())?;
        let start = repo.tree_or_empty(head.as_deref())?;
        let paths = Scan::new(&repo, CheckoutOwner::User)?.changed_paths(&start)?;
        let baseline: Baseline =
            paths.iter().map(|path| (display(path), change_time(&repo.path.join(path)))).collect();
        Ok(std::fs::write(self.state.join(BASELINE_FILE), serde_json::to_vec(&baseline)?)?)
    }

    pub(crate) fn baseline_commit(&self, repo: &Repo) -> Result<Option<String>> {
        let id = String::from_utf8(files::read_or_empty(&self.state.join(BASELINE_COMMIT_FILE))?)?;
        if id.is_empty() { Ok(None) } else { repo.find_commit(&id) }
    }

    /// If `include` is given, the tree has only the doubtful files that it names. In either case, no other
    /// file of the user's is stored.
    pub(crate) fn shared_work(&self, repo: &Repo, include: Option<&[String]>) -> Result<Work> {
        let head = repo.resolve("HEAD")?;
        let fork = Fork::at(repo, head.clone())?;
        let scan = Scan::new(repo, CheckoutOwner::User)?;
        let Attribution { mut own, doubtful, changed_by_others } =
            self.attribute(&repo.path, scan.changed_paths(&fork.tree)?);
        own.extend(
            doubtful
                .iter()
                .filter(|path| include.is_none_or(|names| names.contains(&display(path))))
                .cloned(),
        );
        let tree = scan.tree(&fork.tree, |path| own.contains(path))?;
        let edited_repositories = scan
            .repositories
            .iter()
            .filter(|path| self.edited.iter().any(|file| file.starts_with(repo.path.join(path))));
        let inner = edited_repositories.map(|path| self.edits_in(repo, path)).collect::<Result<_>>()?;
        let outer = Part {
            repo: repo.clone(),
            path: PathBuf::new(),
            start: fork.tree.clone(),
            on_disk: tree.clone(),
            tree,
            ignored: scan.ignored,
            is_unsaved: false,
        };
        let (tree, cli_worktrees) = self.add_cli_worktrees(&outer, head.as_deref())?;
        let snapshot = Snapshot { outer, inner };
        Ok(Work {
            base: repo.branch()?,
            head,
            fork,
            snapshot,
            cli_worktrees,
            tree,
            doubtful,
            changed_by_others,
        })
    }

    /// The uncommitted changes that the agent's tools have made in a submodule or a nested repository.
    fn edits_in(&self, outer: &Repo, path: &Path) -> Result<Part> {
        let repo = outer.at(path).with_scratch_objects()?;
        let start = repo.tree_or_empty(repo.resolve("HEAD")?.as_deref())?;
        let tree = Scan::new(&repo, CheckoutOwner::User)?
            .tree(&start, |file| self.edited.contains(&repo.path.join(file)))?;
        let is_unsaved = tree != start;
        Ok(Part {
            repo,
            path: path.into(),
            start,
            on_disk: tree.clone(),
            tree,
            ignored: Vec::new(),
            is_unsaved,
        })
    }

    fn attribute(&self, top: &Path, paths: Vec<PathBuf>) -> Attribution {
        // Without a baseline every file is doubtful.
        let baseline: Option<Baseline> = std::fs::read(self.state.join(BASELINE_FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let declared = Vec::from_iter(self.declared.iter().map(|glob| PathPattern::glob(glob)));
        let mut found = Attribution::default();
        for path in paths {
            let name = display(&path);
            let file = top.join(&path);
            let at_start = baseline.as_ref().and_then(|baseline| baseline.get(&name));
            let by_others = self.edited_by_others.contains(&file);
            // A glob also covers what the user edits meanwhile, so only an exact name is proof.
            let is_own = self.edited.contains(&file) || self.declared.contains(&name);
            let may_be_own = is_own || declared.iter().any(|glob| glob.overlaps(&PathPattern::file(&name)));
            if at_start == Some(&change_time(&file)) {
                continue;
            } else if by_others && !may_be_own {
                found.changed_by_others.push(path);
            } else if !is_own || by_others || at_start.is_some() || baseline.is_none() {
                found.doubtful.push(path);
            } else {
                found.own.insert(path);
            }
        }
        found
    }
}
