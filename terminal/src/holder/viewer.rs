//! One connection to the holder. Nothing here blocks, so a slow viewer never stalls the child.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use mio::net::UnixStream;

use crate::emulator::Emulator;
use crate::protocol::{self, FromHolder, ToHolder};
use crate::screen::Size;
use crate::view::View;

const FRAME_INTERVAL: Duration = Duration::from_millis(16);
/// Nobody can read this much output between two frames, so fewer frames lose nothing.
const FLOOD_BYTES: usize = 256 << 10;
const FLOOD_FRAME_INTERVAL: Duration = Duration::from_millis(100);
const REMOTE_FLOOD_BYTES: usize = 2 << 10;
const REMOTE_FLOOD_FRAME_INTERVAL: Duration = Duration::from_millis(250);
const REMOTE_FRAME_INTERVAL: Duration = Duration::from_millis(50);
/// For this long after its own input, a viewer gets frames with no delay.
const ECHO_WINDOW: Duration = Duration::from_millis(30);

pub struct Viewer {
    stream: UnixStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
    pub view: View,
    pub wanted_size: Option<(Size, (u16, u16))>,
    pub watching: bool,
    pub is_remote: bool,
    pub has_sent_palette: bool,
    /// The screen may have changed since the last frame.
    pub stale: bool,
    /// Bytes of output since the last frame.
    pub output: usize,
    pub closed: bool,
    last_frame: Option<Instant>,
    last_request: Instant,
}

impl Viewer {
    pub fn new(stream: UnixStream) -> Self {
        let mut viewer = Self {
            stream,
            received: Vec::new(),
            unsent: Vec::new(),
            view: View::default(),
            wanted_size: None,
            watching: false,
            is_remote: false,
            has_sent_palette: false,
            stale: true,
            output: 0,
            closed: false,
            last_frame: None,
            last_request: Instant::now(),
        };
        viewer.send(&FromHolder::Hello { version: protocol::VERSION });
        viewer
    }

    pub fn receive(&mut self) -> Vec<ToHolder> {
        let ended = self.stream.read_to_end(&mut self.received);
        self.closed |= !ended.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        let messages = protocol::drain(&mut self.received).unwrap_or_else(|_| {
            self.closed = true;
            Vec::new()
        });
        if !messages.is_empty() {
            self.last_request = Instant::now();
            self.stale = true;
        }
        messages
    }

    pub fn send(&mut self, message: &FromHolder) {
        // Close a viewer that sends requests and never reads the replies.
        self.closed |= self.unsent.len() > protocol::MAX_MESSAGE_BYTES;
        if !self.closed {
            protocol::encode(message, &mut self.unsent);
            self.flush();
        }
    }

    /// Sends an optional message, which is dropped if the viewer is stalled.
    pub fn offer(&mut self, message: &FromHolder) {
        if self.watching && self.unsent.is_empty() {
            self.send(message);
        }
    }

    pub fn flush(&mut self) {
        while !self.unsent.is_empty()
            && let Ok(written @ 1..) = self.stream.write(&self.unsent)
        {
            self.unsent.drain(..written);
        }
    }

    /// When this viewer should get a frame. None while its last frame is still unsent.
    pub fn frame_due(&self) -> Option<Instant> {
        (self.watching && self.stale && self.unsent.is_empty()).then(|| match self.last_frame {
            Some(last) if last > self.last_request + ECHO_WINDOW => {
                last + match self.is_remote {
                    true if self.output > REMOTE_FLOOD_BYTES => REMOTE_FLOOD_FRAME_INTERVAL,
                    true => REMOTE_FRAME_INTERVAL,
                    false if self.output > FLOOD_BYTES => FLOOD_FRAME_INTERVAL,
                    false => FRAME_INTERVAL,
                }
            }
            _ => self.last_request,
        })
    }

    pub fn send_frame(&mut self, emulator: &Emulator) {
        self.stale = false;
        self.output = 0;
        self.last_frame = Some(Instant::now());
        if let Some(frame) = self.view.next_frame(emulator) {
            self.send(&FromHolder::Frame(frame));
        }
    }
}
