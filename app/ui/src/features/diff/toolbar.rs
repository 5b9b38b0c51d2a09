//! The search, and the choice between a split and a unified diff.

use egui::{Id, Rect, Ui};

use super::Viewer;
use crate::actions::Action;
use crate::scene::Scene;
use crate::tokens::{ROW, SIDEBAR_WIDTH};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line};

pub fn search_field() -> Id {
    Id::unique("diff search")
}

/// Draws at the right end of `rect`, and returns what is left of it.
pub fn tools(ui: &mut Ui, scene: &mut Scene<'_, Viewer>, rect: Rect) -> Rect {
    let tokens = scene.tokens;
    let mut line = Line::new(ui, rect, tokens);
    if scene.own.query.is_none() {
        if line.right().add(Button::icon(Icon::Search, "Search the diff")).clicked() {
            scene.act(Action::Find);
        }
        for (is_split, icon, label) in
            [(true, Icon::Columns2, "Split diff"), (false, Icon::Rows2, "Unified diff")]
        {
            let style = ButtonStyle::tab(scene.own.is_split() == is_split);
            if line.add(Button::new("", style).with_icon(icon).labelled(label)).clicked() {
                scene.state.layout.is_diff_split = Some(is_split);
            }
        }
        return line.rect;
    }
    let viewer = &mut *scene.own;
    let is_closed = line.right().add(Button::icon(Icon::X, "Close the search")).clicked();
    for (is_forward, icon, label) in
        [(true, Icon::ChevronDown, "Next match"), (false, Icon::ChevronUp, "Previous match")]
    {
        if line.add(Button::icon(icon, label)).clicked() {
            viewer.step_match(is_forward, false);
        }
    }
    let place = line.take(egui::vec2((rect.width() / 3.0).min(SIDEBAR_WIDTH), ROW));
    let here = viewer.matches_at_cursor();
    let status = match viewer.find_matches().len() {
        0 if viewer.query.as_deref() == Some("") => String::new(),
        0 => "No matches".into(),
        count if here.is_empty() => format!("{count} found"),
        count => format!("{} of {count} found", here.start + 1),
    };
    let rest = line.label(&status, tokens.detail()).rect;
    let query = viewer.query.get_or_insert_default();
    let field =
        Field { id: search_field(), label: "Text to find", hint: "Find", style: tokens.body(), rows: 0 };
    let edited = field.show_as_filter(ui, tokens, place, query, scene.state.focus.requested_field());
    if is_closed || (query.is_empty() && !edited.has_focus && !scene.state.focus.awaits_field()) {
        viewer.query = None;
        ui.request_repaint();
    }
    if edited.response.changed() || viewer.query.is_none() {
        viewer.matches = None;
        viewer.step_match(true, true);
    }
    rest
}
