//! Pickers for other machines and for tmux.

use bridgeview_api::Command;
use bridgeview_api::requests::{Adopt, ListTmuxSessions, RemoveHost};
use bridgeview_store::{Host, Machine, TmuxSession};

use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker};
use crate::features::wording::capitalized;
use crate::scene::{Intent, Scene};

fn connection_status(scene: &Scene<'_, Features>, host: &Host) -> String {
    match scene.status.links.get(&host.name) {
        None => "Connecting…".into(),
        Some(Ok(())) => format!("Connected to {}", host.destination),
        Some(Err(cause)) => capitalized(cause),
    }
}

pub fn hosts(scene: &mut Scene<'_, Features>) {
    let each = scene.snapshot.hosts.iter().map(|host| {
        Item::new(&host.name, connection_status(scene, host), Intent::HostMenu(host.name.clone()))
    });
    let items = each.chain([Item::new("Add a host…", "one that ssh reaches", Intent::AskForHost)]).collect();
    Picker::new("Hosts", items).open(scene);
}

pub fn host(scene: &mut Scene<'_, Features>, name: &str) {
    let Some(host) = scene.snapshot.hosts.iter().find(|host| host.name == name) else { return };
    let is_up = scene.status.links.get(name).is_some_and(Result::is_ok);
    let own = || Some(name.to_owned());
    let items = vec![
        Item::new(
            "Open a folder there…",
            "for new agents and tasks",
            is_up.then(|| Intent::AskForFolder(own())),
        ),
        Item::new(
            "Adopt a tmux session there…",
            "",
            is_up.then(|| {
                Intent::Command(ListTmuxSessions { host: Machine::named(Some(name)), socket: None }.into())
            }),
        ),
        Item::new("Try again now", "", (!is_up).then(|| Intent::Reconnect(name.into()))),
        install_item(host.clone()),
        Item::new("Remove it", "its agents go on", Intent::Command(RemoveHost { name: name.into() }.into())),
    ];
    Picker { note: Some(connection_status(scene, host)), ..Picker::new(name, items) }.open(scene);
}

fn install_item(host: Host) -> Item {
    Item::new("Install this version there", "copies this binary over ssh", Intent::InstallOn(host))
}

/// For a host that could not be added, because its Bridgeview is missing or old.
pub fn offer_install(scene: &mut Scene<'_, Features>, host: Host, cause: &str) {
    let title = format!("{} needs Bridgeview", host.name);
    let items = vec![Item::new("Cancel", "", Intent::Nothing), install_item(host)];
    Picker { note: Some(capitalized(cause)), ..Picker::new(title, items) }.open(scene);
}

pub fn tmux(scene: &mut Scene<'_, Features>, host: Machine, sessions: Vec<TmuxSession>) {
    if sessions.is_empty() {
        return scene.state.toast("No tmux session runs an agent", false);
    }
    let adopt = |session: &TmuxSession| {
        Command::from(Adopt {
            host: host.clone(),
            socket: Some(session.socket.clone()),
            session: session.name.clone(),
        })
    };
    let item = |session: &TmuxSession| {
        let kind = session.kind.as_ref().map(|kind| scene.config.label(kind, &[]).to_owned());
        let shown = session.agent.as_ref().map(|agent| format!("in the pane of {agent}"));
        let facts = [shown, kind, session.report.title.clone().or(Some(session.cwd.clone()))];
        Item::new(
            &session.name,
            Vec::from_iter(facts.into_iter().flatten()).join(" · "),
            Intent::Command(adopt(session)),
        )
    };
    let free = Vec::from_iter(sessions.iter().filter(|session| session.agent.is_none()).map(adopt));
    let all =
        (free.len() > 1).then(|| Item::new(format!("Adopt all {}", free.len()), "", Intent::Commands(free)));
    let note = Some("Each gets a pane. Closing the pane only detaches.".into());
    Picker { note, ..Picker::new("tmux sessions", sessions.iter().map(item).chain(all).collect()) }
        .open(scene);
}
