//! Clients' connections, turned into messages.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

use super::{Message, Sender};
use crate::protocol::{self, Command, Envelope, Response};

/// A watcher this far behind is dropped; it reconnects to a fresh snapshot.
const WATCHER_BACKLOG: usize = 4096;

pub async fn accept(listener: UnixListener, hello: String, sender: Sender) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (hello, sender) = (hello.clone(), sender.clone());
        let _ = sender.send(Message::Connected);
        tokio::spawn(async move {
            let _ = converse(stream, &hello, &sender).await;
            let _ = sender.send(Message::Disconnected);
        });
    }
}

async fn converse(stream: UnixStream, hello: &str, sender: &Sender) -> Result<()> {
    let peer = stream.peer_cred().ok().and_then(|peer| peer.pid()).map(|pid| pid as u32);
    let mut stream = BufReader::new(stream);
    stream.write_all(hello.as_bytes()).await?;
    loop {
        let mut line = Vec::new();
        (&mut stream).take(protocol::LONGEST_COMMAND).read_until(b'\n', &mut line).await?;
        ensure!(line.ends_with(b"\n"), "the client has gone, or its line is over the limit");
        let response: Response = match serde_json::from_slice(&line) {
            Ok(Envelope { command: Command::Watch { after_event }, .. }) => {
                return relay_updates(stream, after_event, sender).await;
            }
            Ok(envelope) => {
                let (response, received) = oneshot::channel();
                let _ = sender.send(Message::Request { envelope: Box::new(envelope), peer, response });
                received.await?
            }
            Err(error) => Err(format!("the supervisor does not understand this command: {error}")),
        };
        stream.write_all(protocol::line(&response).as_bytes()).await?;
    }
}

async fn relay_updates(
    stream: BufReader<UnixStream>,
    after_event: Option<i64>,
    sender: &Sender,
) -> Result<()> {
    let (updates, mut received) = mpsc::channel::<String>(WATCHER_BACKLOG);
    let _ = sender.send(Message::Watch { after_event, updates });
    let (mut reader, mut writer) = stream.into_inner().into_split();
    loop {
        tokio::select! {
            lines = received.recv() => match lines {
                Some(lines) => writer.write_all(lines.as_bytes()).await?,
                None => return Ok(()),
            },
            _ = reader.read_u8() => return Ok(()),
        }
    }
}
