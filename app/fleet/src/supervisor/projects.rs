//! What the user sets for a project: trust in its configuration, and imports.

use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_git::{Checkout, main_checkout, project_of};
use bridgeview_store::Project;
use bridgeview_store::import::{self, Report};

use super::Supervisor;
use crate::config::Config;
use crate::context::folder;

impl Supervisor {
    pub(super) fn with_project(&self, config: Config, project: &str) -> Result<Config> {
        config.for_project(project, self.store.project_settings(project)?.trusted.as_deref())
    }

    /// As the files are now.
    pub(super) fn config_of(&self, project: &str) -> Result<Config> {
        self.with_project(Config::load(self.home.config())?, project)
    }

    /// A plain command starts despite a mistake in the files: it may be the editor that mends them.
    pub(super) fn or_last_sound(&self, config: Result<Config>, is_plain_command: bool) -> Result<Config> {
        config.or_else(|mistake| if is_plain_command { Ok(self.config.clone()) } else { Err(mistake) })
    }

    /// Nothing is merged past a check that was only left out for want of trust.
    pub(super) fn trusted_config_of(&self, project: &str) -> Result<Config> {
        let config = self.config_of(project)?;
        ensure!(
            config.untrusted.is_none(),
            "the project's .bridgeview/config.toml has a workflow that you have not trusted, or has lost one that you had; read it in the window, or run `bridgeview trust --show` and then `bridgeview trust`"
        );
        Ok(config)
    }

    pub(super) fn projects(&self) -> Result<Vec<Project>> {
        let mut projects = self.store.projects()?;
        let in_use = self.store.projects_in_use()?;
        projects.retain(|project| in_use.contains(&project.path) || Path::new(&project.path).is_dir());
        for project in &mut projects {
            let is_offered = !self.store.project_settings(&project.path)?.is_import_settled;
            project.importable = import::find_source(&main_checkout(project.path.as_ref()))
                .filter(|_| is_offered)
                .map(|file| file.to_string_lossy().into());
            self.read_settings(project);
        }
        Ok(projects)
    }

    /// A stored project may be one worktree of a bare repository or a submodule. It joins that
    /// repository's project, with its tasks, agents and notes.
    pub(super) fn join_worktree_projects(&mut self) -> Result<()> {
        let mut moves = Vec::new();
        for Project { path, .. } in self.store.projects()? {
            let owner = project_of(path.as_ref());
            if Checkout::is_linked_worktree(path.as_ref())
                && let Some(to) = owner.to_str().filter(|owner| *owner != path)
            {
                moves.push((main_checkout(&owner) != Path::new(&path), path, to.to_owned()));
            }
        }
        // The first one's settings are kept, so the main checkout goes first.
        moves.sort();
        for (_, from, to) in moves {
            if let Err(error) = folder::move_all(&from, &to) {
                self.report(format!(
                    "Some notes and runs of {to} are still in {from}/.bridgeview: {error:#}"
                ));
            }
            self.store.move_project(&from, &to)?;
        }
        Ok(())
    }

    fn read_settings(&self, project: &mut Project) {
        match self.with_project(Config::default(), &project.path) {
            Ok(config) => project.untrusted = config.untrusted,
            Err(error) => project.fault = Some(format!("{error:#}")),
        }
    }

    pub(super) fn project(&mut self, path: &str) -> Result<Project> {
        self.projects_changed = true;
        self.publish()?;
        // Asking about a folder does not make it a project.
        let name = Path::new(path).file_name().map_or(path.into(), |name| name.to_string_lossy().into());
        let mut project = self.published.project(path).cloned().unwrap_or(Project {
            path: path.into(),
            name,
            ..Project::default()
        });
        self.read_settings(&mut project);
        Ok(project)
    }

    pub(super) fn trust(&mut self, project: &str, text: Option<String>) -> Result<Project> {
        self.projects_changed = true;
        let is_current =
            |text: &str| anyhow::Ok(Config::default().for_project(project, Some(text))?.untrusted.is_none());
        ensure!(
            text.as_deref().map_or(Ok(true), is_current)?,
            "the project's configuration has changed since you read it; read it again"
        );
        self.store.change_project(project, |settings| settings.trusted = text)?;
        let waiting: Vec<_> = self
            .published
            .agents
            .iter()
            .filter(|agent| agent.project == project && agent.assessment.is_some())
            .map(|agent| agent.id.clone())
            .collect();
        waiting.iter().try_for_each(|id| self.amend(id, |details| details.assessment = None))?;
        self.project(project)
    }

    pub(super) fn import_tasks(&mut self, project: &str, file: Option<&str>) -> Result<Report> {
        self.tasks_changed = true;
        Ok(match file {
            Some(file) => self.store.import_tasks(project, &crate::in_home(file))?,
            None => self
                .store
                .change_project(project, |settings| settings.is_import_settled = true)
                .map(|()| Report::default())?,
        })
    }
}
