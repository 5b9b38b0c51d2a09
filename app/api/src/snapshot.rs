//! A client's copy of the supervisor's state, kept current by updates. The window's snapshot combines several
//! machines.

use std::collections::HashSet;

use bridgeview_store::history::Indexing;
use bridgeview_store::usage::UsageStatus;
use bridgeview_store::{
    Agent, AgentId, Decision, DecisionId, Event, Host, Problem, Project, ProjectId, Task, TaskId, TaskList,
    queue_order,
};
use serde::{Deserialize, Serialize};

/// An older `wait` command in a running pane depends on `Snapshot`, `Agent` and `Event`. It skips lines that
/// it cannot parse.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "events are the most common update")]
pub enum Update {
    /// The first update on every connection. It replaces all state from that machine.
    Snapshot(Box<Snapshot>),
    Agent(Box<Agent>),
    AgentGone(AgentId),
    Indexing(Indexing),
    Hosts(Vec<Host>),
    /// The tasks that are new or have changed.
    Tasks(Vec<Task>),
    TaskGone(TaskId),
    Queue {
        changed: Vec<Decision>,
        closed: Vec<DecisionId>,
    },
    Projects(Vec<Project>),
    Problems(Vec<Problem>),
    Usage(Vec<UsageStatus>),
    Event(Event),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub projects: Vec<Project>,
    /// In grid order.
    pub agents: Vec<Agent>,
    /// Sorted by priority, then by age. There can be many tasks, so `Watch::with_tasks` fetches them in
    /// pages.
    #[serde(skip)]
    pub tasks: TaskList,
    /// In queue order.
    #[serde(rename = "queue")]
    pub decisions: Vec<Decision>,
    pub problems: Vec<Problem>,
    pub hosts: Vec<Host>,
    pub indexing: Indexing,
    /// One for each machine.
    pub usage: Vec<UsageStatus>,
    pub last_event: i64,
}

impl Snapshot {
    /// Applies an update from this machine.
    pub fn apply(&mut self, update: Update) {
        self.merge(None, update);
    }

    pub fn merge(&mut self, host: Option<&str>, update: Update) {
        match update {
            Update::Snapshot(snapshot) => self.replace_machine(host, *snapshot),
            Update::Agent(agent) => {
                self.agents.retain(|other| other.id != agent.id);
                let place = self.agents.partition_point(|other| grid_order(other) <= grid_order(&agent));
                self.agents.insert(place, *agent);
            }
            Update::AgentGone(id) => self.agents.retain(|agent| agent.id != id),
            Update::Tasks(changed) => {
                let ids = HashSet::<_>::from_iter(changed.iter().map(|task| &task.id));
                self.tasks.retain(|task| !ids.contains(&task.id));
                self.tasks.extend(changed);
                self.tasks.sort_by_key(|task| (task.priority, task.created_at));
            }
            Update::TaskGone(id) => self.tasks.retain(|task| task.id != id),
            Update::Queue { changed, closed } => {
                let ids = HashSet::<_>::from_iter(changed.iter().map(|decision| &decision.id).chain(&closed));
                self.decisions.retain(|decision| !ids.contains(&decision.id));
                self.decisions.extend(changed);
                self.decisions.sort_by_cached_key(queue_order);
            }
            Update::Projects(projects) => {
                self.projects.retain(|project| project.path.host() != host);
                self.projects.extend(projects);
                self.projects.sort_by(|one, other| one.path.host().cmp(&other.path.host()));
            }
            Update::Problems(problems) => {
                self.problems.retain(|problem| problem.host() != host);
                self.problems.extend(problems);
            }
            Update::Usage(usage) => {
                self.usage.retain(|status| status.host.as_deref() != host);
                self.usage.extend(usage);
                self.usage.sort_by(|one, other| one.host.cmp(&other.host));
            }
            Update::Hosts(_) | Update::Indexing(_) | Update::Event(_) if host.is_some() => {}
            Update::Hosts(hosts) => {
                for gone in std::mem::take(&mut self.hosts).iter().filter(|known| !hosts.contains(known)) {
                    self.replace_machine(Some(&gone.name), Self::default());
                }
                self.hosts = hosts;
            }
            Update::Indexing(indexing) => self.indexing = indexing,
            Update::Event(event) => self.last_event = self.last_event.max(event.id),
        }
    }

    fn replace_machine(&mut self, host: Option<&str>, mut new: Self) {
        self.agents.retain(|agent| agent.id.host() != host);
        self.agents.extend(new.agents);
        self.agents.sort_by(|one, other| grid_order(one).cmp(&grid_order(other)));
        self.tasks.retain(|task| task.id.host() != host);
        self.decisions.retain(|decision| decision.id.host() != host);
        for part in [
            Update::Hosts(new.hosts),
            Update::Indexing(new.indexing),
            Update::Projects(new.projects),
            Update::Tasks(std::mem::take(&mut new.tasks)),
            Update::Queue { changed: new.decisions, closed: Vec::new() },
            Update::Problems(new.problems),
            Update::Usage(new.usage),
        ] {
            self.merge(host, part);
        }
        if host.is_none() {
            self.last_event = new.last_event;
        }
    }

    pub fn agent(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == *id)
    }

    pub fn unsnoozed_decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(|decision| decision.snoozed_until.is_none())
    }

    /// Returns other agents' decisions that can be given the same answer as `decision`.
    pub fn alike(&self, decision: &Decision) -> Vec<DecisionId> {
        let alike = self
            .decisions
            .iter()
            .filter(|other| other.id.host() == decision.id.host() && decision.is_like(other));
        alike.map(|other| other.id.clone()).collect()
    }

    pub fn task(&self, id: &TaskId) -> Option<&Task> {
        self.tasks.place(id).map(|place| &self.tasks[place])
    }

    pub fn project(&self, id: &ProjectId) -> Option<&Project> {
        self.projects.iter().find(|project| project.path == *id)
    }

    /// Returns the project's name, prefixed with `HOST:` if the project is remote.
    pub fn project_name(&self, id: &ProjectId) -> String {
        let name = self.project(id).map_or(id.as_str(), |project| &project.name);
        id.host().map_or(name.into(), |host| format!("{host}:{name}"))
    }

    /// Finds a host by name, ignoring case.
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name.eq_ignore_ascii_case(name))
    }
}

fn grid_order(agent: &Agent) -> (Option<&str>, i64) {
    (agent.id.host(), agent.position)
}
