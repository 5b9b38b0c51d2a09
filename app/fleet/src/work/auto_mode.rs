//! Auto mode: keeps a number of agents on a project's best ready tasks.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_api::Location;
use bridgeview_api::config::{Config, Launcher};
use bridgeview_api::launching::{LAUNCH_INTERVAL, memory_warning};
use bridgeview_api::notification::Notification;
use bridgeview_api::requests::{SetAuto, Spawn};
use bridgeview_git::{Cancel, stack_commit};
use bridgeview_providers::Environment;
use bridgeview_store::{Agent, Auto, Event, EventKind, Project, ProjectId, Stack, Stage, Task, TaskId};

use super::auto_search::{Pause, Search, Unstackable, launcher_for};
use super::imports::Imports;
use super::stacks::ParentWork;
use crate::agents::git_env::git_env;
use crate::agents::launch::{AutoStart, spawn_one};
use crate::agents::notify::{Item, notify_command, notify_desktop};
use crate::agents::observe::amend;
use crate::agents::prompts::can_take_prompts;
use crate::agents::tasks::{self, TaskEnd};
use crate::projects::{self, config_of, or_last_valid, trusted_config_of};
use crate::review::waiting_for_review;
use crate::runtime::{Caller, Changes, Context, Entry, Handler, JobKind, Service, Timers};
use crate::sessions::sleep_now;

const MAX_AGENTS: u32 = 64;
const MAX_FAILURES: u32 = 3;
/// For a pause whose end nothing reports: short memory, or a conflict with the base.
const RETRY_DELAY: Duration = Duration::from_secs(30);
/// Timers stand still while the machine is suspended, so a long pause is checked against the clock this often.
const MAX_PAUSE: Duration = Duration::from_secs(600);
/// Each event of each agent could free a slot, a task or a file, and a burst of them costs one search.
const SEARCH_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct AutoMode {
    /// For each project in which it launches.
    schedulers: HashMap<ProjectId, Scheduler>,
    /// Of the request that turned it on. A later supervisor asks the login shell.
    environments: HashMap<ProjectId, Environment>,
    /// When each pause may be over.
    pauses: Timers<ProjectId>,
    unstackable: Vec<Unstackable>,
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
                || changes.usage
                || changes.agents.iter().any(|entry| entry.record.project == *project);
        }
        changes.agents.iter().try_for_each(|entry| release(cx, entry))
    }

    fn deadline(&self) -> Option<Instant> {
        self.schedulers
            .values()
            .filter(|scheduler| scheduler.is_due)
            .filter_map(|scheduler| scheduler.not_before)
            .chain(self.pauses.next())
            .min()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for project in self.pauses.take_due(cx.now()) {
            self.schedulers.entry(project).and_modify(|scheduler| scheduler.is_due = true);
        }
        for (project, scheduler) in self.schedulers.iter_mut().filter(|(_, scheduler)| scheduler.is_due) {
            if scheduler.not_before.take_if(|at| *at <= cx.now()).is_none() {
                continue;
            }
            scheduler.is_due = false;
            let project = project.clone();
            cx.spawn(async move |cx| {
                let outcome = fill_slot(cx, &project).await;
                cx.service::<Self>().follow_up(cx, &project, outcome)
            });
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.schedulers.is_empty()
    }
}

impl AutoMode {
    fn follow_up(&mut self, cx: &Context, project: &ProjectId, outcome: Result<Outcome>) -> Result<()> {
        let delay = if let Ok(Outcome::Again(delay)) = outcome { Some(delay) } else { None };
        if let Some(scheduler) = self.schedulers.get_mut(project) {
            scheduler.is_due |= delay.is_some();
            scheduler.not_before = Some(cx.now() + delay.unwrap_or(SEARCH_INTERVAL));
        }
        let pause = match outcome? {
            Outcome::Paused(pause) => Some(pause),
            Outcome::Idle => None,
            // The next look tells whether a pause is over.
            Outcome::Again(_) => return Ok(()),
        };
        let until = pause.as_ref().and_then(|pause| pause.until);
        self.pauses.set(project, until.map(|at| cx.clock.instant_of(at).min(cx.now() + MAX_PAUSE)));
        show_pause(cx, project, pause.map(|pause| pause.reason))
    }
}

/// An agent is auto mode's until its task is merged, released or abandoned.
fn release(cx: &Context, Entry { record, view }: &Entry) -> Result<()> {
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

pub fn is_on(cx: &Context, project: &ProjectId) -> bool {
    cx.board().projects().iter().any(|known| known.path == *project && known.auto.is_some())
}

/// Whether a failure may go back to this agent with no person's answer. A person who has begun to change the work,
/// or to comment on it, also decides what the agent is told.
pub fn may_prompt_by_itself(cx: &Context, Entry { record, view }: &Entry) -> Result<bool> {
    Ok(view.auto
        && is_on(cx, &view.project)
        && record.details.user_edits == 0
        && can_take_prompts(cx, record).is_ok()
        && cx.store.threads(&view.id)?.iter().all(|thread| thread.unsent().next().is_none()))
}

pub fn count_failure(cx: &Context, project: &ProjectId, failure: &str) -> Result<()> {
    let mut halted = None;
    cx.store.change_project(project, |settings| {
        let Some(auto) = settings.auto.as_mut().filter(|auto| auto.halted.is_none()) else { return };
        auto.failures += 1;
        auto.halted = (auto.failures >= MAX_FAILURES)
            .then(|| format!("{MAX_FAILURES} failures in a row; the last: {failure}"));
        halted.clone_from(&auto.halted);
    })?;
    if let Some(cause) = &halted {
        notify_stop(cx, project, cause);
    }
    let (kind, detail) = halted
        .map_or((EventKind::AutoModeFailure, failure.into()), |cause| (EventKind::AutoModeStopped, cause));
    Ok(cx.store.log(&Event { at: cx.clock.time(), kind, detail: Some(detail), ..Event::default() }, None)?)
}

fn notify_stop(cx: &Context, project: &ProjectId, cause: &str) {
    let summary = "Auto mode has stopped".to_owned();
    let item = Item {
        kind: "auto_mode_stopped".into(),
        project: project.clone(),
        text: Some(cause.into()),
        ..Item::default()
    };
    notify_command(cx, summary.clone(), None, vec![item]);
    let settings = &cx.config().notifications;
    if settings.desktop {
        notify_desktop(cx, Notification { summary, body: cause.into(), has_sound: settings.sound });
    }
}

pub fn count_success(cx: &Context, project: &ProjectId) -> Result<()> {
    Ok(cx
        .store
        .change_project(project, |settings| settings.auto.iter_mut().for_each(|auto| auto.failures = 0))?)
}

/// None if it is off, halted, or has to wait for an import.
fn settings(cx: &Context, project: &ProjectId) -> Result<Option<Auto>> {
    let may_run = !cx.is_closing() && !cx.service::<Imports>().is_importing(project);
    Ok(cx.store.project_settings(project)?.auto.filter(|auto| may_run && auto.halted.is_none()))
}

/// What keeps any task from starting now.
fn limit_reached(cx: &Context, project: &ProjectId, config: &Config) -> Result<Option<Pause>> {
    let status = cx.store.usage_status()?;
    let budget = config.usage.daily_budget;
    if let Some(cost) = status.day_cost.filter(|cost| budget > 0.0 && *cost >= budget) {
        let reason = format!("${cost:.2} has been spent today, and usage.daily_budget is ${budget:.2}");
        return Ok(Some(Pause { reason, until: Some(status.day_ends_at) }));
    }
    let is_here = |agent: &Agent| agent.project == *project;
    let in_review = waiting_for_review(cx);
    let in_review = in_review.iter().filter(|it| is_here(&it.view) && !it.view.has_auto_slot()).count();
    let waiting =
        in_review + cx.board().agents().filter(|it| is_here(it) && it.waits_for_pull_request()).count();
    // Those that still work will wait too.
    let working = cx.board().agents().filter(|agent| is_here(agent) && agent.has_auto_slot()).count();
    let max_waiting = config.workflow.max_waiting();
    Ok((waiting + working >= max_waiting).then(|| {
        let more = if working > 0 { format!(", {working} more will,") } else { ",".into() };
        let verb = if waiting == 1 { "change waits" } else { "changes wait" };
        let reason = format!("{waiting} {verb} for review{more} and workflow.max_waiting is {max_waiting}");
        Pause { reason, until: None }
    }))
}

/// What came of one look for work.
enum Outcome {
    /// There is no free slot, or no task.
    Idle,
    /// It has tried something, and looks again after this long.
    Again(Duration),
    Paused(Pause),
}

/// Closes the finished epics, and starts one agent if there is a slot and a task.
async fn fill_slot(cx: &Context, project: &ProjectId) -> Result<Outcome> {
    let Some(auto) = settings(cx, project)? else {
        let is_importing = cx.service::<Imports>().is_importing(project);
        return Ok(if is_importing { Outcome::Again(LAUNCH_INTERVAL) } else { Outcome::Idle });
    };
    let taken =
        cx.board().agents().filter(|agent| agent.has_auto_slot() && agent.project == *project).count();
    let environment = if taken < auto.count as usize { Some(environment(cx, project).await?) } else { None };
    // A configuration that is not valid or not trusted fails the launch, which reports that.
    let config = or_last_valid(cx, config_of(cx, project), true)?;
    let unstackable = cx.service::<AutoMode>().unstackable.clone();
    let search =
        environment.clone().map(|it| Search::new(cx, project, &auto, config.clone(), it, unstackable));
    let own = project.clone();
    let (finished, best) = cx
        .query(move |store| {
            Ok((store.finished_epics(&own)?, search.map_or(Ok(Ok(None)), |it| it.run(store))?))
        })
        .await?;
    // All of it may have changed during the search, and then another search follows.
    if settings(cx, project)?.as_ref() != Some(&auto) {
        return Ok(Outcome::Idle);
    }
    let is_unchanged = |task: &Task| cx.store.task(&task.id).is_ok_and(|now| now == *task);
    for epic in finished.iter().filter(|epic| is_unchanged(epic)) {
        tasks::end(cx, &epic.id, TaskEnd::Close)?;
    }
    let (task, environment) = match (best, environment) {
        (Err(pause), _) => return Ok(Outcome::Paused(pause)),
        (Ok(Some(task)), Some(environment)) if finished.is_empty() && is_unchanged(&task) => {
            (task, environment)
        }
        _ => return Ok(Outcome::Idle),
    };
    if let Some(pause) = limit_reached(cx, project, &config)? {
        return Ok(Outcome::Paused(pause));
    }
    start(cx, &task, &auto, environment).await.or_else(|error| {
        count_failure(cx, project, &format!("no agent started on {}: {error:#}", task.id))?;
        Ok(Outcome::Again(LAUNCH_INTERVAL))
    })
}

fn show_pause(cx: &Context, project: &ProjectId, reason: Option<String>) -> Result<()> {
    let Some(auto) = cx.store.project_settings(project)?.auto.filter(|auto| auto.paused != reason) else {
        return Ok(());
    };
    if auto.paused.is_none() {
        let paused = Event {
            at: cx.clock.time(),
            kind: EventKind::AutoModePaused,
            detail: reason.clone(),
            ..Event::default()
        };
        cx.store.log(&paused, None)?;
    }
    Ok(cx.store.change_project(project, |settings| settings.auto = Some(Auto { paused: reason, ..auto }))?)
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

async fn start(cx: &Context, task: &Task, auto: &Auto, environment: Environment) -> Result<Outcome> {
    let config = trusted_config_of(cx, &task.project)?;
    let Launcher { kind, arguments, preset, .. } = launcher_for(&config, auto, task)?;
    if memory_warning(&config, [kind.as_str()]).is_some() {
        if sleep_now(cx).await? {
            return Ok(Outcome::Again(SEARCH_INTERVAL));
        }
        let until = Some(cx.clock.time() + RETRY_DELAY);
        return Ok(Outcome::Paused(Pause { reason: "memory is short".into(), until }));
    }
    let (base, stack) = match task.waits_for.is_empty() {
        true => (None, None),
        false => match prepare_stack(cx, task).await? {
            Some((base, stack)) => (Some(base), Some(stack)),
            None => return Ok(Outcome::Again(SEARCH_INTERVAL)),
        },
    };
    let location = Location::of_project(&task.project);
    let spawn =
        Spawn { location, kind, arguments, preset, base, task: Some(task.id.clone()), ..Spawn::default() };
    show_pause(cx, &task.project, None)?;
    spawn_one(cx, spawn, Some(AutoStart { stack }), environment)
        .await
        .map(|_| Outcome::Again(LAUNCH_INTERVAL))
}

/// Returns the base, the parents and the commit to start from. None if the parents conflict or have changed.
async fn prepare_stack(cx: &Context, task: &Task) -> Result<Option<(String, (Stack, String))>> {
    let parent_work = || {
        let board = cx.board();
        let agent_of = |id: &TaskId| board.agents().find(|agent| agent.task.as_ref() == Some(id));
        let agents = task.waits_for.iter().map(agent_of).collect::<Option<Vec<_>>>()?;
        Some((agents[0].base()?.to_owned(), ParentWork::of(cx, agents.iter().map(|agent| &agent.id))?))
    };
    let Some((base, below)) = parent_work() else { return Ok(None) };
    let env = git_env(cx, &cx.record(&below.parents[0].agent)?);
    let project = task.project.clone();
    let (own_base, changes) = (base.clone(), below.changes.clone());
    let combine =
        move |cancel: &Cancel| stack_commit(project.as_ref(), &own_base, &changes, &env.cancelled_by(cancel));
    let Some(commit) = cx.run(JobKind::Git, combine).await? else {
        let unstackable = &mut cx.service::<AutoMode>().unstackable;
        let now = cx.clock.time();
        unstackable.retain(|tried| tried.task != task.id && tried.retry_at > now);
        unstackable.push(Unstackable {
            task: task.id.clone(),
            parents: below.parents,
            retry_at: now + RETRY_DELAY,
        });
        return Ok(None);
    };
    cx.published().await;
    let is_current = parent_work().is_some_and(|(_, now)| now == below) && cx.store.task(&task.id)? == *task;
    Ok(is_current.then(|| (base, (Stack { parents: below.parents, ..Stack::default() }, commit))))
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
            cx.service::<AutoMode>().unstackable.clear();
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
    use crate::work::overlaps::Overlaps;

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
            rig.finish(
                JobKind::Query,
                Ok((Vec::<Task>::new(), Ok::<_, Pause>(Some(rig.cx.store.task(&task).unwrap())))),
            );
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
        rig.finish(JobKind::Notify, Ok(()));
        // Each failed launch has left a job that removes its folder.
        (0..MAX_FAILURES).for_each(|_| rig.work(JobKind::Files));
        assert_eq!(rig.running(JobKind::Query), 0);
        assert!(rig.is_quiet());
    }
}
