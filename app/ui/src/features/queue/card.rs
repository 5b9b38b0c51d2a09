//! One decision in the queue, drawn as an expanded card or as a row.

use bridgeview_api::Snapshot;
use bridgeview_api::wording::clock_time;
use bridgeview_store::{Channel, Decision, DecisionKind};
use egui::{Color32, Id, Rect, Role, Sense, Ui, UiBuilder, vec2};

use super::request::{self, Placement};
use super::{QueueState, answers};
use crate::actions::Action;
use crate::document::{self, Document, Format};
use crate::features::status;
use crate::features::wording::{count, decision_summary, short_age, stage_name};
use crate::scene::{Intent, Region, Scene};
use crate::tokens::{GAP, ICON, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{self, Button, ButtonStyle, Icon, Line, excerpt, labelled};

pub const ROW_HEIGHT: f32 = 2.0 * LINE + 2.0 * GAP;
pub const USUAL_HEIGHT: f32 = 7.0 * ROW;
/// A request with more rows than this is read in the centre.
const MAX_REQUEST_ROWS: usize = 14;
const PREVIEW_LINES: usize = 4;
const PREVIEW_BYTES: usize = 200;
/// The width of a character of code, for estimating rows.
const CHARACTER_WIDTH: f32 = 7.3;

fn icon(tokens: Tokens, decision: &Decision) -> (Icon, Color32) {
    match decision.kind {
        _ if decision.snoozed_until.is_some() => (Icon::AlarmClock, tokens.weak()),
        DecisionKind::Review if !decision.warnings.is_empty() => (Icon::TriangleAlert, tokens.attention()),
        DecisionKind::Review => (Icon::CircleDot, tokens.review()),
        DecisionKind::Proposal => (Icon::Lightbulb, tokens.review()),
        DecisionKind::PullRequest => (Icon::GitPullRequest, tokens.attention()),
        DecisionKind::Error => (Icon::CircleX, tokens.danger()),
        _ => (Icon::CircleAlert, tokens.attention()),
    }
}

fn label(decision: &Decision) -> String {
    format!("Decision {}: {} from {}", decision.id, decision.kind, decision.agent)
}

fn title<'a>(scene: &Scene<'a, QueueState>, decision: &'a Decision) -> &'a str {
    let task = decision.task.as_ref().and_then(|id| scene.snapshot.task(id)).map(|task| task.title.as_str());
    task.or_else(|| Some(scene.title_of(scene.snapshot.agent(&decision.agent_id)?)))
        .unwrap_or(&decision.agent)
}

/// Shows a clock time, because a countdown would keep the window repainting.
fn deadline(snapshot: &Snapshot, decision: &Decision) -> Option<String> {
    let stopped = snapshot.agent(&decision.agent_id).filter(|_| decision.kind == DecisionKind::Error);
    if let Some(at) = stopped.and_then(|agent| agent.continues_at) {
        return Some(format!("continues at {}", clock_time(at)));
    }
    let snoozed = decision.snoozed_until.map(|at| (at, "snoozed until %H:%M"));
    let (at, format) = snoozed.or(decision.expires_at.map(|at| (at, "expires at %H:%M:%S")))?;
    Some(at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string())
}

fn select(scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    scene.own.selected = Some(decision.id.clone());
    scene.state.focus.set(Region::Queue);
}

fn is_long(decision: &Decision, width: f32) -> bool {
    let columns = ((width - 2.0 * PADDING) / CHARACTER_WIDTH).max(1.0) as usize;
    let mut rows = decision.text.split('\n').scan(0, |rows, line| {
        *rows += line.len().div_ceil(columns).max(1);
        Some(*rows)
    });
    decision.questions.is_empty()
        && decision.kind != DecisionKind::Review
        && rows.any(|rows| rows > MAX_REQUEST_ROWS)
}

pub fn collapsed(
    ui: &mut Ui,
    scene: &mut Scene<'_, QueueState>,
    decision: &Decision,
    is_being_read: bool,
    is_compact: bool,
) {
    let tokens = scene.tokens;
    if !is_being_read {
        scene.own.drafts.entry(decision.id.clone()).and_modify(|draft| draft.shown = None);
    }
    let rect = Rect::from_min_size(
        ui.cursor().min,
        vec2(ui.available_width(), if is_compact { ROW } else { ROW_HEIGHT }),
    );
    ui.add_space(rect.height());
    if !ui.is_rect_visible(rect) {
        return;
    }
    let response = ui.interact(rect, Id::unique(("decision row", &decision.id)), Sense::CLICK);
    let response = labelled(response, Role::Button, || label(decision));
    if is_being_read || response.hovered() {
        ui.painter().rect_filled(
            rect,
            RADIUS,
            if is_being_read { tokens.selection() } else { tokens.control() },
        );
    }
    let agent = scene.snapshot.agent(&decision.agent_id);
    let summary = match agent {
        _ if let Some(warning) = decision.warnings.first().filter(|_| decision.failure.is_none()) => {
            warning.clone()
        }
        Some(agent) if decision.kind == DecisionKind::Review => status::now(scene, agent).0,
        _ => decision_summary(agent.map_or("", |agent| &agent.cwd), decision),
    };
    let details = format!("{} · {summary}", scene.snapshot.project_name(&decision.project));
    let inner = rect.shrink2(vec2(PADDING, if is_compact { 0.0 } else { GAP }));
    let (upper, lower) = inner.split_top_bottom_at_fraction(if is_compact { 1.0 } else { 0.5 });
    let (icon, color) = icon(tokens, decision);
    let mut line = Line::new(ui, upper, tokens);
    line.right().text(
        &deadline(scene.snapshot, decision).unwrap_or_else(|| short_age(ui, decision.created_at)),
        tokens.small(),
    );
    line.left().icon(icon, color).text_leaving(
        title(scene, decision),
        tokens.title(),
        if is_compact { 1.5 * ROW } else { 0.0 },
    );
    match is_compact {
        true => _ = line.text(&details, tokens.small()),
        false => _ = Line::new(ui, lower, tokens).space(ICON + GAP).text(&details, tokens.detail()),
    }
    let is_reading = scene.decision_being_read().is_some() && decision.kind != DecisionKind::Review;
    if response.clicked() && (is_reading || is_long(decision, rect.width())) {
        scene.intents.push(Intent::Read(decision.id.clone()));
    } else if response.clicked() {
        select(scene, decision);
    }
}

/// `top` is where the queue's contents start, regardless of the scroll position.
pub fn expanded(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, top: f32) {
    let tokens = scene.tokens;
    let is_selected = scene.own.selected == Some(decision.id.clone());
    let is_focused = is_selected && scene.state.focus.region() == Region::Queue;
    let color = icon(tokens, decision).1;
    let outline = if is_focused { color } else { tokens.faded(color) };
    let builder = UiBuilder::new().scope_id(Id::unique(("decision", &decision.id))).sense(Sense::CLICK);
    let shown = ui.scope_builder(builder, |ui| {
        widgets::card(tokens.card(), outline).show(ui, |ui| {
            let start = ui.cursor().top();
            heading(ui, scene, decision);
            let is_cut = is_long(decision, ui.available_width());
            match decision.kind {
                _ if is_cut => preview(ui, scene, decision, is_focused),
                // The Changes tab has the whole reply.
                DecisionKind::Review => {
                    excerpt(ui, &document::preview(&decision.text), tokens.body(), 4);
                    request::review_result(ui, scene, decision);
                }
                _ => request::show(ui, scene, decision, &tokens.body().color(tokens.strong()), &mut ()),
            }
            request::track_visibility(
                ui,
                scene,
                decision,
                Placement { is_in_reader: false, start, offset: start - top, is_cut },
            );
            if !is_cut {
                answers::show(ui, scene, decision, is_focused);
                // With its answers scrolled away, a digit would seem to belong to the next card.
                if ui.cursor().top() - ROW < ui.clip_rect().top() {
                    scene.own.drafts.entry(decision.id.clone()).or_default().shown = None;
                }
                answers::offer_alike(ui, scene, decision, is_focused);
            }
            footer(ui, scene, decision, is_focused);
        });
    });
    let response = labelled(shown.response, Role::Group, || label(decision));
    if is_focused && scene.state.reveal {
        let bottom = response.rect.bottom().min(response.rect.top() + ui.clip_rect().height() - ROW);
        ui.scroll_to_rect(response.rect.with_max_y(bottom), None);
    }
    if response.double_clicked() {
        scene.intents.push(Intent::Read(decision.id.clone()));
    } else if response.clicked() {
        select(scene, decision);
    }
}

/// Shows the beginning of a long request, and no answers.
fn preview(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
    let tokens = scene.tokens;
    let text = request::text_of(scene.snapshot, decision);
    let end = text.match_indices('\n').nth(PREVIEW_LINES - 1).map_or(text.len(), |(end, _)| end);
    let start = format!("{}…", &text[..text.floor_char_boundary(end.min(PREVIEW_BYTES))].trim_end());
    ui.add_space(GAP / 2.0);
    match request::format_of(decision) {
        Format::Markdown => excerpt(ui, &document::preview(text), tokens.body(), PREVIEW_LINES),
        format => Document::of(ui, format, &start).show(ui, tokens, &tokens.body(), None, &mut ()),
    }
    ui.add_space(GAP);
    let text = if decision.kind == DecisionKind::Plan { "Read the plan" } else { "Read all of it" };
    let key = if is_focused { scene.keymap.short_hint(Action::Zoom) } else { String::new() };
    if Line::next(ui, ROW, tokens)
        .add(Button::new(text, ButtonStyle::Normal).with_icon(Icon::BookOpen).with_key(&key))
        .clicked()
    {
        scene.intents.push(Intent::Read(decision.id.clone()));
    }
    ui.add_space(2.0);
}

fn heading(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let tokens = scene.tokens;
    let (icon, color) = icon(tokens, decision);
    let mut line = Line::next(ui, LINE + 3.0, tokens);
    let label = format!("Open decision {} in the centre", decision.id);
    if line.right().space(-GAP).add(Button::icon(Icon::Maximize2, &label)).clicked() {
        scene.intents.push(Intent::Read(decision.id.clone()));
    }
    line.text(&short_age(line.ui, decision.created_at), tokens.small());
    line.left().icon(icon, color).text(title(scene, decision), tokens.name());

    let agent = scene.snapshot.agent(&decision.agent_id);
    let mut facts = vec![decision.agent.clone(), scene.snapshot.project_name(&decision.project)];
    facts.extend(
        (decision.tasks_waiting > 0)
            .then(|| format!("blocks {}", count(decision.tasks_waiting, "task", "tasks"))),
    );
    facts.extend(agent.iter().flat_map(|agent| &agent.stacked_on).map(|task| format!("after {task}")));
    facts
        .extend(agent.filter(|agent| agent.stage.is_settled()).map(|agent| stage_name(agent).to_lowercase()));
    let mut line = Line::next(ui, LINE + 3.0, tokens);
    if let Some(agent) = agent {
        line.provider(&agent.kind, scene.kind_label(agent));
        status::checkout_mark(&mut line, scene.snapshot, agent);
    }
    line.label(&facts.join(" · "), tokens.detail());
    deadline(scene.snapshot, decision)
        .inspect(|deadline| excerpt(ui, deadline, tokens.small().color(tokens.attention()), 1));
    if let Some(host) = decision.host.as_ref().filter(|_| agent.is_some_and(|agent| agent.stale)) {
        excerpt(
            ui,
            &format!("{host} is unreachable. This card may be out of date"),
            tokens.small().color(tokens.danger()),
            2,
        );
    }
}

fn footer(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
    let is_writing = ui.memory(|memory| memory.focused().is_some());
    let mut line = Line::next(ui, LINE + 2.0, scene.tokens);
    let has_pane = scene.snapshot.agent(&decision.agent_id).is_some_and(|agent| !agent.discovered);
    if has_pane && decision.channel != Channel::Pane {
        let text = if is_focused && !is_writing { "Enter opens the pane" } else { "Open the pane" };
        if line
            .space(-GAP)
            .named_button(text, &format!("Open the pane of {}", decision.agent), ButtonStyle::Small)
            .clicked()
        {
            scene.intents.push(Intent::Open(decision.agent_id.clone()));
        }
    }
    if is_focused {
        line.right().key(&scene.keymap.hint(Action::Snooze));
    }
    let text = if decision.snoozed_until.is_some() { "Wake" } else { "Snooze" };
    if line
        .right()
        .space(-GAP)
        .named_button(text, &format!("{text} decision {}", decision.id), ButtonStyle::Small)
        .clicked()
    {
        scene.intents.push(Intent::Snooze(decision.id.clone()));
    }
}
