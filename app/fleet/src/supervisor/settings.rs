//! Keeps the supervisor and the running panes in step with the configuration.

use anyhow::Result;
use bridgeview_store::AgentRecord;
use bridgeview_terminal::Connection;
use bridgeview_terminal::holder::Watchlist;
use bridgeview_terminal::protocol::ToHolder;

use super::Supervisor;
use crate::config::Config;
use crate::providers;

pub(super) fn watchlist(config: &Config, kind: &str) -> Watchlist {
    let mut watchlist = providers::of(kind).watchlist(kind, config);
    let rules = config.rules.iter().map(|rule| rule.get_ref()).filter(|rule| rule.is_for(kind));
    watchlist.patterns.extend(rules.filter_map(|rule| rule.pattern()));
    watchlist
}

impl Supervisor {
    /// A broken file changes nothing. Clients read it too, and report it.
    pub(super) fn reload_config(&mut self) -> Result<()> {
        self.files.watch_config(self.home.config());
        let Some(config) = Config::load(self.home.config()).ok().filter(|config| *config != self.config)
        else {
            return Ok(());
        };
        self.config = config;
        for id in self.live.keys().cloned().collect::<Vec<_>>() {
            self.configure_pane(&self.record(&id)?);
            self.live.entry(id.clone()).and_modify(|live| live.silent_at = None);
            self.changed_agents.insert(id);
        }
        Ok(())
    }

    pub(super) fn configure_pane(&self, agent: &AgentRecord) {
        let config = self.with_project(self.config.clone(), &agent.project);
        let scrollback = config.ok().map(|config| ToHolder::Scrollback(config.terminal.scrollback));
        let mut messages =
            scrollback.into_iter().chain([ToHolder::Watchlist(watchlist(&self.config, &agent.kind))]);
        // A pane that cannot be reached is ending.
        let _ = Connection::open(&self.home.pane(&agent.id, agent.launch))
            .and_then(|mut holder| messages.try_for_each(|message| holder.send(&message)));
    }
}
