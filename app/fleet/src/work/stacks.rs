//! Work that is built on other tasks' checked but unmerged work: when it can start, be rebased and be merged.

use std::collections::HashSet;

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::requests::Unstack;
use bridgeview_providers::Observation;
use bridgeview_store::{
    Agent, AgentId, AgentRecord, DecisionKind, EventKind, Stack, StackParent, TaskId, TrialCommit,
};

use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::git_env;
use crate::agents::observe::{amend, save_with};
use crate::agents::panes::refuse_while_completing;
use crate::runtime::{Caller, Changes, Context, Entry, Handler, JobKind, Service};

fn parents_of(agent: &AgentRecord) -> &[StackParent] {
    agent.details.stack.as_ref().map_or(&[], |stack| &stack.parents)
}

fn base_of(agent: &AgentRecord) -> Option<&str> {
    agent.details.worktree.as_ref().map(|worktree| worktree.base.as_str())
}

fn version(agent: &AgentRecord, fingerprint: &str) -> String {
    format!("{fingerprint}/{}", agent.details.stack.as_ref().map_or(0, |stack| stack.rebases))
}

/// The agent as a parent, with any change, if its work is finished and has passed its trial merge and check.
fn checked(Entry { record, view }: &Entry) -> Option<(StackParent, Option<&TrialCommit>)> {
    // The diff of work in a pull request has only what is new.
    let is_finished = record.life.awaits_review()
        && record.open_pull_request().is_none()
        && !record.life.has_unfinished_follow_up()
        && view.prompts.iter().all(|prompt| prompt.state.has_failed());
    let trial = view
        .assessment
        .as_ref()
        .filter(|_| is_finished && view.failure().is_none() && record.has_worktree())?;
    let parent = StackParent {
        task: record.task.clone()?,
        agent: record.id.clone(),
        version: version(record, &trial.fingerprint),
        is_dropped: false,
    };
    (trial.commit.is_some() || trial.files == 0).then_some((parent, trial.commit.as_ref()))
}

/// All the unmerged work that lies below some new or rebased work.
#[derive(Clone, Default, PartialEq)]
pub struct ParentWork {
    pub parents: Vec<StackParent>,
    /// Each comes after those that it is built on.
    pub agents: Vec<AgentId>,
    pub changes: Vec<TrialCommit>,
    /// The length of the longest chain.
    pub depth: usize,
}

impl ParentWork {
    /// None while any of that work is being changed, checked or rebased.
    pub fn of<'a>(cx: &Context, parents: impl IntoIterator<Item = &'a AgentId>) -> Option<Self> {
        let mut parent_work = Self::default();
        for id in parents {
            let parent = parent_work.add(cx, id)?;
            parent_work.parents.push(parent);
            parent_work.depth = parent_work.depth.max(depth_of(cx, id) + 1);
        }
        Some(parent_work)
    }

    fn add(&mut self, cx: &Context, id: &AgentId) -> Option<StackParent> {
        let board = cx.board();
        let entry = board.entry(id)?;
        let (parent, change) = checked(entry)?;
        if !self.agents.contains(id) {
            let is_outdated = entry.record.details.stack.as_ref().is_some_and(|stack| stack.is_outdated);
            let is_current = |known: &StackParent| {
                !known.is_dropped
                    && self.add(cx, &known.agent).is_some_and(|now| now.version == known.version)
            };
            if is_outdated || !parents_of(&entry.record).iter().all(is_current) {
                return None;
            }
            self.agents.push(id.clone());
            self.changes.extend(change.cloned());
        }
        Some(parent)
    }
}

/// The agents whose unmerged work lies below this agent's, level by level.
fn levels_below(cx: &Context, id: &AgentId) -> Vec<HashSet<AgentId>> {
    let board = cx.board();
    let below = |level: &HashSet<AgentId>| {
        let parents =
            level.iter().filter_map(|id| board.entry(id)).flat_map(|entry| parents_of(&entry.record));
        Some(HashSet::from_iter(parents.map(|parent| parent.agent.clone()))).filter(|level| !level.is_empty())
    };
    std::iter::successors(below(&[id.clone()].into()), below).collect()
}

pub fn depth_of(cx: &Context, id: &AgentId) -> usize {
    levels_below(cx, id).len()
}

pub fn ancestors_of(cx: &Context, id: &AgentId) -> HashSet<AgentId> {
    levels_below(cx, id).into_iter().flatten().collect()
}

/// What the agent's work is to be rebased onto, if that has changed and is ready.
pub fn due_rebase(cx: &Context, agent: &AgentRecord) -> Option<ParentWork> {
    let stack = agent.details.stack.as_ref().filter(|stack| stack.dropped_parent().is_none())?;
    let parent_work = ParentWork::of(cx, stack.parents.iter().map(|parent| &parent.agent))?;
    let has_changed =
        parent_work.parents.iter().zip(&stack.parents).any(|(now, known)| now.version != known.version);
    // A failed rebase is tried again whenever the check would be.
    let has_failed = agent.assessment().is_some() && stack.failed_onto.as_ref() == Some(&parent_work.parents);
    ((stack.is_outdated || has_changed) && !has_failed && agent.has_worktree()).then_some(parent_work)
}

/// `fork` is None if the files could not be moved, and the next trial merge says why.
pub fn record_rebase(cx: &Context, id: &AgentId, onto: &ParentWork, fork: Option<String>) -> Result<()> {
    let mut agent = cx.record(id)?;
    let details = &mut agent.details;
    let Some(stack) = &mut details.stack else { return Ok(()) };
    stack.rebases += 1;
    stack.is_outdated = false;
    stack.failed_onto = None;
    for known in &mut stack.parents {
        let now = onto.parents.iter().find(|now| now.agent == known.agent);
        now.into_iter().for_each(|now| known.version.clone_from(&now.version));
    }
    let detail = if fork.is_some() { None } else { Some("its files were left as they are") };
    if let Some(worktree) = &mut details.worktree {
        worktree.fork = fork.or(worktree.fork.take());
    }
    forget_checks(&mut agent);
    save_with(cx, agent, Observation::own(EventKind::Rebased, []).detail(detail))
}

fn forget_checks(agent: &mut AgentRecord) {
    let details = &mut agent.details;
    details.assessment = None;
    details.evidence = None;
    details.review_version += 1;
    details.completion.take_if(|completion| completion.failure.is_some());
}

pub fn dropped_message(agent: &AgentRecord) -> Option<String> {
    let task = agent.details.stack.as_ref()?.dropped_parent()?;
    Some(format!(
        "it is built on the work of {task}, which was dropped.\n`bridgeview unstack {}` rebases it without that work. With --keep, that work becomes part of its change",
        agent.name
    ))
}

/// Work is merged only after its parents, so each of them must be on its way into the same branch.
pub fn refuse_before_parents(cx: &Context, agent: &AgentRecord) -> Result<()> {
    if let Some(message) = dropped_message(agent) {
        bail!("{} cannot be approved: {message}", agent.name);
    }
    for StackParent { task, agent: id, .. } in parents_of(agent) {
        let parent = cx.record(id)?;
        if let Some(followed) = parent.open_pull_request() {
            bail!(
                "the work of {} is built on {task}; wait until {} is merged",
                agent.name,
                followed.request.name()
            );
        }
        ensure!(
            parent.running_completion().is_some() && base_of(&parent) == base_of(agent),
            "the work of {} is built on {task}, and merges only after it; approve {} first",
            agent.name,
            parent.name
        );
    }
    Ok(())
}

/// A parent whose completion does not come before this agent's.
pub fn missing_parent(agent: &AgentRecord, is_ahead: impl Fn(&AgentId) -> bool) -> Option<&TaskId> {
    parents_of(agent).iter().find(|parent| !is_ahead(&parent.agent)).map(|parent| &parent.task)
}

/// Must run in the transaction that records the merge. The children follow their parent into its branch.
pub fn release_children(cx: &Context, merged: &AgentRecord, fingerprint: &str) -> Result<()> {
    if merged.details.worktree.is_none() {
        return Ok(());
    }
    let is_it = |parent: &mut StackParent| parent.agent == merged.id && !parent.is_dropped;
    // A child may have been stored in this very round, so the board may not have it.
    for id in cx.store.agents_stacked_on(&merged.id)? {
        let mut child = cx.record(&id)?;
        let has_other_base = base_of(&child) != base_of(merged);
        let Some(stack) = &mut child.details.stack else { continue };
        let Some(known) = stack.parents.extract_if(.., is_it).next() else { continue };
        stack.is_outdated |= has_other_base || known.version != version(merged, fingerprint);
        if let Some((own, base)) = child.details.worktree.as_mut().zip(base_of(merged)) {
            own.base = base.into();
        }
        child.details.assessment = None;
        child.details.completion.take_if(|completion| completion.failure.is_some());
        cx.store.save_agent(&child)?;
    }
    Ok(())
}

/// Notices the parents that will not be merged.
pub struct Stacks;

impl Service for Stacks {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if changes.agents.is_empty() && changes.removed_agents.is_empty() {
            return Ok(());
        }
        let board = cx.board();
        let has_its_work = |parent: &StackParent| {
            board.entry(&parent.agent).map(|entry| &entry.record).is_some_and(|agent| {
                let has_task = agent.task.as_ref() == Some(&parent.task)
                    || agent.life.earlier_tasks().contains(&parent.task);
                has_task && agent.has_worktree()
            })
        };
        for child in board.entries().map(|entry| &entry.record).filter(|child| !child.is_launching()) {
            for parent in
                parents_of(child).iter().filter(|parent| !parent.is_dropped && !has_its_work(parent))
            {
                drop_parent(cx, &child.id, parent)?;
            }
        }
        Ok(())
    }
}

fn drop_parent(cx: &Context, id: &AgentId, dropped: &StackParent) -> Result<()> {
    let mut child = cx.record(id)?;
    let mut parents = child.details.stack.iter_mut().flat_map(|stack| &mut stack.parents);
    let Some(parent) = parents.find(|parent| parent.agent == dropped.agent) else { return Ok(()) };
    parent.is_dropped = true;
    forget_checks(&mut child);
    cx.store.atomically(|| {
        save_with(cx, child, Observation::own(EventKind::ParentDropped, []).detail(Some(&dropped.task)))?;
        // Its review asks something new now, so it is announced again.
        let open = cx.store.open_decisions_of(Some(id))?;
        let mut reviews = open.iter().filter(|open| open.request.kind == DecisionKind::Review);
        Ok(reviews.try_for_each(|review| cx.store.snooze_decision(&review.id, Some(cx.clock.time())))?)
    })
}

impl Handler for Unstack {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        let id = agent.id.clone();
        let dropped = agent.details.stack.as_ref().and_then(Stack::dropped_parent);
        let dropped =
            dropped.with_context(|| format!("the work of {} is built on no dropped task", agent.name))?;
        refuse_while_completing(&agent)?;
        if self.keeps_work {
            let checkout = checkout_of(cx, &agent)?;
            let env = git_env(cx, &agent);
            let fork =
                cx.run(JobKind::Git, move |cancel| checkout.absorb_stack(&env.cancelled_by(cancel))).await?;
            amend(cx, &id, |details| {
                details.worktree.iter_mut().for_each(|worktree| worktree.fork = Some(fork.clone()));
                details.stack = None;
                // Its change now has more than its task, so no rule approves it.
                details.has_left_work = true;
            })?;
        }
        let mut agent = cx.record(&id)?;
        if let Some(stack) = &mut agent.details.stack {
            stack.parents.retain(|parent| !parent.is_dropped);
            stack.is_outdated = true;
        }
        forget_checks(&mut agent);
        let detail = format!("{} the work of {dropped}", if self.keeps_work { "with" } else { "without" });
        save_with(cx, agent, Observation::own(EventKind::Unstacked, []).detail(Some(detail)))?;
        cx.view(&id).await
    }
}
