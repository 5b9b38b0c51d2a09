//! Pure encoders from what a person does to the bytes that the child expects.

mod encode;
mod key;
mod mouse;

use serde::{Deserialize, Serialize};

pub use self::key::{Key, KeyPress, Modifiers, Phase};
pub use self::mouse::{Button, Motion, Mouse};
use crate::screen::Modes;

/// What a person does in a pane. The holder encodes it, because only it knows the current modes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Key(KeyPress),
    Text(String),
    Paste(String),
    Mouse(Mouse),
    Focus(bool),
    /// Bytes that another terminal has already encoded.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Input {
    pub fn encode(&self, modes: Modes) -> Vec<u8> {
        match self {
            Self::Key(press) => encode::key(press, modes).into_bytes(),
            Self::Text(text) => text.clone().into_bytes(),
            Self::Paste(text) => paste(text, modes).into_bytes(),
            Self::Mouse(mouse) => mouse.encode(modes),
            Self::Focus(_) if !modes.contains(Modes::FOCUS) => Vec::new(),
            Self::Focus(gained) => if *gained { b"\x1b[I" } else { b"\x1b[O" }.to_vec(),
            Self::Bytes(bytes) => bytes.clone(),
        }
    }
}

/// Control characters are dropped, so that pasted text can neither end its bracket nor act as keys.
fn paste(text: &str, modes: Modes) -> String {
    let text = text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !"\t\n\r".contains(c), "");
    if modes.contains(Modes::BRACKETED_PASTE) {
        format!("\x1b[200~{text}\x1b[201~")
    } else {
        text.replace('\n', "\r")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_text_cannot_end_its_own_bracket() {
        let paste = Input::Paste("a\x1b[201~\u{9b}201~\x03rm\r\nb".into());
        assert_eq!(paste.encode(Modes::BRACKETED_PASTE), b"\x1b[200~a[201~201~rm\nb\x1b[201~");
        assert_eq!(paste.encode(Modes::empty()), b"a[201~201~rm\rb");
    }

    #[test]
    fn focus_is_reported_only_when_asked_for() {
        assert_eq!(Input::Focus(true).encode(Modes::FOCUS), b"\x1b[I");
        assert_eq!(Input::Focus(false).encode(Modes::FOCUS), b"\x1b[O");
        assert_eq!(Input::Focus(true).encode(Modes::empty()), b"");
    }
}
