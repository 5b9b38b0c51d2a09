//! Where an agent works: giving it a worktree, and taking that away.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bridgeview_git::{AgentCheckout, Checkout, Env, RemovalPreview, worktree};
use bridgeview_store::{Agent, AgentRecord, Worktree};

use super::Supervisor;
use super::completion::refuse_while_completing;
use super::errands::Reply;
use super::git_env::LazyEnv;
use crate::inside::Identity;
use crate::{Environment, providers};

/// A fork commit that a job found, with the one that was stored when the job began.
pub(super) struct ForkUpdate {
    from: Option<String>,
    to: Option<String>,
}

impl ForkUpdate {
    pub fn new(checkout: &AgentCheckout, to: Option<String>) -> Self {
        Self { from: checkout.worktree.as_ref().and_then(|worktree| worktree.fork.clone()), to }
    }
}

struct RemovalJob {
    checkout: AgentCheckout,
    env: LazyEnv,
    preview: RemovalPreview,
}

impl RemovalJob {
    /// What cannot be read is never taken for merged.
    fn preview(&self) -> RemovalPreview {
        self.checkout.preview_removal(self.preview.clone(), &self.env.get()).unwrap_or_else(|error| {
            RemovalPreview { files: vec![format!("unknown, since {error:#}")], ..self.preview.clone() }
        })
    }
}

/// Undoes `move_to_worktree` after a launch has failed.
pub(super) fn discard_planned(project: &str, planned: Option<Worktree>, environment: &Environment) {
    if let Some(Err(error)) =
        planned.map(|it| worktree::discard_unused(project.as_ref(), &it, &environment.for_git()))
    {
        tracing::warn!("cannot remove the worktree of a failed launch: {error:#}");
    }
}

fn edited_files(agent: &AgentRecord) -> impl Iterator<Item = PathBuf> {
    agent.life.edited.iter().map(|file| Path::new(&agent.cwd).join(file))
}

impl Supervisor {
    /// Enough to find its changed files. It reads neither the configuration nor other agents.
    pub(super) fn worktree_checkout(&self, agent: &AgentRecord) -> AgentCheckout {
        let worktree = agent.details.worktree.clone();
        let around = || Some(Checkout::around(Path::new(&agent.cwd))?.top);
        let new_branch = || worktree::branch_name(agent.task.as_ref().unwrap_or(&agent.name), &agent.id);
        AgentCheckout {
            project: agent.project.clone().into(),
            top: worktree.as_ref().map(|worktree| worktree.path.clone().into()).or_else(around),
            branch: worktree.as_ref().map_or_else(new_branch, |worktree| worktree.branch.clone()),
            worktree,
            cli_worktrees: agent.life.cli_worktrees.iter().map(PathBuf::from).collect(),
            state: self.home.agent_folder(&agent.id),
            trash: self.home.trash(),
            process_marker: format!("{}={}/", Identity::VARIABLE, agent.id),
            edited: edited_files(agent).collect(),
            ..AgentCheckout::default()
        }
    }

    pub(super) fn checkout_of(&self, agent: &AgentRecord) -> Result<AgentCheckout> {
        let checkout = self.worktree_checkout(agent);
        let mut edited_by_others = BTreeSet::new();
        if checkout.worktree.is_none() {
            let is_at_work = |other: &&AgentRecord| {
                other.id != agent.id && (other.task.is_some() || !other.life.stage().is_settled())
            };
            edited_by_others.extend(self.store.agents()?.iter().filter(is_at_work).flat_map(edited_files));
        }
        let has_other_panes =
            checkout.top.iter().flat_map(|top| self.live_in(top)).any(|other| other.id != agent.id);
        Ok(AgentCheckout {
            // The diff can be read while the configuration has a mistake. An approval reports it.
            settings: self.or_last_sound(self.config_of(&agent.project), true)?.workflow.git_settings(),
            declared: self.declared_by(agent),
            has_other_panes,
            edited_by_others,
            ..checkout
        })
    }

    /// Does nothing if a completion or another job has moved the fork since this one began.
    pub(super) fn store_fork(&mut self, id: &str, ForkUpdate { from, to }: ForkUpdate) -> Result<()> {
        if to.is_none() || to == from {
            return Ok(());
        }
        self.amend(id, |details| {
            if let Some(worktree) = details.worktree.as_mut().filter(|worktree| worktree.fork == from) {
                worktree.fork = to;
            }
        })
    }

    /// The worktree is made by the agent's next launch.
    pub(super) fn move_to_worktree(
        &self,
        agent: &mut AgentRecord,
        task: Option<&str>,
        environment: &Environment,
    ) -> Result<()> {
        // Work that is started from another agent's worktree is bound for the same branch as that.
        let mut others = self.published.agents.iter().filter_map(|other| other.worktree.as_ref());
        let origin = others
            .find(|other| Path::new(&agent.cwd).starts_with(&other.path))
            .map_or(&agent.cwd, |other| &other.origin);
        let branch = worktree::branch_name(task.unwrap_or(&agent.name), &agent.id);
        let (planned, cwd) = worktree::plan(
            &self.home.worktrees(),
            agent.project.as_ref(),
            origin.as_ref(),
            branch,
            &environment.for_git(),
        )?;
        (agent.details.worktree, agent.cwd) = (Some(planned), cwd);
        Ok(())
    }

    /// Without a baseline every changed file is asked about, so a failure here stops no launch.
    pub(super) fn record_baseline(&self, agent: &AgentRecord, env: impl FnOnce() -> Env) {
        let checkout = self.worktree_checkout(agent);
        let is_sharing = checkout.worktree.is_none() && checkout.top.is_some();
        if is_sharing
            && providers::describe(&agent.kind).takes_prompts
            && let Err(error) = checkout.record_baseline(&env())
        {
            tracing::warn!("cannot record what was uncommitted before {} began: {error:#}", agent.name);
        }
    }

    pub(super) fn live_in(&self, folder: &Path) -> impl Iterator<Item = &Agent> {
        self.published
            .agents
            .iter()
            .filter(move |agent| !agent.stage.is_settled() && Path::new(&agent.cwd).starts_with(folder))
    }

    /// None if it has no worktree.
    fn removal_of(&self, agent: &Agent) -> Result<Option<RemovalJob>> {
        let Some(worktree) = agent.worktree.clone().filter(|worktree| worktree.exists) else {
            return Ok(None);
        };
        let preview = RemovalPreview {
            agent: agent.name.clone(),
            agent_id: agent.id.clone(),
            worktree,
            in_use: !agent.stage.is_settled() || agent.task.is_some() || agent.is_completing(),
            ..RemovalPreview::default()
        };
        let record = self.record(&agent.id)?;
        Ok(Some(RemovalJob { checkout: self.checkout_of(&record)?, env: self.git_env(&record), preview }))
    }

    pub(super) fn list_worktrees(&mut self, project: String) -> Result<Reply> {
        let agents = self.published.agents.iter().filter(|agent| agent.project == project);
        let all: Vec<_> =
            agents.filter_map(|agent| self.removal_of(agent).transpose()).collect::<Result<_>>()?;
        Reply::of(move || Ok(Vec::from_iter(all.iter().map(RemovalJob::preview))))
    }

    pub(super) fn remove_worktree(&mut self, agreed: RemovalPreview) -> Result<Reply> {
        let agent = self.published.agent(&agreed.agent_id).context("there is no such agent")?;
        let name = agent.name.clone();
        let mut removal = self.removal_of(agent)?.with_context(|| format!("{name} has no worktree"))?;
        refuse_while_completing(&self.record(&agent.id)?)?;
        let inside = self.live_in(Path::new(&removal.preview.worktree.path));
        let inside = Vec::from_iter(inside.map(|other| other.name.as_str()));
        ensure!(
            inside.is_empty(),
            "{} is still running in that worktree; stop or pause it first",
            inside.join(" and ")
        );
        let remove = move || {
            let mut preview = removal.preview();
            ensure!(
                preview.lines() == agreed.lines(),
                "the worktree of {name} has changed since it was listed; look again"
            );
            preview.notes = removal.checkout.remove_worktree(&preview.deletes, &removal.env.get())?;
            Ok(RemovalPreview { worktree: removal.checkout.worktree.unwrap_or_default(), ..preview })
        };
        Reply::later(remove, |supervisor, removed| {
            let mut agent = supervisor.record(&removed.agent_id)?;
            agent.details.worktree = Some(removed.worktree.clone());
            supervisor.empty_trash();
            supervisor.change(agent, "worktree removed").map(|_| removed)
        })
    }

    pub(super) fn empty_trash(&mut self) {
        let trash = self.home.trash();
        if trash.exists() {
            self.in_background(
                move || bridgeview_git::empty_trash(&trash, SystemTime::now()),
                |supervisor, emptied| {
                    emptied.unwrap_or_else(|error| supervisor.report(format!("{error:#}")));
                    Ok(())
                },
            );
        }
    }
}
