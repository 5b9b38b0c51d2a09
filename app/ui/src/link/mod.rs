//! The threads that do all of the window's waiting: on the supervisor, the disk and the shell.

mod hosts;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use bridgeview_fleet::config::{Config, Notifications};
use bridgeview_fleet::launching::Origin;
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_fleet::providers::{self, Description};
use bridgeview_fleet::{Client, Environment, Home, Location, Watch, in_home, launching};
use bridgeview_git::Changes;
use bridgeview_store::{Agent, AgentId, Decision, Host};
use egui::FontDefinitions;
use notify::{RecursiveMode, Watcher};
use serde_json::Value;

use self::hosts::Hosts;
use crate::fonts;
use crate::keymap::Keymap;
use crate::state::Layout;
use crate::views::Diff;

const RECONNECT_DELAY: Duration = Duration::from_secs(2);
/// Editors save in several steps.
const SAVE_SETTLES: Duration = Duration::from_millis(80);

/// What a command would start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// One for each agent.
    pub kinds: Vec<String>,
    pub may_run_short: bool,
    pub may_set_up: bool,
}

/// Why the user is asked before a launch.
pub enum Objection {
    Memory(String),
    Setup(Description),
}

#[derive(Debug, PartialEq)]
pub enum Job {
    Command(Command),
    Launch(Command, Launch),
    ResumeAll(Vec<Agent>),
    OpenFolder(String),
    /// The command as the window has it, and as the host is to get it.
    Remote(Host, Command, Box<Command>),
    /// For this machine and these hosts, whose answers are joined.
    Everywhere(Vec<Host>, Command),
    /// These hosts and no others.
    Follow(Vec<Host>),
    Reconnect(String),
    AddHost(Host),
    Notify(Vec<Decision>, Notifications),
    SaveLayout(Layout),
    Demo,
}

pub enum News {
    Update(Update),
    Offline(String),
    /// A host's update, or why it cannot be reached.
    Remote(String, Result<Update, String>),
    Done(Command, Value),
    Diff(AgentId, Result<Diff, String>),
    Failed(Option<Command>, String),
    Objection(Command, Launch, Objection),
    Settings(Box<(Config, Keymap)>),
    Fonts(FontDefinitions),
    /// What is wrong with the configuration now, if anything.
    SettingsProblem(Option<String>),
}

pub struct Link {
    pub jobs: Sender<Job>,
    pub news: Receiver<News>,
    pub worker: Option<JoinHandle<()>>,
}

#[derive(Clone)]
struct Teller(Sender<News>, egui::Context);

impl Teller {
    fn tell(&self, news: News) -> bool {
        let is_heard = self.0.send(news).is_ok();
        self.1.request_repaint();
        is_heard
    }
}

impl Link {
    pub fn start(context: &egui::Context, home: &Home) -> Self {
        let ((jobs, queued), (sender, news)) = (channel(), channel());
        let spawn = |work: Box<dyn FnOnce(Home, Teller) + Send>| {
            let (home, teller) = (home.clone(), Teller(sender.clone(), context.clone()));
            std::thread::spawn(move || work(home, teller))
        };
        spawn(Box::new(follow_supervisor));
        spawn(Box::new(follow_settings));
        let worker = spawn(Box::new(move |home, teller| work_through(queued, &home, &teller)));
        Self { jobs, news, worker: Some(worker) }
    }

    /// Returns once all that the user asked for has been sent.
    pub fn finish(&mut self) {
        self.jobs = channel().0;
        self.worker.take().map(JoinHandle::join);
    }
}

fn follow_supervisor(home: Home, teller: Teller) {
    let mut watch = Watch::new(&home, None);
    loop {
        let is_heard = match watch.next(None) {
            Ok(None | Some(Update::Event(_))) => true,
            Ok(Some(update)) => teller.tell(News::Update(update)),
            Err(error) => {
                let is_heard = teller.tell(News::Offline(format!("{error:#}")));
                std::thread::sleep(RECONNECT_DELAY);
                is_heard
            }
        };
        if !is_heard {
            return;
        }
    }
}

pub fn load_settings(home: &Home) -> Result<(Config, Keymap)> {
    let config = Config::load(home.config())?;
    Keymap::new(&config, home).map(|keymap| (config, keymap))
}

fn follow_settings(home: Home, teller: Teller) {
    let (changed, changes) = channel();
    // A dotfile manager makes it a link, and then it is the target that changes.
    let paths: Vec<PathBuf> =
        [Ok(home.config().into()), home.config().canonicalize()].into_iter().flatten().collect();
    let names: Vec<_> = paths.iter().filter_map(|path| Some(path.file_name()?.to_owned())).collect();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let is_ours = |path: &PathBuf| names.iter().any(|name| path.ends_with(name));
        if event.is_ok_and(|event| !event.kind.is_access() && event.paths.iter().any(is_ours)) {
            let _ = changed.send(());
        }
    });
    for folder in paths.iter().filter_map(|path| path.parent()) {
        let _ = std::fs::create_dir_all(folder);
        let _ = watcher.as_mut().map(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive));
    }
    let mut loaded_font = None;
    loop {
        let mut problem = None;
        let font = match load_settings(&home) {
            Ok(settings) => {
                let font = settings.0.terminal.font.clone();
                teller.tell(News::Settings(settings.into()));
                font
            }
            Err(error) => {
                problem = Some(error);
                loaded_font.clone().flatten()
            }
        };
        if loaded_font.as_ref() != Some(&font) {
            let mut definitions = fonts::bundled();
            match fonts::add_system_fonts(&mut definitions, font.as_deref()) {
                Ok(()) => loaded_font = Some(font),
                Err(error) => (problem, loaded_font) = (Some(error), None),
            }
            teller.tell(News::Fonts(definitions));
        }
        if !teller.tell(News::SettingsProblem(problem.map(|error| format!("{error:#}"))))
            || changes.recv().is_err()
        {
            return;
        }
        while changes.recv_timeout(SAVE_SETTLES).is_ok() {}
    }
}

/// What waits on a shell or on git has a thread of its own, and holds no answer up.
fn work_through(jobs: Receiver<Job>, home: &Home, teller: &Teller) {
    std::thread::scope(|scope| {
        let (launches, queued) = channel();
        scope.spawn(|| queued.into_iter().for_each(|job| work(home, teller, job)));
        let mut hosts = Hosts::new(home, teller);
        for job in jobs {
            match job {
                Job::Remote(host, command, routed) => hosts.send(&host, command, *routed),
                Job::Everywhere(others, command) => hosts.gather(others, command),
                Job::Follow(wanted) => hosts.follow(wanted),
                Job::Reconnect(name) => hosts.reconnect(&name),
                Job::AddHost(host) => hosts.add(host),
                Job::Notify(decisions, settings) => {
                    bridgeview_fleet::announce(&Vec::from_iter(&decisions), &settings)
                }
                // Nothing is lost if the window closes first, and the views ask one thing at a time.
                Job::Command(command)
                    if command.reads_history() || matches!(command, Command::Interrupt { .. }) =>
                {
                    let (home, teller) = (home.clone(), teller.clone());
                    std::thread::spawn(move || {
                        let environment = launching::environment(&home, &command, Origin::of_window());
                        teller.tell(send(&home, command, environment))
                    });
                }
                Job::Launch(..)
                | Job::ResumeAll(_)
                | Job::Command(
                    Command::Diff { .. }
                    | Command::CancelRun { .. }
                    | Command::Worktrees { .. }
                    | Command::RemoveWorktree(_),
                ) => drop(launches.send(job)),
                job => work(home, teller, job),
            }
        }
        hosts.finish();
    });
}

fn work(home: &Home, teller: &Teller, job: Job) {
    let failure = |error: anyhow::Error| News::Failed(None, format!("{error:#}"));
    let news = match job {
        Job::Command(Command::Diff { agent }) => {
            let changes = Client::connect(home)
                .and_then(|mut client| client.request::<Changes>(Command::Diff { agent: agent.clone() }));
            Some(News::Diff(agent, changes.map(Diff::from).map_err(|error| format!("{error:#}"))))
        }
        Job::Command(command) => Some(send(home, command, Environment::default())),
        Job::Launch(command, launch) => Some(start(home, command, launch)),
        Job::ResumeAll(agents) => {
            let config = Config::load(home.config()).unwrap_or_default();
            if let Some(shortage) =
                launching::memory_warning(&config, agents.iter().map(|agent| &*agent.kind))
            {
                teller.tell(News::Failed(
                    None,
                    format!("None was resumed: {shortage}. Resume them singly from the board"),
                ));
                return;
            }
            let errors =
                launching::resume_in_turn(home, &agents, Origin::of_window()).filter_map(Result::err);
            return errors.for_each(|error| _ = teller.tell(failure(error)));
        }
        Job::OpenFolder(folder) => Some(match Location::of(&in_home(&folder)) {
            Ok(location) => News::Done(Command::Locate { folder }, serde_json::json!(location)),
            Err(error) => News::Failed(Some(Command::Locate { folder }), format!("{error:#}")),
        }),
        Job::SaveLayout(layout) => layout.save(home).err().map(failure),
        Job::Demo => start_demo().err().map(failure),
        Job::Remote(..)
        | Job::Everywhere(..)
        | Job::Follow(_)
        | Job::Reconnect(_)
        | Job::AddHost(_)
        | Job::Notify(..) => None,
    };
    news.map(|news| teller.tell(news));
}

fn send(home: &Home, command: Command, environment: Environment) -> News {
    match Client::connect(home).and_then(|mut client| client.request_with(command.clone(), environment)) {
        Ok(value) => News::Done(command, value),
        Err(error) => News::Failed(Some(command), format!("{error:#}")),
    }
}

fn start(home: &Home, command: Command, launch: Launch) -> News {
    let config = Config::load(home.config()).unwrap_or_default();
    let kind = launch.kinds.first().map_or("", String::as_str);
    let shortage = launching::memory_warning(&config, launch.kinds.iter().map(String::as_str));
    if let Some(shortage) = shortage.filter(|_| !launch.may_run_short) {
        return News::Objection(command, launch, Objection::Memory(shortage));
    }
    let environment = launching::environment(home, &command, Origin::of_window());
    if providers::needs_setup(kind, &environment) {
        if !launch.may_set_up {
            let objection = Objection::Setup(providers::describe(kind));
            return News::Objection(command, launch, objection);
        }
        if let Err(error) = providers::set_up(kind, home, &environment, false) {
            return News::Failed(Some(command), format!("{error:#}"));
        }
    }
    send(home, command, environment)
}

fn start_demo() -> Result<()> {
    let mut demo = std::process::Command::new(std::env::current_exe()?).arg("demo").spawn()?;
    std::thread::spawn(move || demo.wait());
    Ok(())
}
