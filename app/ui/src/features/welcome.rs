//! What shows while no agent runs.

use egui::{Rect, Ui, UiBuilder, vec2};

use super::drag;
use crate::actions::Action;
use crate::scene::Scene;
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, paragraph};

pub fn show<S>(ui: &mut Ui, scene: &mut Scene<'_, S>) {
    let tokens = scene.tokens;
    let area = ui.available_rect_before_wrap();
    if drag::dragged_task(ui).is_some() {
        return drag::empty_slot(ui, scene, area);
    }
    let rect = Rect::from_center_size(
        area.center() - vec2(0.0, ROW),
        vec2((DIALOG_WIDTH * 0.78).min(area.width() - 2.0 * PADDING), ROW * 11.0),
    );
    let rect = rect.translate(vec2(0.0, (area.top() - rect.top()).max(0.0)));
    let ui = &mut ui.new_child(UiBuilder::new().max_rect(rect));
    let target = scene.state.target();
    paragraph(ui, "No agents are running", tokens.heading());
    ui.add_space(GAP);
    let introduction = format!(
        "Start some in {}. Each gets a real terminal and goes on when you close this window. Whatever they need from you comes to the decision queue.",
        scene.snapshot.project_name(&target.project)
    );
    paragraph(ui, &introduction, tokens.body().color(tokens.weak()));
    ui.add_space(2.0 * PADDING);

    let mut buttons = Line::next(ui, ROW, tokens);
    if buttons.add(Button::new("Start an agent", ButtonStyle::Primary).with_icon(Icon::Plus)).clicked() {
        scene.act(Action::NewAgent);
    }
    if buttons.add(Button::new("Open a folder…", ButtonStyle::Normal).with_icon(Icon::FolderOpen)).clicked()
    {
        scene.act(Action::OpenFolder);
    }
    if buttons
        .button("Try the demo", ButtonStyle::Normal)
        .on_hover_text("Scripted agents in a scratch project. It needs no agent CLI")
        .clicked()
    {
        scene.act(Action::Demo);
    }
    ui.add_space(2.0 * PADDING);
    for action in [Action::NewAgent, Action::NewTask, Action::NextDecision, Action::Help] {
        let label = action.label().trim_end_matches('…');
        Line::next(ui, LINE + GAP, tokens)
            .label(label, tokens.body().color(tokens.weak()))
            .right()
            .key(&scene.keymap.hint(action));
    }
}
