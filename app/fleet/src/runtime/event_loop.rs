//! The only place that waits. It gives the engine one message a turn, and starts the turn's effects.

use std::collections::BTreeSet;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use bridgeview_api::protocol::{self, Envelope, Hello, Response};
use bridgeview_api::{Home, PathWatcher, Update};
use bridgeview_terminal::socket;

use super::context::Callback;
use super::jobs::{JobId, Output, StartedJob};
use super::{Context, Engine, Notifier, connections};

/// So that a script's commands do not each start a supervisor.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// For the last replies, at the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub type LazyResponse = Box<dyn FnOnce() -> Response + Send>;

pub struct Incoming {
    pub envelope: Envelope,
    pub pid: Option<u32>,
    pub(super) respond: tokio::sync::oneshot::Sender<(LazyResponse, Sender<()>)>,
}

/// Gets a request, and a function that sends its response.
pub type Dispatch = fn(&Context, Envelope, Option<u32>, Box<dyn FnOnce(LazyResponse)>);

pub enum Message {
    Connected,
    Disconnected,
    Request(Box<Incoming>),
    Subscribe {
        after_event: Option<i64>,
        updates: tokio::sync::mpsc::Sender<Arc<str>>,
    },
    /// None if the watcher lost events.
    FileChanged(Option<PathBuf>),
    JobEnded(JobId, Output),
    Call(Callback),
}

pub struct EventLoop {
    sender: Sender<Message>,
    messages: Receiver<Message>,
    /// The database's. Jobs sync it, because a sync can take long while the disk is busy.
    write_ahead_log: Arc<File>,
    watcher: PathWatcher,
    watched: BTreeSet<PathBuf>,
    /// While some path cannot be watched.
    poll_at: Option<Instant>,
    subscribers: Vec<tokio::sync::mpsc::Sender<Arc<str>>>,
    clients: usize,
    /// Each response holds a sender until it is written.
    unwritten: (Sender<()>, Receiver<()>),
}

impl EventLoop {
    pub fn new(home: &Home, write_ahead_log: File) -> Result<Self> {
        let (sender, messages) = mpsc::channel();
        let spool = home.spool().canonicalize()?;
        let changes = sender.clone();
        let watcher = PathWatcher::new(move |path| {
            // A record raises events as a draft and when it is deleted, and neither is worth a turn.
            let is_noise = |path: &Path| {
                path.parent() == Some(&spool) && (is_hidden(path) || path.symlink_metadata().is_err())
            };
            if !path.is_some_and(is_noise) {
                post(&changes, Message::FileChanged(path.map(Into::into)));
            }
        });
        let (watched, subscribers) = Default::default();
        Ok(Self {
            sender,
            messages,
            write_ahead_log: write_ahead_log.into(),
            watcher,
            watched,
            poll_at: None,
            subscribers,
            clients: 0,
            unwritten: mpsc::channel(),
        })
    }

    pub fn notifier(&self) -> Notifier {
        let sender = self.sender.clone();
        Arc::new(move |callback| post(&sender, Message::Call(callback)))
    }

    /// Returns at a shutdown, when it has been idle for a while, or when the database is damaged.
    pub fn run(mut self, mut engine: Engine, hello: &Hello, dispatch: Dispatch) -> Result<()> {
        let socket = engine.context().home.socket();
        engine.turn(|_| {});
        self.start_effects(&mut engine)?;
        while engine.is_starting() {
            self.step(&mut engine, None, dispatch)?;
        }
        connections::serve(socket::bind(&socket)?, protocol::line(hello), self.sender.clone())?;
        let mut exit_at = None;
        let ended = loop {
            let is_idle = self.clients == 0 && !engine.is_busy();
            exit_at = is_idle.then(|| exit_at.unwrap_or(Instant::now() + IDLE_TIMEOUT));
            if engine.is_closed() || exit_at.is_some_and(|at| at <= Instant::now()) {
                break Ok(());
            }
            if let Err(error) = self.step(&mut engine, exit_at, dispatch) {
                break Err(error);
            }
        };
        let removed = std::fs::remove_file(socket);
        drop((self.unwritten.0, engine));
        // No message is ever sent on it. It returns when the last response has been written.
        let _ = self.unwritten.1.recv_timeout(FLUSH_TIMEOUT);
        ended.and(Ok(removed?))
    }

    fn step(&mut self, engine: &mut Engine, latest: Option<Instant>, dispatch: Dispatch) -> Result<()> {
        let message = match [engine.deadline(), self.poll_at, latest].into_iter().flatten().min() {
            Some(at) => self.messages.recv_timeout(at.saturating_duration_since(Instant::now())).ok(),
            None => self.messages.recv().ok(),
        };
        match message {
            Some(Message::Connected) => self.clients += 1,
            Some(Message::Disconnected) => self.clients -= 1,
            Some(Message::Request(incoming)) => {
                let Incoming { envelope, pid, respond } = *incoming;
                let unwritten = self.unwritten.0.clone();
                // The client may have left.
                let respond = Box::new(move |response| _ = respond.send((response, unwritten)));
                engine.turn(|cx| dispatch(cx, envelope, pid, respond));
            }
            Some(Message::Subscribe { after_event, updates }) => {
                engine.turn(|_| {});
                self.broadcast(engine);
                let subscribed = first_lines(engine.context(), after_event).map(|lines| {
                    self.subscribers.extend(updates.try_send(lines.into()).is_ok().then_some(updates));
                });
                engine.turn(|cx| cx.retry_on_error(subscribed));
            }
            Some(Message::FileChanged(path)) => self.files_changed(engine, path.map(|path| [path].into())),
            Some(Message::JobEnded(id, output)) => engine.finish_job(id, output),
            Some(Message::Call(callback)) => engine.turn(callback),
            None => engine.turn(|_| {}),
        }
        if self.poll_at.is_some_and(|at| at <= Instant::now()) {
            self.files_changed(engine, None);
        }
        self.start_effects(engine)
    }

    fn files_changed(&mut self, engine: &mut Engine, paths: Option<BTreeSet<PathBuf>>) {
        // Only a folder on the way to a watched path can call for other watches.
        let is_on_the_way = |path: &PathBuf| self.watched.iter().any(|target| target.starts_with(path));
        if paths.as_ref().is_none_or(|paths| paths.iter().any(is_on_the_way)) {
            self.follow(engine.context());
        }
        engine.files_changed(paths.as_ref());
    }

    fn follow(&mut self, cx: &Context) {
        let followed = self.watcher.follow(self.watched.clone());
        // A folder may go at any moment, and its parent is watched on the next try.
        if let Err(error) = &followed
            && self.poll_at.is_none()
            && !matches!(error.kind, bridgeview_api::WatchErrorKind::PathNotFound)
        {
            cx.report(format!(
                "Files cannot be watched, so they are read twice a second: {error}. On Linux, raise fs.inotify.max_user_instances and max_user_watches"
            ));
        }
        self.poll_at = followed.is_err().then(|| Instant::now() + POLL_INTERVAL);
    }

    fn start_effects(&mut self, engine: &mut Engine) -> Result<()> {
        while let Some(paths) = engine.take_watched_paths().filter(|paths| *paths != self.watched) {
            let new = BTreeSet::from_iter(paths.difference(&self.watched).cloned());
            self.watched = paths;
            self.follow(engine.context());
            // They may have changed before the watch began.
            engine.files_changed(Some(&new));
        }
        engine.context().store.check()?;
        self.broadcast(engine);
        for StartedJob { id, kind, work } in engine.take_jobs() {
            let sender = self.sender.clone();
            let log = kind.needs_sync().then(|| self.write_ahead_log.clone());
            let work = move || {
                log.map(rustix::fs::fsync).transpose().context("cannot sync the database")?;
                work()
            };
            let started = std::thread::Builder::new().name(format!("{kind:?}")).spawn(move || {
                let output = catch_unwind(AssertUnwindSafe(work))
                    .unwrap_or_else(|_| Err(anyhow!("a job has crashed; see the supervisor's log")));
                post(&sender, Message::JobEnded(id, output));
            });
            if let Err(error) = started {
                post(
                    &self.sender,
                    Message::JobEnded(id, Err(anyhow!(error).context("cannot start a thread"))),
                );
            }
        }
        Ok(())
    }

    fn broadcast(&mut self, engine: &mut Engine) {
        let updates = engine.take_updates();
        if !(updates.is_empty() || self.subscribers.is_empty()) {
            let lines: Arc<str> = String::from_iter(updates.iter().map(protocol::line)).into();
            self.subscribers.retain(|subscriber| subscriber.try_send(lines.clone()).is_ok());
        }
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn post(sender: &Sender<Message>, message: Message) {
    // It fails only while the supervisor exits, when nothing needs the message.
    let _ = sender.send(message);
}

fn first_lines(cx: &Context, after_event: Option<i64>) -> Result<String> {
    let missed = after_event.map(|id| cx.store.events_after(id, u32::MAX)).transpose()?.unwrap_or_default();
    let updates = [Update::Snapshot(cx.board().snapshot().into())]
        .into_iter()
        .chain(missed.into_iter().map(Update::Event));
    Ok(updates.map(|update| protocol::line(&update)).collect())
}
