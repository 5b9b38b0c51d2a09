//! The threads that do all of the window's blocking work on supervisors, the disk and the shell.

pub mod attachments;
mod machines;
mod requests;
mod settings;
#[cfg(target_os = "linux")]
mod system_theme;

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use bridgeview_api::config::{Config, Setting};
use bridgeview_api::notification::Notification;
use bridgeview_api::{Command, Home, Replied, Update};
use bridgeview_store::{Agent, AgentRef, Host, ProjectId};
use egui::FontDefinitions;

use self::machines::Machines;
pub use self::settings::load_settings;
use crate::features::diff::Content;
use crate::features::review::Diff;
use crate::keymap::Keymap;
use crate::scene::{Attachment, Launch, LaunchWarning, Layout};

#[derive(Debug, PartialEq)]
pub enum Job {
    /// Sends the command to the machine that its ids belong to.
    Command(Command),
    Launch(Command, Launch),
    ResumeAll(Vec<Agent>),
    /// Sends the command to this machine and these hosts, and merges the replies.
    Broadcast(Vec<Host>, Command),
    /// Watches these hosts and stops watching all others.
    Follow(Vec<Host>),
    Reconnect(String),
    AddHost(Host),
    InstallOn {
        host: Host,
        is_new: bool,
    },
    Notify(Notification),
    SaveLayout(Layout),
    SaveSetting(Setting),
    Attach(ProjectId, Attachment),
    Demo,
}

pub enum Event {
    Update(Update),
    Offline(String),
    /// A host's update, or why it cannot be reached.
    Remote(String, Result<Update, String>),
    Replied(Box<Replied>),
    Diff(AgentRef, Box<Diff>),
    UnreviewedDiff(AgentRef, Box<Diff>),
    /// With its commit.
    MergedDiff(String, Box<Diff>),
    /// With its blob.
    Content(String, Content),
    Failed(Option<Command>, String),
    LaunchWarning(Command, Launch, LaunchWarning),
    Settings(Box<(Config, Keymap)>),
    Fonts(FontDefinitions),
    /// Whether the desktop prefers a light theme.
    #[cfg(target_os = "linux")]
    SystemTheme(bool),
    /// The binary is now on this host.
    Installed(String),
    AttachmentFailed(String),
    /// What is wrong with the configuration now, if anything.
    SettingsProblem(Option<String>),
}

pub struct Backend {
    pub jobs: Sender<Job>,
    pub events: Receiver<Event>,
    pub worker: Option<JoinHandle<()>>,
}

#[derive(Clone)]
struct EventSender(Sender<Event>, egui::Context);

impl EventSender {
    /// Returns whether the window is still open. Only a caller that loops needs to check.
    fn send(&self, event: Event) -> bool {
        let is_open = self.0.send(event).is_ok();
        self.1.request_repaint();
        is_open
    }

    fn report(&self, result: anyhow::Result<()>) {
        if let Err(error) = result {
            self.send(Event::Failed(None, format!("{error:#}")));
        }
    }
}

impl Backend {
    pub fn start(context: &egui::Context, home: &Home) -> Self {
        let (jobs, queued) = channel();
        let (sender, events) = channel();
        let sender = EventSender(sender, context.clone());
        let mut machines = Machines::new(home, sender.clone());
        let home = home.clone();
        #[cfg(target_os = "linux")]
        {
            let sender = sender.clone();
            // With no desktop portal there is no preference to follow.
            std::thread::spawn(move || system_theme::follow(&sender).is_ok());
        }
        std::thread::spawn(move || settings::follow(&home, &sender));
        let worker = std::thread::spawn(move || {
            queued.into_iter().for_each(|job| machines.start(job));
            machines.finish();
        });
        Self { jobs, events, worker: Some(worker) }
    }

    pub fn submit(&self, job: Job) {
        // The send fails only after `finish`, when the window has closed.
        let _ = self.jobs.send(job);
    }

    /// Blocks until all of the user's commands have been sent.
    pub fn finish(&mut self) {
        self.jobs = channel().0;
        // A panic in the worker has already been printed, and the window is closing.
        self.worker.take().map(JoinHandle::join);
    }
}
