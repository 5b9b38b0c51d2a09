//! The decision queue. A card cannot be approved unread, and cards do not move while the queue is in use.

mod card;
mod choices;

use std::collections::HashMap;

use bridgeview_api::Snapshot;
use bridgeview_store::{Decision, DecisionId};
use egui::{ScrollArea, Ui};

use self::choices::Draft;
pub use self::choices::{start_over, toggle_alike};
use crate::actions::Action;
use crate::scene::{Region, Scene};
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{ButtonStyle, Line, paragraph, section};

/// With more decisions than this, only the selected card is expanded.
const MAX_EXPANDED_CARDS: usize = 3;
const POINTER_IDLE_TIMEOUT_SECONDS: f32 = 20.0;

#[derive(Default)]
pub struct QueueState {
    order: Vec<DecisionId>,
    selected: Option<DecisionId>,
    drafts: HashMap<DecisionId, Draft>,
    pub pages_to_scroll: f32,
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

/// Returns whether the pointer is over the queue and has moved recently.
fn is_pointer_active(ui: &Ui) -> bool {
    let left = POINTER_IDLE_TIMEOUT_SECONDS - ui.input(|input| input.pointer.time_since_last_movement());
    let is_held = left > 0.0 && ui.rect_contains_pointer(ui.max_rect());
    if is_held {
        ui.request_repaint_after_secs(left);
    }
    is_held
}

/// Follows the supervisor's order, except while the queue has the pointer or the keyboard focus.
pub fn arrange(ui: &Ui, scene: &mut Scene<'_, QueueState>) {
    let state = &mut *scene.state;
    let decisions = &scene.snapshot.decisions;
    let is_open = |id: &DecisionId| decisions.iter().any(|decision| decision.id == *id);
    let queue = &mut *scene.own;
    let is_held = state.focus.region() == Region::Queue || is_pointer_active(ui);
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
        .filter(|(_, draft)| !draft.is_sent && !draft.text.is_empty())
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
    if let Some((_, draft)) = unsent {
        state.toast(format!("That decision has closed. You had written: {}", draft.text), true);
    }
}

pub fn press_digit(scene: &mut Scene<'_, QueueState>, digit: u8, now: f64) {
    if let Some(decision) = scene.own.selected(scene.snapshot) {
        choices::choose(scene, decision, digit, now);
    }
}

/// Opens the card's text field, whose digit may be past 9.
pub fn write_answer(scene: &mut Scene<'_, QueueState>, now: f64) {
    let Some(decision) = scene.own.selected(scene.snapshot) else { return };
    let choices =
        choices::of(scene.snapshot, decision, scene.own.drafts.entry(decision.id.clone()).or_default());
    if let Some(choice) = choices.iter().find(|choice| choice.effect == choices::Effect::Write) {
        choices::choose(scene, decision, choice.digit, now);
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, can_fold: bool) {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    let order = scene.own.order.clone();
    let awake = snapshot.unsnoozed_decisions().count();
    let mut head = section(ui, tokens, "Decisions", awake);
    head.right().space(GAP - 2.0);
    if !can_fold {
        head.key(&scene.keymap.hint(Action::NextDecision));
    } else if head.named_button("Fold", "Fold the decisions", ButtonStyle::Small).clicked() {
        scene.act(Action::Detach);
    }
    if head.named_button("Log", Action::DecisionLog.label(), ButtonStyle::Small).clicked() {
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
    ScrollArea::vertical().auto_shrink(false).content_margin(egui::Margin::symmetric(2, 0)).show(ui, |ui| {
        let top = ui.cursor().top();
        for decision in
            order.iter().filter_map(|id| snapshot.decisions.iter().find(|decision| decision.id == *id))
        {
            let is_selected = scene.own.selected == Some(decision.id.clone());
            let is_expanded = match decision.snoozed_until {
                Some(_) => is_selected && scene.state.focus.region() == Region::Queue,
                None => is_selected || awake <= MAX_EXPANDED_CARDS,
            };
            if is_expanded {
                card::expanded(ui, scene, decision, top);
                ui.add_space(GAP);
            } else {
                card::line(ui, scene, decision);
            }
        }
        ui.add_space(PADDING);
    });
}

/// The collapsed queue shows only a count. No card is visible, so none counts as read.
pub fn rail(ui: &mut Ui, scene: &mut Scene<'_, QueueState>) {
    scene.own.drafts.values_mut().for_each(|draft| draft.shown = None);
    let count = scene.snapshot.unsnoozed_decisions().count();
    let button_style = if count > 0 { ButtonStyle::Primary } else { ButtonStyle::Normal };
    if Line::next(ui, ROW, scene.tokens)
        .named_button(&count.to_string(), &format!("Show {count} decisions"), button_style)
        .on_hover_text("Decisions")
        .clicked()
    {
        if count > 0 { scene.act(Action::NextDecision) } else { scene.state.focus.set(Region::Queue) }
    }
}
