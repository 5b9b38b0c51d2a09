//! Other machines: their list, `--host`, and their part in our own lists.

use std::io::Write;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_fleet::hosts::{Caller, Invocation, Printed, Reach, Remote};
use bridgeview_fleet::protocol::Command;
use bridgeview_fleet::visible;
use bridgeview_store::{Actor, Agent, Host};
use clap::Subcommand;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::arguments::Action;
use crate::output::{print_json, print_line, table, warn};
use crate::{Context, attach, text_argument};

/// For a list that has other machines to show.
const LIST_PATIENCE: Duration = Duration::from_secs(8);
/// For the link to come back and tell what became of a command.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Subcommand)]
pub enum HostAction {
    /// Add a machine that ssh reaches without asking anything, and that has bridgeview
    Add {
        name: String,
        /// As for ssh: me@box, ssh://me@box:2222, or a Host of your ssh config
        destination: String,
        /// Where bridgeview is there, if not on the PATH or in ~/.cargo/bin
        #[arg(long, value_name = "PATH")]
        program: Option<String>,
    },
    /// List them, and whether each can be reached
    List,
    /// Forget one; its agents go on
    Remove { name: String },
}

/// None for a command that runs here for another machine.
fn remotes(context: &Context) -> Result<Vec<Remote>> {
    let hosts: Vec<Host> =
        if Caller::current().is_some() { Vec::new() } else { context.request(Command::Hosts)? };
    Ok(hosts.into_iter().map(|host| Remote { home: context.home.clone(), host }).collect())
}

fn named(context: &Context, name: &str) -> Result<Remote> {
    let found = remotes(context)?.into_iter().find(|remote| remote.host.name.eq_ignore_ascii_case(name));
    found.with_context(|| format!("there is no host {name:?}; `bridgeview host list` has them all"))
}

/// Asks all at once, and waits for none longer than a list can.
fn ask_all<T: Send + 'static>(
    context: &Context,
    ask: impl Fn(&Remote) -> Result<T> + Clone + Send + 'static,
) -> Result<Vec<(Host, Result<T>)>> {
    let start = |remote: Remote| {
        let ((tell, told), host, ask) = (mpsc::channel(), remote.host.clone(), ask.clone());
        std::thread::spawn(move || tell.send(ask(&remote)).is_ok());
        (host, told)
    };
    let (asked, deadline) =
        (Vec::from_iter(remotes(context)?.into_iter().map(start)), Instant::now() + LIST_PATIENCE);
    let wait = |(host, told): (Host, mpsc::Receiver<Result<T>>)| {
        let answer = told.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        (host, answer.ok().context("it does not answer").flatten())
    };
    Ok(asked.into_iter().map(wait).collect())
}

/// Each host's answer, with its name in it. One that gives none is warned of.
pub fn gather<T: DeserializeOwned>(context: &Context, command: Command) -> Result<Vec<(Host, T)>> {
    let mut answers = Vec::new();
    for (host, answer) in ask_all(context, move |remote| remote.request(command.clone(), Duration::ZERO))? {
        match answer.and_then(|mut answer| {
            name_host(&mut answer, &host.name);
            Ok(serde_json::from_value(answer)?)
        }) {
            Ok(answer) => answers.push((host, answer)),
            Err(error) => warn(&format!("{} is left out: {error:#}", host.name)),
        }
    }
    Ok(answers)
}

fn name_host(value: &mut Value, name: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| name_host(item, name)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| name_host(field, name));
            fields
                .get_mut("host")
                .filter(|host| host.is_null())
                .into_iter()
                .for_each(|host| *host = name.into());
        }
        _ => {}
    }
}

/// A line of JSON as the machine that asked for it is to see it.
pub fn with_host_named(line: &str) -> Option<String> {
    let caller = Caller::current().filter(|caller| caller.wants_json)?;
    let mut value = serde_json::from_str(line).ok()?;
    name_host(&mut value, &caller.host.name);
    Some(value.to_string())
}

/// Such as `box:shop-1`.
pub fn on_host(host: &Option<String>, text: &str) -> String {
    host.iter().fold(text.into(), |text, host| format!("{host}:{text}"))
}

pub fn run(context: &Context, action: HostAction) -> Result<()> {
    match action {
        HostAction::Add { name, destination, program } => {
            let remote =
                Remote { home: context.home.clone(), host: Host { number: 0, name, destination, program } };
            ensure!(
                named(context, &remote.host.name).is_err(),
                "there is a host {} already; remove it first",
                remote.host.name
            );
            let version = remote.try_out()?;
            let host: Host = context.request(Command::AddHost(remote.host))?;
            context.output.show(&host, || {
                format!(
                    "Added {0}, with bridgeview {version}. Try `bridgeview --host {0} doctor`.",
                    host.name
                )
            })
        }
        HostAction::Remove { name } => {
            let remote = named(context, &name)?;
            context.request::<()>(Command::RemoveHost { name })?;
            remote.disconnect();
            context.output.show(&remote.host, || format!("Removed {}. Its agents go on.", remote.host.name))
        }
        HostAction::List => {
            let tried = ask_all(context, Remote::try_out)?;
            let listed = |(host, version): &(Host, Result<String>)| {
                let problem = version.as_ref().err().map(|error| format!("{error:#}"));
                json!({ "name": host.name, "destination": host.destination, "program": host.program, "connected": version.is_ok(), "version": version.as_ref().ok(), "problem": problem })
            };
            let row = |(host, version): &(Host, Result<String>)| {
                let state = version.as_ref().map_or_else(
                    |error| format!("{error:#}"),
                    |version| format!("connected, version {version}"),
                );
                [host.name.clone(), host.destination.clone(), state]
            };
            let none = "No hosts. Add one with `bridgeview host add NAME DESTINATION`.";
            context.output.show(&Vec::from_iter(tried.iter().map(listed)), || {
                table(["HOST", "DESTINATION", "STATE"], tried.iter().map(row), none)
            })
        }
    }
}

/// The host that `--host` names, or that the number of a decision does.
pub fn destination(
    context: &Context,
    name: Option<String>,
    action: &mut Option<Action>,
) -> Result<Option<Remote>> {
    let number = match action {
        Some(Action::Answer(crate::arguments::Answer { id, .. }) | Action::Snooze { id, .. }) => {
            Some(id).filter(|id| Host::is_qualified(**id))
        }
        _ => None,
    };
    match (Caller::current(), name, number) {
        (Some(caller), _, number) => {
            number.into_iter().for_each(|id| *id = caller.host.own_number(*id).unwrap_or(*id));
            Ok(None)
        }
        (None, Some(name), _) => named(context, &name).map(Some),
        (None, None, Some(id)) => {
            Ok(remotes(context)?.into_iter().find(|remote| remote.host.own_number(*id).is_some()))
        }
        (None, None, None) => Ok(None),
    }
}

pub fn run_there(context: &Context, remote: &Remote, action: Option<Action>) -> Result<()> {
    let actor: Actor = context.request(Command::Actor)?;
    let own_agent = (actor != Actor::User).then(|| actor.name().to_owned());
    match action {
        None | Some(Action::Demo | Action::Desktop { .. } | Action::Host { .. } | Action::Mcp) => {
            bail!("that runs only on this machine; leave out --host")
        }
        Some(Action::Attach { agent }) => {
            ensure!(own_agent.is_none(), "this is for a person to do, and is refused from inside an agent");
            return attach::show(context, || {
                let agent: Agent =
                    serde_json::from_value(remote.request(Command::Attend { agent }, PATIENCE)?)?;
                let holder =
                    Reach::There { remote: remote.clone(), agent: agent.id.clone(), launch: agent.launch }
                        .connect()?;
                Ok((agent, holder))
            });
        }
        _ => {}
    }
    let arguments = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.into_string().ok()));
    let arguments: Vec<_> =
        arguments.into_iter().collect::<Option<_>>().context("an argument is not UTF-8")?;
    let own = arguments.iter().take_while(|word| *word != "--");
    let reads_stdin = own.clone().any(|word| word == "-" || (word.starts_with("--") && word.ends_with("=-")));
    // People keep a project at the same place in their home on each machine.
    let here = std::env::current_dir().unwrap_or_default();
    let in_home = std::env::home_dir()
        .and_then(|home| Some(std::path::Path::new("~").join(here.strip_prefix(home).ok()?)));
    let token = uuid::Uuid::new_v4().to_string();
    let invocation = Invocation {
        caller: Caller {
            host: remote.host.clone(),
            token: token.clone(),
            agent: own_agent,
            wants_json: context.output.json,
        },
        stdin: reads_stdin.then(|| text_argument("-".into())).transpose()?.unwrap_or_default(),
        folders: in_home.into_iter().chain([here]).map(|folder| folder.to_string_lossy().into()).collect(),
        arguments,
    };
    for printed in remote.invoke(invocation).context("not sent")? {
        match printed {
            Printed::Stdout(line) => {
                if context.output.json {
                    print_json(&line)?
                } else {
                    print_line(&visible(&line))?
                }
            }
            Printed::Stderr(line) => drop(writeln!(std::io::stderr(), "{}", visible(&line))),
            Printed::Exit(code) => std::process::exit(code),
        }
    }
    let name = &remote.host.name;
    // These act past the supervisor, which so cannot tell.
    ensure!(
        !matches!(action, Some(Action::Keys { .. } | Action::Setup { .. } | Action::Shutdown { .. })),
        "not confirmed: the link to {name} was lost; check whether this took effect"
    );
    match remote.settle(&token, PATIENCE)? {
        Err(cause) => bail!(cause),
        // What such a command prints, or waits for, comes after its first step.
        Ok(_)
            if !matches!(
                action,
                Some(
                    Action::Send { wait: false, .. }
                        | Action::Answer(crate::arguments::Answer { alike: false, .. })
                )
            ) =>
        {
            bail!("the link to {name} was lost after the command had begun there; it was not repeated")
        }
        Ok(answer) => context
            .output
            .show(&answer, || format!("The link to {name} was lost, but this had been done, once.")),
    }
}
