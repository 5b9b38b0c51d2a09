//! `bridgeview queue`: the decisions and agents of all machines, in a terminal as narrow as a phone's.
//!
//! It starts no program and types into no pane, so an SSH key can be restricted to it.

mod draw;
mod pages;
mod state;
mod text;

use std::collections::HashMap;
use std::io::{IsTerminal, stdin, stdout};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::{Endpoint, Replied, Update, Watch, WatchCloser};
use bridgeview_store::Host;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;

use self::state::{Job, Queue};
use crate::Context;
use crate::routing::endpoint_for_hosts;

enum Event {
    Input(std::io::Result<event::Event>),
    /// A machine's update, or why it cannot be reached.
    Update(Option<String>, Box<Result<Update, String>>),
    Replied(Job, Box<Result<Replied, String>>),
    Screen(Job, Result<String, String>),
}

/// Stops following a machine when it is dropped.
struct Follower {
    _retries: Sender<()>,
    watch: WatchCloser,
}

impl Follower {
    fn start(endpoint: &Endpoint, events: Sender<Event>) -> Self {
        let watch = Watch::new(endpoint, None).with_tasks();
        let (sender, retries) = channel();
        let follower = Self { _retries: sender, watch: watch.closer() };
        let host = endpoint.host_name().map(str::to_owned);
        let send = move |update| events.send(Event::Update(host.clone(), Box::new(update))).is_ok();
        std::thread::spawn(move || watch.follow(&retries, send));
        follower
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.watch.close();
    }
}

pub fn run(context: &Context) -> Result<()> {
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        "queue needs a terminal, as `ssh -t` gives; in a script, use `decisions` and `answer`"
    );
    let endpoint = endpoint_for_hosts(context)?;
    let mut terminal = ratatui::try_init()?;
    // Pasted text must not act as keys.
    let result = execute!(stdout(), EnableBracketedPaste)
        .map_err(Into::into)
        .and_then(|()| serve(&mut terminal, &endpoint));
    // These calls fail only if the terminal has been closed.
    let _ = execute!(stdout(), DisableBracketedPaste);
    let _ = ratatui::try_restore();
    result
}

fn serve(terminal: &mut DefaultTerminal, endpoint: &Endpoint) -> Result<()> {
    let (sender, events) = channel();
    let keys = sender.clone();
    std::thread::spawn(move || while keys.send(Event::Input(event::read())).is_ok() {});
    let _local = Follower::start(endpoint, sender.clone());
    let mut hosts = HashMap::<String, Follower>::new();
    let mut queue = Queue::default();
    while !queue.has_quit {
        terminal.draw(|frame| draw::draw(frame, &mut queue, Instant::now()))?;
        let first = match events.recv_timeout(queue.until_answerable(Instant::now()).unwrap_or(Duration::MAX))
        {
            Err(RecvTimeoutError::Timeout) => continue,
            event => event?,
        };
        for event in [first].into_iter().chain(events.try_iter()) {
            match event {
                Event::Input(input) => {
                    queue.handle_input(input.context("cannot read the terminal")?, Instant::now());
                    // The next key acts on what this one has brought up.
                    break;
                }
                Event::Update(host, update) => queue.handle_update(host, *update),
                Event::Replied(job, reply) => queue.handle_reply(&job, *reply),
                Event::Screen(job, screen) => queue.handle_screen(&job, screen),
            }
        }
        hosts.retain(|name, _| queue.snapshot.host(name).is_some());
        for host in &queue.snapshot.hosts {
            hosts
                .entry(host.name.clone())
                .or_insert_with(|| Follower::start(&endpoint.on(host), sender.clone()));
        }
        for job in std::mem::take(&mut queue.jobs) {
            let (endpoint, hosts, sender) = (endpoint.clone(), queue.snapshot.hosts.clone(), sender.clone());
            std::thread::spawn(move || sender.send(carry_out(job, &endpoint, &hosts)).is_ok());
        }
    }
    Ok(())
}

fn carry_out(job: Job, local: &Endpoint, hosts: &[Host]) -> Event {
    let on = |name: Option<&str>| match name {
        Some(name) => hosts
            .iter()
            .find(|host| host.name == name)
            .map(|host| local.on(host))
            .context("its host has been removed"),
        None => Ok(local.clone()),
    };
    let cause = |error: anyhow::Error| format!("{error:#}");
    match &job {
        Job::Request(command) => {
            let reply = command.host().and_then(|host| on(host.as_deref())?.send(Clone::clone(command)));
            Event::Replied(job, reply.map_err(cause).into())
        }
        Job::ReadScreen(agent, launch) => {
            let screen = on(agent.host()).and_then(|endpoint| endpoint.pane(agent, *launch).screen(false));
            Event::Screen(job, screen.map(|last| last.screen.text()).map_err(cause))
        }
    }
}
