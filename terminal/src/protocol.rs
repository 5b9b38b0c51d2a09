//! The holder's protocol: length-prefixed MessagePack with named fields, over any byte stream.
//!
//! Holders outlive upgrades, so the protocol may only be extended: new fields have defaults, and each side
//! skips messages that it does not know.

use std::io::{self, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::input::Input;
use crate::screen::{Frame, Palette, Screen, Size};
use crate::status::State;
use crate::watchlist::Watchlist;

pub(crate) const VERSION: u32 = 1;
pub(crate) const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToHolder {
    /// Asks for frames from now on.
    Watch,
    /// This viewer is across a network, so it gets fewer frames of a busy screen.
    #[serde(rename = "Distant")]
    RemoteViewer,
    /// The size that this viewer wants. It applies while this viewer is the last one typed in.
    Resize {
        size: Size,
        cell_pixels: (u16, u16),
    },
    Palette(Palette),
    /// How many lines of scrollback to keep from now on.
    Scrollback(usize),
    Watchlist(Watchlist),
    Input(Input),
    Scroll(Scroll),
    Select(Select),
    /// Answered with `Selected`.
    Copy,
    /// Selects and shows the next match. Answered with `Found`.
    Find {
        text: String,
        from: FindFrom,
    },
    /// Answered with `Snapshot`.
    #[serde(rename = "Look")]
    Snapshot {
        history: bool,
    },
    /// Answered with `Typing`.
    Type(Typing),
    /// Stops the typing with this id, or keeps it from starting.
    #[serde(rename = "CallOff")]
    CancelTyping(i64),
    /// The child has reported a state through a channel other than its terminal.
    Signalled {
        is_ready: bool,
    },
    /// Sends the child SIGHUP, and kills it if it does not exit in time.
    Stop,
    /// Keeps the screen as it is and stops the child, unless the condition has changed or another viewer is
    /// connected. `holder::Notice::FellAsleep` says that it did.
    Sleep(Condition),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scroll {
    /// Positive is up, into the scrollback.
    Lines(i32),
    Top,
    Bottom,
}

/// A position in the view, on the left or right half of a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub column: u16,
    pub row: u16,
    pub right_half: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Character,
    Word,
    Line,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Select {
    Start(Place, Unit),
    Extend(Place),
    Clear,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FindFrom {
    /// The newest match.
    End,
    Older,
    Newer,
}

/// Text to type as one operation, followed by Enter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Typing {
    /// No id is typed twice.
    pub id: i64,
    /// The child gets time to process each step before the next.
    pub steps: Vec<Vec<Input>>,
    /// Nothing is typed unless this still holds, and it is checked again just before Enter.
    pub expect: Condition,
    /// The first step must remove this text from the cursor's row, or nothing more is typed.
    pub clears: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// The last state that the child reported.
    pub state: Option<State>,
    /// Counts people's inputs, changes in screen matches, and the child's signals that it is not ready.
    pub disturbances: u64,
    /// The process group that gets the keys.
    pub foreground: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PaneSnapshot {
    pub screen: Screen,
    /// Scrollback and screen as text, when asked for.
    pub history: Option<String>,
    pub condition: Condition,
    pub millis_since_input: Option<u64>,
    pub millis_since_output: Option<u64>,
    /// Somebody typed text and has neither submitted nor erased it.
    pub unfinished_line: bool,
    /// Set when the terminal is in line mode, where the kernel truncates an input line at this many bytes.
    pub line_limit: Option<usize>,
    /// No other viewer is connected. A holder that cannot sleep never says so.
    pub is_unwatched: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromHolder {
    Hello {
        version: u32,
    },
    Frame(Frame),
    Selected(Option<String>),
    Found(bool),
    #[serde(rename = "Look")]
    Snapshot(PaneSnapshot),
    /// Whether the typing has begun, now or earlier. Its end is a `holder::Notice`.
    Typing {
        accepted: bool,
    },
    Bell,
    /// OSC 9 or 777.
    Notification(String),
    /// An OSC 52 write.
    Clipboard(String),
    Exited {
        code: i32,
    },
}

pub(crate) fn encode(message: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    rmp_serde::encode::write_named(out, message).expect("messages are plain data");
    let length = u32::try_from(out.len() - start - 4).unwrap_or(u32::MAX);
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn body_length(prefix: [u8; 4]) -> io::Result<usize> {
    let length = u32::from_be_bytes(prefix) as usize;
    if length > MAX_MESSAGE_BYTES {
        let cause = format!("a message of {length} bytes is over the limit of {MAX_MESSAGE_BYTES}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(length)
}

/// Takes every complete message off the front of `buffer`.
pub(crate) fn drain<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Vec<T>> {
    let mut messages = Vec::new();
    let mut rest = buffer.as_slice();
    while let Some((prefix, after)) = rest.split_first_chunk() {
        let Some((body, after)) = after.split_at_checked(body_length(*prefix)?) else { break };
        messages.extend(rmp_serde::from_slice(body).ok());
        rest = after;
    }
    buffer.drain(..buffer.len() - rest.len());
    Ok(messages)
}

/// Blocks for the next message that this version knows.
pub(crate) fn read<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    loop {
        let mut prefix = [0; 4];
        stream.read_exact(&mut prefix)?;
        let mut body = vec![0; body_length(prefix)?];
        stream.read_exact(&mut body)?;
        if let Ok(message) = rmp_serde::from_slice(&body) {
            return Ok(message);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_a_message_are_pinned() {
        let mut bytes = Vec::new();
        encode(&ToHolder::Input(Input::Text("a".into())), &mut bytes);
        assert_eq!(bytes, b"\0\0\0\x0f\x81\xa5Input\x81\xa4Text\xa1a");
    }

    #[test]
    fn an_unknown_message_is_skipped_and_a_partial_one_kept() {
        let mut bytes = Vec::new();
        encode(&"FromTheFuture", &mut bytes);
        encode(&ToHolder::Watch, &mut bytes);
        bytes.extend([0, 0, 0, 9, 1]);
        assert_eq!(drain::<ToHolder>(&mut bytes).unwrap(), [ToHolder::Watch]);
        assert_eq!(bytes, [0, 0, 0, 9, 1]);
    }

    #[test]
    fn an_oversized_message_is_refused_at_its_prefix() {
        let error = drain::<ToHolder>(&mut vec![0xff; 4]).unwrap_err();
        assert!(error.to_string().contains("over the limit"));
    }
}
