//! Keeps text that is typed at the wrong moment from acting as commands.

use bridgeview_store::{Agent, AgentId, Stage};
use egui::{Event, Key, Modifiers, Ui};

use super::App;
use crate::actions::Action;
use crate::scene::{Intent, Region, Tab};

/// A letter that follows a capital within this time is taken for the rest of a word.
const WORD_SECONDS: f64 = 0.35;

#[derive(Default)]
pub struct Typing {
    /// What was typed for a pane that is still starting.
    pub held: String,
    /// The agent that the user has just started, until its pane takes text.
    pub starting: Option<AgentId>,
    /// When a capital letter was pressed as a single key, and its action if that still waits.
    capital: Option<(f64, Option<Action>)>,
}

impl Typing {
    pub fn waiting_action(&self) -> Option<Action> {
        self.capital?.1
    }
}

/// These act on an agent with no confirmation and no undo.
fn has_no_confirmation(action: Action) -> bool {
    use Action::*;
    matches!(
        action,
        Interrupt | Shell | Editor | Run | Resume | SendComments | SendFailure | MoveEarlier | MoveLater
    )
}

fn is_letter(key: Key) -> bool {
    key.name().len() == 1 && key.name().starts_with(char::is_alphabetic)
}

/// Text in the input box would keep the first prompt from being typed there.
fn awaits_first_prompt(agent: &Agent) -> bool {
    matches!(agent.stage, Stage::Starting | Stage::Idle) && has_undelivered_prompt(agent)
}

fn has_undelivered_prompt(agent: &Agent) -> bool {
    agent.prompts.iter().any(|prompt| !prompt.state.has_failed())
}

impl App {
    /// Returns the action of a single key, unless the key may be part of a sentence.
    pub(super) fn action_unless_typing(
        &mut self,
        key: Key,
        modifiers: Modifiers,
        now: f64,
    ) -> Option<Action> {
        let shows_diff = self.features.merged.is_some() || self.state.layout.shows_tab(Tab::Changes);
        let action =
            self.keymap.plain(key, modifiers, shows_diff && self.state.focus.region() == Region::Agents);
        match self.typing.capital.take() {
            Some((_, waiting))
                if modifiers.is_none() && (is_letter(key) || matches!(key, Key::Space | Key::Quote)) =>
            {
                // Moving right after a change of view is usual, and harmless.
                if waiting.is_none() && matches!(action, Some(Action::Move(_))) {
                    self.typing.capital = (key == Key::H).then_some((now, None));
                    return action;
                }
                self.state.focus.start_discarding();
                return None;
            }
            earlier => self.intents.extend(earlier.and_then(|(_, waiting)| waiting).map(Intent::Action)),
        }
        if !(modifiers.shift_only() && is_letter(key)) {
            return action;
        }
        let waiting = action.filter(|action| has_no_confirmation(*action));
        self.typing.capital = Some((now, waiting));
        action.filter(|_| waiting.is_none())
    }

    /// Carries out a capital letter's action once no word has come of it, or before other input.
    pub(super) fn run_delayed_action(&mut self, ui: &Ui, has_other_input: bool) {
        let Some((since, waiting)) = self.typing.capital else { return };
        let left = since + WORD_SECONDS - ui.input(|input| input.time);
        if left > 0.0 && !has_other_input {
            return ui.request_repaint_after_secs(left as f32);
        }
        self.typing.capital = None;
        self.intents.extend(waiting.map(Intent::Action));
    }

    /// Holds the text of `events` while the pane that it is meant for starts, and puts it back in front of
    /// them once that pane is ready. Enter is never replayed, because a dialog may be in the pane by then.
    pub(super) fn hold_for_starting_pane(&mut self, events: &mut Vec<Event>) {
        let is_attached = |id: &&AgentId| self.state.attached() == Some(*id);
        let agent = self.typing.starting.as_ref().filter(is_attached).and_then(|id| self.snapshot.agent(id));
        let is_open =
            agent.is_some_and(|agent| agent.launching.is_none() && self.panes.get(&agent.id).is_some());
        let starts_a_word =
            |event: &Event| matches!(event, Event::Text(text) if text.starts_with(char::is_alphabetic));
        let held = &mut self.typing.held;
        let must_hold = match agent {
            _ if self.state.focus.awaits_pane() => true,
            // The keys are for a start-up dialog now, and the text waits for the input box.
            Some(agent) if agent.stage == Stage::NeedsInput && has_undelivered_prompt(agent) => return,
            Some(agent) if !agent.stage.is_settled() && agent.stage != Stage::NeedsInput => {
                // Enter, the arrows and digits must still reach a start-up dialog.
                if is_open
                    && awaits_first_prompt(agent)
                    && held.is_empty()
                    && !events.iter().any(starts_a_word)
                {
                    return;
                }
                !is_open || awaits_first_prompt(agent)
            }
            _ => {
                self.typing.starting = None;
                if !held.trim().is_empty() {
                    self.state.toast(format!("Not typed into the pane: {}", held.trim()), true);
                }
                return self.typing.held.clear();
            }
        };
        if !must_hold {
            self.typing.starting = None;
            events.splice(..0, (!held.is_empty()).then(|| Event::Text(std::mem::take(held))));
            return;
        }
        for event in events.drain(..) {
            match event {
                Event::Text(text) => *held += &text,
                Event::Paste(text) => {
                    held.extend(text.chars().map(|it| if it.is_control() { ' ' } else { it }))
                }
                Event::Key { key: Key::Backspace, pressed: true, .. } => _ = held.pop(),
                Event::Key { key: Key::Enter, pressed: true, .. } if !held.is_empty() => held.push(' '),
                Event::Key { key: Key::Escape, pressed: true, .. } if is_open => held.clear(),
                _ => {}
            }
        }
    }
}
