//! Banners for persistent problems, and toasts for recent events.

use std::time::Duration;

use bridgeview_api::requests::{DismissProblems, ImportTasks, SetAuto};
use bridgeview_store::{Project, ProjectId};
use egui::{Align2, Area, Color32, Id, Order, Rect, Ui, vec2};

use super::away::{self, Absence};
use super::wording::{capitalized, names};
use crate::actions::Action;
use crate::scene::{Group, Intent, Scene, View};
use crate::tokens::{GAP, LINE, ROW, Tokens};
use crate::widgets::{Button, ButtonStyle, Icon, Line, card, paragraph};

#[derive(Default)]
pub struct Banners {
    /// Set for one frame. The first banner that can be dismissed clears it.
    pub dismiss_requested: bool,
    /// Agents that were cut off before this time are not offered for resuming again.
    pub resume_offered: Option<jiff::Timestamp>,
    /// The summary of the user's absence, until it is dismissed.
    pub absence: Option<Absence>,
    /// The projects whose trust banner was declined in this window.
    trust_declined: Vec<ProjectId>,
}

/// Returns whether the notice was dismissed.
fn notice(ui: &mut Ui, tokens: Tokens, text: &str, color: Color32, can_dismiss: bool) -> bool {
    notice_with(ui, tokens, text, color, can_dismiss, |_| {})
}

fn notice_with(
    ui: &mut Ui,
    tokens: Tokens,
    text: &str,
    color: Color32,
    can_dismiss: bool,
    more: impl FnOnce(&mut Ui),
) -> bool {
    let frame = card(tokens.tint(color), tokens.faded(color)).show(ui, |ui| {
        let corner = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), LINE));
        ui.expand_to_include_rect(corner);
        ui.scope_builder(egui::UiBuilder::new().max_rect(corner.with_max_x(corner.right() - ROW)), |ui| {
            paragraph(ui, text, tokens.body().color(tokens.strong()))
        });
        more(ui);
        can_dismiss && Line::new(ui, corner, tokens).right().add(Button::icon(Icon::X, "Dismiss")).clicked()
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
    let outdated = match lost[..] {
        [(name, cause)] if bridgeview_api::ssh::suggests_install(cause) => scene.snapshot.host(name).cloned(),
        _ => None,
    };
    let button = if outdated.is_some() { "Install it there" } else { "Hosts…" };
    if text.is_some_and(|text| banner(ui, tokens, &text, tokens.danger(), button)) {
        scene.intents.push(outdated.map_or(Intent::Action(Action::Hosts), Intent::InstallOn));
    }
    if let Some(problem) = &scene.status.settings_problem {
        notice(ui, tokens, &format!("The configuration has an error: {problem}"), tokens.attention(), false);
        if Line::next(ui, ROW, tokens).right().button("Edit the settings file", ButtonStyle::Normal).clicked()
        {
            scene.act(Action::SettingsFile);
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
    if let Some(absence) = scene.own.absence.take() {
        let is_dismissed =
            away::show(ui, scene, &absence) || std::mem::take(&mut scene.own.dismiss_requested);
        scene.own.absence = Some(absence).filter(|_| !is_dismissed);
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
    if let Some(reason) =
        project.auto.as_ref().filter(|auto| auto.halted.is_none()).and_then(|auto| auto.paused.as_ref())
        && banner(
            ui,
            tokens,
            &format!("Auto mode in {name} has paused: {reason}"),
            tokens.accent(),
            "Settings…",
        )
    {
        scene.act(Action::Settings);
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
        let text = format!("The workflow of {name} is not trusted yet");
        match ui.push_id("trust", |ui| offer(ui, scene, &text, "Review…", "Not now")).inner {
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
        if let Some(is_taken) = offer(ui, scene, &text, "Import", "No, thanks") {
            scene.command(ImportTasks { project: path(), file: is_taken.then(|| file.clone()) });
        }
    }
}

/// Shows what the status bar or the sidebar has narrowed the view to, and clears that on a click.
pub fn filter_chip<S>(line: &mut Line<'_>, scene: &mut Scene<'_, S>) {
    let words = Some(scene.state.filter.trim())
        .filter(|words| !words.is_empty() && scene.state.layout.view == View::Grid);
    let text =
        Vec::from_iter(scene.state.group_filter.map(Group::title).into_iter().chain(words)).join(" · ");
    let chip = Button::new(&text, ButtonStyle::Outlined).labelled("Clear the filter").with_icon(Icon::X);
    if !text.is_empty() && line.add(chip).clicked() {
        scene.state.filter.clear();
        scene.state.group_filter = None;
    }
}

/// Draws the toasts at a corner of `over`, and returns their height.
pub fn toasts<S>(ui: &Ui, scene: &mut Scene<'_, S>, over: Rect, corner: Align2) -> f32 {
    if scene.state.toasts.shown.is_empty() {
        return 0.0;
    }
    let tokens = scene.tokens;
    let now = ui.input(|input| input.time);
    let key = scene.keymap.hint(Action::Undo);
    let area = Area::new(Id::unique("toasts"))
        .order(Order::Tooltip)
        .pivot(corner)
        .fixed_pos(corner.pos_in_rect(&over));
    let shown = area.accessible_name("Messages").show(ui.ctx(), |ui| {
        ui.set_width(over.width());
        scene.state.toasts.shown.retain_mut(|toast| {
            let left = *toast.since.get_or_insert(now) + toast.seconds - now;
            ui.request_repaint_after(Duration::from_secs_f64(left.max(0.0)));
            // A task's id or a path keeps its case.
            let is_prose =
                toast.text.split(' ').next().is_some_and(|word| word.chars().all(char::is_alphabetic));
            let text = if is_prose { capitalized(&toast.text) } else { toast.text.clone() };
            let color = if toast.is_error { tokens.danger() } else { tokens.weak() };
            let undo = |ui: &mut Ui| {
                let button = Button::new("Undo", ButtonStyle::Normal).with_icon(Icon::Undo2).with_key(&key);
                if toast.offers_undo && Line::next(ui, ROW + GAP, tokens).add(button).clicked() {
                    scene.intents.push(Intent::Action(Action::Undo));
                }
            };
            left > 0.0 && !ui.push_id(&text, |ui| notice_with(ui, tokens, &text, color, true, undo)).inner
        });
    });
    shown.response.rect.height()
}
