//! Banners for what stays wrong, and toasts for what just happened.

use std::time::Duration;

use bridgeview_fleet::protocol::Command;
use bridgeview_store::Project;
use egui::{Align2, Area, Color32, Id, Order, Rect, Ui, vec2};

use super::wording::{capitalized, names};
use crate::actions::Action;
use crate::overlays::menus;
use crate::state::{Focus, Scene};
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

/// Returns whether it was dismissed, by its button or the key.
fn warning(ui: &mut Ui, scene: &mut Scene<'_>, text: &str) -> bool {
    notice(ui, scene.tokens, text, scene.tokens.attention(), true)
        || std::mem::take(&mut scene.state.dismisses_banner)
}

/// One line, whose whole text is behind its button. Returns whether that was clicked.
fn banner(ui: &mut Ui, tokens: Tokens, text: &str, color: Color32, button: &str) -> bool {
    let shown = card(tokens.tint(color), tokens.faded(color)).show(ui, |ui| {
        let mut line = Line::next(ui, LINE, tokens);
        let clicked = line.right().button(button, Look::Small).clicked();
        line.left().label(text, tokens.body().color(tokens.strong()));
        clicked
    });
    ui.add_space(GAP);
    shown.inner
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
    let mut lost = Vec::from_iter(
        scene.state.links.iter().filter_map(|(name, link)| Some((name, link.as_ref().err()?))),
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
    if let Some(problem) = &scene.state.settings_problem {
        notice(ui, tokens, &format!("The configuration needs mending: {problem}"), tokens.attention(), false);
        if Line::next(ui, ROW, tokens).right().button("Open the settings", Look::Normal).clicked() {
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
            scene.command(Command::DismissProblems);
        }
    }
    offer_to_resume(ui, scene);
    for project in &scene.snapshot.projects {
        if scene.state.shows(&project.path) {
            ui.push_id(&project.path, |ui| about_project(ui, scene, project));
        }
    }
}

fn offer_to_resume(ui: &mut Ui, scene: &mut Scene<'_>) {
    let agents = scene.cut_off();
    if agents.iter().all(|agent| Some(agent.since) <= scene.state.layout.resume_offered) {
        return;
    }
    let verb = if agents.len() == 1 { "was" } else { "were" };
    let text = format!("{} {verb} cut off while running", names(agents.iter().map(|agent| &*agent.name)));
    match offer(ui, scene, &text, "Resume all", "Not now") {
        Some(true) => scene.act(Action::ResumeAll),
        Some(false) => scene.state.layout.resume_offered = Some(jiff::Timestamp::now()),
        None => {}
    }
}

/// Returns whether it was taken or declined, once it is either.
fn offer(ui: &mut Ui, scene: &mut Scene<'_>, text: &str, yes: &str, no: &str) -> Option<bool> {
    let tokens = scene.tokens;
    let shown = card(tokens.tint(tokens.accent()), tokens.faded(tokens.accent())).show(ui, |ui| {
        let mut line = Line::next(ui, ROW, tokens);
        let (declined, taken) =
            (line.right().button(no, Look::Quiet).clicked(), line.button(yes, Look::Primary).clicked());
        line.left().label(text, tokens.body().color(tokens.strong()));
        (declined || taken || std::mem::take(&mut scene.state.dismisses_banner)).then_some(taken)
    });
    ui.add_space(GAP);
    shown.inner
}

fn about_project(ui: &mut Ui, scene: &mut Scene<'_>, project: &Project) {
    let (tokens, name, path) = (scene.tokens, &project.name, || project.path.clone());
    if let Some(cause) = project.auto.as_ref().and_then(|auto| auto.halted.as_ref())
        && warning(ui, scene, &format!("Auto mode in {name} has stopped launching after {cause}"))
    {
        scene.command(Command::Auto { project: path(), auto: None });
    }
    if let Some(fault) = &project.fault {
        notice(
            ui,
            tokens,
            &format!("The configuration of {name} needs mending: {fault}"),
            tokens.attention(),
            false,
        );
    }
    if project.untrusted.is_some() && !scene.state.distrusted.contains(&project.path) {
        let text = format!("The workflow of {name} is not one that you have trusted");
        match ui.push_id("trust", |ui| offer(ui, scene, &text, "Read it…", "Not now")).inner {
            Some(true) => menus::trust(scene, project),
            Some(false) => scene.state.distrusted.push(path()),
            None => {}
        }
    }
    if let Some(file) = &project.importable {
        let text = format!(
            "{name} has tasks in {}",
            file.strip_prefix(&project.path).unwrap_or(file).trim_start_matches('/')
        );
        if let Some(is_taken) = offer(ui, scene, &text, "Import them", "No, thanks") {
            scene.command(Command::ImportTasks { project: path(), file: is_taken.then(|| file.clone()) });
        }
    }
}

pub fn toasts(ui: &Ui, scene: &mut Scene<'_>, over: Rect) {
    if scene.state.toasts.is_empty() {
        return;
    }
    let (tokens, now) = (scene.tokens, ui.input(|input| input.time));
    // Clear of a dialog's buttons.
    let (pivot, place) = match scene.state.overlay {
        Some(_) => (Align2::CENTER_TOP, ui.content_rect().center_top() + vec2(0.0, PADDING)),
        // And of the line that is being typed.
        None if scene.state.focus == Focus::Pane => {
            (Align2::CENTER_TOP, over.center_top() + vec2(0.0, ROW + PADDING))
        }
        None => (Align2::CENTER_BOTTOM, over.center_bottom() - vec2(0.0, PADDING)),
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
