//! Banners for persistent problems, and toasts for recent events.

use std::time::Duration;

use bridgeview_api::requests::{DismissProblems, ImportTasks, SetAuto};
use bridgeview_store::{Project, ProjectId};
use egui::{Align2, Area, Color32, Id, Order, Rect, Ui, vec2};

use super::wording::{capitalized, names};
use crate::actions::Action;
use crate::scene::{Intent, Region, Scene};
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, ROW, Tokens};
use crate::widgets::{ButtonStyle, Line, card, paragraph};

#[derive(Default)]
pub struct Banners {
    /// Set for one frame. The first banner that can be dismissed clears it.
    pub dismiss_requested: bool,
    /// Agents that were cut off before this time are not offered for resuming again.
    pub resume_offered: Option<jiff::Timestamp>,
    /// The projects whose trust banner was declined in this window.
    trust_declined: Vec<ProjectId>,
}

/// Returns whether the notice was dismissed.
fn notice(ui: &mut Ui, tokens: Tokens, text: &str, color: Color32, can_dismiss: bool) -> bool {
    let frame = card(tokens.tint(color), tokens.faded(color)).show(ui, |ui| {
        let corner = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), LINE));
        ui.expand_to_include_rect(corner);
        ui.scope_builder(egui::UiBuilder::new().max_rect(corner.with_max_x(corner.right() - ROW)), |ui| {
            paragraph(ui, text, tokens.body().color(tokens.strong()))
        });
        can_dismiss
            && Line::new(ui, corner, tokens)
                .right()
                .named_button("×", "Dismiss", ButtonStyle::Small)
                .clicked()
    });
    ui.add_space(GAP);
    frame.inner
}

/// Returns whether the warning was dismissed, by its button or the key.
fn warning(ui: &mut Ui, scene: &mut Scene<'_, Banners>, text: &str) -> bool {
    notice(ui, scene.tokens, text, scene.tokens.attention(), true)
        || std::mem::take(&mut scene.own.dismiss_requested)
}

/// A one-line banner whose button leads to the full text. Returns whether the button was clicked.
fn banner(ui: &mut Ui, tokens: Tokens, text: &str, color: Color32, button: &str) -> bool {
    let shown = card(tokens.tint(color), tokens.faded(color)).show(ui, |ui| {
        let mut line = Line::next(ui, LINE, tokens);
        let clicked = line.right().button(button, ButtonStyle::Small).clicked();
        line.left().label(text, tokens.body().color(tokens.strong()));
        clicked
    });
    ui.add_space(GAP);
    shown.inner
}

pub fn banners(ui: &mut Ui, scene: &mut Scene<'_, Banners>) {
    let tokens = scene.tokens;
    if let Some(cause) = &scene.status.offline {
        notice(
            ui,
            tokens,
            &format!("Not connected, so what is shown may be out of date: {cause}"),
            tokens.danger(),
            false,
        );
    }
    let mut lost = Vec::from_iter(
        scene.status.links.iter().filter_map(|(name, link)| Some((name, link.as_ref().err()?))),
    );
    lost.sort();
    let text = match lost[..] {
        [] => None,
        [(_, cause)] => Some(capitalized(cause)),
        _ => Some(format!("{} cannot be reached", names(lost.iter().map(|(name, _)| name.as_str())))),
    };
    if text.is_some_and(|text| banner(ui, tokens, &text, tokens.danger(), "Hosts…")) {
        scene.act(Action::Hosts);
    }
    if let Some(problem) = &scene.status.settings_problem {
        notice(ui, tokens, &format!("The configuration has an error: {problem}"), tokens.attention(), false);
        if Line::next(ui, ROW, tokens).right().button("Open the settings", ButtonStyle::Normal).clicked() {
            scene.act(Action::Settings);
        }
        ui.add_space(GAP);
    }
    if let [earlier @ .., last] = &scene.snapshot.problems[..] {
        let more = if earlier.is_empty() {
            String::new()
        } else {
            format!(" ({} more in `bridgeview status`)", earlier.len())
        };
        if warning(ui, scene, &(capitalized(last) + &more)) {
            scene.command(DismissProblems);
        }
    }
    offer_to_resume(ui, scene);
    for project in &scene.snapshot.projects {
        if scene.state.shows(&project.path) {
            ui.push_id(&project.path, |ui| about_project(ui, scene, project));
        }
    }
}

fn offer_to_resume(ui: &mut Ui, scene: &mut Scene<'_, Banners>) {
    let agents = scene.cut_off();
    if agents.iter().all(|agent| Some(agent.since) <= scene.own.resume_offered) {
        return;
    }
    let verb = if agents.len() == 1 { "was" } else { "were" };
    let text = format!("{} {verb} cut off while running", names(agents.iter().map(|agent| &*agent.name)));
    match offer(ui, scene, &text, "Resume all", "Not now") {
        Some(true) => scene.act(Action::ResumeAll),
        Some(false) => scene.own.resume_offered = Some(jiff::Timestamp::now()),
        None => {}
    }
}

/// Returns whether the offer was accepted, or `None` until the user responds.
fn offer(ui: &mut Ui, scene: &mut Scene<'_, Banners>, text: &str, yes: &str, no: &str) -> Option<bool> {
    let tokens = scene.tokens;
    let shown = card(tokens.tint(tokens.accent()), tokens.faded(tokens.accent())).show(ui, |ui| {
        let mut line = Line::next(ui, ROW, tokens);
        let declined = line.right().button(no, ButtonStyle::Quiet).clicked();
        let taken = line.button(yes, ButtonStyle::Primary).clicked();
        line.left().label(text, tokens.body().color(tokens.strong()));
        (declined || taken || std::mem::take(&mut scene.own.dismiss_requested)).then_some(taken)
    });
    ui.add_space(GAP);
    shown.inner
}

fn about_project(ui: &mut Ui, scene: &mut Scene<'_, Banners>, project: &Project) {
    let tokens = scene.tokens;
    let name = &project.name;
    let path = || project.path.clone();
    if let Some(cause) = project.auto.as_ref().and_then(|auto| auto.halted.as_ref())
        && warning(ui, scene, &format!("Auto mode in {name} has stopped launching after {cause}"))
    {
        scene.command(SetAuto { project: path(), auto: None });
    }
    if let Some(fault) = &project.fault {
        notice(
            ui,
            tokens,
            &format!("The configuration of {name} has an error: {fault}"),
            tokens.attention(),
            false,
        );
    }
    if project.untrusted.is_some() && !scene.own.trust_declined.contains(&project.path) {
        let text = format!("The workflow of {name} is not one that you have trusted");
        match ui.push_id("trust", |ui| offer(ui, scene, &text, "Read it…", "Not now")).inner {
            Some(true) => scene.intents.push(Intent::Trust(path())),
            Some(false) => scene.own.trust_declined.push(path()),
            None => {}
        }
    }
    if let Some(file) = &project.importable {
        let text = format!(
            "{name} has tasks in {}",
            file.strip_prefix(project.path.as_str()).unwrap_or(file).trim_start_matches('/')
        );
        if let Some(is_taken) = offer(ui, scene, &text, "Import them", "No, thanks") {
            scene.command(ImportTasks { project: path(), file: is_taken.then(|| file.clone()) });
        }
    }
}

pub fn toasts<S>(ui: &Ui, scene: &mut Scene<'_, S>, over: Rect) {
    if scene.state.toasts.is_empty() {
        return;
    }
    let tokens = scene.tokens;
    let now = ui.input(|input| input.time);
    // Avoid covering a dialog's buttons.
    let (pivot, place) = match scene.has_dialog {
        true => (Align2::CENTER_TOP, ui.content_rect().center_top() + vec2(0.0, PADDING)),
        // Avoid covering the line that is being typed.
        false if scene.state.focus.region() == Region::Pane => {
            (Align2::CENTER_TOP, over.center_top() + vec2(0.0, ROW + PADDING))
        }
        false => (Align2::CENTER_BOTTOM, over.center_bottom() - vec2(0.0, PADDING)),
    };
    let area = Area::new(Id::unique("toasts")).order(Order::Tooltip).pivot(pivot).fixed_pos(place);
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
