//! Clients' connections, on a thread of their own, so that a slow client delays no turn.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_api::Command;
use bridgeview_api::protocol::{self, Envelope};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

use super::event_loop::{Incoming, Message};

/// A subscriber this far behind is dropped; it reconnects to a fresh snapshot.
const MAX_UNSENT_UPDATES: usize = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn serve(
    listener: std::os::unix::net::UnixListener,
    hello: String,
    sender: Sender<Message>,
) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _entered = runtime.enter();
        UnixListener::from_std(listener)?
    };
    std::thread::Builder::new()
        .name("connections".into())
        .spawn(move || runtime.block_on(accept(listener, hello.into(), sender)))?;
    Ok(())
}

async fn accept(listener: UnixListener, hello: Arc<str>, sender: Sender<Message>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely. The client waits in the backlog meanwhile.
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let hello = hello.clone();
        let sender = sender.clone();
        tokio::spawn(async move {
            sender.send(Message::Connected).ok()?;
            // A client may leave at any point, which is no failure of ours.
            let _ = serve_client(stream, &hello, &sender).await;
            sender.send(Message::Disconnected).ok()
        });
    }
}

async fn serve_client(stream: UnixStream, hello: &str, sender: &Sender<Message>) -> Result<()> {
    let send = |message| sender.send(message).map_err(|_| anyhow::anyhow!("the supervisor is exiting"));
    let pid = stream.peer_cred().ok().and_then(|peer| peer.pid()).map(|pid| pid as u32);
    let mut stream = BufReader::new(stream);
    stream.write_all(hello.as_bytes()).await?;
    loop {
        let mut line = Vec::new();
        (&mut stream).take(protocol::MAX_REQUEST_BYTES).read_until(b'\n', &mut line).await?;
        ensure!(line.ends_with(b"\n"), "the client has gone, or its line is over the limit");
        match Envelope::parse(&line) {
            Ok(Envelope { command: Command::Subscribe(request), .. }) => {
                let (updates, received) = mpsc::channel(MAX_UNSENT_UPDATES);
                send(Message::Subscribe { after_event: request.after_event, updates })?;
                return relay_updates(stream, received).await;
            }
            Ok(envelope) => {
                let (respond, response) = oneshot::channel();
                send(Message::Request(Box::new(Incoming { envelope, pid, respond })))?;
                // A reply may be large, so it is serialized here and not in a turn.
                let (reply, _until_written) = response.await?;
                stream.write_all(protocol::line(&reply()).as_bytes()).await?;
            }
            Err(error) => stream.write_all(protocol::line(&Err::<(), _>(error)).as_bytes()).await?,
        }
    }
}

async fn relay_updates(stream: BufReader<UnixStream>, mut received: mpsc::Receiver<Arc<str>>) -> Result<()> {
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
