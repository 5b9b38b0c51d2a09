//! Automation rules.

use std::time::Duration;

use bridgeview_store::Stage;
use bridgeview_store::lifecycle::Life;
use bridgeview_terminal::watchlist::Pattern;
use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Config, Expression, Kind, Words, command_timeout, seconds};

const MAX_NAME_CHARS: usize = 100;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub kind: Option<Kind>,
    #[serde(deserialize_with = "stage")]
    stage: Option<Stage>,
    error: Option<Expression>,
    screen: Option<Expression>,
    send: Option<String>,
    notify: Option<String>,
    retry: bool,
    run: Option<Words>,
    /// For `run`.
    #[serde(deserialize_with = "command_timeout")]
    pub timeout: Duration,
    #[serde(deserialize_with = "seconds")]
    pub wait: Duration,
    #[serde(deserialize_with = "seconds")]
    pub cooldown: Duration,
    /// The maximum number of times that the rule fires for one agent in a day.
    pub cap: usize,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            name: String::new(),
            kind: None,
            stage: None,
            error: None,
            screen: None,
            send: None,
            notify: None,
            retry: false,
            run: None,
            timeout: Duration::from_secs(60),
            wait: Duration::ZERO,
            cooldown: Duration::from_secs(60),
            cap: 5,
        }
    }
}

fn stage<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Stage>, D::Error> {
    String::deserialize(source)?.parse().map(Some).map_err(D::Error::custom)
}

pub enum Action<'a> {
    Send(&'a str),
    Retry,
    Notify(&'a str),
    Run(&'a [String]),
}

impl Rule {
    pub fn action(&self) -> Action<'_> {
        match (&self.send, &self.notify, &self.run) {
            (Some(text), ..) => Action::Send(text),
            (_, Some(text), _) => Action::Notify(text),
            (.., Some(words)) => Action::Run(&words.0),
            _ => Action::Retry,
        }
    }

    pub fn is_for(&self, kind: &str) -> bool {
        self.kind.as_ref().is_none_or(|own| own.as_str() == kind)
    }

    pub fn pattern(&self) -> Option<Pattern> {
        let regex = self.screen.as_ref()?.0.as_str().into();
        Some(Pattern { name: format!("rule {}", self.name), regex, ..Pattern::default() })
    }

    /// The time since which all of the rule's conditions have been true, or None if one is false.
    pub fn matching_since(&self, life: &Life) -> Option<Timestamp> {
        let matches_failure = |error: &Expression| life.failure().is_some_and(|text| error.0.is_match(text));
        let conditions = [
            self.stage.map(|stage| (stage == life.stage()).then_some(life.since)),
            self.error.as_ref().map(|error| matches_failure(error).then_some(life.since)),
            self.pattern().map(|pattern| life.sighted.get(&pattern.name).copied()),
        ];
        conditions.into_iter().flatten().collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    fn find_error(&self) -> Option<String> {
        let actions = [self.send.is_some(), self.notify.is_some(), self.retry, self.run.is_some()];
        let problem = if !(1..=MAX_NAME_CHARS).contains(&self.name.chars().count()) {
            "needs a name of 1 to 100 characters"
        } else if self.stage.is_none() && self.error.is_none() && self.screen.is_none() {
            "needs a condition: `stage`, `error` or `screen`"
        } else if actions.iter().filter(|is_set| **is_set).count() != 1 {
            "needs one of `send`, `notify`, `run` and `retry`"
        } else if self.stage.is_some_and(Stage::is_settled) && !self.wait.is_zero() {
            "cannot wait in a stage in which the agent has ended"
        } else if self.retry && self.error.is_none() {
            "can retry only with `error`; use `send` otherwise"
        } else {
            return bridgeview_store::prompt::as_plain_text(self.send.as_ref()?)
                .err()
                .map(|error| format!("cannot send: {error}"));
        };
        Some(problem.into())
    }
}

impl Config {
    pub(super) fn find_rule_error(&self) -> Option<(usize, String)> {
        self.rules.iter().enumerate().find_map(|(index, rule)| {
            let name = &rule.get_ref().name;
            let is_repeated = self.rules[..index].iter().any(|other| other.get_ref().name == *name);
            let problem =
                rule.get_ref().find_error().or(is_repeated.then(|| "has the name of another".into()))?;
            Some((rule.span().start, format!("the rule {name:?} {problem}")))
        })
    }
}
