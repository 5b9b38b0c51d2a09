//! What the git crate needs to know of an agent.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bridgeview_api::Home;
use bridgeview_git::{AgentCheckout, Checkout, Env, Stacked, worktree};
use bridgeview_store::{AgentId, AgentRecord};

use super::observe::amend;
use crate::projects::{config_of, or_last_valid};
use crate::roles::Identity;
use crate::runtime::{Context, Service};

fn edited_files(agent: &AgentRecord) -> impl Iterator<Item = PathBuf> {
    agent.life.edited.iter().map(|file| Path::new(&agent.cwd).join(file))
}

/// What its tools say that they have changed in this checkout, from its top.
pub fn edited_in(agent: &AgentRecord, top: &Path) -> BTreeSet<String> {
    edited_files(agent).filter_map(|file| Some(file.strip_prefix(top).ok()?.to_str()?.to_owned())).collect()
}

pub fn declared_by(cx: &Context, agent: &AgentRecord) -> Result<Vec<String>> {
    Ok(match (&agent.details.declared, &agent.task) {
        (Some(own), _) => own.clone(),
        (None, Some(task)) => cx.store.task(task)?.files,
        (None, None) => Vec::new(),
    })
}

/// The branch for a pull request from a shared checkout.
fn shared_branch(prefix: &str, agent: &AgentRecord) -> String {
    worktree::branch_name(prefix, agent.task.as_deref().unwrap_or(&agent.name), &agent.id)
}

/// Enough to find its changed files. It reads neither the configuration nor other agents.
pub fn basic_checkout(home: &Home, agent: &AgentRecord) -> AgentCheckout {
    let worktree = agent.details.worktree.clone();
    let around = || Some(Checkout::around(Path::new(&agent.cwd))?.top);
    AgentCheckout {
        project: agent.project.as_str().into(),
        top: worktree.as_ref().map(|worktree| worktree.path.clone().into()).or_else(around),
        branch: worktree.as_ref().map(|worktree| worktree.branch.clone()).unwrap_or_default(),
        worktree,
        cli_worktrees: agent.life.cli_worktrees.iter().map(PathBuf::from).collect(),
        pull_request: agent.open_pull_request().cloned(),
        state: home.agent_folder(&agent.id),
        trash: home.trash(),
        edited: edited_files(agent).collect(),
        ..AgentCheckout::default()
    }
}

pub fn checkout_of(cx: &Context, agent: &AgentRecord) -> Result<AgentCheckout> {
    let checkout = basic_checkout(&cx.home, agent);
    let board = cx.board();
    let others = || board.entries().map(|entry| &entry.record).filter(|other| other.id != agent.id);
    let at_work = others()
        .filter(|other| checkout.worktree.is_none() && (other.task.is_some() || !other.stage().is_settled()));
    let is_inside =
        |other: &AgentRecord| checkout.top.as_ref().is_some_and(|top| Path::new(&other.cwd).starts_with(top));
    // The diff can be read while the configuration has a mistake. An approval reports it.
    let mut settings = or_last_valid(cx, config_of(cx, &agent.project), true)?.workflow.git_settings();
    let chosen = agent.running_completion().and_then(|completion| completion.opens_pull_request);
    settings.opens_pull_request =
        chosen.unwrap_or(settings.opens_pull_request || agent.open_pull_request().is_some());
    let companions = others().filter(|pane| pane.is_companion_of(&agent.id));
    Ok(AgentCheckout {
        process_markers: companions
            .chain([agent])
            .map(|pane| format!("{}={}/", Identity::VARIABLE, pane.id))
            .collect(),
        branch: checkout
            .worktree
            .as_ref()
            .map_or_else(|| shared_branch(&settings.branch_prefix, agent), |own| own.branch.clone()),
        settings,
        stacked: agent.details.stack.as_ref().map(|stack| Stacked { has_parents: !stack.parents.is_empty() }),
        declared: declared_by(cx, agent)?,
        has_other_panes: others().any(|other| !other.stage().is_settled() && is_inside(other)),
        edited_by_others: at_work.flat_map(edited_files).collect(),
        ..checkout
    })
}

/// For a job. Without a baseline every changed file is asked about, so a failure stops nothing.
pub fn record_baseline(home: &Home, agent: &AgentRecord, env: impl FnOnce() -> Env) {
    let checkout = basic_checkout(home, agent);
    if checkout.worktree.is_none()
        && checkout.top.is_some()
        && let Err(error) = checkout.record_baseline(&env())
    {
        tracing::warn!("cannot record what was uncommitted before {} began: {error:#}", agent.name);
    }
}

/// A fork commit that a job found, with the one that was stored when the job began.
#[derive(Clone, Default)]
pub struct ForkUpdate {
    from: Option<String>,
    to: Option<String>,
}

impl ForkUpdate {
    pub fn new(checkout: &AgentCheckout, to: Option<String>) -> Self {
        Self { from: checkout.worktree.as_ref().and_then(|worktree| worktree.fork.clone()), to }
    }

    /// Does nothing if a completion or another job has moved the fork since this one began.
    pub fn store(self, cx: &Context, id: &AgentId) -> Result<()> {
        if self.to.is_none() || self.to == self.from {
            return Ok(());
        }
        amend(cx, id, |details| {
            if let Some(worktree) = details.worktree.as_mut().filter(|worktree| worktree.fork == self.from) {
                worktree.fork = self.to;
            }
        })
    }
}

/// The agents whose worktree a job is removing.
#[derive(Default)]
pub struct Removals(HashSet<AgentId>);

impl Service for Removals {}

pub fn refuse_while_removing(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let is_removing = cx.service::<Removals>().0.contains(&agent.id);
    ensure!(!is_removing, "the worktree of {} is being removed; wait for that to end", agent.name);
    Ok(())
}

/// Until `removal` ends, the agent can be neither launched nor completed.
pub async fn while_removing<T>(
    cx: &Context,
    agent: &AgentRecord,
    removal: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    refuse_while_removing(cx, agent)?;
    cx.service::<Removals>().0.insert(agent.id.clone());
    let removed = removal().await;
    cx.service::<Removals>().0.remove(&agent.id);
    removed
}
