//! The entry point for the window, the command line, the supervisor, holders and hooks.

mod agents;
mod arguments;
mod attach;
mod comments;
mod completions;
mod context;
mod decisions;
mod demo;
mod desktop;
mod handoffs;
mod help;
mod history;
mod hosts;
mod mcp;
mod output;
mod panes;
mod pull_requests;
mod queue;
mod reference;
mod review;
mod routing;
mod runs;
mod stdin;
mod system;
mod tasks;
mod tmux;
mod usage;
mod window;
mod workflow;
mod worktrees;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use bridgeview_api::Home;
use bridgeview_api::config::Config;
use bridgeview_api::requests::{Pause, Stop};
use bridgeview_api::review::RollbackRequest;
use bridgeview_fleet::{roles, supervisor};
use bridgeview_store::evidence::ReviewHints;

use crate::arguments::{Action, Arguments};
use crate::context::Context;
use crate::history::Resume;
use crate::output::Output;
use crate::stdin::text_argument;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let texts = || words[1..].iter().map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>();
    // The roles that Bridgeview starts itself bypass the parser: a hook must be quick and never fail.
    let result = match words.first().and_then(|word| word.to_str()) {
        Some("hook") => {
            roles::run_hook(&words[1..]);
            Ok(())
        }
        Some("--") if std::env::var_os(completions::VARIABLE).is_some() => completions::complete(),
        Some("reference") => reference::print_markdown(),
        Some("holder") => roles::run_holder(),
        Some("wrap") => roles::run_wrapper(&texts()).map(|code| std::process::exit(code)),
        Some("acp") => bridgeview_providers::acp::run_client(&texts()).map(|code| std::process::exit(code)),
        Some("by-hand") => roles::run_shell_job(&texts()).map(|code| std::process::exit(code)),
        Some("set-up") => roles::run_set_up(&texts()),
        Some("stand-in") => roles::run_stand_in(&texts()),
        Some("index") => bridgeview_fleet::run_indexer(),
        Some("runner") => bridgeview_fleet::run_runner(),
        Some("link") => bridgeview_fleet::hosts::link::run(&texts()),
        Some("relay") => bridgeview_fleet::hosts::relay::run(),
        Some("plan-import") => bridgeview_fleet::run_import_planner(&texts()),
        Some("detached") => Err(bridgeview_providers::process::exec_detached(&words[1..]).into()),
        // The client that started the supervisor reads the cause of a failure from stdout.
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

fn run(Arguments { directory, host, json, mut action }: Arguments) -> Result<()> {
    let context = Context::local(Home::locate()?, directory, Output { json });
    let context = &routing::route(context, host, &mut action)?;
    let Some(action) = action else { return desktop::open_window(context) };
    // An invalid configuration makes launches fail. These commands do not need it, so they only warn.
    if matches!(
        action,
        Action::Agents { .. } | Action::Decisions { .. } | Action::Status | Action::Task { .. }
    ) && context.endpoint.host.is_none()
        && let Err(error) = Config::load(context.home().config())
            .and_then(|config| window::check_keys(&config, context.home()))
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
        Action::Stop { agent } => agents::end(context, Stop { agent }),
        Action::Resume(Resume { agent: Some(agent), force, .. }) => agents::resume(context, agent, force),
        Action::Resume(Resume { all: true, .. }) => agents::resume_all(context),
        Action::Resume(resume) => history::resume(context, resume),
        Action::History(search) => history::search(context, search),
        Action::Transcript { session, tools, last } => history::transcript(context, session, tools, last),
        Action::Handoff { sessions, save } => handoffs::handoff(context, sessions, save),
        Action::Continue { agent, kind, arguments } => handoffs::continue_in(context, agent, kind, arguments),
        Action::Recall { save, clear } => {
            handoffs::recall(context, save.map(text_argument).transpose()?, clear)
        }
        Action::Memory { action } => handoffs::memory(context, action),
        Action::Run(run) => runs::start(context, run),
        Action::Runs { action } => runs::run(context, action),
        Action::Fork { agent } => agents::fork(context, agent),
        Action::Rename { agent, name } => agents::rename(context, agent, name),
        Action::Archive { agent, undo } => agents::archive(context, agent, !undo),
        Action::Screen { agent, history } => panes::screen(context, agent, history),
        Action::Keys { agent, text, keys } => {
            panes::keys(context, agent, text.map(text_argument).transpose()?, keys)
        }
        Action::Attach { agent } => attach::run(context, agent),
        Action::Signal { stage, note, look_first, undone } => panes::signal(
            context,
            stage,
            note.map(text_argument).transpose()?,
            ReviewHints { look_first, undone },
        ),
        Action::Whoami => panes::whoami(context),
        Action::Ask(ask) => decisions::ask(context, ask),
        Action::Decisions { answered: false, .. } => decisions::list(context),
        Action::Decisions { answered: true, limit } => decisions::log(context, limit),
        Action::Queue => queue::run(context),
        Action::Usage { by, days } => usage::show(context, by, days),
        Action::Unstack { agent, keep } => workflow::unstack(context, agent, keep),
        Action::Snooze { id, seconds } => decisions::snooze(context, id, seconds),
        Action::Completions { shell } => completions::print_script(shell),
        Action::Man { folder } => reference::write_man_pages(&folder),
        Action::Desktop { remove } => desktop::install(context, remove),
        Action::Doctor => system::doctor(context),
        Action::Answer(answer) => decisions::answer(context, answer),
        Action::Task { action } => tasks::run(context, action),
        Action::Assign { task, agent, reuse } => tasks::assign(context, task, agent, reuse),
        Action::Events { follow, limit } => system::events(context, follow, limit),
        Action::Setup { provider, skills, remove } => system::setup(context, &provider, skills, remove),
        Action::Diff { agent, since } => review::diff(context, agent, since),
        Action::Viewed { agent, files, undo } => review::viewed(context, agent, files, !undo),
        Action::Turns { agent } => review::turns(context, agent),
        Action::Restore { agent, turn, .. } => {
            review::roll_back(context, agent, turn.map_or(RollbackRequest::Undo, RollbackRequest::Turn))
        }
        Action::Discard { agent, place } => review::discard(context, agent, &place),
        Action::Comment { agent, place, text } => comments::add(context, agent, &place, text_argument(text)?),
        Action::Comments { agent, send } => comments::list(context, agent, send),
        Action::Reply { thread, text } => comments::reply(context, thread, text_argument(text)?),
        Action::Resolve { thread, undo } => comments::resolve(context, thread, !undo),
        Action::Complete(complete) => workflow::complete(context, complete),
        Action::Pr { action } => pull_requests::run(context, action),
        Action::Pause { agent } => agents::end(context, Pause { agent }),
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
