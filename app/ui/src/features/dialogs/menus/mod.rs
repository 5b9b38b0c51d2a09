//! What each picker offers.

mod approval;
mod context;
mod hosts;
mod reading;
mod work;

use bridgeview_api::Command;
use bridgeview_api::requests::{
    AcceptTask, Assign, CancelPrompt, CloseTask, EditTask, Pause, ReleaseTask, ReopenTask, Snooze, Spawn,
    Stop,
};
use bridgeview_store::files::FileSet;
use bridgeview_store::{Agent, Decision, PromptState, Stage, Task, TaskChange, TaskId, TaskStatus};
use egui::Align2;

pub use self::approval::{approve, choose_base};
pub use self::context::{
    confirm_cancel, context, continue_in, folder_gone, kinds, live_elsewhere, note, notes, periods,
};
pub use self::hosts::{host, hosts, tmux};
pub use self::reading::{read_summary, read_task};
pub use self::work::{auto, confirm_removal, imported, trust, worktrees};
use super::picker::{Item, Picker};
use crate::actions::{self, Action};
use crate::features::Features;
use crate::features::wording::{
    can_be_cancelled, capitalized, is_blocked_by_user, names, proposal, stage_name, stays_in_checkout,
    why_not_ready,
};
use crate::scene::{Intent, Launch, LaunchWarning, Region, Scene, View};

/// A session that has used more than this share of its context is not recommended for another task.
const MAX_REUSE_CONTEXT_SHARE: f32 = 0.5;
const IN_CHECKOUT: &str = "it works in your checkout, with no worktree";

fn action_item(scene: &Scene<'_, Features>, action: Action) -> Item {
    let agent = scene.agent_for(action);
    let has_ended = agent.is_some_and(|agent| agent.stage.is_settled());
    let has_pane = agent.is_some_and(|agent| !agent.discovered);
    let is_live = has_pane && !has_ended;
    let (is_about_agent, is_available) = match action {
        Action::Interrupt => (
            true,
            is_live && agent.is_some_and(|agent| matches!(agent.stage, Stage::Working | Stage::NeedsInput)),
        ),
        Action::Resume | Action::Archive => (true, has_ended),
        Action::ResumeAll => (false, !scene.cut_off().is_empty()),
        Action::Snooze | Action::AnswerAlike | Action::StartOver => {
            (false, scene.state.focus.region() == Region::Queue)
        }
        Action::Attach | Action::Assign | Action::Zoom if scene.state.layout.view == View::Tasks => {
            (false, true)
        }
        Action::FollowUp | Action::Assign => {
            (true, is_live && agent.is_some_and(|agent| agent.takes_prompts))
        }
        Action::Attach | Action::Stop | Action::Pause => (true, is_live),
        Action::Find => (false, is_live || matches!(scene.state.layout.view, View::Tasks | View::History)),
        Action::Handoff if scene.state.layout.view == View::History => (false, true),
        Action::Period => (false, scene.state.layout.view == View::History),
        Action::Diff
        | Action::Approve
        | Action::Shell
        | Action::Editor
        | Action::Handoff
        | Action::Continue => (true, agent.is_some()),
        Action::SendFailure => (
            true,
            is_live && agent.is_some_and(|agent| agent.failure().is_some() && !is_blocked_by_user(agent)),
        ),
        Action::CancelMerge => (true, agent.is_some_and(can_be_cancelled)),
        Action::SendComments => (
            true,
            agent
                .and_then(|agent| scene.own.reviews.get(&agent.id))
                .is_some_and(|review| review.comments().next().is_some()),
        ),
        Action::Zoom | Action::MoveEarlier | Action::MoveLater => (true, has_pane),
        Action::Menu | Action::Edit => (scene.state.layout.view != View::Tasks, scene.selected().is_some()),
        _ => (false, true),
    };
    let hint = agent.filter(|_| is_about_agent).map_or("", |agent| &agent.name);
    Item {
        key: scene.keymap.hint(action),
        ..Item::new(action.label(), hint, is_available.then_some(Intent::Action(action)))
    }
}

fn start_items(scene: &Scene<'_, Features>, task: Option<&Task>) -> Vec<Item> {
    let launchers =
        scene.config.launchers().into_iter().filter(|launcher| task.is_none() || launcher.takes_prompts);
    launchers
        .map(|launcher| {
            let label = match (launcher.lacks_command(), launcher.takes_prompts) {
                (true, _) => format!("New {}…", launcher.label.to_lowercase()),
                (false, true) => format!("New {} agent", launcher.label),
                (false, false) => format!("New {}", launcher.label.to_lowercase()),
            };
            Item::new(label, "", Intent::Start { launcher, count: 1, task: task.map(|task| task.id.clone()) })
        })
        .collect()
}

fn agent_hint(scene: &Scene<'_, Features>, agent: &Agent) -> String {
    let title = scene.task_of(agent).map(|task| &task.title).or(agent.title.as_ref());
    format!(
        "{} · {}",
        if agent.archived { "Archived" } else { stage_name(agent) },
        title.map_or("No task", |title| title)
    )
}

fn task_hint(task: &Task) -> String {
    format!("P{} · {}", task.priority, task.id.qualified())
}

pub fn palette(scene: &mut Scene<'_, Features>) {
    let is_listed = |action: &Action| {
        !matches!(action, Action::Palette | Action::AttachNumber(_) | Action::Move(_) | Action::NextRegion)
    };
    let mut items: Vec<_> = actions::all()
        .map(|entry| entry.action)
        .filter(is_listed)
        .map(|action| action_item(scene, action))
        .collect();
    items.extend(start_items(scene, None));
    items.extend(
        scene
            .config
            .launchers()
            .into_iter()
            .filter(|launcher| scene.config.registry.get(&launcher.kind).tools().is_some())
            .map(|launcher| {
                let spawn = Spawn {
                    location: scene.state.target(),
                    kind: launcher.kind,
                    arguments: launcher.arguments,
                    preset: launcher.preset,
                    count: 1,
                    lead: true,
                    ..Spawn::default()
                };
                Item::new(
                    format!("New {} lead agent", launcher.label),
                    "it can start and direct others",
                    Intent::Command(Command::Spawn(spawn)),
                )
            }),
    );
    items.extend(
        scene
            .snapshot
            .agents
            .iter()
            .map(|agent| Item::new(&agent.name, agent_hint(scene, agent), Intent::Open(agent.id.clone()))),
    );
    let tasks = scene.snapshot.tasks.iter().filter(|task| task.status != TaskStatus::Closed);
    items
        .extend(tasks.map(|task| Item::new(&task.title, task_hint(task), Intent::TaskMenu(task.id.clone()))));
    Picker { searches: Some(context::searches), ..Picker::new("Commands, agents and tasks", items) }
        .searchable()
        .open(scene);
}

pub fn new_agent(scene: &mut Scene<'_, Features>) {
    let mut items = start_items(scene, None);
    items.extend(
        [Action::NewWithContext, Action::Tmux, Action::NewTask].map(|action| action_item(scene, action)),
    );
    let title = format!("In {}", scene.target_name());
    let note = Some("Enter starts one. A digit starts a grid of that many.".into());
    Picker { corner: Some(Align2::RIGHT_TOP), note, ..Picker::new(title, items) }.open(scene);
}

pub fn placeholder(scene: &mut Scene<'_, Features>) {
    Picker { is_placeholder: true, ..Picker::new("Looking…", Vec::new()) }.open(scene);
}

pub fn projects(scene: &mut Scene<'_, Features>) {
    let each = scene.snapshot.projects.iter().map(|project| {
        Item::new(
            scene.snapshot.project_name(&project.path),
            project.path.qualified(),
            Intent::Project(Some(project.path.clone())),
        )
    });
    let items = [Item::new("All projects", "", Intent::Project(None))].into_iter().chain(each).chain([
        Item::new("Open a folder…", "", Intent::AskForFolder(None)),
        action_item(scene, Action::Hosts),
    ]);
    Picker { corner: Some(Align2::LEFT_TOP), ..Picker::new("Projects", items.collect()) }.open(scene);
}

fn task_status_items(task: &Task) -> impl Iterator<Item = Item> {
    let release = Item::new(
        "Release the task",
        "makes it ready again",
        Intent::Command(ReleaseTask { task: task.id.clone() }.into()),
    );
    let hint = if task.status == TaskStatus::InProgress { "without merging its work" } else { &task.id };
    let close =
        Item::new("Close the task", hint, Intent::Command(CloseTask { task: task.id.clone() }.into()));
    let reopen = Item::new(
        "Reopen the task",
        task.id.as_str(),
        Intent::Command(ReopenTask { task: task.id.clone() }.into()),
    );
    let last = if task.status == TaskStatus::Closed { reopen } else { close };
    (task.status == TaskStatus::InProgress).then_some(release).into_iter().chain([last])
}

/// The keyboard equivalent of dragging this task.
pub fn task(scene: &mut Scene<'_, Features>, id: &TaskId) {
    let Some(task) = scene.snapshot.task(id) else { return };
    let mut items = Vec::new();
    if task.is_ready() {
        let mut agents = scene.agents();
        agents.retain(|agent| {
            agent.takes_prompts && !agent.stage.is_settled() && agent.project == task.project
        });
        // Put these agents first, so that Enter gives the task a worktree.
        let is_best = |agent: &Agent| agent.free && !stays_in_checkout(agent);
        agents.sort_by_key(|agent| (!is_best(agent), !agent.free));
        let give = |agent: &Agent| {
            Item::new(
                format!("Give it to {}", agent.name),
                if agent.free && stays_in_checkout(agent) {
                    IN_CHECKOUT.into()
                } else {
                    agent_hint(scene, agent)
                },
                Intent::Drop { task: task.id.clone(), agent: Some(agent.id.clone()) },
            )
        };
        items.extend(agents.iter().copied().map(give));
        let best = agents.iter().filter(|agent| is_best(agent)).count();
        items.splice(best..best, start_items(scene, Some(task)));
    } else {
        // Enter starts a ready task, so a harmless first item keeps it from closing this one.
        items.push(Item::new("Leave it as it is", "", Intent::Action(Action::Detach)));
    }
    let on_task = |label: &str, action: Action| Item {
        key: scene.keymap.hint(action),
        ..Item::new(label, "", Intent::OnTask(action, task.id.clone()))
    };
    items.extend(task.is_ready().then(|| on_task("New agent with more context…", Action::NewWithContext)));
    let accept = Intent::Command(AcceptTask { task: task.id.clone() }.into());
    items.extend(proposal(task).map(|hint| Item::new("Accept it", hint, accept)));
    items.extend([on_task("Edit…", Action::Edit), on_task("Comment…", Action::Comment)]);
    items.extend((!task.children.is_empty()).then(|| on_task("Auto mode on this epic…", Action::AutoOnEpic)));
    if matches!(task.status, TaskStatus::Open | TaskStatus::Blocked) {
        let blocks = task.status == TaskStatus::Open;
        let change = TaskChange { is_blocked: Some(blocks), ..TaskChange::default() };
        items.push(Item::new(
            if blocks { "Block it" } else { "Unblock it" },
            "",
            Intent::Command(EditTask { task: task.id.clone(), change }.into()),
        ));
    }
    items.extend(task_status_items(task));
    let status = if task.is_ready() { task_hint(task) } else { why_not_ready(scene.snapshot, task) };
    let note =
        Some(task.description.iter().fold(status, |note, description| format!("{note} · {description}")));
    Picker { note, ..Picker::new(&task.title, items) }.open(scene);
}

/// The keyboard equivalent of dropping a task on this agent.
pub fn tasks_for(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let ready = scene.snapshot.tasks.iter().filter(|task| task.is_ready() && task.project == agent.project);
    let item = |task: &Task| {
        Item::new(
            &task.title,
            task_hint(task),
            Intent::Drop { task: task.id.clone(), agent: Some(agent.id.clone()) },
        )
    };
    let items = ready.map(item).chain([action_item(scene, Action::NewTask)]).collect();
    let note = (agent.free && stays_in_checkout(agent)).then(|| capitalized(IN_CHECKOUT));
    Picker { note, ..Picker::new(format!("A task for {}", agent.name), items) }.searchable().open(scene);
}

pub fn fresh_or_reuse(scene: &mut Scene<'_, Features>, task: &Task, agent: &Agent) {
    let assign = |reuse: bool| {
        Intent::Command(Assign { task: task.id.clone(), agent: (&agent.id).into(), reuse }.into())
    };
    let obstacle = match agent {
        _ if !agent.takes_prompts => Some("it would run the text as a command"),
        _ if agent.stage.is_settled() => Some("it has stopped"),
        _ if agent.project != task.project => Some("it works in another project"),
        _ => None,
    };
    let fresh =
        if agent.takes_prompts { assign(false) } else { Intent::Drop { task: task.id.clone(), agent: None } };
    let known =
        FileSet::new(&task.files, &[]).shared_with(&FileSet::new(&agent.files, &agent.changed), usize::MAX);
    let has_room = agent.usage.context_fraction().is_some_and(|share| share < MAX_REUSE_CONTEXT_SHARE);
    let advice = (obstacle.is_none() && has_room && !known.is_empty())
        .then(|| format!("recommended: it has room, and knows {}", names(known.iter().map(String::as_str))));
    let mut items = vec![
        Item::new(
            "Start a fresh agent",
            if advice.is_some() { "a clean context" } else { "recommended: a clean context for each task" },
            fresh,
        ),
        Item::new(
            format!("Queue it for {}", agent.name),
            advice.as_deref().or(obstacle).unwrap_or("same session, once it is ready"),
            obstacle.is_none().then(|| assign(true)),
        ),
    ];
    items.rotate_left(usize::from(advice.is_some()));
    Picker {
        note: Some(format!("{}: {}", agent.name, agent_hint(scene, agent))),
        ..Picker::new(&task.title, items)
    }
    .open(scene);
}

pub fn agent(scene: &mut Scene<'_, Features>, agent: &Agent) {
    use Action::{
        Archive, Assign, Attach, Continue, Diff, Edit, Editor, FollowUp, Handoff, Interrupt, MoveEarlier,
        MoveLater, Pause, Resume, SendFailure, Shell, Stop, Zoom,
    };
    let actions = [
        Attach,
        Resume,
        FollowUp,
        Assign,
        Diff,
        SendFailure,
        Action::CancelMerge,
        Handoff,
        Continue,
        Shell,
        Editor,
        Zoom,
        MoveEarlier,
        MoveLater,
        Edit,
        Interrupt,
        Pause,
        Stop,
        Archive,
    ];
    let mut items: Vec<_> = actions
        .into_iter()
        .map(|action| Item { hint: String::new(), ..action_item(scene, action) })
        .collect();
    items.retain(|item| item.intent.is_some());
    for item in &mut items {
        item.label = match item.intent {
            Some(Intent::Action(Edit)) => "Rename the agent…",
            Some(Intent::Action(Handoff)) => "Hand off its work…",
            Some(Intent::Action(Zoom)) if scene.state.layout.view == View::Review => "Read its summary whole",
            Some(Intent::Action(Zoom)) => "Zoom the pane",
            _ => continue,
        }
        .into();
    }
    if let Some(stop) =
        items.iter_mut().find(|item| item.intent == Some(Intent::Action(Stop)) && agent.tmux.is_some())
    {
        stop.label = "Close the pane".into();
        stop.hint = "the tmux session goes on".into();
    }
    items.extend(scene.task_of(agent).into_iter().flat_map(task_status_items));
    let prompts = agent.prompts.iter().filter(|prompt| prompt.state != PromptState::Typed);
    items.extend(prompts.map(|prompt| {
        Item::new(
            "Take back the prompt",
            &prompt.text,
            Intent::Command(CancelPrompt { id: prompt.id.clone() }.into()),
        )
    }));
    Picker {
        note: Some(format!("{} · {}", agent_hint(scene, agent), agent.cwd)),
        ..Picker::new(&agent.name, items)
    }
    .open(scene);
}

pub fn confirm_stop(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let command = Command::from(Stop { agent: (&agent.id).into() });
    confirm_end("Stop", &agent.name, "it can be resumed from the board", command).open(scene);
}

/// Asks for confirmation only if pausing would interrupt a turn.
pub fn pause(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let command = Command::from(Pause { agent: (&agent.id).into() });
    let loss = match agent.stage {
        Stage::Working => "its turn is cut short",
        Stage::NeedsInput => "its request goes unanswered",
        _ => return scene.command(command),
    };
    confirm_end("Pause", &agent.name, loss, command).open(scene);
}

/// The harmless choice is first, so that a stray Enter ends nothing.
fn confirm_end(verb: &str, what: &str, hint: &str, command: Command) -> Picker {
    let items = vec![
        Item::new("Keep it running", "", Intent::Action(Action::Detach)),
        Item::new(format!("{verb} it"), hint, Intent::Command(command)),
    ];
    Picker::new(format!("{verb} {what}?"), items)
}

/// Asks for a duration, or wakes the decision if it is already snoozed.
pub fn snooze(scene: &mut Scene<'_, Features>, decision: &Decision) {
    let snooze = |seconds: u32| Command::from(Snooze { decision: decision.id.clone(), seconds });
    if decision.snoozed_until.is_some() {
        return scene.command(snooze(0));
    }
    let items = [("For 10 minutes", 10), ("For an hour", 60), ("For 8 hours", 480)]
        .map(|(label, minutes)| Item::new(label, "", Intent::Command(snooze(minutes * 60))));
    let note = Some(format!(
        "{} goes on waiting. It stays at the end of the queue, and notifies you again.",
        decision.agent
    ));
    Picker { note, ..Picker::new(format!("Snooze this {}", decision.kind), items.into()) }.open(scene);
}

pub fn launch_warning(
    scene: &mut Scene<'_, Features>,
    command: Command,
    launch: Launch,
    warning: LaunchWarning,
    can_open: bool,
) {
    let (title, note, verb, launch) = match warning {
        LaunchWarning::Memory(shortage) => (
            "Memory is short".into(),
            capitalized(&shortage) + ".",
            "Start anyway",
            Launch { ignores_memory: true, ..launch },
        ),
        LaunchWarning::Setup(provider) => {
            let note = format!(
                "{} `bridgeview setup --remove {}` undoes it.",
                provider.setup.unwrap_or_default(),
                provider.kind
            );
            (
                format!("{} is not set up", provider.label),
                note,
                "Set it up and start",
                Launch { may_set_up: true, ..launch },
            )
        }
    };
    if !can_open {
        return scene
            .state
            .toast(format!("{title}, so nothing was started. Start it again to choose."), true);
    }
    let items = vec![
        Item::new("Not now", "", Intent::Action(Action::Detach)),
        Item::new(verb, "", Intent::Launch(command, launch)),
    ];
    Picker { note: Some(note), ..Picker::new(title, items) }.open(scene);
}
