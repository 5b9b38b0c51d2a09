//! Finds a worktree's base branch and fork point, while both the base and the worktree move.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use bridgeview_store::{RemoteBranch, Worktree};

use crate::repo::{Repo, branch_ref};

/// The commit that the work is to be built on. Each worktree has its own, which is removed with it.
pub(crate) const STACK_REF: &str = "refs/worktree/stack";
pub(crate) const STACK_MESSAGE: &str = "Work of other tasks that is not merged yet";

const EARLIER_TIPS_LIMIT_OPTION: &str = "--max-count=200";
const COMMIT_ACTIONS: [&str; 3] = ["commit", "cherry-pick", "revert"];
const REBASE_ACTIONS: [&str; 5] = ["(pick)", "(continue)", "(reword)", "(squash)", "(fixup)"];

/// Where the agent's own work begins.
pub(crate) struct Fork {
    /// The newest ancestors of HEAD that are not the agent's. There are several once the agent has merged a
    /// rewritten base, and none before a repository's first commit.
    pub commits: Vec<String>,
    /// The merged tree of those commits.
    pub tree: String,
    /// The fork commit to store from now on.
    pub to_store: Option<String>,
}

impl Fork {
    pub fn at(repo: &Repo, commit: Option<String>) -> Result<Self> {
        let tree = repo.tree_or_empty(commit.as_deref())?;
        Ok(Self { commits: Vec::from_iter(commit.clone()), tree, to_store: commit })
    }

    /// The fork is the newest ancestor of `head` that came from the base. Every rule here must
    /// leave all of the agent's own changes after it: in doubt, the diff shows too much.
    pub fn find(repo: &Repo, worktree: &Worktree, base: Option<&str>, head: &str) -> Result<Self> {
        let on_remote = worktree.remote_base().map(|base| repo.last_fetched(&base)).transpose()?.flatten();
        let tip =
            on_remote.map_or_else(|| base.map(|base| repo.tip(base)).transpose(), |tip| Ok(Some(tip)))?;
        let stored = stored_fork(repo, worktree, tip.as_deref(), head)?;
        if stored == head {
            return Self::at(repo, Some(stored));
        }
        let current = Vec::from_iter([stored.clone()].into_iter().chain(tip.clone()));
        let all = [current.clone(), other_tips(repo, worktree, base)?].concat();
        let mut commits = merge_bases(repo, head, &all)?;
        // The agent's commits may have been pushed, or tried out on the base and taken off again.
        let has_own = commits.iter().any(|commit| *commit != stored)
            && newest_agent_commit(repo, &commits, &[&stored])?.is_some();
        if has_own {
            commits = merge_bases(repo, head, &current)?;
        }
        let mut fork = match &commits[..] {
            [] => Self::at(repo, Some(stored.clone()))?,
            [only] if repo.contains(head, &stored)? => Self::at(repo, Some(only.clone()))?,
            [only] => Self::after_rewrite(repo, only, &stored, head)?,
            _ => Self::of_several(repo, commits, tip.as_deref())?,
        };
        let would_move = fork.to_store.as_ref().is_some_and(|commit| *commit != stored);
        if has_own || !would_move || !is_checked_out_tip(repo, head)? {
            fork.to_store = Some(stored);
        }
        Ok(fork)
    }

    /// The agent has rebased, amended or reset, so that `head` no longer has the commit `stored`.
    fn after_rewrite(repo: &Repo, merge_base: &str, stored: &str, head: &str) -> Result<Self> {
        // A rebase also copies the commits that the base has dropped. They are not the agent's.
        let marked = repo
            .git(&["rev-list", "--cherry-mark", "--right-only", "--topo-order", "--reverse"])
            .args([format!("{stored}...{head}"), format!("^{merge_base}")])
            .lines()?;
        let last_copy = marked.iter().map_while(|line| line.strip_prefix('=')).last();
        if !repo.contains(stored, merge_base)? {
            return Self::at(repo, Some(last_copy.unwrap_or(merge_base).into()));
        }
        // The agent has moved to an earlier commit. If it squashed the fork commit into one of its own, its
        // work still begins at the fork commit.
        let differing =
            BTreeSet::from_iter(repo.compare(stored, head)?.into_iter().map(|change| change.path));
        let has_its_files =
            repo.compare(merge_base, stored)?.iter().any(|change| !differing.contains(&change.path));
        let log = reflog(repo, "HEAD")?;
        let is_amended =
            log.windows(2).any(|pair| pair[0].1.starts_with("commit (amend)") && pair[1].0 == stored);
        let commit = last_copy.unwrap_or(if has_its_files || is_amended { stored } else { merge_base });
        Ok(Self { to_store: None, ..Self::at(repo, Some(commit.into()))? })
    }

    fn of_several(repo: &Repo, mut commits: Vec<String>, tip: Option<&str>) -> Result<Self> {
        // Where the commits conflict, the one that the base still contains wins.
        for position in 1..commits.len() {
            if tip.map(|tip| repo.contains(tip, &commits[position])).transpose()? == Some(true) {
                commits.swap(0, position);
            }
        }
        let mut combined = commits[0].clone();
        for other in &commits[1..] {
            let merged = repo.merge_commits(&combined, other)?;
            let tree =
                repo.undo(&combined, &merged.tree, |change| merged.conflicts.contains(&change.path))?;
            combined = repo.draft_commit(&tree, &[&combined, other], "fork")?;
        }
        Ok(Self { tree: repo.tree_of(&combined)?, commits, to_store: None })
    }

    pub fn parents(&self) -> Vec<&str> {
        self.commits.iter().map(String::as_str).collect()
    }
}

/// During a rebase HEAD is detached, and may be on the new base with none of the copies yet. A fork stored then
/// would make the commits that the base has dropped the agent's. The rebase may also have ended since `head`
/// was read.
fn is_checked_out_tip(repo: &Repo, head: &str) -> Result<bool> {
    let Some(branch) = repo.branch()? else { return Ok(false) };
    Ok(repo.find_branch(&branch)?.as_deref() == Some(head))
}

/// Returns the stored fork commit. If none is stored or the commit is gone, the branch's reflog gives it.
fn stored_fork(repo: &Repo, worktree: &Worktree, tip: Option<&str>, head: &str) -> Result<String> {
    if let Some(fork) = worktree.fork.as_deref().map(|fork| repo.find_commit(fork)).transpose()?.flatten() {
        return Ok(fork);
    }
    // The branch of a recovered worktree began with the agent's work in it.
    let created = match worktree.recovery {
        None => reflog(repo, &branch_ref(&worktree.branch))?.pop(),
        Some(_) => None,
    };
    match created.filter(|(_, message)| message.starts_with("branch: Created")) {
        Some((commit, _)) => Ok(commit),
        None => merge_bases(repo, head, &Vec::from_iter(tip.map(str::to_owned)))?.pop().with_context(|| {
            format!("cannot tell where the work began; make the branch {} again", worktree.base)
        }),
    }
}

/// Each entry is a commit and its message, newest first.
pub(crate) fn reflog(repo: &Repo, name: &str) -> Result<Vec<(String, String)>> {
    if repo.resolve(name)?.is_none() {
        return Ok(Vec::new());
    }
    let lines =
        repo.git(&["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", name, "--"]).lines()?;
    let entries = lines.iter().filter_map(|line| line.split_once(' '));
    Ok(entries.map(|(commit, message)| (commit.into(), message.into())).collect())
}

/// Other commits that the agent may have rebased onto or merged: earlier tips of the base, the base on the
/// remote, the pull request that an approval opened, and the unmerged work that the agent builds on.
fn other_tips(repo: &Repo, worktree: &Worktree, base: Option<&str>) -> Result<Vec<String>> {
    let mut tips = Vec::new();
    let pull_request = worktree.pushed.as_ref().map(|_| &worktree.branch);
    let names = pull_request.into_iter().chain([&worktree.base]);
    let mut names = Vec::from_iter(names.map(|name| format!("refs/remotes/origin/{name}")));
    names.extend(
        worktree.remote_branch.iter().filter(|_| pull_request.is_some()).map(RemoteBranch::tracking_ref),
    );
    names.push(STACK_REF.into());
    if let Some(base) = base.map(branch_ref) {
        tips = repo.git(&["rev-list", "--walk-reflogs", EARLIER_TIPS_LIMIT_OPTION, &base, "--"]).lines()?;
        tips.extend(repo.resolve(&base)?);
        names.extend(repo.git(&["for-each-ref", "--format=%(upstream)", &base]).lines()?);
    }
    tips.extend(repo.git(&["for-each-ref", "--format=%(objectname)"]).args(names).lines()?);
    Ok(tips)
}

/// The newest ancestors of `head` that any of `tips` contains.
pub(crate) fn merge_bases(repo: &Repo, head: &str, tips: &[String]) -> Result<Vec<String>> {
    if tips.is_empty() {
        return Ok(Vec::new());
    }
    let found = repo.git(&["merge-base", "--all", head]).args(tips).optional()?;
    Ok(found.unwrap_or_default().lines().map(str::to_owned).collect())
}

/// Whether this reflog message says that its commit was made in that worktree.
pub(crate) fn is_commit_entry(message: &str) -> bool {
    let (action, detail) = message.split_once(": ").unwrap_or((message, ""));
    COMMIT_ACTIONS.iter().any(|start| action.starts_with(start))
        || REBASE_ACTIONS.iter().any(|end| action.ends_with(end))
        || action == "am"
        || detail.starts_with("Merge made by")
}

/// The commits that were made in this worktree.
pub(crate) fn agent_commits(repo: &Repo) -> Result<BTreeSet<String>> {
    let log = reflog(repo, "HEAD")?.into_iter();
    Ok(log.filter(|(_, message)| is_commit_entry(message)).map(|(commit, _)| commit).collect())
}

/// The newest commit made in this worktree that is reachable from `tips` but not from `excluded`.
pub(crate) fn newest_agent_commit(repo: &Repo, tips: &[String], excluded: &[&str]) -> Result<Option<String>> {
    let made_here = agent_commits(repo)?;
    let commits = repo.git(&["rev-list", "--topo-order"]).args(tips).arg("--not").args(excluded).lines()?;
    Ok(commits.into_iter().find(|commit| made_here.contains(commit)))
}

/// The user's branches, the most recently changed first.
pub(crate) fn branches(repo: &Repo) -> Result<Vec<String>> {
    let format = "--format=%(refname:lstrip=2)";
    let mut names = repo.git(&["for-each-ref", "--sort=-committerdate", format, "refs/heads"]).lines()?;
    names.retain(|name| !name.starts_with("bridgeview/"));
    Ok(names)
}

/// The base, or the branch that took its place. None if that is unclear.
pub(crate) fn find_base(repo: &Repo, worktree: &Worktree) -> Result<Option<String>> {
    if repo.find_branch(&worktree.base)?.is_some() {
        return Ok(Some(worktree.base.clone()));
    }
    // A branch keeps its reflog when it is renamed.
    let renamed = repo
        .git(&[
            "log",
            "--walk-reflogs",
            "--branches",
            "--no-show-signature",
            "--fixed-strings",
            "--format=%gD",
        ])
        .arg(format!("--grep-reflog=renamed {} to ", branch_ref(&worktree.base)))
        .lines()?;
    if let [entry] = &renamed[..]
        && let Some((name, _)) = entry.rsplit_once("@{")
    {
        return Ok(Some(name.trim_start_matches("refs/heads/").into()));
    }
    replacement_branch(repo, worktree)
}

/// Assumes that a deleted base was merged into the default branch or the checked-out one, if exactly one of
/// them contains the fork commit.
fn replacement_branch(repo: &Repo, worktree: &Worktree) -> Result<Option<String>> {
    let Some(fork) = &worktree.fork else { return Ok(None) };
    let default = repo.git(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"]).optional()?;
    let mut likely = match default.as_ref().and_then(|name| name.strip_prefix("refs/remotes/origin/")) {
        Some(default) => vec![default.to_owned()],
        None => vec!["main".into(), "master".into()],
    };
    likely.extend(repo.branch()?);
    let mut found = Vec::new();
    for name in branches(repo)?.into_iter().filter(|name| likely.contains(name)) {
        if repo.contains(&branch_ref(&name), fork)? {
            found.push(name);
        }
    }
    Ok(found.pop().filter(|_| found.is_empty()))
}

/// The base tree for merging `head` into `other`. It is their merge base if they have shared commits since
/// `forks`, and otherwise `start`.
pub(crate) fn latest_merge_base_tree(
    repo: &Repo,
    head: &str,
    other: &str,
    forks: &[String],
    start: &str,
) -> Result<String> {
    let [shared] = &merge_bases(repo, head, &[other.into()])?[..] else { return Ok(start.into()) };
    for fork in forks {
        if !repo.contains(shared, fork)? {
            return Ok(start.into());
        }
    }
    repo.tree_of(shared)
}
