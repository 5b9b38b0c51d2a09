//! Translates egui's keyboard and IME events into a pane's input.

use bridgeview_api::config::Terminal;
use bridgeview_terminal::input::{Input, Key, KeyPress, Modifiers, Phase};
use bridgeview_terminal::screen::Modes;
use egui::output::IMEOutput;
use egui::{Event, IMEPurpose, ImeEvent, Rect, Stroke, Ui, Vec2, vec2};

use super::PaneView;
use crate::fonts::Face;
use crate::keypad;
use crate::scene::Scene;

/// Text that an input method is still composing. None of it reaches the child.
#[derive(Default)]
pub struct Composer {
    preedit: String,
    /// Keys that arrived before the text that they commit, as Enter does in Korean.
    held: Vec<Input>,
}

pub fn modifiers_of(held: egui::Modifiers) -> Modifiers {
    let all = [
        (held.shift, Modifiers::SHIFT),
        (held.alt, Modifiers::ALT),
        (held.ctrl, Modifiers::CTRL),
        (held.mac_cmd, Modifiers::SUPER),
    ];
    all.into_iter().filter(|(is_held, _)| *is_held).map(|(_, modifier)| modifier).collect()
}

fn key_of(key: egui::Key) -> Option<Key> {
    let name = match key {
        egui::Key::Minus => "-",
        egui::Key::ArrowUp | egui::Key::ArrowDown | egui::Key::ArrowLeft | egui::Key::ArrowRight => {
            key.name()
        }
        egui::Key::Quote => "'",
        _ => key.symbol_or_name(),
    };
    name.parse().ok().map(|press: KeyPress| press.key)
}

impl Composer {
    /// `option_types` is the macOS default, where Option selects a character and is not a modifier.
    fn translate(&mut self, events: Vec<Event>, option_types: bool, sends_keypad_codes: bool) -> Vec<Input> {
        let mut inputs = Vec::new();
        let mut events = events.into_iter().peekable();
        while let Some(event) = events.next() {
            match event {
                Event::Key { key, physical_key, pressed, repeat, modifiers } => {
                    let mut text = match events.next_if(|next| pressed && matches!(next, Event::Text(_))) {
                        Some(Event::Text(text)) => Some(text),
                        _ => None,
                    };
                    // A shifted symbol is reported as the key that it is on.
                    let is_shifted_symbol =
                        modifiers.shift && key.name().len() > 1 && matches!(key_of(key), Some(Key::Char(_)));
                    let key = match keypad::character(key, physical_key) {
                        Some(character) if sends_keypad_codes => Some(Key::Keypad(character)),
                        Some('\r') => Some(Key::Enter),
                        Some(character) => Some(Key::Char(character)),
                        None => key_of(physical_key.filter(|_| is_shifted_symbol).unwrap_or(key)),
                    };
                    let Some(key) = key else {
                        inputs.extend(text.map(Input::Text));
                        continue;
                    };
                    let mut modifiers = modifiers_of(modifiers);
                    if let Key::Char(_) = key {
                        if option_types && !modifiers.contains(Modifiers::CTRL) {
                            modifiers -= Modifiers::ALT;
                        } else if cfg!(target_os = "macos") && modifiers.contains(Modifiers::ALT) {
                            text = None;
                        }
                        // This is a dead key, so its accent arrives with the next key.
                        if pressed && text.is_none() && (modifiers - Modifiers::SHIFT).is_empty() {
                            continue;
                        }
                    }
                    let phase = if !pressed {
                        Phase::Release
                    } else if repeat {
                        Phase::Repeat
                    } else {
                        Phase::Press
                    };
                    let queue = if self.preedit.is_empty() { &mut inputs } else { &mut self.held };
                    queue.push(Input::Key(KeyPress { key, modifiers, text, phase }));
                }
                Event::Text(text) => inputs.push(Input::Text(text)),
                Event::Paste(text) => inputs.push(Input::Paste(text)),
                // Agents that take an image read the clipboard themselves on Ctrl+V.
                Event::PasteImage(_) => {
                    inputs.push(Input::Key(KeyPress::new(Key::Char('v'), Modifiers::CTRL)))
                }
                Event::Ime(ImeEvent::Preedit { text, .. }) => {
                    // A key that only changed the composition belonged to the input method.
                    if !text.is_empty() || !matches!(events.peek(), Some(Event::Ime(ImeEvent::Commit(_)))) {
                        self.held.clear();
                    }
                    self.preedit = text;
                }
                Event::Ime(ImeEvent::Commit(text)) => {
                    self.preedit.clear();
                    inputs.push(Input::Text(text));
                    inputs.append(&mut self.held);
                }
                _ => {}
            }
        }
        inputs
    }
}

impl PaneView {
    pub fn type_events(&mut self, events: Vec<Event>, settings: &Terminal) {
        let modes = self.screen.head.modes;
        // Shells and pagers turn the application keypad on, but cannot read its codes. So as in xterm, the
        // keypad goes on typing digits unless the program or the user insists.
        let sends_keypad_codes = modes.contains(Modes::APP_KEYPAD)
            && (settings.application_keypad || modes.contains(Modes::KEYPAD_IGNORES_NUM_LOCK));
        let option_types = cfg!(target_os = "macos") && !settings.option_as_alt;
        for input in self.composer.translate(events, option_types, sends_keypad_codes) {
            self.input(input);
        }
    }

    /// Tells the input method where the cursor is, and draws its text there.
    pub(super) fn show_composition<S>(&self, ui: &Ui, scene: &Scene<'_, S>, rect: Rect, cell: Vec2) {
        let cursor = self.screen.head.cursor;
        let cursor_rect = Rect::from_min_size(
            (rect.min + cell * vec2(cursor.column.into(), cursor.row.into())).min(rect.max - cell),
            cell,
        );
        let ime = IMEOutput {
            purpose: IMEPurpose::Terminal,
            rect: cursor_rect,
            cursor_rect,
            should_interrupt_composition: false,
        };
        ui.output_mut(|output| output.ime = Some(ime));
        if !self.composer.preedit.is_empty() {
            let tokens = scene.tokens;
            let font = Face::Terminal.at(scene.config.terminal.font_size + scene.state.layout.text_zoom);
            let galley = ui.painter().layout_no_wrap(self.composer.preedit.clone(), font, tokens.strong());
            let left = cursor_rect.left().min(rect.right() - galley.size().x);
            let back = Rect::from_x_y_ranges(left..=left + galley.size().x, cursor_rect.y_range());
            ui.painter().rect_filled(back, 0, tokens.control());
            ui.painter().hline(back.x_range(), back.bottom(), Stroke::new(1.0, tokens.strong()));
            ui.painter().galley(back.center() - galley.size() / 2.0, galley, tokens.strong());
        }
    }
}

#[cfg(test)]
mod tests {
    use egui::{Key as K, Modifiers as M};

    use super::*;

    fn press(key: K, modifiers: M) -> Event {
        Event::Key { key, physical_key: Some(key), pressed: true, repeat: false, modifiers }
    }

    fn text(text: &str) -> Event {
        Event::Text(text.into())
    }

    fn preedit(text: &str) -> Event {
        Event::Ime(ImeEvent::Preedit { text: text.into(), active_range_chars: None })
    }

    fn commit(text: &str) -> Event {
        Event::Ime(ImeEvent::Commit(text.into()))
    }

    fn bytes(events: &[Event], modes: Modes, option_types: bool) -> String {
        let inputs = Composer::default().translate(events.to_vec(), option_types, false);
        String::from_utf8(inputs.iter().flat_map(|input| input.encode(modes)).collect()).unwrap()
    }

    #[test]
    fn a_german_layout_gives_its_own_characters() {
        let events = [
            press(K::Q, M::NONE),
            text("@"),
            press(K::OpenCurlyBracket, M::NONE),
            text("{"),
            press(K::Equals, M::NONE),
            press(K::E, M::NONE),
            text("é"),
        ];
        for modes in [Modes::empty(), Modes::KITTY_DISAMBIGUATE] {
            assert_eq!(bytes(&events, modes, false), "@{é");
        }
    }

    #[test]
    fn option_types_a_character_unless_it_is_alt() {
        assert_eq!(
            bytes(
                &[press(K::L, M::ALT), text("@"), press(K::ArrowLeft, M::ALT)],
                Modes::KITTY_DISAMBIGUATE,
                true
            ),
            "@\x1b[1;3D"
        );
        assert_eq!(bytes(&[press(K::B, M::ALT), text("b")], Modes::empty(), false), "\x1bb");
    }

    #[test]
    fn named_and_punctuation_keys_are_all_known() {
        let events = [K::Escape, K::Tab, K::Backspace, K::ArrowUp, K::PageDown, K::Delete, K::F5]
            .map(|key| press(key, M::NONE));
        assert_eq!(bytes(&events, Modes::empty(), false), "\x1b\t\x7f\x1b[A\x1b[6~\x1b[3~\x1b[15~");
        let events = [K::Space, K::OpenBracket, K::Backslash, K::Slash, K::Minus, K::Backtick]
            .map(|key| press(key, M::CTRL));
        assert_eq!(bytes(&events, Modes::empty(), false), "\0\x1b\x1c\x1f\x1f\0");
    }

    #[test]
    fn composed_text_comes_whole_and_before_the_enter_that_commits_it() {
        let enter = press(K::Enter, M::NONE);
        let start = [preedit("확"), preedit(""), commit("확"), preedit("인")];
        for ending in [[preedit(""), commit("인"), enter.clone()], [enter, preedit(""), commit("인")]] {
            assert_eq!(bytes(&[&start[..], &ending].concat(), Modes::empty(), false), "확인\r");
        }
        assert_eq!(
            bytes(
                &[preedit("にほん"), press(K::Tab, M::NONE), preedit("日本"), preedit(""), commit("日本")],
                Modes::empty(),
                false
            ),
            "日本"
        );
        assert_eq!(
            bytes(&[preedit("に"), press(K::Escape, M::NONE), preedit("")], Modes::empty(), false),
            ""
        );
    }
}
