//! The top bar and the status bar.

use bridgeview_store::{Activity, Stage};
use egui::Ui;

use super::wording::count;
use crate::actions::Action;
use crate::state::{Focus, Scene, View};
use crate::tokens::{DIALOG_WIDTH, GAP, PADDING, ROW};
use crate::widgets::{Line, Look, cut};

const VIEWS: [(&str, View, Action); 5] = [
    ("Grid", View::Grid, Action::Grid),
    ("Board", View::Board, Action::Board),
    ("Tasks", View::Tasks, Action::Tasks),
    ("Review", View::Review, Action::Review),
    ("History", View::History, Action::History),
];

/// For all the projects in sight.
fn auto_label(scene: &Scene<'_>) -> String {
    let shown = scene.snapshot.projects.iter().filter(|project| scene.state.shows(&project.path));
    let modes = Vec::from_iter(shown.filter_map(|project| project.auto.as_ref()));
    match modes.iter().filter(|auto| auto.halted.is_none()).map(|auto| auto.count).sum::<u32>() {
        _ if modes.is_empty() => "Auto off".into(),
        0 => "Auto stopped".into(),
        count if modes.iter().all(|auto| auto.epic.is_some()) => format!("Auto: {count} on an epic"),
        count => format!("Auto: {count}"),
    }
}

pub fn top(ui: &Ui, scene: &mut Scene<'_>) {
    let mut line = Line::new(ui, ui.max_rect(), scene.tokens);
    let project = scene
        .state
        .layout
        .project
        .as_deref()
        .map_or("All projects", |path| scene.snapshot.project_name(path));
    let auto = auto_label(scene);
    let mut buttons = vec![
        (line.right().named_button("New ▾", "New", Look::Primary), Action::NewAgent),
        (line.button(&auto, Look::Normal), Action::Auto),
    ];
    // The views and the buttons have their room first.
    let ink = scene.tokens.title();
    let others = VIEWS.iter().map(|(name, ..)| *name).chain(["Search", " ▾"]);
    let taken: f32 =
        others.map(|text| cut(ui, text, &ink, f32::INFINITY, 1).size().x + 2.0 * PADDING + GAP).sum();
    let room = (line.rect.width() - taken - PADDING).clamp(2.0 * ROW, DIALOG_WIDTH * 0.6);
    let short = String::from_iter(cut(ui, project, &ink, room, 1).rows.iter().map(|row| row.text()));
    buttons.push((
        line.left().named_button(&format!("{short} ▾"), &format!("Project: {project}"), Look::Normal),
        Action::PickProject,
    ));
    line.space(PADDING);
    for (name, view, action) in VIEWS {
        let is_shown = scene.state.layout.view == view;
        let tab = line.button(name, if is_shown { Look::Normal } else { Look::Quiet });
        // Review's action would go on to the next agent.
        buttons.push((tab, if is_shown && view == View::Review { Action::Detach } else { action }));
    }
    let (label, is_roomy) = (Action::Palette.label(), line.rect.width() > DIALOG_WIDTH * 0.6);
    if is_roomy {
        line.right().space(PADDING / 2.0).key(&scene.keymap.hint(Action::Palette)).space(-PADDING / 2.0);
    }
    if line.rect.width() > 2.0 * ROW {
        buttons.push((
            line.right().named_button(if is_roomy { label } else { "Search" }, label, Look::Quiet),
            Action::Palette,
        ));
    }
    for (_, action) in buttons.iter().filter(|(button, _)| button.clicked()) {
        scene.act(*action);
    }
}

pub fn status(ui: &Ui, scene: &mut Scene<'_>) {
    let (tokens, keymap, state) = (scene.tokens, scene.keymap, &*scene.state);
    let plain = |action: Action| keymap.keys(action).last().map(|key| key.to_string()).unwrap_or_default();
    let escape = || vec![("Esc".to_owned(), "leave")];
    let (destination, hints) = match (state.focus, scene.selected()) {
        _ if state.overlay.is_some() => ("Keys go to the dialog".into(), escape()),
        _ if ui.memory(|memory| memory.focused().is_some()) => ("Keys go to the text field".into(), escape()),
        _ if let Some(cause) = state.keys_astray => (format!("Keys go nowhere: {cause}"), escape()),
        _ if state.awaits_pane => ("Keys go nowhere: the pane is starting".into(), escape()),
        _ if state.prefix_pending => {
            ("The next key goes to Bridgeview".into(), vec![(plain(Action::Help), "all keys")])
        }
        (Focus::Pane, Some(agent)) if agent.stage.is_settled() => {
            (format!("Keys go nowhere: {} has ended", agent.name), escape())
        }
        (Focus::Pane, Some(agent)) if agent.stale => (
            format!("Keys go nowhere: {} cannot be reached", agent.name),
            vec![(keymap.hint(Action::Detach), "detach")],
        ),
        (Focus::Pane, Some(agent)) => {
            (format!("Keys go to {}", agent.name), vec![(keymap.hint(Action::Detach), "detach")])
        }
        (Focus::Queue, _) => (
            "Keys go to the decisions".into(),
            [vec![("1…9".into(), "answer"), (plain(Action::Attach), "open the pane")], escape()].concat(),
        ),
        (Focus::Tasks, _) => (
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
        tokens.small().color(if state.focus == Focus::Pane { tokens.working() } else { tokens.text() }),
    )
    .left();

    let agents = scene.agents();
    let tally = |stages: &[Stage]| agents.iter().filter(|agent| stages.contains(&agent.stage)).count();
    let unknown = agents
        .iter()
        .filter(|agent| {
            agent.activity == Activity::Unknown && matches!(agent.stage, Stage::Idle | Stage::Starting)
        })
        .count();
    let totals = [
        (tally(&[Stage::NeedsInput]), "needs input", "need input", tokens.attention()),
        (tally(&[Stage::Working]), "working", "working", tokens.weak()),
        (tally(&[Stage::Review, Stage::Completing]), "in review", "in review", tokens.weak()),
        (tally(&[Stage::Idle, Stage::Starting]) - unknown, "idle", "idle", tokens.weak()),
        (unknown, "other", "others", tokens.weak()),
        (agents.iter().filter(|agent| agent.unread).count(), "unread", "unread", tokens.working()),
    ];
    for (number, one, many, color) in totals.into_iter().filter(|(number, ..)| *number > 0) {
        line.label(&count(number, one, many), tokens.small().color(color)).space(PADDING);
    }
}
