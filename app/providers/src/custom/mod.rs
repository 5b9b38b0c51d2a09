//! A CLI that the user describes in the configuration. Unless it sends OSC 7501, its state is read from its
//! screen.

mod settings;

use anyhow::{Context, Result};
use bridgeview_store::DecisionKind;
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_terminal::holder::ScreenMatches;
use bridgeview_terminal::input::KeyPress;
use bridgeview_terminal::watchlist::{Pattern, Shows, Watchlist};

pub use self::settings::{CustomKind, Expression, Protocol, Words};
use crate::provider::{Description, Events, Interrupts, Launch, Plan, Provider, ctrl_c};

const SESSION_PLACEHOLDER: &str = "{session}";
const SPINNER_REGEX: &str = r"^\s*[\u{2801}-\u{28ff}◐◓◑◒]";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Custom {
    kind: String,
    settings: Option<CustomKind>,
}

/// The placeholder for any kind that has been removed from the configuration.
pub(crate) static REMOVED: Custom = Custom { kind: String::new(), settings: None };

impl Custom {
    pub fn new(kind: String, settings: CustomKind) -> Self {
        Self { kind, settings: Some(settings) }
    }

    pub fn settings(&self) -> Option<&CustomKind> {
        self.settings.as_ref()
    }
}

impl Provider for Custom {
    fn describe(&self) -> Description<'_> {
        let label = self.settings().and_then(|settings| settings.label.as_deref());
        Description {
            memory_mb: self.settings().map_or(0, |settings| settings.memory_mb),
            program: self.settings().map(|settings| settings.command.0[0].as_str()),
            ..Description::new(&self.kind, label.unwrap_or(&self.kind))
        }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let agent = launch.agent;
        let custom = self.settings();
        let custom =
            custom.with_context(|| format!("the configuration no longer has [providers.{}]", agent.kind))?;
        let words = &custom.resume.as_ref().filter(|_| launch.is_resume).unwrap_or(&custom.command).0;
        let id = agent.life.session_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let command = words
            .iter()
            .map(|word| word.replace(SESSION_PLACEHOLDER, &id))
            .chain(agent.arguments.clone())
            .collect();
        let mut facts = match custom.screen.idle.as_ref().or(custom.title.idle.as_ref()) {
            Some(_) => vec![Fact::Expected],
            None => vec![Fact::Ready, Fact::Status(Status::Withdrawn)],
        };
        facts.extend(
            words
                .iter()
                .any(|word| word.contains(SESSION_PLACEHOLDER))
                .then_some(Fact::Session { id, transcript: None }),
        );
        Ok(Plan { command, facts, ..Plan::default() })
    }

    fn how_to_install(&self) -> &'static str {
        "check its `command` in config.toml"
    }

    fn interrupts(&self) -> &dyn Interrupts {
        self
    }

    fn events(&self) -> &dyn Events {
        self
    }
}

impl Interrupts for Custom {
    fn interrupt_key(&self) -> KeyPress {
        self.settings().and_then(|custom| custom.interrupt_key.clone()).unwrap_or_else(ctrl_c)
    }
}

impl Events for Custom {
    fn watchlist(&self) -> Watchlist {
        let pattern = |state: &str, in_title: bool, regex: &str| Pattern {
            name: format!("{state} {}", if in_title { "title" } else { "screen" }),
            regex: regex.into(),
            in_title,
            is_dialog: state == "blocked",
            shows: Some(if state == "idle" { Shows::Readiness } else { Shows::Work }),
        };
        let mut patterns =
            vec![Pattern { name: "working spinner".into(), ..pattern("working", true, SPINNER_REGEX) }];
        for (expressions, in_title) in
            self.settings().iter().flat_map(|it| [(&it.screen, false), (&it.title, true)])
        {
            for (state, expression) in [
                ("idle", &expressions.idle),
                ("working", &expressions.working),
                ("blocked", &expressions.blocked),
            ] {
                patterns.extend(
                    expression.iter().map(|expression| pattern(state, in_title, expression.0.as_str())),
                );
            }
        }
        Watchlist { patterns, follows_output: true }
    }

    fn read_screen(&self, matches: &ScreenMatches) -> Vec<Fact> {
        let line = |state: &str| {
            matches.matches.iter().find(|(name, _)| name.starts_with(state)).map(|(_, line)| line)
        };
        let blocked = |kind, text: &str| Status::Blocked { kind, text: text.into(), announced: false };
        // A program may set its idle title, and draw, while a start-up dialog waits.
        let idle = line("idle").filter(|_| !matches.is_starting);
        let is_flowing = matches.is_flowing && !matches.is_starting;
        vec![Fact::Status(match (line("blocked"), idle) {
            (Some(dialog), None) => blocked(DecisionKind::Question, dialog),
            _ if is_flowing || line("working").is_some() => Status::Busy { doing: None },
            (None, Some(_)) => Status::Done { message: None },
            (None, None) if matches.has_rung => blocked(DecisionKind::Blocker, "It rang its bell"),
            // If both patterns match, the dialog may be ordinary text above the prompt, or the prompt may be
            // stale.
            _ => Status::Withdrawn,
        })]
    }
}
