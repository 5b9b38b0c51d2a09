//! Relays JSON-RPC over WebSockets between Codex's interface and its app-server, by way of the bridge.

use std::collections::HashMap;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use serde_json::Value;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use super::session::Input;
use super::trust;

/// The id prefix of the bridge's own requests. The interface never sees their replies.
pub const OWN_ID_PREFIX: &str = "bridgeview:";
/// The server refuses a frame of over 16 MiB, and takes a longer message in pieces.
const MAX_FRAME_BYTES: usize = 1 << 20;

/// The sending half of one connection to the app-server.
#[derive(Clone)]
pub struct Upstream(Arc<Mutex<WebSocket<UnixStream>>>);

impl Upstream {
    pub fn send(&self, message: &Value) {
        let mut socket = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let text = message.to_string();
        let count = text.len().div_ceil(MAX_FRAME_BYTES);
        for (index, piece) in text.as_bytes().chunks(MAX_FRAME_BYTES).enumerate() {
            let kind = OpCode::Data(if index == 0 { Data::Text } else { Data::Continue });
            // If the server has gone, the interface finds its own connection closed, and says so.
            let _ = socket.send(Message::Frame(Frame::message(piece.to_vec(), kind, index + 1 == count)));
        }
    }
}

/// A resumed thread comes in one message, whatever its size.
fn unlimited_config() -> Option<WebSocketConfig> {
    Some(WebSocketConfig::default().max_frame_size(None).max_message_size(None))
}

pub fn connect(server: &Path) -> Result<WebSocket<UnixStream>> {
    let stream = UnixStream::connect(server)?;
    let connected = tungstenite::client::client_with_config("ws://localhost/", stream, unlimited_config());
    Ok(connected.map_err(|error| anyhow!("the handshake failed: {error}"))?.0)
}

/// Opens a separate server connection for each connection from the interface.
pub fn serve(listener: UnixListener, server: PathBuf, inputs: Sender<Input>) {
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let server = server.clone();
            let inputs = inputs.clone();
            // After a failure the connection closes, and the interface reports that.
            std::thread::spawn(move || relay(stream, &server, &inputs));
        }
    });
}

fn relay(stream: UnixStream, server: &Path, inputs: &Sender<Input>) -> Result<()> {
    let mut from_server = connect(server)?;
    let mut from_interface =
        tungstenite::accept_with_config(stream, unlimited_config()).map_err(|error| anyhow!("{error}"))?;
    let writer = |reader: &WebSocket<UnixStream>, role| {
        reader
            .get_ref()
            .try_clone()
            .map(|stream| WebSocket::from_raw_socket(stream, role, unlimited_config()))
    };
    let upstream = Upstream(Arc::new(Mutex::new(writer(&from_server, Role::Client)?)));
    let mut to_interface = writer(&from_interface, Role::Server)?;
    let server_stream = from_server.get_ref().try_clone()?;

    let to_bridge = inputs.clone();
    let (trust_checks, sent_checks) = channel();
    std::thread::spawn(move || {
        let mut checked_folders = HashMap::<String, PathBuf>::new();
        while let Ok(mut message) = from_server.read() {
            let Some(mut parsed) = parse(&message) else { continue };
            checked_folders.extend(sent_checks.try_iter());
            if let Some(folder) = checked_folders.remove(&parsed["id"].to_string()) {
                trust::add_repository_layer(&mut parsed, &folder);
                message = Message::text(parsed.to_string());
            }
            let is_own = parsed["id"].as_str().is_some_and(|id| id.starts_with(OWN_ID_PREFIX));
            // Send to the bridge first, so that it sees each message before the interface's reaction to it.
            if to_bridge.send(Input::Server(parsed)).is_err()
                || (!is_own && to_interface.send(message).is_err())
            {
                break;
            }
        }
        to_interface.get_ref().shutdown(std::net::Shutdown::Both)
    });
    while let Ok(message) = from_interface.read() {
        if let Some(parsed) = parse(&message) {
            if let Some(folder) = trust::checked_folder(&parsed) {
                trust_checks.send((parsed["id"].to_string(), folder))?;
            }
            inputs
                .send(Input::Interface(parsed, upstream.clone()))
                .map_err(|_| anyhow!("the bridge has ended"))?;
        }
    }
    Ok(server_stream.shutdown(std::net::Shutdown::Read)?)
}

fn parse(message: &Message) -> Option<Value> {
    serde_json::from_str(message.to_text().ok().filter(|_| message.is_text())?).ok()
}
