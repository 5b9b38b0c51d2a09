//! Auto mode: keeps a number of agents on a project's best ready tasks.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_store::{Agent, Auto, Event, Project, Stage, Task, descendants};
use jiff::Timestamp;

use super::Supervisor;
use crate::config::Launcher;
use crate::protocol::Spawn;
use crate::{Environment, Location, launching};

const MOST_AGENTS: u32 = 64;
const MOST_FAILURES: u32 = 3;
/// How long to wait for memory to come free.
const PATIENCE: Duration = Duration::from_secs(30);

/// Auto mode in one project, for as long as it launches.
#[derive(Default)]
pub(super) struct Pilot {
    environment: Option<Environment>,
    is_asking_the_shell: bool,
    /// No agent starts before this.
    pub wake_at: Option<Instant>,
}

impl Supervisor {
    pub(super) fn set_auto_mode(
        &mut self,
        project: &str,
        mut auto: Option<Auto>,
        environment: Environment,
    ) -> Result<Project> {
        self.projects_changed = true;
        if let Some(auto) = &mut auto {
            ensure!(
                (1..=MOST_AGENTS).contains(&auto.count),
                "auto mode keeps 1 to {MOST_AGENTS} agents, not {}",
                auto.count
            );
            let config = self.trusted_config_of(project)?;
            if let Some(kind) = &mut auto.kind {
                let launcher = config.find_launcher(kind, Vec::new())?;
                *kind = config.find_kind(kind).map_or(launcher.label, Into::into);
                ensure!(
                    launcher.provider.takes_prompts,
                    "a {kind} would run a task's text as a command; pick an agent"
                );
            }
            if let Some(id) = &mut auto.epic {
                let epic = self.store.task(id)?;
                ensure!(
                    epic.project == project && !epic.children.is_empty(),
                    "{} is no epic of this project: it has no children here",
                    epic.id
                );
                *id = epic.id;
            }
            self.pilots.entry(project.into()).or_default().environment = Some(environment);
        }
        self.store.change_project(project, |settings| settings.auto = auto)?;
        self.has_moved = true;
        self.project(project)
    }

    pub(super) fn count_failure(&mut self, project: &str, failure: &str) -> Result<()> {
        let mut halted = None;
        self.projects_changed = true;
        self.store.change_project(project, |settings| {
            let Some(auto) = settings.auto.as_mut().filter(|auto| auto.halted.is_none()) else { return };
            auto.failures += 1;
            auto.halted = (auto.failures >= MOST_FAILURES)
                .then(|| format!("{MOST_FAILURES} failures in a row; the last: {failure}"));
            halted.clone_from(&auto.halted);
        })?;
        let (kind, detail) =
            halted.map_or(("auto mode failure", failure.into()), |cause| ("auto mode stopped", cause));
        let event =
            Event { at: Timestamp::now(), kind: kind.into(), detail: Some(detail), ..Event::default() };
        Ok(self.store.log(&event, None)?)
    }

    pub(super) fn count_success(&mut self, project: &str) -> Result<()> {
        self.projects_changed = true;
        Ok(self.store.change_project(project, |settings| {
            settings.auto.iter_mut().for_each(|auto| auto.failures = 0)
        })?)
    }

    pub(super) fn run_auto_mode(&mut self) -> Result<()> {
        let has_left = |agent: &&Agent| {
            agent.auto && !agent.is_completing() && (agent.task.is_none() || agent.stage.is_settled())
        };
        for agent in self.published.agents.iter().filter(has_left).cloned().collect::<Vec<_>>() {
            let life = self.record(&agent.id)?.life;
            self.amend(&agent.id, |details| details.is_auto = false)?;
            if agent.stage == Stage::Stopped
                && agent.task.is_some()
                && !life.awaits_review()
                && !life.was_ended_on_purpose()
            {
                self.count_failure(
                    &agent.project,
                    &format!(
                        "{} ended before its task was done; `bridgeview screen {0}` shows how",
                        agent.name
                    ),
                )?;
            }
        }
        self.publish()?;
        let running = self.published.projects.iter().filter_map(|project| {
            Some((project.path.clone(), project.auto.clone().filter(|auto| auto.halted.is_none())?))
        });
        let running: Vec<_> = running.collect();
        self.pilots.retain(|project, _| running.iter().any(|(path, _)| path == project));
        running.iter().try_for_each(|(project, auto)| self.fill_a_place(project, auto))
    }

    /// The most urgent ready task that nobody's files stand in the way of. An epic is no work of its own.
    fn best_task(&self, project: &str, auto: &Auto) -> Option<&Task> {
        let within = auto.epic.as_ref().map(|epic| descendants(epic, &self.published.tasks));
        self.published.tasks.iter().find(|task| {
            task.project == project
                && task.is_ready()
                && task.awaited_proposal().is_none()
                && task.children.is_empty()
                && task.kind != "epic"
                && within.as_ref().is_none_or(|within| within.contains(task.id.as_str()))
                && !self.overlaps.is_taken(project, &task.files)
        })
    }

    fn fill_a_place(&mut self, project: &str, auto: &Auto) -> Result<()> {
        // An agent must not finish a person's task by giving it a child that is closed already.
        let is_accepted = |id: &String| self.published.task(id).is_some_and(|child| child.proposal.is_none());
        let is_finished = |task: &&Task| {
            task.project == project && task.is_ready() && task.children.iter().any(is_accepted)
        };
        for epic in
            self.published.tasks.iter().filter(is_finished).map(|epic| epic.id.clone()).collect::<Vec<_>>()
        {
            self.end_task(&epic, true)?;
        }
        let taken =
            self.published.agents.iter().filter(|agent| agent.auto && agent.project == project).count();
        let pilot = self.pilots.entry(project.into()).or_default();
        if taken >= auto.count as usize || pilot.wake_at.is_some() || pilot.is_asking_the_shell {
            return Ok(());
        }
        let Some(environment) = pilot.environment.clone() else {
            pilot.is_asking_the_shell = true;
            let (folder, project) = (project.to_owned(), project.to_owned());
            self.in_background(
                move || Environment::current().as_in_new_shell(Path::new(&folder)),
                |supervisor, environment| {
                    let pilot = supervisor.pilots.entry(project).or_default();
                    pilot.environment.get_or_insert(environment);
                    (pilot.is_asking_the_shell, supervisor.has_moved) = (false, true);
                    Ok(())
                },
            );
            return Ok(());
        };
        let Some(task) = self.best_task(project, auto).cloned() else { return Ok(()) };
        let pause = match self.start_on(&task, auto, &environment) {
            Ok(pause) => pause,
            Err(error) => self
                .count_failure(project, &format!("no agent started on {}: {error:#}", task.id))
                .map(|()| launching::STAGGER)?,
        };
        self.pilots.entry(project.into()).or_default().wake_at = Some(Instant::now() + pause);
        Ok(())
    }

    /// Returns how long to wait before the next.
    fn start_on(&mut self, task: &Task, auto: &Auto, environment: &Environment) -> Result<Duration> {
        let config = self.trusted_config_of(&task.project)?;
        let Launcher { kind, arguments, preset, .. } = match &auto.kind {
            Some(kind) => config.find_launcher(kind, auto.arguments.clone())?,
            None => config.launcher_of(config.workflow.agent_for(task).as_ref().unwrap_or(&config.agent)),
        };
        if launching::memory_warning(&config, [kind.as_str()]).is_some() {
            self.report(format!("Auto mode waits to start {}, since memory is short", task.id));
            return Ok(PATIENCE);
        }
        let spawn = Spawn {
            location: Location::of_project(&task.project),
            kind,
            arguments,
            preset,
            count: 1,
            task: Some(task.id.clone()),
            ..Spawn::default()
        };
        self.spawn_one(&spawn, None, true, environment).map(|_| launching::STAGGER)
    }
}
