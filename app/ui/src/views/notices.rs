//! Banners for what stays wrong, and toasts for what just happened.

use std::time::Duration;

use bridgeview_fleet::protocol::Command;
use egui::{Align2, Area, Color32, Id, Order, Rect, Ui, vec2};

use super::wording::{capitalized, names};
use crate::actions::Action;
use crate::state::Scene;
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, ROW, Tokens};
use crate::widgets::{Line, Look, card, paragraph};

/// Returns whether it was dismissed.
fn notice(ui: &mut Ui, tokens: Tokens, text: &str, color: Color32, can_dismiss: bool) -> bool {
    let frame = card(tokens.tint(color), tokens.faded(color)).show(ui, |ui| {
        let corner = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), LINE));
        ui.expand_to_include_rect(corner);
        ui.scope_builder(egui::UiBuilder::new().max_rect(corner.with_max_x(corner.right() - ROW)), |ui| {
            paragraph(ui, text, tokens.body().color(tokens.strong()))
        });
        can_dismiss
            && Line::new(ui, corner, tokens).right().named_button("×", "Dismiss", Look::Small).clicked()
    });
    ui.add_space(GAP);
    frame.inner
}

pub fn banners(ui: &mut Ui, scene: &mut Scene<'_>) {
    let tokens = scene.tokens;
    if let Some(cause) = &scene.state.offline {
        notice(
            ui,
            tokens,
            &format!("Not connected, so what is shown may be out of date: {cause}"),
            tokens.danger(),
            false,
        );
    }
    if let Some(problem) = &scene.state.settings_problem {
        notice(ui, tokens, &format!("The configuration needs mending: {problem}"), tokens.attention(), false);
    }
    if let [earlier @ .., last] = &scene.snapshot.problems[..] {
        let more = if earlier.is_empty() {
            String::new()
        } else {
            format!(" ({} more in `bridgeview status`)", earlier.len())
        };
        if notice(ui, tokens, &(capitalized(last) + &more), tokens.attention(), true) {
            scene.command(Command::DismissProblems);
        }
    }
    offer_to_resume(ui, scene);
}

fn offer_to_resume(ui: &mut Ui, scene: &mut Scene<'_>) {
    let (tokens, agents) = (scene.tokens, scene.cut_off());
    if agents.iter().all(|agent| Some(agent.since) <= scene.state.layout.resume_offered) {
        return;
    }
    let verb = if agents.len() == 1 { "was" } else { "were" };
    let text = format!("{} {verb} cut off while running", names(agents.iter().map(|agent| &*agent.name)));
    card(tokens.tint(tokens.accent()), tokens.faded(tokens.accent())).show(ui, |ui| {
        let mut line = Line::next(ui, ROW, tokens);
        if line.right().button("Not now", Look::Quiet).clicked() {
            scene.state.layout.resume_offered = Some(jiff::Timestamp::now());
        }
        if line.button("Resume all", Look::Primary).clicked() {
            scene.act(Action::ResumeAll);
        }
        line.left().label(&text, tokens.body().color(tokens.strong()));
    });
    ui.add_space(GAP);
}

pub fn toasts(ui: &Ui, scene: &mut Scene<'_>, over: Rect) {
    if scene.state.toasts.is_empty() {
        return;
    }
    let (tokens, now) = (scene.tokens, ui.input(|input| input.time));
    let area = Area::new(Id::unique("toasts"))
        .order(Order::Tooltip)
        .pivot(Align2::CENTER_BOTTOM)
        .fixed_pos(over.center_bottom() - vec2(0.0, PADDING));
    area.accessible_name("Messages").show(ui.ctx(), |ui| {
        ui.set_width(DIALOG_WIDTH.min(over.width() - 4.0 * PADDING));
        scene.state.toasts.retain_mut(|toast| {
            let color = if toast.is_error { tokens.danger() } else { tokens.weak() };
            let left = *toast.since.get_or_insert(now) + toast.seconds - now;
            ui.request_repaint_after(Duration::from_secs_f64(left.max(0.0)));
            // A task's id or a path keeps its case.
            let is_prose =
                toast.text.split(' ').next().is_some_and(|word| word.chars().all(char::is_alphabetic));
            let text = if is_prose { capitalized(&toast.text) } else { toast.text.clone() };
            left > 0.0 && !ui.push_id(&text, |ui| notice(ui, tokens, &text, color, true)).inner
        });
    });
}
