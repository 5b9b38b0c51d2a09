//! Which live agents are after the same files, by what they declare and by what they really change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_git::AgentCheckout;
use bridgeview_store::files::{Claim, shared};
use bridgeview_store::{Agent, AgentId, AgentRecord, Overlap};

use super::Supervisor;
use super::errands::Reply;
use super::git_env::LazyEnv;
use super::worktrees::ForkUpdate;

/// After a sign of work. A burst of tool calls costs one look.
pub(super) const SURVEY_DELAY: Duration = Duration::from_secs(1);
const MOST_LISTED: usize = 100;

#[derive(PartialEq)]
struct Holding {
    name: String,
    project: String,
    declared: Vec<String>,
    changed: Vec<String>,
}

#[derive(Default)]
pub(super) struct Overlaps {
    /// What git said last of each worktree.
    surveyed: HashMap<AgentId, Vec<String>>,
    holdings: BTreeMap<AgentId, (Holding, Vec<Claim>)>,
}

impl Overlaps {
    pub fn forget(&mut self, id: &str) {
        self.surveyed.remove(id);
    }

    fn meeting<'a>(
        &'a self,
        project: &'a str,
        claims: &'a [Claim],
    ) -> impl Iterator<Item = (&'a AgentId, Overlap)> {
        self.holdings.iter().filter(move |(_, (other, _))| other.project == project).filter_map(
            |(id, (other, theirs))| {
                let files: Vec<_> = shared(claims, theirs).into_iter().take(MOST_LISTED).collect();
                (!files.is_empty()).then(|| (id, Overlap { agent: other.name.clone(), files }))
            },
        )
    }

    pub fn is_taken(&self, project: &str, globs: &[String]) -> bool {
        self.meeting(project, &Claim::all(globs, &[])).next().is_some()
    }

    pub(super) fn of(&self, id: &str) -> Vec<(AgentId, Overlap)> {
        let Some((holding, claims)) = self.holdings.get(id) else { return Vec::new() };
        self.meeting(&holding.project, claims)
            .filter(|(other, _)| *other != id)
            .map(|(other, overlap)| (other.clone(), overlap))
            .collect()
    }
}

/// What its tools say that they have changed in this checkout, from its top.
pub(super) fn edited_in(agent: &AgentRecord, top: &Path) -> BTreeSet<String> {
    let within =
        |file: &String| Some(Path::new(&agent.cwd).join(file).strip_prefix(top).ok()?.to_str()?.to_owned());
    agent.life.edited.iter().filter_map(within).collect()
}

/// The files that differ in one agent's worktree.
struct Survey {
    agent: AgentId,
    paths: Vec<String>,
    fork: ForkUpdate,
}

fn look_at(worktrees: Vec<(AgentId, AgentCheckout, LazyEnv)>) -> Vec<Survey> {
    let survey = |(agent, checkout, env): (AgentId, AgentCheckout, LazyEnv)| {
        // One that git cannot read just now keeps what was known of it.
        let (paths, fork) = checkout.changed_paths(&env.get()).ok()?;
        Some(Survey { agent, paths, fork: ForkUpdate::new(&checkout, fork) })
    };
    worktrees.into_iter().filter_map(survey).collect()
}

impl Supervisor {
    pub(super) fn declared_by(&self, agent: &AgentRecord) -> Vec<String> {
        let of_task = || Some(self.published.task(agent.task.as_ref()?)?.files.clone());
        agent.details.declared.clone().or_else(of_task).unwrap_or_default()
    }

    /// Fills in the view's files and overlaps, and has those of the others brought in step.
    pub(super) fn compare_files(&mut self, agent: &AgentRecord, top: &Path, view: &mut Agent) {
        let mut changed = match &agent.details.worktree {
            Some(_) => self.overlaps.surveyed.get(&agent.id).cloned().unwrap_or_default(),
            None => edited_in(agent, top).into_iter().collect(),
        };
        view.files = self.declared_by(agent);
        let holding = Holding {
            name: agent.name.clone(),
            project: agent.project.clone(),
            declared: view.files.clone(),
            changed: changed.clone(),
        };
        let holding = Some(holding).filter(|_| {
            (!view.stage.is_settled() || view.is_completing())
                && !(view.files.is_empty() && changed.is_empty())
        });
        if self.overlaps.holdings.get(&agent.id).map(|(known, _)| known) != holding.as_ref() {
            let before = self.overlaps.of(&agent.id);
            self.overlaps.holdings.remove(&agent.id);
            self.overlaps.holdings.extend(
                holding.map(|holding| (agent.id.clone(), (holding, Claim::all(&view.files, &changed)))),
            );
            self.changed_agents
                .extend(before.into_iter().chain(self.overlaps.of(&agent.id)).map(|(other, _)| other));
        }
        changed.truncate(MOST_LISTED);
        view.changed = changed;
        view.overlaps = self.overlaps.of(&agent.id).into_iter().map(|(_, overlap)| overlap).collect();
    }

    fn worktrees_of(
        &self,
        is_wanted: impl Fn(&Agent) -> bool,
    ) -> Result<Vec<(AgentId, AgentCheckout, LazyEnv)>> {
        let live = self.published.agents.iter().filter(|agent| !agent.stage.is_settled() && is_wanted(agent));
        let with_env = |agent: &Agent| {
            let record = self.record(&agent.id)?;
            Ok((agent.id.clone(), self.worktree_checkout(&record), self.git_env(&record)))
        };
        live.filter(|agent| agent.worktree.is_some()).map(with_env).collect()
    }

    fn take_survey(&mut self, found: Vec<Survey>) -> Result<()> {
        for Survey { agent, paths, fork } in found {
            self.store_fork(&agent, fork)?;
            self.changed_agents.insert(agent.clone());
            self.overlaps.surveyed.insert(agent, paths);
        }
        self.publish()
    }

    pub(super) fn run_surveys(&mut self, now: Instant) -> Result<()> {
        let due: Vec<_> = self
            .live
            .iter_mut()
            .filter_map(|(id, live)| live.survey_at.take_if(|at| *at <= now).map(|_| id.clone()))
            .collect();
        let worktrees = self.worktrees_of(|agent| due.contains(&agent.id))?;
        if !worktrees.is_empty() {
            self.in_background(|| look_at(worktrees), Self::take_survey);
        }
        Ok(())
    }

    pub(super) fn survey(&mut self, project: String) -> Result<Reply> {
        let worktrees = self.worktrees_of(|agent| agent.project == project)?;
        Reply::later(
            || Ok(look_at(worktrees)),
            move |supervisor, found| {
                supervisor.take_survey(found)?;
                let live = supervisor
                    .published
                    .agents
                    .iter()
                    .filter(|agent| agent.project == project && !agent.stage.is_settled());
                Ok(live.cloned().collect::<Vec<_>>())
            },
        )
    }
}
