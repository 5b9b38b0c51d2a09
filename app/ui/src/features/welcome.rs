//! What shows while no agent runs.

use bridgeview_api::requests::GetLaunchOptions;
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
        vec2((DIALOG_WIDTH * 0.78).min(area.width() - 2.0 * PADDING), ROW * 14.0),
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
    ui.add_space(PADDING);
    if scene.status.loaded && scene.state.searched_for_clis.replace(target.clone()).as_ref() != Some(&target)
    {
        scene.command(GetLaunchOptions { location: target });
    }
    let has_no_cli = show_clis(ui, scene) == Some(0);
    let [start_style, demo_style] = match has_no_cli {
        true => [ButtonStyle::Normal, ButtonStyle::Primary],
        false => [ButtonStyle::Primary, ButtonStyle::Normal],
    };
    ui.add_space(2.0 * PADDING);

    let mut buttons = Line::next(ui, ROW, tokens);
    if buttons.add(Button::new("Start an agent", start_style).with_icon(Icon::Plus)).clicked() {
        scene.act(Action::NewAgent);
    }
    if buttons.add(Button::new("Open a folder…", ButtonStyle::Normal).with_icon(Icon::FolderOpen)).clicked()
    {
        scene.act(Action::OpenFolder);
    }
    if buttons
        .button("Try the demo", demo_style)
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

/// Returns how many agent CLIs were found, once that is known.
fn show_clis<S>(ui: &mut Ui, scene: &Scene<'_, S>) -> Option<usize> {
    let tokens = scene.tokens;
    let missing_kinds = scene.state.missing_kinds.as_ref()?;
    let clis = scene.config.registry.descriptions().filter(|cli| cli.program.is_some());
    let (missing, found): (Vec<_>, Vec<_>) =
        clis.partition(|cli| missing_kinds.iter().any(|kind| kind == cli.kind));
    let [missing_labels, found_labels] =
        [&missing, &found].map(|clis| Vec::from_iter(clis.iter().map(|cli| cli.label)).join(", "));
    if found.is_empty() {
        let text = "No agent CLI was found on your PATH. Install one, or try the demo, which needs none.";
        paragraph(ui, text, tokens.body().color(tokens.attention()));
    } else {
        paragraph(ui, &format!("Found: {found_labels}"), tokens.body().color(tokens.success()));
    }
    if !missing.is_empty() {
        ui.add_space(GAP);
        paragraph(ui, &format!("Not installed: {missing_labels}"), tokens.small().color(tokens.weak()));
    }
    Some(found.len())
}
