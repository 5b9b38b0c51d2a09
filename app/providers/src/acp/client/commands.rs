//! The slash commands that the client carries out itself.

use serde_json::json;

use super::{Client, Exit, Outcome, Phase};
use crate::acp::connection::Refusal;
use crate::acp::pane::Style;
use crate::acp::selectors::{Category, Selector};

const HELP: &str = "Enter sends, Alt+Enter adds a line, Esc interrupts, and Ctrl+D exits.
/mode [NAME] and /model [NAME] list or select. /new starts another session, /login lists the ways to log in, and /exit exits.";

impl Client {
    pub(super) fn select(&mut self, category: Category, written: &str) -> Outcome<()> {
        let Some(session) = &mut self.session else { return Ok(Ok(())) };
        let id = session.id.clone();
        let selector = session.selector(category);
        let refusal = |cause: &str, selector: &Selector| {
            let name = category.name();
            Refusal::new(format!(
                "The {name} {written:?} cannot be selected: {}. Its {name}s are: {}.",
                cause.trim_end_matches('.'),
                selector.list()
            ))
        };
        // An agent may take a model that it does not list.
        let Some(value) =
            selector.find(written).or((category == Category::Model).then_some(written)).map(str::to_owned)
        else {
            return Ok(Err(refusal("the agent does not have it", selector)));
        };
        if selector.current.as_ref() == Some(&value) {
            return Ok(Ok(()));
        }
        let (method, params) = selector.request(category, &id, &value);
        let outcome = self.call(method, params)?;
        let Some(session) = &mut self.session else { return Ok(Ok(())) };
        Ok(match outcome {
            Ok(response) => {
                session.selector(category).current = Some(value);
                session.take_selection(&response, &mut self.out);
                Ok(())
            }
            Err(cause) => Err(refusal(&cause.text, session.selector(category))),
        })
    }

    pub(super) fn log_in(&mut self, number: &str) -> Result<(), Exit> {
        let Some(method) = self.login.method(number).cloned() else {
            self.out.pane.say(Style::Note, &self.login.steps());
            return Ok(());
        };
        let text =
            format!("{} is waiting for you to log in, and may have opened a browser.", self.settings.label);
        self.out.pane.say(Style::Note, &text);
        let authenticate = |client: &mut Self| client.call("authenticate", json!({ "methodId": method }));
        match self.with_card(Phase::LoggingIn, &text, authenticate)? {
            Ok(_) => self.out.pane.say(Style::Note, "Logged in."),
            Err(refusal) => self.out.pane.say(Style::Error, &refusal.text),
        }
        Ok(())
    }

    /// Returns false for a line that is the agent's to read.
    pub(super) fn run_command(&mut self, line: &str) -> Result<bool, Exit> {
        let (name, argument) = line.split_once(' ').map_or((line, ""), |(name, rest)| (name, rest.trim()));
        let category =
            Category::ALL.into_iter().find(|category| name.strip_prefix('/') == Some(category.name()));
        let outcome = match (name, category) {
            ("/exit" | "/quit", _) => return Err(Exit(0)),
            ("/login", _) => return self.log_in(argument).map(|()| true),
            ("/new", _) => self.new_session()?.map(|()| "This is a new session.".into()),
            ("/help", _) => {
                let commands =
                    self.session.iter().flat_map(|session| &session.commands).map(|name| format!("/{name}"));
                let commands = Vec::from_iter(commands).join(", ");
                Ok(if commands.is_empty() {
                    HELP.into()
                } else {
                    format!("{HELP}\nThe agent's own commands: {commands}")
                })
            }
            (_, Some(category)) => {
                let selected = if argument.is_empty() { Ok(()) } else { self.select(category, argument)? };
                let Some(session) = &mut self.session else { return Ok(true) };
                session.save_selection(&mut self.out);
                let selector = session.selector(category);
                let name = category.name();
                let all = if argument.is_empty() {
                    format!(" Its {name}s are: {}.", selector.list())
                } else {
                    String::new()
                };
                selected.map(|()| {
                    format!("The {name} is {}.{all}", selector.current_name().unwrap_or("not known"))
                })
            }
            _ => return Ok(false),
        };
        match outcome {
            Ok(text) => self.out.pane.say(Style::Note, &text),
            Err(refusal) => self.out.pane.say(Style::Error, &self.explain(&refusal)),
        }
        Ok(true)
    }

    /// The new session keeps the mode and the model.
    fn new_session(&mut self) -> Outcome<()> {
        let selection = self.session.as_ref().map(|it| [it.mode.current.clone(), it.model.current.clone()]);
        let mut outcome = self.open_session(None)?;
        for (category, value) in Category::ALL.into_iter().zip(selection.unwrap_or_default()) {
            if let Some(value) = value.filter(|_| outcome.is_ok()) {
                outcome = self.select(category, &value)?;
            }
        }
        Ok(outcome)
    }
}
