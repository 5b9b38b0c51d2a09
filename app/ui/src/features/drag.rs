//! Drag and drop of tasks and panes.

use bridgeview_api::requests::Swap;
use bridgeview_store::{Agent, TaskId};
use egui::{CursorIcon, DragAndDrop, Id, LayerId, Order, Rect, Ui, UiBuilder, vec2};

use super::wording::stays_in_checkout;
use crate::actions::Action;
use crate::scene::{Dragged, Intent, Scene};
use crate::tokens::{CARD_RADIUS, GAP, PADDING, ROW, SIDEBAR_WIDTH};
use crate::widgets::{Line, clickable, dashed_outline, truncated};

pub fn dragged_task(ui: &Ui) -> Option<TaskId> {
    match &*DragAndDrop::payload::<Dragged>(ui.ctx())? {
        Dragged::Task(task) => Some(task.clone()),
        Dragged::Pane(_) => None,
    }
}

/// Makes `rect` a drop target for an agent, or for the empty slot. Returns what a drop would do now.
pub fn target<S>(
    ui: &Ui,
    scene: &mut Scene<'_, S>,
    rect: Rect,
    agent: Option<&Agent>,
) -> Option<&'static str> {
    let dragged = DragAndDrop::payload::<Dragged>(ui.ctx()).filter(|_| ui.rect_contains_pointer(rect))?;
    let (effect, intent) = match (&*dragged, agent) {
        (Dragged::Pane(id), Some(other)) if *id != other.id => (
            "Drop to swap places",
            Intent::Command(Swap { agent: id.clone(), other: other.id.clone() }.into()),
        ),
        (Dragged::Pane(_), _) => return None,
        (Dragged::Task(id), _) => {
            let task = scene.snapshot.task(id)?;
            let effect = match agent {
                _ if !task.is_ready() => "This task is blocked",
                None => "Drop to start a new agent",
                Some(agent) if agent.free && agent.project == task.project => {
                    if stays_in_checkout(agent) {
                        "Drop to start in your checkout"
                    } else {
                        "Drop to start here"
                    }
                }
                Some(_) => "Drop to choose how",
            };
            (effect, Intent::Drop { task: id.clone(), agent: agent.map(|agent| agent.id.clone()) })
        }
    };
    if ui.input(|input| input.pointer.any_released()) {
        DragAndDrop::clear_payload(ui.ctx());
        scene.intents.push(intent);
    }
    Some(effect)
}

pub fn empty_slot<S>(ui: &Ui, scene: &mut Scene<'_, S>, rect: Rect) {
    let tokens = scene.tokens;
    let response =
        clickable(ui, rect, ui.scope_id().with("empty slot"), || "Empty slot: start a new agent".into());
    let effect = target(ui, scene, rect, None);
    if effect.is_some() || response.hovered() {
        ui.painter().rect_filled(
            rect,
            CARD_RADIUS,
            if effect.is_some() { tokens.tint(tokens.accent()) } else { tokens.pane() },
        );
    }
    dashed_outline(ui, rect, if effect.is_some() { tokens.accent() } else { tokens.hover() });
    let resting =
        if dragged_task(ui).is_some() { "Drop here for a new agent" } else { "+ Drop a task to start" };
    let style = tokens.small().color(if effect.is_some() { tokens.working() } else { tokens.weak() });
    let galley = truncated(ui, effect.unwrap_or(resting), &style, rect.width() - GAP, 2);
    ui.painter().galley(rect.center() - galley.size() / 2.0, galley, style.color);
    if response.clicked() {
        scene.act(Action::NewAgent);
    }
}

/// Draws the dragged item beside the pointer.
pub fn preview<S>(ui: &mut Ui, scene: &Scene<'_, S>) {
    let Some((dragged, pointer)) = DragAndDrop::payload::<Dragged>(ui.ctx()).zip(ui.pointer_latest_pos())
    else {
        return;
    };
    let (priority, title) = match &*dragged {
        Dragged::Task(id) => {
            scene.snapshot.task(id).map_or((None, id.as_str()), |task| (Some(task.priority), &task.title))
        }
        Dragged::Pane(id) => (None, scene.snapshot.agent(id).map_or(id.as_str(), |agent| &agent.name)),
    };
    let tokens = scene.tokens;
    let width = truncated(ui, title, &tokens.title(), SIDEBAR_WIDTH, 1).size().x
        + 2.0 * PADDING
        + priority.map_or(1.0, |_| ROW + GAP);
    let rect = Rect::from_min_size(pointer + vec2(PADDING, PADDING), vec2(width, ROW));
    let layer = ui.new_child(
        UiBuilder::new().layer_id(LayerId::new(Order::Tooltip, Id::unique("ghost"))).max_rect(rect),
    );
    layer.painter().add(tokens.shadow().as_shape(rect, CARD_RADIUS));
    layer.painter().rect_filled(rect, CARD_RADIUS, tokens.hover());
    let mut line = Line::new(&layer, rect.shrink2(vec2(PADDING, 0.0)), tokens);
    priority.map(|priority| line.priority(priority));
    line.text(title, tokens.title());
    ui.set_cursor_icon(CursorIcon::Grabbing);
}
