//! Names and creates agents' worktrees.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_store::Worktree;

use crate::agent_checkout::user_checkout;
use crate::base::find_base;
use crate::removal::RECOVERY_SUBJECT;
use crate::repo::Repo;
use crate::{Checkout, Env, copy, files, generated, layout, main_checkout, submodules};

const MAX_SLUG_CHARACTERS: usize = 48;

/// Fit for a folder's name and a branch's.
pub fn slug(text: &str) -> String {
    text.chars()
        .take(MAX_SLUG_CHARACTERS)
        .map(|character| if character.is_ascii_alphanumeric() { character } else { '-' })
        .collect::<String>()
        .trim_matches('-')
        .into()
}

pub fn branch_name(label: &str, agent_id: &str) -> String {
    format!("bridgeview/{}-{agent_id}", slug(label))
}

/// Names one under `root`, without making it. Returns it with its counterpart of the folder `origin`.
pub fn plan(
    root: &Path,
    project: &Path,
    origin: &Path,
    branch: String,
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
    let (base, _) = repo
        .branch()?
        .zip(repo.resolve("HEAD")?)
        .context("a worktree needs a branch with a commit to start from")?;

    files::create_private_folder(root).with_context(|| format!("cannot make {}", root.display()))?;
    let group = slug(&project.file_name().unwrap_or_default().to_string_lossy());
    let path = root.canonicalize()?.join(group).join(branch.rsplit('/').next().unwrap_or_default());
    let mut cwd = path.clone();
    // A folder with nothing committed in it has no counterpart.
    let within = origin.strip_prefix(&top)?;
    if repo.resolve(&format!("HEAD:{}", within.display()))?.is_some() {
        cwd.extend(within.components());
    }
    let worktree =
        Worktree { path: text(&path)?, branch, base, origin: text(&origin)?, ..Worktree::default() };
    Ok((worktree, text(&cwd)?))
}

/// What went wrong in a worktree that can be used all the same.
pub struct Created {
    pub warnings: Vec<String>,
}

/// Makes it unless it is there. With `recovers`, one that was removed starts from its last state.
pub fn ensure(
    project: &Path,
    worktree: &mut Worktree,
    copy: &[String],
    recovers: bool,
    env: &Env,
) -> Result<Option<Created>> {
    let repo = Repo::new(&worktree.path, env);
    let is_registered = repo.path.join(".git").exists();
    // Without an index it was interrupted before its files were checked out.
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
        add(&source, &repo.path, &[&worktree.branch])?;
    }
    layout::record_project(&user.common_folder()?, project)?;
    link_keys(&source, &repo)?;
    repo.git(&["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"]).run()?;

    let mut warnings =
        Vec::from_iter(submodules::populate(&repo, &[source.path.clone(), user.path.clone()]).err());
    let has_copied =
        copy::copy_ignored(&user, &repo.path, copy)? | copy::copy_installed_hooks(&user, &repo.path)?;
    let hooks = source.git_path("hooks")?;
    warnings.extend(run_post_checkout(&repo, &hooks).err());
    generated::record_initial(&repo, has_copied || hooks.join("post-checkout").exists())?;
    if recovered {
        // What was uncommitted is uncommitted again. Any earlier, it would be taken for the hook's output.
        repo.git(&["update-ref", "HEAD", "HEAD^"]).run()?;
    }
    worktree.exists = true;
    Ok(Some(Created { warnings: warnings.iter().map(|warning| format!("{warning:#}")).collect() }))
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
            worktree.fork.insert(repo.tip(&worktree.base)?).clone()
        }
    };
    repo.git(&["branch", "--create-reflog", &worktree.branch, &start]).run()?;
    let subject = repo.git(&["log", "-1", "--no-show-signature", "--format=%s", &start]).text()?;
    Ok(subject == format!("{RECOVERY_SUBJECT} {}", worktree.branch))
}

/// Registers a worktree with no files yet. `target` says what it has checked out.
pub(crate) fn add(source: &Repo, path: &Path, target: &[&str]) -> Result<()> {
    // The reflog tells which commits the agent made.
    source
        .with_config(&["core.logAllRefUpdates=true"])
        // Git may still know of it, if its folder was deleted by hand.
        .git(&["worktree", "add", "--quiet", "--force", "--no-checkout"])
        .arg(path)
        .args(target)
        .run()
}

/// git-crypt looks for its keys in each worktree's own git folder.
pub(crate) fn link_keys(source: &Repo, repo: &Repo) -> Result<()> {
    let link = repo.git_path("git-crypt")?;
    let keys: [PathBuf; 2] = [source.git_path("git-crypt")?, source.common_folder()?.join("git-crypt")];
    if let Some(keys) = keys.iter().find_map(|folder| folder.canonicalize().ok()).filter(|_| !link.exists()) {
        files::remove(&link)?;
        std::os::unix::fs::symlink(keys, link)?;
    }
    Ok(())
}

/// As `git worktree add` runs it: the hook of the checkout that the worktree is made from.
fn run_post_checkout(repo: &Repo, hooks: &Path) -> Result<()> {
    let head = repo.head()?;
    repo.with_config(&[&format!("core.hooksPath={}", hooks.display())])
        .hook("post-checkout")
        .args([&"0".repeat(head.len()), &head, "1"])
        .run()
}

/// Removes one in which no agent has started, with its branch.
pub fn discard_unused(project: &Path, worktree: &Worktree, env: &Env) -> Result<()> {
    let repo = Repo::new(main_checkout(project), env);
    files::remove(worktree.path.as_ref())?;
    unregister(&repo, worktree.path.as_ref())?;
    delete_branch(&repo, &worktree.branch)
}

/// Has git forget a worktree whose folder is gone. `git worktree prune` would also take the user's
/// worktrees on disks that are not mounted.
pub(crate) fn unregister(repo: &Repo, path: &Path) -> Result<()> {
    if repo.worktrees()?.iter().any(|listed| listed.path == path) {
        repo.git(&["worktree", "remove", "--force", "--force"]).arg(path).run()?;
    }
    Ok(())
}

/// A branch that the user has checked out stays.
pub(crate) fn delete_branch(repo: &Repo, branch: &str) -> Result<()> {
    let is_in_use = repo.worktrees()?.iter().any(|listed| listed.branch.as_deref() == Some(branch));
    if !is_in_use && repo.find_branch(branch)?.is_some() {
        repo.git(&["branch", "--quiet", "--delete", "--force", branch]).run()?;
    }
    Ok(())
}
