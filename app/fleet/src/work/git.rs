//! The user's own `git`.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::Environment;

/// A client that a git hook started would point us at another repository with these.
const INHERITED: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

const LARGEST_OUTPUT: u64 = 64 << 20;
const REBASES: [&str; 2] = ["rebase-merge", "rebase-apply"];

#[derive(Clone)]
pub struct Git<'a> {
    folder: PathBuf,
    environment: &'a Environment,
    index: Option<PathBuf>,
}

pub enum Merge {
    Tree(String),
    Conflicts(Vec<String>),
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

impl<'a> Git<'a> {
    pub fn new(folder: impl AsRef<Path>, environment: &'a Environment) -> Self {
        Self { folder: folder.as_ref().into(), environment, index: None }
    }

    pub fn at(&self, folder: impl AsRef<Path>) -> Self {
        Self::new(folder, self.environment)
    }

    fn output(&self, program: &str, arguments: &[&str], input: &[u8]) -> Result<Output> {
        ensure!(self.folder.is_dir(), "the folder {} is gone", self.folder.display());
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input).and_then(|()| stdin.rewind())?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.variables())
            .stdin(stdin);
        INHERITED.iter().for_each(|name| _ = command.env_remove(name));
        // Looking must not take the lock that an agent's own git needs, and nobody can answer a prompt.
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        let mut complaints = tempfile::tempfile()?;
        let child = command.stdout(Stdio::piped()).stderr(complaints.try_clone()?).spawn();
        let mut child =
            child.with_context(|| format!("cannot run `{program}`; install it, or put it on the PATH"))?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        child.stdout.take().map(|pipe| pipe.take(LARGEST_OUTPUT + 1).read_to_end(&mut stdout)).transpose()?;
        let status = child.wait()?;
        ensure!(
            stdout.len() as u64 <= LARGEST_OUTPUT,
            "the changes are over the limit of {} MiB; have git ignore generated files",
            LARGEST_OUTPUT >> 20
        );
        complaints.rewind().and_then(|()| complaints.read_to_end(&mut stderr))?;
        Ok(Output { status, stdout, stderr })
    }

    pub fn program(&self, program: &str, arguments: &[&str], input: &[u8]) -> Result<String> {
        let output = self.output(program, arguments, input)?;
        let verb = arguments.iter().find(|word| !word.starts_with('-')).unwrap_or(&"");
        ensure!(
            output.status.success(),
            "`{program} {verb}` failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        self.program("git", arguments, &[])
    }

    /// For a command with `-z`.
    pub fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(arguments)?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// With no paths it does nothing, where git would take that for all of them.
    pub fn on_paths(&self, arguments: &[&str], paths: &[String]) -> Result<()> {
        if !paths.is_empty() {
            let arguments =
                [&["--literal-pathspecs"], arguments, &["--pathspec-from-file=-", "--pathspec-file-nul"]]
                    .concat();
            self.program("git", &arguments, paths.join("\0").as_bytes())?;
        }
        Ok(())
    }

    pub fn resolve(&self, name: &str) -> Option<String> {
        self.run(&["rev-parse", "--quiet", "--verify", name]).ok()
    }

    pub fn tip(&self, branch: &str) -> Result<String> {
        self.resolve(&branch_ref(branch))
            .with_context(|| format!("the branch {branch} is gone; make it again"))
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.run(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn branch(&self) -> Option<String> {
        Some(self.run(&["symbolic-ref", "--quiet", "HEAD"]).ok()?.strip_prefix("refs/heads/")?.into())
    }

    pub fn contains(&self, tip: &str, commit: &str) -> bool {
        self.run(&["merge-base", "--is-ancestor", commit, tip]).is_ok()
    }

    /// The tree that `fill` leaves in an index of our own. The checkout's index stays as it is.
    pub fn build_tree(&self, fill: impl FnOnce(&Self) -> Result<()>) -> Result<String> {
        let scratch = bridgeview_terminal::socket::private_folder(&std::env::temp_dir())?;
        let (real, index) = (
            self.folder.join(self.run(&["rev-parse", "--git-path", "index"])?),
            scratch.path().join("index"),
        );
        // Git goes by the index's own time to see which of its entries may be stale.
        if let Ok(modified) = real.metadata().and_then(|file| file.modified()) {
            std::fs::copy(&real, &index)?;
            File::options().write(true).open(&index)?.set_modified(modified)?;
        }
        let git = Self { index: Some(index), ..self.clone() };
        fill(&git)?;
        git.run(&["write-tree"])
    }

    /// All of the checkout that git does not ignore, committed or not.
    pub fn snapshot(&self) -> Result<String> {
        self.build_tree(|git| git.run(&["add", "--all"]).map(drop))
    }

    pub fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let is_signed =
            self.run(&["config", "--type=bool", "commit.gpgSign"]).is_ok_and(|value| value == "true");
        let mut arguments = vec!["commit-tree", tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]).chain(is_signed.then_some("-S")));
        self.program("git", &arguments, message.as_bytes())
    }

    /// One that no branch will have, and so needs neither the user's name nor their key.
    pub fn draft_commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut arguments =
            vec!["-c", "user.name=Bridgeview", "-c", "user.email=bridgeview@localhost", "commit-tree", tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.program("git", &arguments, message.as_bytes())
    }

    /// Touches no checkout.
    pub fn merge(&self, onto: &str, commit: &str) -> Result<Merge> {
        let output = self.output(
            "git",
            &["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", onto, commit],
            &[],
        )?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split_terminator('\0').map(str::to_owned);
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok(Merge::Tree(tree)),
            (Some(1), Some(_)) => Ok(Merge::Conflicts(fields.collect())),
            _ => bail!(
                "`git merge-tree` failed (it takes git 2.38 or newer): {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ),
        }
    }

    /// In any checkout. Aborting that rebase would put the branch back where it was.
    pub fn is_rebasing(&self, branch: &str) -> Result<bool> {
        let common = self.folder.join(self.run(&["rev-parse", "--git-common-dir"])?);
        let linked =
            common.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut notes =
            linked.chain([common]).flat_map(|folder| REBASES.map(|kind| folder.join(kind).join("head-name")));
        Ok(notes.any(|note| {
            std::fs::read_to_string(note).is_ok_and(|name| name.trim_end() == branch_ref(branch))
        }))
    }

    /// In a merge, rebase or cherry-pick.
    pub fn is_midway(&self) -> bool {
        let exists = |name: &&str| {
            self.run(&["rev-parse", "--git-path", name]).is_ok_and(|path| self.folder.join(path).exists())
        };
        REBASES.iter().any(exists)
            || ["MERGE_HEAD", "CHERRY_PICK_HEAD"].iter().any(|name| self.resolve(name).is_some())
    }

    /// Submodules and nested repositories with work that no commit of this one could keep.
    pub fn unsaved_repositories(&self) -> Result<Vec<String>> {
        let (tracked, others) = (
            self.list(&["ls-files", "-z", "--stage"])?,
            self.list(&["ls-files", "-z", "--others", "--exclude-standard"])?,
        );
        let linked =
            tracked.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
        let is_unsaved = |path: &&str| {
            let inner = self.at(self.folder.join(path));
            let finds = |arguments: &[&str]| !inner.run(arguments).is_ok_and(|found| found.is_empty());
            inner.folder.join(".git").exists()
                && (finds(&["status", "--porcelain"])
                    || finds(&["rev-list", "-1", "HEAD", "--branches", "--not", "--remotes"]))
        };
        Ok(linked
            .chain(others.iter().filter_map(|path| path.strip_suffix('/')))
            .filter(is_unsaved)
            .map(str::to_owned)
            .collect())
    }

    /// The checkout that has this branch, if one does.
    pub fn checkout_of(&self, branch: &str) -> Result<Option<String>> {
        let (fields, wanted) = (
            self.list(&["worktree", "list", "--porcelain", "-z"])?,
            format!("branch {}", branch_ref(branch)),
        );
        let entry = fields.split(String::is_empty).find(|entry| entry.contains(&wanted));
        Ok(entry
            .and_then(|entry| entry.first()?.strip_prefix("worktree "))
            .filter(|path| Path::new(path).is_dir())
            .map(str::to_owned))
    }
}
