//! The window's requests that take more than one exchange. Every function here blocks.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bridgeview_api::config::Config;
use bridgeview_api::requests::{AddHost, Resume, SetUp};
use bridgeview_api::{Command, Endpoint, Replied, launching};
use bridgeview_providers::Registry;
use bridgeview_store::history::SearchResults;
use bridgeview_store::{Agent, Host};

use super::{Event, EventSender};
use crate::features::diff::Content;
use crate::scene::{Launch, LaunchWarning};

/// How long to wait for hosts before a list is shown without their results.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);

fn event_of(command: Command, result: Result<Replied>) -> Event {
    match result {
        // A diff may be large, so it is prepared here and not in a frame.
        Ok(Replied::GetReview(request, page)) => Event::Diff(request.agent, Box::new(page.into())),
        Ok(Replied::GetMergedDiff(request, changes)) => {
            Event::MergedDiff(request.commit, Box::new(changes.into()))
        }
        Ok(Replied::GetUnreviewedDiff(request, changes)) => {
            Event::UnreviewedDiff(request.agent, Box::new(changes.into()))
        }
        Ok(Replied::GetFileContents(request, encoded)) => match Content::decode(&request.path, &encoded) {
            Ok(content) => Event::Content(request.blob, content),
            Err(error) => event_of(command, Err(error)),
        },
        Ok(replied) => Event::Replied(replied.into()),
        Err(error) => Event::Failed(Some(command), format!("{error:#}")),
    }
}

pub fn send(endpoint: &Endpoint, command: Command) -> Event {
    event_of(command.clone(), endpoint.send(command))
}

/// Ignores an invalid configuration, because the launch itself reports that.
fn memory_warning<'a>(endpoint: &Endpoint, kinds: impl IntoIterator<Item = &'a str>) -> Option<String> {
    launching::memory_warning(&Config::load(endpoint.home.config()).unwrap_or_default(), kinds)
}

/// A local launch first asks the user to confirm if memory is low or the provider is not set up.
pub fn launch(endpoint: &Endpoint, command: Command, launch: Launch) -> Event {
    let Some(kind) = launch.kinds.first().filter(|_| endpoint.host.is_none()).cloned() else {
        return send(endpoint, command);
    };
    let shortage = memory_warning(endpoint, launch.kinds.iter().map(String::as_str));
    if let Some(shortage) = shortage.filter(|_| !launch.ignores_memory) {
        return Event::LaunchWarning(command, launch, LaunchWarning::Memory(shortage));
    }
    let provider = Registry::built_in().get(&kind);
    if provider.setup().is_some_and(|setup| {
        setup.needs_setup(&launching::environment(&endpoint.home, &command, endpoint.origin))
    }) {
        if !launch.may_set_up {
            return Event::LaunchWarning(command, launch, LaunchWarning::Setup(provider.describe()));
        }
        let folder = launching::launch_folder(&endpoint.home, &command, endpoint.origin);
        let set_up = |folder| endpoint.request(SetUp { kind, skills: false, remove: false, folder });
        if let Err(error) = folder.and_then(set_up) {
            return event_of(command, Err(error));
        }
    }
    send(endpoint, command)
}

pub fn resume_all(endpoint: &Endpoint, agents: &[Agent], events: &EventSender) {
    if let Some(shortage) = memory_warning(endpoint, agents.iter().map(|agent| &*agent.kind)) {
        events.send(Event::Failed(
            None,
            format!("None was resumed: {shortage}. Resume them singly from the board"),
        ));
        return;
    }
    for (index, agent) in agents.iter().enumerate() {
        if index > 0 {
            std::thread::sleep(launching::LAUNCH_INTERVAL);
        }
        let resumed = endpoint.request(Resume { agent: (&agent.id).into(), is_forced: false });
        events.report(resumed.map(drop).with_context(|| format!("{} was not resumed", agent.name)));
    }
}

/// A host is stored only once it has answered.
pub fn add_host(local: &Endpoint, host: Host) -> Event {
    let answered = local.on(&host).remote().map(|remote| remote.version()).transpose();
    let command = Command::from(AddHost { host });
    event_of(command.clone(), answered.and_then(|_| local.send(command)))
}

/// Returns this machine's reply, merged with the replies of the hosts.
pub fn broadcast(local: &Endpoint, hosts: Vec<Host>, command: Command) -> Event {
    let ask = |host: Host| {
        let (sender, reply) = channel();
        let endpoint = local.on(&host);
        let command = command.clone();
        // The send fails only if the reply is no longer awaited.
        std::thread::spawn(move || sender.send(endpoint.send(command)).is_ok());
        (host, reply)
    };
    let asked = Vec::from_iter(hosts.into_iter().map(ask));
    let deadline = Instant::now() + LIST_TIMEOUT;
    let mut result = local.send(command.clone());
    if let Ok(ours) = &mut result {
        for (host, reply) in asked {
            let theirs = reply.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            merge_reply(ours, &host, theirs.ok().context("it has not answered yet").flatten());
        }
    }
    event_of(command, result)
}

fn merge_reply(ours: &mut Replied, host: &Host, theirs: Result<Replied>) {
    match (ours, theirs) {
        (Replied::SearchHistory(search, all), Ok(Replied::SearchHistory(_, theirs))) => {
            all.add(&host.name, theirs, search.query.limit)
        }
        (Replied::SearchHistory(search, all), Err(error)) => {
            let failed = SearchResults { problems: vec![format!("{error:#}")], ..SearchResults::default() };
            all.add(&host.name, failed, search.query.limit);
        }
        (Replied::ListRuns(_, all), Ok(Replied::ListRuns(_, theirs))) => {
            all.extend(theirs);
            all.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        }
        (Replied::GetUsage(_, all), Ok(Replied::GetUsage(_, theirs))) => all.rows.extend(theirs.rows),
        // A host that has stopped answering gets a banner of its own.
        _ => {}
    }
}
