//! The shell, editor and dev server that belong to an agent's page.

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::EDITOR_SCRIPT;
use bridgeview_api::requests::OpenCompanion;
use bridgeview_providers::{ANY_COMMAND, SHELL};
use bridgeview_store::{Agent, AgentId, AgentRecord, Companion, Details, PaneRole};

use super::checkouts::refuse_while_removing;
use super::launch::Launch;
use super::{panes, retention};
use crate::projects::config_of;
use crate::runtime::{Caller, Context, Handler};

fn companions_of(cx: &Context, id: &AgentId) -> Result<Vec<AgentRecord>> {
    let mut agents = cx.store.agents()?;
    agents.retain(|agent| agent.is_companion_of(id));
    Ok(agents)
}

impl Handler for OpenCompanion {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Agent> {
        let id = cx.store.find_agent(&self.agent)?.id;
        let owner = super::launch::until_launched(cx, &id).await?;
        refuse_while_removing(cx, &owner)?;
        let companion = Some(Companion { agent: id.clone(), role: self.role });
        for earlier in companions_of(cx, &id)?.iter().filter(|other| other.details.companion == companion) {
            if !earlier.stage().is_settled() {
                return cx.view(&earlier.id).await;
            }
            retention::remove(cx, &earlier.id)?;
        }
        let worktree = owner.details.worktree.as_ref();
        let mut cwd =
            worktree.filter(|worktree| !worktree.exists).map_or(&owner.cwd, |gone| &gone.origin).clone();
        let script = match self.role {
            PaneRole::Shell => None,
            PaneRole::Editor => Some(format!("set -- .; {EDITOR_SCRIPT}")),
            PaneRole::Run => {
                ensure!(
                    worktree.is_none_or(|own| own.exists),
                    "the worktree of {} has been removed",
                    owner.name
                );
                let top = bridgeview_git::Checkout::around(cwd.as_ref()).map(|checkout| checkout.top);
                cwd = top.map_or(cwd, |top| top.display().to_string());
                let config = config_of(cx, &owner.project)?;
                Some(config.workflow.run.context(match config.untrusted {
                    Some(_) => "there is no `run` command, or it is in a workflow that you have not trusted yet",
                    None => "there is no `run` command; set one in the settings, or under [workflow] in .bridgeview/config.toml",
                })?)
            }
        };
        let name = format!("{:.24}-{}", owner.name, self.role);
        let mut pane = AgentRecord {
            kind: if script.is_some() { ANY_COMMAND } else { SHELL }.into(),
            arguments: script.into_iter().flat_map(|script| ["sh".into(), "-c".into(), script]).collect(),
            project: owner.project.clone(),
            cwd,
            details: Details {
                port: owner.reserved_port(),
                companion,
                shares_checkout: true,
                ..Details::default()
            },
            ..cx.store.new_agent(Some(&name)).or_else(|_| cx.store.new_agent(None))?
        };
        pane.life.title = Some(format!("The {} pane of {}", self.role, owner.name));
        cx.view(&Launch::fresh(environment).start_new(cx, pane, |_| Ok(())).await?).await
    }
}

/// Stops the agent's dev server, and its shell if that runs nothing. An editor may have unsaved text.
pub async fn stop_unused(cx: &Context, id: &AgentId) -> Result<()> {
    for pane in companions_of(cx, id)?.into_iter().filter(|pane| !pane.stage().is_settled()) {
        let is_unused = match pane.details.companion.as_ref().map(|companion| companion.role) {
            Some(PaneRole::Run) => true,
            Some(PaneRole::Shell) => panes::snapshot(cx, &pane)
                .await?
                .is_some_and(|snapshot| snapshot.condition.foreground == pane.pid),
            Some(PaneRole::Editor) | None => false,
        };
        if is_unused {
            super::stop(cx, &pane.id).await?;
        }
    }
    Ok(())
}
