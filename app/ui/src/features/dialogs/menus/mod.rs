//! What each picker offers.

mod agents;
mod approval;
mod context;
mod hosts;
mod pull_request;
mod reading;
mod work;

use bridgeview_api::Command;
use bridgeview_api::requests::{
    AcceptTask, Assign, CloseTask, EditTask, ReleaseTask, ReopenTask, Snooze, Spawn,
};
use bridgeview_store::files::FileSet;
use bridgeview_store::{Agent, Decision, Project, Stage, Task, TaskChange, TaskId, TaskStatus};
use egui::{Pos2, pos2};

pub use self::agents::{agent, confirm_end_of, confirm_fork, terminal};
pub use self::approval::{approve, choose_base, turns};
pub use self::context::{
    confirm_cancel, continue_in, folder_gone, kinds, live_elsewhere, note, notes, periods,
};
pub use self::hosts::{host, hosts, offer_install, tmux};
pub use self::pull_request::pull_request;
pub use self::reading::{read_summary, read_task};
pub use self::work::{auto, confirm_removal, imported, trust, worktrees};
use super::picker::{Item, Picker, grouped};
use crate::actions::{self, Action};
use crate::features::Features;
use crate::features::board::grouping_label;
use crate::features::wording::{
    can_be_cancelled, capitalized, names, proposal, stage_name, stays_in_checkout, why_not_ready,
};
use crate::scene::Tab;
use crate::scene::{Grouping, Intent, Launch, LaunchWarning, Region, Scene, View};
use crate::tokens::{PADDING, RAIL, ROW, TOP_BAR};
use crate::widgets::Icon;

/// A session that has used more than this share of its context is not recommended for another task.
const MAX_REUSE_CONTEXT_SHARE: f32 = 0.5;
const MAX_OFFERED_AGENTS: usize = 5;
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
            is_live && agent.is_some_and(|agent| agent.failure().is_some() && !agent.is_blocked_by_user()),
        ),
        Action::PullRequest => (true, agent.and_then(crate::features::pull_request::unmerged).is_some()),
        Action::CancelMerge => (true, agent.is_some_and(can_be_cancelled)),
        Action::SendComments => {
            (true, is_live && agent.is_some_and(|agent| agent.takes_prompts && agent.in_repository))
        }
        _ if action.needs_diff() => {
            (false, scene.own.merged.is_some() || scene.state.layout.shows_tab(Tab::Changes))
        }
        Action::Zoom | Action::Conversation | Action::Run => (true, agent.is_some()),
        Action::Pin | Action::MoveEarlier | Action::MoveLater => (true, has_pane),
        Action::Fork => (
            true,
            agent.is_some_and(|agent| {
                agent.in_repository && scene.config.registry.get(&agent.kind).forks().is_some()
            }),
        ),
        Action::Menu | Action::Edit => (scene.state.layout.view != View::Tasks, scene.selected().is_some()),
        _ => (false, true),
    };
    let hint = agent.filter(|_| is_about_agent).map_or("", |agent| &agent.name);
    Item {
        key: scene.keymap.hint(action),
        ..Item::new(action.label(), hint, is_available.then_some(Intent::Action(action)))
    }
}

fn start_items(scene: &Scene<'_, Features>) -> impl Iterator<Item = Item> {
    scene.config.launchers().into_iter().map(|launcher| {
        let label = match (launcher.lacks_command(), launcher.takes_prompts) {
            (true, _) => format!("New {}…", launcher.label.to_lowercase()),
            (false, true) => format!("New {} agent", launcher.label),
            (false, false) => format!("New {}", launcher.label.to_lowercase()),
        };
        Item::new(label, "", Intent::Start { launcher, count: 1, task: None })
    })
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
    items.extend(start_items(scene));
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
            .filter(|agent| !agent.is_companion())
            .map(|agent| Item::new(&agent.name, agent_hint(scene, agent), Intent::Open(agent.id.clone()))),
    );
    let tasks = scene.snapshot.tasks.iter().filter(|task| {
        task.status != TaskStatus::Closed && !scene.state.removed_projects.contains(&task.project)
    });
    items
        .extend(tasks.map(|task| Item::new(&task.title, task_hint(task), Intent::TaskMenu(task.id.clone()))));
    Picker { searches: Some(context::searches), ..Picker::new("Commands, agents and tasks", items) }
        .searchable()
        .open(scene);
}

pub fn placeholder(scene: &mut Scene<'_, Features>) {
    Picker { is_placeholder: true, ..Picker::new("Looking…", Vec::new()) }.open(scene);
}

pub fn projects(scene: &mut Scene<'_, Features>) {
    let picked = scene.state.layout.project.as_ref();
    let each =
        scene.snapshot.projects.iter().filter(|project| !project.removed).map(|Project { path, .. }| {
            Item::new(
                scene.snapshot.project_name(path),
                path.qualified(),
                Intent::Project(Some(path.clone())),
            )
            .checked_if(picked == Some(path))
        });
    let all = Item::new("All projects", "", Intent::Project(None)).checked_if(picked.is_none());
    let remove = picked.map(|path| Item {
        label: format!("Remove {}", scene.snapshot.project_name(path)),
        hint: "its files and tasks are kept".into(),
        ..action_item(scene, Action::RemoveProject).with_icon(Icon::FolderMinus)
    });
    let others = [
        (Action::OpenFolder, Icon::FolderOpen),
        (Action::Hosts, Icon::Server),
        (Action::Worktrees, Icon::GitBranch),
        (Action::AddNote, Icon::StickyNote),
    ];
    let others = others.map(|(action, icon)| action_item(scene, action).with_icon(icon));
    let items = grouped([[all].into_iter().chain(each).collect(), others.into(), Vec::from_iter(remove)]);
    Picker { anchor: Some(pos2(RAIL, TOP_BAR)), ..Picker::new("Projects", items) }.open(scene);
}

pub fn grid_shapes(scene: &mut Scene<'_, Features>) {
    let shapes = [[1, 1], [2, 1], [1, 2], [2, 2], [2, 3], [3, 2], [3, 3], [4, 4]].map(Some);
    let item = |shape: Option<[usize; 2]>| {
        let label = shape.map_or("Automatic".into(), |[columns, rows]| format!("{columns} × {rows}"));
        Item::new(label, "", Intent::GridShape(shape)).checked_if(shape == scene.state.layout.grid_shape)
    };
    Picker::new("Columns and rows", [None].into_iter().chain(shapes).map(item).collect())
        .at_pointer(scene, None)
        .open(scene);
}

pub fn groupings(scene: &mut Scene<'_, Features>) {
    let item = |grouping| {
        Item::new(grouping_label(grouping), "", Intent::Grouping(grouping))
            .checked_if(grouping == scene.state.layout.grouping)
    };
    Picker::new("Groups", [Grouping::Stage, Grouping::Project, Grouping::None].map(item).into())
        .at_pointer(scene, None)
        .open(scene);
}

/// Where a menu opens for the selected agent if no pointer was used.
fn beside_selection(scene: &Scene<'_, Features>) -> Option<Pos2> {
    let (_, rect) =
        scene.state.places.iter().find(|(id, _)| Some(id) == scene.state.layout.selected.as_ref())?;
    Some(rect.min + egui::vec2(PADDING, ROW))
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
    let last =
        last.with_icon(if task.status == TaskStatus::Closed { Icon::RotateCcw } else { Icon::CircleCheck });
    (task.status == TaskStatus::InProgress)
        .then_some(release.with_icon(Icon::Undo2))
        .into_iter()
        .chain([last])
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
            .with_icon(Icon::ArrowRight)
        };
        // Any other agent takes the task by a drop, or from its own menu.
        items.extend(agents.iter().take(MAX_OFFERED_AGENTS).copied().map(give));
        let best = agents.iter().take(MAX_OFFERED_AGENTS).filter(|agent| is_best(agent)).count();
        items.insert(
            best,
            Item::new("Start a new agent…", "", Intent::ComposeFor(task.id.clone())).with_icon(Icon::Plus),
        );
    } else {
        // Enter starts a ready task, so a harmless first item keeps it from closing this one.
        items.push(Item::new("Cancel", "", Intent::Nothing));
    }
    let on_task = |label: &str, icon: Icon, action: Action| Item {
        key: scene.keymap.hint(action),
        ..Item::new(label, "", Intent::OnTask(action, task.id.clone())).with_icon(icon)
    };
    let accept = Intent::Command(AcceptTask { task: task.id.clone() }.into());
    let mut edits = Vec::from_iter(
        proposal(task).map(|hint| Item::new("Accept", hint, accept).with_icon(Icon::ThumbsUp)),
    );
    edits.extend([
        on_task("Edit…", Icon::Pencil, Action::Edit),
        on_task("Comment…", Icon::MessageSquare, Action::Comment),
    ]);
    edits.extend(
        (!task.children.is_empty())
            .then(|| on_task("Auto mode on this epic…", Icon::Zap, Action::AutoOnEpic)),
    );
    let mut changes = Vec::new();
    if matches!(task.status, TaskStatus::Open | TaskStatus::Blocked) {
        let blocks = task.status == TaskStatus::Open;
        let change = TaskChange { is_blocked: Some(blocks), ..TaskChange::default() };
        let command = Intent::Command(EditTask { task: task.id.clone(), change }.into());
        changes.push(Item::new(if blocks { "Block" } else { "Unblock" }, "", command).with_icon(Icon::Ban));
    }
    changes.extend(task_status_items(task));
    changes.extend(
        (task.status != TaskStatus::InProgress)
            .then(|| on_task("Delete", Icon::Trash2, Action::DeleteTask).dangerous()),
    );
    let note = Some(if task.is_ready() { task_hint(task) } else { why_not_ready(scene.snapshot, task) });
    Picker { note, ..Picker::new(&task.title, grouped([items, edits, changes])) }
        .at_pointer(scene, None)
        .open(scene);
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

/// The harmless choice is first, so that a stray Enter ends nothing.
fn confirm_end(verb: &str, what: &str, hint: &str, commands: Vec<Command>) -> Picker {
    let items = vec![
        Item::new("Keep running", "", Intent::Nothing),
        Item::new(verb, hint, Intent::Commands(commands)).dangerous(),
    ];
    Picker { needs_enter: true, ..Picker::new(format!("{verb} {what}?"), items) }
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
    let items =
        vec![Item::new("Not now", "", Intent::Nothing), Item::new(verb, "", Intent::Launch(command, launch))];
    Picker { note: Some(note), ..Picker::new(title, items) }.open(scene);
}

pub fn links(scene: &mut Scene<'_, Features>, title: String, links: Vec<(String, Intent)>) {
    let items = links.into_iter().map(|(label, intent)| Item::new(label, "", intent));
    Picker::new(title, items.collect()).searchable().open(scene);
}
