//! The decision queue. A card cannot be approved unread, and cards do not move while the queue is in use.

mod answers;
mod card;
mod choices;
pub mod reader;
mod request;

use std::collections::{BTreeMap, HashMap};

use bridgeview_api::Snapshot;
use bridgeview_store::{Decision, DecisionId, DecisionKind};
use egui::{ScrollArea, Ui};

use self::choices::Draft;
pub use self::choices::{start_over, toggle_alike};
use crate::actions::Action;
use crate::scene::{PlanComments, Region, Scene};
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{Button, Icon, Line, is_pointer_active, paragraph, section};

/// With more decisions than this, only the selected card is expanded.
const MAX_EXPANDED_CARDS: usize = 3;

#[derive(Default)]
pub struct QueueState {
    order: Vec<DecisionId>,
    selected: Option<DecisionId>,
    drafts: HashMap<DecisionId, Draft>,
    pub reader: reader::Reader,
}

impl QueueState {
    pub fn selected<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Decision> {
        snapshot.decisions.iter().find(|decision| Some(decision.id.clone()) == self.selected)
    }

    pub fn step(&mut self, step: isize, wraps: bool) {
        let Some(index) = self.order.iter().position(|id| Some(id) == self.selected.as_ref()) else { return };
        let next = index.saturating_add_signed(step);
        self.selected = Some(
            self.order[if wraps { next % self.order.len() } else { next.min(self.order.len() - 1) }].clone(),
        );
    }

    pub fn is_at_end(&self) -> bool {
        self.selected.as_ref() == self.order.last()
    }

    /// Lets the decision be answered again after its answer was rejected.
    pub fn reopen(&mut self, id: DecisionId) {
        self.drafts.entry(id).and_modify(|draft| draft.is_sent = false);
    }
}

/// Follows the supervisor's order, except while the queue has the pointer or the keyboard focus.
pub fn arrange(ui: &Ui, scene: &mut Scene<'_, QueueState>) {
    let state = &mut *scene.state;
    let decisions = &scene.snapshot.decisions;
    let is_open = |id: &DecisionId| decisions.iter().any(|decision| decision.id == *id);
    let queue = &mut *scene.own;
    let is_held =
        state.focus.region() == Region::Queue || is_pointer_active(ui, ui.max_rect(), !decisions.is_empty());
    let place = queue.order.iter().position(|id| Some(id) == queue.selected.as_ref()).filter(|_| is_held);
    queue.order.retain(|id| is_held && is_open(id));
    // A newly snoozed decision moves to the end, and the selection does not follow it.
    for decision in decisions {
        let is_snoozed = decision.snoozed_until.is_some();
        let was_snoozed = std::mem::replace(
            &mut queue.drafts.entry(decision.id.clone()).or_default().is_snoozed,
            is_snoozed,
        );
        if is_snoozed && !was_snoozed {
            queue.order.retain(|id| *id != decision.id);
            queue.selected.take_if(|id| *id == decision.id);
        }
    }
    for decision in decisions {
        if !queue.order.contains(&decision.id) {
            queue.order.push(decision.id.clone());
        }
    }
    let unsent = queue
        .drafts
        .extract_if(|id, _| !is_open(id))
        .filter(|(_, draft)| !draft.is_sent && !draft.written().is_empty())
        .last();
    if !is_held || !queue.selected.as_ref().is_some_and(is_open) {
        queue.selected = queue.order.get(place.unwrap_or(0)).or(queue.order.last()).cloned();
        // A digit that was meant for the previous card must not answer this one.
        if let Some(draft) =
            queue.selected.as_ref().filter(|_| is_held).and_then(|id| queue.drafts.get_mut(id))
        {
            draft.shown = None;
            state.reveal |= state.focus.region() == Region::Queue;
        }
    }
    if queue.order.is_empty() && state.focus.region() == Region::Queue {
        state.focus.set(Region::Agents);
    }
    if scene.status.loaded {
        save_comments(queue, decisions, &mut state.layout.plan_comments);
    }
    if let Some((_, draft)) = unsent {
        state.toast(format!("That decision has closed. You had written: {}", draft.written()), true);
    }
}

fn save_comments(queue: &mut QueueState, decisions: &[Decision], saved: &mut BTreeMap<String, PlanComments>) {
    let mut earlier = std::mem::take(saved);
    for plan in decisions.iter().filter(|decision| decision.kind == DecisionKind::Plan) {
        let draft = queue.drafts.entry(plan.id.clone()).or_default();
        let key = plan.id.host().map_or(plan.id.to_string(), |host| format!("{host}:{}", plan.id));
        let before = earlier.remove(&key);
        if !std::mem::replace(&mut draft.is_restored, true) {
            draft.comments.extend(before.into_iter().flatten());
        }
        if !draft.is_sent && !draft.comments.is_empty() {
            saved.insert(key, draft.comments.clone());
        }
    }
    // A host's decisions are not known until it has connected.
    saved.extend(earlier.into_iter().filter(|(key, _)| key.contains(':')));
}

/// The decision that digits answer: the selected card's, or the one that is open in the centre.
pub fn focused<'a>(scene: &Scene<'a, QueueState>) -> Option<&'a Decision> {
    match scene.state.focus.region() {
        Region::Queue => scene.own.selected(scene.snapshot),
        Region::Agents => scene.decision_being_read(),
        Region::Pane | Region::Tasks => None,
    }
}

pub fn press_digit(scene: &mut Scene<'_, QueueState>, digit: u8, now: f64) {
    if let Some(decision) = focused(scene) {
        choices::choose(scene, decision, digit, now);
    }
}

/// Opens the card's text field, whose digit may be past 9.
pub fn write_answer(scene: &mut Scene<'_, QueueState>, now: f64) {
    let Some(decision) = focused(scene) else { return };
    let choices =
        choices::of(scene.snapshot, decision, scene.own.drafts.entry(decision.id.clone()).or_default());
    if let Some(choice) =
        choices.iter().find(|choice| choice.effect == bridgeview_api::choices::Effect::Write)
    {
        choices::choose(scene, decision, choice.digit, now);
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, QueueState>) {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    let order = scene.own.order.clone();
    let awake = snapshot.unsnoozed_decisions().count();
    let mut head = section(ui, tokens, "Decisions", awake);
    head.right().space(GAP - 2.0);
    head.key(&scene.keymap.hint(Action::NextDecision));
    if head.add(Button::icon(Icon::ScrollText, Action::DecisionLog.label())).clicked() {
        scene.act(Action::DecisionLog);
    }
    if order.is_empty() {
        egui::Frame::new().inner_margin(egui::Margin::symmetric(GAP as i8 - 1, GAP as i8)).show(ui, |ui| {
            paragraph(ui, "Nothing needs you", tokens.body());
            paragraph(
                ui,
                "Permissions, questions, plans and reviews from every agent come here.",
                tokens.small(),
            );
        });
    }
    ui.add_space(GAP);
    // Rows lose their second line before any has to be scrolled to.
    let is_compact = order.len() as f32 * card::ROW_HEIGHT + card::USUAL_HEIGHT > ui.available_height();
    let being_read = scene.decision_being_read().map(|decision| &decision.id);
    ScrollArea::vertical().auto_shrink(false).content_margin(egui::Margin::symmetric(2, 0)).show(ui, |ui| {
        let top = ui.cursor().top();
        for decision in
            order.iter().filter_map(|id| snapshot.decisions.iter().find(|decision| decision.id == *id))
        {
            let is_selected = scene.own.selected == Some(decision.id.clone());
            let is_expanded = match decision.snoozed_until {
                _ if being_read == Some(&decision.id) => false,
                Some(_) => is_selected && scene.state.focus.region() == Region::Queue,
                None => {
                    (is_selected && (being_read.is_none() || scene.state.focus.region() == Region::Queue))
                        || awake <= MAX_EXPANDED_CARDS
                }
            };
            if is_expanded {
                card::expanded(ui, scene, decision, top);
                ui.add_space(GAP);
            } else {
                card::collapsed(ui, scene, decision, being_read == Some(&decision.id), is_compact);
            }
        }
        ui.add_space(PADDING);
    });
}

/// The collapsed queue shows only a count. No card is visible, so none counts as read.
pub fn rail(ui: &mut Ui, scene: &mut Scene<'_, QueueState>) {
    let being_read = scene.decision_being_read().map(|decision| &decision.id);
    scene
        .own
        .drafts
        .iter_mut()
        .filter(|(id, _)| Some(*id) != being_read)
        .for_each(|(_, draft)| draft.shown = None);
    let tokens = scene.tokens;
    let count = scene.snapshot.unsnoozed_decisions().count();
    let label = format!("Show {count} decisions");
    if Line::next(ui, ROW, tokens).space(GAP - 2.0).add(Button::icon(Icon::Inbox, &label)).clicked() {
        scene.act(Action::ToggleQueue);
    }
    let style = tokens.label().color(if count > 0 { tokens.attention() } else { tokens.weak() });
    let place = Line::next(ui, ROW - GAP, tokens).rect.center();
    ui.painter().text(place, egui::Align2::CENTER_CENTER, count, style.font, style.color);
}
