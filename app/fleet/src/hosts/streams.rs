//! Multiplexes streams over one pair of pipes, because sshd allows only ten sessions on a connection by
//! default.
//!
//! A frame is a stream's number, a kind and a length. A data frame then has that many bytes. A stream sends
//! only as much as its flow-control window allows, so a stalled stream does not block the others.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc, watch};

const OPEN: u8 = 0;
const DATA: u8 = 1;
const WINDOW_UPDATE: u8 = 2;
const CLOSE: u8 = 3;
const MAX_FRAME_BYTES: usize = 16 << 10;
const WINDOW_BYTES: usize = 8 * MAX_FRAME_BYTES;

#[derive(Clone)]
struct Outbox(mpsc::UnboundedSender<Vec<u8>>);

impl Outbox {
    fn send(&self, stream: u32, kind: u8, length: usize, data: &[u8]) {
        // Sending fails only after `run` has returned, when the link is closed.
        let _ =
            self.0.send([&stream.to_be_bytes()[..], &[kind], &(length as u32).to_be_bytes(), data].concat());
    }
}

struct Stream {
    incoming: mpsc::UnboundedSender<Vec<u8>>,
    send_window: Arc<Semaphore>,
}

/// Only one end opens streams. The other end creates its side of each stream with `accept`.
pub struct Streams {
    open: std::sync::Mutex<(u32, HashMap<u32, Stream>)>,
    outbox: Outbox,
    /// Each stream that is open holds a receiver.
    pub users: watch::Sender<()>,
}

pub type Outgoing = mpsc::UnboundedReceiver<Vec<u8>>;

impl Streams {
    pub fn new() -> (Arc<Self>, Outgoing) {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        (
            Arc::new(Self {
                open: Default::default(),
                outbox: Outbox(outbox),
                users: watch::Sender::new(()),
            }),
            outgoing,
        )
    }

    fn with<T>(&self, work: impl FnOnce(&mut u32, &mut HashMap<u32, Stream>) -> T) -> T {
        let (last, open) = &mut *self.open.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        work(last, open)
    }

    pub fn open(self: &Arc<Self>, socket: UnixStream) {
        let number = self.with(|last, _| {
            *last = last.wrapping_add(1);
            *last
        });
        self.outbox.send(number, OPEN, 0, &[]);
        self.forward(number, socket);
    }

    /// What was sent before either side closed is still delivered.
    fn forward(self: &Arc<Self>, number: u32, socket: UnixStream) {
        let (incoming, mut arrived) = mpsc::unbounded_channel();
        let send_window = Arc::new(Semaphore::new(WINDOW_BYTES));
        self.with(|_, open| open.insert(number, Stream { incoming, send_window: send_window.clone() }));
        let streams = self.clone();
        let user = self.users.subscribe();
        let (mut reader, mut writer) = socket.into_split();
        tokio::spawn(async move {
            let send = async {
                let mut buffer = vec![0; MAX_FRAME_BYTES];
                while let Ok(length @ 1..) = reader.read(&mut buffer).await {
                    send_window.acquire_many(length as u32).await?.forget();
                    streams.outbox.send(number, DATA, length, &buffer[..length]);
                }
                anyhow::Ok(())
            };
            let deliver = async {
                while let Some(data) = arrived.recv().await {
                    // If the socket has closed, `send` reads its end and closes the stream.
                    let _ = writer.write_all(&data).await;
                    streams.outbox.send(number, WINDOW_UPDATE, data.len(), &[]);
                }
            };
            tokio::select! { _ = send => {}, () = deliver => {} }
            streams.with(|_, open| open.remove(&number));
            streams.outbox.send(number, CLOSE, 0, &[]);
            drop(user);
        });
    }

    /// Returns when either pipe fails.
    pub async fn run(
        self: &Arc<Self>,
        mut outgoing: Outgoing,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        accept: impl Fn() -> Result<UnixStream>,
    ) -> Result<()> {
        let write = async {
            let mut frames = Vec::new();
            while outgoing.recv_many(&mut frames, 64).await > 0 {
                output.write_all(&std::mem::take(&mut frames).concat()).await?;
                output.flush().await?;
            }
            Ok(())
        };
        let read = async {
            loop {
                let number = input.read_u32().await?;
                let kind = input.read_u8().await?;
                let length = input.read_u32().await? as usize;
                ensure!(length <= MAX_FRAME_BYTES, "a frame is over the limit of {MAX_FRAME_BYTES} bytes");
                match kind {
                    OPEN => match accept() {
                        Ok(socket) => self.forward(number, socket),
                        Err(_) => self.outbox.send(number, CLOSE, 0, &[]),
                    },
                    DATA => {
                        let mut data = vec![0; length];
                        input.read_exact(&mut data).await?;
                        // Data for a stream that has closed is dropped.
                        self.with(|_, open| open.get(&number).map(|stream| stream.incoming.send(data)));
                    }
                    WINDOW_UPDATE => self.with(|_, open| {
                        open.get(&number)
                            .into_iter()
                            .for_each(|stream| stream.send_window.add_permits(length))
                    }),
                    CLOSE => drop(self.with(|_, open| open.remove(&number))),
                    _ => bail!("a frame is of no known kind"),
                }
            }
        };
        tokio::select! { ended = write => ended, ended = read => ended }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stalled_stream_blocks_no_other_stream_and_loses_no_data() {
        let (near, near_out) = Streams::new();
        let (far, far_out) = Streams::new();
        let (one, other) = tokio::io::duplex(100);
        let bytes = || Vec::from_iter((0..2_000_000).map(|place: u32| (place % 251) as u8));
        let accept = move || {
            let (ours, mut theirs) = UnixStream::pair()?;
            tokio::spawn(async move { theirs.write_all(&bytes()).await });
            Ok(ours)
        };
        for (streams, outgoing, (input, output)) in
            [(near.clone(), near_out, tokio::io::split(one)), (far, far_out, tokio::io::split(other))]
        {
            tokio::spawn(async move { streams.run(outgoing, input, output, accept).await });
        }
        let mut sockets =
            [(); 2].map(|()| UnixStream::pair().map(|(ours, theirs)| (near.open(theirs), ours).1).unwrap());
        for socket in sockets.iter_mut().rev() {
            let mut all = Vec::new();
            socket.read_to_end(&mut all).await.unwrap();
            assert!(all == bytes());
        }
        near.users.closed().await;
    }
}
