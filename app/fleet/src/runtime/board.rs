//! The agents, decisions and projects as clients see them, kept in step with the store. Tasks stay in the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::Result;
use bridgeview_api::{Snapshot, Update};
use bridgeview_providers::Registry;
use bridgeview_store::history::Indexing;
use bridgeview_store::usage::UsageStatus;
use bridgeview_store::{
    Agent, AgentId, AgentRecord, ChangeSet, Channel, Decision, DecisionId, DecisionKind, DecisionRecord,
    Event, Host, Overlap, Problem, Project, Prompt, PromptState, Shown, Store, TaskId, queue_order,
};

pub struct Entry {
    pub record: AgentRecord,
    pub view: Agent,
}

/// What services know of an agent that is not stored.
#[derive(Clone, Default, PartialEq)]
pub struct Annotations {
    pub branch: Option<String>,
    pub in_repository: bool,
    pub declared: Vec<String>,
    pub changed: Vec<String>,
    /// The agents that are on the same files.
    pub overlaps: Vec<Overlap>,
    /// What trial merges between live worktrees have found.
    pub conflicts: Vec<Overlap>,
    /// What the forecast of waiting work has found.
    pub clashes: Vec<Overlap>,
    pub merges_with: Option<usize>,
    /// Why its next prompt waits.
    pub hold: Option<String>,
}

/// What services set. The board takes it over between two rounds, so that it holds still during one.
#[derive(Default)]
pub(super) struct Unstored {
    pub annotations: HashMap<AgentId, Annotations>,
    pub annotated: BTreeSet<AgentId>,
    pub projects: Vec<Project>,
    pub problems: Vec<Problem>,
    pub indexing: Indexing,
    pub usage: UsageStatus,
    pub has_new_config: bool,
}

/// What one round of a turn has changed.
#[derive(Default)]
pub struct Changes {
    /// At the start and after a failure, when every agent and open decision is listed.
    pub is_full: bool,
    pub agents: Vec<Rc<Entry>>,
    pub removed_agents: Vec<AgentId>,
    /// Open or closed.
    pub decisions: Vec<DecisionRecord>,
    pub events: Vec<Event>,
    pub tasks: bool,
    pub proposals: bool,
    /// In the store, or as they are shown.
    pub projects: bool,
    pub config: bool,
    /// A cost or a quota has changed.
    pub usage: bool,
}

impl Changes {
    /// Whether the agent, or the settings that apply to it, may have changed.
    pub fn may_affect(&self, id: &AgentId) -> bool {
        self.config || self.projects || self.agents.iter().any(|entry| entry.record.id == *id)
    }

    /// The agents that have ended or been removed, whose state a service drops.
    pub fn ended_agents(&self) -> impl Iterator<Item = &AgentId> {
        let settled = self.agents.iter().filter(|entry| entry.view.stage.is_settled());
        settled.map(|entry| &entry.record.id).chain(&self.removed_agents)
    }

    /// The agents that have given a sign of life, as opposed to having had something done to them.
    pub fn active_agents(&self) -> impl Iterator<Item = &AgentId> {
        let is_its_own =
            |event: &&Event| event.source.is_some_and(|source| source != bridgeview_store::Source::Process);
        self.events.iter().filter(is_its_own).filter_map(|event| event.agent_id.as_ref())
    }
}

#[derive(Default)]
struct Unpublished {
    agents: BTreeSet<AgentId>,
    decisions: BTreeSet<DecisionId>,
    tasks: BTreeSet<TaskId>,
    all_tasks: bool,
    projects: bool,
    hosts: bool,
    problems: bool,
    indexing: bool,
    events: Vec<Event>,
}

#[derive(Default)]
pub struct Board {
    agents: BTreeMap<AgentId, Rc<Entry>>,
    decisions: BTreeMap<DecisionId, (DecisionRecord, Decision)>,
    projects: Vec<Project>,
    hosts: Vec<Host>,
    problems: Vec<Problem>,
    indexing: Indexing,
    usage: UsageStatus,
    last_event: i64,
    unpublished: Unpublished,
}

impl Board {
    pub(super) fn new(store: &Store) -> Result<Self> {
        Ok(Self {
            last_event: store.recent_events(None, 1)?.pop().map_or(0, |event| event.id),
            ..Self::default()
        })
    }

    pub fn entry(&self, id: &AgentId) -> Option<&Rc<Entry>> {
        self.agents.get(id)
    }

    pub fn agent(&self, id: &AgentId) -> Option<&Agent> {
        self.entry(id).map(|entry| &entry.view)
    }

    /// In no useful order.
    pub fn entries(&self) -> impl Iterator<Item = &Rc<Entry>> {
        self.agents.values()
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.entries().map(|entry| &entry.view)
    }

    pub fn live(&self) -> impl Iterator<Item = &Rc<Entry>> {
        self.entries().filter(|entry| !entry.view.stage.is_settled())
    }

    pub fn agents_in_grid_order(&self) -> Vec<Agent> {
        let mut agents = Vec::from_iter(self.agents().cloned());
        agents.sort_by_key(|agent| agent.position);
        agents
    }

    pub fn decision(&self, id: &DecisionId) -> Option<&Decision> {
        self.decisions.get(id).map(|(_, view)| view)
    }

    /// The open ones, oldest first.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.values().map(|(_, view)| view)
    }

    pub fn queue(&self) -> Vec<Decision> {
        let mut decisions = Vec::from_iter(self.decisions().cloned());
        decisions.sort_by_key(queue_order);
        decisions
    }

    pub fn projects(&self) -> &[Project] {
        &self.projects
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            projects: self.projects.clone(),
            agents: self.agents_in_grid_order(),
            decisions: self.queue(),
            problems: self.problems.clone(),
            hosts: self.hosts.clone(),
            indexing: self.indexing,
            usage: vec![self.usage.clone()],
            last_event: self.last_event,
            ..Snapshot::default()
        }
    }

    /// None if nothing has changed that a service could react to.
    pub(super) fn refresh(
        &mut self,
        store: &Store,
        registry: &Registry,
        unstored: &mut Unstored,
        is_full: bool,
    ) -> Result<Option<Changes>> {
        let mut stored = store.take_changes()?;
        stored.agents.append(&mut unstored.annotated);
        if is_full {
            stored.agents.extend(store.agent_ids()?.into_iter().chain(self.agents.keys().cloned()));
            stored.decisions.extend(store.open_decisions()?.into_iter().map(|open| open.id));
            stored.decisions.extend(self.decisions.keys().cloned());
            stored.projects = true;
            stored.hosts = true;
            stored.proposals = true;
            stored.usage = true;
        }
        let has_new_projects = take_if_changed(&mut self.projects, &unstored.projects);
        self.unpublished.projects |= has_new_projects;
        let events = store.events_after(self.last_event, u32::MAX)?;
        let config = std::mem::take(&mut unstored.has_new_config);
        if stored == ChangeSet::default() && events.is_empty() && !has_new_projects && !config {
            return Ok(None);
        }
        self.last_event = events.last().map_or(self.last_event, |event| event.id);
        self.unpublished.events.extend_from_slice(&events);
        self.unpublished.tasks.extend(stored.tasks.iter().cloned());
        self.unpublished.all_tasks |= stored.all_tasks;
        if stored.hosts {
            self.unpublished.hosts |= take_if_changed(&mut self.hosts, &store.hosts()?);
        }
        let mut changes = Changes {
            is_full,
            events,
            config,
            tasks: stored.all_tasks || !stored.tasks.is_empty(),
            proposals: stored.proposals,
            usage: stored.usage,
            projects: stored.projects || has_new_projects,
            ..Changes::default()
        };
        for id in &stored.agents {
            match store.agent(id)? {
                Some(record) => changes.agents.push(self.put_agent(
                    store,
                    registry,
                    record,
                    unstored.annotations.get(id),
                )?),
                None => {
                    unstored.annotations.remove(id);
                    self.unpublished.agents.extend(self.agents.remove(id).map(|_| id.clone()));
                    changes.removed_agents.push(id.clone());
                }
            }
        }
        self.refresh_decisions(store, &stored, &mut changes)?;
        Ok(Some(changes))
    }

    fn put_agent(
        &mut self,
        store: &Store,
        registry: &Registry,
        record: AgentRecord,
        known: Option<&Annotations>,
    ) -> Result<Rc<Entry>> {
        let Annotations {
            branch,
            in_repository,
            declared,
            changed,
            overlaps,
            mut conflicts,
            clashes,
            merges_with,
            hold,
        } = known.cloned().unwrap_or_default();
        // A conflict ends with its overlap, before the next trial merge says so.
        conflicts.retain(|conflict| overlaps.iter().any(|overlap| overlap.agent == conflict.agent));
        let mut prompts = store.pending_prompts(&record.id)?;
        let first = next_prompt(&prompts).map(|prompt| prompt.id.clone());
        for prompt in prompts.iter_mut().filter(|prompt| prompt.state == PromptState::Queued) {
            let is_behind = first.as_ref() != Some(&prompt.id);
            prompt.reason = hold.clone().or(is_behind.then(|| "another prompt comes first".into()));
        }
        let takes_prompts = registry.describe(&record.kind).takes_prompts;
        let mut view = Agent {
            branch,
            in_repository,
            files: declared,
            changed,
            overlaps: [clashes, conflicts].into_iter().flatten().fold(overlaps, add_overlap),
            merges_with,
            ..record.view(takes_prompts, prompts)
        };
        if !record.may_have_unmerged_files(takes_prompts) {
            view.unmerged_files = 0;
        }
        if self.agent(&record.id) != Some(&view) {
            self.unpublished.agents.insert(record.id.clone());
        }
        let entry = Rc::new(Entry { record, view });
        self.agents.insert(entry.record.id.clone(), entry.clone());
        Ok(entry)
    }

    fn refresh_decisions(&mut self, store: &Store, stored: &ChangeSet, changes: &mut Changes) -> Result<()> {
        let is_outdated = |view: &Decision| {
            stored.agents.contains(&view.agent_id) || (changes.tasks && view.task.is_some())
        };
        let outdated = self
            .decisions
            .iter()
            .filter(|(id, (_, view))| is_outdated(view) && !stored.decisions.contains(id));
        let mut records =
            Vec::from_iter(outdated.map(|(id, (record, _))| (id.clone(), Some(record.clone()))));
        for id in &stored.decisions {
            let record = store.decision(id)?;
            changes.decisions.extend(record.clone());
            records.push((id.clone(), record.filter(|record| record.outcome.is_none())));
        }
        for (id, record) in records {
            let view = record.as_ref().map(|record| self.view_of(store, record)).transpose()?.flatten();
            if self.decision(&id) != view.as_ref() {
                self.unpublished.decisions.insert(id.clone());
            }
            self.decisions.remove(&id);
            self.decisions.extend(record.zip(view).map(|open| (id, open)));
        }
        Ok(())
    }

    /// None if its agent has been removed.
    pub fn view_of(&self, store: &Store, record: &DecisionRecord) -> Result<Option<Decision>> {
        let DecisionRecord { id, request, created_at, snoozed_until, .. } = record.clone();
        // Whoever made a proposal may be forgotten by now, or may never have been on the board.
        let proposer = request.proposed.map(|proposed| {
            let id = proposed.by.agent_id().cloned().unwrap_or_default();
            let name = self.agent(&id).map_or(proposed.by.name(), |agent| &agent.name).into();
            Agent { id, name, project: proposed.project, ..Agent::default() }
        });
        let Some(agent) = proposer.as_ref().or_else(|| self.agent(record.agent.as_ref()?)) else {
            return Ok(None);
        };
        let task = request.task.as_ref().or(agent.task.as_ref());
        let priority = task.map(|task| store.task_priority(task)).transpose()?.flatten();
        let task = task.filter(|_| priority.is_some());
        // No prompt of ours reaches another terminal.
        let is_unreachable = (agent.discovered || agent.tmux.is_some()) && request.channel == Channel::Prompt;
        let is_its_review = request.kind == DecisionKind::Review && request.task == agent.task;
        let seconds =
            request.seconds_to_answer.map(|seconds| jiff::SignedDuration::from_secs(seconds.into()));
        Ok(Some(Decision {
            id,
            agent: agent.name.clone(),
            agent_id: agent.id.clone(),
            kind: request.kind,
            channel: if is_unreachable { Channel::Pane } else { request.channel },
            hides_dialog: request.shown == Shown::AfterRelease,
            task: task.cloned(),
            priority,
            tasks_waiting: task.map_or(Ok(0), |task| store.count_dependent_tasks(task))?,
            project: agent.project.clone(),
            created_at,
            expires_at: seconds.and_then(|seconds| created_at.checked_add(seconds).ok()),
            snoozed_until,
            failure: agent.failure().filter(|_| is_its_review).map(str::to_owned),
            warnings: if is_its_review { agent.warnings() } else { Vec::new() },
            title: request.title,
            text: request.text,
            questions: request.questions,
            always: request.always,
            suggestions: request.suggestions,
            ..Decision::default()
        }))
    }

    /// All that clients have not been told.
    pub(super) fn take_updates(&mut self, store: &Store, unstored: &Unstored) -> Result<Vec<Update>> {
        self.unpublished.problems |= take_if_changed(&mut self.problems, &unstored.problems);
        self.unpublished.indexing |= take_if_changed(&mut self.indexing, &unstored.indexing);
        let mut tasks = Vec::new();
        let mut deleted_tasks = Vec::new();
        for id in &self.unpublished.tasks {
            match store.task(id) {
                Err(bridgeview_store::Error::NotFound(_)) => deleted_tasks.push(Update::TaskGone(id.clone())),
                task => tasks.push(task?),
            }
        }
        let new = std::mem::take(&mut self.unpublished);
        let mut updates = Vec::new();
        updates.extend(new.all_tasks.then(|| Update::Snapshot(self.snapshot().into())));
        updates.extend(new.hosts.then(|| Update::Hosts(self.hosts.clone())));
        updates.extend(new.projects.then(|| Update::Projects(self.projects.clone())));
        updates.extend((!tasks.is_empty()).then_some(Update::Tasks(tasks)));
        updates.extend(deleted_tasks);
        updates.extend(new.agents.into_iter().map(|id| match self.agent(&id) {
            Some(agent) => Update::Agent(agent.clone().into()),
            None => Update::AgentGone(id),
        }));
        if !new.decisions.is_empty() {
            let changed = new.decisions.iter().filter_map(|id| self.decision(id).cloned()).collect();
            let closed = new.decisions.into_iter().filter(|id| self.decision(id).is_none()).collect();
            updates.push(Update::Queue { changed, closed });
        }
        updates.extend(new.events.into_iter().map(Update::Event));
        updates.extend(new.indexing.then_some(Update::Indexing(self.indexing)));
        if take_if_changed(&mut self.usage, &unstored.usage) {
            updates.push(Update::Usage(vec![self.usage.clone()]));
        }
        updates.extend(new.problems.then(|| Update::Problems(self.problems.clone())));
        Ok(updates)
    }
}

/// Each other agent is listed once, with the files that both are on, and the latest that is known of them.
fn add_overlap(mut all: Vec<Overlap>, new: Overlap) -> Vec<Overlap> {
    match all.iter_mut().find(|old| old.agent == new.agent) {
        Some(old) => *old = Overlap { files: old.files.clone(), ..new },
        None => all.push(new),
    }
    all
}

fn take_if_changed<T: Clone + PartialEq>(known: &mut T, new: &T) -> bool {
    let is_changed = known != new;
    if is_changed {
        known.clone_from(new);
    }
    is_changed
}

/// The prompt that awaits its receipt, or else the oldest that is queued.
pub fn next_prompt(prompts: &[Prompt]) -> Option<&Prompt> {
    let first = |state: PromptState| prompts.iter().find(move |prompt| prompt.state == state);
    first(PromptState::Typed).or_else(|| first(PromptState::Queued))
}
