//! The one environment in which all git calls, hooks and checks for an agent run.
//!
//! It is the one that the agent was launched with. A later supervisor does not have that, and asks
//! the login shell in the project. The variables that choose git's configuration are stored with
//! the agent, so that its diff and its commit agree across a restart.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bridgeview_api::protocol::ACTOR_VARIABLE;
use bridgeview_git::{Cancel, Env, main_checkout, project_of};
use bridgeview_providers::Environment;
use bridgeview_store::{AgentId, AgentRecord, AgentRef, ProjectId};

use super::account;
use super::ports::{PORT_VARIABLE, PROJECT_VARIABLE};
use crate::runtime::{Caller, Changes, Context, Service};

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

pub fn git_variables(environment: &Environment) -> BTreeMap<String, String> {
    let value = |name: &&str| Some((name.to_string(), environment.get(name)?.to_str()?.to_owned()));
    STORED_VARIABLES.iter().filter_map(value).collect()
}

/// Hooks and checks run the agent's unreviewed code, so they act as that agent.
pub fn for_agent(mut environment: Environment, agent: &str) -> Env {
    environment.set(ACTOR_VARIABLE, agent);
    Env::new(environment.variables().clone())
}

#[derive(Default)]
pub struct GitEnvironments {
    launched: HashMap<AgentId, Arc<OnceLock<Environment>>>,
    login_shells: HashMap<ProjectId, Arc<OnceLock<Environment>>>,
    /// What the approving command adds, for as long as that completion runs or its pull request is open.
    approvals: HashMap<AgentId, Environment>,
    /// For sleeping agents that an earlier supervisor launched.
    credentials: HashMap<AgentId, Environment>,
}

impl GitEnvironments {
    pub fn launched(&mut self, id: &AgentId, environment: &Environment) {
        self.launched.insert(id.clone(), Arc::new(environment.clone().into()));
        self.credentials.remove(id);
    }

    /// The command may bring what a push or a hook lacked, but nothing from another project's shell.
    pub fn approved(&mut self, id: &AgentId, project: &str, environment: Environment) {
        let is_in_project = environment.get("PWD").and_then(|folder| Path::new(folder).canonicalize().ok());
        let is_in_project = is_in_project.is_some_and(|folder| project_of(&folder) == Path::new(project));
        let mut variables = Vec::from(environment);
        variables.retain(|(name, _)| {
            let is_for_git =
                name.as_encoded_bytes().starts_with(b"GIT_") || STORED_VARIABLES.iter().any(|it| name == it);
            name == SSH_AGENT || (is_in_project && !is_for_git)
        });
        self.approvals.insert(id.clone(), variables.into());
    }

    /// Takes from a command's environment what the agent needs to wake under its own account, and no more.
    fn offer_credentials(&mut self, agent: &AgentRecord, environment: &Environment) {
        if !self.has_launch_of(&agent.id) {
            let own = account::own_credentials(agent, environment);
            self.credentials.entry(agent.id.clone()).or_default().add_missing(own.into());
        }
    }

    pub fn has_launch_of(&self, id: &AgentId) -> bool {
        self.launched.contains_key(id)
    }

    pub fn forget_approval(&mut self, id: &AgentId) {
        self.approvals.remove(id);
    }
}

impl Service for GitEnvironments {
    /// An environment is kept for as long as git may still run for its agent.
    fn react(&mut self, _: &Context, changes: &Changes) -> anyhow::Result<()> {
        let is_done = |agent: &&AgentRecord| {
            agent.stage().is_settled()
                && agent.task.is_none()
                && agent.running_completion().is_none()
                && !agent.has_worktree()
                && agent.open_pull_request().is_none()
        };
        let done = changes.agents.iter().map(|entry| &entry.record).filter(is_done).map(|agent| &agent.id);
        for id in done.chain(&changes.removed_agents) {
            self.launched.remove(id);
            self.approvals.remove(id);
            self.credentials.remove(id);
        }
        Ok(())
    }
}

pub struct LazyEnv {
    agent: AgentId,
    base: Arc<OnceLock<Environment>>,
    project: ProjectId,
    stored: Option<BTreeMap<String, String>>,
    approval: Environment,
    credentials: Environment,
    port: Option<u16>,
}

impl LazyEnv {
    /// The environment that the agent was launched with, as far as it is known. This may wait for the login
    /// shell.
    pub fn of_launch(&self) -> Environment {
        let login_shell = || Environment::current().as_in_new_shell(self.project.as_ref());
        let mut environment = self.base.get_or_init(login_shell).clone();
        if let Some(stored) = &self.stored {
            STORED_VARIABLES.iter().for_each(|name| environment.remove(name));
            stored.iter().for_each(|(name, value)| environment.set(name, value));
        }
        Vec::from(self.credentials.clone())
            .into_iter()
            .for_each(|(name, value)| environment.set(&name.to_string_lossy(), value));
        environment
    }

    /// This may wait for the login shell.
    pub fn get(&self) -> Env {
        let mut environment = self.of_launch();
        if self.approval.get(SSH_AGENT).is_some() {
            environment.remove(SSH_AGENT);
        }
        environment.add_missing(self.approval.clone().into());
        for_agent(environment, &self.agent)
            .with_variable(PORT_VARIABLE, self.port)
            .with_variable(PROJECT_VARIABLE, Some(main_checkout(self.project.as_ref()).display()))
    }

    /// The same, for a job whose git calls end when it is cancelled.
    pub fn cancelled_by(&self, cancel: &Cancel) -> Env {
        self.get().with_cancel(cancel.clone())
    }
}

pub fn git_env(cx: &Context, agent: &AgentRecord) -> LazyEnv {
    let GitEnvironments { launched, login_shells, approvals, credentials } = &mut *cx.service();
    let login_shell = || Arc::clone(login_shells.entry(agent.project.clone()).or_default());
    LazyEnv {
        agent: agent.id.clone(),
        base: launched.get(&agent.id).cloned().unwrap_or_else(login_shell),
        project: agent.project.clone(),
        port: agent.details.port,
        stored: agent.details.git_variables.clone().filter(|_| !launched.contains_key(&agent.id)),
        approval: approvals.get(&agent.id).cloned().unwrap_or_default(),
        credentials: credentials.get(&agent.id).cloned().unwrap_or_default(),
    }
}

/// Finds the agent of a request that may wake it.
pub fn find_to_wake(cx: &Context, name: &AgentRef, caller: &Caller) -> anyhow::Result<AgentRecord> {
    let agent = cx.store.find_agent(name)?;
    if agent.life.is_asleep() {
        cx.service::<GitEnvironments>().offer_credentials(&agent, &caller.environment);
    }
    Ok(agent)
}
