//! The stream of updates from one machine.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::Task;
use bridgeview_store::ids::received_from;

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::error::{Error, ErrorCode};
use crate::remote::Unreachable;
use crate::requests::GetTaskPage;
use crate::snapshot::Update;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_LOCAL_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// The delay after an error that will not clear by itself, such as a rejected SSH key.
const LOCKOUT_RETRY_DELAY: Duration = Duration::from_secs(600);

/// A subscription to one machine's updates. Each connection starts with a snapshot. A local watch reconnects
/// by itself when the supervisor restarts. A remote watch returns an error when its link is lost, and
/// reconnects on the next call.
pub struct Watch {
    endpoint: Endpoint,
    client: Option<Client>,
    last_event: Option<i64>,
    wants_tasks: bool,
    /// The next page of the tasks that the first snapshot lacked.
    missing_tasks: Option<i64>,
    closer: WatchCloser,
}

/// Ends a watch's connection from another thread.
#[derive(Clone, Default)]
pub struct WatchCloser(Arc<Mutex<Option<UnixStream>>>);

impl WatchCloser {
    fn replace(&self, stream: Option<UnixStream>) -> Option<UnixStream> {
        std::mem::replace(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner), stream)
    }

    pub fn close(&self) {
        // The shutdown fails only if the connection is already closed.
        let _ = self.replace(None).map(|stream| stream.shutdown(Shutdown::Both));
    }
}

impl Watch {
    pub fn new(endpoint: &Endpoint, after_event: Option<i64>) -> Self {
        let closer = WatchCloser::default();
        Self {
            endpoint: endpoint.clone(),
            client: None,
            last_event: after_event,
            wants_tasks: false,
            missing_tasks: None,
            closer,
        }
    }

    /// Includes the tasks in each snapshot. The first has only one page of them, so that a window can show it
    /// at once, and the rest are the next update.
    pub fn with_tasks(self) -> Self {
        Self { wants_tasks: true, ..self }
    }

    pub fn closer(&self) -> WatchCloser {
        self.closer.clone()
    }

    /// Returns the next update, or `None` once `deadline` has passed. Connecting is limited by the endpoint's
    /// deadline instead.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Update>> {
        if let Some(after) = self.missing_tasks.take() {
            match self.fetch_tasks(Some(after), usize::MAX) {
                Ok((tasks, _)) => return Ok(Some(Update::Tasks(tasks))),
                Err(error) => self.reconnect_after(error)?,
            }
        }
        loop {
            let mut client = match self.client.take() {
                Some(client) => client.until(deadline),
                None => self.subscribe()?,
            };
            let line = match client.read_line() {
                Ok(line) => line,
                Err(error) if error.code == ErrorCode::TimedOut => return Ok(None),
                Err(_) => match self.endpoint.host_name() {
                    Some(host) => {
                        Err(Error::new(ErrorCode::ConnectionLost, format!("the link to {host} was lost")))?
                    }
                    None => continue,
                },
            };
            let update = received_from(self.endpoint.host_name(), || serde_json::from_str(&line));
            let mut update = update.map_err(|error| Error::unreadable("an update", &error))?;
            match &mut update {
                Update::Snapshot(snapshot) => {
                    let max_pages = if self.last_event.is_none() { 1 } else { usize::MAX };
                    self.last_event.get_or_insert(snapshot.last_event);
                    match self.fetch_tasks(self.wants_tasks.then_some(0), max_pages) {
                        Ok((tasks, next)) => {
                            snapshot.tasks.extend(tasks);
                            self.missing_tasks = next;
                        }
                        Err(error) => {
                            self.reconnect_after(error)?;
                            continue;
                        }
                    }
                }
                Update::Event(event) => self.last_event = Some(event.id),
                _ => {}
            }
            self.client = Some(client);
            return Ok(Some(update));
        }
    }

    /// Gives `send` each update but events, and the cause of each lost connection, until it returns false. It
    /// reconnects after a growing delay, or at once on a message in `retries`.
    pub fn follow(mut self, retries: &Receiver<()>, send: impl Fn(Result<Update, String>) -> bool) {
        let mut delay = FIRST_RETRY_DELAY;
        let mut connected_at = None;
        loop {
            let should_continue = match self.next(None) {
                Ok(None | Some(Update::Event(_))) => true,
                Ok(Some(update)) => {
                    connected_at.get_or_insert_with(Instant::now);
                    send(Ok(update))
                }
                Err(error) => {
                    if connected_at.take().is_some_and(|at| at.elapsed() > delay) {
                        delay = FIRST_RETRY_DELAY;
                    }
                    let wait = if Unreachable::is_permanent(&error) { LOCKOUT_RETRY_DELAY } else { delay };
                    delay = (2 * delay).min(if self.endpoint.host.is_some() {
                        MAX_RETRY_DELAY
                    } else {
                        MAX_LOCAL_RETRY_DELAY
                    });
                    send(Err(format!("{error:#}")))
                        && retries.recv_timeout(wait) != Err(RecvTimeoutError::Disconnected)
                }
            };
            if !should_continue {
                return;
            }
        }
    }

    fn subscribe(&self) -> Result<Client> {
        let mut client = self.endpoint.connect()?;
        self.closer.replace(Some(client.subscribe(self.last_event)?));
        Ok(client)
    }

    /// The next connection brings a new snapshot. The end of the local supervisor is no error.
    fn reconnect_after(&mut self, error: anyhow::Error) -> Result<()> {
        self.client = None;
        let has_ended = self.endpoint.host.is_none() && Error::of(&error).code == ErrorCode::ConnectionLost;
        if has_ended { Ok(()) } else { Err(error) }
    }

    /// Returns the tasks from the page `next` on, and the page after them. A task that changes during the
    /// fetch also produces an update, which is applied afterwards.
    fn fetch_tasks(&self, mut next: Option<i64>, max_pages: usize) -> Result<(Vec<Task>, Option<i64>)> {
        let mut tasks = Vec::new();
        for _ in 0..max_pages {
            let Some(after) = next else { break };
            let page = self.endpoint.request(GetTaskPage { after })?;
            tasks.extend(page.tasks);
            next = page.next;
        }
        Ok((tasks, next))
    }
}
