//! Runs the user's own `git` in one checkout.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};

use crate::env::{Cancel, Env, Overrides};
use crate::process::{Output, Process, with_output};

const REBASE_FOLDERS: [&str; 2] = ["rebase-merge", "rebase-apply"];
const WORKTREE_ATTEMPTS: u32 = 10;
const WORKTREE_RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Repo {
    pub(crate) path: PathBuf,
    pub(crate) env: Env,
}

/// An entry of `git worktree list`.
pub(crate) struct ListedWorktree {
    pub path: PathBuf,
    pub branch: Option<String>,
    pub is_locked: bool,
}

/// The state of a checkout, for people and agents to read.
pub struct Summary {
    pub branch: Option<String>,
    /// The last five commits, each as its short id and subject.
    pub commits: Vec<String>,
    /// The lines of `git status --porcelain`.
    pub uncommitted: Vec<String>,
}

pub(crate) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Splits the output of a command that was given `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

pub(crate) fn nul_separated(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// A builder for one command.
#[must_use]
pub(crate) struct Call<'a> {
    repo: &'a Repo,
    process: Process,
}

impl Call<'_> {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.process.command.args(arguments);
        self
    }

    pub fn variables<'a>(
        mut self,
        variables: impl IntoIterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> Self {
        self.process.command.envs(variables);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.process.input = input.into();
        self
    }

    pub fn named(mut self, name: String) -> Self {
        self.process.name = name;
        self
    }

    pub fn max_stdout(mut self, bytes: usize) -> Self {
        self.process.max_stdout = bytes;
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.process.timeout = timeout;
        self
    }

    /// Lets the command keep running for this long after the supervisor has died.
    pub fn orphan_timeout(mut self, orphan_timeout: Duration) -> Self {
        self.process.orphan_timeout = orphan_timeout;
        self
    }

    /// Uses the hooks' time-out, and collects both stdout and stderr as messages.
    pub fn runs_hooks(mut self) -> Self {
        self.process.timeout = self.repo.env.hook_timeout;
        self.process.prints_messages = true;
        self
    }

    /// Fails only if the command could not run to its end.
    pub fn output(self) -> Result<Output> {
        ensure!(self.repo.path.is_dir(), "the folder {} is gone", self.repo.path.display());
        self.process.run(&self.repo.env)
    }

    fn output_with_code(self, allowed: &[i32]) -> Result<Output> {
        let name = self.process.name.clone();
        let output = self.output()?;
        if allowed.contains(&output.code) { Ok(output) } else { Err(failure(&name, &output)) }
    }

    /// Returns `Ok(Some(_))` if the command exited with a failure code, and `Err` if it could not start or
    /// had to be killed.
    pub fn refusal(self) -> Result<Option<Error>> {
        let name = self.process.name.clone();
        let output = self.output()?;
        Ok((output.code != 0).then(|| failure(&name, &output)))
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.output_with_code(&[0])?.stdout)
    }

    pub fn text(self) -> Result<String> {
        self.bytes().map(|bytes| text_of(&bytes))
    }

    pub fn lines(self) -> Result<Vec<String>> {
        Ok(self.text()?.lines().map(str::to_owned).collect())
    }

    /// For a command that was given `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes()?).map(path_from).collect())
    }

    /// For a command that says "no" or "not found" with exit code 1.
    pub fn optional(self) -> Result<Option<String>> {
        let output = self.output_with_code(&[0, 1])?;
        Ok((output.code == 0).then(|| text_of(&output.stdout)))
    }
}

/// For a command that reads or writes `.git/worktrees`. Git takes no lock there, and fails before it has changed
/// anything if another process is adding or removing a worktree just then.
pub(crate) fn retry_worktree_race<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    for attempt in 1..WORKTREE_ATTEMPTS {
        match call() {
            // The path is the only part of the message that git does not translate.
            Err(error) if error.to_string().contains("worktrees/") => {
                std::thread::sleep(WORKTREE_RETRY_DELAY * attempt)
            }
            result => return result,
        }
    }
    call()
}

fn failure(name: &str, output: &Output) -> Error {
    Error::msg(with_output(&format!("{name} failed with code {}", output.code), &output.messages))
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').into()
}

impl Repo {
    pub fn new(path: impl Into<PathBuf>, env: &Env) -> Self {
        Self { path: path.into(), env: Env { overrides: Overrides::default(), ..env.clone() } }
    }

    /// Another checkout, with the same environment. A relative path starts from this one.
    pub(crate) fn at(&self, path: impl AsRef<Path>) -> Self {
        Self::new(self.path.join(path), &self.env)
    }

    /// The same checkout without cancellation, for cleaning up after a cancelled call.
    pub(crate) fn uncancellable(&self) -> Self {
        Self { path: self.path.clone(), env: self.env.clone().with_cancel(Cancel::default()) }
    }

    /// Each setting is `name=value`.
    pub(crate) fn with_config(&self, settings: &[&str]) -> Self {
        let mut repo = self.clone();
        repo.env.overrides.config.extend(settings.iter().map(|setting| setting.to_string()));
        repo
    }

    pub(crate) fn program(&self, program: &str, name: String) -> Call<'_> {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env_clear().envs(&*self.env.variables).env("PWD", &self.path);
        // Nobody can answer a prompt for a password.
        command.env("GIT_TERMINAL_PROMPT", "0");
        Call { repo: self, process: Process::new(command, name) }
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> Call<'_> {
        let verb = arguments.iter().find(|word| !word.starts_with('-')).unwrap_or(&"");
        let Overrides { config, variables, .. } = &self.env.overrides;
        self.program("git", format!("`git {verb}`"))
            // Reading must not take the lock that the agent's own git needs.
            .variables([("GIT_OPTIONAL_LOCKS", "0")])
            .variables(variables.iter().map(|(name, value)| (*name, value)))
            .args(config.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments)
    }

    /// Runs the set-up command or the check, and returns the end of its output.
    pub(crate) fn shell(&self, command: &str) -> Result<String> {
        let mut call = self.program("/bin/sh", format!("`{command}`")).args(["-c", command]).runs_hooks();
        call.process.ends_children = true;
        Ok(call.output_with_code(&[0])?.messages)
    }

    /// Runs one of the user's programs in this folder, with a time-out.
    pub fn run_program(&self, words: &[String], input: String, timeout: Duration) -> Result<()> {
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let mut call = self.program(program, format!("`{program}`")).args(arguments).input(input);
        call.process.timeout = timeout;
        call.process.prints_messages = true;
        call.run()
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.git(&["rev-parse", "--quiet", "--verify", name]).optional()
    }

    /// Also returns None for an id whose commit is missing from the repository.
    pub(crate) fn find_commit(&self, name: &str) -> Result<Option<String>> {
        self.resolve(&format!("{name}^{{commit}}"))
    }

    pub(crate) fn head(&self) -> Result<String> {
        self.resolve("HEAD")?.with_context(|| format!("{} has no commit checked out", self.path.display()))
    }

    pub(crate) fn find_branch(&self, branch: &str) -> Result<Option<String>> {
        self.resolve(&branch_ref(branch))
    }

    pub(crate) fn tip(&self, branch: &str) -> Result<String> {
        self.find_branch(branch)?.with_context(|| format!("there is no branch {branch}"))
    }

    pub(crate) fn branch(&self) -> Result<Option<String>> {
        let name = self.git(&["symbolic-ref", "--quiet", "HEAD"]).optional()?;
        Ok(name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.into())))
    }

    pub(crate) fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        Ok(self.git(&["merge-base", "--is-ancestor", commit, tip]).optional()?.is_some())
    }

    pub(crate) fn config(&self, name: &str) -> Result<Option<String>> {
        self.git(&["config", "--get", name]).optional()
    }

    pub(crate) fn config_flag(&self, name: &str) -> Result<Option<bool>> {
        Ok(self.git(&["config", "--type=bool", name]).optional()?.map(|value| value == "true"))
    }

    fn absolute_path(&self, arguments: &[&str]) -> Result<PathBuf> {
        let line = self.git(&["rev-parse"]).args(arguments).bytes()?;
        Ok(self.path.join(path_from(line.strip_suffix(b"\n").unwrap_or(&line))))
    }

    /// Where git keeps this file for this checkout. Unknown names are private to the checkout.
    pub(crate) fn git_path(&self, name: &str) -> Result<PathBuf> {
        self.absolute_path(&["--git-path", name])
    }

    pub(crate) fn common_folder(&self) -> Result<PathBuf> {
        Ok(self.absolute_path(&["--git-common-dir"])?.canonicalize()?)
    }

    pub(crate) fn worktrees(&self) -> Result<Vec<ListedWorktree>> {
        let mut worktrees = Vec::<ListedWorktree>::new();
        let list = retry_worktree_race(|| self.git(&["worktree", "list", "--porcelain", "-z"]).bytes())?;
        for field in fields(&list) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                worktrees.push(ListedWorktree { path: path_from(path), branch: None, is_locked: false });
            } else if let Some(last) = worktrees.last_mut() {
                last.is_locked |= field.starts_with(b"locked");
                last.branch = last.branch.take().or(field.strip_prefix(b"branch refs/heads/").map(text_of));
            }
        }
        Ok(worktrees)
    }

    /// Whether any checkout is rebasing this branch. Aborting that rebase would reset the branch to where it
    /// was.
    pub(crate) fn is_rebasing(&self, branch: &str) -> Result<bool> {
        let common = self.common_folder()?;
        let linked =
            common.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut names = linked
            .chain([common])
            .flat_map(|folder| REBASE_FOLDERS.map(|kind| folder.join(kind).join("head-name")));
        Ok(names.any(|file| {
            read_text(&file, MAX_SMALL_FILE_BYTES).is_ok_and(|name| name.trim_end() == branch_ref(branch))
        }))
    }

    /// Whether a merge, rebase or cherry-pick is under way in this checkout.
    pub(crate) fn is_mid_operation(&self) -> Result<bool> {
        for folder in REBASE_FOLDERS {
            if self.git_path(folder)?.exists() {
                return Ok(true);
            }
        }
        Ok(self.resolve("MERGE_HEAD")?.is_some() || self.resolve("CHERRY_PICK_HEAD")?.is_some())
    }

    /// Puts these entries of the checkout's index back to HEAD.
    pub(crate) fn unstage(&self, paths: &[PathBuf]) -> Result<()> {
        self.reset_entries("HEAD", paths)
    }

    pub(crate) fn reset_entries(&self, commit: &str, paths: &[PathBuf]) -> Result<()> {
        // With no paths, git would reset the whole index.
        if paths.is_empty() {
            return Ok(());
        }
        self.git(&[
            "--literal-pathspecs",
            "reset",
            "--quiet",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
            commit,
        ])
        .input(nul_separated(paths))
        .run()
    }

    pub(crate) fn set_variable(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.env.overrides.variables.push((name, value.into()));
    }

    pub fn summary(&self) -> Result<Summary> {
        let uncommitted =
            self.with_config(&["core.quotePath=false"]).git(&["status", "--porcelain"]).lines()?;
        let commits = match self.resolve("HEAD")? {
            Some(head) => self
                .git(&["log", "-5", "--no-show-signature", "--format=%h %<(80,trunc)%s", &head])
                .lines()?,
            None => Vec::new(),
        };
        Ok(Summary { branch: self.branch()?, commits, uncommitted })
    }
}
