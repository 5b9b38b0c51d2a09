//! What actions do to a task, to work in review, and in the Tasks view.

use std::path::Path;

use bridgeview_api::EDITOR_SCRIPT;
use bridgeview_api::requests::{
    AnswerDecision, CancelCompletion, DeleteTask, MarkRead, SendComments, SendPrompt, Spawn,
};
use bridgeview_store::{Agent, Answer, DecisionKind, Task, TaskStatus};

use crate::actions::{Action, Direction};
use crate::features::dialogs::composer::{self, Purpose};
use crate::features::dialogs::{Dialog, TaskForm, TextPrompt, menus};
use crate::features::{Features, review, settings, tasks};
use crate::scene::{Intent, Region, Scene, Tab, View};

const WRITE_IF_MISSING: &str = r#"[ -e "$0" ] || { mkdir -p "${0%/*}" && printf %s "$1" >"$0"; }"#;

/// Returns how many lines an action moves through a list.
pub fn distance(action: Action, page: usize) -> Option<isize> {
    Some(match action {
        Action::Move(Direction::Up) => -1,
        Action::Move(Direction::Down) => 1,
        Action::ScrollPageUp => -(page as isize),
        Action::ScrollPageDown => page as isize,
        Action::ScrollTop => isize::MIN,
        Action::ScrollBottom => isize::MAX,
        _ => return None,
    })
}

/// Returns whether the focused view handled the action itself.
pub fn in_view(scene: &mut Scene<'_, Features>, action: Action) -> bool {
    let task = scene.state.task.as_ref().and_then(|id| scene.snapshot.task(id));
    let is_taken = match (scene.state.focus.region(), scene.state.layout.view) {
        (Region::Tasks, _) => task.is_some_and(|task| on_task(scene, action, task)),
        (Region::Agents, View::Tasks) => in_tasks(scene, action, task),
        (Region::Agents, View::Agent) if scene.state.layout.tab == Tab::Conversation => {
            super::page::in_conversation(scene, action)
        }
        (Region::Agents, View::Board) => super::board::in_board(scene, action),
        (Region::Agents, View::Settings) => in_settings(scene, action),
        (Region::Agents, View::Usage) => scene.own.usage.perform(action),
        (Region::Agents, View::History) => super::history::in_view(scene, action),
        _ => false,
    };
    scene.state.reveal |= is_taken;
    is_taken
}

pub fn on_task(scene: &mut Scene<'_, Features>, action: Action, task: &Task) -> bool {
    match action {
        Action::Attach | Action::Assign | Action::Menu => menus::task(scene, &task.id),
        Action::Edit => {
            // A draft is kept for as long as no other task is edited.
            if !scene.own.dialogs.task_edit.has_edits_for(&task.id) {
                scene.own.dialogs.task_edit = TaskForm::of(task);
            }
            Dialog::EditTask.open(scene)
        }
        Action::Comment => Dialog::Text(TextPrompt::task_comment(task)).open(scene),
        Action::NewWithContext if task.is_ready() => composer::open(scene, Purpose::Task(task.id.clone())),
        Action::DeleteTask => scene.command(DeleteTask { task: task.id.clone() }),
        Action::Zoom => menus::read_task(scene, task),
        Action::Diff
            if let Some(work) = task
                .merged
                .last()
                .filter(|_| task.agent_id.is_none() || task.status == TaskStatus::Closed) =>
        {
            scene.intents.push(Intent::ShowMerged(task.project.clone(), task.title.clone(), work.clone()))
        }
        Action::AutoOnEpic => menus::auto(scene, Some(task)),
        _ => return false,
    }
    true
}

fn in_settings(scene: &mut Scene<'_, Features>, action: Action) -> bool {
    let scene = &mut scene.of(|all| &mut all.settings);
    match action {
        _ if let Some(rows) = distance(action, 5) => settings::select(scene, rows),
        Action::Move(Direction::Left) => settings::change(scene, -1),
        Action::Move(_) | Action::Attach | Action::Include => settings::change(scene, 1),
        _ if action.changes_agent() => scene.state.toast("Go to an agent first", false),
        _ => return false,
    }
    true
}

fn in_tasks(scene: &mut Scene<'_, Features>, action: Action, task: Option<&Task>) -> bool {
    match action {
        _ if let Some(rows) = distance(action, scene.own.backlog.rows_per_page) => {
            tasks::step(&mut scene.of(|all| &mut all.backlog), rows)
        }
        Action::Move(direction) => {
            scene.own.backlog.step_standing(if direction == Direction::Left { -1 } else { 1 })
        }
        Action::Find => scene.state.focus.request_field(tasks::filter_field()),
        // With no task selected, these must not apply to an agent that is not visible.
        Action::Attach | Action::Assign | Action::Menu | Action::Edit if task.is_none() => {
            scene.act(Action::NewTask)
        }
        _ if task.is_some_and(|task| on_task(scene, action, task)) => {}
        _ if action.targets_agent() || action == Action::FollowUp => match scene.agent_for(action) {
            Some(agent) => {
                scene.select(agent);
                return false;
            }
            None => scene.state.toast("Go to an agent first", false),
        },
        _ => return false,
    }
    true
}

/// In the Changes tab, opens the next waiting review. Elsewhere, prefers the selected agent's.
pub fn next_review(scene: &mut Scene<'_, Features>) {
    let waiting = review::waiting(scene);
    let decision_agent = scene
        .own
        .queue
        .selected(scene.snapshot)
        .filter(|_| scene.state.focus.region() == Region::Queue)
        .map(|decision| &decision.agent_id);
    let current = waiting
        .iter()
        .position(|agent| Some(&agent.id) == decision_agent.or(scene.state.layout.selected.as_ref()));
    let step = usize::from(scene.state.layout.shows_tab(Tab::Changes) && decision_agent.is_none());
    let next = current.map_or(waiting.first(), |current| waiting.get((current + step) % waiting.len()));
    match next.copied().or(scene.selected()) {
        Some(agent) => open_review(scene, agent),
        None => {
            scene.state.show_view(View::Agent);
            scene.state.layout.tab = Tab::Changes;
            scene.state.focus.set(Region::Agents);
        }
    }
}

pub fn open_review(scene: &mut Scene<'_, Features>, agent: &Agent) {
    scene.own.merged = None;
    scene.show_page(agent, Tab::Changes);
    let review = scene.own.reviews.entry(agent.id.clone()).or_default();
    review.reload();
    review.viewer.go_to_unread(true);
    review.has_changed = false;
    if agent.unread {
        scene.command(MarkRead { agent: (&agent.id).into() });
    }
}

/// Without a branch, this asks for one.
pub fn choose_base(scene: &mut Scene<'_, Features>, agent: &Agent, branch: Option<String>) {
    if branch.is_none() {
        return menus::choose_base(scene, agent);
    }
    scene.own.reviews.entry(agent.id.clone()).or_default().onto = branch;
    menus::approve(scene, agent);
}

pub fn on_agent(scene: &mut Scene<'_, Features>, action: Action, agent: &Agent) {
    match action {
        Action::Approve if scene.state.layout.shows_tab(Tab::Changes) => {
            scene.state.focus.set(Region::Agents);
            menus::approve(scene, agent)
        }
        Action::SendComments => match scene.own.reviews.get(&agent.id).filter(|review| review.diff.is_some())
        {
            _ if agent.stage.is_settled() || !agent.takes_prompts => scene
                .state
                .toast(format!("{} cannot take a prompt now. Your comments are kept", agent.name), true),
            Some(review) if review.unsent_comments() == 0 => {
                TextPrompt::request_changes(&agent.id, String::new()).open_with_draft(scene)
            }
            _ => scene.command(SendComments { agent: (&agent.id).into(), note: None }),
        },
        Action::SendFailure => match scene.snapshot.decisions.iter().find(|decision| {
            decision.agent_id == agent.id
                && decision.kind == DecisionKind::Review
                && decision.failure.is_some()
        }) {
            Some(decision) => scene.command(AnswerDecision {
                decision: decision.id.clone(),
                answer: Answer::Deny { reason: None },
            }),
            None => match agent.failure() {
                Some(failure) => scene.command(SendPrompt {
                    agent: (&agent.id).into(),
                    text: bridgeview_store::prompt::for_failure(failure),
                }),
                None => scene.state.toast(format!("No check or merge of {} has failed", agent.name), false),
            },
        },
        Action::PullRequest => menus::pull_request(scene, agent),
        Action::CancelMerge => scene.command(CancelCompletion { agent: (&agent.id).into() }),
        // Show the diff first, so that nothing is approved unseen.
        _ => open_review(scene, agent),
    }
}

pub fn edit_settings(scene: &mut Scene<'_, Features>, file: &Path) {
    // The project may be on a host, but the settings file is local.
    let here = Some(scene.state.target()).filter(|target| target.project.host().is_none());
    let Some(location) = here else {
        return scene.state.toast(format!("The settings are in {}", file.display()), false);
    };
    let script = format!(r#"{WRITE_IF_MISSING}; set -- "$0"; {EDITOR_SCRIPT}"#);
    let arguments =
        ["sh", "-c", &script, &file.to_string_lossy(), bridgeview_assets::SETTINGS].map(Into::into).into();
    scene.state.show_view(View::Grid);
    scene.command(Spawn {
        location,
        kind: bridgeview_providers::ANY_COMMAND.into(),
        arguments,
        count: 1,
        purpose: Some("Editing the settings".into()),
        ..Spawn::default()
    });
}
