//! A launch, as a stored state machine: plan, create the worktree, prepare, and start the holder.
//!
//! Each step is stored before it begins, with what it is about to create. A launch needs its client's
//! environment, which is never stored, so one that is interrupted before its last step is undone.

mod fork;
mod holder;
mod options;
mod prepare;
mod remote;
mod spawn;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::payloads::Briefing;
use bridgeview_api::{Error, ErrorCode};
use bridgeview_git::{AgentCheckout, Cancel, Checkout, Env, Settings, main_checkout, worktree};
use bridgeview_providers::{ANY_COMMAND, Environment, Observation};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Actor, AgentId, AgentRecord, EventKind, FollowedPullRequest, Hosting, LaunchStep, Launching, PaneRole,
    Worktree,
};

pub use self::options::{SystemTheme, palette};
use self::prepare::{Inputs, Prepared};
pub use self::prepare::{actor_in_pane, gets_tools, plan_command};
pub use self::spawn::{AutoStart, spawn_one};
use super::checkouts::refuse_while_removing;
use super::git_env::{GitEnvironments, for_agent, git_env};
use super::observe::{amend, observe, save_with};
use super::panes::{self, refuse_while_completing};
use super::ports::{PORT_VARIABLE, PROJECT_VARIABLE, Ports};
use super::{account, retention};
use crate::context::mask;
use crate::projects::{self, config_of, or_last_valid};
use crate::runtime::{Changes, Context, Job, JobKind, Service};

/// The launches that this supervisor runs or undoes.
#[derive(Default)]
pub struct Launches(HashMap<AgentId, Cancel>);

impl Service for Launches {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            if !agent.is_launching() {
                // The last supervisor may have ended between starting one pane and stopping the one before.
                if changes.is_full && agent.launch > 1 && cx.home.pane(&agent.id, agent.launch - 1).is_alive()
                {
                    end_replaced_pane(cx, agent.id.clone(), agent.launch - 1);
                }
            } else if !self.0.contains_key(&agent.id) {
                self.0.insert(agent.id.clone(), Cancel::default());
                let id = agent.id.clone();
                cx.spawn(async move |cx| {
                    let recovered = recover(cx, &id).await;
                    cx.service::<Self>().0.remove(&id);
                    recovered
                });
            }
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.0.is_empty()
    }
}

#[derive(Default)]
pub struct NewWorktree {
    /// Where there can be none, the agent shares its checkout.
    pub is_optional: bool,
    pub base: Option<String>,
    pub branch: Option<String>,
    /// The checkout whose commits and uncommitted files it gets.
    pub copy_of: Option<AgentCheckout>,
    /// The commit that it starts from, in place of the base's tip.
    pub start: Option<String>,
}

/// Gets the background of the first prompt. It runs in the transaction that stores the agent as launched.
pub type Instruct = Box<dyn FnOnce(&Context, &AgentId, Option<String>) -> Result<()>>;

pub struct Launch {
    pub environment: Environment,
    pub is_resume: bool,
    pub new_worktree: Option<NewWorktree>,
    /// With the user's own first prompt, if any.
    pub briefing: Option<(Briefing, Option<String>)>,
    /// What this launch changes in the record. A launch that is undone changes nothing.
    pub edit: Box<dyn Fn(&mut AgentRecord)>,
    pub instruct: Instruct,
}

impl Launch {
    pub fn fresh(environment: Environment) -> Self {
        Self {
            environment,
            is_resume: false,
            new_worktree: None,
            briefing: None,
            edit: Box::new(|_| {}),
            instruct: Box::new(|_, _, _| Ok(())),
        }
    }

    pub fn resume(environment: Environment) -> Self {
        Self { is_resume: true, ..Self::fresh(environment) }
    }

    /// Stores a new agent, which shows at once, and returns when its program has started. `claim` runs
    /// in the transaction that stores it.
    pub async fn start_new(
        self,
        cx: &Context,
        mut agent: AgentRecord,
        claim: impl FnOnce(&AgentId) -> Result<()>,
    ) -> Result<AgentId> {
        refuse_while_closing(cx)?;
        agent.details.launching = Some(Launching { is_first: true, ..Launching::default() });
        agent.life.since = cx.clock.time();
        cx.store.atomically(|| {
            cx.store.add_project(&agent.project)?;
            cx.store.save_agent(&agent)?;
            claim(&agent.id)
        })?;
        self.run(cx, &agent.id).await.map(|()| agent.id)
    }

    /// For an agent that has run before. If it still runs, the new program takes the old one's place.
    pub async fn start_again(self, cx: &Context, id: &AgentId) -> Result<()> {
        let agent = cx.record(id)?;
        ensure!(!agent.is_launching(), "{} is being launched already", agent.name);
        ensure!(
            !self.is_resume || agent.stage().is_settled() || agent.life.is_asleep(),
            "{} is still running; stop it first",
            agent.name
        );
        refuse_while_completing(&agent)?;
        refuse_while_removing(cx, &agent)?;
        refuse_while_closing(cx)?;
        amend(cx, id, |details| details.launching = Some(Launching::default()))?;
        self.run(cx, id).await
    }

    async fn run(self, cx: &Context, id: &AgentId) -> Result<()> {
        let cancel = Cancel::default();
        cx.service::<Launches>().0.insert(id.clone(), cancel.clone());
        let env = for_agent(self.environment.clone(), id);
        let result = self.take_steps(cx, id, &cancel).await;
        if let Err(error) = &result {
            cx.retry_on_error(roll_back(cx, id, move || env, error).await);
        }
        cx.service::<Launches>().0.remove(id);
        result.map_err(
            |error| if cancel.is_cancelled() { anyhow::anyhow!("the launch was stopped") } else { error },
        )
    }

    async fn take_steps(self, cx: &Context, id: &AgentId, cancel: &Cancel) -> Result<()> {
        let Self { environment, is_resume, mut new_worktree, briefing, edit, instruct } = self;
        let job = || Job::from(JobKind::Launch).cancelled_by(cancel);
        let mut draft = cx.record(id)?;
        edit(&mut draft);
        projects::refresh(cx, &draft.project)?;
        let is_plain =
            draft.kind == ANY_COMMAND && draft.details.worktree.is_none() && new_worktree.is_none();
        let config = or_last_valid(cx, config_of(cx, &draft.project), is_plain)?;
        let pane_environment = account::restore(&mut draft, &config, &environment)?;
        if draft.details.started_by.as_ref().is_none_or(|actor| *actor == Actor::User)
            && !draft.life.is_asleep()
        {
            draft.details.started_by = Some(cx.store.actor());
        }
        let env = for_agent(environment.clone(), id)
            .with_hook_timeout(config.workflow.check_timeout())
            .with_cancel(cancel.clone());
        let mut continued = None;
        if let Some(wish) = &mut new_worktree {
            continued = remote::pull_request_of_task(cx, &draft, &env).await?;
            if let Some(FollowedPullRequest { request, .. }) = &continued {
                let (base, start) = (Some(request.base.name.clone()), Some(request.head.clone()));
                *wish = NewWorktree { base, start, ..NewWorktree::default() };
            }
            match plan_worktree(cx, &draft, wish, &env).await {
                Ok((mut planned, cwd)) => {
                    continued
                        .iter()
                        .for_each(|followed| remote::continue_pull_request(&mut planned, followed));
                    (draft.details.worktree, draft.cwd) = (Some(planned), cwd)
                }
                Err(error) if !wish.is_optional || cancel.is_cancelled() => return Err(error),
                Err(cause) if Checkout::around(&main_checkout(draft.cwd.as_ref())).is_some() => {
                    cx.report(format!("{} shares your checkout: {cause}", draft.name))
                }
                Err(_) => {}
            }
        }

        let is_dev_server = draft.details.companion.as_ref().is_some_and(|it| it.role == PaneRole::Run);
        if draft.details.worktree.is_some() || (is_dev_server && draft.details.port.is_none()) {
            draft.details.port = Some(cx.service::<Ports>().for_launch(cx, &draft)?);
        }
        let env = env
            .with_variable(PORT_VARIABLE, draft.details.port)
            .with_variable(PROJECT_VARIABLE, Some(main_checkout(draft.project.as_ref()).display()));

        let is_fork = new_worktree.as_ref().is_some_and(|wish| wish.copy_of.is_some());
        let mut created = None;
        if let Some(mut own) = draft.details.worktree.clone() {
            let project = draft.project.clone();
            let planned = own.clone();
            let own_env = env.clone();
            let inspect = move |_: &_| {
                Ok((
                    Path::new(&planned.path).exists(),
                    worktree::has_branch(project.as_ref(), &planned, &own_env)?,
                ))
            };
            let (has_folder, has_branch) =
                cx.run(job(), inspect).await.context("cannot make its worktree")?;
            if !own.branch.ends_with(id.as_str()) {
                refuse_taken_branch(cx, &draft, &own)?;
            }
            ensure!(
                !(new_worktree.is_some() && has_branch && !own.is_users_branch),
                "the branch {} has just been made by another program; start the agent again",
                own.branch
            );
            // The agent's own branch went with its worktree, so one of that name now is somebody else's.
            own.is_users_branch |= has_branch && !own.exists && !has_folder;
            update(cx, id, |launching| {
                launching.step = LaunchStep::Worktree;
                launching.new_worktree = (!has_folder).then(|| own.clone());
                launching.has_new_branch = !has_branch;
            })?;
            let project = draft.project.clone();
            let recovers = draft.task.is_some();
            let env = env.clone();
            let Settings { copy, opens_pull_request, .. } = config.workflow.git_settings();
            let start = remote::starting_point(cx, &draft, opens_pull_request)?;
            let starts_at_base = !(has_branch || recovers && own.recovery.is_some());
            let folder = cx.home.agent_folder(id);
            let ensure = move |_: &_| {
                let env = after_earlier_processes(env, &folder)?;
                let mut warnings = Vec::new();
                let created = match new_worktree.unwrap_or_default() {
                    NewWorktree { copy_of: Some(original), .. } => {
                        original.fork_into(&mut own, &env).map(Some)
                    }
                    NewWorktree { start: Some(commit), .. } => {
                        worktree::create_at(project.as_ref(), &mut own, &commit, &copy, &env)
                    }
                    _ => {
                        if starts_at_base {
                            warnings = start.choose(project.as_ref(), &mut own, &env)?;
                        }
                        worktree::ensure(project.as_ref(), &mut own, &copy, recovers, &env)
                    }
                };
                created.map(|created| (own, created, warnings))
            };
            let made = cx
                .run(Job::from(JobKind::Checkout).cancelled_by(cancel), ensure)
                .await
                .context("cannot make its worktree")?;
            draft.details.worktree = Some(made.0);
            created = made.1;
            made.2.iter().for_each(|warning| cx.report(format!("{}: {warning}", draft.name)));
            // The user would otherwise take the copy for complete.
            for warning in created.iter().filter(|_| is_fork).flat_map(|created| &created.warnings) {
                cx.report(format!("{}: {warning}", draft.name));
            }
            update(cx, id, |launching| launching.step = LaunchStep::Prepare)?;
        } else if draft.launch == 0 {
            remote::warn_of_missing_work(cx, &draft, &env).await?;
        }

        let task = draft.task.as_ref().map(|task| cx.store.task(task)).transpose()?;
        let needs_setup = draft.life.is_setting_up || created.is_some();
        let inputs = Inputs {
            home: cx.home.clone(),
            build: cx.build.clone(),
            palette: palette(cx),
            config,
            agent: draft,
            is_resume,
            needs_setup,
            pane_environment,
            environment: environment.clone(),
            env,
            briefing,
            task,
        };
        let Prepared { agent: prepared, spec, facts, background } =
            cx.run(job(), |_| inputs.prepare()).await?;
        ensure!(!cancel.is_cancelled(), "it was cancelled");
        cx.store.atomically(|| {
            let mut agent = cx.record(id)?;
            edit(&mut agent);
            take_launch_fields(&mut agent, prepared);
            agent.details.pull_request = continued.or(agent.details.pull_request);
            let kind = if agent.life.is_asleep() { EventKind::Woken } else { EventKind::Launched };
            let launched = Observation::own(kind, facts).detail(Some(&agent.kind));
            save_with(cx, agent, launched)?;
            for warning in created.into_iter().flat_map(|created| created.warnings) {
                observe(cx, id, Observation::own(EventKind::WorktreeWarning, []).detail(Some(warning)))?;
            }
            update(cx, id, |launching| launching.step = LaunchStep::Start)?;
            instruct(cx, id, background)
        })?;
        cx.service::<GitEnvironments>().launched(id, &environment);

        let binary = cx.build.path(&cx.home);
        let mut holder = cx.run(JobKind::Launch, move |_| holder::start(&binary, &spec)).await?;
        cx.spawn(async move |cx| cx.run(JobKind::Wait, move |_| Ok(holder.wait().map(drop)?)).await);
        // Its program runs now, so a failure to store that must not undo the launch.
        cx.retry_on_error(finish(cx, id));
        Ok(())
    }
}

/// Git cannot tell yet that another launch is about to check the branch out.
fn refuse_taken_branch(cx: &Context, agent: &AgentRecord, wanted: &Worktree) -> Result<()> {
    let mut others = cx.store.agents()?;
    others.retain(|other| other.id != agent.id && other.project == agent.project);
    for other in others {
        let planned = other.details.launching.and_then(|launching| launching.new_worktree);
        let held = planned.or(other.details.worktree.filter(|worktree| worktree.exists));
        ensure!(
            held.is_none_or(|held| held.branch != wanted.branch),
            "{} works on the branch {}",
            other.name,
            wanted.branch
        );
    }
    Ok(())
}

/// A shutdown stops only the agents that were there when it began.
pub fn refuse_while_closing(cx: &Context) -> Result<()> {
    ensure!(
        !cx.is_closing(),
        Error::new(ErrorCode::Unavailable, "the supervisor is shutting down; try again")
    );
    Ok(())
}

/// A killed supervisor's git and hooks run on for a moment, and could write into a worktree that is being removed.
fn after_earlier_processes(env: Env, agent_folder: &Path) -> Result<Env> {
    std::fs::create_dir_all(agent_folder)?;
    env.locked(&agent_folder.join("worktree.lock"))
}

/// The rest of the record may have changed while the launch was prepared.
fn take_launch_fields(agent: &mut AgentRecord, prepared: AgentRecord) {
    let AgentRecord { cwd, launch, build, details: new, .. } = prepared;
    agent.cwd = cwd;
    agent.launch = launch;
    agent.build = build;
    agent.pid = None;
    agent.holder_pid = None;
    let details = &mut agent.details;
    details.account = new.account;
    details.worktree = new.worktree;
    details.port = new.port;
    details.git_variables = new.git_variables;
    details.started_by = new.started_by;
    details.has_tools = new.has_tools;
    details.is_archived = false;
    details.unmerged_files = None;
    if details.hosting.tmux().is_none() {
        details.hosting = Hosting::Pane;
    }
}

fn update(cx: &Context, id: &AgentId, change: impl FnOnce(&mut Launching)) -> Result<()> {
    amend(cx, id, |details| change(details.launching.get_or_insert_default()))
}

/// Returns the title of the agent's task, or else of its session, or else its name.
fn title_of(cx: &Context, agent: &AgentRecord) -> Result<String> {
    let task = agent.task.as_ref().map(|task| cx.store.task(task)).transpose()?;
    Ok(task.map(|task| task.title).or(agent.life.title.clone()).unwrap_or(agent.name.clone()))
}

/// Names a worktree without making it. Returns it with the agent's folder in it.
pub async fn plan_worktree(
    cx: &Context,
    agent: &AgentRecord,
    wish: &NewWorktree,
    env: &Env,
) -> Result<(Worktree, String)> {
    // Work that is started from another agent's worktree is bound for the same branch as that.
    let around = cx
        .board()
        .agents()
        .filter_map(|other| other.worktree.clone())
        .find(|other| Path::new(&agent.cwd).starts_with(&other.path));
    let origin = around.map_or(agent.cwd.clone(), |other| other.origin);
    let title = title_of(cx, agent)?;
    let config = or_last_valid(cx, config_of(cx, &agent.project), true)?;
    let branches = worktree::Branches {
        // A branch's name may be pushed, and a prompt may hold a key.
        generated: worktree::branch_name(config.workflow.branch_prefix(), &mask(&title), &agent.id),
        chosen: wish.branch.clone(),
        base: wish.base.clone(),
    };
    let root = cx.home.worktrees();
    let project = agent.project.clone();
    let env = env.clone();
    cx.run(JobKind::Launch, move |_| worktree::plan(&root, project.as_ref(), origin.as_ref(), branches, &env))
        .await
}

/// From here on the agent's pane is followed as any other, and the launch before is ended.
fn finish(cx: &Context, id: &AgentId) -> Result<()> {
    let mut agent = cx.record(id)?;
    if let Some(pids) = cx.home.pane(id, agent.launch).pids() {
        agent.pid = Some(pids.child);
        agent.holder_pid = Some(pids.holder);
    }
    agent.details.launching = None;
    cx.store.save_agent(&agent)?;
    if agent.launch > 1 {
        end_replaced_pane(cx, id.clone(), agent.launch - 1);
    }
    Ok(())
}

fn end_replaced_pane(cx: &Context, id: AgentId, launch: u32) {
    cx.spawn(async move |cx| {
        panes::end_holder(cx, &id, launch).await?;
        panes::wait_for_end(cx, &id, launch).await?;
        let folder = cx.home.launch_folder(&id, launch);
        if let Err(error) = cx.run(JobKind::Files, move |_| Ok(std::fs::remove_dir_all(folder)?)).await {
            tracing::warn!("cannot remove the folder of an earlier launch of {id}: {error:#}");
        }
        Ok(())
    });
}

/// For a launch that an earlier supervisor began, or that this one could not finish.
async fn recover(cx: &Context, id: &AgentId) -> Result<()> {
    let Some(agent) = cx.store.agent(id)? else { return Ok(()) };
    match agent.details.launching.as_ref().map(|launching| launching.step) {
        None => Ok(()),
        // All is stored. If its holder did not start, the agent is cut off as after a crash, and can be resumed.
        Some(LaunchStep::Start) => {
            let pane = cx.home.pane(id, agent.launch);
            cx.run(JobKind::Launch, move |_| holder::wait_for_pids(&pane)).await?;
            finish(cx, id)
        }
        Some(_) => {
            cx.report(format!(
                "The launch of {} was interrupted, and has been undone. Start it again",
                agent.name
            ));
            let env = git_env(cx, &agent);
            roll_back(cx, id, move || env.get(), &anyhow::anyhow!("it was interrupted")).await
        }
    }
}

async fn roll_back(
    cx: &Context,
    id: &AgentId,
    env: impl FnOnce() -> Env + Send + 'static,
    cause: &anyhow::Error,
) -> Result<()> {
    let agent = cx.record(id)?;
    let Launching { step, is_first, new_worktree, has_new_branch } =
        agent.details.launching.unwrap_or_default();
    if step == LaunchStep::Start && !is_first {
        // Its record has the new launch and the worktree already, so it ends as that launch.
        let facts = [Fact::Ending { is_wanted: true }, Fact::Exited { code: None }];
        observe(cx, id, Observation::own(EventKind::LaunchFailed, facts).detail(Some(cause)))?;
        return finish(cx, id);
    }
    if let Some(created) = new_worktree {
        update(cx, id, |launching| launching.step = LaunchStep::RollBack)?;
        let path = created.path.clone();
        let folder = cx.home.agent_folder(id);
        let discard = move |_: &_| {
            let env = after_earlier_processes(env(), &folder)?;
            worktree::discard_unused(agent.project.as_ref(), &created, has_new_branch, &env)
        };
        if let Err(error) = cx.run(JobKind::Launch, discard).await {
            cx.report(format!("The worktree of a launch that failed is still at {path}: {error:#}"));
        }
    }
    if is_first { retention::remove(cx, id) } else { amend(cx, id, |details| details.launching = None) }
}

/// Returns the agent once no launch of it is under way.
pub async fn until_launched(cx: &Context, id: &AgentId) -> Result<AgentRecord> {
    while cx.record(id)?.is_launching() {
        until_board_shows_no_launch(cx, id).await;
    }
    cx.record(id)
}

/// Returns once its launch, if it has one, has been undone or has started its program.
pub async fn cancel(cx: &Context, id: &AgentId) {
    cx.service::<Launches>().0.get(id).map(Cancel::cancel);
    until_board_shows_no_launch(cx, id).await;
}

async fn until_board_shows_no_launch(cx: &Context, id: &AgentId) {
    let own = id.clone();
    cx.until(None, move |cx| cx.board().agent(&own).is_none_or(|agent| agent.launching.is_none())).await;
}

#[cfg(test)]
mod tests {
    use bridgeview_api::requests::{SendPrompt, Spawn};
    use bridgeview_store::{NewTask, Stage, TaskId, TaskStatus};

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::{PROJECT, Rig};

    fn rig() -> Rig {
        Rig::new(
            Services::default()
                .with(GitEnvironments::default())
                .with(Ports::default())
                .with(SystemTheme::default())
                .with(Launches::default()),
        )
    }

    fn planned() -> Worktree {
        Worktree { path: "/nowhere/worktree".into(), branch: "bridgeview/a".into(), ..Worktree::default() }
    }

    fn spawn(task: &TaskId) -> Spawn {
        let location = bridgeview_api::Location::of_project(&PROJECT.into());
        Spawn {
            location,
            kind: "exec".into(),
            count: 1,
            name: Some("Ada".into()),
            task: Some(task.clone()),
            ..Spawn::default()
        }
    }

    fn only_agent(rig: &Rig) -> Option<bridgeview_store::Agent> {
        rig.cx.board().agents().next().cloned()
    }

    #[test]
    fn the_card_shows_each_step_and_a_failure_leaves_nothing() {
        let mut rig = rig();
        let task = rig.task(NewTask::default());
        let reply = rig.request(spawn(&task));
        let shown = only_agent(&rig).unwrap();
        assert_eq!(
            (shown.stage, shown.launching, shown.task),
            (Stage::Starting, Some(LaunchStep::Plan), Some(task.clone()))
        );

        rig.finish(JobKind::Launch, Ok((planned(), planned().path)));
        rig.finish(JobKind::Launch, Ok((false, false)));
        assert_eq!(only_agent(&rig).unwrap().launching, Some(LaunchStep::Worktree));
        let prompt = rig.request(SendPrompt { agent: "Ada".into(), text: "Go".into() });
        rig.finish::<()>(JobKind::Checkout, Err(anyhow::anyhow!("no room")));
        assert_eq!(only_agent(&rig).unwrap().launching, Some(LaunchStep::RollBack));
        assert!(reply.borrow().is_none() && prompt.borrow().is_none());

        rig.finish(JobKind::Launch, Ok(()));
        assert!(format!("{:#}", reply.take().unwrap().unwrap_err()).contains("no room"));
        assert!(prompt.take().unwrap().is_err(), "a prompt is never taken and then lost");
        assert_eq!((only_agent(&rig), rig.cx.store.task(&task).unwrap().status), (None, TaskStatus::Open));
    }

    #[test]
    fn an_interrupted_resume_is_undone_and_leaves_the_agent_as_it_was() {
        let mut rig = rig();
        let id = rig.agent(&[Fact::Exited { code: Some(3) }]);
        let before = rig.view(&id);
        rig.turn(|cx| {
            update(cx, &id, |launching| {
                launching.step = LaunchStep::Worktree;
                launching.new_worktree = Some(planned());
            })
        });
        rig.finish(JobKind::Launch, Ok(()));
        assert_eq!(rig.view(&id), before);
        assert!(rig.cx.problems()[0].contains("interrupted"));
    }

    #[test]
    fn a_launch_that_was_interrupted_in_its_last_step_is_kept() {
        let mut rig = rig();
        let id = rig.agent(&[]);
        let last = Launching {
            step: LaunchStep::Start,
            is_first: true,
            new_worktree: Some(planned()),
            has_new_branch: true,
        };
        rig.turn(|cx| update(cx, &id, |launching| *launching = last));
        rig.finish(JobKind::Launch, Ok(()));
        assert_eq!((rig.view(&id).launching, rig.running(JobKind::Launch)), (None, 0));
    }

    #[test]
    fn a_replaced_pane_that_still_runs_is_stopped_by_the_next_supervisor() {
        let mut rig = rig();
        let id = rig.agent(&[]);
        rig.turn(|cx| Ok(cx.store.save_agent(&AgentRecord { launch: 2, ..cx.record(&id)? })?));
        rig.restart_services();
        assert_eq!(rig.running(JobKind::Holder), 0);
        let _lock = rig.cx.home.pane(&id, 1).lock().take().unwrap();
        rig.restart_services();
        assert_eq!(rig.running(JobKind::Holder), 1);
    }

    #[test]
    fn nothing_is_launched_once_a_shutdown_has_begun() {
        let mut rig = rig();
        let task = rig.task(NewTask::default());
        rig.cx.set_closing(true);
        assert!(rig.request(spawn(&task)).take().unwrap().is_err());
        assert_eq!(only_agent(&rig), None);
    }
}
