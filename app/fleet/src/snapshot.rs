//! All that a client knows, kept current by updates.

use bridgeview_store::history::Indexing;
use bridgeview_store::{Agent, Decision, Project, Task};
use serde::{Deserialize, Serialize};

use crate::protocol::Update;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub projects: Vec<Project>,
    /// In grid order.
    pub agents: Vec<Agent>,
    /// Most urgent first, then oldest.
    pub tasks: Vec<Task>,
    /// In queue order.
    pub decisions: Vec<Decision>,
    /// What went wrong in the supervisor with no client to tell.
    pub problems: Vec<String>,
    pub indexing: Indexing,
    pub last_event: i64,
}

impl Snapshot {
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Snapshot(snapshot) => *self = *snapshot,
            Update::Agent(agent) => {
                self.agents.retain(|other| other.id != agent.id);
                self.agents
                    .insert(self.agents.partition_point(|other| other.position <= agent.position), *agent);
            }
            Update::AgentGone(id) => self.agents.retain(|agent| agent.id != id),
            Update::Indexing(indexing) => self.indexing = indexing,
            Update::Tasks(changed) => {
                let ids: std::collections::HashSet<_> = changed.iter().map(|task| task.id.clone()).collect();
                self.tasks.retain(|task| !ids.contains(&task.id));
                self.tasks.extend(changed);
                self.tasks.sort_by_key(|task| (task.priority, task.created_at));
            }
            Update::Decisions(decisions) => self.decisions = decisions,
            Update::Projects(projects) => self.projects = projects,
            Update::Problems(problems) => self.problems = problems,
            Update::Event(event) => self.last_event = self.last_event.max(event.id),
        }
    }

    pub fn agent(&self, id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == id)
    }

    pub fn awake_decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(|decision| decision.snoozed_until.is_none())
    }

    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id == id)
    }

    pub fn project(&self, path: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.path == path)
    }

    pub fn project_name<'a>(&'a self, path: &'a str) -> &'a str {
        self.project(path).map_or(path, |project| &project.name)
    }
}
