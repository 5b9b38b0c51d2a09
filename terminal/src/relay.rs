//! Shows a pane in another terminal, by drawing its frames and mirroring its input modes.

use std::fmt::Write;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::bytes::{Captures, Regex};

use crate::input::Input;
use crate::protocol::{FromHolder, Scroll, ToHolder};
use crate::screen::{Attributes, Color, CursorShape, Head, Modes, Row, Screen, Size};

/// Saves the title, takes the alternate screen, turns wrapping off and pushes kitty's modes.
pub const ENTER: &str = "\x1b[22t\x1b[?1049h\x1b[?7l\x1b[>0u";
/// In this mode the wheel sends arrow keys, which only a full-screen program should get.
const ALTERNATE_SCROLL: &str = "\x1b[?1007";

/// Ctrl+] in the legacy, kitty and modifyOtherKeys encodings; kitty's also with Caps or Num Lock.
const DETACH: [&[u8]; 6] =
    [b"\x1d", b"\x1b[93;5u", b"\x1b[93;69u", b"\x1b[93;133u", b"\x1b[93;197u", b"\x1b[27;5;93~"];

/// PageUp or PageDown with its modifiers and kitty's event type, a mouse report, or Esc.
static SCROLL_INPUT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) \x1b \[ (?<page> [56] ) (?: ; (?<modifiers> \d+ ) (?: : (?<event> \d ) )? )? ~
        | \x1b \[ < (?<button> \d+ ) ; \d+ ; \d+ [Mm]
        | \x1b \[ 27 (?: ; \d+ (?: : \d )? )? u
        | \x1b+ $";
    Regex::new(pattern).expect("the pattern is tested")
});
const LINES_PER_NOTCH: i32 = 3;

const PRIVATE_MODES: [(Modes, u16); 8] = [
    (Modes::APP_CURSOR, 1),
    (Modes::MOUSE_CLICK, 1000),
    (Modes::MOUSE_DRAG, 1002),
    (Modes::MOUSE_MOTION, 1003),
    (Modes::FOCUS, 1004),
    (Modes::MOUSE_UTF8, 1005),
    (Modes::MOUSE_SGR, 1006),
    (Modes::BRACKETED_PASTE, 2004),
];

const ATTRIBUTES: [(Attributes, &str); 11] = [
    (Attributes::BOLD, "1"),
    (Attributes::DIM, "2"),
    (Attributes::ITALIC, "3"),
    (Attributes::UNDERLINE, "4"),
    (Attributes::DOUBLE_UNDERLINE, "4:2"),
    (Attributes::CURLY_UNDERLINE, "4:3"),
    (Attributes::DOTTED_UNDERLINE, "4:4"),
    (Attributes::DASHED_UNDERLINE, "4:5"),
    (Attributes::INVERSE, "7"),
    (Attributes::HIDDEN, "8"),
    (Attributes::STRIKE, "9"),
];

/// Undoes `ENTER` and every mode that a pane may have set.
pub fn leave() -> String {
    set_modes(Modes::ALT_SCREEN | Modes::ALT_SCROLL)
        + "\x1b[<u\x1b[0m\x1b[0 q\x1b[?7h\x1b[?25h\x1b[?1049l\x1b[23t"
}

/// Returns the bytes before the detach key, and whether that key is present.
pub fn split_at_detach(bytes: &[u8]) -> (&[u8], bool) {
    let at = DETACH.iter().filter_map(|key| memchr::memmem::find(bytes, key)).min();
    (&bytes[..at.unwrap_or(bytes.len())], at.is_some())
}

#[derive(Default)]
pub struct Relay {
    screen: Screen,
    /// The size of the outer terminal, which may be smaller than the pane.
    size: Size,
}

impl Relay {
    pub fn resize(&mut self, size: Size) -> String {
        self.size = size;
        self.draw("\x1b[0m\x1b[2J".into(), 0..self.screen.rows.len())
    }

    /// Turns typed bytes into input for the child, and into scrolling where they are meant for that.
    pub fn route(&self, bytes: &[u8]) -> Vec<ToHolder> {
        let typed = |bytes: &[u8]| (!bytes.is_empty()).then(|| ToHolder::Input(Input::Bytes(bytes.into())));
        let mut messages = Vec::new();
        let mut done = 0;
        for found in SCROLL_INPUT.captures_iter(bytes) {
            if let Some(scroll) = self.scroll_for(&found) {
                messages.extend(typed(&bytes[done..found.get_match().start()]));
                messages.push(ToHolder::Scroll(scroll));
                done = found.get_match().end();
            }
        }
        messages.extend(typed(&bytes[done..]));
        messages
    }

    /// None if the input is the child's.
    fn scroll_for(&self, input: &Captures<'_>) -> Option<Scroll> {
        const SHIFT_OR_ALT: u32 = 0b11;
        let head = &self.screen.head;
        let number = |name: &str| str::from_utf8(input.name(name)?.as_bytes()).ok()?.parse::<u32>().ok();
        let page = i32::from(head.size.rows.max(2)) - 1;
        match (number("page"), number("button")) {
            (Some(key), _) => {
                let is_modified =
                    number("modifiers").is_some_and(|code| code.saturating_sub(1) & SHIFT_OR_ALT != 0);
                let is_ours = head.scrolled > 0 || (is_modified && !head.modes.contains(Modes::ALT_SCREEN));
                let is_release = number("event") == Some(3);
                is_ours.then_some(Scroll::Lines(if is_release {
                    0
                } else if key == 5 {
                    page
                } else {
                    -page
                }))
            }
            // Reports go on for a moment after the view has reached the bottom.
            (_, Some(button)) => {
                (head.scrolled > 0 || !head.modes.reports_mouse()).then_some(Scroll::Lines(match button {
                    64 => LINES_PER_NOTCH,
                    65 => -LINES_PER_NOTCH,
                    _ => 0,
                }))
            }
            _ => (head.scrolled > 0).then_some(Scroll::Bottom),
        }
    }

    pub fn show(&mut self, message: FromHolder) -> String {
        match message {
            FromHolder::Frame(frame) => {
                let mut changed: Vec<_> = frame.rows.iter().map(|(index, _)| usize::from(*index)).collect();
                let before = self.screen.head.clone();
                self.screen.apply(frame);
                let head = &self.screen.head;
                let mut out = if outer_modes(head) == outer_modes(&before) {
                    String::new()
                } else {
                    set_modes(outer_modes(head))
                };
                if head.title != before.title {
                    // Writing to a `String` cannot fail.
                    let _ = write!(out, "\x1b]2;{}\x07", printable(&head.title));
                }
                // The note on the scroll position covers a part of the top row.
                changed.extend((head.scrolled != before.scrolled).then_some(0));
                if head.size == before.size {
                    self.draw(out, changed.into_iter())
                } else {
                    out + &self.resize(self.size)
                }
            }
            FromHolder::Bell => "\x07".into(),
            FromHolder::Notification(text) => format!("\x1b]777;notify;Bridgeview;{}\x07", printable(&text)),
            FromHolder::Clipboard(text) => format!("\x1b]52;c;{}\x07", STANDARD.encode(text)),
            _ => String::new(),
        }
    }

    fn draw(&self, mut out: String, rows: impl Iterator<Item = usize>) -> String {
        out += "\x1b[?2026h\x1b[?25l";
        for index in rows.filter(|index| *index < usize::from(self.size.rows)) {
            // Writing to a `String` cannot fail.
            let _ = write!(out, "\x1b[{}H\x1b[0m\x1b[2K", index + 1);
            self.screen.rows.get(index).inspect(|row| draw_row(&mut out, row, self.size.columns.into()));
        }
        let Head { cursor, scrolled, .. } = self.screen.head;
        if scrolled > 0 {
            let note = format!(" {scrolled} lines up. Esc returns ");
            let column = usize::from(self.size.columns).saturating_sub(note.len()) + 1;
            out += &format!("\x1b[1;{column}H\x1b[0;7m{note}");
        }
        let shape = match cursor.shape {
            CursorShape::Block => 0,
            CursorShape::Underline => 4,
            CursorShape::Beam => 6,
        };
        // Writing to a `String` cannot fail.
        let _ = write!(
            out,
            "\x1b[0m\x1b[{};{}H\x1b[{shape} q",
            u32::from(cursor.row) + 1,
            u32::from(cursor.column) + 1
        );
        out + if cursor.visible && scrolled == 0 { "\x1b[?25h\x1b[?2026l" } else { "\x1b[?2026l" }
    }
}

/// The wheel is taken only while scrolled up, because that also takes selecting from the outer terminal.
fn outer_modes(head: &Head) -> Modes {
    head.modes | if head.scrolled > 0 { Modes::MOUSE_CLICK | Modes::MOUSE_SGR } else { Modes::empty() }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "")
}

fn draw_row(out: &mut String, row: &Row, columns: usize) {
    // The results of `write!` are ignored, because writing to a `String` cannot fail.
    for (column, run) in row
        .placed_runs()
        .take_while(|(column, run)| column + usize::from(run.cluster_width.max(1)) <= columns)
    {
        // Each run is positioned explicitly, because terminals disagree on the width of emoji.
        let _ = write!(out, "\x1b[{}G\x1b[0", column + 1);
        for (_, code) in ATTRIBUTES.iter().filter(|(attribute, _)| run.attributes.contains(*attribute)) {
            let _ = write!(out, ";{code}");
        }
        for (color, code) in [(run.foreground, 38), (run.background, 48), (run.underline, 58)] {
            let _ = match color {
                Color::Default => Ok(()),
                Color::Indexed(index) => write!(out, ";{code};5;{index}"),
                Color::Rgb([red, green, blue]) => write!(out, ";{code};2;{red};{green};{blue}"),
            };
        }
        let room = if run.cluster_width == 0 { columns - column } else { usize::MAX };
        let text: String = printable(&run.text).chars().take(room).collect();
        let _ = match &run.link {
            Some(link) => write!(out, "m\x1b]8;;{}\x1b\\{text}\x1b]8;;\x1b\\", printable(link)),
            None => write!(out, "m{text}"),
        };
    }
}

fn set_modes(modes: Modes) -> String {
    let mut out = String::new();
    // Turn modes off first, because in some terminals turning one mouse mode off ends them all.
    for (wanted, last) in [(false, 'l'), (true, 'h')] {
        for (_, number) in PRIVATE_MODES.iter().filter(|(mode, _)| modes.contains(*mode) == wanted) {
            // Writing to a `String` cannot fail.
            let _ = write!(out, "\x1b[?{number}{last}");
        }
    }
    out += ALTERNATE_SCROLL;
    out.push(if modes.contains(Modes::ALT_SCREEN | Modes::ALT_SCROLL) { 'h' } else { 'l' });
    let keypad = if modes.contains(Modes::APP_KEYPAD) { '=' } else { '>' };
    // Writing to a `String` cannot fail.
    let _ =
        write!(out, "\x1b{keypad}\x1b[={}u\x1b[>4;{}m", modes.kitty_flags(), modes.modify_other_keys_level());
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emulator::Emulator;
    use crate::screen::Palette;
    use crate::view::View;

    #[test]
    fn the_outer_terminal_shows_the_pane_and_is_restored() {
        let [mut pane, mut outer] = [(); 2].map(|()| Emulator::new(Size::new(20, 4), 10, Palette::default()));
        outer.advance(b"$ bridgeview attach");
        let before = View::default().screen(&outer);
        let mut view = View::default();
        let mut relay = Relay::default();
        outer.advance((ENTER.to_owned() + &relay.resize(Size::new(20, 4))).as_bytes());
        for output in [
            "\x1b[?1;1002;1006;2004h\x1b[>5u\x1b[>4;2m\x1b[1;4:3;31mred\x1b[0m 日本\r\n\x1b[48;2;1;2;3mx",
            "\x1b[0m\x1b[H\x1b[Knew",
        ] {
            pane.advance(output.as_bytes());
            outer.advance(relay.show(FromHolder::Frame(view.next_frame(&pane).unwrap())).as_bytes());
            let [shown, real] = [&outer, &pane].map(|emulator| View::default().screen(emulator));
            assert_eq!(
                (shown.rows, shown.head.cursor, shown.head.modes ^ Modes::ALT_SCREEN ^ Modes::ALT_SCROLL),
                (real.rows, real.head.cursor, real.head.modes)
            );
        }
        outer.advance(leave().as_bytes());
        assert_eq!(View::default().screen(&outer), before);
    }

    #[test]
    fn scrolling_keys_are_taken_only_where_the_child_has_no_use_for_them() {
        let route = |scrolled, modes, bytes: &[u8]| {
            let head = Head { size: Size::new(20, 10), scrolled, modes, ..Head::default() };
            Relay { screen: Screen { head, rows: Vec::new() }, ..Relay::default() }.route(bytes)
        };
        let typed = |bytes: &[u8]| ToHolder::Input(Input::Bytes(bytes.into()));
        let lines = |lines| ToHolder::Scroll(Scroll::Lines(lines));
        assert_eq!(
            route(0, Modes::empty(), b"a\x1b[5;2~\x1b[6;131:1~b"),
            [typed(b"a"), lines(9), lines(-9), typed(b"b")]
        );
        assert_eq!(route(4, Modes::empty(), b"\x1b[5~\x1b[<65;1;1M"), [lines(9), lines(-3)]);
        assert_eq!(route(0, Modes::empty(), b"\x1b[<65;1;1M"), [lines(-3)]);
        // Esc would interrupt the agent, so it must be taken also when it comes with other keys.
        for escape in [&b"\x1b"[..], b"\x1b\x1b", b"\x1b[27u", b"\x1b[27;129:1u"] {
            let bytes = [b"\x1b[5~", escape].concat();
            assert_eq!(route(4, Modes::empty(), &bytes), [lines(9), ToHolder::Scroll(Scroll::Bottom)]);
        }
        for (modes, bytes) in [
            (Modes::empty(), &b"\x1b[5~"[..]),
            (Modes::empty(), b"\x1b"),
            (Modes::ALT_SCREEN, b"\x1b[5;2~"),
            (Modes::MOUSE_CLICK, b"\x1b[<64;1;1M"),
        ] {
            assert_eq!(route(0, modes, bytes), [typed(bytes)]);
        }
    }

    #[test]
    fn the_detach_key_is_known_in_every_encoding() {
        assert_eq!(split_at_detach(b"ls\x1dmore"), (&b"ls"[..], true));
        assert_eq!(split_at_detach(b"\x1b[93;5u"), (&b""[..], true));
        assert_eq!(split_at_detach(b"]"), (&b"]"[..], false));
    }
}
