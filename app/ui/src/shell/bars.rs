//! The top bar and the status bar.

use bridgeview_store::{Activity, Stage};
use egui::Ui;

use crate::actions::Action;
use crate::features::wording::count;
use crate::scene::{Region, Scene, View};
use crate::tokens::{DIALOG_WIDTH, GAP, PADDING, ROW};
use crate::widgets::{ButtonStyle, Line, truncated};

const VIEWS: [(&str, View, Action); 5] = [
    ("Grid", View::Grid, Action::Grid),
    ("Board", View::Board, Action::Board),
    ("Tasks", View::Tasks, Action::Tasks),
    ("Review", View::Review, Action::Review),
    ("History", View::History, Action::History),
];

/// Summarizes auto mode across all visible projects.
fn auto_label<S>(scene: &Scene<'_, S>) -> String {
    let shown = scene.snapshot.projects.iter().filter(|project| scene.state.shows(&project.path));
    let modes = Vec::from_iter(shown.filter_map(|project| project.auto.as_ref()));
    match modes.iter().filter(|auto| auto.halted.is_none()).map(|auto| auto.count).sum::<u32>() {
        _ if modes.is_empty() => "Auto off".into(),
        0 => "Auto stopped".into(),
        count if modes.iter().all(|auto| auto.epic.is_some()) => format!("Auto: {count} on an epic"),
        count => format!("Auto: {count}"),
    }
}

pub fn top<S>(ui: &Ui, scene: &mut Scene<'_, S>) {
    let mut line = Line::new(ui, ui.max_rect(), scene.tokens);
    let project = scene
        .state
        .layout
        .project
        .as_ref()
        .map_or("All projects".into(), |path| scene.snapshot.project_name(path));
    let auto = auto_label(scene);
    let mut buttons = vec![
        (line.right().named_button("New ▾", "New", ButtonStyle::Primary), Action::NewAgent),
        (line.button(&auto, ButtonStyle::Normal), Action::Auto),
    ];
    // The project name gets the width left over by the tabs and the buttons.
    let style = scene.tokens.title();
    let others = VIEWS.iter().map(|(name, ..)| *name).chain(["Search", " ▾"]);
    let taken: f32 =
        others.map(|text| truncated(ui, text, &style, f32::INFINITY, 1).size().x + 2.0 * PADDING + GAP).sum();
    let room = (line.rect.width() - taken - PADDING).clamp(2.0 * ROW, DIALOG_WIDTH * 0.6);
    let short = String::from_iter(truncated(ui, &project, &style, room, 1).rows.iter().map(|row| row.text()));
    buttons.push((
        line.left().named_button(&format!("{short} ▾"), &format!("Project: {project}"), ButtonStyle::Normal),
        Action::PickProject,
    ));
    line.space(PADDING);
    for (name, view, action) in VIEWS {
        let is_shown = scene.state.layout.view == view;
        let tab = line.button(name, if is_shown { ButtonStyle::Normal } else { ButtonStyle::Quiet });
        // On the active Review tab, that action would skip to the next agent.
        buttons.push((tab, if is_shown && view == View::Review { Action::Detach } else { action }));
    }
    let label = Action::Palette.label();
    let is_wide = line.rect.width() > DIALOG_WIDTH * 0.6;
    if is_wide {
        line.right().space(PADDING / 2.0).key(&scene.keymap.hint(Action::Palette)).space(-PADDING / 2.0);
    }
    if line.rect.width() > 2.0 * ROW {
        buttons.push((
            line.right().named_button(if is_wide { label } else { "Search" }, label, ButtonStyle::Quiet),
            Action::Palette,
        ));
    }
    for (_, action) in buttons.iter().filter(|(button, _)| button.clicked()) {
        scene.act(*action);
    }
}

pub fn status<S>(ui: &Ui, scene: &mut Scene<'_, S>) {
    let tokens = scene.tokens;
    let keymap = scene.keymap;
    let state = &*scene.state;
    let plain = |action: Action| keymap.keys(action).last().map(|key| key.to_string()).unwrap_or_default();
    let escape = || vec![("Esc".to_owned(), "leave")];
    let (destination, hints) = match (state.focus.region(), scene.selected()) {
        _ if scene.has_dialog => ("Keys go to the dialog".into(), escape()),
        _ if ui.memory(|memory| memory.focused().is_some()) => ("Keys go to the text field".into(), escape()),
        _ if let Some(cause) = state.focus.discard_reason() => {
            (format!("Keys go nowhere: {cause}"), escape())
        }
        _ if state.focus.awaits_pane() => ("Keys go nowhere: the pane is starting".into(), escape()),
        _ if state.focus.prefix_pending() => {
            ("The next key goes to Bridgeview".into(), vec![(plain(Action::Help), "all keys")])
        }
        (Region::Pane, Some(agent)) if agent.stage.is_settled() => {
            (format!("Keys go nowhere: {} has ended", agent.name), escape())
        }
        (Region::Pane, Some(agent)) if agent.launching.is_some() => (
            format!("Keys go nowhere: {} is launching", agent.name),
            vec![(keymap.hint(Action::Detach), "detach")],
        ),
        (Region::Pane, Some(agent)) if agent.stale => (
            format!("Keys go nowhere: {} cannot be reached", agent.name),
            vec![(keymap.hint(Action::Detach), "detach")],
        ),
        (Region::Pane, Some(agent)) => {
            (format!("Keys go to {}", agent.name), vec![(keymap.hint(Action::Detach), "detach")])
        }
        (Region::Queue, _) => (
            "Keys go to the decisions".into(),
            [vec![("1…9".into(), "answer"), (plain(Action::Attach), "open the pane")], escape()].concat(),
        ),
        (Region::Tasks, _) => (
            "Keys go to the tasks".into(),
            [vec![(plain(Action::Assign), "assign"), (plain(Action::NewTask), "add")], escape()].concat(),
        ),
        _ if state.layout.view == View::Tasks => (
            "Keys move in the tasks".into(),
            vec![
                (plain(Action::Zoom), "read"),
                (plain(Action::Find), "filter"),
                (plain(Action::Edit), "edit"),
                (plain(Action::Assign), "assign"),
            ],
        ),
        _ if state.layout.view == View::History => (
            "Keys move in the history".into(),
            vec![
                (plain(Action::Find), "search"),
                (plain(Action::Handoff), "hand off"),
                (plain(Action::Attach), "resume"),
            ],
        ),
        _ if state.layout.view == View::Review => (
            "Keys move in the diff".into(),
            vec![
                (plain(Action::Zoom), "whole summary"),
                (plain(Action::Comment), "comment"),
                (plain(Action::SendComments), "send"),
                (plain(Action::Approve), "approve"),
            ],
        ),
        (_, None) => (
            "Keys go to Bridgeview".into(),
            vec![
                (plain(Action::NewAgent), "new agent"),
                (plain(Action::NewTask), "new task"),
                (plain(Action::Help), "all keys"),
            ],
        ),
        _ => (
            format!("Keys move in the {}", if state.layout.view == View::Grid { "grid" } else { "board" }),
            vec![
                (plain(Action::Assign), "assign"),
                (plain(Action::Attach), "attach"),
                (plain(Action::Help), "all keys"),
            ],
        ),
    };
    let mut line = Line::new(ui, ui.max_rect(), tokens);
    let fitting = match ui.max_rect().width() / DIALOG_WIDTH {
        2.0.. => 4,
        1.5.. => 3,
        _ => 1,
    };
    for (key, meaning) in hints.iter().rev().take(fitting) {
        line.right().text(meaning, tokens.small()).key(key).space(PADDING);
    }
    line.label(
        &destination,
        tokens.small().color(if state.focus.region() == Region::Pane {
            tokens.working()
        } else {
            tokens.text()
        }),
    )
    .left();

    let agents = scene.agents();
    let count_in = |stages: &[Stage]| agents.iter().filter(|agent| stages.contains(&agent.stage)).count();
    let unknown = agents
        .iter()
        .filter(|agent| {
            agent.activity == Activity::Unknown && matches!(agent.stage, Stage::Idle | Stage::Starting)
        })
        .count();
    let totals = [
        (count_in(&[Stage::NeedsInput]), "needs input", "need input", tokens.attention()),
        (count_in(&[Stage::Working]), "working", "working", tokens.weak()),
        (count_in(&[Stage::Review, Stage::Completing]), "in review", "in review", tokens.weak()),
        (count_in(&[Stage::Idle, Stage::Starting]) - unknown, "idle", "idle", tokens.weak()),
        (unknown, "other", "others", tokens.weak()),
        (agents.iter().filter(|agent| agent.unread).count(), "unread", "unread", tokens.working()),
    ];
    for (number, one, many, color) in totals.into_iter().filter(|(number, ..)| *number > 0) {
        line.label(&count(number, one, many), tokens.small().color(color)).space(PADDING);
    }
}
