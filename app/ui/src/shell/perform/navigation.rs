//! Moves the selection and the keyboard focus among agents and decisions.

use bridgeview_store::Agent;

use super::page;
use crate::actions::Direction;
use crate::features::{Features, sidebar};
use crate::scene::{Intent, Region, Scene, Tab, View};

pub fn open(scene: &mut Scene<'_, Features>, pane: &Agent) {
    // Opening an agent that needs no attention ends the sequence of jumps.
    if !pane.unread && !scene.snapshot.decisions.iter().any(|decision| decision.is_awaited_by(&pane.id)) {
        scene.state.focus.take_return_pane();
    }
    let view = scene.state.layout.view;
    match (scene.owner_of(pane), &pane.companion) {
        (Some(owner), Some(companion)) if pane.is_companion() || view == View::Agent => {
            scene.show_page(owner, Tab::of(companion.role))
        }
        // It has no pane here.
        _ if pane.discovered => return page::show_tab(scene, pane, Tab::Conversation),
        _ if matches!(view, View::Agent | View::Board) => scene.show_page(pane, Tab::Terminal),
        _ => {
            scene.state.layout.project.take_if(|picked| *picked != pane.project);
            scene.state.layout.view = View::Grid;
            scene.select(pane);
        }
    }
    if !pane.stage.is_settled() {
        scene.state.focus.set(Region::Pane);
    }
    scene.state.focus.remember_pane(&pane.id);
}

/// Jumps to decisions first, then to unread replies, then back to the pane where the jumps began.
pub fn next_decision(scene: &mut Scene<'_, Features>) {
    let state = &mut *scene.state;
    state.focus.set_return_pane(state.attached().cloned());
    let unread =
        scene.snapshot.agents.iter().find(|agent| agent.unread && state.attached() != Some(&agent.id));
    let is_queue_done = state.focus.region() == Region::Queue && scene.own.queue.is_at_end();
    if scene.snapshot.unsnoozed_decisions().next().is_some() && !(is_queue_done && unread.is_some()) {
        scene.own.queue.step(usize::from(state.focus.region() == Region::Queue) as isize, true);
        state.focus.set(Region::Queue);
        state.reveal = true;
        return;
    }
    match unread.map(|agent| agent.id.clone()).or_else(|| state.focus.take_return_pane()) {
        Some(id) if state.attached() != Some(&id) => scene.intents.push(Intent::Open(id)),
        _ => state.toast("Nothing needs you", false),
    }
}

pub fn move_selection(
    scene: &mut Scene<'_, Features>,
    direction: Direction,
    previous: Option<&Agent>,
    next: Option<&Agent>,
) {
    let is_forward = matches!(direction, Direction::Down | Direction::Right);
    let step = if is_forward { 1 } else { -1 };
    scene.state.reveal = true;
    match (scene.state.focus.region(), direction) {
        (Region::Queue, Direction::Up | Direction::Down) => scene.own.queue.step(step, false),
        (Region::Tasks, Direction::Up | Direction::Down) => {
            sidebar::step_task(&mut scene.of(|all| &mut all.sidebar), step)
        }
        (Region::Queue | Region::Tasks, _) => scene.state.focus.set(Region::Agents),
        (Region::Agents | Region::Pane, _) if scene.state.layout.view == View::Agent => {
            let neighbour = if is_forward { next } else { previous };
            scene.intents.extend(neighbour.map(|agent| match scene.state.focus.region() {
                Region::Pane => Intent::Open(agent.id.clone()),
                _ => Intent::Page(agent.id.clone(), scene.state.layout.tab),
            }));
        }
        (Region::Agents | Region::Pane, _) => {
            let places = &scene.state.places;
            let from = places
                .iter()
                .find(|(id, _)| Some(id) == scene.state.layout.selected.as_ref())
                .map(|(_, rect)| rect.min);
            let distance = |to: egui::Pos2| {
                let offset =
                    from.map_or(egui::Vec2::splat(step as f32 * 2.0), |from| to - from) * step as f32;
                let (along, across) = if matches!(direction, Direction::Up | Direction::Down) {
                    (offset.y, offset.x)
                } else {
                    (offset.x, offset.y)
                };
                (along > 1.0).then_some((along + 4.0 * across.abs()) as u32)
            };
            let nearest = places
                .iter()
                .filter_map(|(id, rect)| Some((distance(rect.min)?, id)))
                .min()
                .map(|(_, id)| id.clone());
            // Moving past the edge of a grid page goes to the next page.
            let beyond = || {
                let mut panes = scene.panes();
                if !is_forward {
                    panes.reverse();
                }
                let is_shown = |agent: &&Agent| places.iter().any(|(id, _)| *id == agent.id);
                let paged =
                    panes.iter().copied().skip_while(|agent| !is_shown(agent)).find(|agent| !is_shown(agent));
                paged
                    .or(if is_forward { next } else { previous }.filter(|_| places.len() == 1))
                    .map(|agent| agent.id.clone())
            };
            match nearest.or_else(|| beyond().filter(|_| scene.state.layout.view == View::Grid)) {
                Some(id) if scene.state.focus.region() == Region::Pane => {
                    scene.intents.push(Intent::Open(id))
                }
                Some(id) => scene.state.layout.selected = Some(id),
                None => {}
            }
        }
    }
}
