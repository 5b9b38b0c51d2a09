//! Wakes the agent whose pane is attached, and keeps what is typed there until it can take that.

use std::collections::{HashMap, VecDeque};

use bridgeview_api::requests::Wake;
use bridgeview_store::{Agent, AgentId, Stage};
use egui::{Event, Key, Ui};

use super::App;

/// A CLI takes an Enter that comes together with text for part of a paste.
const ENTER_DELAY_SECONDS: f64 = 0.4;

#[derive(Default)]
pub struct Waking {
    /// The sleeping launch that was last asked to wake, for as long as its pane stays attached.
    asked: Option<(AgentId, u32)>,
    held: HashMap<AgentId, HeldKeys>,
}

#[derive(Default)]
struct HeldKeys {
    events: VecDeque<Event>,
    /// When the next of them may be typed. None until the agent is awake.
    due: Option<f64>,
}

fn is_enter(event: &Event) -> bool {
    matches!(event, Event::Key { key: Key::Enter, pressed: true, .. })
}

fn text_of(events: &VecDeque<Event>) -> String {
    let text = |event: &'_ Event| match event {
        Event::Text(text) | Event::Paste(text) => Some(text.clone()),
        _ => is_enter(event).then(|| " ".into()),
    };
    String::from_iter(events.iter().filter_map(text)).trim().into()
}

impl App {
    pub(super) fn wake_attached_agent(&mut self) {
        let attached = self.state.attached().and_then(|id| self.snapshot.agent(id));
        // It may be awake by the next frame, whose keys come before its new pane is connected.
        if let Some(agent) = attached.filter(|agent| agent.asleep || agent.waking) {
            self.waking.held.entry(agent.id.clone()).or_default();
        }
        let launch = attached.filter(|agent| agent.asleep).map(|agent| (agent.id.clone(), agent.launch));
        if std::mem::replace(&mut self.waking.asked, launch.clone()) != launch
            && let Some((id, _)) = launch
        {
            self.send(Wake { agent: (&id).into() });
        }
    }

    /// Takes `events` if the attached agent cannot take them yet.
    pub(super) fn hold_for_waking_pane(&mut self, events: &mut Vec<Event>) {
        let Some(agent) = self.state.attached().and_then(|id| self.snapshot.agent(id)) else { return };
        // A start-up dialog needs the keys now.
        let is_waking = agent.asleep || (agent.waking && agent.stage != Stage::NeedsInput);
        if is_waking || (!agent.waking && self.waking.held.contains_key(&agent.id)) {
            self.waking.held.entry(agent.id.clone()).or_default().events.extend(events.drain(..));
        }
    }

    /// Types the held keys into each pane that is ready and in sight, up to their next Enter.
    pub(super) fn type_held_keys(&mut self, ui: &Ui) {
        let now = ui.input(|input| input.time);
        self.waking.held.retain(|id, held| {
            let pane = match self.snapshot.agent(id) {
                Some(Agent { asleep: true, .. } | Agent { waking: true, .. }) => None,
                Some(Agent { stage: Stage::Idle | Stage::Review | Stage::Working, .. }) => self.panes.get(id),
                // The keys were not meant for a dialog.
                _ => {
                    let text = text_of(&held.events);
                    if !text.is_empty() {
                        self.state.toast(format!("Not typed into the pane: {text}"), true);
                    }
                    return false;
                }
            };
            let Some(pane) = pane else { return true };
            if *held.due.get_or_insert(now + ENTER_DELAY_SECONDS) <= now {
                let length =
                    held.events.iter().skip(1).position(is_enter).map_or(held.events.len(), |at| at + 1);
                pane.type_events(held.events.drain(..length).collect(), &self.config.terminal);
                held.due = Some(now + ENTER_DELAY_SECONDS);
                if held.events.is_empty() {
                    return false;
                }
            }
            ui.request_repaint_after_secs(held.due.map_or(0.0, |due| (due - now) as f32));
            true
        });
    }
}
