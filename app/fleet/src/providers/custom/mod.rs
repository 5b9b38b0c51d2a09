//! A CLI that the user describes in the configuration. Short of OSC 7501, it is judged by sight.

use anyhow::{Context, Result};
use bridgeview_store::DecisionKind;
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_terminal::holder::{Pattern, Shows, Sight, Watchlist};
use bridgeview_terminal::input::KeyPress;

use super::{Description, Launch, Plan, Provider, ctrl_c};
use crate::config::Config;

const SESSION: &str = "{session}";
const SPINNER: &str = r"^\s*[\u{2801}-\u{28ff}◐◓◑◒]";

pub struct Custom;

impl Provider for Custom {
    fn describe(&self) -> Description {
        Description { memory_mb: 300, ..Description::new("", "") }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let agent = launch.agent;
        let custom = launch.config.custom_kind(&agent.kind);
        let custom =
            custom.with_context(|| format!("the configuration no longer has [providers.{}]", agent.kind))?;
        let words = &custom.resume.as_ref().filter(|_| launch.is_resume).unwrap_or(&custom.command).0;
        let id = agent.life.session_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let command =
            words.iter().map(|word| word.replace(SESSION, &id)).chain(agent.arguments.clone()).collect();
        let mut facts = match custom.screen.idle.as_ref().or(custom.title.idle.as_ref()) {
            Some(_) => vec![Fact::Expected],
            None => vec![Fact::Ready, Fact::Status(Status::Withdrawn)],
        };
        facts.extend(
            words.iter().any(|word| word.contains(SESSION)).then_some(Fact::Session { id, transcript: None }),
        );
        Ok(Plan { command, facts, ..Plan::default() })
    }

    fn how_to_install(&self) -> &'static str {
        "check its `command` in config.toml"
    }

    fn interrupt_key(&self, kind: &str, config: &Config) -> KeyPress {
        config.custom_kind(kind).and_then(|custom| custom.interrupt_key.clone()).unwrap_or_else(ctrl_c)
    }

    fn watchlist(&self, kind: &str, config: &Config) -> Watchlist {
        let pattern = |state: &str, in_title: bool, regex: &str| Pattern {
            name: format!("{state} {}", if in_title { "title" } else { "screen" }),
            regex: regex.into(),
            in_title,
            is_dialog: state == "blocked",
            shows: Some(if state == "idle" { Shows::Readiness } else { Shows::Work }),
        };
        let mut patterns =
            vec![Pattern { name: "working spinner".into(), ..pattern("working", true, SPINNER) }];
        for (signs, in_title) in
            config.custom_kind(kind).iter().flat_map(|it| [(&it.screen, false), (&it.title, true)])
        {
            for (state, sign) in
                [("idle", &signs.idle), ("working", &signs.working), ("blocked", &signs.blocked)]
            {
                patterns.extend(sign.iter().map(|sign| pattern(state, in_title, sign.0.as_str())));
            }
        }
        Watchlist { patterns, follows_output: true }
    }

    fn read_sight(&self, sight: &Sight) -> Vec<Fact> {
        let line = |state: &str| {
            sight.matches.iter().find(|(name, _)| name.starts_with(state)).map(|(_, line)| line)
        };
        let blocked = |kind, text: &str| Status::Blocked { kind, text: text.into(), announced: false };
        // A program may set its idle title, and draw, while a start-up dialog waits.
        let idle = line("idle").filter(|_| !sight.is_starting);
        let is_flowing = sight.is_flowing && !sight.is_starting;
        vec![Fact::Status(match (line("blocked"), idle) {
            (Some(dialog), None) => blocked(DecisionKind::Question, dialog),
            _ if is_flowing || line("working").is_some() => Status::Busy { doing: None },
            (None, Some(_)) => Status::Done { message: None },
            (None, None) if sight.has_rung => blocked(DecisionKind::Blocker, "It rang its bell"),
            // With both signs, the dialog may be prose above the prompt, or the prompt a leftover.
            _ => Status::Withdrawn,
        })]
    }
}
