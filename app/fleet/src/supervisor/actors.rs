//! Finds out who sent a request, and refuses what that actor may not do.

use anyhow::{Result, ensure};
use bridgeview_store::{Actor, Agent, AgentRecord};
use bridgeview_terminal::Pids;

use super::Supervisor;
use crate::access::Access;
use crate::protocol::Command;
use crate::{ancestry, providers};

/// Whom the processes in its pane act as. A shell is the user's, unless somebody else launched it.
pub(super) fn actor_in_pane(agent: &AgentRecord) -> Actor {
    if providers::describe(&agent.kind).takes_prompts {
        agent.actor()
    } else {
        agent.details.started_by.clone().unwrap_or(Actor::User)
    }
}

impl Supervisor {
    /// Attributes all that `work` stores to `actor`. Calls may nest.
    pub(super) fn acting_as<T>(&mut self, actor: Actor, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.store.replace_actor(actor);
        let done = work(self);
        let _ = self.store.replace_actor(before);
        done
    }

    /// `peer` is the client's process, and `claimed` the agent that it says it acts as.
    pub(super) fn actor_of(&self, peer: Option<u32>, claimed: Option<&str>) -> Result<Actor> {
        let by_ancestry = peer.map_or(Ok(Actor::User), |peer| self.actor_by_ancestry(peer))?;
        Ok(match claimed.filter(|_| by_ancestry.agent_id().is_none()) {
            Some(id) => {
                let name = self.published.agent(id).map_or(id, |agent| &agent.name);
                Actor::Agent { id: id.into(), name: name.into() }
            }
            None => by_ancestry,
        })
    }

    fn actor_by_ancestry(&self, peer: u32) -> Result<Actor> {
        let mut lineage = Vec::from_iter(ancestry::lineage(peer));
        // An agent may have started this supervisor, whose panes are not therefore that agent's.
        let own_place = lineage.iter().position(|pid| *pid == std::process::id());
        lineage.truncate(own_place.unwrap_or(usize::MAX));

        let cli = self.discovery.live().find(|session| lineage.contains(&session.pid));
        let is_its_cli =
            |agent: &&Agent| agent.discovered && agent.pid.is_some_and(|pid| lineage.contains(&pid));
        if let Some(agent) = self.published.agents.iter().find(is_its_cli) {
            return Ok(self.record(&agent.id)?.actor());
        }
        if let Some(adopter) = cli.and_then(|cli| self.adopter_of(cli.pid)) {
            return Ok(self.record(&adopter.id)?.actor());
        }
        let is_its_pane = |agent: &&Agent| {
            let pids = agent.holder_pid.zip(agent.pid).map(|(holder, child)| Pids { holder, child });
            pids.is_some_and(|pids| ancestry::is_inside(peer, &lineage, pids))
        };
        Ok(match self.published.agents.iter().find(is_its_pane) {
            Some(agent) => actor_in_pane(&self.record(&agent.id)?),
            // It is a check, a hook or a run that has cleared its environment.
            None if own_place.is_some() => Actor::System,
            None => Actor::User,
        })
    }

    pub(super) fn authorize(&self, command: &Command) -> Result<()> {
        let actor = self.store.actor();
        let is_allowed = match command.access() {
            _ if actor == Actor::User => true,
            Access::Anyone => true,
            Access::Person => false,
            Access::PersonOrProposer(task) => {
                self.store.task(task)?.proposer().is_some_and(|id| actor.agent_id() == Some(id))
            }
        };
        let place = match actor {
            Actor::Agent { name, .. } => format!("the agent {name}"),
            _ => "a check, a hook or a run".into(),
        };
        ensure!(is_allowed, "this is for a person to do, and is refused from inside {place}");
        Ok(())
    }
}
