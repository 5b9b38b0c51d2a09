//! Finds out who sent a request, and refuses what that actor may not do.

use anyhow::{Result, ensure};
use bridgeview_api::requests::Access;
use bridgeview_api::{Error, ErrorCode};
use bridgeview_providers::ancestry;
use bridgeview_store::{Actor, AgentId, LaunchStep};
use bridgeview_terminal::Pids;

use crate::agents::launch::actor_in_pane;
use crate::runtime::{Context, Entry};
use crate::sessions::{Discovery, adopter_of};

/// `pid` is the client's process, and `claimed` the agent that it says it acts as.
pub fn actor_of(cx: &Context, pid: Option<u32>, claimed: Option<&str>) -> Actor {
    let by_ancestry = pid.map_or(Actor::User, |pid| actor_by_ancestry(cx, pid));
    match claimed.filter(|_| by_ancestry.agent_id().is_none()).map(AgentId::from) {
        Some(id) => Actor::Agent {
            name: cx.board().agent(&id).map_or(id.to_string(), |agent| agent.name.clone()),
            id,
        },
        None => by_ancestry,
    }
}

fn actor_by_ancestry(cx: &Context, pid: u32) -> Actor {
    let mut lineage = Vec::from_iter(ancestry::lineage(pid));
    // An agent may have started this supervisor, whose panes are not therefore that agent's.
    let own_place = lineage.iter().position(|pid| *pid == std::process::id());
    lineage.truncate(own_place.unwrap_or(usize::MAX));

    let board = cx.board();
    if let Some(entry) = board
        .live()
        .find(|entry| entry.view.discovered && entry.view.pid.is_some_and(|pid| lineage.contains(&pid)))
    {
        return entry.record.actor();
    }
    let cli = cx.service::<Discovery>().live().map(|session| session.pid).find(|pid| lineage.contains(pid));
    if let Some(adopter) = cli.and_then(|cli| adopter_of(cx, cli)) {
        return adopter.record.actor();
    }
    let pids = |Entry { record, view }: &Entry| match view.launching {
        // Its program may speak before its launch has ended.
        Some(LaunchStep::Start) => cx.home.pane(&record.id, record.launch).pids(),
        _ => record
            .holder_pid
            .zip(record.pid)
            .filter(|_| !record.life.stage().is_settled())
            .map(|(holder, child)| Pids { holder, child }),
    };
    match board.live().find(|entry| pids(entry).is_some_and(|pids| ancestry::is_inside(pid, &lineage, pids)))
    {
        Some(entry) => actor_in_pane(&cx.config().registry, &entry.record),
        // It is a check, a hook or a run that has cleared its environment.
        None if own_place.is_some() => Actor::System,
        None => Actor::User,
    }
}

pub fn authorize(cx: &Context, access: Access<'_>) -> Result<()> {
    let actor = cx.store.actor();
    let is_allowed = match access {
        _ if actor == Actor::User => true,
        Access::Anyone => true,
        Access::Person => false,
        Access::PersonOrProposer(task) => {
            cx.store.task(task)?.proposer().is_some_and(|id| actor.agent_id() == Some(id))
        }
    };
    let place = match actor {
        Actor::Agent { name, .. } => format!("the agent {name}"),
        _ => "a check, a hook or a run".into(),
    };
    ensure!(
        is_allowed,
        Error::new(
            ErrorCode::Forbidden,
            format!("this is for a person to do, and is refused from inside {place}")
        )
    );
    Ok(())
}
