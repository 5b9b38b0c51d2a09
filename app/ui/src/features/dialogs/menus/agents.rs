//! The context menus of agents and terminals, and the questions before an agent is ended or forked.

use bridgeview_api::Command;
use bridgeview_api::requests::{CancelPrompt, Fork, Pause, Stop};
use bridgeview_store::{Agent, PromptState, Stage};

use super::{action_item, beside_selection, confirm_end, task_status_items};
use crate::actions::Action;
use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker, grouped};
use crate::features::wording::names;
use crate::scene::{Intent, Scene, View};
use crate::widgets::Icon;

type Entry = (Action, &'static str, Icon);

const SEND_PROMPT: Entry = (Action::FollowUp, "Send prompt…", Icon::Send);
const INTERRUPT: Entry = (Action::Interrupt, "Interrupt", Icon::Hand);
const PAUSE: Entry = (Action::Pause, "Pause…", Icon::Pause);
const STOP: Entry = (Action::Stop, "Stop…", Icon::Square);
const ARCHIVE: Entry = (Action::Archive, "Archive", Icon::Archive);

fn item(scene: &Scene<'_, Features>, &(action, label, icon): &Entry) -> Item {
    Item {
        key: scene.keymap.short_hint(action),
        is_dangerous: action == Action::Stop,
        ..Item::new(label, "", Intent::Action(action)).with_icon(icon)
    }
}

fn available(scene: &Scene<'_, Features>, entries: &[Entry]) -> Vec<Item> {
    let possible = entries.iter().filter(|(action, ..)| action_item(scene, *action).intent.is_some());
    possible.map(|entry| item(scene, entry)).collect()
}

fn groups(scene: &Scene<'_, Features>, agent: &Agent) -> Vec<Vec<Item>> {
    let view = scene.state.layout.view;
    let mut going = available(
        scene,
        &[
            (Action::Zoom, "Open", Icon::Maximize2),
            (Action::Resume, "Resume", Icon::Play),
            (Action::Diff, "Review changes", Icon::FileDiff),
            (Action::PullRequest, "Pull request…", Icon::GitPullRequest),
            SEND_PROMPT,
            (Action::Assign, "Assign a task…", Icon::ListTodo),
            (Action::SendFailure, "Send the failure", Icon::TriangleAlert),
            (Action::CancelMerge, "Cancel the merge or check", Icon::Ban),
        ],
    );
    going.retain(|item| view != View::Agent || item.intent != Some(Intent::Action(Action::Zoom)));
    let opening = [
        (Action::Shell, "Open a shell", Icon::Terminal),
        (Action::Editor, "Open an editor", Icon::SquarePen),
    ];
    let is_pinned = scene.state.layout.pinned.contains(&agent.id);
    let changing = [
        if is_pinned { (Action::Pin, "Unpin", Icon::PinOff) } else { (Action::Pin, "Pin", Icon::Pin) },
        (Action::Fork, "Fork…", Icon::GitFork),
        (Action::Continue, "Continue with…", Icon::ArrowLeftRight),
        (Action::Handoff, "Hand off…", Icon::ScrollText),
        (Action::Edit, "Rename…", Icon::Pencil),
    ];
    let prompts = agent.prompts.iter().filter(|prompt| prompt.state != PromptState::Typed).map(|prompt| {
        Item::new(
            "Cancel the prompt",
            &prompt.text,
            Intent::Command(CancelPrompt { id: prompt.id.clone() }.into()),
        )
        .with_icon(Icon::X)
    });
    let tasks = scene
        .task_of(agent)
        .into_iter()
        .flat_map(task_status_items)
        .map(|item| Item { hint: String::new(), ..item });
    let ending = [
        INTERRUPT,
        PAUSE,
        if agent.tmux.is_some() {
            (Action::Stop, "Close the pane, and leave tmux running", Icon::X)
        } else {
            STOP
        },
        if agent.archived { (Action::Archive, "Restore", Icon::ArchiveRestore) } else { ARCHIVE },
    ];
    vec![
        going,
        available(scene, &opening),
        available(scene, &changing),
        tasks.chain(prompts).collect(),
        available(scene, &ending),
    ]
}

pub fn agent(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let items = match scene.state.marked.len() {
        0 => grouped(groups(scene, agent)),
        _ => [SEND_PROMPT, INTERRUPT, PAUSE, STOP, ARCHIVE].iter().map(|entry| item(scene, entry)).collect(),
    };
    Picker::new(&agent.name, items).at_pointer(scene, beside_selection(scene)).open(scene);
}

/// The selected agent's page or pane shows the terminal.
pub fn terminal(scene: &mut Scene<'_, Features>, pane: &Agent) {
    let editing = [
        (Action::Copy, "Copy", Icon::Copy),
        (Action::Paste, "Paste", Icon::ClipboardPaste),
        (Action::Find, "Find…", Icon::Search),
    ];
    let editing =
        editing.iter().map(|entry| Item { key: scene.keymap.hint(entry.0), ..item(scene, entry) }).collect();
    let rest = match scene.owner_of(pane) {
        Some(_) => {
            let close = Intent::Command(Stop { agent: (&pane.id).into() }.into());
            vec![vec![Item::new("Close this pane", "", close).with_icon(Icon::X).dangerous()]]
        }
        None => groups(scene, pane),
    };
    Picker::new(&pane.name, grouped([editing].into_iter().chain(rest))).at_pointer(scene, None).open(scene);
}

/// `action` is `Stop` or `Pause`.
pub fn confirm_end_of(scene: &mut Scene<'_, Features>, action: Action, agents: &[&Agent]) {
    let has_stage = |stage| agents.iter().any(|agent| agent.stage == stage);
    let hint = match () {
        _ if has_stage(Stage::Working) => "the turn is cut short; the session can be resumed",
        _ if has_stage(Stage::NeedsInput) => "the request goes unanswered; the session can be resumed",
        _ => "the session can be resumed",
    };
    let command = |agent: &&Agent| match action {
        Action::Pause => Command::from(Pause { agent: (&agent.id).into() }),
        _ => Stop { agent: (&agent.id).into() }.into(),
    };
    let verb = if action == Action::Pause { "Pause" } else { "Stop" };
    let what = names(agents.iter().map(|agent| &*agent.name));
    let titles = agents.iter().filter_map(|agent| Some(scene.title_of(scene.snapshot.agent(&agent.id)?)));
    let note = Some(names(titles)).filter(|titles| *titles != what);
    Picker { note, ..confirm_end(verb, &what, hint, agents.iter().map(command).collect()) }.open(scene);
}

pub fn confirm_fork(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let items = vec![
        Item::new("Fork", "", Intent::Command(Fork { agent: (&agent.id).into() }.into())),
        Item::new("Cancel", "", Intent::Nothing),
    ];
    let note = Some("A new agent gets a copy of the session, the commits and the uncommitted files, in a worktree of its own.".into());
    Picker { note, needs_enter: true, ..Picker::new(format!("Fork {}?", agent.name), items) }.open(scene);
}
