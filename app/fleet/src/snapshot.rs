//! All that a client knows, kept current by updates.

use bridgeview_store::history::Indexing;
use bridgeview_store::{Agent, Decision, Host, Project, Task, TaskList, queue_order};
use serde::{Deserialize, Serialize};

use crate::protocol::Update;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub projects: Vec<Project>,
    /// In grid order.
    pub agents: Vec<Agent>,
    /// Most urgent first, then oldest.
    pub tasks: TaskList,
    /// In queue order.
    pub decisions: Vec<Decision>,
    /// What went wrong in the supervisor with no client to tell.
    pub problems: Vec<String>,
    pub hosts: Vec<Host>,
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
            Update::Hosts(hosts) => self.hosts = hosts,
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

    /// For a window, which has several machines' things. A host's update has been qualified.
    pub fn merge(&mut self, host: Option<&str>, update: Update) {
        let is_other = |from: &Option<String>| from.as_deref() != host;
        match update {
            Update::Snapshot(snapshot) => {
                let Self { projects, agents, mut tasks, decisions, problems, hosts, indexing, last_event } =
                    *snapshot;
                self.agents.retain(|agent| is_other(&agent.host));
                self.agents.extend(agents);
                self.agents.sort_by_key(|agent| agent.position);
                self.tasks.retain(|task| is_other(&task.host));
                let parts = [
                    Update::Hosts(hosts),
                    Update::Indexing(indexing),
                    Update::Projects(projects),
                    Update::Tasks(std::mem::take(&mut tasks)),
                ];
                parts
                    .into_iter()
                    .chain([Update::Decisions(decisions), Update::Problems(problems)])
                    .for_each(|part| self.merge(host, part));
                self.last_event = host.map_or(last_event, |_| self.last_event);
            }
            Update::Projects(projects) => {
                self.projects.retain(|project| is_other(&project.host));
                self.projects.extend(projects);
                self.projects.sort_by(|one, other| one.host.cmp(&other.host));
            }
            Update::Decisions(decisions) => {
                self.decisions.retain(|decision| is_other(&decision.host));
                self.decisions.extend(decisions);
                if self.decisions.iter().any(|decision| decision.host.is_some()) {
                    self.decisions.sort_by_key(queue_order);
                }
            }
            Update::Problems(problems) => {
                let hosts = &self.hosts;
                self.problems.retain(|problem| {
                    crate::hosts::split(hosts, problem).map(|(host, _)| host.name.as_str()) != host
                });
                self.problems.extend(problems);
            }
            Update::Hosts(_) | Update::Indexing(_) | Update::Event(_) if host.is_some() => {}
            Update::Hosts(hosts) => {
                for gone in self.hosts.clone().iter().filter(|known| !hosts.contains(known)) {
                    self.merge(Some(&gone.name), Update::Snapshot(Box::default()));
                }
                self.hosts = hosts;
            }
            update => self.apply(update),
        }
    }

    pub fn agent(&self, id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == id)
    }

    pub fn awake_decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(|decision| decision.snoozed_until.is_none())
    }

    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.place(id).map(|place| &self.tasks[place])
    }

    pub fn project(&self, path: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.path == path)
    }

    pub fn project_name<'a>(&'a self, path: &'a str) -> &'a str {
        self.project(path).map_or(path, |project| &project.name)
    }
}
