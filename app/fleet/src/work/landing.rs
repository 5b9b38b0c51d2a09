//! The steps from approved changes to the base branch. Each can be run again after a crash.
//!
//! Commits and merges are made outside every checkout, so only the last step touches the user's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::{Assessment, Candidate, Completion, Step, Worktree};

use super::changes::{start_of, without};
use super::git::{Git, Merge, branch_ref};
use super::{Changes, Site, check, worktree};
use crate::Environment;
use crate::config::{Commits, Finish, Workflow};

pub struct Landing {
    pub site: Site,
    pub workflow: Workflow,
    pub environment: Environment,
    /// A clone in which checks run. It keeps its ignored files, so that builds stay warm.
    pub bench: PathBuf,
    pub subject: String,
    pub summary: String,
}

impl Landing {
    /// Tries the merge and the check, and changes nothing.
    pub fn assess(&self) -> Assessment {
        let (mut found, mut step) = (Assessment::default(), Step::Commit);
        let mut trial = || {
            let changes = self.site.changes(&self.environment)?;
            found = self.site.measure(&changes, &self.environment);
            if changes.files.iter().any(|file| file.doubtful) {
                return Ok((
                    None,
                    "Some files may not be its own, so nothing is tried before your approval".into(),
                ));
            }
            let candidate = self.candidate(&changes, &[], true)?;
            step = Step::Check;
            anyhow::Ok(match self.check(candidate.as_ref())? {
                Some(output) => (Some(true), output),
                None if self.workflow.check.is_some() => (None, "There is no change to check".into()),
                None => {
                    (None, "No check command is set. Add `check` under [workflow] in the settings".into())
                }
            })
        };
        let (passed, output) = trial().unwrap_or_else(|error| (Some(false), format!("{error:#}")));
        Assessment { passed, output, failed_step: (passed == Some(false)).then_some(step), ..found }
    }

    /// Does the completion's step, and moves it to the next.
    pub fn advance(&mut self, completion: &mut Completion) -> Result<()> {
        completion.step = match (completion.step, &completion.candidate) {
            (Step::Commit, _) => {
                let changes = self.site.changes(&self.environment)?;
                ensure!(
                    changes.fingerprint == completion.fingerprint,
                    "its files have changed since they were approved; review them again"
                );
                completion.candidate = self.candidate(&changes, &completion.include, false)?;
                Step::Check
            }
            (Step::Check, candidate) => {
                completion.has_no_check =
                    self.check(candidate.clone().or_else(|| self.own_commit()).as_ref())?.is_none();
                Step::Merge
            }
            (Step::Merge, None) => {
                completion.outcome = Some("There was nothing to commit".into());
                Step::End
            }
            (Step::Merge, Some(candidate)) => {
                completion.outcome = self.merge(candidate)?;
                if completion.outcome.is_some() { Step::End } else { Step::Commit }
            }
            (Step::Release, candidate) => {
                // The work has landed, so what goes wrong here is no failure of it.
                if let Err(error) = self.release(candidate.as_ref(), completion.keeps_session) {
                    completion
                        .outcome
                        .get_or_insert_default()
                        .push_str(&format!(". Its worktree is left as it was: {error:#}"));
                }
                Step::Done
            }
            (step, _) => bail!("{step} is not a step of git's"),
        };
        Ok(())
    }

    /// None if there is nothing to commit.
    fn candidate(&self, changes: &Changes, include: &[String], is_trial: bool) -> Result<Option<Candidate>> {
        let (left_out, taken): (Vec<_>, Vec<_>) =
            changes.files.iter().partition(|file| file.doubtful && !include.contains(&file.path));
        self.refuse_what_cannot_land(changes)?;
        if taken.is_empty() {
            return Ok(None);
        }
        let (git, message) = (
            self.site.git(&self.environment)?,
            format!("{}\n\n{}", self.subject, self.summary).trim().to_owned() + "\n",
        );
        let commit = |tree: &str, parents: &[&str]| {
            if is_trial {
                git.draft_commit(tree, parents, &message)
            } else {
                git.commit(tree, parents, &message)
            }
        };
        let from = changes.from.as_deref();
        let Some(Worktree { base, .. }) = &self.site.worktree else {
            ensure!(
                !git.is_midway(),
                "a merge, rebase or cherry-pick is under way in the checkout; finish it first"
            );
            let left_out: Vec<_> = left_out.iter().map(|file| file.path.clone()).collect();
            let own =
                commit(&without(&git, &changes.tree, &start_of(&git, from)?, &left_out)?, from.as_slice())?;
            let paths =
                taken.iter().flat_map(|file| file.old_path.iter().chain([&file.path])).cloned().collect();
            return Ok(Some(Candidate {
                commit: own.clone(),
                onto: from.unwrap_or_default().into(),
                own,
                paths,
            }));
        };
        let (onto, head, keeps_commits) =
            (git.tip(base)?, git.run(&["rev-parse", "HEAD"])?, self.workflow.commits == Some(Commits::Keep));
        let own = match keeps_commits {
            true if git.tree_of(&head)? == changes.tree => head.clone(),
            true => commit(&changes.tree, &[&head])?,
            false => commit(&changes.tree, from.as_slice())?,
        };
        if from == Some(&onto) {
            return Ok(Some(Candidate { commit: own.clone(), onto, own, paths: Vec::new() }));
        }
        let merged = match git.merge(&onto, &own)? {
            Merge::Tree(tree) if tree == git.tree_of(&onto)? => onto.clone(),
            Merge::Tree(tree) if keeps_commits && from != Some(&head) => commit(&tree, &[&onto, &own])?,
            Merge::Tree(tree) => commit(&tree, &[&onto])?,
            Merge::Conflicts(files) => bail!(
                "the work conflicts with {base} in {}.\nCommit it, merge {base} into its branch, and resolve the conflicts",
                files.join(", ")
            ),
        };
        Ok(Some(Candidate { commit: merged, onto, own, paths: Vec::new() }))
    }

    fn refuse_what_cannot_land(&self, changes: &Changes) -> Result<()> {
        if self.site.worktree.is_none() {
            return Ok(());
        }
        let unsaved = self.site.git(&self.environment)?.unsaved_repositories()?.join(", ");
        ensure!(
            unsaved.is_empty(),
            "{unsaved} is a repository of its own, with work that exists nowhere else.\nCommit and push it there, or remove its .git to make it part of this one"
        );
        let copied = worktree::ignored(&self.site.project, self.workflow.files_to_copy(), &self.environment)?;
        match changes.files.iter().find(|file| copied.contains(&file.path)) {
            Some(file) => bail!(
                "{} was copied into the worktree, and must not be committed.\nHave git ignore it again",
                file.path
            ),
            None => Ok(()),
        }
    }

    /// In a shared checkout the agent may have committed by itself, and that is checked too.
    fn own_commit(&self) -> Option<Candidate> {
        let commit = self
            .site
            .git(&self.environment)
            .ok()
            .filter(|_| self.site.worktree.is_none())?
            .resolve("HEAD")?;
        Some(Candidate { commit, ..Candidate::default() })
    }

    /// None if there is no check, or nothing to check.
    fn check(&self, candidate: Option<&Candidate>) -> Result<Option<String>> {
        let Some(command) = &self.workflow.check else { return Ok(None) };
        let run = |command: &str, folder: &Path| {
            check::run(command, folder, &self.environment, self.workflow.check_timeout())
        };
        let Some(candidate) = candidate else {
            return self.site.top.is_none().then(|| run(command, Path::new(&self.site.project))).transpose();
        };
        // A crash may have left the clone locked or half made.
        self.lay_out(&candidate.commit).or_else(|_| {
            let _ = std::fs::remove_dir_all(&self.bench);
            self.lay_out(&candidate.commit)
        })?;
        worktree::copy_ignored(
            &self.site.project,
            &self.bench,
            self.workflow.files_to_copy(),
            &self.environment,
        )?;
        self.workflow.setup.as_ref().map(|setup| run(setup, &self.bench)).transpose()?;
        run(command, &self.bench).map(Some)
    }

    fn lay_out(&self, commit: &str) -> Result<()> {
        let git = Git::new(&self.site.project, &self.environment);
        if !self.bench.join(".git").exists() {
            git.run(&["clone", "--quiet", "--shared", "--no-checkout", ".", &self.bench.to_string_lossy()])?;
        }
        // Named outright, or git would fall back on a repository around the home.
        let in_bench =
            |arguments: &[&str]| git.at(&self.bench).run(&[&["--git-dir=.git"], arguments].concat());
        in_bench(&["checkout", "--quiet", "--force", "--detach", commit])?;
        in_bench(&["clean", "--quiet", "--force", "-d"]).map(drop)
    }

    /// What was done, or None if the base has moved on since the check.
    fn merge(&self, Candidate { commit, onto, own, paths }: &Candidate) -> Result<Option<String>> {
        let git = self.site.git(&self.environment)?;
        let Some(Worktree { base, branch, .. }) = &self.site.worktree else {
            if !git.contains("HEAD", commit) {
                if git.resolve("HEAD").unwrap_or_default() != *onto {
                    return Ok(None);
                }
                git.run(&["update-ref", "-m", &self.subject, "HEAD", commit, onto])?;
            }
            git.on_paths(&["reset", "--quiet"], paths)?;
            return Ok(Some(format!("Committed as {commit:.7}")));
        };
        if commit == onto {
            return Ok((git.tip(base)? == *onto).then(|| format!("This work was already in {base}")));
        }
        if self.workflow.finish == Some(Finish::PullRequest) {
            let git = git.at(&self.site.project);
            git.run(&[
                "push",
                "--quiet",
                "--force-with-lease",
                "origin",
                &format!("{own}:{}", branch_ref(branch)),
            ])?;
            let gh = |arguments: &[&str]| git.program("gh", arguments, self.summary.as_bytes());
            let open = gh(&["pr", "list", "--head", branch, "--json", "url", "--jq", ".[0].url // empty"])?;
            let title = format!("--title={}", self.subject);
            let address = if open.is_empty() {
                gh(&["pr", "create", "--head", branch, "--base", base, &title, "--body-file", "-"])?
            } else {
                open
            };
            return Ok(Some(format!("Opened {address}")));
        }
        let tip = git.tip(base)?;
        match git.checkout_of(base)? {
            _ if git.contains(&tip, commit) => {}
            _ if tip != *onto => return Ok(None),
            _ if git.is_rebasing(base)? => bail!("{base} is being rebased; finish that first"),
            Some(checkout) => {
                let merged = git.at(&checkout).run(&[
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    "--no-squash",
                    commit,
                ]);
                merged.with_context(|| {
                    format!("{base} cannot take it as {checkout} stands, so nothing was changed there")
                })?;
            }
            None => drop(git.run(&["update-ref", "-m", &self.subject, &branch_ref(base), commit, onto])?),
        }
        Ok(Some(format!("Merged into {base} as {commit:.7}")))
    }

    /// Removes the worktree or, for a session that goes on, brings it to where the base is.
    fn release(&mut self, candidate: Option<&Candidate>, keeps_session: bool) -> Result<()> {
        let (project, environment) = (&self.site.project, &self.environment);
        let Some(worktree) = self.site.worktree.as_mut().filter(|worktree| worktree.exists) else {
            return Ok(());
        };
        let git = Git::new(&worktree.path, environment);
        if !Path::new(&worktree.path).exists() {
            return worktree::discard(project, worktree, environment);
        }
        ensure!(keeps_session || !self.site.has_guests, "another pane is open in it");
        ensure!(
            keeps_session || git.unsaved_repositories()?.is_empty(),
            "a repository within it has work of its own"
        );
        let landed = git.tree_of(candidate.map_or("HEAD", |candidate| &candidate.own))?;
        ensure!(keeps_session || git.snapshot()? == landed, "it has changes that came after the approval");
        let base = git.tip(&worktree.base)?;
        if !git.contains(&base, "HEAD") || !git.contains(&base, &branch_ref(&worktree.branch)) {
            worktree::keep_for_recovery(project, worktree, environment)?;
        }
        match candidate {
            _ if !keeps_session => worktree::discard(project, worktree, environment),
            Some(Candidate { own, commit, .. }) if git.resolve("HEAD").as_ref() != Some(commit) => {
                git.run(&["reset", "--quiet", own])?;
                let is_merged = self.workflow.finish != Some(Finish::PullRequest);
                git.run(&["reset", "--quiet", "--keep", if is_merged { commit } else { own }]).map(drop)
            }
            _ => Ok(()),
        }
    }
}
