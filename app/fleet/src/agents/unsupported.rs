//! Names the program and the version of an agent whose bridge has not connected.

use std::collections::HashSet;

use anyhow::Result;
use bridgeview_api::config::Config;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind};

use super::account;
use super::git_env::git_env;
use super::observe::observe;
use crate::runtime::{Changes, Context, JobKind, Service};

/// The agents whose program is being asked for its version.
#[derive(Default)]
pub struct Unsupported(HashSet<AgentId>);

impl Service for Unsupported {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            if agent.life.has_undescribed_missing_bridge() && self.0.insert(agent.id.clone()) {
                let agent = agent.clone();
                cx.spawn(async move |cx| {
                    let program = program_and_version(cx, agent.clone()).await;
                    cx.service::<Self>().0.remove(&agent.id);
                    let facts = [Fact::Unsupported(program.clone())];
                    observe(
                        cx,
                        &agent.id,
                        Observation::own(EventKind::Unsupported, facts).detail(Some(program)),
                    )
                });
            }
        }
        Ok(())
    }
}

async fn program_and_version(cx: &Context, agent: AgentRecord) -> String {
    let config = Config::clone(&cx.config());
    let label = config.label(&agent.kind, &[]).to_owned();
    let env = git_env(cx, &agent);
    let version = cx.run(JobKind::Program, move |_| {
        // A program that the user has defined may not know `--version`, and would start instead.
        let description = Some(config.registry.describe(&agent.kind)).filter(|kind| kind.has_version());
        let Some(program) = description.and_then(|kind| kind.program) else { return Ok(None) };
        let own = [program.to_owned()];
        let preset = account::preset(&agent, &config)?.and_then(|preset| preset.command.as_ref());
        env.of_launch().version_of(preset.map_or(&own, |words| &words.0), agent.cwd.as_ref())
    });
    match version.await {
        Ok(Some(version)) => format!("{label} {version}"),
        Ok(None) | Err(_) => format!("{label} (version unknown)"),
    }
}
