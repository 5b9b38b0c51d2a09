//! Decides where each key goes: to the app, a dialog, a text field, the queue or a pane.

use std::collections::{HashSet, VecDeque};

use bridgeview_store::AgentId;
use egui::text_selection::LabelSelectionState;
use egui::{Context, Event, FocusDirection, Key, Modifiers, RawInput, Ui, ViewportCommand};

use super::App;
use crate::actions::Action;
use crate::features::queue;
use crate::keymap::{Chord, digit};
use crate::scene::{Intent, Region};

/// eframe reads the clipboard after one frame, and gives its text to a later one.
pub const PASTE_DELAY_FRAMES: u8 = 2;

/// Input that has arrived and has not been given to a frame yet.
#[derive(Default)]
pub struct InputQueue {
    waiting: VecDeque<Event>,
    /// When the oldest waiting event arrived.
    waiting_since: Option<f64>,
    /// A text field had the focus at the end of the last frame.
    pub was_editing: bool,
    /// Input waits this many frames, for a pane to connect or the clipboard to answer.
    pub frames_to_wait: u8,
    /// The held keys, by physical key. egui tracks logical keys, so it thinks that `?` is still held when it
    /// is released as `/`.
    held: HashSet<Key>,
    /// The attached pane when the last key went down, and whether a dialog or field had the focus.
    destination: (Option<AgentId>, bool),
}

fn is_keyboard(event: &Event) -> bool {
    matches!(
        event,
        Event::Key { .. } | Event::Text(_) | Event::Paste(_) | Event::PasteImage(_) | Event::Ime(_)
    )
}

fn has_effect(event: &Event) -> bool {
    match event {
        Event::Key { key, pressed, .. } => *pressed && !is_modifier(*key),
        other => is_keyboard(other) || matches!(other, Event::PointerMoved(_)),
    }
}

impl App {
    /// Ends a frame's input at anything that may change where the next input goes. Otherwise, in
    /// a slow frame, keys typed after a chord would reach the pane that the chord had left.
    pub(crate) fn release_input(&mut self, context: &Context, input: &mut RawInput) {
        // Freeze the clock while input waits, or the clicks of a double click would drift apart.
        input.time = self.input_queue.waiting_since.or(input.time);
        let events = &mut input.events;
        // A paste skips the queue, because it is the result of a key that was already handled.
        self.input_queue
            .waiting
            .extend(events.extract_if(.., |event| !matches!(event, Event::Paste(_) | Event::PasteImage(_))));
        let is_editing = context.memory(|memory| memory.focused().is_some());
        let is_typing = (self.state.focus.region() == Region::Pane || self.state.focus.awaits_pane())
            && self.features.dialogs.open.is_none()
            && !is_editing;
        // Keys wait for what they act on: the first snapshot, or a field that is about to open.
        let is_opening = self.input_queue.frames_to_wait > 0
            || self.state.focus.awaits_field()
            || !(self.status.loaded || self.status.offline.is_some());
        while let Some(event) = self.input_queue.waiting.pop_front_if(|_| !is_opening) {
            let may_move_focus = match &event {
                Event::PointerButton { .. } => true,
                Event::Key { key, physical_key, pressed: true, modifiers, .. } if !is_modifier(*key) => {
                    let is_ours = self.keymap.chord(*key, *physical_key, *modifiers).is_some()
                        || self.keymap.prefix == Some(Chord::of(*key, *modifiers));
                    // With Alt, a key comes with its text even if it opens a menu.
                    let is_text =
                        !modifiers.alt && matches!(self.input_queue.waiting.front(), Some(Event::Text(_)));
                    is_ours
                        || self.state.focus.prefix_pending()
                        || !(is_typing || (is_editing && (is_text || *key == Key::Backspace)))
                }
                _ => false,
            };
            // A key that may move the focus gets its own frame, so that a drag or typed text completes first.
            if may_move_focus && events.iter().any(has_effect) {
                self.input_queue.waiting.push_front(event);
                break;
            }
            events.push(event);
            if may_move_focus {
                events.extend(self.input_queue.waiting.pop_front_if(|next| matches!(next, Event::Text(_))));
                break;
            }
        }
        self.input_queue.waiting_since = input.time.filter(|_| !self.input_queue.waiting.is_empty());
        self.input_queue.frames_to_wait = self.input_queue.frames_to_wait.saturating_sub(1);
        if !self.input_queue.waiting.is_empty() || self.input_queue.frames_to_wait > 0 {
            context.request_repaint();
        }
    }

    pub(crate) fn route_keys(&mut self, ui: &Ui) {
        let has_field = ui.memory(|memory| memory.focused().is_some());
        let (escaped, clicked, has_window) =
            ui.input(|input| (input.key_pressed(Key::Escape), input.pointer.any_pressed(), input.focused));
        // The field that started the agent has closed, and what follows is meant for the pane.
        let has_started = self.state.focus.awaits_pane() || self.typing.starting.is_some();
        let is_editing = self.state.focus.begin_frame(
            self.input_queue.was_editing && !has_started,
            has_field,
            escaped,
            clicked,
        );
        self.pressed_at = ui.input(|input| input.pointer.press_origin()).unwrap_or(self.pressed_at);
        if !has_window {
            self.input_queue.held.clear();
        }
        let is_modal = self.features.dialogs.open.is_some();
        if !is_modal {
            ui.memory_mut(|memory| memory.move_focus(FocusDirection::None));
        }
        let mut events: Vec<_> =
            ui.input_mut(|input| input.events.extract_if(.., |event| is_keyboard(event)).collect());
        for event in &mut events {
            if let Event::Key { key, physical_key, pressed, repeat, .. } = event {
                let key = physical_key.unwrap_or(*key);
                *repeat = self.input_queue.held.remove(&key) && *pressed;
                self.input_queue.held.extend(pressed.then_some(key));
            }
        }
        let is_chord = |event: &Event| matches!(event, Event::Key { pressed: true, modifiers, .. } if modifiers.command || modifiers.ctrl || modifiers.alt);
        let has_other_input = clicked || is_editing || is_modal || events.iter().any(is_chord);
        // The clock stands still while input waits, so a slow frame does not split a word.
        if has_other_input || !events.iter().any(has_effect) {
            self.run_delayed_action(ui, has_other_input);
        }
        let mut events = events.into_iter().peekable();
        let has_selection = ui.ctx().plugin::<LabelSelectionState>().lock().has_selection();
        let mut passed = Vec::new();
        while let Some(event) = events.next() {
            let Event::Key { key, physical_key, pressed: true, repeat, modifiers } = event else {
                passed.push(event);
                continue;
            };
            // Repeats go only where the first press went, so that a held Enter cannot attach and then answer
            // a dialog.
            let destination = (self.state.attached().cloned(), is_editing || is_modal);
            if !repeat {
                self.input_queue.destination = destination.clone();
            }
            // egui reports an unknown symbol as its base key, so `@` arrives as Shift+2.
            let is_symbol = matches!(events.peek(), Some(Event::Text(text)) if modifiers.shift && text.parse::<u8>().is_err());
            let is_false_digit =
                is_symbol && self.takes_digits() && !destination.1 && digit(key, None, modifiers).is_some();
            let would_choose_again =
                repeat && is_modal && matches!(key, Key::Enter | Key::Space) && !has_field;
            let is_taken = if self.input_queue.destination != destination
                || is_false_digit
                || would_choose_again
            {
                true
            } else if is_editing && let Some(request) = clipboard_request(key, modifiers) {
                self.input_queue.frames_to_wait = PASTE_DELAY_FRAMES;
                ui.send_viewport_cmd(request);
                true
            } else if key == Key::C && modifiers.command && has_selection && self.state.attached().is_none() {
                ui.input_mut(|input| input.events.push(Event::Copy));
                true
            } else {
                self.handle_press(key, physical_key, modifiers, repeat, is_editing || is_modal, ui)
            };
            if is_taken {
                events.next_if(|next| matches!(next, Event::Text(_)));
            } else {
                passed.push(event);
            }
        }
        if is_editing || is_modal {
            return ui.input_mut(|input| input.events.extend(passed));
        }
        self.hold_for_starting_pane(&mut passed);
        self.hold_for_waking_pane(&mut passed);
        if let Some(pane) = self.state.attached().and_then(|id| self.panes.get(id)) {
            pane.type_events(passed, &self.config.terminal);
        }
    }

    fn takes_digits(&mut self) -> bool {
        let (scene, _) = self.scene();
        match scene.state.focus.region() {
            Region::Queue => true,
            region => region == Region::Agents && scene.decision_being_read().is_some(),
        }
    }

    /// An ended pane keeps the focus, so that the rest of a sentence is not treated as commands.
    fn is_attached_to_ended_pane(&self) -> bool {
        self.state
            .attached()
            .and_then(|id| self.snapshot.agent(id))
            .is_some_and(|agent| agent.stage.is_settled())
    }

    /// Returns whether the app consumed the key.
    fn handle_press(
        &mut self,
        key: Key,
        physical: Option<Key>,
        modifiers: Modifiers,
        repeat: bool,
        is_in_dialog: bool,
        ui: &Ui,
    ) -> bool {
        if is_modifier(key) {
            return false;
        }
        let is_prefix = !is_in_dialog && self.keymap.prefix == Some(Chord::of(key, modifiers));
        let action = if self.state.focus.press_key(is_prefix) {
            // Pressing the prefix twice sends it to the pane.
            if is_prefix {
                return false;
            }
            self.keymap.after_prefix(key, modifiers)
        } else if is_prefix {
            None
        } else if let Some(action) =
            self.keymap.chord(key, physical, modifiers).filter(|action| !(is_in_dialog && action.scrolls()))
        {
            Some(action)
        } else if key == Key::Escape && !is_in_dialog && self.is_attached_to_ended_pane() {
            Some(Action::Detach)
        } else if is_in_dialog || self.state.focus.region() == Region::Pane || self.state.focus.awaits_pane()
        {
            return false;
        } else if let Some(digit) = digit(key, physical, modifiers).filter(|_| self.takes_digits()) {
            if !repeat {
                let (mut scene, _) = self.scene();
                queue::press_digit(&mut scene.of(|all| &mut all.queue), digit, ui.input(|input| input.time));
            }
            None
        } else {
            self.action_unless_typing(key, modifiers, ui.input(|input| input.time))
        };
        let waiting = self.typing.waiting_action();
        if action.or(waiting).is_some_and(Action::targets_agent) && self.state.focus.region() == Region::Queue
        {
            self.select_decision_agent();
        }
        self.intents.extend(action.filter(|action| !repeat || action.repeats()).map(Intent::Action));
        true
    }

    /// In the queue, actions apply to the agent of the selected card.
    fn select_decision_agent(&mut self) {
        if let Some(decision) = self.features.queue.selected(&self.snapshot) {
            self.state.layout.project.take_if(|picked| *picked != decision.project);
            self.state.layout.selected = Some(decision.agent_id.clone());
        }
    }
}

impl Action {
    /// In a text field, the same keys select text.
    fn scrolls(self) -> bool {
        matches!(self, Self::ScrollPageUp | Self::ScrollPageDown | Self::ScrollTop | Self::ScrollBottom)
    }

    fn repeats(self) -> bool {
        matches!(
            self,
            Self::Move(_)
                | Self::NextChange
                | Self::PreviousChange
                | Self::SelectUp
                | Self::SelectDown
                | Self::ScrollPageUp
                | Self::ScrollPageDown
                | Self::LargerText
                | Self::SmallerText
        )
    }
}

fn is_modifier(key: Key) -> bool {
    use Key::{AltLeft, AltRight, ControlLeft, ControlRight, ShiftLeft, ShiftRight, SuperLeft, SuperRight};
    matches!(
        key,
        AltLeft | AltRight | ControlLeft | ControlRight | ShiftLeft | ShiftRight | SuperLeft | SuperRight
    )
}

/// eframe's clipboard shortcuts are off so that panes get these keys. Text fields still need them.
fn clipboard_request(key: Key, modifiers: Modifiers) -> Option<ViewportCommand> {
    match key {
        _ if !modifiers.command => None,
        Key::C => Some(ViewportCommand::RequestCopy),
        Key::X => Some(ViewportCommand::RequestCut),
        Key::V => Some(ViewportCommand::RequestPaste),
        _ => None,
    }
}
