//! Projects, and the configuration of each.

mod folders;
mod settings;

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::config::Config;
use bridgeview_api::requests::{AddProject, GetProject, Locate, RemoveProject, Trust};
use bridgeview_api::{Location, expand_home};
use bridgeview_git::{Checkout, main_checkout, project_of};
use bridgeview_store::{Project, ProjectId, import};

pub use self::settings::{Settings, config_of, or_last_valid, trusted_config_of, with_project};
use crate::context::folder;
use crate::runtime::{Caller, Changes, Context, Handler, JobKind, Service};

/// Shows each project with what its folder has: a workflow to trust, or tasks to import.
pub struct Projects;

impl Service for Projects {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if changes.projects { read_folders(cx, |_| true) } else { Ok(()) }
    }
}

/// Nothing watches the projects' folders, so what depends on their files calls this.
pub fn refresh(cx: &Context, id: &ProjectId) -> Result<()> {
    read_folders(cx, |other| other == id)
}

fn read_folders(cx: &Context, is_wanted: impl Fn(&ProjectId) -> bool) -> Result<()> {
    let mut projects = Vec::new();
    for mut project in cx.store.projects()? {
        if !is_wanted(&project.path) {
            projects.extend(cx.projects().iter().find(|known| known.path == project.path).cloned());
        } else if cx.store.is_project_in_use(&project.path)? || Path::new(project.path.as_str()).is_dir() {
            if !cx.store.project_settings(&project.path)?.is_import_settled {
                let source = import::find_source(&main_checkout(project.path.as_ref()));
                project.importable = source.map(|file| file.to_string_lossy().into());
            }
            projects.push(with_workflow(cx, project));
        }
    }
    *cx.projects() = projects;
    Ok(())
}

fn with_workflow(cx: &Context, project: Project) -> Project {
    match with_project(cx, Config::default(), &project.path) {
        Ok(config) => Project { untrusted: config.untrusted, ..project },
        Err(error) => Project { fault: Some(format!("{error:#}")), ..project },
    }
}

/// Asking about a folder does not make it a project.
pub async fn current(cx: &Context, id: &ProjectId) -> Result<Project> {
    refresh(cx, id)?;
    cx.published().await;
    let known = cx.board().projects().iter().find(|project| project.path == *id).cloned();
    Ok(known.unwrap_or_else(|| {
        let name =
            Path::new(id.as_str()).file_name().map_or(id.to_string(), |name| name.to_string_lossy().into());
        with_workflow(cx, Project { path: id.clone(), name, ..Project::default() })
    }))
}

/// A stored project may be one worktree of a bare repository or a submodule. It joins that
/// repository's project, with its tasks, agents and notes.
pub fn join_worktree_projects(cx: &Context) -> Result<()> {
    let mut moves = Vec::new();
    for Project { path, .. } in cx.store.projects()? {
        let owner = project_of(path.as_ref());
        if Checkout::is_linked_worktree(path.as_ref())
            && let Some(to) = owner.to_str().filter(|owner| path != *owner)
        {
            moves.push((main_checkout(&owner) != Path::new(path.as_str()), path, ProjectId::from(to)));
        }
    }
    // The first one's settings are kept, so the main checkout goes first.
    moves.sort();
    for (_, from, to) in moves {
        if let Err(error) = folder::move_all(&from, &to) {
            cx.report(format!("Some notes and runs of {to} are still in {from}/.bridgeview: {error:#}"));
        }
        cx.store.move_project(&from, &to)?;
    }
    Ok(())
}

impl Handler for AddProject {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        cx.store.add_project(&self.project)?;
        refresh(cx, &self.project)
    }
}

impl Handler for RemoveProject {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        let board = cx.board();
        let name =
            board.projects().iter().find(|project| project.path == self.project).map(|project| &project.name);
        let name = name.with_context(|| format!("{} is not a project", self.project))?;
        if let Some(live) = board.live().find(|entry| entry.record.project == self.project) {
            bail!("{} is still running in {name}; stop it first", live.record.name);
        }
        ensure!(
            !board.decisions().any(|open| open.project == self.project),
            "{name} has open decisions; answer those first"
        );
        ensure!(
            cx.store.project_settings(&self.project)?.auto.is_none(),
            "{name} is in auto mode; turn that off first"
        );
        Ok(cx.store.change_project(&self.project, |settings| settings.is_removed = true)?)
    }
}

impl Handler for GetProject {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Project> {
        current(cx, &self.project).await
    }
}

impl Handler for Locate {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Location> {
        cx.run(JobKind::Files, move |_| {
            let folders = Vec::from_iter(self.folders.iter().map(|folder| expand_home(folder)));
            Location::of(
                folders
                    .iter()
                    .find(|folder| folder.is_dir())
                    .or(folders.last())
                    .context("no folder was named")?,
            )
        })
        .await
    }
}

impl Handler for Trust {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Project> {
        if let Some(text) = &self.text {
            ensure!(
                Config::default().for_project(&self.project, Some(text))?.untrusted.is_none(),
                "the project's configuration has changed since you read it; read it again"
            );
        }
        cx.store.atomically(|| {
            cx.store.change_project(&self.project, |settings| settings.trusted = self.text)?;
            // The trial merges that ran under the other workflow say nothing about this one.
            for entry in cx
                .board()
                .entries()
                .filter(|entry| entry.record.project == self.project && entry.view.assessment.is_some())
            {
                let mut agent = cx.record(&entry.record.id)?;
                agent.details.assessment = None;
                cx.store.save_agent(&agent)?;
            }
            anyhow::Ok(())
        })?;
        current(cx, &self.project).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_workflow_waits_for_trust_in_the_text_that_was_read() {
        let mut rig = Rig::new(Services::default().with(Projects));
        let folder = tempfile::tempdir().unwrap();
        let project = ProjectId::from(folder.path().to_str().unwrap());
        std::fs::create_dir(folder.path().join(".bridgeview")).unwrap();
        std::fs::write(folder.path().join(".bridgeview/config.toml"), "[workflow]\ncheck = 'make'").unwrap();
        rig.request(AddProject { project: project.clone() });
        // The rig's own project has no folder and no agent, and so is not shown.
        let [shown] = rig.cx.board().projects().to_vec().try_into().unwrap();

        let stale = rig.request(Trust { project: project.clone(), text: Some("other".into()) });
        assert!(stale.take().unwrap().is_err());
        let trusted = rig.request(Trust { project, text: Some(shown.untrusted.unwrap()) });
        assert_eq!(trusted.take().unwrap().unwrap().untrusted, None);
    }
}
