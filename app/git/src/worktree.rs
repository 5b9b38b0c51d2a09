//! Names and creates agents' worktrees.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::Worktree;

use crate::agent_checkout::user_checkout;
use crate::base::{find_base, merge_bases};
use crate::repo::{Repo, branch_ref, retry_worktree_race};
use crate::{Checkout, Env, copy, files, layout, main_checkout, set_up, submodules};

/// The start of a recovery commit's message. The branch follows.
pub(crate) const RECOVERY_SUBJECT: &str = "The last state of";
pub const DEFAULT_BRANCH_PREFIX: &str = "bridgeview/";
const MAX_TITLE_SLUG_BYTES: usize = 40;
const MAX_SLUG_CHARACTERS: usize = 48;

/// Reduces `text` to a form that is valid in a folder name and a branch name.
pub fn slug(text: &str) -> String {
    text.chars()
        .take(MAX_SLUG_CHARACTERS)
        .map(|character| if character.is_ascii_alphanumeric() { character } else { '-' })
        .collect::<String>()
        .trim_matches('-')
        .into()
}

/// The agent's id keeps the name apart from those of earlier agents, whose branches a remote may still have.
pub fn branch_name(prefix: &str, title: &str, agent_id: &str) -> String {
    let title = title.to_lowercase().replace(['\'', '’'], "");
    let mut name = String::new();
    for word in title.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if name.len() + word.len() <= MAX_TITLE_SLUG_BYTES {
            name += &format!("{word}-");
        } else {
            if name.is_empty() {
                name = format!("{}-", &word[..word.floor_char_boundary(MAX_TITLE_SLUG_BYTES)]);
            }
            break;
        }
    }
    format!("{prefix}{name}{agent_id}")
}

/// What a new worktree is to have checked out.
#[derive(Clone, Debug, Default)]
pub struct Branches {
    /// The name for a new branch, unless the user has chosen one.
    pub generated: String,
    pub chosen: Option<String>,
    /// Defaults to the branch that is checked out.
    pub base: Option<String>,
}

/// Returns the branch's tip. As `git switch` does, this makes a local branch for one that only a remote has.
fn find_or_track(repo: &Repo, branch: &str) -> Result<Option<String>> {
    let is_valid = !branch.starts_with('-')
        && branch != "HEAD"
        && repo.git(&["check-ref-format", &branch_ref(branch)]).optional()?.is_some();
    ensure!(is_valid, "{branch:?} cannot be the name of a branch");
    if let Some(tip) = repo.find_branch(branch)? {
        return Ok(Some(tip));
    }
    let mut remote =
        repo.git(&["for-each-ref", "--format=%(refname)", &format!("refs/remotes/*/{branch}")]).lines()?;
    remote.sort_by_key(|name| !name.starts_with("refs/remotes/origin/"));
    remote.first().map(|name| repo.git(&["branch", "--track", branch, name]).run()).transpose()?;
    repo.find_branch(branch)
}

/// A commit in a second checkout of a branch would show as undone in the first.
fn refuse_if_checked_out(repo: &Repo, branch: &str, own_path: &str) -> Result<()> {
    ensure!(!repo.is_rebasing(branch)?, "{branch} is being rebased");
    let mut others = repo.worktrees()?.into_iter().filter(|listed| listed.path != Path::new(own_path));
    match others.find(|listed| listed.branch.as_deref() == Some(branch)) {
        Some(other) => {
            bail!("{branch} is checked out in {}; work there, or use it as the base", other.path.display())
        }
        None => Ok(()),
    }
}

/// Chooses a worktree's path under `root`, without creating it. Returns the worktree and the folder in it
/// that corresponds to `origin`.
pub fn plan(
    root: &Path,
    project: &Path,
    origin: &Path,
    Branches { generated, chosen, base }: Branches,
    env: &Env,
) -> Result<(Worktree, String)> {
    let text = |path: &Path| {
        path.to_str().map(str::to_owned).with_context(|| format!("the path {} is not UTF-8", path.display()))
    };
    // The folder of a bare repository stands for its main worktree.
    let origin = if origin == project { main_checkout(project) } else { origin.into() };
    let top = Checkout::around(&origin)
        .map(|checkout| checkout.top)
        .or(layout::is_bare_project(&origin).then(|| origin.clone()));
    let top = top
        .with_context(|| format!("{} is in no repository, so there can be no worktree", origin.display()))?;
    let repo = Repo::new(&top, env);
    let (base, base_tip) = match base {
        Some(base) => {
            let tip = find_or_track(&repo, &base)?.with_context(|| format!("there is no branch {base}"))?;
            (base, tip)
        }
        None => repo
            .branch()?
            .zip(repo.resolve("HEAD")?)
            .context("a worktree needs a branch with a commit to start from")?,
    };
    let existing_tip = chosen.as_ref().map(|branch| find_or_track(&repo, branch)).transpose()?.flatten();
    let branch = chosen.unwrap_or(generated.clone());
    let mut fork = None;
    if let Some(tip) = &existing_tip {
        refuse_if_checked_out(&repo, &branch, "")?;
        ensure!(branch != base, "{branch} cannot be its own base");
        let shared = merge_bases(&repo, tip, std::slice::from_ref(&base_tip))?.pop();
        fork = Some(shared.with_context(|| format!("{branch} and {base} have no commit in common"))?);
    }

    files::create_private_folder(root).with_context(|| format!("cannot make {}", root.display()))?;
    let group = slug(&project.file_name().unwrap_or_default().to_string_lossy());
    let path = root.canonicalize()?.join(group).join(generated.rsplit('/').next().unwrap_or_default());
    let mut cwd = path.clone();
    // A folder with no committed files will not exist in the worktree.
    let within = origin.strip_prefix(&top)?;
    if repo
        .resolve(&format!("{}:{}", existing_tip.as_ref().unwrap_or(&base_tip), within.display()))?
        .is_some()
    {
        cwd.extend(within.components());
    }
    let worktree = Worktree {
        path: text(&path)?,
        branch,
        is_users_branch: existing_tip.is_some(),
        base,
        fork,
        origin: text(&origin)?,
        ..Worktree::default()
    };
    Ok((worktree, text(&cwd)?))
}

/// The problems of a new worktree that is still usable.
pub struct Created {
    pub warnings: Vec<String>,
}

/// Creates the worktree unless it exists. With `recovers`, a removed worktree starts from its last state.
pub fn ensure(
    project: &Path,
    worktree: &mut Worktree,
    copy: &[String],
    recovers: bool,
    env: &Env,
) -> Result<Option<Created>> {
    let repo = Repo::new(&worktree.path, env);
    let is_registered = repo.path.join(".git").exists();
    // A worktree without an index was interrupted before its files were checked out.
    if is_registered && (worktree.exists || repo.git_path("index")?.exists()) {
        worktree.exists = true;
        return Ok(None);
    }
    let user = Repo::new(user_checkout(project, Some(worktree.origin.as_ref())), env);
    // Git gives a new worktree the sparse patterns of the one that it is made from.
    let source =
        Checkout::around(worktree.origin.as_ref()).filter(|origin| crate::project_of(&origin.top) == project);
    let source = source.map_or(user.clone(), |origin| user.at(origin.top));
    let recovered = create_branch(&user, worktree, recovers)?;
    if !is_registered {
        if worktree.is_users_branch {
            refuse_if_checked_out(&user, &worktree.branch, &worktree.path)?;
            // The branch may have moved, or be another of the same name, since the agent last had it.
            let base_tip = Vec::from_iter(user.find_branch(&worktree.base)?);
            let shared = merge_bases(&user, &user.tip(&worktree.branch)?, &base_tip)?.pop();
            worktree.fork = shared.or(worktree.fork.take());
        }
        add(&source, &repo.path, &[&worktree.branch])?;
    }
    layout::record_project(&user.common_folder()?, project)?;
    link_git_crypt_keys(&source, &repo)?;
    repo.git(&["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"]).run()?;

    let mut warnings =
        Vec::from_iter(submodules::populate(&repo, &[source.path.clone(), user.path.clone()]).err());
    let has_copied =
        copy::copy_ignored(&user, &repo.path, copy)? | copy::copy_installed_hooks(&user, &repo.path)?;
    let hooks = source.git_path("hooks")?;
    warnings.extend(run_post_checkout(&repo, &hooks).err());
    set_up::record_initial(&repo, has_copied || hooks.join("post-checkout").exists())?;
    if recovered {
        // Make the recovered files uncommitted again. If this ran earlier, they would be mistaken for the
        // hook's output.
        repo.git(&["update-ref", "HEAD", "HEAD^"]).run()?;
    }
    if worktree.is_users_branch && recovers && !recovered {
        warnings.extend(recover_files(&repo, worktree).err());
    }
    worktree.exists = true;
    Ok(Some(Created { warnings: warnings.iter().map(|warning| format!("{warning:#}")).collect() }))
}

/// Creates a worktree whose branch starts at `commit` in place of the base's tip.
pub fn create_at(
    project: &Path,
    worktree: &mut Worktree,
    commit: &str,
    copy: &[String],
    env: &Env,
) -> Result<Option<Created>> {
    let user = Repo::new(user_checkout(project, Some(worktree.origin.as_ref())), env);
    user.git(&["branch", "--create-reflog", &worktree.branch, commit]).run()?;
    worktree.fork.get_or_insert(commit.into());
    ensure(project, worktree, copy, false, env)
}

/// The user's branch outlives its worktree, so only what that branch lacks has to come back.
fn recover_files(repo: &Repo, worktree: &Worktree) -> Result<()> {
    let Some(name) = &worktree.recovery else { return Ok(()) };
    let apply = || {
        let shared = merge_bases(repo, "HEAD", std::slice::from_ref(name))?
            .pop()
            .context("the branch has been replaced")?;
        repo.apply_difference(&shared, name)
    };
    apply().with_context(|| format!("its uncommitted files are in {name}"))
}

/// Returns whether the branch now starts at a commit of uncommitted files.
fn create_branch(repo: &Repo, worktree: &mut Worktree, recovers: bool) -> Result<bool> {
    if repo.find_branch(&worktree.branch)?.is_some() {
        return Ok(false);
    }
    let recovery = worktree.recovery.as_deref().filter(|_| recovers);
    let start = match recovery.map(|name| repo.resolve(name)).transpose()?.flatten() {
        Some(recovered) => recovered,
        None => {
            let base = find_base(repo, worktree)?;
            worktree.base =
                base.with_context(|| format!("the branch {} is gone; make it again", worktree.base))?;
            let on_remote =
                worktree.remote_base().map(|base| repo.last_fetched(&base)).transpose()?.flatten();
            worktree.fork.insert(on_remote.map_or_else(|| repo.tip(&worktree.base), Ok)?).clone()
        }
    };
    repo.git(&["branch", "--create-reflog", &worktree.branch, &start]).run()?;
    let subject = repo.git(&["log", "-1", "--no-show-signature", "--format=%s", &start]).text()?;
    Ok(subject == format!("{RECOVERY_SUBJECT} {}", worktree.branch))
}

/// Registers a worktree with no files yet. `target` says what it has checked out.
pub(crate) fn add(source: &Repo, path: &Path, target: &[&str]) -> Result<()> {
    // The reflog tells which commits the agent made.
    let source = source.with_config(&["core.logAllRefUpdates=true"]);
    // `--force` is needed if the folder was deleted by hand and git still has it registered.
    let command = ["worktree", "add", "--quiet", "--force", "--no-checkout"];
    retry_worktree_race(|| source.git(&command).arg(path).args(target).run())?;
    layout::mark_as_ours(path)
}

/// git-crypt looks for its keys in each worktree's own git folder.
pub(crate) fn link_git_crypt_keys(source: &Repo, repo: &Repo) -> Result<()> {
    let link = repo.git_path("git-crypt")?;
    let keys: [PathBuf; 2] = [source.git_path("git-crypt")?, source.common_folder()?.join("git-crypt")];
    if let Some(keys) = keys.iter().find_map(|folder| folder.canonicalize().ok()).filter(|_| !link.exists()) {
        files::remove(&link)?;
        std::os::unix::fs::symlink(keys, link)?;
    }
    Ok(())
}

/// Runs the source checkout's hook, as `git worktree add` does.
fn run_post_checkout(repo: &Repo, hooks: &Path) -> Result<()> {
    let head = repo.head()?;
    repo.with_config(&[&format!("core.hooksPath={}", hooks.display())])
        .hook("post-checkout")
        .args([&"0".repeat(head.len()), &head, "1"])
        .run()
}

pub fn has_branch(project: &Path, worktree: &Worktree, env: &Env) -> Result<bool> {
    Ok(Repo::new(main_checkout(project), env).find_branch(&worktree.branch)?.is_some())
}

/// Removes a worktree in which no agent has started.
pub fn discard_unused(project: &Path, worktree: &Worktree, with_branch: bool, env: &Env) -> Result<()> {
    let repo = Repo::new(main_checkout(project), env);
    files::remove(worktree.path.as_ref())?;
    unregister(&repo, worktree.path.as_ref())?;
    if with_branch && !worktree.is_users_branch { delete_branch(&repo, &worktree.branch) } else { Ok(()) }
}

/// Unregisters a worktree whose folder is gone. `git worktree prune` would also remove the user's worktrees
/// on disks that are not mounted.
pub(crate) fn unregister(repo: &Repo, path: &Path) -> Result<()> {
    if repo.worktrees()?.iter().any(|listed| listed.path == path) {
        retry_worktree_race(|| repo.git(&["worktree", "remove", "--force", "--force"]).arg(path).run())?;
    }
    Ok(())
}

/// A branch that the user has checked out is not deleted.
pub(crate) fn delete_branch(repo: &Repo, branch: &str) -> Result<()> {
    let is_in_use = repo.worktrees()?.iter().any(|listed| listed.branch.as_deref() == Some(branch));
    if !is_in_use && repo.find_branch(branch)?.is_some() {
        retry_worktree_race(|| repo.git(&["branch", "--quiet", "--delete", "--force", branch]).run())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_is_named_after_the_title() {
        for (title, expected) in [
            ("Don't round  tax (twice)!", "me/dont-round-tax-twice-1f"),
            ("Größe prüfen", "me/größe-prüfen-1f"),
            ("../.. ~^:", "me/1f"),
            (
                "Stock goes negative when two orders race for it",
                "me/stock-goes-negative-when-two-orders-race-1f",
            ),
        ] {
            assert_eq!(branch_name("me/", title, "1f"), expected);
        }
    }

    #[test]
    fn a_worktree_that_another_process_is_adding_fails_no_command() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        // This `git` finds a registration half written on every other call.
        let real = std::env::var_os("PATH").unwrap();
        let script = format!(
            "#!/bin/sh\nfile=.git/worktrees/other/commondir\n\
             if [ -s $file ]; then : >$file; else echo ../.. >$file; fi\nPATH='{}' exec git \"$@\"",
            real.display()
        );
        let env = Env::new([("PATH".into(), real), ("HOME".into(), top.clone().into())]);
        let set_up = "git init -q && git -c user.name=A -c user.email=a@b commit -qm A --allow-empty \
                      && git worktree add -q other && git branch own && cat >git && chmod +x git";
        Repo::new(&top, &env)
            .program("/bin/sh", "sh".into())
            .args(["-c", set_up])
            .input(script)
            .run()
            .unwrap();

        let repo = Repo::new(&top, &Env::new([("PATH".into(), top.clone().into())]));
        let path = top.join("own");
        add(&repo, &path, &["own"]).unwrap();
        assert_eq!(repo.worktrees().unwrap().len(), 3);
        files::remove(&path).unwrap();
        unregister(&repo, &path).unwrap();
        delete_branch(&repo, "own").unwrap();
        assert_eq!((repo.worktrees().unwrap().len(), repo.find_branch("own").unwrap()), (2, None));
    }
}
