//! Making and removing agents' worktrees.

use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::Worktree;
use serde::{Deserialize, Serialize};

use super::changed_paths;
use super::git::{Git, Merge, branch_ref};
use crate::project::Checkout;
use crate::{Environment, Home};

/// What removing a worktree would take away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    pub agent: String,
    pub agent_id: String,
    #[serde(flatten)]
    pub worktree: Worktree,
    /// Its agent is live, or still has a task.
    pub in_use: bool,
    /// What the base branch does not have. The recovery ref keeps these.
    pub files: Vec<String>,
    pub commits: Vec<String>,
    /// Nothing keeps these.
    pub ignored: Vec<String>,
    pub repositories: Vec<String>,
}

impl Losses {
    fn is_merged(&self) -> bool {
        self.files.is_empty() && self.commits.is_empty() && self.repositories.is_empty()
    }

    pub fn can_be_swept(&self) -> bool {
        self.is_merged() && !self.in_use
    }

    pub fn standing(&self) -> &'static str {
        if self.in_use {
            "in use"
        } else if self.is_merged() {
            "merged"
        } else {
            "not merged"
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let lists = [
            ("Unmerged file", &self.files),
            ("Unmerged commit", &self.commits),
            ("Ignored, and not recoverable", &self.ignored),
            ("A repository of its own, and not recoverable", &self.repositories),
        ];
        lists
            .iter()
            .flat_map(|(kind, list)| list.iter().map(move |entry| format!("{kind}: {entry}")))
            .collect()
    }
}

/// Fit for a folder's name and a branch's.
pub fn slug(text: &str) -> String {
    text.chars()
        .take(48)
        .map(|character| if character.is_ascii_alphanumeric() { character } else { '-' })
        .collect::<String>()
        .trim_matches('-')
        .into()
}

/// Names one, without making it. Returns it with its counterpart of `origin`.
pub fn plan(
    home: &Home,
    project: &str,
    origin: &str,
    name: &str,
    id: &str,
    environment: &Environment,
) -> Result<(Worktree, String)> {
    let checkout = Checkout::around(Path::new(origin))
        .with_context(|| format!("{origin} is in no repository, so there can be no worktree"))?;
    let git = Git::new(origin, environment);
    let base = git
        .branch()
        .filter(|_| git.resolve("HEAD").is_some())
        .context("a worktree needs a branch with a commit to start from")?;
    let (group, name) =
        (slug(project.rsplit('/').next().unwrap_or_default()), format!("{}-{id}", slug(name)));
    let path = home.root().canonicalize()?.join("worktrees").join(group).join(&name);
    // A folder with nothing committed in it has no counterpart.
    let within = Path::new(origin)
        .strip_prefix(&checkout.top)
        .ok()
        .filter(|within| git.resolve(&format!("HEAD:{}", within.display())).is_some());
    let cwd = path
        .components()
        .chain(within.into_iter().flat_map(Path::components))
        .collect::<std::path::PathBuf>();
    let text =
        |path: &Path| path.to_str().map(str::to_owned).context("the path of Bridgeview's home is not UTF-8");
    Ok((
        Worktree {
            path: text(&path)?,
            branch: format!("bridgeview/{name}"),
            base,
            origin: origin.into(),
            ..Worktree::default()
        },
        text(&cwd)?,
    ))
}

/// With `recovers`, one that was removed starts from its last state. Returns whether it had to be made.
pub fn ensure(
    project: &str,
    worktree: &mut Worktree,
    copy: &[String],
    recovers: bool,
    environment: &Environment,
) -> Result<bool> {
    let (git, path) = (Git::new(project, environment), worktree.path.as_str());
    let is_missing = !Path::new(path).join(".git").exists();
    if is_missing {
        if git.resolve(&branch_ref(&worktree.branch)).is_none() {
            let recovered =
                worktree.recovery.as_ref().filter(|_| recovers).and_then(|name| git.resolve(name));
            git.run(&["branch", &worktree.branch, &recovered.map_or_else(|| git.tip(&worktree.base), Ok)?])?;
        }
        // Git may still know of it, if its folder was deleted by hand.
        git.run(&["worktree", "add", "--quiet", "--force", path, &worktree.branch])?;
        copy_ignored(project, Path::new(path), copy, environment)?;
    }
    worktree.exists = true;
    Ok(is_missing)
}

/// Only files that git ignores, so that a secret among them is no part of a commit.
pub(super) fn ignored(project: &str, globs: &[String], environment: &Environment) -> Result<Vec<String>> {
    let list = |glob: &String| {
        Git::new(project, environment).list(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--",
            glob,
        ])
    };
    Ok(globs.iter().map(list).collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn copy_ignored(
    project: &str,
    to: &Path,
    globs: &[String],
    environment: &Environment,
) -> Result<()> {
    for file in ignored(project, globs, environment)? {
        let (source, copy) = (Path::new(project).join(&file), to.join(&file));
        // It may be a link that the agent's commit has put there.
        let _ = std::fs::remove_file(&copy);
        let copied =
            std::fs::create_dir_all(copy.parent().unwrap_or(to)).and_then(|()| std::fs::copy(&source, &copy));
        copied.with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// A commit with all of its files, and with every commit that it has behind it.
fn last_state(project: &str, worktree: &Worktree, environment: &Environment) -> Result<Option<String>> {
    let (git, tip) =
        (Git::new(&worktree.path, environment), Git::new(project, environment).tip(&worktree.branch).ok());
    if !Path::new(&worktree.path).exists() {
        return Ok(tip);
    }
    let head = git.run(&["rev-parse", "HEAD"])?;
    let parents: Vec<_> =
        [head.as_str()].into_iter().chain(tip.as_deref().filter(|tip| *tip != head)).collect();
    git.draft_commit(&git.snapshot()?, &parents, &format!("The last state of {}", worktree.branch)).map(Some)
}

pub fn losses(project: &str, mut losses: Losses, environment: &Environment) -> Result<Losses> {
    let (git, worktree) = (Git::new(project, environment), &losses.worktree);
    let (base, exists) = (git.tip(&worktree.base)?, Path::new(&worktree.path).exists());
    let Some(state) = last_state(project, worktree, environment)? else { return Ok(losses) };
    // By content, since a squash leaves no commit in common.
    if !matches!(git.merge(&base, &state)?, Merge::Tree(tree) if tree == git.tree_of(&base)?) {
        losses.commits = git.list(&[
            "log",
            "-z",
            "--no-show-signature",
            "--format=%h %s",
            &format!("{state}{}", if exists { "^@" } else { "" }),
            "--not",
            &base,
        ])?;
        losses.files = if exists { changed_paths(worktree, environment)? } else { Vec::new() };
    }
    if exists {
        losses.ignored = git.at(&worktree.path).list(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ])?;
        losses.repositories = git.at(&worktree.path).unsaved_repositories()?;
    }
    Ok(losses)
}

pub(super) fn keep_for_recovery(
    project: &str,
    worktree: &mut Worktree,
    environment: &Environment,
) -> Result<()> {
    if let Some(state) = last_state(project, worktree, environment)? {
        let name = format!("refs/{}-{state:.7}", worktree.branch.replacen('/', "/recovery/", 1));
        Git::new(project, environment).run(&["update-ref", "--create-reflog", &name, &state])?;
        worktree.recovery = Some(name);
    }
    Ok(())
}

pub fn remove(project: &str, worktree: &mut Worktree, environment: &Environment) -> Result<()> {
    keep_for_recovery(project, worktree, environment)?;
    discard(project, worktree, environment)
}

/// For one that holds nothing to recover. It can be run again after a crash.
pub fn discard(project: &str, worktree: &mut Worktree, environment: &Environment) -> Result<()> {
    let git = Git::new(project, environment);
    let removed = git.run(&["worktree", "remove", "--force", &worktree.path]);
    if Path::new(&worktree.path).exists() {
        removed?;
    }
    // The user may have checked the branch out elsewhere, and then it stays.
    let _ = git.run(&["branch", "--delete", "--force", &worktree.branch]);
    worktree.exists = false;
    Ok(())
}
