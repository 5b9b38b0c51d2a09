//! Auto mode: keeps a number of agents on a project's best ready tasks.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_api::Location;
use bridgeview_api::config::Launcher;
use bridgeview_api::launching::{LAUNCH_INTERVAL, memory_warning};
use bridgeview_api::requests::{SetAuto, Spawn};
use bridgeview_providers::Environment;
use bridgeview_store::files::FileSet;
use bridgeview_store::{Auto, Event, EventKind, Project, ProjectId, Stage, Task};

use super::imports::Imports;
use super::overlaps::Overlaps;
use crate::agents::launch::spawn_one;
use crate::agents::observe::amend;
use crate::agents::tasks::{self, TaskEnd};
use crate::projects::{self, trusted_config_of};
use crate::runtime::{Caller, Changes, Context, Entry, Handler, JobKind, Service};

const MAX_AGENTS: u32 = 64;
const MAX_FAILURES: u32 = 3;
const MEMORY_RETRY_DELAY: Duration = Duration::from_secs(30);
/// Each event of each agent could free a slot, a task or a file, and a burst of them costs one search.
const SEARCH_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct AutoMode {
    /// For each project in which it launches.
    schedulers: HashMap<ProjectId, Scheduler>,
    /// Of the request that turned it on. A later supervisor asks the login shell.
    environments: HashMap<ProjectId, Environment>,
}

struct Scheduler {
    /// Something has changed since the last search began.
    is_due: bool,
    /// None while a search or a launch is under way.
    not_before: Option<Instant>,
}

impl Service for AutoMode {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let board = cx.board();
        let running = board
            .projects()
            .iter()
            .filter(|project| project.auto.as_ref().is_some_and(|auto| auto.halted.is_none()));
        let running = HashSet::<_>::from_iter(running.map(|project| &project.path));
        self.schedulers
            .retain(|project, scheduler| running.contains(project) || scheduler.not_before.is_none());
        for project in running {
            let scheduler = self
                .schedulers
                .entry(project.clone())
                .or_insert(Scheduler { is_due: true, not_before: Some(cx.now()) });
            scheduler.is_due |= changes.tasks
                || changes.projects
                || changes.config
                || changes.agents.iter().any(|entry| entry.record.project == *project);
        }
        changes.agents.iter().try_for_each(|entry| free_slot(cx, entry))
    }

    fn deadline(&self) -> Option<Instant> {
        self.schedulers
            .values()
            .filter(|scheduler| scheduler.is_due)
            .filter_map(|scheduler| scheduler.not_before)
            .min()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for (project, scheduler) in self.schedulers.iter_mut().filter(|(_, scheduler)| scheduler.is_due) {
            if scheduler.not_before.take_if(|at| *at <= cx.now()).is_none() {
                continue;
            }
            scheduler.is_due = false;
            let project = project.clone();
            cx.spawn(async move |cx| {
                let pause = fill_slot(cx, &project).await;
                if let Some(scheduler) = cx.service::<Self>().schedulers.get_mut(&project) {
                    let pause = pause.as_ref().ok().copied().flatten();
                    scheduler.is_due |= pause.is_some();
                    scheduler.not_before = Some(cx.now() + pause.unwrap_or(SEARCH_INTERVAL));
                }
                pause.map(drop)
            });
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.schedulers.is_empty()
    }
}

/// An agent keeps its slot until its task is merged, released or abandoned.
fn free_slot(cx: &Context, Entry { record, view }: &Entry) -> Result<()> {
    if !view.auto || view.is_completing() || (view.task.is_some() && !view.stage.is_settled()) {
        return Ok(());
    }
    let life = &record.life;
    let has_failed = view.stage == Stage::Stopped
        && view.task.is_some()
        && !life.awaits_review()
        && !life.was_ended_on_purpose();
    cx.store.atomically(|| {
        amend(cx, &view.id, |details| details.is_auto = false)?;
        let failure =
            format!("{} ended before its task was done; `bridgeview screen {0}` shows how", view.name);
        if has_failed { count_failure(cx, &view.project, &failure) } else { Ok(()) }
    })
}

pub(super) fn count_failure(cx: &Context, project: &ProjectId, failure: &str) -> Result<()> {
    let mut halted = None;
    cx.store.change_project(project, |settings| {
        let Some(auto) = settings.auto.as_mut().filter(|auto| auto.halted.is_none()) else { return };
        auto.failures += 1;
        auto.halted = (auto.failures >= MAX_FAILURES)
            .then(|| format!("{MAX_FAILURES} failures in a row; the last: {failure}"));
        halted.clone_from(&auto.halted);
    })?;
    let (kind, detail) = halted
        .map_or((EventKind::AutoModeFailure, failure.into()), |cause| (EventKind::AutoModeStopped, cause));
    Ok(cx.store.log(&Event { at: cx.clock.time(), kind, detail: Some(detail), ..Event::default() }, None)?)
}

pub(super) fn count_success(cx: &Context, project: &ProjectId) -> Result<()> {
    Ok(cx
        .store
        .change_project(project, |settings| settings.auto.iter_mut().for_each(|auto| auto.failures = 0))?)
}

/// None if it is off, halted, or has to wait for an import.
fn settings(cx: &Context, project: &ProjectId) -> Result<Option<Auto>> {
    let may_run = !cx.is_closing() && !cx.service::<Imports>().is_importing(project);
    Ok(cx.store.project_settings(project)?.auto.filter(|auto| may_run && auto.halted.is_none()))
}

/// Closes the finished epics, and starts one agent if there is a slot and a task. Returns how long to
/// pause before the next, if it tried.
async fn fill_slot(cx: &Context, project: &ProjectId) -> Result<Option<Duration>> {
    let Some(auto) = settings(cx, project)? else {
        return Ok(cx.service::<Imports>().is_importing(project).then_some(LAUNCH_INTERVAL));
    };
    let taken = cx.board().agents().filter(|agent| agent.auto && agent.project == *project).count();
    let has_slot = taken < auto.count as usize;
    let environment = if has_slot { Some(environment(cx, project).await?) } else { None };
    let footprints = cx.service::<Overlaps>().footprints_in(project);
    let own = project.clone();
    let epic = auto.epic.clone();
    let (finished, best) = cx
        .query(move |store| {
            let within = epic.map(|epic| store.descendants(&epic)).transpose()?;
            // The most urgent that nobody's files stand in the way of. An epic is no work of its own.
            let is_wanted = |task: &Task| {
                let files = FileSet::new(&task.files, &[]);
                task.blocking_proposal().is_none()
                    && task.children.is_empty()
                    && task.kind != "epic"
                    && within.as_ref().is_none_or(|within| within.contains(&task.id))
                    && footprints.iter().all(|(_, other)| files.shared_with(other.set(), 1).is_empty())
            };
            Ok((
                store.finished_epics(&own)?,
                if has_slot { store.first_ready_task(&own, is_wanted)? } else { None },
            ))
        })
        .await?;
    // All of it may have changed during the search, and then another search follows.
    if settings(cx, project)?.as_ref() != Some(&auto) {
        return Ok(None);
    }
    let is_unchanged = |task: &&Task| cx.store.task(&task.id).is_ok_and(|now| now == **task);
    for epic in finished.iter().filter(is_unchanged) {
        tasks::end(cx, &epic.id, TaskEnd::Close)?;
    }
    let Some((task, environment)) =
        best.as_ref().filter(|task| finished.is_empty() && is_unchanged(task)).zip(environment)
    else {
        return Ok(None);
    };
    match start(cx, task, &auto, environment).await {
        Ok(pause) => Ok(Some(pause)),
        Err(error) => count_failure(cx, project, &format!("no agent started on {}: {error:#}", task.id))
            .map(|()| Some(LAUNCH_INTERVAL)),
    }
}

async fn environment(cx: &Context, project: &ProjectId) -> Result<Environment> {
    if let Some(known) = cx.service::<AutoMode>().environments.get(project) {
        return Ok(known.clone());
    }
    let folder = project.clone();
    let of_shell = cx
        .run(JobKind::Program, move |_| Ok(Environment::current().as_in_new_shell(folder.as_ref())))
        .await?;
    Ok(cx.service::<AutoMode>().environments.entry(project.clone()).or_insert(of_shell).clone())
}

/// Returns how long to pause before the next.
async fn start(cx: &Context, task: &Task, auto: &Auto, environment: Environment) -> Result<Duration> {
    let config = trusted_config_of(cx, &task.project)?;
    let Launcher { kind, arguments, preset, .. } = match &auto.kind {
        Some(kind) => config.find_launcher(kind, auto.arguments.clone())?,
        None => config.launcher_of(config.workflow.agent_for(task).as_ref().unwrap_or(&config.agent)),
    };
    if memory_warning(&config, [kind.as_str()]).is_some() {
        cx.report(format!("Auto mode waits to start {}, since memory is short", task.id));
        return Ok(MEMORY_RETRY_DELAY);
    }
    let location = Location::of_project(&task.project);
    let spawn = Spawn { location, kind, arguments, preset, task: Some(task.id.clone()), ..Spawn::default() };
    spawn_one(cx, spawn, true, environment).await.map(|_| LAUNCH_INTERVAL)
}

impl Handler for SetAuto {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Project> {
        let Self { project, mut auto } = self;
        projects::refresh(cx, &project)?;
        if let Some(auto) = &mut auto {
            ensure!(
                (1..=MAX_AGENTS).contains(&auto.count),
                "auto mode keeps 1 to {MAX_AGENTS} agents, not {}",
                auto.count
            );
            let config = trusted_config_of(cx, &project)?;
            if let Some(kind) = &mut auto.kind {
                let launcher = config.find_launcher(kind, Vec::new())?;
                *kind = config.find_kind(kind).map_or(launcher.label, Into::into);
                ensure!(
                    launcher.takes_prompts,
                    "a {kind} would run a task's text as a command; pick an agent"
                );
            }
            if let Some(id) = &mut auto.epic {
                let epic = cx.store.task(id)?;
                ensure!(
                    epic.project == project && !epic.children.is_empty(),
                    "{} is no epic of this project: it has no children here",
                    epic.id
                );
                *id = epic.id;
            }
            cx.service::<AutoMode>().environments.insert(project.clone(), caller.environment);
        } else {
            cx.service::<AutoMode>().environments.remove(&project);
        }
        cx.store.change_project(&project, |settings| settings.auto = auto)?;
        projects::current(cx, &project).await
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::NewTask;

    use super::*;
    use crate::agents::git_env::GitEnvironments;
    use crate::agents::launch::{Launches, SystemTheme};
    use crate::projects::Projects;
    use crate::runtime::Services;
    use crate::runtime::testing::{PROJECT, Rig};

    #[test]
    fn launches_are_staggered_and_stop_after_failures_in_a_row() {
        let services = Services::default()
            .with(Projects)
            .with(GitEnvironments::default())
            .with(Launches::default())
            .with(SystemTheme::default());
        let mut rig =
            Rig::new(services.with(Imports::default()).with(Overlaps::default()).with(AutoMode::default()));
        let task = rig.task(NewTask::default());
        let auto = Auto { count: 2, kind: Some("exec".into()), ..Auto::default() };
        rig.request(SetAuto { project: PROJECT.into(), auto: Some(auto) });
        rig.advance(Duration::ZERO);
        for _ in 0..MAX_FAILURES {
            rig.finish(JobKind::Query, Ok((Vec::<Task>::new(), Some(rig.cx.store.task(&task).unwrap()))));
            assert_eq!(rig.cx.board().agents().filter(|agent| agent.auto).count(), 1);
            while rig.running(JobKind::Launch) > 0 {
                rig.finish::<()>(JobKind::Launch, Err(anyhow::anyhow!("broken")));
            }
            rig.advance(LAUNCH_INTERVAL / 2);
            assert_eq!(rig.running(JobKind::Query), 0);
            rig.advance(LAUNCH_INTERVAL / 2);
        }
        assert!(
            rig.cx.board().projects()[0].auto.as_ref().unwrap().halted.as_ref().unwrap().ends_with("broken")
        );
        // Each failed launch has left a job that removes its folder.
        (0..MAX_FAILURES).for_each(|_| rig.work(JobKind::Files));
        assert_eq!(rig.running(JobKind::Query), 0);
        assert!(rig.is_quiet());
    }
}
