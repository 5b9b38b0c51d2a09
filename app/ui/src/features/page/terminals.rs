//! The tabs that show a pane: the agent's own, its shell, its editor and its dev server.

use bridgeview_api::requests::Stop;
use bridgeview_store::Agent;
use egui::Ui;

use crate::actions::Action;
use crate::features::grid::TEXT_MARGIN;
use crate::features::wording::activity_text;
use crate::pane::Panes;
use crate::scene::{Scene, Tab};
use crate::tokens::{CARD_RADIUS, GAP, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, empty_state, open_link, outline};

pub fn show<S>(ui: &mut Ui, scene: &mut Scene<'_, S>, panes: &mut Panes, agent: &Agent, tab: Tab) {
    let tokens = scene.tokens;
    let pane = tab.role().map_or(Some(agent), |role| scene.companion(agent, role));
    let live = pane.filter(|pane| !pane.stage.is_settled());
    match tab {
        Tab::Run => run_bar(ui, scene, panes, pane),
        Tab::Shell | Tab::Editor if live.is_none() => {
            let action = if tab == Tab::Shell { Action::Shell } else { Action::Editor };
            start_button(&mut Line::next(ui, ROW + GAP, tokens), scene, action.label(), action);
        }
        _ => {}
    }
    let Some(pane) = pane.filter(|pane| !pane.discovered) else {
        let (title, text) = match tab {
            Tab::Run => (
                "The dev server is not running",
                "Run starts the project’s run command in this agent’s files, with ten ports of its own from BRIDGEVIEW_PORT. Set the command in the settings, or under [workflow] in .bridgeview/config.toml.".into(),
            ),
            Tab::Terminal => ("No pane here", format!("{} runs in another terminal, in {}.", agent.name, agent.cwd)),
            _ => ("Nothing is open", format!("It opens in {}.", agent.cwd)),
        };
        return empty_state(ui, tokens, title, &text);
    };
    let rect = ui.available_rect_before_wrap();
    ui.painter().rect_filled(rect, CARD_RADIUS, tokens.pane());
    ui.push_id(&pane.id, |ui| panes.show(ui, scene, pane, rect.shrink2(TEXT_MARGIN)));
    let is_attached = scene.state.attached() == Some(&pane.id);
    outline(ui, rect, CARD_RADIUS, if is_attached { tokens.accent() } else { tokens.line() });
}

fn start_button<S>(line: &mut Line<'_>, scene: &mut Scene<'_, S>, text: &str, action: Action) {
    let key = scene.keymap.hint(Action::Attach);
    if line.add(Button::new(text, ButtonStyle::Primary).with_icon(Icon::Play).with_key(&key)).clicked() {
        scene.act(action);
    }
}

fn run_bar<S>(ui: &mut Ui, scene: &mut Scene<'_, S>, panes: &mut Panes, server: Option<&Agent>) {
    let tokens = scene.tokens;
    let mut line = Line::next(ui, ROW + GAP, tokens);
    let Some(server) = server.filter(|server| !server.stage.is_settled()) else {
        start_button(&mut line, scene, "Run", Action::Run);
        server.map(|ended| line.label(&activity_text(scene.snapshot, ended), tokens.detail()));
        return ui.add_space(GAP / 2.0);
    };
    if line
        .add(Button::new("Stop", ButtonStyle::Danger).labelled("Stop the server").with_icon(Icon::Square))
        .clicked()
    {
        scene.command(Stop { agent: (&server.id).into() });
    }
    let printed = panes.get(&server.id).and_then(|pane| printed_address(&pane.text()));
    if let Some(address) = printed.or(server.port.map(|port| format!("http://localhost:{port}"))) {
        match &server.host {
            // That address leads to another program here.
            Some(host) => {
                _ = line.label(&format!("{address} on {host}; forward its port with ssh -L"), tokens.detail())
            }
            None if line
                .add(Button::new(&address, ButtonStyle::Outlined).with_icon(Icon::ExternalLink))
                .clicked() =>
            {
                open_link(line.ui, &address);
            }
            None => {}
        }
    }
    if let Some(port) = server.port {
        line.right().label(&format!("Ports {port} to {}", port + 9), tokens.detail());
    }
    ui.add_space(GAP / 2.0);
}

/// A server may listen elsewhere than on the first port, and then says where.
fn printed_address(screen: &str) -> Option<String> {
    let is_local = |link: &str| {
        let rest = link.strip_prefix("http://").or(link.strip_prefix("https://")).unwrap_or_default();
        let authority = rest.split('/').next().unwrap_or_default().rsplit_once(':');
        authority.is_some_and(|(host, port)| {
            ["localhost", "127.0.0.1", "0.0.0.0"].contains(&host) && port.parse::<u16>().is_ok()
        })
    };
    let link =
        linkify::LinkFinder::new().links(screen).map(|link| link.as_str()).find(|link| is_local(link))?;
    Some(link.replacen("0.0.0.0", "localhost", 1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_link_is_the_first_local_address_that_the_server_printed() {
        let screen =
            "See https://vite.dev and http://localhost:1@evil.test/\n  Local: http://0.0.0.0:5173/app";
        assert_eq!(super::printed_address(screen).as_deref(), Some("http://localhost:5173/app"));
    }
}
