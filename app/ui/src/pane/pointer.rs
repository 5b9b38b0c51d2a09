//! The mouse in a pane: reported to a child that asks for it, or else selecting and scrolling.

use bridgeview_store::Agent;
use bridgeview_terminal::input::{Button, Input, Motion, Mouse};
use bridgeview_terminal::protocol::{Place, Scroll, Select, ToHolder, Unit};
use bridgeview_terminal::screen::Modes;
use egui::{CursorIcon, Event, Modifiers, MouseWheelUnit, PointerButton, Pos2, Response, Ui, Vec2};

use super::PaneView;
use super::keys::modifiers_of;
use super::links::Link;
use crate::scene::{Intent, Scene};

const LINES_PER_NOTCH: f32 = 3.0;
const MULTI_CLICK_TIMEOUT_SECONDS: f64 = 0.4;

#[derive(Clone, Copy, Default, PartialEq)]
enum Gesture {
    #[default]
    None,
    Selecting,
    Reporting(Button),
}

#[derive(Default)]
pub struct Pointer {
    gesture: Gesture,
    place: Place,
    /// When and where the last press was, and how many came in a row.
    clicks: (f64, (u16, u16), usize),
    /// The part of a line that the wheel has not scrolled yet.
    wheel: f32,
}

impl PaneView {
    /// Returns the link under the pointer.
    pub(super) fn follow_pointer<S>(
        &mut self,
        ui: &Ui,
        scene: &mut Scene<'_, S>,
        agent: &Agent,
        response: &Response,
        cell: Vec2,
    ) -> Option<Link> {
        let is_over_find = self.find.is_some() && ui.rect_contains_pointer(super::find_bar(response.rect));
        let is_over = response.contains_pointer()
            && !is_over_find
            && !scene.has_dialog
            && !egui::DragAndDrop::has_any_payload(ui.ctx());
        if !is_over && self.pointer.gesture == Gesture::None {
            return None;
        }
        let rect = response.rect;
        let size = self.screen.head.size;
        let modes = self.screen.head.modes;
        let origin = rect.min;
        let place_of = |position: Pos2| {
            let cells = ((position - origin) / cell).max(Vec2::ZERO);
            let column = (cells.x as u16).min(size.columns.saturating_sub(1));
            let row = (cells.y as u16).min(size.rows.saturating_sub(1));
            Place { column, row, right_half: cells.x - f32::from(column) >= 0.5 }
        };
        let (events, held, now, position) =
            ui.input(|input| (input.events.clone(), input.modifiers, input.time, input.pointer.latest_pos()));
        let is_attached = scene.state.attached() == Some(&agent.id);
        // Shift bypasses mouse reporting, and the click that attaches is not sent to the child.
        let is_reported = |held: Modifiers| modes.reports_mouse() && !held.shift && is_attached;
        let link = position
            .filter(|_| is_over && self.pointer.gesture == Gesture::None)
            .and_then(|position| Link::at(&self.screen, place_of(position)));
        for event in events {
            match event {
                Event::PointerButton { pos, button, pressed: true, modifiers }
                    if is_over && rect.contains(pos) =>
                {
                    let place = place_of(pos);
                    self.pointer.place = place;
                    match (button, &link) {
                        (PointerButton::Primary, Some(link)) if modifiers.command => {
                            link.open(ui, scene, agent, self.screen.head.folder.clone());
                            // Attaching here would keep the editor's pane from getting the keys.
                            continue;
                        }
                        _ if is_reported(modifiers) => {
                            self.pointer.gesture = Gesture::Reporting(button_of(button));
                            self.report(button_of(button), Motion::Press, modifiers);
                        }
                        (PointerButton::Primary, _) => self.start_selection(place, modifiers, now),
                        _ => {}
                    }
                    scene.intents.push(Intent::Open(agent.id.clone()));
                    if button == PointerButton::Secondary && !is_reported(modifiers) {
                        scene.intents.push(Intent::PaneMenu(agent.id.clone()));
                    }
                }
                Event::PointerButton { pressed: false, modifiers, .. } => self.end_gesture(modifiers),
                Event::PointerMoved(position) => {
                    let place = place_of(position);
                    let before = std::mem::replace(&mut self.pointer.place, place_of(position));
                    let is_new_cell = (place.column, place.row) != (before.column, before.row);
                    match self.pointer.gesture {
                        Gesture::Selecting if place != before => {
                            self.send(ToHolder::Select(Select::Extend(place)))
                        }
                        Gesture::Reporting(button) if is_new_cell => self.report(button, Motion::Move, held),
                        Gesture::None if is_new_cell && is_reported(held) => {
                            self.report(Button::None, Motion::Move, held)
                        }
                        _ => {}
                    }
                }
                Event::MiddleClickPaste { text, .. } if is_over && !is_reported(held) => {
                    self.input(Input::Paste(text))
                }
                Event::MouseWheel { unit, delta, modifiers, .. } if is_over => {
                    let lines = match unit {
                        MouseWheelUnit::Point => delta.y / cell.y,
                        MouseWheelUnit::Line if modes.reports_mouse() && !modifiers.shift => delta.y,
                        MouseWheelUnit::Line => delta.y * LINES_PER_NOTCH,
                        MouseWheelUnit::Page => delta.y * f32::from(size.rows),
                    };
                    self.turn_wheel(lines, modifiers);
                }
                _ => {}
            }
        }
        // Dragging past an edge scrolls and extends the selection.
        if let Some(position) = position.filter(|position| {
            self.pointer.gesture == Gesture::Selecting && !rect.y_range().contains(position.y)
        }) {
            self.scroll(Scroll::Lines(if position.y < rect.top() { 1 } else { -1 }));
            self.send(ToHolder::Select(Select::Extend(place_of(position))));
        }
        ui.set_cursor_icon(match link {
            Some(_) if held.command => CursorIcon::PointingHand,
            _ if is_reported(held) => CursorIcon::Default,
            _ => CursorIcon::Text,
        });
        link
    }

    pub(super) fn end_gesture(&mut self, held: Modifiers) {
        match std::mem::take(&mut self.pointer.gesture) {
            Gesture::Reporting(button) => self.report(button, Motion::Release, held),
            Gesture::Selecting => self.copy_to(false),
            Gesture::None => {}
        }
    }

    fn start_selection(&mut self, place: Place, held: Modifiers, now: f64) {
        let (before, cell, count) = self.pointer.clicks;
        let count = if now - before < MULTI_CLICK_TIMEOUT_SECONDS && cell == (place.column, place.row) {
            (count + 1) % 3
        } else {
            0
        };
        self.pointer.clicks = (now, (place.column, place.row), count);
        self.pointer.gesture = Gesture::Selecting;
        let head = &self.screen.head;
        self.send(ToHolder::Select(match count {
            0 if held.shift && !head.selection.is_empty() && !head.modes.reports_mouse() => {
                Select::Extend(place)
            }
            0 if held.alt || held.ctrl => Select::Start(place, Unit::Block),
            _ => Select::Start(place, [Unit::Character, Unit::Word, Unit::Line][count]),
        }));
    }

    fn turn_wheel(&mut self, lines: f32, held: Modifiers) {
        let total = self.pointer.wheel + lines;
        self.pointer.wheel = total.fract();
        let lines = total as i32;
        let modes = self.screen.head.modes;
        if !held.shift && (modes.reports_mouse() || modes.contains(Modes::ALT_SCREEN)) {
            let button = if lines > 0 { Button::WheelUp } else { Button::WheelDown };
            (0..lines.abs()).for_each(|_| self.report(button, Motion::Press, held));
        } else if lines != 0 {
            self.scroll(Scroll::Lines(lines));
        }
    }

    fn report(&mut self, button: Button, motion: Motion, held: Modifiers) {
        let Place { column, row, .. } = self.pointer.place;
        self.input(Input::Mouse(Mouse { button, motion, column, row, modifiers: modifiers_of(held) }));
    }
}

fn button_of(button: PointerButton) -> Button {
    match button {
        PointerButton::Primary => Button::Left,
        PointerButton::Middle => Button::Middle,
        PointerButton::Secondary => Button::Right,
        PointerButton::Extra1 | PointerButton::Extra2 => Button::None,
    }
}
