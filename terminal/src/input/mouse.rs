//! xterm's mouse reports.

use serde::{Deserialize, Serialize};

use super::{Key, KeyPress, Modifiers, encode};
use crate::screen::Modes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Button {
    Left = 0,
    Middle = 1,
    Right = 2,
    None = 3,
    WheelUp = 64,
    WheelDown = 65,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    Press,
    Release,
    Move,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mouse {
    pub button: Button,
    pub motion: Motion,
    pub column: u16,
    pub row: u16,
    pub modifiers: Modifiers,
}

impl Mouse {
    pub(super) fn encode(self, modes: Modes) -> Vec<u8> {
        let wanted = match (self.motion, self.button) {
            (Motion::Move, Button::None) => modes.contains(Modes::MOUSE_MOTION),
            (Motion::Move, _) => modes.intersects(Modes::MOUSE_MOTION | Modes::MOUSE_DRAG),
            _ => modes.reports_mouse(),
        };
        if !wanted {
            return self.wheel_as_arrow(modes);
        }
        let extras =
            (self.modifiers - Modifiers::SUPER).bits() * 4 + if self.motion == Motion::Move { 32 } else { 0 };
        let column = u32::from(self.column) + 1;
        let row = u32::from(self.row) + 1;
        if modes.contains(Modes::MOUSE_SGR) {
            let last = if self.motion == Motion::Release { 'm' } else { 'M' };
            return format!("\x1b[<{};{column};{row}{last}", self.button as u8 + extras).into_bytes();
        }
        let button = if self.motion == Motion::Release { Button::None } else { self.button };
        let values = [u32::from(button as u8 + extras), column, row].map(|value| value + 32).into_iter();
        let body: Option<Vec<u8>> = if modes.contains(Modes::MOUSE_UTF8) {
            values.map(char::from_u32).collect::<Option<String>>().map(String::into_bytes)
        } else {
            values.map(|value| u8::try_from(value).ok()).collect()
        };
        body.map_or_else(Vec::new, |body| [b"\x1b[M", &body[..]].concat())
    }

    /// Lets the wheel scroll a full-screen program, such as `less`, that does not track the mouse.
    fn wheel_as_arrow(self, modes: Modes) -> Vec<u8> {
        let key = match self.button {
            _ if !modes.contains(Modes::ALT_SCREEN | Modes::ALT_SCROLL) => return Vec::new(),
            Button::WheelUp => Key::Up,
            Button::WheelDown => Key::Down,
            _ => return Vec::new(),
        };
        encode::key(&KeyPress::new(key, Modifiers::empty()), modes).into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(button: Button, motion: Motion, column: u16, modes: Modes) -> Vec<u8> {
        Mouse { button, motion, column, row: 4, modifiers: Modifiers::empty() }.encode(modes)
    }

    #[test]
    fn each_encoding_has_its_bytes() {
        let sgr = Modes::MOUSE_CLICK | Modes::MOUSE_SGR;
        assert_eq!(report(Button::Left, Motion::Press, 9, sgr), b"\x1b[<0;10;5M");
        assert_eq!(report(Button::Right, Motion::Release, 9, sgr), b"\x1b[<2;10;5m");
        assert_eq!(report(Button::WheelDown, Motion::Press, 9, sgr), b"\x1b[<65;10;5M");
        assert_eq!(report(Button::Left, Motion::Release, 0, Modes::MOUSE_CLICK), b"\x1b[M#!%");
        assert_eq!(report(Button::Left, Motion::Press, 300, Modes::MOUSE_CLICK), b"");
        assert_eq!(
            report(Button::Left, Motion::Press, 300, Modes::MOUSE_CLICK | Modes::MOUSE_UTF8),
            "\x1b[M \u{14d}%".as_bytes()
        );
        let with_ctrl = Mouse {
            button: Button::Left,
            motion: Motion::Press,
            column: 0,
            row: 0,
            modifiers: Modifiers::CTRL,
        };
        assert_eq!(with_ctrl.encode(sgr), b"\x1b[<16;1;1M");
    }

    #[test]
    fn motion_is_reported_only_as_far_as_asked() {
        let drag = Modes::MOUSE_DRAG | Modes::MOUSE_SGR;
        assert_eq!(report(Button::Left, Motion::Move, 0, drag), b"\x1b[<32;1;5M");
        assert_eq!(report(Button::None, Motion::Move, 0, drag), b"");
        assert_eq!(
            report(Button::None, Motion::Move, 0, Modes::MOUSE_MOTION | Modes::MOUSE_SGR),
            b"\x1b[<35;1;5M"
        );
        assert_eq!(report(Button::Left, Motion::Move, 0, Modes::MOUSE_CLICK), b"");
    }

    #[test]
    fn the_wheel_is_arrows_on_the_alternate_screen_alone() {
        assert_eq!(
            report(Button::WheelUp, Motion::Press, 0, Modes::ALT_SCREEN | Modes::ALT_SCROLL),
            b"\x1b[A"
        );
        assert_eq!(report(Button::WheelUp, Motion::Press, 0, Modes::ALT_SCROLL), b"");
    }
}
