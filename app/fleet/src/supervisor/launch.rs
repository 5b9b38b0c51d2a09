//! Starts, adopts and stops holders.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bridgeview_git::{Checkout, main_checkout, worktree};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, AgentId, AgentRecord, ContextMode, Details, Source};
use bridgeview_terminal::Connection;
use bridgeview_terminal::holder::Spec;
use bridgeview_terminal::protocol::ToHolder;
use bridgeview_terminal::screen::Size;
use jiff::Timestamp;

use super::actors::actor_in_pane;
use super::completion::refuse_while_completing;
use super::delivery::{has_pane, queue_prompt};
use super::git_env::{for_agent, git_variables};
use super::ingest::store_observation;
use super::settings::watchlist;
use super::tasks::{give_task_with, take_task};
use super::worktrees::discard_planned;
use super::{Live, Message, Supervisor};
use crate::access::ACTOR_VARIABLE;
use crate::binary::Build;
use crate::config::Config;
use crate::inside::{HolderSpec, Identity, hook_command};
use crate::observation::Observation;
use crate::protocol::Spawn;
use crate::providers::{self, Launch, Plan};
use crate::skill::Tools;
use crate::{Environment, Home, Location, account, prompt};

const MOST_AT_ONCE: u32 = 64;
/// Until a viewer gives its own.
const FIRST_SIZE: Size = Size::new(120, 40);

pub(super) fn gets_tools(agent: &AgentRecord) -> bool {
    (agent.task.is_some() || agent.details.is_lead)
        && providers::of(&agent.kind).takes_tools(&account::with_homes(agent, Environment::current()))
}

impl Supervisor {
    pub(super) fn spawn(&mut self, spawn: &Spawn, environment: &Environment) -> Result<Vec<AgentId>> {
        ensure!(
            (1..=MOST_AT_ONCE).contains(&spawn.count),
            "start 1 to {MOST_AT_ONCE} agents at once, not {}",
            spawn.count
        );
        ensure!(
            spawn.count == 1 || spawn.task.is_none(),
            "a task has one agent; leave out --count or --task"
        );
        let mut started = Vec::new();
        for number in 1..=spawn.count {
            let name = spawn
                .name
                .as_ref()
                .map(|name| if spawn.count == 1 { name.clone() } else { format!("{name}{number}") });
            match self.spawn_one(spawn, name.as_deref(), false, environment) {
                Ok(id) => started.push(id),
                Err(error) if started.is_empty() => return Err(error),
                Err(error) => {
                    return Err(error.context(format!(
                        "only {} of {} agents started",
                        started.len(),
                        spawn.count
                    )));
                }
            }
        }
        Ok(started)
    }

    pub(super) fn spawn_one(
        &mut self,
        spawn: &Spawn,
        name: Option<&str>,
        is_auto: bool,
        environment: &Environment,
    ) -> Result<AgentId> {
        let task =
            spawn.task.as_ref().map(|task| self.store.ready_task(task)).transpose()?.map(|task| task.id);
        let is_plain = spawn.kind == providers::ANY_COMMAND && task.is_none();
        let config = self.or_last_sound(Config::load(self.home.config()), is_plain)?;
        let mut agent = AgentRecord {
            kind: config.find_kind(&spawn.kind)?.into(),
            project: spawn.location.project.clone(),
            cwd: spawn.location.folder.clone(),
            arguments: spawn.arguments.clone(),
            task: task.clone(),
            details: Details {
                is_auto,
                is_lead: spawn.lead,
                is_passing: spawn.purpose.is_some(),
                shares_checkout: spawn.worktree == Some(false),
                ..Details::default()
            },
            ..self.store.new_agent(name)?
        };
        agent.life.title.clone_from(&spawn.purpose);
        account::choose(&mut agent, spawn.preset.as_deref(), &config, environment)?;
        match spawn.worktree {
            Some(true) => self.move_to_worktree(&mut agent, task.as_deref(), environment)?,
            None if task.is_some() => {
                let moved = self.move_to_worktree(&mut agent, task.as_deref(), environment);
                if let (Err(cause), Some(_)) = (moved, Checkout::around(&main_checkout(agent.cwd.as_ref()))) {
                    self.report(format!("{} shares your checkout: {cause}", agent.name));
                }
            }
            _ => {}
        }
        self.tasks_changed |= task.is_some();
        self.launch_new(agent, false, environment, |supervisor, agent| {
            supervisor.brief(agent, spawn, environment)
        })
    }

    /// Gives a new agent its task, its first prompt and their background. Must run inside a transaction.
    fn brief(&self, agent: AgentRecord, spawn: &Spawn, environment: &Environment) -> Result<()> {
        let (id, briefing) = (agent.id.clone(), &spawn.briefing);
        let task = agent.task.as_ref().map(|task| self.store.task(task)).transpose()?;
        let location = Location { project: agent.project.clone(), folder: agent.cwd.clone() };
        let mut background =
            briefing.background(&location, task.as_ref(), spawn.prompt.as_deref(), environment)?;
        match task {
            Some(task) if briefing.mode == Some(ContextMode::Clean) => {
                take_task(&self.store, &task.id, agent, Source::Process).map(drop)?
            }
            Some(task) => give_task_with(&self.store, &task.id, agent, |_| background.take())?,
            None => {}
        }
        if let Some(text) = spawn.prompt.as_deref().or(background.is_some().then(|| briefing.opening())) {
            queue_prompt(
                &self.store,
                self.record(&id)?,
                &prompt::with_background(text, background.as_deref())?,
                None,
            )?;
        }
        Ok(())
    }

    /// The agent is stored before its holder starts, so that a crash between leaves no orphan.
    pub(super) fn launch_new(
        &mut self,
        agent: AgentRecord,
        is_resume: bool,
        environment: &Environment,
        instruct: impl FnOnce(&Self, AgentRecord) -> Result<()>,
    ) -> Result<AgentId> {
        let (id, project, planned) =
            (agent.id.clone(), agent.project.clone(), agent.details.worktree.clone());
        let started = self.store.atomically(|| {
            self.store.add_project(&project)?;
            let spec = self.prepare(agent, is_resume, environment)?;
            instruct(self, self.record(&id)?).map(|()| spec)
        });
        if let Err(error) = started.and_then(|spec| self.start_holder(&spec)) {
            let _ = std::fs::remove_dir_all(self.home.agent_folder(&id));
            discard_planned(&project, planned, environment);
            self.store.forget_agent(&id)?;
            return Err(error);
        }
        self.projects_changed = true;
        self.git_environments.launched(&id, environment);
        self.adopt(self.record(&id)?)?;
        Ok(id)
    }

    pub(super) fn resume(&mut self, agent: AgentRecord, environment: &Environment) -> Result<()> {
        ensure!(agent.life.stage().is_settled(), "{} is still running; stop it first", agent.name);
        refuse_while_completing(&agent)?;
        let spec = self.store.atomically(|| self.prepare(agent, true, environment))?;
        self.launch_again(&spec, environment)
    }

    /// For a forced resume. Only a person chooses another account.
    pub(super) fn switch_account(&self, agent: &mut AgentRecord, environment: &Environment) -> Result<()> {
        if self.store.actor() == Actor::User {
            account::switch(agent, &Config::load(self.home.config())?, environment);
        }
        Ok(())
    }

    /// Starts a launch that `prepare` has stored, in place of the one before.
    pub(super) fn launch_again(&mut self, spec: &HolderSpec, environment: &Environment) -> Result<()> {
        let id = &spec.agent;
        self.live.remove(id);
        let started = self.start_holder(spec);
        let (pane, folder) =
            (self.home.pane(id, spec.launch - 1), self.home.launch_folder(id, spec.launch - 1));
        let _ = Connection::open(&pane).and_then(|mut holder| holder.send(&ToHolder::Stop));
        std::thread::spawn(move || {
            pane.lock().wait_until_free();
            std::fs::remove_dir_all(folder)
        });
        if let Err(error) = started {
            let facts = [Fact::Ending { is_wanted: true }, Fact::Exited { code: None }];
            self.observe(id, Observation::new(Source::Process, "launch failed", facts).detail(Some(&error)))?;
            return Err(error);
        }
        self.git_environments.launched(id, environment);
        self.adopt(self.record(id)?)
    }

    /// Checks what can be checked and stores the agent as launched. Must run inside a transaction.
    pub(super) fn prepare(
        &self,
        mut agent: AgentRecord,
        is_resume: bool,
        environment: &Environment,
    ) -> Result<HolderSpec> {
        let is_plain = agent.kind == providers::ANY_COMMAND && agent.details.worktree.is_none();
        let config = self.or_last_sound(self.config_of(&agent.project), is_plain)?;
        let mut pane_environment = account::restore(&mut agent, &config, environment)?;
        if agent.details.started_by.as_ref().is_none_or(|actor| *actor == Actor::User) {
            agent.details.started_by = Some(self.store.actor());
        }
        let mut needs_setup = agent.life.is_setting_up;
        let mut warnings = Vec::new();
        let git_env =
            for_agent(environment.clone(), &agent.id).with_hook_timeout(config.workflow.check_timeout());
        agent.details.git_variables = Some(git_variables(environment));
        if let Some(planned) = &mut agent.details.worktree {
            let copy = config.workflow.git_settings().copy;
            let created =
                worktree::ensure(agent.project.as_ref(), planned, &copy, agent.task.is_some(), &git_env)
                    .context("cannot make its worktree")?;
            needs_setup |= created.is_some();
            warnings.extend(created.into_iter().flat_map(|created| created.warnings));
        }
        ensure!(
            Path::new(&agent.cwd).is_dir(),
            "the folder {} is gone; restore it, or start an agent elsewhere",
            agent.cwd
        );
        agent.launch += 1;
        agent.build.clone_from(&self.build.0);
        (agent.details.is_archived, agent.details.is_discovered, agent.details.visit) = (false, false, None);
        agent.details.has_tools |= gets_tools(&agent);
        agent.details.unmerged_files = None;

        pane_environment.remove(ACTOR_VARIABLE);
        let mut environment = pane_environment.for_pane(&agent.cwd);
        environment.set(Home::VARIABLE, self.home.root());
        environment.set(Identity::VARIABLE, format!("{}/{}", agent.id, agent.launch));
        environment.append_to_path(self.build.folder(&self.home));
        let folder = self.home.launch_folder(&agent.id, agent.launch);
        std::fs::create_dir_all(&folder)?;
        // What an agent changed under another provider is still its own.
        if agent.launch == 1 || !(is_resume || agent.life.had_turn) {
            self.record_baseline(&agent, || git_env);
        }
        let mut plan = self.plan(&agent, is_resume, &config, &environment, &folder)?;
        if let Some(setup) = config.workflow.setup.as_ref().filter(|_| needs_setup) {
            let top = agent.details.worktree.as_ref().map_or(&agent.cwd, |worktree| &worktree.path);
            plan.command.splice(
                ..0,
                [&*self.build.path(&self.home).to_string_lossy(), "set-up", top, setup].map(str::to_owned),
            );
            plan.facts.insert(1, Fact::SettingUp(true));
        }
        let launched = Observation::new(Source::Process, "launched", plan.facts).detail(Some(&agent.kind));
        plan.environment.into_iter().for_each(|(name, value)| environment.set(name, value));
        let pane = Spec {
            pane: self.home.pane(&agent.id, agent.launch),
            command: plan.command,
            folder: agent.cwd.clone().into(),
            environment: environment.into(),
            size: FIRST_SIZE,
            scrollback: config.terminal.scrollback,
            palette: config.palette(),
            notice_interrupts: providers::of(&agent.kind).interrupts_silently(),
            watchlist: watchlist(&config, &agent.kind),
        };
        let spec =
            HolderSpec { home: self.home.root().into(), agent: agent.id.clone(), launch: agent.launch, pane };
        store_observation(&self.store, agent, launched, Timestamp::now(), None)?;
        for warning in warnings {
            let warned = Observation::new(Source::Process, "worktree warning", []).detail(Some(warning));
            store_observation(&self.store, self.record(&spec.agent)?, warned, Timestamp::now(), None)?;
        }
        Ok(spec)
    }

    /// The provider's plan, with its program checked and its wrapper in place.
    pub(super) fn plan(
        &self,
        agent: &AgentRecord,
        is_resume: bool,
        config: &Config,
        environment: &Environment,
        folder: &Path,
    ) -> Result<Plan> {
        // The copy that its holder runs from is the one that is kept for it.
        let (provider, binary) = (providers::of(&agent.kind), &Build(agent.build.clone()).path(&self.home));
        let hook_command = &hook_command(binary, &self.home, &agent.id, agent.launch, &agent.kind)?;
        let tools =
            agent.details.has_tools.then(|| Tools::lay_out(folder, binary, environment)).transpose()?;
        let program = account::preset(agent, config)?.and_then(|preset| preset.command.as_ref());
        let program = program.map(|words| words.0.as_slice());
        let mut plan = provider.plan(&Launch {
            agent,
            program: program.unwrap_or(std::slice::from_ref(&agent.kind)),
            is_resume,
            config,
            environment,
            binary,
            folder,
            hook_command,
            tools: tools.as_ref(),
        })?;
        let mut how_to_install = provider.how_to_install();
        if let Some(program) = program {
            plan.command.splice(..1, program.iter().cloned());
            how_to_install = "check the `command` of its preset";
        }
        environment.check_program(&plan.command[0], &agent.cwd, how_to_install)?;
        plan.environment.extend(actor_in_pane(agent).agent_id().map(|id| (ACTOR_VARIABLE, id.into())));
        plan.command.splice(..0, std::mem::take(&mut plan.wrapper));
        plan.facts.insert(0, Fact::Launched);
        Ok(plan)
    }

    /// Under systemd each holder gets a scope, so that one memory kill cannot take the rest.
    fn start_holder(&self, spec: &HolderSpec) -> Result<()> {
        let binary = self.build.path(&self.home);
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        if let Some(runtime) = runtime.filter(|runtime| runtime.join("systemd/private").exists()) {
            let mut scoped = Command::new("systemd-run");
            scoped
                .args(["--user", "--scope", "--quiet", "--collect", "--"])
                .arg(&binary)
                .env("XDG_RUNTIME_DIR", runtime);
            match run_holder(scoped, spec) {
                Ok(outcome) => return outcome,
                Err(error) => tracing::warn!("starting a holder with no scope of its own: {error:#}"),
            }
        }
        run_holder(Command::new(binary), spec).context("the pane's holder did not start")?
    }

    /// Follows a holder that is running.
    pub(super) fn adopt(&mut self, mut agent: AgentRecord) -> Result<()> {
        if self.live.contains_key(&agent.id) {
            return Ok(());
        }
        let pane = self.home.pane(&agent.id, agent.launch);
        let pids = pane.pids().map(|pids| (Some(pids.child), Some(pids.holder))).unwrap_or_default();
        if pids != (agent.pid, agent.holder_pid) && !agent.details.is_discovered {
            (agent.pid, agent.holder_pid) = pids;
            self.store.save_agent(&agent)?;
        }
        self.live
            .insert(agent.id.clone(), Live { survey_at: Some(std::time::Instant::now()), ..Live::default() });
        self.changed_agents.insert(agent.id.clone());
        self.follow_visit(&agent);
        let sender = self.sender.clone();
        std::thread::spawn(move || {
            pane.lock().wait_until_free();
            let _ = sender.send(Message::PaneEnded { agent: agent.id, launch: agent.launch });
        });
        Ok(())
    }

    /// Its task, files and session stay its own.
    pub(super) fn pause(&mut self, agent: &AgentRecord) -> Result<()> {
        refuse_while_completing(agent)?;
        self.stop(agent)?;
        self.observe(&agent.id, Observation::new(Source::Process, "paused", [Fact::Paused]))
    }

    pub(super) fn stop(&mut self, agent: &AgentRecord) -> Result<()> {
        let pane = self.home.pane(&agent.id, agent.launch);
        if agent.life.stage().is_settled() {
            return Ok(());
        }
        has_pane(agent)?;
        match Connection::open(&pane).and_then(|mut holder| holder.send(&ToHolder::Stop)) {
            // A holder that has left its last screen is on its way out, though it still has the lock.
            Err(error) if pane.is_alive() && pane.last_screen().is_err() => {
                bail!("cannot reach the pane of {}: {error}", agent.name)
            }
            _ => self.observe(
                &agent.id,
                Observation::new(Source::Process, "stop requested", [Fact::Ending { is_wanted: true }]),
            ),
        }
    }
}

/// The outer error is a holder that never ran; the inner one a child that did not start.
fn run_holder(mut command: Command, spec: &HolderSpec) -> Result<Result<()>> {
    let mut holder = command.arg("holder").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let pipes = holder.stdin.take().zip(holder.stdout.take());
    std::thread::spawn(move || holder.wait());
    let (mut stdin, stdout) = pipes.context("it has no pipes")?;
    stdin.write_all(&serde_json::to_vec(spec)?)?;
    drop(stdin);
    let mut line = String::new();
    BufReader::new(stdout).read_line(&mut line)?;
    let failure: Option<String> = serde_json::from_str(&line).context("it ended at once")?;
    Ok(failure.map_or(Ok(()), |cause| Err(anyhow!("cannot start `{}`: {cause}", spec.pane.command[0]))))
}
