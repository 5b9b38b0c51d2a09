//! The supervisor: the only writer of the store. It holds nothing that it cannot rebuild.

mod actors;
mod answers;
mod approval;
mod attention;
mod auto;
mod automation;
mod commands;
mod completion;
mod connection;
mod damage;
mod delivery;
mod discovery;
mod ended;
mod errands;
mod files;
mod git_env;
mod guests;
mod handoffs;
mod history;
mod ingest;
mod interrupts;
mod launch;
mod leftovers;
mod overlaps;
mod projects;
mod proposals;
mod publish;
mod receipts;
mod runs;
mod settings;
mod spares;
mod tasks;
mod tmux;
mod vigil;
mod worktrees;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bridgeview_git::Cancel;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, Error, Source, Store};
use bridgeview_terminal::protocol::Look;
use bridgeview_terminal::socket;
use jiff::Timestamp;
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot};

use self::attention::Attention;
use self::auto::Pilot;
use self::discovery::Discovery;
use self::files::Files;
use self::git_env::GitEnvironments;
use self::overlaps::Overlaps;
pub(crate) use self::vigil::KEEP_AWAKE;
use crate::binary::Build;
use crate::config::Config;
use crate::history::{self as native, Library, Lookout};
use crate::observation::Observation;
use crate::protocol::{self, Envelope, Hello, Response};
use crate::providers::Hold;
use crate::{Home, Snapshot};

/// Names a file to which every ingested record is appended, for replay in tests and bug reports.
pub(crate) const RECORD_VARIABLE: &str = "BRIDGEVIEW_RECORD";
/// So that a script's commands do not each start a supervisor.
const LINGER: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const MOST_PROBLEMS: usize = 20;
const LARGEST_LOG: u64 = 1 << 20;

enum Message {
    Connected,
    Disconnected,
    Request {
        envelope: Box<Envelope>,
        peer: Option<u32>,
        response: oneshot::Sender<Response>,
    },
    Watch {
        after_event: Option<i64>,
        updates: mpsc::Sender<String>,
    },
    FileChanged(PathBuf),
    /// The watcher lost events.
    Rescan,
    PaneEnded {
        agent: AgentId,
        launch: u32,
    },
    VisitEnded {
        agent: AgentId,
        group: u32,
    },
    WaiterGone {
        key: String,
    },
    Looked {
        agent: AgentId,
        look: Option<Box<Look>>,
    },
    Offered {
        agent: AgentId,
    },
    /// What is left to do of work that ran off this thread.
    Finished(Sequel<()>),
    /// The same for a thread that only watches, and so keeps no supervisor running.
    Noticed(Sequel<()>),
}

type Sequel<T> = Box<dyn FnOnce(&mut Supervisor) -> Result<T> + Send>;

type Sender = mpsc::UnboundedSender<Message>;

/// Timers run on the monotonic clock, which no setting of the time moves and which stands during sleep.
fn instant_of(at: Timestamp) -> Instant {
    Instant::now() + Timestamp::now().duration_until(at).try_into().unwrap_or(Duration::ZERO)
}

/// What is going on around a live agent.
#[derive(Default)]
struct Live {
    tick_at: Option<Instant>,
    /// When to look at its prompts again.
    deliver_at: Option<Instant>,
    /// When to look whether an interrupt key took effect, and how many more times.
    interrupt_check: Option<(Instant, u8)>,
    /// Each `interrupt` that waits for the end of a turn, with when the turn before that one ended.
    interrupts: Vec<(Timestamp, std::sync::mpsc::Sender<()>)>,
    /// When an automation rule is due.
    rule_at: Option<Instant>,
    /// When it will have been silent for too long.
    silent_at: Option<Instant>,
    /// When to look at the files that it has changed.
    survey_at: Option<Instant>,
    /// A request to its holder is under way.
    at_holder: bool,
    hold: Option<Hold>,
    live_session: Option<serde_json::Value>,
}

struct Supervisor {
    home: Home,
    build: Build,
    /// The last that was sound.
    config: Config,
    /// When to read it again.
    config_at: Option<Instant>,
    attention: Attention,
    /// The helper that keeps the machine awake, until its input is closed.
    wakeful: Option<std::process::ChildStdin>,
    store: Store,
    sender: Sender,
    files: Files,
    has_polled: bool,
    live: HashMap<AgentId, Live>,
    waiters: HashMap<String, tokio::net::unix::OwnedWriteHalf>,
    /// What watchers have been told.
    published: Snapshot,
    watchers: Vec<mpsc::Sender<String>>,
    changed_agents: BTreeSet<AgentId>,
    tasks_changed: bool,
    projects_changed: bool,
    /// Something has changed that completions or auto mode may be waiting for.
    has_moved: bool,
    overlaps: Overlaps,
    /// Agents that have ended, and whose unmerged files are yet to be counted.
    uncounted: BTreeSet<AgentId>,
    library: Arc<Library>,
    discovery: Discovery,
    /// The folders of the runs whose end is waited for.
    followed_runs: HashSet<String>,
    /// By project.
    pilots: HashMap<String, Pilot>,
    /// The projects in which a check or a step of a completion runs.
    merging_in: HashSet<String>,
    /// For each agent whose trial runs, or whose completion is under way.
    cancels: HashMap<AgentId, Cancel>,
    git_environments: GitEnvironments,
    errands: usize,
    /// The tokens of commands that have not been answered yet.
    under_way: HashSet<String>,
    jat_files: Lookout,
    problems: Vec<String>,
    recording: Option<File>,
    clients: usize,
    idle_since: Option<Instant>,
    retry_at: Option<Instant>,
    /// Set by `shutdown`; true if it waits for the agents to end.
    closing: Option<bool>,
}

/// The argument lists the stores of sessions that the client who started it has.
pub fn run(home: Home, arguments: &[String]) -> Result<()> {
    let _ = rustix::process::setsid();
    let lock = File::create(home.lock())?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    log_to_stderr(home.log());
    crate::process::allow_open_files();
    let sources: Vec<_> =
        arguments.first().and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let damage = damage::take_note(&home);
    let mut result = runtime.block_on(serve(&home, &sources, damage.clone()));
    if let Some(cause @ Error::Damaged(_)) = result.as_ref().err().and_then(|error| error.downcast_ref())
        // Or a replacement that is of no use would be replaced for ever.
        && damage.is_none()
    {
        result = Err(damage::mend_and_restart(&home, cause));
    }
    // Before the connections close, since their clients take that for the end.
    drop(lock);
    runtime.shutdown_background();
    result
}

/// Stderr is the log, opened for appending. A full one replaces the one before it.
fn log_to_stderr(log: PathBuf) {
    let writer = move || {
        if log.metadata().is_ok_and(|file| file.len() > LARGEST_LOG) {
            let _ = std::fs::copy(&log, log.with_added_extension("old")).and_then(|_| File::create(&log));
        }
        std::io::stderr()
    };
    // Its own complaint about a full disk would panic.
    tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false).init();
}

/// It holds prompts and tool inputs, and lies outside the private home.
fn open_recording(path: &Path) -> std::io::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}

async fn serve(home: &Home, sources: &[native::Source], damage: Option<String>) -> Result<()> {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let mut supervisor = Supervisor::start(home.clone(), sender.clone(), damage)?;
    supervisor.discover_now(sources)?;
    let listener = socket::bind(&home.socket())?;
    listener.set_nonblocking(true)?;
    let version = env!("CARGO_PKG_VERSION").into();
    let hello = Hello {
        protocol: protocol::VERSION,
        version,
        pid: std::process::id(),
        build: supervisor.build.clone(),
    };
    let accepting =
        tokio::spawn(connection::accept(UnixListener::from_std(listener)?, protocol::line(&hello), sender));

    while !supervisor.is_finished() {
        let wait = supervisor.deadline().map(|at| at.saturating_duration_since(Instant::now()));
        let result = tokio::select! {
            biased;
            Some(message) = messages.recv() => supervisor.handle(message),
            () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => Ok(()),
        };
        let result = result.and(supervisor.run_timers()).and(supervisor.publish());
        if let Err(error) = result {
            supervisor.retry_after(&error);
        }
        // Lets connections write what they were just given.
        tokio::task::yield_now().await;
        supervisor.store.check()?;
    }
    accepting.abort();
    Ok(std::fs::remove_file(home.socket())?)
}

impl Supervisor {
    fn start(home: Home, sender: Sender, damage: Option<String>) -> Result<Self> {
        let was_damaged = damage.is_some();
        let store = Store::open(&home.database())
            .with_context(|| format!("cannot open {}", home.database().display()))?;
        let recording = std::env::var_os(RECORD_VARIABLE).map(|path| open_recording(path.as_ref()));
        let last_event = store.recent_events(None, 1)?.pop().map_or(0, |event| event.id);
        let (build, hosts) = (Build::install(&home)?, store.hosts()?);
        let mut supervisor = Self {
            library: history::library(&home, &build, sender.clone()),
            jat_files: tmux::lookout(sender.clone()),
            discovery: Discovery::default(),
            followed_runs: HashSet::new(),
            build,
            files: Files::new(&home, sender.clone())?,
            has_polled: false,
            home,
            config: Config::default(),
            config_at: None,
            attention: Attention::default(),
            wakeful: None,
            store,
            sender,
            live: HashMap::new(),
            waiters: HashMap::new(),
            published: Snapshot { last_event, hosts, ..Snapshot::default() },
            watchers: Vec::new(),
            changed_agents: BTreeSet::new(),
            tasks_changed: true,
            projects_changed: true,
            has_moved: true,
            overlaps: Overlaps::default(),
            uncounted: BTreeSet::new(),
            pilots: HashMap::new(),
            merging_in: HashSet::new(),
            cancels: HashMap::new(),
            git_environments: GitEnvironments::default(),
            errands: 0,
            under_way: HashSet::new(),
            problems: Vec::from_iter(damage),
            recording: recording.transpose()?,
            clients: 0,
            idle_since: None,
            retry_at: None,
            closing: None,
        };
        supervisor.build.link(&supervisor.home)?;
        supervisor.restore_lost_agents(was_damaged)?;
        // On a full disk, what is stored can still be shown, and agents stopped.
        let joined = supervisor.join_worktree_projects();
        supervisor.empty_trash();
        if let Err(error) =
            joined.and(supervisor.recover()).and(supervisor.adopt_waiters()).and(supervisor.publish())
        {
            supervisor.store.check()?;
            supervisor.retry_after(&error);
        }
        Ok(supervisor)
    }

    /// Brings the store up to date with what happened while nobody was looking.
    fn recover(&mut self) -> Result<()> {
        let mut result = self.drain_spool();
        let mut builds_in_use = Vec::new();
        for agent in self.store.agents()? {
            self.changed_agents.insert(agent.id.clone());
            if agent.life.stage().is_settled() || agent.details.is_found {
                continue;
            }
            builds_in_use.push(agent.build.clone());
            result = result.and(match self.home.pane(&agent.id, agent.launch).is_alive() {
                true => self.adopt(agent),
                false => self.pane_ended(&agent.id, agent.launch),
            });
        }
        self.build.remove_unused(&self.home, &builds_in_use);
        result.and(self.reload_config()).and(self.read_live_sessions())
    }

    fn handle(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Connected => self.clients += 1,
            Message::Disconnected => self.clients -= 1,
            Message::Request { envelope, peer, response } => {
                // A client must see all that happened before it asked, and all that it caused.
                let before = self.drain_spool().and_then(|()| self.publish());
                before.and(self.respond(*envelope, peer, response))?;
            }
            Message::Watch { after_event, updates } => self.add_watcher(after_event, updates)?,
            Message::FileChanged(path) => self.file_changed(&path)?,
            Message::Rescan => self.recover()?,
            Message::PaneEnded { agent, launch } => self.pane_ended(&agent, launch)?,
            Message::VisitEnded { agent, group } => self.end_visit(&agent, group)?,
            Message::WaiterGone { key } => self.waiter_gone(&key)?,
            Message::Looked { agent, look } => self.looked(&agent, look.as_deref())?,
            Message::Offered { agent } => self.offered(&agent)?,
            Message::Finished(sequel) => {
                self.errands -= 1;
                sequel(self)?;
            }
            Message::Noticed(sequel) => sequel(self)?,
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        let of_agents = self.live.values().flat_map(|live| {
            [
                live.tick_at,
                live.deliver_at,
                live.rule_at,
                live.survey_at,
                live.silent_at.filter(|_| !live.at_holder),
                live.interrupt_check.filter(|_| !live.at_holder).map(|(at, _)| at),
            ]
        });
        let own = self.idle_since.map(|since| since + LINGER);
        // After a failure nothing is tried before the retry, or a full disk would spin.
        self.retry_at.or_else(|| {
            of_agents
                .chain([
                    own,
                    self.config_at,
                    self.files.poll_at,
                    self.discovery.deadline(),
                    self.attention.deadline(),
                    self.has_moved.then_some(now),
                ])
                .chain(self.pilots.values().map(|pilot| pilot.wake_at))
                .flatten()
                .min()
        })
    }

    fn run_timers(&mut self) -> Result<()> {
        let now = Instant::now();
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            self.recover()?;
        }
        if self.files.poll_at.take_if(|at| *at <= now).is_some() {
            self.poll_files()?;
        }
        if self.config_at.take_if(|at| *at <= now).is_some() {
            self.reload_config()?;
        }
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        for id in self.live.keys().cloned().collect::<Vec<_>>() {
            if is_due(self.live.get(&id).and_then(|live| live.tick_at)) {
                // The evidence that the lifecycle waits for may be in the spool already.
                self.drain_spool()?;
                self.changed_agents.insert(id.clone());
                let time = Timestamp::now();
                if self.record(&id)?.life.deadline(time).is_some_and(|at| at <= time) {
                    self.observe(
                        &id,
                        Observation::new(Source::Process, "no further evidence", [Fact::Tick]),
                    )?;
                }
            }
            let Some(live) = self.live.get_mut(&id) else { continue };
            if live.deliver_at.take_if(|at| *at <= now).or(live.rule_at.take_if(|at| *at <= now)).is_some() {
                self.changed_agents.insert(id.clone());
            }
            if is_due(live.interrupt_check.map(|(at, _)| at)) || is_due(live.silent_at) {
                self.look_at(&self.record(&id)?);
            }
        }
        self.run_surveys(now)?;
        self.run_discovery(now)?;
        self.publish()?;
        let is_pilot_due =
            self.pilots.values_mut().filter_map(|pilot| pilot.wake_at.take_if(|at| *at <= now)).count() > 0;
        if (std::mem::take(&mut self.has_moved) || is_pilot_due) && self.closing.is_none() {
            self.move_work()?;
            self.run_auto_mode()?;
            self.count_unmerged_files()?;
            self.forget_old_agents()?;
        }
        self.announce_decisions()
    }

    fn is_finished(&mut self) -> bool {
        let now = Instant::now();
        let is_idle = self.clients == 0
            && self.live.is_empty()
            && self.attention.deadline().is_none()
            && self.errands == 0
            && !self.has_moved
            && self.pilots.is_empty();
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or(now));
        match self.closing {
            Some(with_agents) => !with_agents || self.live.is_empty(),
            None => self.idle_since.is_some_and(|since| since + LINGER <= now),
        }
    }

    fn retry_after(&mut self, failure: &anyhow::Error) {
        self.report(format!("{failure:#}"));
        self.retry_at = Some(Instant::now() + RETRY);
        self.publish_problems();
    }

    fn report(&mut self, problem: String) {
        if !self.problems.contains(&problem) {
            tracing::warn!("{problem}");
            self.problems.push(problem);
            self.problems.drain(..self.problems.len().saturating_sub(MOST_PROBLEMS));
        }
    }
}
