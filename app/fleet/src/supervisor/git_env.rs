//! The one environment in which all git calls, hooks and checks for an agent run.
//!
//! It is the one that the agent was launched with. A later supervisor does not have that, and asks
//! the login shell in the project. The variables that choose git's configuration are stored with
//! the agent, so that its diff and its commit agree across a restart.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bridgeview_git::{Env, project_of};
use bridgeview_store::{AgentId, AgentRecord};

use super::Supervisor;
use crate::Environment;
use crate::access::ACTOR_VARIABLE;

const STORED_VARIABLES: [&str; 10] = [
    "GIT_ATTR_NOSYSTEM",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "HOME",
    "XDG_CONFIG_HOME",
];
/// The socket of the launch may have gone with its login.
const SSH_AGENT: &str = "SSH_AUTH_SOCK";

pub(super) fn git_variables(environment: &Environment) -> BTreeMap<String, String> {
    let value = |name: &&str| Some((name.to_string(), environment.get(name)?.to_str()?.to_owned()));
    STORED_VARIABLES.iter().filter_map(value).collect()
}

/// Hooks and checks run the agent's unreviewed code, so they act as that agent.
pub(super) fn for_agent(mut environment: Environment, agent: &str) -> Env {
    environment.set(ACTOR_VARIABLE, agent);
    environment.for_git()
}

#[derive(Default)]
pub(super) struct GitEnvironments {
    launched: HashMap<AgentId, Arc<OnceLock<Environment>>>,
    /// By project.
    login_shells: RefCell<HashMap<String, Arc<OnceLock<Environment>>>>,
    /// What the approving command adds, for as long as that completion runs.
    approvals: HashMap<AgentId, Environment>,
}

impl GitEnvironments {
    pub fn launched(&mut self, id: &str, environment: &Environment) {
        self.launched.insert(id.into(), Arc::new(environment.clone().into()));
    }

    /// The command may bring what a push or a hook lacked, but nothing from another project's shell.
    pub fn approved(&mut self, id: &str, project: &str, environment: Environment) {
        let is_in_project = environment.get("PWD").and_then(|folder| Path::new(folder).canonicalize().ok());
        let is_in_project = is_in_project.is_some_and(|folder| project_of(&folder) == Path::new(project));
        let mut variables = Vec::from(environment);
        variables.retain(|(name, _)| {
            let is_for_git =
                name.as_encoded_bytes().starts_with(b"GIT_") || STORED_VARIABLES.iter().any(|it| name == it);
            name == SSH_AGENT || (is_in_project && !is_for_git)
        });
        self.approvals.insert(id.into(), variables.into());
    }

    pub fn forget_approval(&mut self, id: &str) {
        self.approvals.remove(id);
    }

    pub fn forget(&mut self, id: &str) {
        self.launched.remove(id);
        self.forget_approval(id);
    }
}

pub(super) struct LazyEnv {
    agent: AgentId,
    base: Arc<OnceLock<Environment>>,
    project: String,
    stored: Option<BTreeMap<String, String>>,
    approval: Environment,
}

impl LazyEnv {
    /// This may wait for the login shell.
    pub fn get(&self) -> Env {
        let login_shell = || Environment::current().as_in_new_shell(Path::new(&self.project));
        let mut environment = self.base.get_or_init(login_shell).clone();
        if let Some(stored) = &self.stored {
            STORED_VARIABLES.iter().for_each(|name| environment.remove(name));
            stored.iter().for_each(|(name, value)| environment.set(name, value));
        }
        if self.approval.get(SSH_AGENT).is_some() {
            environment.remove(SSH_AGENT);
        }
        environment.add_missing(self.approval.clone().into());
        for_agent(environment, &self.agent)
    }
}

impl Supervisor {
    pub(super) fn git_env(&self, agent: &AgentRecord) -> LazyEnv {
        let GitEnvironments { launched, login_shells, approvals } = &self.git_environments;
        let login_shell = || Arc::clone(login_shells.borrow_mut().entry(agent.project.clone()).or_default());
        LazyEnv {
            agent: agent.id.clone(),
            base: launched.get(&agent.id).cloned().unwrap_or_else(login_shell),
            project: agent.project.clone(),
            stored: agent.details.git_variables.clone().filter(|_| !launched.contains_key(&agent.id)),
            approval: approvals.get(&agent.id).cloned().unwrap_or_default(),
        }
    }
}
