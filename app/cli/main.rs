//! The one binary: window, command line, supervisor, holder and hook.

mod agents;
mod arguments;
mod attach;
mod context;
mod decisions;
mod demo;
mod desktop;
mod help;
mod history;
mod hosts;
mod mcp;
mod output;
mod panes;
mod runs;
mod system;
mod tasks;
mod tmux;
mod workflow;
mod worktrees;

use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use bridgeview_fleet::config::Config;
use bridgeview_fleet::hosts::Caller;
use bridgeview_fleet::launching::{self, Origin};
use bridgeview_fleet::protocol::Command;
use bridgeview_fleet::{Client, Home, Location, inside, providers, supervisor};
use serde::de::DeserializeOwned;

use crate::arguments::{Action, Arguments, Resume};
use crate::output::Output;

/// Well above every limit on a text, each of which has a message of its own.
const LONGEST_STDIN: u64 = 4 << 20;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let texts = || words[1..].iter().map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>();
    // The roles that Bridgeview starts itself bypass the parser: a hook must be quick and never fail.
    let result = match words.first().and_then(|word| word.to_str()) {
        Some("hook") => {
            inside::run_hook(&words[1..]);
            Ok(())
        }
        Some("holder") => inside::run_holder(),
        Some("wrap") => providers::run_wrapped(&texts()).map(|code| std::process::exit(code)),
        Some("by-hand") => inside::run_by_hand(&texts()).map(|code| std::process::exit(code)),
        Some("set-up") => inside::run_set_up(&texts()),
        Some("stand-in") => inside::run_stand_in(&texts()),
        Some("index") => bridgeview_fleet::run_indexer(),
        Some("runner") => bridgeview_fleet::runs::run_runner(),
        Some("link") => bridgeview_fleet::hosts::run_link(&texts()),
        Some("relay") => bridgeview_fleet::hosts::run_relay(),
        Some("on-behalf") => Caller::assume(&texts().first().cloned().unwrap_or_default()).and_then(|()| {
            run(help::parse(["bridgeview".into()].into_iter().chain(texts().into_iter().skip(1))))
        }),
        Some("detached") => Err(bridgeview_fleet::exec_detached(&words[1..]).into()),
        // The client that started it reads the cause of a failure from stdout.
        Some("supervisor") => Home::locate()
            .and_then(|home| supervisor::run(home, &texts()))
            .inspect_err(|error| drop(write!(std::io::stdout(), "{error:#}"))),
        _ => run(help::parse(std::env::args_os())),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderGone>() => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

struct Context {
    home: Home,
    directory: Option<PathBuf>,
    output: Output,
}

impl Context {
    fn location(&self) -> Result<Location> {
        let here =
            || std::env::current_dir().context("the current folder is gone; change to another or use -C");
        Location::of(&self.directory.clone().map_or_else(here, Ok)?)
    }

    /// A broken file is reported by whatever needs it.
    fn config(&self) -> Config {
        Config::load(self.home.config()).unwrap_or_default()
    }

    /// The kind, arguments and preset that a kind or a preset's label stands for. A name that is neither
    /// is passed on, since the supervisor also reports a broken configuration.
    fn launcher(&self, name: String, arguments: Vec<String>) -> (String, Vec<String>, Option<String>) {
        match self.config().find_launcher(&name, arguments.clone()) {
            Ok(launcher) => (launcher.kind, launcher.arguments, launcher.preset),
            Err(_) => (name, arguments, None),
        }
    }

    /// The agent whose pane this runs in.
    fn identity(&self) -> Result<String> {
        Ok(inside::Identity::of_this_process(&self.home)?.agent)
    }

    /// None outside a pane.
    fn own_agent(&self) -> Result<Option<bridgeview_store::Agent>> {
        self.identity().ok().map(|agent| self.request(Command::Agent { agent })).transpose()
    }

    fn request<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        let environment = launching::environment(&self.home, &command, Origin::of_command());
        Client::connect(&self.home)?.request_with(command, environment)
    }
}

/// A text of `-` is read from stdin.
fn text_argument(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let read = std::io::read_to_string(std::io::stdin().take(LONGEST_STDIN + 1));
    let text = read.map_err(|error| match error.kind() {
        ErrorKind::InvalidData => anyhow::anyhow!("the text on stdin is not UTF-8"),
        _ => error.into(),
    })?;
    anyhow::ensure!(
        text.len() as u64 <= LONGEST_STDIN,
        "the text on stdin is over the limit of {LONGEST_STDIN} bytes"
    );
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end_matches('\n').into())
}

fn run(Arguments { directory, host, json, mut action }: Arguments) -> Result<()> {
    let directory = directory.map(|folder| folder.to_str().map_or(folder.clone(), bridgeview_fleet::in_home));
    let context = &Context { home: Home::locate()?, directory, output: Output { json } };
    if let Some(remote) = hosts::destination(context, host, &mut action)? {
        return hosts::run_there(context, &remote, action);
    }
    let Some(action) = action else { return desktop::open_window(context) };
    // A launch fails on a bad file. Other commands do not need it, and only say so.
    if matches!(
        action,
        Action::Agents { .. } | Action::Decisions { .. } | Action::Status | Action::Task { .. }
    ) && let Err(error) = Config::load(context.home.config())
        .and_then(|config| bridgeview_ui::check_keys(&config, &context.home))
    {
        output::warn(&format!("{error:#}"));
    }
    match action {
        Action::Demo => demo::run(),
        Action::Spawn(spawn) => agents::spawn(context, spawn),
        Action::Agents { all } => agents::list(context, all),
        Action::Send { agent, text, wait } => agents::send(context, agent, text_argument(text)?, wait),
        Action::Cancel { prompt } => agents::cancel(context, prompt),
        Action::Wait { agent, stage, timeout } => agents::wait(context, agent, &stage, timeout),
        Action::Explain { agent } => agents::explain(context, agent),
        Action::Interrupt { agent } => agents::interrupt(context, agent),
        Action::Stop { agent } => agents::end(context, Command::Stop { agent }),
        Action::Resume(Resume { agent: Some(agent), force, .. }) => agents::resume(context, agent, force),
        Action::Resume(Resume { all: true, .. }) => agents::resume_all(context),
        Action::Resume(resume) => history::resume(context, resume),
        Action::History(search) => history::search(context, search),
        Action::Transcript { session, tools, last } => history::transcript(context, session, tools, last),
        Action::Handoff { sessions, save } => context::handoff(context, sessions, save),
        Action::Continue { agent, kind, arguments } => context::continue_in(context, agent, kind, arguments),
        Action::Recall { save, clear } => {
            context::recall(context, save.map(text_argument).transpose()?, clear)
        }
        Action::Memory { action } => context::memory(context, action),
        Action::Run(run) => runs::start(context, run),
        Action::Runs { action } => runs::run(context, action),
        Action::Rename { agent, name } => agents::rename(context, agent, name),
        Action::Archive { agent, undo } => agents::archive(context, agent, !undo),
        Action::Screen { agent, history } => panes::screen(context, agent, history),
        Action::Keys { agent, text, keys } => {
            panes::keys(context, agent, text.map(text_argument).transpose()?, keys)
        }
        Action::Attach { agent } => attach::run(context, agent),
        Action::Signal { stage, note } => panes::signal(context, stage, note.map(text_argument).transpose()?),
        Action::Whoami => panes::whoami(context),
        Action::Ask(ask) => decisions::ask(context, ask),
        Action::Decisions { answered: false, .. } => decisions::list(context),
        Action::Decisions { answered: true, limit } => decisions::log(context, limit),
        Action::Snooze { id, seconds } => decisions::snooze(context, id, seconds),
        Action::Completions { shell } => help::completions(shell),
        Action::Desktop { remove } => desktop::install(context, remove),
        Action::Doctor => system::doctor(context),
        Action::Answer(answer) => decisions::answer(context, answer),
        Action::Task { action } => tasks::run(context, action),
        Action::Assign { task, agent, reuse } => tasks::assign(context, task, agent, reuse),
        Action::Events { follow, limit } => system::events(context, follow, limit),
        Action::Setup { provider, skills, remove } => system::setup(context, &provider, skills, remove),
        Action::Diff { agent } => workflow::diff(context, agent),
        Action::Complete(complete) => workflow::complete(context, complete),
        Action::Pause { agent } => agents::end(context, Command::Pause { agent }),
        Action::Conflicts => workflow::conflicts(context),
        Action::Auto(auto) => workflow::auto(context, auto),
        Action::Worktree { action } => worktrees::run(context, action),
        Action::Trust { show, remove } => workflow::trust(context, show, remove),
        Action::Claim { task } => tasks::claim(context, task),
        Action::Declare { globs } => workflow::declare(context, globs),
        Action::Host { action } => hosts::run(context, action),
        Action::Adopt { session, all, socket } => tmux::adopt(context, session, all, socket),
        Action::Mcp => mcp::serve(context),
        Action::Status => system::status(context),
        Action::Shutdown { agents } => system::shutdown(context, agents),
    }
}
