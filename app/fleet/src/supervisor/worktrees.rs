//! Where an agent works: giving it a worktree, and taking that away.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bridgeview_store::{Agent, AgentRecord};

use super::Supervisor;
use super::completion::refuse_while_completing;
use super::errands::Reply;
use crate::project::Checkout;
use crate::work::{self, Losses, worktree};
use crate::{Environment, providers};

fn losses_to_find(agent: &Agent) -> Option<Losses> {
    let worktree = agent.worktree.clone().filter(|worktree| worktree.exists)?;
    let in_use = !agent.stage.is_settled() || agent.task.is_some() || agent.is_completing();
    Some(Losses {
        agent: agent.name.clone(),
        agent_id: agent.id.clone(),
        worktree,
        in_use,
        ..Losses::default()
    })
}

/// What cannot be read is never taken for merged.
fn find_losses(project: &str, losses: Losses) -> Losses {
    worktree::losses(project, losses.clone(), &Environment::current())
        .unwrap_or_else(|error| Losses { files: vec![format!("unknown, since {error:#}")], ..losses })
}

impl Supervisor {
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
        let (planned, cwd) = worktree::plan(
            &self.home,
            &agent.project,
            origin,
            task.unwrap_or(&agent.name),
            &agent.id,
            environment,
        )?;
        (agent.details.worktree, agent.cwd) = (Some(planned), cwd);
        Ok(())
    }

    /// Without a baseline every changed file is asked about, so a failure here stops no launch.
    pub(super) fn note_baseline(&self, agent: &AgentRecord) {
        let is_sharing = agent.details.worktree.is_none() && providers::describe(&agent.kind).takes_prompts;
        if let Some(checkout) = Checkout::around(Path::new(&agent.cwd)).filter(|_| is_sharing) {
            let _ =
                work::note_baseline(&checkout.top, &self.home.baseline(&agent.id), &Environment::current());
        }
    }

    pub(super) fn live_in(&self, folder: &Path) -> impl Iterator<Item = &Agent> {
        self.published
            .agents
            .iter()
            .filter(move |agent| !agent.stage.is_settled() && Path::new(&agent.cwd).starts_with(folder))
    }

    pub(super) fn list_worktrees(&mut self, project: String) -> Result<Reply> {
        let all: Vec<_> = self
            .published
            .agents
            .iter()
            .filter(|agent| agent.project == project)
            .filter_map(losses_to_find)
            .collect();
        let find = move |losses: Losses| find_losses(&project, losses);
        Reply::of(|| Ok(all.into_iter().map(find).collect::<Vec<_>>()))
    }

    pub(super) fn remove_worktree(&mut self, agreed: Losses) -> Result<Reply> {
        let agent = self.published.agent(&agreed.agent_id).context("there is no such agent")?;
        let (name, project) = (agent.name.clone(), agent.project.clone());
        let losses = losses_to_find(agent).with_context(|| format!("{name} has no worktree"))?;
        refuse_while_completing(&self.record(&agent.id)?)?;
        let inside: Vec<_> =
            self.live_in(Path::new(&losses.worktree.path)).map(|other| other.name.as_str()).collect();
        ensure!(
            inside.is_empty(),
            "{} is still running in that worktree; stop or pause it first",
            inside.join(" and ")
        );
        let remove = move || {
            let mut losses = find_losses(&project, losses);
            ensure!(
                losses.lines() == agreed.lines(),
                "the worktree of {name} has changed since it was listed; look again"
            );
            worktree::remove(&project, &mut losses.worktree, &Environment::current()).map(|()| losses)
        };
        Reply::later(remove, |supervisor, losses| {
            let mut agent = supervisor.record(&losses.agent_id)?;
            agent.details.worktree = Some(losses.worktree.clone());
            supervisor.change(agent, "worktree removed").map(|_| losses)
        })
    }
}
