//! Works out what a pane is to run. All of it reads files, and so belongs in a job.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_api::config::Config;
use bridgeview_api::payloads::Briefing;
use bridgeview_api::protocol::ACTOR_VARIABLE;
use bridgeview_api::{Build, Home, Location};
use bridgeview_git::{Env, main_checkout};
use bridgeview_providers::tools::Tools;
use bridgeview_providers::{Environment, Launch, Plan, Registry, home_variables, pane_environment};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, AgentRecord, Task};
use bridgeview_terminal::holder::Spec;
use bridgeview_terminal::screen::{Palette, Size};

use crate::agents::checkouts::record_baseline;
use crate::agents::git_env::git_variables;
use crate::agents::ports::{PORT_VARIABLE, PROJECT_VARIABLE};
use crate::agents::{account, panes};
use crate::context::briefing;
use crate::roles::{HolderSpec, Identity, hook_command, inherited_file_limit};

/// Until a viewer gives its own.
const FIRST_SIZE: Size = Size::new(120, 40);

pub(super) struct Inputs {
    pub home: Home,
    pub build: Build,
    pub config: Config,
    pub palette: Palette,
    /// With all that this launch changes in it, and its worktree made.
    pub agent: AgentRecord,
    pub is_resume: bool,
    pub needs_setup: bool,
    /// The client's, and the same with the agent's account.
    pub environment: Environment,
    pub pane_environment: Environment,
    pub env: Env,
    pub briefing: Option<(Briefing, Option<String>)>,
    pub task: Option<Task>,
}

pub(super) struct Prepared {
    pub agent: AgentRecord,
    pub spec: HolderSpec,
    pub facts: Vec<Fact>,
    pub background: Option<String>,
}

impl Inputs {
    pub fn prepare(self) -> Result<Prepared> {
        let Self {
            home,
            build,
            config,
            mut agent,
            is_resume,
            needs_setup,
            environment: clients,
            env,
            briefing,
            task,
            ..
        } = self;
        ensure!(
            Path::new(&agent.cwd).is_dir(),
            "the folder {} is gone; restore it, or start an agent elsewhere",
            agent.cwd
        );
        agent.launch += 1;
        agent.build.clone_from(&build.0);
        agent.details.git_variables = Some(git_variables(&clients));
        agent.details.has_tools |= gets_tools(&config.registry, &agent);
        let provider = config.registry.get(&agent.kind);

        let mut environment = pane_environment(self.pane_environment, &agent.cwd);
        environment.remove(ACTOR_VARIABLE);
        environment.set(Home::VARIABLE, home.root());
        environment.set(Identity::VARIABLE, format!("{}/{}", agent.id, agent.launch));
        environment.set(PROJECT_VARIABLE, main_checkout(agent.project.as_ref()));
        match agent.details.port {
            Some(port) => environment.set(PORT_VARIABLE, port.to_string()),
            None => environment.remove(PORT_VARIABLE),
        }
        environment.append_to_path(home.command_folder());
        let folder = home.launch_folder(&agent.id, agent.launch);
        std::fs::create_dir_all(&folder)?;
        // What an agent changed under another provider is still its own.
        if provider.describe().takes_prompts
            && agent.details.companion.is_none()
            && (agent.launch == 1 || !(is_resume || agent.life.had_turn))
        {
            record_baseline(&home, &agent, || env);
        }
        let mut plan = plan_command(&home, &agent, is_resume, &config, &environment, &folder)?;
        if let Some(setup) = config.workflow.setup.as_ref().filter(|_| needs_setup) {
            let top = agent.details.worktree.as_ref().map_or(&agent.cwd, |worktree| &worktree.path);
            plan.command.splice(
                ..0,
                [&*build.path(&home).to_string_lossy(), "set-up", top, setup].map(str::to_owned),
            );
            plan.facts.insert(1, Fact::SettingUp(true));
        }
        plan.environment.into_iter().for_each(|(name, value)| environment.set(name, value));
        let pane = Spec {
            pane: home.pane(&agent.id, agent.launch),
            command: plan.command,
            folder: agent.cwd.clone().into(),
            environment: environment.into(),
            size: FIRST_SIZE,
            scrollback: config.terminal.scrollback,
            palette: self.palette,
            notice_interrupts: provider.interrupts().interrupts_silently(),
            watchlist: panes::watchlist(&config, &agent.kind),
        };
        let location = Location { project: agent.project.clone(), folder: agent.cwd.clone() };
        let background = briefing.map(|(briefing, prompt)| {
            briefing::background(&briefing, &location, task.as_ref(), prompt.as_deref(), &clients)
        });
        let spec = HolderSpec {
            home: home.root().into(),
            agent: agent.id.clone(),
            launch: agent.launch,
            file_limit: inherited_file_limit(),
            pane,
        };
        Ok(Prepared { agent, spec, facts: plan.facts, background: background.transpose()?.flatten() })
    }
}

pub fn gets_tools(registry: &Registry, agent: &AgentRecord) -> bool {
    (agent.task.is_some() || agent.details.is_lead)
        && registry.takes_tools(&agent.kind, &account::with_homes(agent, Environment::current()))
}

/// Whom the processes in its pane act as. A shell is the user's, unless somebody else launched it.
pub fn actor_in_pane(registry: &Registry, agent: &AgentRecord) -> Actor {
    if registry.describe(&agent.kind).takes_prompts {
        agent.actor()
    } else {
        agent.details.started_by.clone().unwrap_or(Actor::User)
    }
}

/// The provider's plan, with its program checked and its wrapper in place.
pub fn plan_command(
    home: &Home,
    agent: &AgentRecord,
    is_resume: bool,
    config: &Config,
    environment: &Environment,
    folder: &Path,
) -> Result<Plan> {
    let provider = config.registry.get(&agent.kind);
    // The copy that its holder runs from is the one that is kept for it.
    let binary = &Build(agent.build.clone()).path(home);
    let tools = agent
        .details
        .has_tools
        .then(|| Tools::prepare(folder, binary, variables_for_tools(environment)))
        .transpose()?;
    let program = account::preset(agent, config)?
        .and_then(|preset| preset.command.as_ref())
        .map(|words| words.0.as_slice());
    let mut plan = provider.plan(&Launch {
        agent,
        program: program.unwrap_or(std::slice::from_ref(&agent.kind)),
        is_resume,
        cli_kinds: &Vec::from_iter(
            config.registry.descriptions().filter(|kind| kind.is_cli).map(|cli| cli.kind),
        ),
        environment,
        binary,
        folder,
        acp_sessions: &home.acp_sessions(),
        hook_command: &hook_command(binary, home, &agent.id, agent.launch, &agent.kind)?,
        tools: tools.as_ref(),
    })?;
    let mut how_to_install = provider.how_to_install();
    if let Some(program) = program {
        plan.command.splice(..1, program.iter().cloned());
        how_to_install = "check the `command` of its preset";
    }
    environment.check_program(&plan.command[0], &agent.cwd, how_to_install)?;
    plan.environment.extend(
        actor_in_pane(&config.registry, agent).agent_id().map(|id| (ACTOR_VARIABLE, id.as_str().into())),
    );
    plan.command.splice(..0, std::mem::take(&mut plan.wrapper));
    plan.facts.insert(0, Fact::Launched);
    Ok(plan)
}

fn variables_for_tools(environment: &Environment) -> BTreeMap<String, String> {
    let homes = home_variables(environment);
    let names =
        homes.variables().keys().filter_map(|name| name.to_str()).chain([Home::VARIABLE, Identity::VARIABLE]);
    names
        .filter_map(|name| Some((name.into(), environment.get(name)?.to_string_lossy().into_owned())))
        .collect()
}
