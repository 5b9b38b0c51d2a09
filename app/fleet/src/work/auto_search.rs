//! Finds the task that auto mode starts next, or the reason to start none.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use bridgeview_api::config::{Config, Launcher};
use bridgeview_providers::Environment;
use bridgeview_store::files::FileSet;
use bridgeview_store::text::join;
use bridgeview_store::usage::QuotaWindow;
use bridgeview_store::{AgentId, AgentRecord, Auto, ProjectId, StackParent, Stage, Store, Task, TaskId};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::overlaps::{Footprint, Overlaps};
use super::stacks::ParentWork;
use crate::agents::account;
use crate::runtime::Context;

pub struct Pause {
    pub reason: String,
    /// When to look again, if no change comes before.
    pub until: Option<Timestamp>,
}

/// A task, and its parents as they were when they turned out to conflict with each other or the base.
#[derive(Clone)]
pub struct Unstackable {
    pub task: TaskId,
    pub parents: Vec<StackParent>,
    /// The base may move at any time.
    pub retry_at: Timestamp,
}

pub fn launcher_for(config: &Config, auto: &Auto, task: &Task) -> Result<Launcher> {
    match &auto.kind {
        Some(kind) => config.find_launcher(kind, auto.arguments.clone()),
        None => Ok(config.launcher_of(config.workflow.agent_for(task).as_ref().unwrap_or(&config.agent))),
    }
}

/// Checked work that a task may start on.
struct Parent {
    base: String,
    parent_work: ParentWork,
}

/// All that a search needs of the board, so that it can run on another thread.
pub struct Search {
    project: ProjectId,
    auto: Auto,
    config: Config,
    environment: Environment,
    now: Timestamp,
    footprints: Vec<(AgentId, Arc<Footprint>)>,
    /// The names of the agents whose work waits for review.
    waiting: HashMap<AgentId, String>,
    parents: HashMap<TaskId, Parent>,
    unstackable: Vec<Unstackable>,
}

impl Search {
    pub fn new(
        cx: &Context,
        project: &ProjectId,
        auto: &Auto,
        config: Config,
        environment: Environment,
        unstackable: Vec<Unstackable>,
    ) -> Self {
        let max_depth = config.workflow.max_stack_depth();
        let board = cx.board();
        let candidates = board.agents().filter(|agent| max_depth > 0 && agent.project == *project);
        let parents = candidates.filter_map(|agent| {
            let parent_work = ParentWork::of(cx, [&agent.id]).filter(|it| it.depth <= max_depth)?;
            Some((agent.task.clone()?, Parent { base: agent.base()?.into(), parent_work }))
        });
        let waiting =
            board.agents().filter(|agent| agent.stage == Stage::Review || agent.waits_for_pull_request());
        let waiting = waiting.filter(|agent| !agent.has_auto_slot());
        Self {
            project: project.clone(),
            auto: auto.clone(),
            config,
            environment,
            now: cx.clock.time(),
            footprints: cx.service::<Overlaps>().footprints_in(project),
            waiting: waiting.map(|agent| (agent.id.clone(), agent.name.clone())).collect(),
            parents: parents.collect(),
            unstackable,
        }
    }

    /// The most urgent task that nothing stands in the way of. An error says what the others wait for.
    pub fn run(&self, store: &Store) -> Result<Result<Option<Task>, Pause>> {
        let within = self.auto.epic.as_ref().map(|epic| store.descendants(epic)).transpose()?;
        let quotas = RefCell::new(HashMap::new());
        let has_quota = |task: &Task| {
            // A launcher that cannot be found fails at its launch, which reports that.
            let Ok(Launcher { kind, preset, .. }) = launcher_for(&self.config, &self.auto, task) else {
                return true;
            };
            let mut quotas = quotas.borrow_mut();
            quotas
                .entry((kind, preset))
                .or_insert_with_key(|(kind, preset)| self.quota_pause(store, kind, preset))
                .is_none()
        };
        let held_back = RefCell::new(Vec::new());
        let can_be_stacked = |task: &Task| {
            let Some(pause) = self.stacking_pause(task) else { return true };
            held_back.borrow_mut().push(pause);
            false
        };
        let has_free_files = |task: &Task| {
            let Some(holder) = self.holder_of_files(task) else { return true };
            if let Some(name) = self.waiting.get(holder) {
                let reason = format!("{} needs files of the work of {name}, which waits for review", task.id);
                held_back.borrow_mut().push(Pause { reason, until: None });
            }
            false
        };
        let is_wanted = |task: &Task| {
            // An epic is no work of its own.
            task.blocking_proposal().is_none()
                && task.children.is_empty()
                && task.kind != "epic"
                && within.as_ref().is_none_or(|within| within.contains(&task.id))
                && can_be_stacked(task)
                && has_free_files(task)
                && has_quota(task)
        };
        let checked = Vec::from_iter(self.parents.keys().cloned());
        let best = store.first_startable_task(&self.project, &checked, is_wanted)?;
        let pauses = quotas.into_inner().into_values().flatten().chain(held_back.into_inner());
        let first_to_end =
            pauses.min_by_key(|pause| (pause.until.unwrap_or(Timestamp::MAX), pause.reason.clone()));
        Ok(first_to_end.filter(|_| best.is_none()).map_or(Ok(best), Err))
    }

    fn parents_of<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Parent> {
        task.waits_for.iter().filter_map(|id| self.parents.get(id))
    }

    fn stacking_pause(&self, task: &Task) -> Option<Pause> {
        let bases = HashSet::<_>::from_iter(self.parents_of(task).map(|parent| &parent.base));
        let parents = || self.parents_of(task).flat_map(|parent| &parent.parent_work.parents);
        let is_it = |tried: &&Unstackable| {
            tried.task == task.id && tried.retry_at > self.now && parents().eq(&tried.parents)
        };
        let (cause, until) = match self.unstackable.iter().find(is_it) {
            _ if bases.len() > 1 => ("has different bases", None),
            tried => ("conflicts with other unmerged work or with the base", Some(tried?.retry_at)),
        };
        let reason = format!(
            "{} cannot start on the work of {}, which {cause}",
            task.id,
            join(&task.waits_for, " and ")
        );
        Some(Pause { reason, until })
    }

    /// It may change the files of the work that it is built on.
    fn holder_of_files(&self, task: &Task) -> Option<&AgentId> {
        let files = FileSet::new(&task.files, &[]);
        let holder = self.footprints.iter().find(|(id, other)| {
            !self.parents_of(task).any(|parent| parent.parent_work.agents.contains(id))
                && !files.shared_with(other.set(), 1).is_empty()
        });
        holder.map(|(id, _)| id)
    }

    fn quota_pause(&self, store: &Store, kind: &str, preset: &Option<String>) -> Option<Pause> {
        let mut agent = AgentRecord { kind: kind.into(), ..AgentRecord::default() };
        account::choose(&mut agent, preset.as_deref(), &self.config, &self.environment).ok()?;
        let quota = store.quota_of(&agent).ok()??;
        let window @ QuotaWindow { used_percent, resets_at, .. } =
            quota.window_at(self.config.usage.max_quota, self.now)?;
        let account = preset.as_deref().unwrap_or(self.config.registry.describe(kind).label);
        let reset = TimeZone::system().to_datetime(*resets_at).strftime("%a %H:%M");
        Some(Pause {
            reason: format!(
                "{account} has used {used_percent:.0}% of its {} quota, which resets on {reset}",
                window.label()
            ),
            until: Some(*resets_at),
        })
    }
}
