//! The `host` command, and gathering results from remote hosts.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::remote::Remote;
use bridgeview_api::requests::{AddHost, ListHosts, RemoveHost};
use bridgeview_api::{Endpoint, Request};
use bridgeview_store::Host;
use clap::Subcommand;
use serde_json::json;

use crate::Context;
use crate::output::{table, warn};

/// How long a listing waits for remote hosts to reply.
const LIST_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Subcommand)]
pub enum HostAction {
    /// Add a machine that ssh reaches without asking anything
    Add {
        name: String,
        /// As for ssh: me@box, ssh://me@box:2222, or a Host of your ssh config
        destination: String,
        /// Where bridgeview is there, if not on the PATH or in ~/.cargo/bin
        #[arg(long, value_name = "PATH")]
        program: Option<String>,
        /// First copy this binary there, if the machine is of the same kind
        #[arg(long)]
        install: bool,
    },
    /// Copy this binary to a host, in place of a missing or older one
    Install { name: String },
    /// List them, and whether each can be reached
    List,
    /// Forget one; its agents go on
    Remove { name: String },
}

/// Returns the configured hosts. The list is empty with `--host`, which limits a command to that host.
pub fn remote_hosts(context: &Context) -> Result<Vec<Host>> {
    if context.endpoint.host.is_some() { Ok(Vec::new()) } else { context.request(ListHosts) }
}

pub fn find_host(context: &Context, name: &str) -> Result<Host> {
    let found = remote_hosts(context)?.into_iter().find(|host| host.name.eq_ignore_ascii_case(name));
    found.with_context(|| format!("there is no host {name:?}; `bridgeview host list` has them all"))
}

/// Queries all hosts in parallel, and waits at most `LIST_TIMEOUT` in total.
fn query_all_hosts<T: Send + 'static>(
    context: &Context,
    ask: impl Fn(Endpoint) -> Result<T> + Clone + Send + 'static,
) -> Result<Vec<(Host, Result<T>)>> {
    let start = |host: Host| {
        let (sender, answer) = mpsc::channel();
        let endpoint = context.endpoint.on(&host);
        let ask = ask.clone();
        std::thread::spawn(move || sender.send(ask(endpoint)).is_ok());
        (host, answer)
    };
    let asked = Vec::from_iter(remote_hosts(context)?.into_iter().map(start));
    let deadline = Instant::now() + LIST_TIMEOUT;
    let wait = |(host, answer): (Host, mpsc::Receiver<Result<T>>)| {
        let answer = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        (host, answer.ok().context("it does not answer").flatten())
    };
    Ok(asked.into_iter().map(wait).collect())
}

/// Sends the request to every host and returns the replies. Prints a warning for each host that fails.
pub fn gather<R>(context: &Context, request: R) -> Result<Vec<(Host, R::Reply)>>
where
    R: Request<Reply: Send> + Clone + Send + 'static,
{
    let mut replies = Vec::new();
    for (host, reply) in query_all_hosts(context, move |endpoint| endpoint.request(request.clone()))? {
        match reply {
            Ok(reply) => replies.push((host, reply)),
            Err(error) => warn(&format!("{} is left out: {error:#}", host.name)),
        }
    }
    Ok(replies)
}

pub fn run(context: &Context, action: HostAction) -> Result<()> {
    // The copy is made by this process, so the supervisor cannot refuse it.
    let copies = matches!(action, HostAction::Add { install: true, .. } | HostAction::Install { .. });
    ensure!(!copies || context.identity().is_err(), "only a person can install Bridgeview on a host");
    match action {
        HostAction::Add { name, destination, program, install } => {
            let remote =
                Remote { home: context.home().clone(), host: Host { number: 0, name, destination, program } };
            ensure!(
                find_host(context, &remote.host.name).is_err(),
                "there is a host {} already; remove it first",
                remote.host.name
            );
            if install {
                warn(&format!("installed {} on {}", remote.install()?, remote.host.name));
            }
            let version = remote.version()?;
            let host = context.request(AddHost { host: remote.host })?;
            context.output.show(&host, || {
                format!(
                    "Added {0}, with bridgeview {version}. Try `bridgeview --host {0} doctor`.",
                    host.name
                )
            })
        }
        HostAction::Install { name } => {
            let remote = Remote { home: context.home().clone(), host: find_host(context, &name)? };
            let program = remote.install()?;
            let version = remote.version()?;
            let name = &remote.host.name;
            context.output.show(&json!({ "name": name, "program": program, "version": version }), || {
                format!("Installed bridgeview {version} on {name}, as {program}.")
            })
        }
        HostAction::Remove { name } => {
            let remote = Remote { home: context.home().clone(), host: find_host(context, &name)? };
            context.request(RemoveHost { name })?;
            remote.disconnect();
            context.output.show(&remote.host, || format!("Removed {}. Its agents go on.", remote.host.name))
        }
        HostAction::List => {
            let tried = query_all_hosts(context, |endpoint| Ok(endpoint.connect()?.hello.version))?;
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
