//! Starts runs, and tells the watchers when one has ended.

use anyhow::Result;
use bridgeview_store::{Run, RunStatus};

use super::Supervisor;
use super::errands::{Reply, notice};
use crate::Environment;
use crate::history::Progress;
use crate::runs::{self, NewRun};

impl Supervisor {
    pub(super) fn start_run(&mut self, new: NewRun, environment: Environment) -> Result<Reply> {
        self.store.add_project(&new.location.project)?;
        self.projects_changed = true;
        let (home, binary) = (self.home.clone(), self.build.path(&self.home));
        let actor = self.store.actor();
        Reply::later(
            move || runs::start(new, &actor, &home, &binary, environment),
            |supervisor, run| {
                supervisor.follow_run(&run);
                supervisor.take_progress(Progress::Outdated);
                Ok(run)
            },
        )
    }

    pub(super) fn list_runs(&self, project: Option<String>) -> Result<Reply> {
        let all = || self.published.projects.iter().map(|project| project.path.clone()).collect();
        let projects: Vec<_> = project.map_or_else(all, |project| vec![project]);
        Reply::later(
            move || Ok(Vec::from_iter(projects.iter().flat_map(|project| runs::list(project)))),
            |supervisor, mut runs| {
                runs.iter().for_each(|run| supervisor.follow_run(run));
                runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
                Ok(runs)
            },
        )
    }

    fn follow_run(&mut self, run: &Run) {
        if run.status == RunStatus::Running && self.followed_runs.insert(run.folder.clone()) {
            let (run, sender) = (run.clone(), self.sender.clone());
            std::thread::spawn(move || {
                runs::wait_for_end(&run);
                notice(&sender, move |supervisor| {
                    supervisor.followed_runs.remove(&run.folder);
                    supervisor.take_progress(Progress::Outdated);
                    Ok(())
                });
            });
        }
    }
}
