//! A blocking connection to a holder.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::protocol::{self, FromHolder, PaneSnapshot, ToHolder, Typing};
use crate::{LastScreen, Pane};

/// A holder answers at once; only a stopped one takes this long.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connection {
    stream: BufReader<UnixStream>,
}

impl Connection {
    pub fn open(pane: &Pane) -> io::Result<Self> {
        pane.connect().map(Self::over)
    }

    pub fn over(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream) }
    }

    /// A second handle, so that one thread can send while another receives.
    pub fn sender(&self) -> io::Result<Self> {
        Ok(Self { stream: BufReader::with_capacity(0, self.stream.get_ref().try_clone()?) })
    }

    pub fn send(&mut self, message: &ToHolder) -> io::Result<()> {
        let mut bytes = Vec::new();
        protocol::encode(message, &mut bytes);
        if bytes.len() > protocol::MAX_MESSAGE_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the input is over the limit of 64 MiB"));
        }
        self.stream.get_mut().write_all(&bytes)
    }

    pub fn receive(&mut self) -> io::Result<FromHolder> {
        protocol::read(&mut self.stream)
    }

    /// Ends the connection for every handle.
    pub fn close(&self) {
        // It fails only if the connection has already ended.
        let _ = self.stream.get_ref().shutdown(Shutdown::Both);
    }

    pub fn snapshot(&mut self, history: bool) -> io::Result<PaneSnapshot> {
        self.request(&ToHolder::Snapshot { history }, |reply| match reply {
            FromHolder::Snapshot(snapshot) => Some(snapshot),
            _ => None,
        })
    }

    /// Returns whether the holder accepted the request.
    pub fn type_text(&mut self, typing: Typing) -> io::Result<bool> {
        self.request(&ToHolder::Type(typing), |reply| match reply {
            FromHolder::Typing { accepted } => Some(accepted),
            _ => None,
        })
    }

    fn request<T>(&mut self, message: &ToHolder, pick: impl Fn(FromHolder) -> Option<T>) -> io::Result<T> {
        self.stream.get_ref().set_read_timeout(Some(REPLY_TIMEOUT))?;
        self.send(message)?;
        loop {
            if let Some(reply) = pick(self.receive()?) {
                return Ok(reply);
            }
        }
    }
}

impl Pane {
    /// Returns the live screen, or the last one that the holder saved. A live one has history only on
    /// request.
    pub fn screen(&self, with_history: bool) -> io::Result<LastScreen> {
        match Connection::open(self).and_then(|mut holder| holder.snapshot(with_history)) {
            Ok(snapshot) => Ok(LastScreen {
                screen: snapshot.screen,
                history: snapshot.history.unwrap_or_default(),
                ..LastScreen::default()
            }),
            Err(_) => self.last_screen(),
        }
    }
}
