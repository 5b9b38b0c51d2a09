//! Picks out the sequences that alacritty_terminal drops, and bounds the strings it would buffer.

use memchr::memchr;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
/// Enough for an OSC 52 copy of about 750 kB.
const MAX_OSC_BYTES: usize = 1 << 20;
const MAX_QUERY_BYTES: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    Osc(String),
    VersionQuery,
    CellSizeQuery,
    ThemeQuery,
    /// The OSC in progress passed the limit; its remainder comes as `Skip`.
    OverlongOsc,
    Skip,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ground,
    Escape,
    Csi,
    Osc,
    Skipping,
}

#[derive(Default)]
pub struct Scanner {
    state: State,
    body: Vec<u8>,
}

impl Scanner {
    /// Scans up to and including the next sequence of interest, and returns the number of bytes consumed.
    pub fn scan(&mut self, bytes: &[u8]) -> (usize, Option<Found>) {
        let ends_string = |byte: u8| matches!(byte, BEL | ESC | CAN | SUB);
        if self.state == State::Skipping {
            let end = bytes.iter().position(|&byte| ends_string(byte));
            if end.is_some() {
                self.state = State::Ground;
            }
            let length = end.map_or(bytes.len(), |end| end + usize::from(bytes[end] != ESC));
            return (length, Some(Found::Skip));
        }
        let mut at = 0;
        while at < bytes.len() {
            if self.state == State::Ground {
                let Some(offset) = memchr(ESC, &bytes[at..]) else { break };
                at += offset;
                // Nearly every sequence is a CSI that is plainly none of the queries.
                if matches!(bytes[at..], [_, b'[', first, second, ..] if first.is_ascii_digit() && [first, second] != *b"16")
                {
                    at += 3;
                    continue;
                }
            }
            let byte = bytes[at];
            at += 1;
            let next = if byte == ESC { State::Escape } else { State::Ground };
            let found = match (std::mem::replace(&mut self.state, next), byte) {
                (State::Osc, _) if ends_string(byte) => {
                    let body = std::mem::take(&mut self.body);
                    matches!(byte, BEL | ESC).then(|| Found::Osc(String::from_utf8_lossy(&body).into_owned()))
                }
                (State::Osc, _) if self.body.len() == MAX_OSC_BYTES => {
                    self.body = Vec::new();
                    self.state = State::Skipping;
                    Some(Found::OverlongOsc)
                }
                (State::Osc, _) => self.collect(State::Osc, byte),
                (State::Escape, b']') => self.begin(State::Osc),
                (State::Escape, b'[') => self.begin(State::Csi),
                // A parser executes control characters here and stays in the escape.
                (State::Escape, 0..=0x17 | 0x19 | 0x1c..=0x1f | 0x7f..) => self.begin(State::Escape),
                (State::Csi, b'0'..=b'9' | b'>' | b'?') if self.body.len() < MAX_QUERY_BYTES => {
                    self.collect(State::Csi, byte)
                }
                (State::Csi, b'q') if matches!(&self.body[..], b">" | b">0") => Some(Found::VersionQuery),
                (State::Csi, b't') if self.body == b"16" => Some(Found::CellSizeQuery),
                (State::Csi, b'n') if self.body == b"?996" => Some(Found::ThemeQuery),
                _ => None,
            };
            if found.is_some() {
                return (at, found);
            }
        }
        (bytes.len(), None)
    }

    fn begin(&mut self, state: State) -> Option<Found> {
        self.body.clear();
        self.state = state;
        None
    }

    fn collect(&mut self, state: State, byte: u8) -> Option<Found> {
        self.body.push(byte);
        self.state = state;
        None
    }
}
