//! Handoffs, and carrying an agent's work over to another provider.

use anyhow::{Result, ensure};
use bridgeview_api::Location;
use bridgeview_api::payloads::{Briefing, Handoff};
use bridgeview_api::requests::{Continue, MakeHandoff, Spawn};
use bridgeview_git::Env;
use bridgeview_providers::{Environment, Registry};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Agent, AgentId, AgentRecord, PromptState, SessionId, Source, prompt};
use bridgeview_terminal::Pane;

use super::search::{self, agent_behind};
use crate::agents::git_env::{LazyEnv, git_env};
use crate::agents::launch::{self, Launch, gets_tools, spawn_one};
use crate::agents::observe::lose_typed_prompts;
use crate::agents::tasks;
use crate::agents::{account, prompts};
use crate::context::briefing::{CONTINUATION, as_background, extract_handoff};
use crate::context::handoff::{self, HandoffSource, MAX_SOURCES};
use crate::context::recall;
use crate::history::HistoryReader;
use crate::projects::config_of;
use crate::runtime::{Caller, Context, Handler, JobKind};

/// What the supervisor knows of a source, before any file is read.
struct UnreadSource {
    origin: HandoffSource,
    session: Option<SessionId>,
    pane: Option<Pane>,
    /// If it is an agent.
    git_env: Option<LazyEnv>,
}

impl UnreadSource {
    fn find(cx: &Context, name: &SessionId) -> Result<Self> {
        let Some(entry) = agent_behind(cx, name) else {
            return Ok(Self {
                origin: HandoffSource::default(),
                session: Some(name.clone()),
                pane: None,
                git_env: None,
            });
        };
        let agent = &entry.record;
        let task = agent.task.as_ref().map(|task| cx.store.task(task)).transpose()?;
        let origin = HandoffSource {
            name: agent.name.clone(),
            cwd: Some(agent.cwd.clone()),
            task: task.map(|task| format!("Task {}: {}", task.id, task.title)),
            ..HandoffSource::default()
        };
        // Before its first turn, a CLI's screen is all interface.
        let has_spoken = agent.life.had_turn || !cx.config().registry.describe(&agent.kind).has_history;
        Ok(Self {
            origin,
            session: entry.view.session_id.clone().filter(|_| has_spoken || agent.is_external()),
            pane: (has_spoken && !agent.is_external()).then(|| cx.home.pane(&agent.id, agent.launch)),
            git_env: Some(git_env(cx, agent)),
        })
    }

    fn read(self, reader: &HistoryReader) -> Result<(HandoffSource, Option<LazyEnv>)> {
        let mut origin = self.origin;
        let is_agent = self.git_env.is_some();
        match self.session.map(|id| reader.current_state(&id)) {
            Some(Ok(state)) => {
                let session = &state.transcript.session;
                let provider = Registry::built_in().find(&session.provider);
                let label = provider.map_or(&*session.provider, |provider| provider.describe().label);
                let own = format!("{label} session {} “{}”", session.id, session.title);
                origin.name = if is_agent { format!("{}, {own}", origin.name) } else { own };
                origin.cwd = origin.cwd.or(session.cwd.clone());
                origin.state = Some(state);
            }
            Some(Err(error)) if !is_agent => return Err(error),
            Some(Err(error)) => origin.failure = Some(format!("{error:#}")),
            None => {}
        }
        origin.screen =
            self.pane.and_then(|pane| pane.screen(true).ok()).map(|last| last.history).unwrap_or_default();
        Ok((origin, self.git_env))
    }
}

async fn make_handoff(cx: &Context, names: &[SessionId], environment: &Environment) -> Result<Handoff> {
    ensure!(
        (1..=MAX_SOURCES).contains(&names.len()),
        "a handoff has 1 to {MAX_SOURCES} sources, not {}",
        names.len()
    );
    let reader = search::reader(cx, names, environment).await?;
    let sources: Vec<_> = names.iter().map(|name| UnreadSource::find(cx, name)).collect::<Result<_>>()?;
    cx.run(JobKind::History, move |_| {
        let mut origins = Vec::<HandoffSource>::new();
        let mut git_envs = Vec::new();
        for source in sources {
            let (origin, git_env) = source.read(&reader)?;
            git_envs.extend(origin.cwd.clone().zip(git_env));
            origins.extend(origins.iter().all(|other| other.name != origin.name).then_some(origin));
        }
        handoff::compose(&origins, |place| match git_envs.iter().find(|(cwd, _)| *cwd == place.folder) {
            Some((_, of_agent)) => of_agent.get(),
            None => Env::new(std::env::vars_os()),
        })
    })
    .await
}

impl Handler for MakeHandoff {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Handoff> {
        make_handoff(cx, &self.sources, &caller.environment).await
    }
}

impl Handler for Continue {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Agent> {
        let Self { arguments, preset, .. } = self;
        let id = cx.store.find_agent(&self.agent)?.id;
        let kind = cx.config().find_kind(&self.kind)?.to_owned();
        ensure!(cx.takes_prompts(&kind), "a {kind} takes no prompt, and so no handoff");
        launch::until_launched(cx, &id).await?;
        // The last CLI may have failed to start, and then it knows less than the handoff that waits for it.
        let pending = cx.store.pending_prompts(&id)?;
        let mut queued = pending.iter().filter(|prompt| prompt.state == PromptState::Queued);
        let text = match queued.find_map(|prompt| extract_handoff(&prompt.text)) {
            Some(undelivered) => undelivered.to_owned(),
            None => make_handoff(cx, &[(&id).into()], &environment).await?.text,
        };
        let agent = cx.record(&id)?;
        let project = agent.project.clone();
        // A shell stays the user's, and a session elsewhere is not ours to end.
        let id = if agent.is_external()
            || agent.details.hosting.shell_job().is_some()
            || !cx.takes_prompts(&agent.kind)
        {
            let briefing = Briefing { attached: Some(text.clone()), ..Briefing::default() };
            let location = Location { project: agent.project, folder: agent.cwd };
            spawn_one(
                cx,
                Spawn { location, kind, arguments, preset, briefing, ..Spawn::default() },
                None,
                environment,
            )
            .await?
        } else {
            let mut draft = AgentRecord { kind, arguments, ..agent };
            account::choose(&mut draft, preset.as_deref(), &config_of(cx, &project)?, &environment)?;
            change_provider(cx, draft, &text, environment).await.map(|()| id)?
        };
        if let Err(error) = cx.run(JobKind::Files, move |_| recall::save(&project, Some(&text))).await {
            cx.report(format!("The handoff was not saved as the recall: {error:#}"));
        }
        cx.view(&id).await
    }
}

/// The agent keeps its name, task, worktree and place.
async fn change_provider(
    cx: &Context,
    draft: AgentRecord,
    handoff: &str,
    environment: Environment,
) -> Result<()> {
    let id = draft.id.clone();
    let time = cx.clock.time();
    let has_tools = gets_tools(&cx.config().registry, &draft);
    let guidance = tasks::guidance(cx, &draft, has_tools);
    let background = format!("{CONTINUATION}\n\n{}", as_background(handoff));
    let first = match &draft.task {
        Some(task) => prompt::for_task(&cx.store.task(task)?, guidance, Some(&background))?,
        None => prompt::as_plain_text(&background)?,
    };
    let edit = Box::new(move |agent: &mut AgentRecord| {
        agent.kind = draft.kind.clone();
        agent.arguments = draft.arguments.clone();
        agent.details.account.clone_from(&draft.details.account);
        agent.details.has_tools = has_tools;
        // An agent that has exited takes no other facts.
        for fact in [Fact::Launched, Fact::Replaced] {
            agent.life.apply(&fact, Source::Process, time);
        }
    });
    let instruct = Box::new(move |cx: &Context, id: &AgentId, _| queue_first(cx, id, &first));
    Launch { edit, instruct, ..Launch::fresh(environment) }.start_again(cx, &id).await
}

/// Prompts that were waiting come after it.
fn queue_first(cx: &Context, id: &AgentId, text: &str) -> Result<()> {
    lose_typed_prompts(cx, id)?;
    let mut waiting = cx.store.pending_prompts(id)?;
    waiting.retain(|prompt| prompt.state == PromptState::Queued);
    waiting
        .iter()
        .try_for_each(|prompt| cx.store.set_prompt_state(&prompt.id, PromptState::Cancelled, None))?;
    prompts::queue(cx, id, text, None)?;
    for prompt in waiting.iter().filter(|prompt| extract_handoff(&prompt.text).is_none()) {
        cx.store.queue_prompt(id, &prompt.text, prompt.task.as_ref())?;
    }
    Ok(())
}
