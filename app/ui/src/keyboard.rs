//! Decides where each key goes: to the app, a dialog, a text field, the queue or a pane.

use std::collections::{HashSet, VecDeque};

use bridgeview_store::AgentId;
use egui::{Context, Event, FocusDirection, Key, Modifiers, RawInput, Ui, ViewportCommand};

use crate::App;
use crate::actions::Action;
use crate::keymap::Chord;
use crate::state::{Focus, Intent};

/// eframe reads the clipboard after one frame, and gives its text to a later one.
pub const FRAMES_TO_PASTE: u8 = 2;

/// Input that has arrived and has not been given to a frame yet.
#[derive(Default)]
pub struct Pacer {
    waiting: VecDeque<Event>,
    /// When the oldest of them came.
    waiting_since: Option<f64>,
    /// A text field had the focus at the end of the last frame.
    pub was_editing: bool,
    /// Input waits this many frames, for a pane to connect or the clipboard to answer.
    pub frames_to_wait: u8,
    /// By physical key. egui goes by the logical one, and so takes `?` released as `/` for held.
    held: HashSet<Key>,
    /// The attached pane when the last key went down, and whether a dialog or field had the keys.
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
    pub(crate) fn pace(&mut self, context: &Context, input: &mut RawInput) {
        // The clock stands while input waits, or the clicks of a double click would drift apart.
        input.time = self.pacer.waiting_since.or(input.time);
        let events = &mut input.events;
        // A paste answers a key that is already behind us.
        self.pacer
            .waiting
            .extend(events.extract_if(.., |event| !matches!(event, Event::Paste(_) | Event::PasteImage(_))));
        let is_editing = context.memory(|memory| memory.focused().is_some());
        let is_typing = self.state.focus == Focus::Pane && self.state.overlay.is_none() && !is_editing;
        // Keys wait for what they act on: the first snapshot, or a field that is about to open.
        let is_opening = self.pacer.frames_to_wait > 0
            || self.state.field_to_focus.is_some()
            || !(self.state.loaded || self.state.offline.is_some());
        while let Some(event) = self.pacer.waiting.pop_front_if(|_| !is_opening) {
            let steers = match &event {
                Event::PointerButton { .. } => true,
                Event::Key { key, physical_key, pressed: true, modifiers, .. } if !is_modifier(*key) => {
                    let is_ours = self.keymap.chord(*key, *physical_key, *modifiers).is_some()
                        || self.keymap.prefix == Some(Chord::of(*key, *modifiers));
                    let is_text = matches!(self.pacer.waiting.front(), Some(Event::Text(_)));
                    is_ours
                        || self.state.prefix_pending
                        || !(is_typing || (is_editing && (is_text || *key == Key::Backspace)))
                }
                _ => false,
            };
            // A steering key gets a frame of its own, so a drag or a text is complete before it.
            if steers && events.iter().any(has_effect) {
                self.pacer.waiting.push_front(event);
                break;
            }
            events.push(event);
            if steers {
                events.extend(self.pacer.waiting.pop_front_if(|next| matches!(next, Event::Text(_))));
                break;
            }
        }
        self.pacer.waiting_since = input.time.filter(|_| !self.pacer.waiting.is_empty());
        self.pacer.frames_to_wait = self.pacer.frames_to_wait.saturating_sub(1);
        if !self.pacer.waiting.is_empty() || self.pacer.frames_to_wait > 0 {
            context.request_repaint();
        }
    }

    pub(crate) fn route_keys(&mut self, ui: &Ui) {
        let has_field = ui.memory(|memory| memory.focused().is_some());
        let (escaped, clicked, has_window) =
            ui.input(|input| (input.key_pressed(Key::Escape), input.pointer.any_pressed(), input.focused));
        // A field that goes in mid-sentence must not turn the rest into commands.
        let was_editing = self.pacer.was_editing || self.state.keys_astray.is_some();
        let has_moved_on = has_field || escaped || clicked;
        let cause = self.state.keys_astray.unwrap_or("the text field has gone");
        self.state.keys_astray = (was_editing && !has_moved_on).then_some(cause);
        self.state.uses_pointer |= clicked;
        self.state.pressed_at =
            ui.input(|input| input.pointer.press_origin()).unwrap_or(self.state.pressed_at);
        self.state.awaits_pane &= !(clicked || escaped);
        if !has_window {
            self.pacer.held.clear();
        }
        let is_editing = has_field || was_editing;
        let is_modal = self.state.overlay.is_some();
        if !is_modal {
            ui.memory_mut(|memory| memory.move_focus(FocusDirection::None));
        }
        let mut events: Vec<_> =
            ui.input_mut(|input| input.events.extract_if(.., |event| is_keyboard(event)).collect());
        for event in &mut events {
            if let Event::Key { key, physical_key, pressed, repeat, .. } = event {
                let key = physical_key.unwrap_or(*key);
                *repeat = self.pacer.held.remove(&key) && *pressed;
                self.pacer.held.extend(pressed.then_some(key));
            }
        }
        let mut events = events.into_iter().peekable();
        let mut passed = Vec::new();
        while let Some(event) = events.next() {
            let Event::Key { key, physical_key, pressed: true, repeat, modifiers } = event else {
                passed.push(event);
                continue;
            };
            // A held key stays where it began: Enter must not attach and go on into a dialog.
            let destination = (self.state.attached().cloned(), is_editing || is_modal);
            if !repeat {
                self.pacer.destination = destination.clone();
            }
            // egui names a symbol that it does not know after its key, so `@` comes as Shift+2.
            let is_symbol = matches!(events.peek(), Some(Event::Text(text)) if modifiers.shift && text.parse::<u8>().is_err());
            let is_false_digit = is_symbol
                && self.state.focus == Focus::Queue
                && !destination.1
                && digit(key, None, modifiers).is_some();
            let would_choose_again =
                repeat && is_modal && matches!(key, Key::Enter | Key::Space) && !has_field;
            let is_taken = if self.pacer.destination != destination || is_false_digit || would_choose_again {
                true
            } else if is_editing && let Some(request) = clipboard_request(key, modifiers) {
                self.pacer.frames_to_wait = FRAMES_TO_PASTE;
                ui.send_viewport_cmd(request);
                true
            } else {
                self.take_press(key, physical_key, modifiers, repeat, is_editing || is_modal, ui)
            };
            if is_taken {
                events.next_if(|next| matches!(next, Event::Text(_)));
            } else {
                passed.push(event);
            }
        }
        if is_editing || is_modal {
            ui.input_mut(|input| input.events.extend(passed));
        } else if let Some(pane) = self.state.attached().and_then(|id| self.panes.get(id)) {
            pane.type_events(passed, self.config.terminal.option_as_alt);
        }
    }

    /// It keeps the keys, so that the rest of a sentence is not taken for commands.
    fn is_attached_to_ended_pane(&self) -> bool {
        self.state
            .attached()
            .and_then(|id| self.snapshot.agent(id))
            .is_some_and(|agent| agent.stage.is_settled())
    }

    /// Returns whether the key was the app's own.
    fn take_press(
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
        self.state.uses_pointer = false;
        let is_prefix = !is_in_dialog && self.keymap.prefix == Some(Chord::of(key, modifiers));
        let action = if std::mem::take(&mut self.state.prefix_pending) {
            // The prefix twice types it.
            if is_prefix {
                return false;
            }
            self.keymap.after_prefix(key, modifiers)
        } else if is_prefix {
            self.state.prefix_pending = true;
            None
        } else if let Some(action) =
            self.keymap.chord(key, physical, modifiers).filter(|action| !(is_in_dialog && action.scrolls()))
        {
            Some(action)
        } else if key == Key::Escape && !is_in_dialog && self.is_attached_to_ended_pane() {
            Some(Action::Detach)
        } else if is_in_dialog || self.state.focus == Focus::Pane {
            return false;
        } else if self.state.awaits_pane {
            None
        } else if let Some(digit) =
            digit(key, physical, modifiers).filter(|_| self.state.focus == Focus::Queue)
        {
            if !repeat {
                let (mut scene, _) = self.scene();
                crate::views::press_digit(&mut scene, digit, ui.input(|input| input.time));
            }
            None
        } else {
            self.keymap.plain(key, modifiers)
        };
        if action.is_some_and(Action::is_about_an_agent) && self.state.focus == Focus::Queue {
            self.select_asker();
        }
        self.intents.extend(action.filter(|action| !repeat || action.repeats()).map(Intent::Action));
        true
    }

    /// In the queue, the agent in sight is that of the selected card.
    fn select_asker(&mut self) {
        if let Some(decision) = self.state.queue.selected(&self.snapshot) {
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
            Self::Move(_) | Self::ScrollPageUp | Self::ScrollPageDown | Self::LargerText | Self::SmallerText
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

/// The physical key counts too, for layouts whose digits need Shift.
pub fn digit(key: Key, physical: Option<Key>, modifiers: Modifiers) -> Option<u8> {
    let unshifted = physical.filter(|_| modifiers.is_none() && key.name().len() == 1);
    let number = [Some(key), unshifted].into_iter().flatten().find_map(|key| key.name().parse().ok());
    number.filter(|_| !modifiers.ctrl && !modifiers.alt && !modifiers.mac_cmd)
}

/// The window gets these as keys, for the panes' sake, so text fields are served from here.
fn clipboard_request(key: Key, modifiers: Modifiers) -> Option<ViewportCommand> {
    match key {
        _ if !modifiers.command => None,
        Key::C => Some(ViewportCommand::RequestCopy),
        Key::X => Some(ViewportCommand::RequestCut),
        Key::V => Some(ViewportCommand::RequestPaste),
        _ => None,
    }
}
