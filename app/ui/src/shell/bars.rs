//! The top bar and the status bar.

use egui::{Ui, vec2};

use crate::actions::Action;
use crate::features::status::group_icon;
use crate::features::usage;
use crate::features::wording::shortened;
use crate::scene::{Group, Region, Scene, Tab, View};
use crate::tokens::{DIALOG_WIDTH, GAP, PADDING, RADIUS, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, outline};

const VIEWS: [(&str, Icon, Action); 6] = [
    ("Grid", Icon::LayoutGrid, Action::Grid),
    ("Board", Icon::Columns3, Action::Board),
    ("Tasks", Icon::ListTodo, Action::Tasks),
    ("Review", Icon::FileDiff, Action::Review),
    ("History", Icon::History, Action::History),
    ("Usage", Icon::ChartColumn, Action::Usage),
];

/// Summarizes auto mode across all visible projects.
fn auto_label<S>(scene: &Scene<'_, S>) -> String {
    let shown = scene.snapshot.projects.iter().filter(|project| scene.state.shows(&project.path));
    let modes = Vec::from_iter(shown.filter_map(|project| project.auto.as_ref()));
    let running = scene.agents().iter().filter(|agent| agent.has_auto_slot()).count();
    match modes.iter().filter(|auto| auto.halted.is_none()).map(|auto| auto.count).sum::<u32>() {
        _ if modes.is_empty() => "Auto off".into(),
        0 => "Auto stopped".into(),
        _ if running == 0 && modes.iter().any(|auto| auto.paused.is_some()) => "Auto paused".into(),
        count if modes.iter().all(|auto| auto.epic.is_some()) => {
            format!("Auto {running} of {count} on an epic")
        }
        count => format!("Auto {running} of {count}"),
    }
}

pub fn top<S>(ui: &Ui, scene: &mut Scene<'_, S>) {
    let tokens = scene.tokens;
    let layout = &scene.state.layout;
    let width = ui.max_rect().width() / DIALOG_WIDTH;
    let mut line = Line::new(ui, ui.max_rect(), tokens);
    let auto = auto_label(scene);
    let new_agent =
        Button::new("New agent", ButtonStyle::Primary).with_icon(Icon::Plus).compact_unless(width > 1.35);
    let mut buttons = vec![
        (line.add(Button::icon(Icon::PanelLeft, Action::ToggleSidebar.label())), Action::ToggleSidebar),
        (line.right().add(Button::icon(Icon::PanelRight, Action::ToggleQueue.label())), Action::ToggleQueue),
        (line.add(Button::icon(Icon::Settings, "Open the settings")), Action::Settings),
        (line.add(new_agent), Action::NewAgent),
        (
            line.add(
                Button::new(&auto, ButtonStyle::Outlined).with_icon(Icon::Zap).compact_unless(width > 1.35),
            ),
            Action::Auto,
        ),
    ];
    let label = Action::Palette.label();
    if width > 2.3 {
        let rect = line.take(vec2(7.0 * ROW, ROW));
        buttons.push((line.clickable(rect, label), Action::Palette));
        outline(ui, rect, RADIUS, tokens.line());
        let mut inside = Line::new(ui, rect.shrink2(vec2(GAP + 2.0, 0.0)), tokens);
        inside.icon(Icon::Search, tokens.weak()).text("Search", tokens.body().color(tokens.weak()));
        inside.right().key(&scene.keymap.hint(Action::Palette));
    } else {
        buttons.push((line.add(Button::icon(Icon::Search, label)), Action::Palette));
    }

    // The project's name gets the width that the tabs leave.
    let has_tab_names = width > 1.9;
    let tabs = if has_tab_names { 19.7 * ROW } else { 7.2 * ROW };
    let project =
        layout.project.as_ref().map_or("All projects".into(), |path| scene.snapshot.project_name(path));
    let label = format!("Project: {project}");
    line.left().rect.max.x -= tabs;
    buttons.push((
        line.add(Button::new(&project, ButtonStyle::Outlined).labelled(&label).with_menu()),
        Action::PickProject,
    ));
    line.space(GAP).rect.max.x += tabs;
    let shown = match layout.view {
        View::Grid => Some(Action::Grid),
        View::Board => Some(Action::Board),
        View::Tasks => Some(Action::Tasks),
        View::History => Some(Action::History),
        View::Usage => Some(Action::Usage),
        View::Agent | View::Settings => layout.shows_tab(Tab::Changes).then_some(Action::Review),
    };
    for (name, icon, action) in VIEWS {
        let is_shown = shown == Some(action);
        let tab = line
            .add(Button::new(name, ButtonStyle::tab(is_shown)).with_icon(icon).compact_unless(has_tab_names));
        line.rect.min.x -= GAP / 2.0;
        // On the active Review tab, that action would skip to the next agent.
        buttons.extend((!is_shown || action != Action::Review).then_some((tab, action)));
    }
    for (_, action) in buttons.iter().filter(|(button, _)| button.clicked()) {
        scene.act(*action);
    }
}

/// Says why keys are not taken as usual, if that is so, and which keys are useful now.
fn hints<S>(ui: &Ui, scene: &Scene<'_, S>) -> (Option<String>, Vec<(String, &'static str)>) {
    let state = &*scene.state;
    let keys = |all: &[(Action, &'static str)]| {
        Vec::from_iter(all.iter().map(|(action, text)| (scene.keymap.short_hint(*action), *text)))
    };
    let escape = || vec![("Esc".to_owned(), "Leave")];
    let detach = || vec![(scene.keymap.hint(Action::Detach), "Detach")];
    let ignored = |cause: &str| Some(format!("Typing is ignored: {cause}"));
    let answer = || vec![("1–9".to_owned(), "Answer")];
    let pane = state.attached().and_then(|id| scene.snapshot.agent(id));
    let hints = match (state.focus.region(), state.layout.view) {
        _ if scene.has_dialog || ui.memory(|memory| memory.focused().is_some()) => escape(),
        _ if let Some(cause) = state.focus.discard_reason() => return (ignored(cause), escape()),
        _ if state.focus.awaits_pane() || !scene.status.held_text.is_empty() => {
            return (
                Some(format!("Waiting for the pane to start: {}", shortened(&scene.status.held_text, 40))),
                escape(),
            );
        }
        _ if state.focus.prefix_pending() => {
            return (Some("The next key goes to Bridgeview".into()), keys(&[(Action::Help, "Shortcuts")]));
        }
        _ if let Some(agent) = pane => {
            let name = &agent.name;
            return match () {
                _ if agent.stage.is_settled() => (ignored(&format!("{name} has ended")), escape()),
                _ if agent.asleep || agent.waking => {
                    (Some(format!("Waking {name}. Your keys are kept")), detach())
                }
                _ if agent.launching.is_some() => (ignored(&format!("{name} is launching")), detach()),
                _ if agent.stale => (ignored(&format!("{name} is unreachable")), detach()),
                _ => (Some(format!("Typing in {name}")), detach()),
            };
        }
        (Region::Queue, _) => {
            [answer(), keys(&[(Action::Zoom, "Read"), (Action::Attach, "Open the pane")]), escape()].concat()
        }
        (Region::Tasks, _) => {
            [keys(&[(Action::Assign, "Assign"), (Action::NewTask, "New task")]), escape()].concat()
        }
        _ if let Some(decision) = scene.decision_being_read() => {
            let comment = (decision.kind == bridgeview_store::DecisionKind::Plan)
                .then_some((Action::Comment, "Comment"));
            [answer(), keys(comment.as_slice()), vec![("Esc".into(), "Back")]].concat()
        }
        _ if state.shows_merged_work => {
            keys(&[(Action::NextChange, "Next change"), (Action::Find, "Search"), (Action::Detach, "Back")])
        }
        (_, View::Tasks) => keys(&[
            (Action::Zoom, "Read"),
            (Action::Find, "Filter"),
            (Action::Edit, "Edit"),
            (Action::Assign, "Assign"),
        ]),
        (_, View::History) => {
            keys(&[(Action::Find, "Search"), (Action::Handoff, "Hand off"), (Action::Attach, "Resume")])
        }
        (_, View::Usage) => {
            keys(&[(Action::NextTab, "Next table"), (Action::Period, "Period"), (Action::Help, "Shortcuts")])
        }
        (_, View::Settings) => keys(&[(Action::Attach, "Change"), (Action::Detach, "Back")]),
        _ if state.layout.shows_tab(Tab::Changes) => keys(&[
            (Action::NextChange, "Next change"),
            (Action::Comment, "Comment"),
            (Action::MarkViewed, "Viewed"),
            (Action::Help, "Shortcuts"),
        ]),
        (_, View::Agent) => {
            keys(&[(Action::NextTab, "Next tab"), (Action::Attach, "Attach"), (Action::Detach, "Back")])
        }
        _ if scene.selected().is_none() => keys(&[
            (Action::NewAgent, "New agent"),
            (Action::NewTask, "New task"),
            (Action::Help, "Shortcuts"),
        ]),
        (_, View::Board) => {
            keys(&[(Action::Attach, "Open"), (Action::Include, "Select"), (Action::Help, "Shortcuts")])
        }
        (_, View::Grid) => {
            keys(&[(Action::Attach, "Attach"), (Action::Zoom, "Open"), (Action::Help, "Shortcuts")])
        }
    };
    (None, hints)
}

pub fn status<S>(ui: &Ui, scene: &mut Scene<'_, S>) {
    let tokens = scene.tokens;
    let (destination, hints) = hints(ui, scene);
    let mut line = Line::new(ui, ui.max_rect(), tokens);
    let fitting = match ui.max_rect().width() / DIALOG_WIDTH {
        2.0.. => 4,
        1.5.. => 3,
        _ => 1,
    };
    for (key, meaning) in hints.iter().rev().take(fitting) {
        line.right().text(meaning, tokens.detail()).key(key).space(GAP);
    }
    match destination {
        Some(text) => line.label(&text, tokens.detail().color(tokens.working())),
        None => line.name(match scene.state.focus.region() {
            Region::Queue => "Keyboard focus: decisions",
            Region::Tasks => "Keyboard focus: ready tasks",
            Region::Agents | Region::Pane => "Keyboard focus: main view",
        }),
    };

    let mut counts = [0; Group::ALL.len()];
    scene.agents().iter().for_each(|agent| counts[Group::of(scene.snapshot, agent) as usize] += 1);
    let names =
        [if counts[0] == 1 { "needs you" } else { "need you" }, "in review", "working", "idle", "stopped"];
    for ((group, count), name) in Group::ALL.into_iter().zip(counts).zip(names) {
        let is_picked = scene.state.group_filter == Some(group);
        let text = format!("{count} {name}");
        let style = tokens.detail().color(if is_picked { tokens.strong() } else { tokens.weak() });
        let width = line.width_of(&text, &style) + ROW;
        if (count == 0 && !is_picked) || line.rect.width() < width {
            continue;
        }
        let rect = line.left().take(vec2(width, ROW - GAP));
        let response = line.clickable(rect, &text);
        if is_picked || response.hovered() {
            ui.painter().rect_filled(
                rect,
                RADIUS,
                if is_picked { tokens.selection() } else { tokens.control() },
            );
        }
        let (icon, color) = group_icon(group, tokens);
        Line::new(ui, rect, tokens).space(PADDING / 2.0).icon(icon, color).text(&text, style);
        if response.clicked() {
            filter_by(scene, (!is_picked).then_some(group));
        }
    }
    usage::status(line.left(), scene);
}

fn filter_by<S>(scene: &mut Scene<'_, S>, group: Option<Group>) {
    scene.state.group_filter = group;
    // The grid has no panes for agents that have ended.
    if scene.state.layout.view != View::Grid || group == Some(Group::Stopped) {
        scene.state.show_view(View::Board);
    }
    let agents = scene.filtered_agents();
    if let Some(first) = agents.first().filter(|_| !agents.iter().any(|agent| scene.state.is_selected(agent)))
    {
        scene.select(first);
    }
}
