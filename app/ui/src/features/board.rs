//! The lifecycle board: a column for each group of stages, a card for each agent.

use std::collections::HashMap;

use bridgeview_api::requests::{MarkRead, SendPrompt};
use bridgeview_store::{Agent, AgentId, Decision, DecisionKind, Stage, Usage};
use egui::{Id, Rect, Role, ScrollArea, Sense, Ui, UiBuilder, vec2};

use super::drag;
use super::wording::{activity_text, amount, badges, overlaps, prompt_status, stage_name, subject, with_age};
use crate::actions::Action;
use crate::scene::{Intent, Region, Scene};
use crate::tokens::{GAP, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{self, ButtonStyle, Field, Line, excerpt, labelled, section};

const COLUMNS: [(&str, &[Stage], &str); 5] = [
    ("Idle", &[Stage::Starting, Stage::Idle], ""),
    ("Working", &[Stage::Working], "Drop a task on an agent"),
    ("Needs input", &[Stage::NeedsInput], "Nobody is waiting"),
    ("Review", &[Stage::Review, Stage::Completing], "No agent is in review"),
    ("Settled", &[Stage::Complete, Stage::Paused, Stage::Stopped], "No agent has ended"),
];
const MIN_CARD_WIDTH: f32 = 160.0;
pub const MIN_WIDTH: f32 = COLUMNS.len() as f32 * (MIN_CARD_WIDTH + GAP) - GAP;
const CONTEXT_WARNING_SHARE: f32 = 0.8;
/// Older agents can still be found in the palette.
const MAX_SETTLED_CARDS: usize = 30;

#[derive(Default)]
pub struct BoardState {
    /// Each card's height when it was last drawn.
    card_heights: HashMap<AgentId, f32>,
    /// Prompts that have not been sent.
    pub follow_ups: HashMap<AgentId, String>,
}

pub fn follow_up_field(agent: &AgentId) -> Id {
    Id::unique(("follow-up", agent))
}

/// Returns the settled agents in the order of their column.
pub fn settled(mut agents: Vec<&Agent>) -> Vec<&Agent> {
    agents.retain(|agent| agent.stage.is_settled());
    agents.sort_by_key(|agent| std::cmp::Reverse(agent.since));
    agents
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, BoardState>) {
    let fit = ((ui.available_width() + GAP) / (MIN_CARD_WIDTH + GAP)) as usize;
    let area = || ScrollArea::vertical().auto_shrink(false);
    if fit >= COLUMNS.len() {
        ui.columns(COLUMNS.len(), |columns| {
            for (index, ui) in columns.iter_mut().enumerate() {
                let agents = heading(ui, scene, index);
                area().id_salt(index).show(ui, |ui| group(ui, scene, index, agents, 1));
            }
        });
    } else {
        // The window is too narrow for five columns, so the groups stack, each with its cards side by side.
        area().show(ui, |ui| {
            for index in 0..COLUMNS.len() {
                let agents = heading(ui, scene, index);
                group(ui, scene, index, agents, fit.clamp(1, 3));
            }
        });
    }
}

/// Returns the agents that belong under the heading.
fn heading<'a>(ui: &mut Ui, scene: &Scene<'a, BoardState>, index: usize) -> Vec<&'a Agent> {
    let (title, stages, _) = COLUMNS[index];
    let mut agents = scene.agents();
    agents.retain(|agent| stages.contains(&agent.stage));
    section(ui, scene.tokens, title, agents.len());
    agents
}

fn group(
    ui: &mut Ui,
    scene: &mut Scene<'_, BoardState>,
    index: usize,
    mut agents: Vec<&Agent>,
    across: usize,
) {
    let (_, stages, when_empty) = COLUMNS[index];
    let tokens = scene.tokens;
    if stages[0].is_settled() {
        agents = settled(agents);
        agents.truncate(MAX_SETTLED_CARDS);
    }
    let has_slot = index == 0;
    if agents.is_empty() && !has_slot {
        Line::next(ui, LINE, tokens)
            .space(GAP - 1.0)
            .label(when_empty, tokens.small().color(tokens.faded(tokens.text())));
        ui.add_space(GAP);
    }
    let cells: Vec<_> = agents.into_iter().map(Some).chain(has_slot.then_some(None)).collect();
    for row in cells.chunks(across) {
        if skip(ui, scene, row, across) {
            continue;
        }
        ui.columns(across, |columns| {
            for (ui, agent) in columns.iter_mut().zip(row) {
                ui.with_layout(egui::Layout::top_down(egui::Align::Min), |ui| match agent {
                    Some(agent) => card(ui, scene, agent),
                    None => {
                        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ROW + 2.0 * PADDING));
                        drag::empty_slot(ui, scene, rect);
                    }
                });
            }
        });
        ui.add_space(GAP);
    }
}

/// Reserves the space of a row that is off screen, unselected and unfocused. Returns whether it did.
fn skip(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, row: &[Option<&Agent>], across: usize) -> bool {
    let state = &mut *scene.state;
    let height = |agent: &Option<&Agent>| {
        let agent = agent.filter(|agent| !state.is_selected(agent))?;
        let is_typed_in = ui.memory(|memory| memory.has_focus(follow_up_field(&agent.id)));
        scene.own.card_heights.get(&agent.id).copied().filter(|_| !is_typed_in)
    };
    let Some(tallest) = row.iter().try_fold(0.0, |tallest, agent| Some(height(agent)?.max(tallest))) else {
        return false;
    };
    let corner = ui.cursor().min;
    let width = ui.available_width() / across as f32;
    if ui.is_rect_visible(Rect::from_min_size(corner, vec2(width, tallest))) {
        return false;
    }
    // Keyboard navigation needs the positions of skipped cards too.
    state.places.extend(row.iter().flatten().enumerate().map(|(index, agent)| {
        (
            agent.id.clone(),
            Rect::from_min_size(corner + vec2(index as f32 * width, 0.0), vec2(width, tallest)),
        )
    }));
    ui.add_space(tallest + GAP);
    true
}

fn card(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, agent: &Agent) {
    let tokens = scene.tokens;
    let is_selected = scene.state.is_selected(agent);
    let builder = UiBuilder::new().scope_id(Id::unique(("card", &agent.id))).sense(Sense::CLICK);
    let shown = ui.scope_builder(builder, |ui| {
        let mut frame = widgets::card(tokens.card(), tokens.line()).begin(ui);
        let place = contents(&mut frame.content_ui, scene, agent);
        let rect = frame.content_ui.min_rect() + frame.frame.total_margin();
        match drag::target(ui, scene, rect, Some(agent)) {
            Some(effect) => {
                frame.frame = widgets::card(tokens.tint(tokens.accent()), tokens.accent());
                Line::new(ui, place, tokens).text(effect, tokens.small().color(tokens.working()));
            }
            None => {
                let project = scene.snapshot.project_name(&agent.project);
                let branch = agent.branch.as_ref().map(|branch| {
                    branch.trim_start_matches("bridgeview/").trim_end_matches(&format!("-{}", agent.id))
                });
                let text = branch.map_or(project.clone(), |branch| format!("{project} · {branch}"));
                Line::new(ui, place, tokens).label(&text, tokens.small());
                if is_selected && scene.state.focus.region() == Region::Agents {
                    frame.frame.stroke.color = tokens.weak();
                }
            }
        }
        frame.end(ui);
    });
    let response =
        labelled(shown.response, Role::Button, || format!("Card of {}, {}", agent.name, stage_name(agent)));
    scene.state.places.push((agent.id.clone(), response.rect));
    scene.own.card_heights.insert(agent.id.clone(), response.rect.height());
    if is_selected && scene.state.reveal && scene.state.focus.region() == Region::Agents {
        response.scroll_to_me(None);
    }
    if response.double_clicked() {
        scene.intents.push(Intent::Open(agent.id.clone()));
    } else if response.secondary_clicked() {
        scene.select(agent);
        scene.act(Action::Menu);
    } else if response.clicked() {
        scene.select(agent);
        scene
            .intents
            .extend(agent.unread.then(|| Intent::Command(MarkRead { agent: (&agent.id).into() }.into())));
    }
}

fn usage(ui: &mut Ui, tokens: Tokens, usage: &Usage) {
    let spent = usage.cost.filter(|cost| *cost > 0.0).map(|cost| format!("${cost:.2}"));
    let spent = spent.or(usage.tokens.map(|tokens| format!("{} tokens", amount(tokens))));
    let parts: Vec<_> = usage.model.iter().cloned().chain(spent).collect();
    if !parts.is_empty() {
        excerpt(ui, &parts.join(" · "), tokens.small(), 1);
    }
    if let Some(share) = usage.context_fraction() {
        let bar = Line::next(ui, LINE, tokens)
            .right()
            .label(&format!("{:.0}% context", share * 100.0), tokens.small())
            .rect;
        let bar = bar.shrink2(vec2(0.0, LINE / 2.0 - 1.5));
        ui.painter().rect_filled(bar, RADIUS, tokens.hover());
        let color = if share > CONTEXT_WARNING_SHARE { tokens.attention() } else { tokens.weak() };
        ui.painter().rect_filled(bar.with_max_x(bar.left() + bar.width() * share), RADIUS, color);
    }
}

/// Returns the line reserved for the project name or the drop hint.
fn contents(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, agent: &Agent) -> Rect {
    let tokens = scene.tokens;
    let mut head = Line::next(ui, LINE + 2.0, tokens);
    head.dot(tokens.agent(agent))
        .text(&agent.name, tokens.name())
        .right()
        .text(scene.kind_label(agent), tokens.small());
    excerpt(ui, &subject(scene, agent), if agent.task.is_some() { tokens.title() } else { tokens.body() }, 2);
    excerpt(ui, &with_age(ui, &activity_text(scene.snapshot, agent), agent.since), tokens.small(), 2);
    super::work_stats::show(ui, tokens, agent);
    let place = Line::next(ui, LINE, tokens).rect;
    overlaps(agent).for_each(|warning| excerpt(ui, &warning, tokens.small().color(tokens.attention()), 3));
    if let Some(limitation) = agent.limitation.as_ref().filter(|_| !agent.stage.is_settled()) {
        excerpt(ui, limitation, tokens.small().color(tokens.attention()), 4);
    }

    usage(ui, tokens, &agent.usage);
    let all = Vec::from_iter(
        badges(agent, tokens).chain(agent.unread.then(|| ("Unread reply".into(), tokens.working()))),
    );
    // A host's name and its connection state share a line.
    for badges in all.chunk_by(|_, (next, _)| agent.stale && next == "Stale") {
        let mut line = Line::next(ui, LINE + 2.0, tokens);
        badges.iter().for_each(|(mark, color)| _ = line.name(mark).badge(mark, *color));
    }
    if let Some(message) = agent
        .last_message
        .as_ref()
        .filter(|_| matches!(agent.stage, Stage::Idle | Stage::Review) && !agent.interrupted)
    {
        excerpt(
            ui,
            message,
            tokens.small().color(if agent.unread { tokens.strong() } else { tokens.text() }),
            4,
        );
    }
    if let Some((status, needs_attention)) = prompt_status(agent) {
        excerpt(
            ui,
            &status,
            tokens.small().color(if needs_attention { tokens.attention() } else { tokens.working() }),
            4,
        );
    }
    if let Some(shortage) = agent.short_of.filter(|_| agent.stage != Stage::Complete) {
        excerpt(ui, &format!("Its {shortage} is running out"), tokens.small().color(tokens.attention()), 1);
        let label = format!("Continue {} in another provider", agent.name);
        if Line::next(ui, LINE + GAP, tokens)
            .space(-GAP)
            .named_button("Continue elsewhere…", &label, ButtonStyle::Small)
            .clicked()
        {
            scene.intents.push(Intent::Continue(agent.id.clone()));
        }
    }
    if agent.stage.is_settled() {
        if agent.task.is_some() {
            let is_own_review =
                |open: &Decision| open.is_awaited_by(&agent.id) && open.kind == DecisionKind::Review;
            let has_review = scene.snapshot.decisions.iter().any(is_own_review);
            excerpt(
                ui,
                if has_review { "Its work waits for review" } else { "Its task is still open" },
                tokens.small().color(tokens.attention()),
                1,
            );
        }
        let mut line = Line::next(ui, LINE + GAP, tokens);
        for (text, action) in [("Resume", Action::Resume), ("More…", Action::Menu)] {
            if line
                .space(-GAP)
                .named_button(text, &format!("{text} {}", agent.name), ButtonStyle::Small)
                .clicked()
            {
                scene.select(agent);
                scene.act(action);
            }
        }
    } else if agent.takes_prompts {
        ui.add_space(GAP - 2.0);
        let text = scene.own.follow_ups.entry(agent.id.clone()).or_default();
        let field = Field {
            id: follow_up_field(&agent.id),
            label: &format!("Follow up with {}", agent.name),
            hint: "Follow up…",
            style: tokens.small(),
            rows: 1,
        };
        let edited = field.show(ui, tokens, text, scene.state.focus.requested_field());
        let send = |ui: &mut Ui| {
            ui.add_space(GAP - 2.0);
            Line::next(ui, ROW, tokens)
                .right()
                .named_button("Send", &format!("Send to {}", agent.name), ButtonStyle::Normal)
                .clicked()
        };
        if !text.trim().is_empty() && (send(ui) || edited.submitted) {
            scene.intents.push(Intent::Command(
                SendPrompt { agent: (&agent.id).into(), text: std::mem::take(text) }.into(),
            ));
            edited.response.surrender_focus();
        }
        ui.add_space(2.0);
    }
    place
}
